"""Fixed-budget kernel recursive least squares (Van Vaerenbergh et al. 2010).

The paper updates Q = (K + ridge·I)⁻¹. This updates a square root G, with GᵀG = Q, by orthogonal
reflections, so rounding errors grow with the root of the condition number. A row's features are
z = G·k, its output is zᵀ·mean, and the centers' coefficients are α = Gᵀ·mean.
"""

from typing import ClassVar

import numpy as np
from scipy.linalg import solve_triangular

from kexp.core.arrays import Array
from kexp.core.errors import FitError
from kexp.core.function import FittedFunction
from kexp.filters.base import register_recursion
from kexp.filters.budget import BudgetRecursion, describe_ridge, pad_square, raise_ridge
from kexp.kernels import Kernel
lazy from kexp.filters.compiled.fb_krls import run_fixed_budget

MIN_RELATIVE_RIDGE = 1e-9
# G is recomputed after this many replacements per center, which keeps the mean cost O(centers²).
REFACTORING_INTERVAL = 20


@register_recursion("fb_krls")
class FixedBudgetRecursion(BudgetRecursion):
    """Adds each row, then deletes the center with the least ‖αᵢ‖/Qᵢᵢ.

    The dictionary's columns are the centers' targets.
    """

    state_names: ClassVar[tuple[str, ...]] = (
        "dictionary",
        "inverse_root",
        "mean",
        "replacement_count",
    )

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
        self._ridge, self.replacement_count = ridge, 0
        self.inverse_root, self.mean = np.empty((0, 0)), np.empty((target_count, 0))

    def update(self, X: Array, y: Array) -> Array:
        K, candidates = self._compute_block_tile(X, y)
        jitters = self._compute_jitters(self._compute_block_diagonal(candidates[1], len(X)))
        size = min(K.shape[1], self._max_centers)
        G, mean = pad_square(self.inverse_root, size + 1), np.zeros((self.target_count, size + 1))
        mean[:, : len(self.dictionary)] = self.mean
        columns, errors = np.arange(size + 1), np.array(y, order="C")
        self.replacement_count += self._run_block(K, jitters, G, mean, columns, errors)
        self.inverse_root, self.mean = G[:size, :size], mean[:, :size]
        self.dictionary.replace_centers(*(values[columns[:size]] for values in candidates))
        if self.replacement_count >= REFACTORING_INTERVAL * size:
            self._refactor_dictionary()
        return errors

    def _compute_jitters(self, diagonal: Array) -> Array:
        """Return what is added to the diagonal of K."""
        return raise_ridge(self._ridge, diagonal, MIN_RELATIVE_RIDGE)

    def _run_block(
        self, K: Array, jitters: Array, G: Array, mean: Array, columns: Array, errors: Array
    ) -> int:
        S = np.empty((0, 0))
        return run_fixed_budget(K, jitters, self._max_centers, 0, 1, G, mean, S, columns, errors)

    def _refactor_dictionary(self) -> None:
        dictionary, self.replacement_count = self.dictionary, 0
        points = dictionary.embedded_centers
        K = dictionary.compute_tile(points, points)
        K[np.diag_indices_from(K)] += self._compute_jitters(dictionary.compute_diagonal(points))
        try:
            factor = np.linalg.cholesky(K)
        except np.linalg.LinAlgError:
            raise FitError(
                "The kernel matrix of the centers is not positive definite. Use a positive "
                "semidefinite model.kernel, or raise model.ridge."
            ) from None
        G = solve_triangular(factor, np.eye(len(K)), lower=True, check_finite=False)
        self._change_coordinates(factor, G)
        self.inverse_root = G

    def _change_coordinates(self, factor: Array, G: Array) -> None:
        """Express the state in the coordinates of G, the inverse of `factor`."""
        self.mean = (G @ self.dictionary.weights).T

    @property
    def solver_label(self) -> str:
        diagonal = self.dictionary.compute_diagonal(self.dictionary.embedded_centers)
        is_raised = (self._compute_jitters(diagonal) > self._ridge).any()
        return describe_ridge("householder", bool(is_raised))

    def build_function(self) -> FittedFunction:
        return self.dictionary.build_function((self.mean @ self.inverse_root).T, self.solver_label)
