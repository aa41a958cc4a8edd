# The default metrics, with 90% prediction intervals or class probabilities if the model has them
coverage: 0.9
