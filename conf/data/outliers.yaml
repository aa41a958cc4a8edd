# Two Gaussian classes, with distant outliers in training
source: outliers
