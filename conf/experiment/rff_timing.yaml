description: Fit time against the number of rows, for textbook solvers and for kexp's.
report: rff_timing
serial: true
overrides:
  - data=xsinx data.n_test=100 seed=range(3) metrics=point
grids:
  polynomial:
    - model=mse model.degree=9 model.ridge=0.1
    - data.n_train=500,2000,8000,32000,128000
  random_features:
    - model=rff model.solver=cholesky,auto model.sigma=1
    - paired: model.n_frequencies=10,100,1000 model.ridge=0.01,0.001,0.0001
    - data.n_train=500,2000,8000,16000,32000
  textbook_kernel:
    - model=krr model.solver=cholesky model.sigma=1 model.ridge=0.1
    - data.n_train=500,1000,2000,4000,8000
  scikit_learn:
    - model=sklearn_krr model.gamma=0.5 model.alpha=0.1 model._scale_target_=false
    - data.n_train=500,1000,2000,4000
  fast_kernel:
    - model=krr model.sigma=1 model.ridge=0.1
    - data.n_train=500,2000,8000,32000,128000
