"""Kernel least mean squares, with an optional error-variance penalty.

The earlier centers' outputs on a block of rows are one matrix product. Only the triangle within
the block is sequential.
"""

import numpy as np

from kexp.core.arrays import Array
from kexp.core.function import FittedFunction
from kexp.core.grouping import group_equal_rows, sum_by_group
from kexp.core.parallel import limit_to_one_thread
from kexp.filters.base import ExpansionRecursion, register_recursion
from kexp.filters.dictionary import KernelDictionary
from kexp.filters.step_size import StepSizeSchedule
from kexp.kernels import Kernel
lazy from kexp.filters.compiled.klms import run_klms


@register_recursion("klms")
class KLMSRecursion(ExpansionRecursion):
    """Each row becomes a center. With a `penalty`, a last weight column counts each one's rows."""

    block_rows = 320
    state_names = ("dictionary", "variance_states", "update_count", "distinct_count")

    def __init__(
        self,
        kernel: Kernel,
        input_count: int,
        target_count: int,
        fit_intercept: bool,
        schedule: StepSizeSchedule,
        penalty: float = 0.0,
    ) -> None:
        super().__init__(target_count)
        self._schedule, self._penalty = schedule, penalty
        column_count = target_count + bool(penalty)
        self.dictionary = KernelDictionary(kernel, input_count, column_count, fit_intercept)
        self.variance_states = np.zeros((target_count, 2))  # `run_klms` defines the columns
        self.update_count = self.distinct_count = 0

    def update(self, X: Array, y: Array) -> Array:
        dictionary = self.dictionary
        points = dictionary.embed_inputs(X)
        steps = self._schedule.compute_steps(dictionary.compute_diagonal(points))
        outputs = dictionary.compute_outputs(points).T.copy()
        errors = np.ascontiguousarray(y.T - outputs[: self.target_count])
        center_indices = self._assign_centers(X, points)
        # Idle BLAS threads busy-wait, which would slow the threads of `compute_outputs`.
        with limit_to_one_thread(len(X) > 64):
            K = dictionary.compute_tile(points, dictionary.embedded_centers[center_indices])
        np.add.at(dictionary.weights, center_indices, self._run_block(K, errors, steps, outputs).T)
        self.update_count += len(X)
        return errors.T

    def _run_block(self, K: Array, errors: Array, steps: Array, outputs: Array) -> Array:
        """Subtract the block's own outputs from `errors`, and return the weight increments."""
        increments, kernel_sums = np.ones_like(outputs), outputs[-1]
        for t, state in enumerate(self.variance_states):
            arguments = K, errors[t], steps, increments[t], kernel_sums, state
            run_klms(*arguments, self.update_count, self._penalty)
        return increments

    def _assign_centers(self, X: Array, points: Array) -> Array:
        """Extend the dictionary, and return the index of the center that each row updates."""
        dictionary = self.dictionary
        # Merging equal centers whenever the dictionary doubles keeps an epoch's cost constant.
        if len(dictionary) > 2 * self.distinct_count:
            first, groups = group_equal_rows(dictionary.centers)
            self.distinct_count = len(first)
            weights = sum_by_group(groups, dictionary.weights, len(first))
            dictionary.replace_centers(
                dictionary.centers[first], dictionary.embedded_centers[first], weights
            )
        dictionary.append_centers(X, points)
        return np.arange(len(dictionary) - len(X), len(dictionary))

    def build_function(self) -> FittedFunction:
        stored, total_shifts = self.dictionary.weights, self.variance_states[:, 1]
        weights = stored[:, : self.target_count] - stored[:, -1:] * total_shifts
        return self.dictionary.build_function(weights, "gradient")
