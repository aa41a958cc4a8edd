description: LMS, KLMS and kernel ridge predicting the Mackey-Glass series.
report: klms_mackey_glass
overrides:
  # This sigma gives the kernel exp(−r²).
  - model=lms,klms,krr model.step=0.2 model.sigma=0.7071067811865476 model.ridge=1
  - model.fit_intercept=false
  - data=mackey_glass seed=range(20)
  - metrics=point metrics.extra=[mse] records=[learning_curve]
