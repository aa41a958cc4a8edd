description: The Wiener solution and error whitening, identifying a filter from noisy inputs.
report: error_whitening
overrides:
  - model=mse,consecutive_mse model.penalty=-0.5 model.lag=4
  - data=fir seed=range(20) metrics=point metrics.extra=[weight_error]
grids:
  noise: data.n_train=200000 data.input_noise=0,0.14,0.28,0.56,0.8
  size: data.n_train=10000,30000,100000,300000 data.input_noise=0.56
