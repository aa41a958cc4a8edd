# Linear or polynomial least squares: the Wiener solution.
_target_: kexp.LeastSquares
