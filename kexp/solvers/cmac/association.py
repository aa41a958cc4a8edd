"""CMAC's association matrix A, between the distinct quantized points and the cells."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from scipy import sparse

from kexp.backends.linalg import compute_row_gram
from kexp.core.arrays import Array, LinearOperator, compute_row_dots
from kexp.core.function import FittedFunction
from kexp.core.parallel import make_slices, map_items
from kexp.features.cmac import OverlayCells, OverlayLayout, build_association_matrix
from kexp.solvers.iteration import IterationResult, run_conjugate_gradients


class JacobiAssociation(ABC):
    """An association matrix whose normal equations are solved with a Jacobi preconditioner."""

    _overlay_count: int

    @abstractmethod
    def apply_transpose(self, values: Array) -> Array:
        """Return Aᵀ·values."""

    @abstractmethod
    def build_normal_operator(self, weights: Array) -> LinearOperator:
        """Return the product with Aᵀ·diag(weights)·A."""

    def solve_iteratively(
        self, weights: Array, penalty: Array, rhs: Array, tolerance: float, iteration_budget: float
    ) -> IterationResult:
        diagonal, multiply = self.apply_transpose(weights), self.build_normal_operator(weights)
        gain = (self._overlay_count / penalty.min()) ** 0.5
        return run_conjugate_gradients(
            lambda w: multiply(w.T).T + penalty * w,
            lambda residual: residual / (diagonal + penalty),
            rhs.T,
            lambda residual, _: gain * np.sqrt(compute_row_dots(residual, residual / penalty)),
            tolerance,
            float((self._overlay_count * diagonal + penalty).max()),
            iteration_budget,
        ).transpose_solution()


class SparseAssociation(JacobiAssociation):
    """A as a sparse matrix over the active cells, for any layout."""

    def __init__(self, layout: OverlayLayout, q: Array) -> None:
        shifts = layout.build_shifts(len(q))
        self.matrix, keys = build_association_matrix(q, layout.width, shifts)
        self._basis = OverlayCells(layout.quantizer, layout.width, shifts, keys)
        self._overlay_count, self.cell_count = len(shifts), len(keys)
        self.iteration_seconds = 1e-4 + 2e-9 * self.matrix.nnz + 1e-8 * self.cell_count
        points_per_cell = self.apply_transpose(np.ones(len(q)))
        self.dual_matrix_seconds = 3e-9 * float((points_per_cell**2).sum())

    def apply_transpose(self, values: Array) -> Array:
        return self.matrix.T @ values

    def apply_matrix(self, weights: Array) -> Array:
        return self.matrix @ weights

    def build_normal_operator(self, weights: Array) -> LinearOperator:
        return lambda w: self.apply_transpose(weights[:, None] * self.apply_matrix(w))

    def compute_dual_matrix(self, scales: Array) -> Array:
        """Return A·diag(scales)·Aᵀ."""
        return _compute_scaled_gram(self.matrix, scales)

    def compute_primal_matrix(self, weights: Array) -> Array:
        """Return Aᵀ·diag(weights)·A."""
        return _compute_scaled_gram(self.matrix.T, weights)

    def build_function(self, weights: Array, label: str) -> FittedFunction:
        return FittedFunction(self._basis, weights, np.zeros(weights.shape[1]), label)


def _compute_scaled_gram(matrix: Any, scales: Array) -> Array:
    """Return matrix·diag(scales)·matrixᵀ. BLAS is faster above a density of a few percent."""
    scaled = matrix @ sparse.diags_array(np.sqrt(scales))
    if scaled.nnz > 0.03 * np.prod(scaled.shape, dtype=float):
        return np.ascontiguousarray(compute_row_gram(scaled.toarray()))
    left, right = scaled.tocsr(), scaled.T.tocsr()
    gram = np.empty((scaled.shape[0],) * 2)
    map_items(
        lambda rows: (left[rows] @ right).toarray(out=gram[rows]), make_slices(len(gram), 256)
    )
    return gram
