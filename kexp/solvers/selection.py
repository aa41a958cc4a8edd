"""The solver registries, and the entry point that selects and runs a solver."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from kexp.backends.base import Backend
from kexp.backends.numpy_backend import NUMPY_BACKEND
from kexp.core.errors import ConvergenceError, FitError, InputError
from kexp.core.problem import RidgeProblem
from kexp.core.registry import Registry
from kexp.kernels.base import Kernel
from kexp.solvers.base import Solution, Solver
lazy from kexp.solvers.primal.indefinite import IndefiniteSolver

type SolverClass = type[Solver[Any]]

AUTO = "auto"
# One registry per class of function space, since `cholesky` is a different solver in each.
_registries: dict[type, Registry[SolverClass]] = {}


def register_solver(name: str, space_class: type = Kernel) -> Callable[[SolverClass], SolverClass]:
    """Return a decorator that registers a `Solver` subclass.

    Parameters
    ----------
    name : str
        The value of `solver` that selects it.
    space_class : type, default=Kernel
        The class of function space that it solves, including subclasses.

    References
    ----------
    Golub and Van Loan (2013). Matrix computations, chapters 3 and 4.

    Examples
    --------
    >>> import kexp, numpy as np
    >>> from kexp.solvers import build_dual_solution
    >>> @kexp.register_solver("lu")
    ... class LUSolver(kexp.Solver):
    ...     def solve(self, problem):
    ...         data, kernel = problem.data, problem.function_space
    ...         matrix = data.apply_root_to_matrix(kernel(data.X, data.X))
    ...         matrix += problem.parameters.ridge * np.eye(len(data))
    ...         solved = np.linalg.solve(matrix, data.build_rhs())
    ...         return build_dual_solution(problem, solved, "lu")
    >>> X = np.linspace(-3, 3, 100)[:, None]
    >>> kexp.KernelRidge(solver="lu").fit(X, np.sin(X[:, 0])).predict([[1.0]]).round(1)
    array([0.8])
    """
    return _registries.setdefault(space_class, Registry("solver")).register(name)


def unregister_solver(name: str, space_class: type = Kernel) -> None:
    _registries[space_class].unregister(name)


def _collect_solvers(space_class: type) -> dict[str, SolverClass]:
    registries = [_registries[base] for base in space_class.__mro__[::-1] if base in _registries]
    solvers: dict[str, SolverClass] = {}
    for registry in registries:
        solvers |= registry.entries
    return solvers


def list_solver_names(space_class: type) -> list[str]:
    """Return the valid values of `solver` for a class of function space, with `auto` first."""
    return sorted(_collect_solvers(space_class), key=lambda name: name != AUTO)


def get_solver_class(name: str, space_class: type) -> SolverClass:
    for base in space_class.__mro__:
        if base in _registries and name in _registries[base]:
            return _registries[base][name]
    names = ", ".join(list_solver_names(space_class))
    raise InputError(f"model.solver must be one of {names} for this model; got {name!r}.")


def solve_problem(
    problem: RidgeProblem[Any], solver: str = AUTO, backend: Backend = NUMPY_BACKEND
) -> Solution:
    """Solve with the solver of that name, and return the function in the targets' own units."""
    solver_class = get_solver_class(solver, type(problem.function_space))
    if isinstance(problem.function_space, Kernel):
        backend = backend.adapt_to_kernel(problem.function_space)
    selected: Solver[Any] = (IndefiniteSolver if problem.indefinite_term else solver_class)(backend)
    selected.validate_problem(problem, solver)
    try:
        solution = _try_cheaper_solvers(selected, problem) or selected.solve(problem)
    except ConvergenceError as error:
        raise FitError(f"model.solver={solver} failed: {error}. Raise model.ridge.") from None
    if problem.scaling is None:
        return solution
    return replace(solution, function=problem.scaling.unscale_function(solution.function))


def _try_cheaper_solvers(selector: Solver[Any], problem: RidgeProblem[Any]) -> Solution | None:
    """Try the registered solvers that `selector` does not consider, if they are cheaper."""
    if not selector.candidates:
        return None
    considered = (type(selector), *selector.candidates)
    solvers = [
        solver_class(selector.backend)
        for solver_class in _collect_solvers(type(problem.function_space)).values()
        if solver_class not in considered
    ]
    if not solvers:
        return None
    costs = [
        (solver.estimate_cost(problem), solver)
        for solver in solvers
        if solver.is_applicable(problem)
    ]
    for cost, solver in sorted(costs, key=lambda pair: pair[0]):
        if math.isfinite(cost) and cost < selector.estimate_cost(problem):
            with suppress(ConvergenceError):
                return solver.solve(problem)
    return None
