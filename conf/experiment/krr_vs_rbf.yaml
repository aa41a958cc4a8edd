description: Kernel ridge against an RBF network that has a center at every sample.
report: krr_vs_rbf
overrides:
  - model=krr,rbf_network model.n_centers=100 model.fit_intercept=false
  - data=sine metrics=point
grids:
  seeds: model.sigma=0.1 model.ridge=logrange(1e-4,100,7) seed=range(20)
  pictures: model.sigma=0.02,0.1 model.ridge=1 records=[on_grid]
