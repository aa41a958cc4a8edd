"""Sliding-window kernel recursive least squares (Van Vaerenbergh, Vía and Santamaría 2006)."""

import numpy as np
from scipy.linalg import solve_triangular

from kexp.core.arrays import Array
from kexp.core.function import FittedFunction
from kexp.filters.base import register_recursion
from kexp.filters.budget import BudgetRecursion, describe_ridge, pad_square, raise_ridge
from kexp.kernels import Kernel
lazy from kexp.filters.compiled.sw_krls import slide_window

MIN_RELATIVE_RIDGE = 1e-11


@register_recursion("sw_krls")
class SlidingWindowRecursion(BudgetRecursion):
    """Kernel ridge on the last `max_centers` rows.

    `factor` is R, with RᵀR = K + ridge·I, and the dictionary's columns are R⁻ᵀy. A rounding error
    leaves the window with its row, so none accumulates.
    """

    state_names = ("dictionary", "factor", "is_ridge_raised")

    def __init__(
        self,
        kernel: Kernel,
        input_count: int,
        target_count: int,
        fit_intercept: bool,
        max_centers: int | None,
        ridge: float,
    ) -> None:
        super().__init__(kernel, input_count, target_count, fit_intercept, max_centers)
        self._ridge, self.factor, self.is_ridge_raised = ridge, np.empty((0, 0)), False

    def update(self, X: Array, y: Array) -> Array:
        K, (inputs, points, rhs) = self._compute_block_tile(X, y)
        diagonal = self._compute_block_diagonal(points, len(X))
        ridges = raise_ridge(self._ridge, diagonal, MIN_RELATIVE_RIDGE)
        factor, errors = pad_square(self.factor, len(inputs)), np.array(y, order="C")
        rhs = np.ascontiguousarray(rhs)
        slide_window(K, ridges, self._max_centers, factor, rhs, errors)
        window = slice(max(len(inputs) - self._max_centers, 0), len(inputs))
        self.dictionary.replace_centers(inputs[window], points[window], rhs[window])
        self.factor = np.triu(factor[window, window])  # the loop leaves rounding errors below
        self.is_ridge_raised |= bool(ridges.max() > self._ridge)
        return errors

    def build_function(self) -> FittedFunction:
        weights = solve_triangular(self.factor, self.dictionary.weights, check_finite=False)
        label = describe_ridge("givens", self.is_ridge_raised)
        return self.dictionary.build_function(weights, label)
