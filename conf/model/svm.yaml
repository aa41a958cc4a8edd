# Baseline: scikit-learn's support vector machine, tuned, for regression or classification
_target_: sklearn.svm.SVR
_classifier_: sklearn.svm.SVC
_scale_target_: true
_search_:
  gamma: {divided_by_input_variance: [0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100]}
  C: [0.1, 1, 10, 100, 1000]
  epsilon: [0.003, 0.01, 0.03, 0.1, 0.3]
  _max_rows_: 1000
  _trial_settings_: {max_iter: 50000}
