"""The preprocessing that every kernel solver except the dense one needs."""

from abc import abstractmethod
from dataclasses import replace
from typing import ClassVar

from kexp.backends.base import Backend
from kexp.core.arrays import Array
from kexp.core.errors import ConvergenceError, FitError
from kexp.core.grouping import group_equal_rows
from kexp.core.problem import RidgeProblem
from kexp.core.statistics import subsample_rows
from kexp.kernels.base import Kernel
from kexp.solvers.base import MIN_RELATIVE_RIDGE, Solution, Solver

TYPICAL_PRODUCT_COUNT = 80


def estimate_iterative_seconds(row_count: int, backend: Backend) -> float:
    """Estimate an iterative solve, before anything is known about the kernel's spectrum."""
    return TYPICAL_PRODUCT_COUNT * backend.estimate_product_seconds(row_count)


def _has_many_duplicates(X: Array) -> bool:
    sample = subsample_rows(X, 2048)
    return len(group_equal_rows(sample)[0]) < 0.8 * len(sample)


class StabilizedSolver(Solver[Kernel]):
    """Merges duplicate rows and raises a tiny ridge, then calls `solve_stabilized`."""

    alternative: ClassVar[str] = "model.solver=auto"

    @abstractmethod
    def solve_stabilized(self, problem: RidgeProblem[Kernel]) -> Solution:
        """Return the solution, or raise `ConvergenceError`."""

    def solve(self, problem: RidgeProblem[Kernel]) -> Solution:
        data, ridge = problem.data, problem.parameters.ridge
        diagonal = problem.function_space.compute_diagonal(subsample_rows(data.X, 256))
        trace = data.total_weight * diagonal.mean()
        stable_ridge = max(ridge, MIN_RELATIVE_RIDGE * trace, 1e-300)
        if data.coupling is None and (stable_ridge != ridge or _has_many_duplicates(data.X)):
            merged = data.merge_duplicates()[0]
            if merged_count := len(data) - len(merged):
                return self.solve(replace(problem, data=merged)).note_merged_rows(merged_count)
        return self._solve_at_ridge(problem, stable_ridge)

    def _solve_at_ridge(self, problem: RidgeProblem[Kernel], ridge: float) -> Solution:
        try:
            solution = self.solve_stabilized(problem.with_ridge(ridge))
        except ConvergenceError as error:
            cause = str(error)  # only the text, since the traceback references large arrays
        else:
            return solution.note_ridge(problem.parameters.ridge, ridge)
        return self._handle_failure(problem, cause)

    def _handle_failure(self, problem: RidgeProblem[Kernel], cause: str) -> Solution:
        raise FitError(
            f"With {len(problem.data):,} rows, {cause}. Raise model.ridge or model.sigma, or use "
            f"{self.alternative}."
        )
