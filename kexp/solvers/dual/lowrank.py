"""Solves on a partial Cholesky factor, extended until it reproduces the kernel matrix."""

import numpy as np

from kexp.backends.linalg import MAX_MATRIX_ORDER
from kexp.core.errors import ConvergenceError
from kexp.core.problem import RidgeProblem
from kexp.kernels.base import Kernel
from kexp.solvers.base import Solution
from kexp.solvers.dual.stabilized import StabilizedSolver, estimate_iterative_seconds
from kexp.solvers.dual.system import MAX_REFINEMENT_ITERATIONS, KernelSystem
from kexp.solvers.selection import register_solver


@register_solver("lowrank")
class LowRankSolver(StabilizedSolver):
    def estimate_cost(self, problem: RidgeProblem[Kernel]) -> float:
        return estimate_iterative_seconds(len(problem.data), self.backend)

    def solve_stabilized(self, problem: RidgeProblem[Kernel]) -> Solution:
        system = KernelSystem(problem, self.backend, self.time_limit)
        while system.factor.can_grow:
            system.factor.add_pivots()
            if solution := try_truncated_solve(system):
                return solution
        if not system.factor.is_exact:
            raise ConvergenceError(f"the kernel matrix has a rank above {system.factor.max_rank}")
        return system.solve_preconditioned("lowrank")


def try_truncated_solve(system: KernelSystem) -> Solution | None:
    """Solve with FᵀF in place of K. Return None if the truncation error is too large."""
    factor, estimate = system.factor, system.estimate
    if (
        factor.is_float32
        or factor.estimate_eigenvalue(factor.rank) >= estimate.truncation_threshold
    ):
        return None
    inverse = factor.build_inverse(np.full(system.row_count, system.ridge))
    result = system.run_iterations(
        factor.multiply_vectors, inverse, MAX_REFINEMENT_ITERATIONS, max_ratio=1.0
    )
    error = factor.estimate_truncation_error(result.solution)
    error_ratio = error / system.ridge**0.5 / system.tolerance
    # An exact factor is as accurate as K's entries, but slightly less than products with K.
    # Where those products are affordable, the caller refines the solution with them.
    if error_ratio <= 1 or (factor.is_exact and system.row_count > MAX_MATRIX_ORDER):
        return system.build_solution(result, f"lowrank, rank {factor.rank}")
    estimate.truncation_threshold = factor.next_eigenvalue / (3 * error_ratio)
    return None
