# Baseline: scikit-learn's random forest, tuned, for regression or classification
_target_: sklearn.ensemble.RandomForestRegressor
_classifier_: sklearn.ensemble.RandomForestClassifier
_search_:
  max_features: [0.2, 0.5, 1.0]
  min_samples_leaf: [1, 5]
  _trial_settings_: {n_estimators: 30}
