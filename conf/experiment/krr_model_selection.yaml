description: Kernel ridge with a narrow and a wide kernel, and leave-one-out error between them.
report: krr_model_selection
overrides:
  - model=krr model.ridge=0.01 model.fit_intercept=false data=cubic metrics=point
grids:
  seeds: model.sigma=0.05,0.1,0.2,0.5,1,2,3,5,10,20 seed=range(20) records=[held_out]
  pictures: model.sigma=0.1,3 records=[on_grid]
