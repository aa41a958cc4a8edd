"""Each contract check passes a valid component, and names the fault of an invalid one."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.gaussian_process.kernels import RBF, WhiteKernel

import kexp
from kexp.costs import ConsecutiveCost
from kexp.filters import Recursion
from kexp.kernels import GaussianKernel
from kexp.testing import check_cost, check_kernel, check_recursion, check_solver


def override(base, **members):
    return type("Faulty", (base,), members)


class DotKernel(kexp.Kernel):
    def __call__(self, X, Y):
        return X @ Y.T


class LUSolver(kexp.Solver):
    ridge_factor = 1

    def solve(self, problem):
        data = problem.data
        matrix = data.apply_root_to_matrix(problem.function_space(data.X, data.X))
        matrix += self.ridge_factor * problem.parameters.ridge * np.eye(len(data))
        return kexp.build_dual_solution(problem, np.linalg.solve(matrix, data.build_rhs()), "lu")


class AnnealedLMS(Recursion):
    state_names = ("weights", "count")

    def __init__(self):
        super().__init__(1)
        self.weights, self.count = np.zeros((2, 1)), 0

    def predict(self, X):
        return X @ self.weights

    def update(self, X, y):
        errors = np.empty_like(y)
        for i, x in enumerate(X):
            errors[i], self.count = y[i] - self.predict(x), self.count + 1
            self.weights += np.outer(x, errors[i]) / (10 + self.count)
        return errors


@kexp.define_filter
class SignLMS:
    step: float | str = "auto"
    search_ranges = {"step": (1e-3, 1)}  # noqa: RUF012

    def initialize_state(self, input_count):
        self.weights = np.zeros(input_count)

    def predict(self, X):
        return X @ self.weights

    def update(self, x, y, error):
        self.weights += self.step * np.sign(error) * x


def test_valid_components_pass():
    for kernel in ("periodic+linear", DotKernel, RBF() + WhiteKernel(), lambda X, Y: X @ Y.T):
        check_kernel(kernel)
    for cost in ("robust", ConsecutiveCost, ConsecutiveCost(0.3, 2)):
        check_cost(cost)
    check_solver(LUSolver)
    for recursion in (AnnealedLMS, SignLMS, kexp.KLMS()):
        check_recursion(recursion)


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (lambda X, Y: X @ (Y + 1).T, "not symmetric"),
        (cdist, "not positive semidefinite"),
        (lambda X, Y: X @ Y.T / X.std(), "depend on the other rows"),
        (lambda X, Y: X[:, 0], "returned shape"),
        (override(DotKernel, __call__=lambda _, X, Y: np.abs(X, out=X) @ abs(Y).T), "modifies"),
        (override(DotKernel, compute_diagonal=lambda _, X: np.ones(len(X))), "compute_diagonal"),
        (override(DotKernel, adapt_to_inputs=lambda _, X: GaussianKernel()), "adapt_to_inputs"),
    ],
)
def test_check_kernel_fails(kernel, message):
    with pytest.raises(AssertionError, match=message):
        check_kernel(kernel)


@pytest.mark.parametrize(
    ("cost", "message"),
    [
        (override(kexp.ReweightingCost, update_weights=lambda _, e: 1 - e**2), "negative"),
        (override(kexp.ReweightingCost, update_weights=lambda _, e: e[:, 0] ** 2), "shape"),
        (override(kexp.ReweightingCost, update_weights=lambda _, e: 0 * e), "zero at every"),
        (override(kexp.Cost, build_coupling=lambda _, n: np.eye(n) - 1 / n), "rank 39"),
        (override(kexp.Cost, build_coupling=lambda _, n: 2 * np.eye(n)), "no stationary point"),
    ],
)
def test_check_cost_fails(cost, message):
    with pytest.raises(AssertionError, match=message):
        check_cost(cost, lambda errors, outputs: errors @ errors)


def test_check_cost_detects_a_wrong_stream_coupling():
    with pytest.raises(AssertionError, match="streamed rows"):
        check_cost(override(ConsecutiveCost, history_rows=0))


def solve_without_intercept(self, problem):
    parameters = replace(problem.parameters, mean_weight=1.0)
    return LUSolver.solve(self, replace(problem, parameters=parameters))


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"ridge_factor": 1.01}, "differs from the explicit solution"),
        ({"solve": solve_without_intercept}, "fit_intercept=True, Faulty differs"),
        ({"is_applicable": lambda _, problem: False}, "not applicable"),
        ({"estimate_cost": lambda _, problem: 0.0}, "estimates a cost"),
    ],
)
def test_check_solver_fails(members, message):
    with pytest.raises(AssertionError, match=message):
        check_solver(override(LUSolver, **members))


def update_and_reset(self, X, y):
    self.count = 0
    return AnnealedLMS.update(self, X, y)


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"update": update_and_reset}, "how the rows are split"),
        ({"update": lambda self, X, y: -AnnealedLMS.update(self, X, y)}, "before the update"),
        ({"update": lambda self, X, y: AnnealedLMS.update(self, X, y)[:, 0]}, "returned shape"),
        ({"update": lambda self, X, y: y}, "does not learn"),
        ({"build_function": lambda self: self.predict}, "later updates change"),
        ({"state_names": ("weights",)}, "lacks an attribute"),
    ],
)
def test_check_recursion_fails(members, message):
    with pytest.raises(AssertionError, match=message):
        check_recursion(override(AnnealedLMS, **members))
