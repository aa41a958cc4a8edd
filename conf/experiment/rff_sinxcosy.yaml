description: Random Fourier features on sin(x·cos y), from 2,500 samples and 1,000 frequencies.
report: rff_sinxcosy
overrides:
  # The source's ridge of 0.1 acts on features that lack the factor 1/√1000.
  - model=rff model.n_frequencies=1000 model.sigma=1 model.ridge=1e-4 model.fit_intercept=false
  - data=sinxcosy metrics=point
grids:
  seeds: seed=range(20)
  pictures: records=[on_grid]
