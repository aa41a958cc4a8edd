# Kernel ridge regression, restricted to a set of landmarks.
_target_: kexp.Nystrom
