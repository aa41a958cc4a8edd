"""The mean of several regressors."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin, clone

from kexp.core.arrays import Array


class AverageRegressor(RegressorMixin, BaseEstimator):
    """Fits each of kexp's batch `estimators` to the same rows, and averages their predictions."""

    def __init__(self, estimators: list[Any]) -> None:
        self.estimators = estimators

    def fit(self, X: Array, y: Array, **fit_params: Any) -> Self:
        self.estimators_ = [clone(model).fit(X, y, **fit_params) for model in self.estimators]
        return self

    @property
    def n_features_in_(self) -> int:
        return self.estimators_[0].n_features_in_

    @property
    def n_targets_(self) -> int:
        return self.estimators_[0].n_targets_

    @property
    def solver_(self) -> str:
        return "; ".join(dict.fromkeys(m.solver_.partition(",")[0] for m in self.estimators_))

    def predict(self, X: Array) -> Array:
        return np.mean([model.predict(X) for model in self.estimators_], axis=0)

    def predict_interval(self, X: Array, coverage: float = 0.9) -> tuple[Array, Array]:
        lower, upper = np.mean([m.predict_interval(X, coverage) for m in self.estimators_], axis=0)
        return lower, upper
