"""Matrix-free conjugate gradients, preconditioned by a partial Cholesky factor."""

import numpy as np

from kexp.core.problem import RidgeProblem
from kexp.kernels.base import Kernel
from kexp.solvers.base import Solution
from kexp.solvers.dual.lowrank import try_truncated_solve
from kexp.solvers.dual.stabilized import StabilizedSolver, estimate_iterative_seconds
from kexp.solvers.dual.system import KernelSystem
from kexp.solvers.selection import register_solver

# The factor always gets this fraction of the estimated time: the first pivots capture the largest
# eigenvalues, and so save more than the estimate says.
MIN_FACTOR_TIME_FRACTION = 0.05


@register_solver("cg")
class ConjugateGradientSolver(StabilizedSolver):
    def estimate_cost(self, problem: RidgeProblem[Kernel]) -> float:
        return estimate_iterative_seconds(len(problem.data), self.backend)

    def solve_stabilized(self, problem: RidgeProblem[Kernel]) -> Solution:
        system = KernelSystem(problem, self.backend, self.time_limit)
        return solve_at_optimal_rank(system, allow_truncation=False)


def solve_at_optimal_rank(system: KernelSystem, allow_truncation: bool) -> Solution:
    """Extend the factor while that lowers the estimated time, then iterate.

    With `allow_truncation`, return the `lowrank` solution as soon as it is accurate.
    """
    factor = system.factor
    # The factor is not empty if it was built for another ridge.
    if allow_truncation and factor.rank and (solution := try_truncated_solve(system)):
        return solution
    while factor.can_grow and (factor.rank == 0 or _plan_growth(system)):
        factor.add_pivots()
        factor.try_taylor_series()
        if allow_truncation and (solution := try_truncated_solve(system)):
            return solution
    return system.solve_preconditioned("lowrank" if allow_truncation and factor.is_exact else "cg")


def _plan_growth(system: KernelSystem) -> bool:
    """Select the factor's precision, and return whether to add pivots."""
    factor, estimate = system.factor, system.estimate
    ranks = np.geomspace(min(1.25 * factor.rank, factor.max_rank), factor.max_rank, 8)
    best_rank = min([factor.rank, *ranks], key=estimate.estimate_remaining_seconds)
    system.check_time_limit(best_rank)
    # A small factor stays in float64: it is cheap, and may still turn out to be exact.
    is_expensive = factor.rank**2 > 3 * system.row_count
    needs_products = factor.estimate_eigenvalue(best_rank) > estimate.truncation_threshold
    if system.uses_float32 and is_expensive and needs_products:
        factor.convert_to_float32()
    min_seconds = MIN_FACTOR_TIME_FRACTION * estimate.estimate_remaining_seconds(best_rank)
    return best_rank > factor.rank or estimate.estimate_factor_seconds(factor.rank) < min_seconds
