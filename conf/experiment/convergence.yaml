description: Learning curves of every online filter, under three kinds of noise.
report: convergence
overrides:
  - data.noise_kind=gaussian,laplace,student data.n_train=500 data.n_test=200 seed=range(20)
  - metrics=point records=[learning_curve]
grids:
  linear: model=lms,nlms,rlms,rls,consecutive_rls data=fir data.input_noise=0
  nonlinear:
    - model=klms,krlms,qklms,krls,cmac data=sine
    - model.step=0.2 model.sigma=0.1 model.radius=0.02 model.threshold=0.01
    - model.width=24 model.smoothing=0
