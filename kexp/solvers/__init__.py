"""Batch solvers, one per file. Importing this package registers the built-in ones."""

from kexp.solvers import dual, primal, cmac  # noqa: F401  # isort: skip
from kexp.solvers.base import Solution, Solver, SolveStatus
from kexp.solvers.dual.cholesky import build_dual_solution
from kexp.solvers.selection import (
    get_solver_class,
    list_solver_names,
    register_solver,
    solve_problem,
    unregister_solver,
)

__all__ = [
    "Solution",
    "SolveStatus",
    "Solver",
    "build_dual_solution",
    "get_solver_class",
    "list_solver_names",
    "register_solver",
    "solve_problem",
    "unregister_solver",
]
