description: LMS, KLMS and kernel ridge equalizing a nonlinear channel.
report: klms_channel
overrides:
  - paired: model=lms,klms,krr model.step=0.005,0.1,0.1
  # This sigma gives the kernel exp(−0.1·r²).
  - model.sigma=2.23606797749979 model.ridge=1 model.shuffle=false
  - data=channel data.noise=0.1,0.4,0.8 seed=range(20)
  - metrics=point metrics.extra=[error_rate]
