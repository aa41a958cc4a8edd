# Least squares that also penalizes the change between consecutive errors.
_target_: kexp.LeastSquares
cost: consecutive
