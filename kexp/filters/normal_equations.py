"""The normal equations of least squares, updated one row at a time.

The textbook recursion updates their inverse. Rounding makes that indefinite at a small ridge, and
forgetting makes it overflow while an input is zero. A triangular factor has neither problem.
"""

import numpy as np
from scipy.linalg import solve_triangular

from kexp.core.arrays import Array
from kexp.filters.state import Stateful
lazy from kexp.filters.compiled.rls import MIN_RELATIVE_PIVOT, rotate_rows, update_inverse


class FactoredEquations(Stateful):
    """UᵀDU = ridge·I + Σ weight·xxᵀ, with U unit upper triangular, and U·w in its last columns."""

    state_names = ("factor", "pivots", "max_squares")

    def __init__(self, size: int, target_count: int, ridge: float, forgetting: float = 1.0) -> None:
        self._ridge, self._forgetting, self._target_count = ridge, forgetting, target_count
        self.factor = np.zeros((size, size + target_count))
        self.pivots, self.max_squares = np.full(size, ridge), np.zeros(size)

    def add_rows(self, rows: Array, row_weights: Array) -> Array:
        """Each row holds its features, then its targets. Return the errors before each update."""
        errors = np.empty((len(rows), self._target_count))
        state = self.factor, self.pivots, self.max_squares
        rotate_rows(rows, row_weights, self._forgetting, self._ridge, *state, errors)
        return errors

    def append_features(self, count: int) -> None:
        """Add `count` features that were zero in all earlier rows."""
        old_size, size = len(self.factor), len(self.factor) + count
        factor = np.zeros((size, size + self._target_count))
        factor[:old_size, :old_size], factor[:old_size, size:] = np.hsplit(self.factor, [old_size])
        self.factor, self.max_squares = factor, np.pad(self.max_squares, (0, count))
        self.pivots = np.pad(self.pivots, (0, count), constant_values=self._ridge)

    def compute_weights(self) -> Array:
        triangle, rhs = np.hsplit(self.factor, [len(self.factor)])
        return solve_triangular(triangle, rhs, unit_diagonal=True, check_finite=False)

    @property
    def solver_label(self) -> str:
        is_raised = self._ridge < MIN_RELATIVE_PIVOT * self.max_squares.max()
        return "givens, ridge raised to the rounding level" if is_raised else "givens"


class InverseEquations(Stateful):
    """For negative row weights, with which no factor may exist. Rows are added in pairs."""

    state_names = ("inverse", "weights")
    solver_label = "inverse"

    def __init__(self, size: int, target_count: int, ridge: float) -> None:
        self.inverse, self.weights = np.eye(size) / ridge, np.zeros((size, target_count))

    def add_rows(self, rows: Array, row_weights: Array) -> Array:
        errors = np.empty((len(rows), self.weights.shape[1]))
        update_inverse(rows, row_weights, self.inverse, self.weights, errors)
        return errors

    def compute_weights(self) -> Array:
        return self.weights.copy()
