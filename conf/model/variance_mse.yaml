# Least squares that also penalizes the variance of the outputs.
_target_: kexp.LeastSquares
cost: output_variance
