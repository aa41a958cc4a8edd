# Gaussian basis functions at a set of centers, with a ridge on their weights.
_target_: kexp.RBFNetwork
