# Baseline: scikit-learn's histogram gradient boosting, tuned, for regression or classification
_target_: sklearn.ensemble.HistGradientBoostingRegressor
_classifier_: sklearn.ensemble.HistGradientBoostingClassifier
_scale_target_: true
# Its internal validation split would ignore groups and order.
early_stopping: false
max_iter: 200
_search_:
  learning_rate: [0.03, 0.1, 0.3]
  max_leaf_nodes: [4, 12, 40]
  min_samples_leaf: [3, 20]
  _max_rows_: 10000
