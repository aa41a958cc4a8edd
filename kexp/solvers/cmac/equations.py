"""The kernel CMAC's linear system, and the algorithms that solve it.

With W the sample weights, D the cells' sample counts and Λ = ridge·(I + smoothing·D),

    (AᵀWA + Λ)·w = Aᵀ(W + ridge·smoothing/m)·d.

A problem's ridge is per overlay, ridge/m, because m itself can overflow.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from kexp.backends.base import CPU_RATES
from kexp.backends.linalg import MAX_MATRIX_ORDER, factor_cholesky, solve_cholesky
from kexp.core.arrays import Array, compute_row_dots
from kexp.core.errors import ConvergenceError
from kexp.core.memory import get_memory_budget
from kexp.core.parallel import limit_to_one_thread
from kexp.core.problem import RidgeParameters
from kexp.core.training_set import TrainingSet
from kexp.features.cmac import CMACSpace
from kexp.solvers.base import MIN_RELATIVE_RIDGE, Solution
from kexp.solvers.cmac.association import SparseAssociation
from kexp.solvers.cmac.grid import GridAssociation
from kexp.solvers.cmac.points import PointSums
from kexp.solvers.cmac.summed_area import SummedAreaAssociation
from kexp.solvers.iteration import run_conjugate_gradients

# Below this ridge per unit of weight, rounding error in the primal equations is significant.
MIN_PRIMAL_RIDGE = 1e-10


class DirectMethod(NamedTuple):
    seconds: float
    order: int  # of the dense matrix
    solve: Callable[[], Solution]

    @property
    def byte_count(self) -> float:
        return 24.0 * self.order**2

    @property
    def fits_memory(self) -> bool:
        return self.order <= MAX_MATRIX_ORDER and self.byte_count <= get_memory_budget()


def is_primal_stable(points: PointSums, parameters: RidgeParameters) -> bool:
    return bool(parameters.ridge >= MIN_PRIMAL_RIDGE * points.weights.sum())


def prefers_summed_area(space: CMACSpace, points: PointSums, parameters: RidgeParameters) -> bool:
    """Return whether the grid and the overlapping cell pairs are small relative to a sparse A."""
    layout = space.layout
    if layout.is_full or layout.input_count > 3 or not is_primal_stable(points, parameters):
        return False
    levels, m = layout.quantizer.levels, layout.overlay_count
    nonzero_count = len(points) * m
    pair_count = m**2 * (2 * levels / layout.width + 2) ** layout.input_count / 2
    is_grid_small = 4 * (levels + 1) ** layout.input_count < nonzero_count
    return is_grid_small and pair_count < min(nonzero_count / 2, 2e6)


class CellEquations:
    def __init__(
        self,
        space: CMACSpace,
        points: PointSums,
        parameters: RidgeParameters,
        summed_area: bool = False,
    ) -> None:
        layout, self._points, self._tolerance = space.layout, points, parameters.tolerance
        default_class = GridAssociation if layout.fits_grid else SparseAssociation
        association_class: Any = SummedAreaAssociation if summed_area else default_class
        self.association = association_class(layout, points.q)
        self._overlay_count = m = layout.overlay_count
        self._requested_ridge = m * parameters.ridge
        self._ridge = m * max(parameters.ridge, MIN_RELATIVE_RIDGE * points.weights.sum())
        with limit_to_one_thread():
            self._cell_sums = cell_sums = self.association.apply_transpose(points.unweighted)
        self._penalty_scales = 1 + space.smoothing * cell_sums[:, 0]  # the diagonal of Λ/ridge
        self._smoothing_rhs = space.smoothing / m * cell_sums[:, 1:]

    @property
    def prefers_dual_iteration(self) -> bool:
        """With more cells than points AᵀWA is singular, so the dual is better at tiny ridges."""
        is_sparse = isinstance(self.association, SparseAssociation)
        return is_sparse and self.association.cell_count > len(self._points)

    def select_direct_method(self) -> DirectMethod:
        """Return the faster of the dual and primal Cholesky solves, preferring one that fits."""
        association, point_count = self.association, len(self._points)
        seconds = CPU_RATES.estimate_cholesky_seconds(point_count) + association.dual_matrix_seconds
        methods = [DirectMethod(seconds, point_count, self._solve_dual_directly)]
        if isinstance(association, SparseAssociation):
            seconds = CPU_RATES.estimate_cholesky_seconds(association.cell_count)
            seconds += 3e-9 * point_count * self._overlay_count**2
            methods.append(
                DirectMethod(seconds, association.cell_count, self._solve_primal_directly)
            )
        return min(methods, key=lambda method: (not method.fits_memory, method.seconds))

    def solve_iteratively(self, iteration_budget: float) -> Solution:
        if self.prefers_dual_iteration:
            return self._solve_dual_iteratively(iteration_budget)
        with limit_to_one_thread(self.association.cell_count < 1e5):
            penalty, rhs = self._ridge * self._penalty_scales, self._build_primal_rhs()
            weights, residual = self.association.solve_iteratively(
                self._points.weights, penalty, rhs, self._tolerance, iteration_budget
            )
            return self._build_solution(weights, "cg", self._ridge, residual)

    def solve_banded(self) -> Solution:
        with limit_to_one_thread():
            bands = self.association.compute_bands(self._points.weights)
            bands[0] += self._ridge * self._penalty_scales
            rhs = self._build_primal_rhs()
            _, weights, failed = lapack.dpbsv(bands, rhs, lower=True, overwrite_ab=True)
        if failed:
            raise ConvergenceError("the cells' equations are not positive definite")
        return self._build_solution(weights, "banded cholesky", self._ridge)

    def _solve_primal_directly(self) -> Solution:
        matrix = self.association.compute_primal_matrix(self._points.weights)
        np.fill_diagonal(matrix, matrix.diagonal() + self._ridge * (self._penalty_scales - 1))
        factor, ridge = factor_cholesky(matrix, self._ridge)
        weights = solve_cholesky(factor, self._build_primal_rhs())
        return self._build_solution(weights, "cholesky", ridge)

    def _solve_dual_directly(self) -> Solution:
        matrix = self.association.compute_dual_matrix(1 / self._penalty_scales)
        matrix = self._point_means.apply_root_to_matrix(matrix)
        factor, ridge = factor_cholesky(matrix, self._requested_ridge)
        weights = self._convert_dual(solve_cholesky(factor, self._build_dual_rhs()))
        return self._build_solution(weights, "dual cholesky", ridge)

    def _solve_dual_iteratively(self, iteration_budget: float) -> Solution:
        association, scales, weights = self.association, self._penalty_scales, self._points.weights
        root, diagonal = np.sqrt(weights), weights * association.apply_matrix(1 / scales)
        diagonal += self._ridge
        gain = (self._overlay_count / self._ridge) ** 0.5 / 2

        def multiply_system(dual: Array) -> Array:
            cell_weights = association.apply_transpose((root * dual).T) / scales[:, None]
            return root * association.apply_matrix(cell_weights).T + self._ridge * dual

        dual, residual = run_conjugate_gradients(
            multiply_system,
            lambda residual: residual / diagonal,
            self._build_dual_rhs().T,
            lambda residual, _: gain * np.sqrt(compute_row_dots(residual, residual)),
            self._tolerance,
            float(multiply_system(np.ones((1, len(root)))).max()),  # the largest row sum
            iteration_budget,
        )
        return self._build_solution(self._convert_dual(dual.T), "dual cg", self._ridge, residual)

    @cached_property
    def _point_means(self) -> TrainingSet:
        return self._points.to_training_set()

    @cached_property
    def _prior_weights(self) -> Array:
        """The minimizer of the penalty alone. The dual solve fits its residuals."""
        return self._smoothing_rhs / self._penalty_scales[:, None]

    def _build_dual_rhs(self) -> Array:
        data = self._point_means
        return data.apply_root(data.targets - self.association.apply_matrix(self._prior_weights))

    def _convert_dual(self, dual: Array) -> Array:
        cell_sums = self.association.apply_transpose(self._point_means.apply_root_transpose(dual))
        return self._prior_weights + cell_sums / self._penalty_scales[:, None]

    def _build_primal_rhs(self) -> Array:
        points, target_sums = self._points, self._cell_sums[:, 1:]
        if points.weighted is not points.unweighted:
            target_sums = self.association.apply_transpose(points.weighted[:, 1:])
        return target_sums + self._ridge * self._smoothing_rhs

    def _build_solution(
        self, weights: Array, label: str, ridge: float, residual: float | None = None
    ) -> Solution:
        solution = Solution(self.association.build_function(weights, label), residual)
        return solution.note_ridge(self._requested_ridge, ridge)
