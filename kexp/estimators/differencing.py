"""Regression on a series' differences, with inputs and predictions in levels."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.utils.metaestimators import available_if

from kexp.core.arrays import Array

# Differences whose spread is below this fraction of the levels hold only rounding error.
MIN_RELATIVE_SPREAD = 1e-13


@dataclass(frozen=True)
class Differencer:
    """Replaces lags by their successive differences, and keeps the number of features.

    The oldest lag of a series has no predecessor, so its feature becomes 0. A series with only
    one lag keeps its level, since the model could otherwise have no input that varies.
    """

    lag_indices: list[list[int]]  # per differenced series: its feature indices, newest first
    base_indices: list[int | None]  # per target: the feature subtracted from it, if any
    input_center: Array  # X * input_spread + input_center is in the series' units
    input_spread: Array
    center: Array | None = None  # of the differences; None leaves them unscaled
    spread: Array | None = None

    def fit_scaling(self, X: Array) -> Self:
        """Return a copy that standardizes the differences by those of `X`."""
        indices = np.concatenate(self.lag_indices)
        differences = self._compute_differences(X)
        spread = differences.std(axis=0)
        magnitude = np.abs(self.input_center[indices]) + self.input_spread[indices]
        spread[spread <= MIN_RELATIVE_SPREAD * magnitude] = np.inf
        return replace(self, center=differences.mean(axis=0), spread=spread)

    def select_target(self, index: int) -> Self:
        """Return a copy with the same inputs, for that one target."""
        return replace(self, base_indices=[self.base_indices[index]])

    def transform(self, X: Array) -> Array:
        differences = self._compute_differences(X)
        if self.center is not None:
            differences = (differences - self.center) / self.spread
        result = np.array(X, dtype=float)
        result[:, np.concatenate(self.lag_indices)] = differences
        return result

    def get_base_values(self, X: Array, shape: tuple[int, ...]) -> Array:
        """Return the last value of each differenced target, and 0 for any other target."""
        values = np.zeros((len(X), len(self.base_indices)))
        for target_index, index in enumerate(self.base_indices):
            if index is not None:
                values[:, target_index] = self._unscale(X, index)
        return values.reshape(shape)

    def _unscale(self, X: Array, indices: int | list[int]) -> Array:
        return np.asarray(X)[:, indices] * self.input_spread[indices] + self.input_center[indices]

    def _compute_differences(self, X: Array) -> Array:
        series = (self._unscale(X, indices) for indices in self.lag_indices)
        return np.hstack(
            [-np.diff(lags, append=lags[:, -1:]) if lags.shape[1] > 1 else lags for lags in series]
        )


def _delegate_if_available(method: str) -> Any:
    return available_if(lambda self: hasattr(self.estimator, method))


class DifferenceRegressor(RegressorMixin, BaseEstimator):
    """Fits `estimator` to each target's change since its last value."""

    def __init__(self, estimator: Any, differencer: Differencer) -> None:
        self.estimator = estimator
        self.differencer = differencer

    def fit(self, X: Array, y: Array, **fit_params: Any) -> Self:
        self.estimator_ = clone(self.estimator)
        self.estimator_.fit(*self._transform_rows(X, y), **fit_params)
        return self

    @_delegate_if_available("partial_fit")
    def partial_fit(self, X: Array, y: Array, **fit_params: Any) -> Self:
        if not hasattr(self, "estimator_"):
            self.estimator_ = clone(self.estimator)
        self.estimator_.partial_fit(*self._transform_rows(X, np.asarray(y)), **fit_params)
        return self

    def predict(self, X: Array) -> Array:
        return self._add_base_values(X, self.estimator_.predict(self.differencer.transform(X)))

    @_delegate_if_available("predict_interval")
    def predict_interval(self, X: Array, coverage: float = 0.9) -> tuple[Array, Array]:
        lower, upper = self.estimator_.predict_interval(self.differencer.transform(X), coverage)
        return self._add_base_values(X, lower), self._add_base_values(X, upper)

    @_delegate_if_available("learning_curve")
    def learning_curve(
        self, X: Array, y: Array, X_test: Array, y_test: Array, **fit_params: Any
    ) -> Any:
        """An error in a difference equals the error in its level."""
        self.estimator_ = clone(self.estimator)
        return self.estimator_.learning_curve(
            *self._transform_rows(X, y), *self._transform_rows(X_test, y_test), **fit_params
        )

    def _transform_rows(self, X: Array, y: Array) -> tuple[Array, Array]:
        return self.differencer.transform(X), y - self.differencer.get_base_values(X, y.shape)

    def _add_base_values(self, X: Array, changes: Array) -> Array:
        return changes + self.differencer.get_base_values(X, changes.shape)
