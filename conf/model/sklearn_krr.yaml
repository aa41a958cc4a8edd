# Baseline: scikit-learn's KernelRidge, tuned
_target_: sklearn.kernel_ridge.KernelRidge
_scale_target_: true
kernel: rbf
_search_:
  gamma: {divided_by_input_variance: [0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100]}
  alpha: logrange(1e-7,10)
  _max_rows_: 1000
