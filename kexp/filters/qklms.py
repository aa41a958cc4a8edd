"""Quantized kernel least mean squares."""

import numpy as np

from kexp.core.arrays import Array
from kexp.core.statistics import round_to_power_of_two
from kexp.filters.base import register_recursion
from kexp.filters.klms import KLMSRecursion
from kexp.filters.step_size import StepSizeSchedule
from kexp.kernels import Kernel
lazy from kexp.filters.compiled.klms import find_nearest_centers


@register_recursion("qklms")
class QKLMSRecursion(KLMSRecursion):
    """A row within `radius` of a center updates the nearest one.

    `radius` is one distance, or the semi-axes of an ellipsoid.
    """

    def __init__(
        self,
        kernel: Kernel,
        input_count: int,
        target_count: int,
        fit_intercept: bool,
        schedule: StepSizeSchedule,
        radius: Array,
    ) -> None:
        super().__init__(kernel, input_count, target_count, fit_intercept, schedule)
        unit = radius if radius.ndim else round_to_power_of_two(radius)
        self._scales = np.pad(np.ones(input_count) / unit, (0, 3))  # the loop reads four at once
        self._radius = 1.0 if radius.ndim else float(radius / unit)

    def _assign_centers(self, X: Array, points: Array) -> Array:
        dictionary, indices = self.dictionary, np.empty(len(X), np.int64)
        inputs = np.ascontiguousarray(X)
        find_nearest_centers(inputs, dictionary.centers, self._scales, self._radius, indices)
        distinct_indices, first_rows = np.unique(indices, return_index=True)
        new_rows = first_rows[distinct_indices >= len(dictionary)]
        dictionary.append_centers(X[new_rows], points[new_rows])
        return indices
