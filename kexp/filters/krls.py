"""Kernel recursive least squares with a sparse dictionary (Engel, Mannor and Meir 2004).

With LLᵀ the dictionary's kernel matrix, a row's features are z = L⁻¹k, and its squared distance
from the dictionary's span is k(x, x) − ‖z‖². Least squares on those features is the paper's
recursion, without its two matrix inverses.
"""

import numpy as np
from scipy.linalg import solve_triangular

from kexp.core.arrays import Array
from kexp.core.function import FittedFunction
from kexp.core.memory import check_memory
from kexp.filters.base import ExpansionRecursion, register_recursion
from kexp.filters.dictionary import KernelDictionary
from kexp.filters.normal_equations import FactoredEquations
from kexp.kernels import Kernel
lazy from kexp.filters.compiled.krls import select_pivots

# A squared distance below this fraction of k(x, x)·(1 + ‖a‖²) is rounding error, where a holds the
# row's coefficients on the centers. Sorted rows make a very large. Admitting such a row would make
# later distances negative, and the dictionary would stop growing.
MIN_RELATIVE_RESIDUAL = 1e-12


@register_recursion("krls")
class KRLSRecursion(ExpansionRecursion):
    """A row becomes a center if its squared distance from the span exceeds `threshold`."""

    block_rows = 128
    state_names = ("dictionary", "cholesky_factor", "equations", "is_threshold_raised")

    def __init__(
        self,
        kernel: Kernel,
        input_count: int,
        target_count: int,
        fit_intercept: bool,
        threshold: float,
    ) -> None:
        super().__init__(target_count)
        self._threshold, self.is_threshold_raised = threshold, False
        self.dictionary = KernelDictionary(kernel, input_count, 0, fit_intercept)
        self.cholesky_factor = np.empty((0, 0))
        self.equations = FactoredEquations(0, target_count, ridge=0.0)

    def update(self, X: Array, y: Array) -> Array:
        dictionary = self.dictionary
        points = dictionary.embed_inputs(X)
        diagonal = dictionary.compute_diagonal(points)
        thresholds = np.full(len(X), self._threshold)
        if len(dictionary) == 0:
            thresholds[np.argmax(diagonal > 0)] = 0.0  # the first nonzero row is always a center
        K = dictionary.compute_tile(points, dictionary.embedded_centers)
        features = self._solve_factor(K.T, "N").T
        residual = dictionary.compute_tile(points, points) - features @ features.T
        new_features, is_center = np.zeros_like(residual), np.empty(len(X), bool)
        coefficients = self._solve_factor(features.T, "T")
        gram, rounding_levels = coefficients.T @ coefficients, MIN_RELATIVE_RESIDUAL * diagonal
        select_pivots(residual, gram, thresholds, rounding_levels, new_features, is_center)
        self.is_threshold_raised |= bool((residual.diagonal() > thresholds)[~is_center].any())
        rows = np.ascontiguousarray(np.hstack([features, new_features[:, : is_center.sum()], y]))
        if is_center.any():
            self._extend_factor(rows[is_center, : -self.target_count])
            dictionary.append_centers(X[is_center], points[is_center])
        return self.equations.add_rows(rows, np.ones(len(X)))

    def _extend_factor(self, center_features: Array) -> None:
        added_count, size = center_features.shape
        check_memory(
            8 * 4 * size**2,
            f"A dictionary of {size:,} centers",
            "Raise model.threshold or model.sigma, or use model=qklms.",
        )
        self.cholesky_factor = np.pad(self.cholesky_factor, (0, added_count))
        self.cholesky_factor[-added_count:] = center_features
        self.equations.append_features(added_count)

    def _solve_factor(self, rhs: Array, trans: str) -> Array:
        """Return L⁻¹·rhs for `trans="N"`, and L⁻ᵀ·rhs for `trans="T"`."""
        if len(rhs) == 0:
            return rhs
        return solve_triangular(self.cholesky_factor, rhs, trans, lower=True, check_finite=False)

    def build_function(self) -> FittedFunction:
        label = "givens" + ", threshold raised to the rounding level" * self.is_threshold_raised
        weights = self._solve_factor(self.equations.compute_weights(), "T")
        return self.dictionary.build_function(weights, label)
