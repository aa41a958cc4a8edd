"""Kernel affine projection, and kernel NLMS as its first order (Richard et al. 2009)."""

import numpy as np

from kexp.core.arrays import Array
from kexp.core.function import FittedFunction
from kexp.filters.base import register_recursion
from kexp.filters.budget import BudgetRecursion
from kexp.kernels import Kernel
lazy from kexp.filters.compiled.kap import run_kap, select_incoherent_rows


@register_recursion("kap")
class AffineProjectionRecursion(BudgetRecursion):
    """α += step·Hᵀ(epsilon·I + HHᵀ)⁻¹(d − Hα), with H the kernel of the last `order` rows."""

    state_names = ("dictionary", "recent_inputs", "recent_targets")

    def __init__(
        self,
        kernel: Kernel,
        input_count: int,
        target_count: int,
        fit_intercept: bool,
        max_centers: int | None,
        coherence: float,
        step: float,
        epsilon: float,
        order: int,
    ) -> None:
        super().__init__(kernel, input_count, target_count, fit_intercept, max_centers)
        self._coherence, self._step, self._epsilon, self._order = coherence, step, epsilon, order
        self.recent_inputs = np.empty((0, input_count))
        self.recent_targets = np.empty((0, target_count))

    def update(self, X: Array, y: Array) -> Array:
        dictionary, adds_center = self.dictionary, self._extend_dictionary(X, y)
        inputs = np.concatenate([self.recent_inputs, X])
        targets = np.ascontiguousarray(np.concatenate([self.recent_targets, y]))
        H = dictionary.compute_tile(dictionary.embed_inputs(inputs), dictionary.embedded_centers)
        weights, errors = dictionary.weights.T.copy(), np.empty(y.shape)
        run_kap(H, targets, adds_center, self._order, self._step, self._epsilon, weights, errors)
        dictionary.weights[:] = weights.T
        recent = slice(max(len(inputs) - self._order + 1, 0), None)
        self.recent_inputs, self.recent_targets = inputs[recent], targets[recent]
        return errors

    def _extend_dictionary(self, X: Array, y: Array) -> Array:
        """Return the mask of the rows that became centers, which the weights do not affect."""
        dictionary, size = self.dictionary, len(self.dictionary)
        if size >= self._max_centers:
            return np.zeros(len(X), bool)
        K, (_, points, _) = self._compute_block_tile(X, y)
        norms = np.sqrt(np.maximum(dictionary.compute_diagonal(points) - self._constant, 0))
        is_center = np.ones(len(points), bool)
        limits = self._coherence, self._max_centers
        select_incoherent_rows(K, norms, self._constant, *limits, is_center)
        dictionary.append_centers(X[is_center[size:]], points[size:][is_center[size:]])
        return is_center[size:]

    def build_function(self) -> FittedFunction:
        return self.dictionary.build_function(self.dictionary.weights.copy(), "gradient")
