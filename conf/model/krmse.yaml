# Kernel ridge regression that also penalizes the variance of the outputs.
_target_: kexp.KernelRidge
cost: output_variance
