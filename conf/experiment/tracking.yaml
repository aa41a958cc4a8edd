description: Kernel filters after an abrupt change, by their error and their time per row.
serial: true
# The settings are given, so that the fit time includes no tuning.
overrides:
  - data=switching seed=range(5) metrics=point records=[learning_curve]
  - model.sigma=1.2 model.fit_intercept=false
grids:
  least_squares:
    - model=sw_krls,fb_krls,krls_t model.max_centers=30,100
    - model.ridge=0.001 model.forgetting=0.999
  projection: model=knlms,kap model.step=0.5 model.coherence=0.9 model.epsilon=0.1
  correntropy: model=kmcc model.step=0.5 model.error_scale=2 model.max_centers=100
