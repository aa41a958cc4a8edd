description: What the diagonal and full CMAC overlays can learn, and how many weights they need.
report: cmac_overlays
overrides:
  - model=kcmac model.smoothing=0 model.levels=16 model.width=4
  - model.ridge=1e-8 model.fit_intercept=false metrics=point
grids:
  functions:
    - data=lattice data.function=sum,product data.n_train=256
    - model.overlay=diagonal,full records=[at_test_rows]
  dimensions:
    - data=friedman data.n_train=500 data.n_features=5,8,12,16,20
    - model.overlay=full records=[n_weights]
