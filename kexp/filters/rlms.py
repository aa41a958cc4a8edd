"""Least mean squares with a penalty on the variance of the errors or of the outputs."""

import numpy as np

from kexp.core.arrays import Array
from kexp.filters.base import register_recursion
from kexp.filters.inputs import ScaledFeatures
from kexp.filters.lms import LMSRecursion
from kexp.filters.step_size import StepSizeSchedule
lazy from kexp.filters.compiled.lms import run_rlms


@register_recursion("rlms")
class RLMSRecursion(LMSRecursion):
    """Each row of `means` holds the running means of the features, then that of the errors."""

    state_names = ("weights", "means", "update_count")

    def __init__(
        self,
        features: ScaledFeatures,
        target_count: int,
        fit_intercept: bool,
        schedule: StepSizeSchedule,
        penalty: float,
        penalizes_outputs: bool,
    ) -> None:
        super().__init__(features, target_count, fit_intercept, schedule)
        self._penalty, self._penalizes_outputs = penalty, penalizes_outputs
        self.means, self.update_count = np.zeros_like(self.weights), 0

    def _update_weights(self, features: Array, errors: Array, steps: Array) -> None:
        penalty, penalizes_outputs = self._penalty, self._penalizes_outputs
        if penalty:
            for target_errors, weights, means in zip(errors, self.weights, self.means, strict=True):
                lms_arguments = features, target_errors, steps, self._constant, weights
                run_rlms(*lms_arguments, means, self.update_count, penalty, penalizes_outputs)
        else:
            super()._update_weights(features, errors, steps)
        self.update_count += len(features)
