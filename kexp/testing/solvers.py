"""The contract of a solver."""

from typing import Any

import numpy as np

from kexp.core.arrays import Array
from kexp.core.errors import ConvergenceError
from kexp.core.training_set import TrainingSet
from kexp.costs import MSECost
from kexp.features.cmac import CMACSpace, build_association_matrix
from kexp.kernels import GaussianKernel, Kernel
from kexp.solvers import Solver, SolveStatus, get_solver_class
from kexp.testing.assertions import assert_close, assert_true, convert_errors

ROW_COUNT, RIDGE, TOLERANCE = 150, 0.3, 1e-6


def check_solver(solver: str | type[Solver[Any]], function_space: Any = None) -> None:
    """Check a solver against an explicit solve, with weighted rows and two targets.

    Parameters
    ----------
    solver : str or type
        A registered name, or a `Solver` subclass.
    function_space : Kernel or FeatureMap, optional
        A space of functions on two inputs from −2 to 2. The default is a Gaussian kernel.
    """
    space = GaussianKernel(0.8) if function_space is None else function_space
    solver_class = get_solver_class(solver, type(space)) if isinstance(solver, str) else solver
    instance, name = solver_class(), solver_class.__name__
    X = np.random.default_rng(0).uniform(-2, 2, (ROW_COUNT, 2))
    targets, weights = np.sin(X + X[:, ::-1] ** 2), np.linspace(0.5, 2, ROW_COUNT)
    matrix = _compute_gram_matrix(space, X)
    for fit_intercept in (False, True):
        label = f"With fit_intercept={fit_intercept}, {name}"
        data = TrainingSet(X.copy(), targets.copy(), weights.copy())
        problem = MSECost().build_problem(space, data, RIDGE, fit_intercept)
        assert_true(instance.is_applicable(problem), f"{label} is not applicable.")
        assert_true(instance.estimate_cost(problem) > 0, f"{label} estimates a cost of at most 0.")
        try:
            with convert_errors():
                solution = instance.solve(problem)
        except ConvergenceError as error:
            raise AssertionError(f"{label} does not converge: {error}.") from error
        assert_true(solution.status is SolveStatus.SOLVED, f"{label} gives {solution.status}.")
        assert problem.scaling is not None
        actual = problem.scaling.unscale_function(solution.function)(X)
        expected = _solve_explicitly(space, matrix, targets, weights, fit_intercept)
        assert_close(actual, expected, TOLERANCE, f"{label} differs from the explicit solution.")


def _compute_gram_matrix(space: Any, X: Array) -> Array:
    if isinstance(space, Kernel):
        return space(X, X)
    if isinstance(space, CMACSpace):
        layout = space.layout
        A = build_association_matrix(layout.quantizer(X), layout.width, layout.build_shifts(0))[0]
        return (A @ A.T).toarray() / layout.overlay_count
    return space.transform(X) @ space.transform(X).T


def _solve_explicitly(
    space: Any, matrix: Array, targets: Array, weights: Array, fit_intercept: bool
) -> Array:
    system, offset = matrix + np.diag(RIDGE / weights), 0.0
    if fit_intercept:  # a CMAC centers its targets; other intercepts are unpenalized
        is_centered = isinstance(space, CMACSpace)
        shares = weights if is_centered else np.linalg.solve(system, np.ones(len(system)))
        offset = shares @ targets / shares.sum()
    return matrix @ np.linalg.solve(system, targets - offset) + offset
