# Baseline: scikit-learn's Gaussian process, with a learned Matérn length scale per input
_target_: kexp.estimators.baselines.gaussian_process.GaussianProcessRegressor
_classifier_: kexp.estimators.baselines.gaussian_process.GaussianProcessClassifier
