"""Fits an external regressor to several targets, whose values may be missing."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin, clone


class PerTargetRegressor(RegressorMixin, BaseEstimator):
    """Fits a clone of `estimator` to each column of `y`, on the rows where that is not NaN."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        self.estimators_ = [clone(self.estimator) for _ in y.T]
        for estimator, values in zip(self.estimators_, y.T, strict=True):
            is_present = ~np.isnan(values)
            estimator.fit(X[is_present], values[is_present])
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        return np.column_stack([estimator.predict(X) for estimator in self.estimators_])
