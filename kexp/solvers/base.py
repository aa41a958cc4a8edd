"""The `Solver` protocol and its result."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any, ClassVar

from kexp.backends.base import Backend
from kexp.backends.numpy_backend import NUMPY_BACKEND
from kexp.core.arrays import Array
from kexp.core.errors import InputError
from kexp.core.function import FittedFunction
from kexp.core.problem import RidgeProblem

# Below this fraction of the kernel's trace, a ridge is stable only in the dense solver.
MIN_RELATIVE_RIDGE = 1e-13


class SolveStatus(StrEnum):
    SOLVED = "solved"
    RIDGE_RAISED = "ridge_raised"  # solved at a larger ridge, which the label gives


@dataclass(frozen=True)
class Solution:
    function: FittedFunction
    # The largest residual norm of the solver's linear system, if the solver computes one.
    residual: float | None = None
    status: SolveStatus = SolveStatus.SOLVED
    device: str = NUMPY_BACKEND.device  # the one that did the work

    @property
    def coefficients(self) -> Array:
        return self.function.weights

    @property
    def label(self) -> str:
        return self.function.solver

    def replace_function(self, **changes: Any) -> Solution:
        return replace(self, function=replace(self.function, **changes))

    def append_note(self, note: str) -> Solution:
        return self.replace_function(solver=f"{self.label}, {note}")

    def note_ridge(self, requested: float, used: float) -> Solution:
        if used == requested:
            return self
        solution = self.append_note(f"ridge raised to {used:.1e}")
        return replace(solution, status=SolveStatus.RIDGE_RAISED)

    def note_merged_rows(self, count: int) -> Solution:
        return self.append_note(f"{count} duplicate rows merged") if count else self

    def note_rank(self, rank: int, full_rank: int) -> Solution:
        return self if rank == full_rank else self.append_note(f"rank {rank} of {full_rank}")


class Solver[Space](ABC):
    """Solves ridge problems over one kind of function space. A subclass must define `solve`.

    For example::

        @register_solver("lu")
        class LUSolver(Solver):
            def solve(self, problem):
                data, kernel = problem.data, problem.function_space
                matrix = data.apply_root_to_matrix(kernel(data.X, data.X))
                matrix += problem.parameters.ridge * np.eye(len(data))
                solved = np.linalg.solve(matrix, data.build_rhs())
                return build_dual_solution(problem, solved, "lu")
    """

    # What `is_applicable` requires, for the error message.
    requirements: ClassVar[str] = ""
    # The solvers among which this one selects.
    candidates: ClassVar[tuple[type[Solver[Any]], ...]] = ()

    def __init__(self, backend: Backend = NUMPY_BACKEND, time_limit: float = math.inf) -> None:
        """An iterative solver stops once its estimated time exceeds `time_limit` seconds."""
        self.backend, self.time_limit = backend, time_limit

    @abstractmethod
    def solve(self, problem: RidgeProblem[Space]) -> Solution:
        """Return the minimizer within the problem's tolerance, or raise `ConvergenceError`."""

    def is_applicable(self, problem: RidgeProblem[Space]) -> bool:
        return True

    def estimate_cost(self, problem: RidgeProblem[Space]) -> float:
        """Return seconds at `backend.rates`. `solver=auto` skips a solver that gives infinity."""
        solvers = (solver_class(self.backend) for solver_class in self.candidates)
        costs = (
            solver.estimate_cost(problem) for solver in solvers if solver.is_applicable(problem)
        )
        return min(costs, default=math.inf)

    def validate_problem(self, problem: RidgeProblem[Space], name: str) -> None:
        """Raise `InputError` if the solver, requested by `name`, is not applicable."""
        if not self.is_applicable(problem):
            cause = f"needs {self.requirements}" if self.requirements else "is not applicable here"
            raise InputError(f"model.solver={name} {cause}. Use model.solver=auto.")
