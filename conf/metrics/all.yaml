# Every metric that applies
extra: [error_rate, mse, max_error, weight_error]
