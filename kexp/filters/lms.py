"""Least mean squares: stochastic gradient descent on a linear model."""

from typing import ClassVar

import numpy as np

from kexp.core.arrays import Array, compute_row_dots
from kexp.core.function import FittedFunction
from kexp.filters.base import ExpansionRecursion, register_recursion
from kexp.filters.inputs import ScaledFeatures
from kexp.filters.step_size import StepSizeSchedule
lazy from kexp.filters.compiled.lms import run_lms


@register_recursion("lms")
class LMSRecursion(ExpansionRecursion):
    """w += step·e·φ(x). `weights` has a row per target, whose last entry is the intercept."""

    state_names: ClassVar[tuple[str, ...]] = ("weights",)

    def __init__(
        self,
        features: ScaledFeatures,
        target_count: int,
        fit_intercept: bool,
        schedule: StepSizeSchedule,
    ) -> None:
        super().__init__(target_count)
        self.block_rows = features.block_rows
        self._features, self._constant, self._schedule = features, float(fit_intercept), schedule
        self.weights = np.zeros((target_count, features.feature_count + 1))

    def update(self, X: Array, y: Array) -> Array:
        features, errors = self._features.transform(X), y.T.copy()
        if self._schedule.is_constant:
            steps = np.broadcast_to(self._schedule.step, len(X))
        else:
            squared_norms = compute_row_dots(features, features) + self._constant
            steps = self._schedule.compute_steps(squared_norms)
        self._update_weights(features, errors, steps)
        return errors.T

    def _update_weights(self, features: Array, errors: Array, steps: Array) -> None:
        """`errors` has a row per target. It holds the targets on entry."""
        for target_errors, weights in zip(errors, self.weights, strict=True):
            run_lms(features, target_errors, steps, self._constant, weights)

    def build_function(self) -> FittedFunction:
        return self._features.build_function(self.weights.T[:-1], self.weights.T[-1], "gradient")
