description: The kernel of each CMAC overlay, measured as the fit around an isolated sample.
report: cmac_kernels
overrides:
  # One quantum is one unit of the input, and the samples are five cell widths apart.
  - model=kcmac model.levels=128 model.bounds=[-0.5,127.5] model.width=8
  - model.smoothing=0 model.ridge=1e-8 model.fit_intercept=false
  - data=lattice data.function=constant data.spacing=40 data.n_features=2 data.n_train=9
  - metrics=point records=[at_test_rows]
grids:
  one_input: model.overlay=diagonal data.n_features=1 data.n_train=3
  diagonal: model.overlay=diagonal
  continuous: model.overlay=full model.quantize=false records=[on_grid]
  quantised: model.overlay=full
