"""Gaussian kernel ridge in up to three inputs, on the features of a `FourierGrid`."""

import numpy as np

from kexp.backends import nufft
from kexp.backends.base import CPU_RATES
from kexp.core.arrays import Array
from kexp.core.errors import InputError
from kexp.core.function import FittedFunction
from kexp.core.memory import check_memory
from kexp.core.parallel import limit_to_one_thread
from kexp.core.problem import RidgeParameters, RidgeProblem
from kexp.core.statistics import compute_column_range
from kexp.core.training_set import TrainingSet
from kexp.features.fourier_grid import FourierGrid
from kexp.kernels.base import Kernel, broadcast_sigma
from kexp.solvers.base import Solution
from kexp.solvers.dual.stabilized import StabilizedSolver
from kexp.solvers.iteration import MAX_ITERATIONS, refine_solution
from kexp.solvers.kronecker import KroneckerSystem
from kexp.solvers.selection import register_solver

MAX_EXACT_MODES = 3000
TYPICAL_ITERATIONS = 20
# The sums' rounding error is spread over all modes, so this fraction of its worst case is a bound.
ROUNDING_ERROR_FRACTION = 0.2


@register_solver("fourier")
class FourierSolver(StabilizedSolver):
    requirements = (
        "the Gaussian kernel, at most 3 inputs, a cost other than consecutive, and the finufft "
        "package"
    )

    @staticmethod
    def supports_kernel(kernel: Kernel, input_count: int) -> bool:
        return kernel.has_gaussian_profile and nufft.is_available(input_count)

    def is_applicable(self, problem: RidgeProblem[Kernel]) -> bool:
        data = problem.data
        return data.coupling is None and self.supports_kernel(
            problem.function_space, data.X.shape[1]
        )

    def estimate_cost(self, problem: RidgeProblem[Kernel]) -> float:
        return estimate_grid_seconds(build_grid(problem), len(problem.data))

    def solve_stabilized(self, problem: RidgeProblem[Kernel]) -> Solution:
        grid, hint = build_grid(problem), "Raise model.sigma, or use model=rff."
        if not np.isfinite(byte_count := grid.estimate_bytes(problem.data.targets.shape[1])):
            raise InputError(
                f"The kernel is too narrow for a Fourier grid over these inputs. {hint}"
            )
        check_memory(byte_count, "The Fourier grid for this model.sigma", hint)
        return self.solve_on_grid(problem, grid)

    def solve_on_grid(self, problem: RidgeProblem[Kernel], grid: FourierGrid) -> Solution:
        data = problem.data
        sums = grid.spread_rows(data.X, data.apply_root_transpose(data.build_rhs()))
        return solve_grid_sums(grid, sums, problem.parameters, data, self.time_limit)


def build_grid(problem: RidgeProblem[Kernel]) -> FourierGrid:
    X, parameters = problem.data.X, problem.parameters
    sigma = broadcast_sigma(problem.function_space.get_parameters()["sigma"], X.shape[1])
    # An error in the kernel is amplified by the dual weights, whose norm is below √n/ridge.
    max_error = parameters.tolerance / 50 * parameters.ridge / len(X) ** 0.5
    return FourierGrid.from_range(*compute_column_range(X), sigma, max_error)


def _estimate_iteration_seconds(grid: FourierGrid) -> float:
    return 1e-4 + grid.point_count * (6 * max(grid.shape) / CPU_RATES.flops + 5e-9)


def estimate_grid_seconds(grid: FourierGrid, row_count: int) -> float:
    input_count = len(grid.shape)
    transform_seconds = row_count * nufft.POINT_SECONDS[input_count]
    transform_seconds += grid.point_count * 2**input_count * nufft.GRID_SECONDS
    setup_seconds = 3e-3 + sum(4 * side**3 / CPU_RATES.flops for side in grid.shape)
    solve_seconds = TYPICAL_ITERATIONS * _estimate_iteration_seconds(grid)
    return transform_seconds + setup_seconds + solve_seconds


def solve_grid_sums(
    grid: FourierGrid,
    sums: Array,
    parameters: RidgeParameters,
    data: TrainingSet | None = None,
    time_limit: float = np.inf,
) -> Solution:
    """Solve from the grid's sums of weight·[1, targets]. With `data`, refine at small ridges."""
    density, total_weight = sums[..., 0], sums[..., 0].sum()
    ridge, mean_weight = parameters.ridge, parameters.mean_weight
    iteration_seconds = _estimate_iteration_seconds(grid)
    # The exact block may cost about as much as the iterations that it saves.
    block_seconds = 3 * TYPICAL_ITERATIONS * iteration_seconds + total_weight * 1e-7
    max_modes = int(min(MAX_EXACT_MODES, max(800, (block_seconds * CPU_RATES.flops) ** (1 / 3))))
    if density.ndim == 1:  # the marginal equals the density, so only the offset needs the block
        max_modes = 30
    iteration_budget = min(time_limit / iteration_seconds, MAX_ITERATIONS)
    is_small = grid.point_count < 1e5
    with limit_to_one_thread(is_small):
        factors = grid.compute_axis_factors()
        system = KroneckerSystem(factors, density, ridge, mean_weight, max_modes)

    def solve_step(error_sums: Array, weights: Array | float) -> Array:
        errors = error_sums.reshape(density.size, -1).T
        means = errors.sum(axis=1, keepdims=True) / total_weight
        errors = errors - (1 - mean_weight) * means * density.reshape(-1)
        with limit_to_one_thread(is_small):
            rhs = system.apply_transpose(errors) - ridge * weights
            return system.solve(rhs, 1.0, parameters.tolerance / 2, iteration_budget).solution

    weights = solve_step(sums[..., 1:], 0.0)
    if data is not None:

        def compute_correction(weights: Array) -> Array:
            errors = data.targets - grid.evaluate(data.X, weights.T)
            # Centering first makes the transform's rounding error relative to the remainder.
            if mean_weight == 0:
                errors -= np.average(errors, axis=0, weights=data.weights)
            weighted = data.apply_root_transpose(data.apply_root(errors))
            return solve_step(grid.spread_rows(data.X, weighted), weights)

        weights = refine_solution(
            weights,
            compute_correction,
            lambda change: float(np.linalg.norm(change, axis=1).max()),
            ROUNDING_ERROR_FRACTION * nufft.RELATIVE_ERROR * total_weight / ridge,
            parameters.tolerance,
        )
    target_sums = sums[..., 1:].reshape(density.size, -1).sum(axis=0)
    mean_error = (target_sums - system.apply_matrix(weights) @ density.reshape(-1)) / total_weight
    offset = parameters.compute_offset(mean_error)
    return Solution(FittedFunction(grid, np.ascontiguousarray(weights.T), offset, "fourier"))
