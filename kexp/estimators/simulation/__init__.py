"""Free runs: a fitted model whose predictions replace the measured lags of its targets."""
