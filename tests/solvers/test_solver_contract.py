"""Every registered solver, and the ones that users add, against an explicit solve."""

from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from kexp.backends.numpy_backend import NumpyBackend
from kexp.core.errors import ConvergenceError, FitError, InputError
from kexp.core.training_set import TrainingSet
from kexp.costs import MSECost
from kexp.features.cmac import CMACSpace, OverlayLayout
from kexp.features.nystrom import NystromFeatures
from kexp.features.polynomial import PolynomialFeatures
from kexp.features.quantizer import Quantizer
from kexp.features.random_fourier import RandomFourierFeatures
from kexp.kernels import KERNELS, GaussianKernel, Kernel, create_kernel, register_kernel
from kexp.solvers import (
    Solver,
    SolveStatus,
    build_dual_solution,
    get_solver_class,
    list_solver_names,
    register_solver,
    solve_problem,
    unregister_solver,
)
from kexp.testing import check_solver

X = np.random.default_rng(0).uniform(-2, 2, (150, 2))
DATA = TrainingSet(X, np.sin(X + X[:, ::-1] ** 2), np.linspace(0.5, 2, len(X)))
RIDGE = 0.3
SPACES = [
    GaussianKernel(0.8),
    PolynomialFeatures(np.zeros(2), 3),
    NystromFeatures.from_centers(GaussianKernel(0.8), X[:30]),
    RandomFourierFeatures.from_kernel(GaussianKernel(), X, 30, seed=0),
    RandomFourierFeatures.from_kernel(GaussianKernel(), X, 100, seed=0),
    *(
        CMACSpace(OverlayLayout(Quantizer.from_inputs(X, None, 12), overlay, 3, 5, seed=0), 0.0)
        for overlay in ("full", "diagonal", "random")
    ),
]


def predict_explicitly(kernel):
    K = kernel(X, X)
    return K @ np.linalg.solve(K + np.diag(RIDGE / DATA.weights), DATA.targets)


def build_problem(space, ridge=RIDGE):
    return MSECost().build_problem(space, DATA, ridge, fit_intercept=False)


@pytest.mark.parametrize(
    ("space", "name"), [(s, name) for s in SPACES for name in list_solver_names(type(s))]
)
def test_every_registered_solver_gives_the_same_function(space, name):
    problem, solver = build_problem(space), get_solver_class(name, type(space))()
    check_solver(name, space)
    assert solver.estimate_cost(problem) < np.inf
    solution = solve_problem(problem, name)
    assert name == "auto" or name in solution.label
    assert name != "cg" or solution.residual < 1e-5


def test_the_status_reports_a_raised_ridge():
    solution = solve_problem(build_problem(GaussianKernel(5.0), ridge=0.0))
    assert solution.status is SolveStatus.RIDGE_RAISED
    assert solution.label.startswith("cholesky, ridge raised to")


def test_a_user_defined_kernel_works_with_every_solver_that_needs_only_values(request):
    @register_kernel("cauchy")
    @dataclass(frozen=True)
    class CauchyKernel(Kernel):
        sigma: float = 1.0

        def __call__(self, X, Y):
            return 1 / (1 + cdist(X, Y, "sqeuclidean") / self.sigma**2)

    request.addfinalizer(lambda: KERNELS.unregister("cauchy"))
    kernel = create_kernel("cauchy", sigma=2, degree=3)
    for name in ("auto", "cholesky", "mixed", "lowrank", "cg"):
        function = solve_problem(build_problem(kernel), name).function
        assert_allclose(function(X), predict_explicitly(CauchyKernel(2.0)), atol=1e-6)
    with pytest.raises(InputError, match=r"model.solver=fourier needs the Gaussian kernel"):
        solve_problem(build_problem(kernel), "fourier")


@pytest.fixture
def lu_solver():
    @register_solver("lu")
    class LUSolver(Solver):
        def solve(self, problem):
            data, kernel = problem.data, problem.function_space
            matrix = data.apply_root_to_matrix(kernel(data.X, data.X))
            matrix += problem.parameters.ridge * np.eye(len(data))
            return build_dual_solution(problem, np.linalg.solve(matrix, data.build_rhs()), "lu")

    yield LUSolver
    unregister_solver("lu")


def test_a_user_defined_solver_is_available_by_name(lu_solver):
    solution = solve_problem(build_problem(SPACES[0]), "lu")
    assert solution.label == "lu"
    assert_allclose(solution.function(X), predict_explicitly(SPACES[0]), atol=1e-10)
    with pytest.raises(InputError, match="one of auto, qr, cholesky for this model; got 'lu'"):
        solve_problem(build_problem(SPACES[1]), "lu")


def test_auto_selects_a_user_defined_solver_only_if_it_is_applicable_and_cheaper(lu_solver):
    problem = build_problem(SPACES[0])
    assert solve_problem(problem).label == "cholesky"
    lu_solver.estimate_cost = lambda self, problem: 10.0
    assert solve_problem(problem).label == "cholesky"
    lu_solver.estimate_cost = lambda self, problem: 1e-9
    assert solve_problem(problem).label == "lu"
    lu_solver.is_applicable = lambda self, problem: False
    assert solve_problem(problem).label == "cholesky"
    with pytest.raises(InputError, match=r"model.solver=lu is not applicable"):
        solve_problem(problem, "lu")


def test_auto_recovers_from_a_user_defined_solver_that_does_not_converge(lu_solver):
    def raise_error(self, problem):
        raise ConvergenceError("a pivot is zero")

    lu_solver.solve, lu_solver.estimate_cost = raise_error, lambda self, problem: 1e-9
    assert solve_problem(build_problem(SPACES[0])).label == "cholesky"
    with pytest.raises(FitError, match="lu failed: a pivot is zero"):
        solve_problem(build_problem(SPACES[0]), "lu")


@pytest.mark.parametrize("name", ["cholesky", "mixed", "lowrank", "cg"])
def test_kernel_solvers_evaluate_the_kernel_only_through_the_backend(name):
    class RedirectingBackend(NumpyBackend):
        def __getattribute__(self, attribute):
            method = super().__getattribute__(attribute)
            if not callable(method):
                return method
            return lambda *args: method(*(SPACES[0] if arg is kernel else arg for arg in args))

    class UnevaluatedKernel(GaussianKernel):
        def compute_tile(self, A, B, compiled=False):
            raise AssertionError("the solver bypassed the back end")

    kernel = UnevaluatedKernel(SPACES[0].sigma)
    solution = solve_problem(build_problem(kernel), name, RedirectingBackend())
    assert_allclose(
        solution.coefficients, solve_problem(build_problem(SPACES[0]), name).coefficients
    )
