"""Selects the solver for a kernel problem from its size, dimension, kernel and memory."""

import math
from contextlib import suppress

from kexp.core.errors import ConvergenceError
from kexp.core.memory import get_memory_budget
from kexp.core.parallel import MAX_SERIAL_FIT_ROWS
from kexp.core.problem import RidgeProblem
from kexp.kernels.base import Kernel
from kexp.solvers.base import Solution
from kexp.solvers.dual.cg import ConjugateGradientSolver, solve_at_optimal_rank
from kexp.solvers.dual.cholesky import CholeskySolver
from kexp.solvers.dual.fourier import FourierSolver, build_grid, estimate_grid_seconds
from kexp.solvers.dual.lowrank import LowRankSolver
from kexp.solvers.dual.mixed import MixedPrecisionSolver, solve_in_mixed_precision
from kexp.solvers.dual.stabilized import StabilizedSolver
from kexp.solvers.dual.system import KernelSystem
from kexp.solvers.selection import AUTO, register_solver

MIN_ITERATIVE_ROWS = 1000


@register_solver(AUTO)
class AutoKernelSolver(StabilizedSolver):
    """Tries the faster solvers in turn, each with the next one's estimate as its time limit."""

    alternative = "model=nystrom or model=rff"
    candidates = (
        CholeskySolver,
        MixedPrecisionSolver,
        LowRankSolver,
        ConjugateGradientSolver,
        FourierSolver,
    )

    def solve(self, problem: RidgeProblem[Kernel]) -> Solution:
        dense = CholeskySolver(self.backend)
        if len(problem.data) <= MAX_SERIAL_FIT_ROWS and dense.is_applicable(problem):
            return dense.solve(problem)
        return super().solve(problem)

    def _solve_at_ridge(self, problem: RidgeProblem[Kernel], ridge: float) -> Solution:
        dense = CholeskySolver(self.backend)
        if ridge != problem.parameters.ridge and dense.is_applicable(problem):
            return dense.solve(problem)  # which is stable at the requested ridge
        return super()._solve_at_ridge(problem, ridge)

    def _handle_failure(self, problem: RidgeProblem[Kernel], cause: str) -> Solution:
        dense = CholeskySolver(self.backend)
        if dense.is_applicable(problem):
            return dense.solve(problem)
        return super()._handle_failure(problem, cause)

    def solve_stabilized(self, problem: RidgeProblem[Kernel]) -> Solution:
        dense = CholeskySolver(self.backend)
        time_limit = dense.estimate_cost(problem) if dense.is_applicable(problem) else math.inf
        if solution := self._try_fourier(problem, time_limit):
            return solution
        if len(problem.data) < MIN_ITERATIVE_ROWS and math.isfinite(time_limit):
            raise ConvergenceError("the dense solver is faster")
        system = KernelSystem(problem, self.backend, time_limit)
        mixed = MixedPrecisionSolver(self.backend)
        if not (
            mixed.is_applicable(problem)
            and mixed.estimate_cost(problem) < time_limit
            and system.allows_float32(system.ridge + system.estimate.min_eigenvalue)
        ):
            return solve_at_optimal_rank(system, allow_truncation=True)
        system.time_limit = mixed.estimate_cost(problem)
        with suppress(ConvergenceError):
            return solve_at_optimal_rank(system, allow_truncation=True)
        return solve_in_mixed_precision(system)

    def _try_fourier(self, problem: RidgeProblem[Kernel], time_limit: float) -> Solution | None:
        dual_seconds = min(
            solver_class(self.backend).estimate_cost(problem)
            for solver_class in (CholeskySolver, ConjugateGradientSolver)
        )
        fourier = FourierSolver(self.backend, min(time_limit, 5 * dual_seconds))
        if not fourier.is_applicable(problem):
            return None
        # Built once for the estimates and the solve, since it takes a pass over the inputs.
        grid, (row_count, target_count) = build_grid(problem), problem.data.targets.shape
        if grid.estimate_bytes(target_count) > get_memory_budget() / 2:
            return None
        if not (seconds := estimate_grid_seconds(grid, row_count)) < dual_seconds:
            return None
        # Where the grid dominates the cost, a wide kernel or clustered rows may have a low rank.
        if estimate_grid_seconds(grid, 0) > max(0.05, seconds / 2):
            with suppress(ConvergenceError):
                return solve_at_optimal_rank(
                    KernelSystem(problem, self.backend, seconds), allow_truncation=True
                )
        with suppress(ConvergenceError):
            return fourier.solve_on_grid(problem, grid)
        return None
