# One input: the samples, the true function, the fit and its interval
kind: curve
