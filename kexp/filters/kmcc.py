"""The kernel maximum correntropy filter (Zhao, Chen and Príncipe 2011)."""

import numpy as np

from kexp.core.arrays import Array
from kexp.filters.base import register_recursion
from kexp.filters.budget import convert_center_limit
from kexp.filters.klms import KLMSRecursion
from kexp.filters.step_size import StepSizeSchedule
from kexp.kernels import Kernel
lazy from kexp.filters.compiled.klms import find_nearest_centers
lazy from kexp.filters.compiled.kmcc import run_kmcc


@register_recursion("kmcc")
class CorrentropyRecursion(KLMSRecursion):
    """KLMS with each step weighted by exp(−e²/2c²), where c is `error_scale`.

    A row updates its nearest center if it equals that center, or if the dictionary is full.
    """

    def __init__(
        self,
        kernel: Kernel,
        input_count: int,
        target_count: int,
        fit_intercept: bool,
        max_centers: int | None,
        schedule: StepSizeSchedule,
        error_scale: float,
    ) -> None:
        super().__init__(kernel, input_count, target_count, fit_intercept, schedule)
        self._kernel, self._error_scale = kernel, error_scale
        self._max_centers = convert_center_limit(max_centers)

    def _run_block(self, K: Array, errors: Array, steps: Array, outputs: Array) -> Array:
        increments = np.empty_like(errors)
        for target_errors, target_increments in zip(errors, increments, strict=True):
            run_kmcc(K, target_errors, steps, self._error_scale, target_increments)
        return increments

    def _assign_centers(self, X: Array, points: Array) -> Array:
        dictionary, indices = self.dictionary, np.full(len(X), self._max_centers)
        if len(dictionary) < self._max_centers:
            indices = self._find_centers(X, 0.0)
            distinct, first_rows = np.unique(indices, return_index=True)
            new_rows = first_rows[(distinct >= len(dictionary)) & (distinct < self._max_centers)]
            dictionary.append_centers(X[new_rows], points[new_rows])
        if (is_excess := indices >= self._max_centers).any():
            indices[is_excess] = self._find_centers(X[is_excess], np.inf)
        return indices

    def _find_centers(self, X: Array, radius: float) -> Array:
        size, indices = len(self.dictionary), np.empty(len(X), np.int64)
        # One call, since a kernel may measure its coordinates from the first row.
        scaled = self._kernel.scale_inputs(np.concatenate([self.dictionary.centers, X]))
        scaled, scales = np.ascontiguousarray(scaled), np.ones(scaled.shape[1] + 3)
        find_nearest_centers(scaled[size:], scaled[:size], scales, radius, indices)
        return indices
