description: The error of a kernel CMAC between evenly spaced samples, with and without smoothing.
report: cmac_smoothing
overrides:
  - model=kcmac model.overlay=full model.smoothing=0,1,1000
  - model.ridge=1e-8 model.fit_intercept=false metrics=point
grids:
  ratios:
    - data=lattice data.function=constant data.n_features=1 data.spacing=12 data.n_train=301
    - model.levels=4096 model.bounds=[-0.5,4095.5] model.width=range(12,49)
    - records=[at_test_rows]
  # In both plotted grids, the cell width is 1.6 times the sample spacing.
  constant:
    - data=lattice data.function=constant data.n_features=1 data.spacing=5 data.n_train=11
    - model.levels=128 model.bounds=[-0.5,127.5] model.width=8 records=[at_test_rows]
  sine:
    - data=sine data.sampling=grid data.noise=0 data.n_train=11
    - model.levels=201 model.width=32 records=[on_grid]
