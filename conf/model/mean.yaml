# Baseline: the mean of the training targets, or the most frequent class
_target_: sklearn.dummy.DummyRegressor
_classifier_: sklearn.dummy.DummyClassifier
