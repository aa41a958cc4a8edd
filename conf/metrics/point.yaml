# The default metrics, without prediction intervals, class probabilities or their validation pass
coverage: null
