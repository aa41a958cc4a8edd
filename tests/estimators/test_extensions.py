"""Kernels, costs and solvers that are defined outside the package, used through the estimators."""

from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn.base import clone

import kexp
from kexp.features.base import FeatureMap
from kexp.solvers import Solution, build_dual_solution
from tests import reference
from tests.estimators.catalog import parametrize_models

CORRELATION = 0.4
ROW_COUNT = 120
X_ALL, Y_ALL, _ = reference.make_smooth_problem(0, 1120, 2, noise=0.2)
X, X_TEST = np.split(X_ALL, [ROW_COUNT])
Y, Y_TEST = np.split(Y_ALL, [ROW_COUNT])

for_every_model = parametrize_models(
    {
        "krr": kexp.KernelRidge(per_input=False),
        "nystrom": kexp.Nystrom(n_centers=15, per_input=False),
    }
)


def compute_cauchy_kernel(A, B, sigma):
    return 1 / (1 + ((A[:, None] - B) ** 2).sum(axis=2) / sigma**2)


def compute_gaussian_kernel(A, B, sigma):
    return reference.compute_kernel("gaussian", A, B, sigma)


def build_autoregressive_coupling(row_count):
    return np.eye(row_count) - CORRELATION * np.eye(row_count, k=-1)


@dataclass(frozen=True)
class CauchyKernel(kexp.Kernel):
    sigma: float = 1.0

    def __call__(self, X, Y):
        return 1 / (1 + cdist(X, Y, "sqeuclidean") / self.sigma**2)


class AutoregressiveCost(kexp.Cost):
    def build_coupling(self, row_count):
        return build_autoregressive_coupling(row_count)


class DualLUSolver(kexp.Solver):
    def solve(self, problem):
        data, kernel = problem.data, problem.function_space
        matrix = data.apply_root_to_matrix(kernel(data.X, data.X))
        matrix += problem.parameters.ridge * np.eye(len(data))
        return build_dual_solution(problem, np.linalg.solve(matrix, data.build_rhs()), "lu")


class PrimalLUSolver(kexp.Solver):
    requirements = "an intercept"

    def is_applicable(self, problem):
        return problem.parameters.mean_weight == 0

    def solve(self, problem):
        data, feature_map = problem.data, problem.function_space
        A = data.apply_root(np.column_stack([np.ones(len(data)), feature_map.transform(data.X)]))
        ridges = np.r_[0, np.full(feature_map.feature_count, problem.parameters.ridge)]
        theta = np.linalg.solve(A.T @ A + np.diag(ridges), A.T @ data.apply_root(data.targets))
        return Solution(feature_map.build_function(theta[1:], theta[0], "lu"))


@pytest.fixture(autouse=True)
def register_extensions(restore_registries):
    kexp.register_kernel("cauchy")(CauchyKernel)
    kexp.register_cost("ar1")(AutoregressiveCost)
    kexp.register_solver("lu")(DualLUSolver)
    kexp.register_solver("lu", FeatureMap)(PrimalLUSolver)


def predict_directly(model, compute_kernel, error_matrix, y):
    """Minimize eᵀ·error_matrix·e + ridge·‖f‖² at the fitted model's parameters and centers."""
    sigma, ridge = model.chosen_["sigma"], model.chosen_["ridge"]
    centers = model.function_.basis.centers if isinstance(model, kexp.Nystrom) else X
    eigenvalues, eigenvectors = np.linalg.eigh(compute_kernel(centers, centers, sigma))
    mask = eigenvalues > 1e-14 * eigenvalues.max()
    whitening = eigenvectors[:, mask] / np.sqrt(eigenvalues[mask])
    A, A_test = (
        np.column_stack([np.ones(len(Z)), compute_kernel(Z, centers, sigma) @ whitening])
        for Z in (X, X_TEST)
    )
    system = A.T @ error_matrix @ A + np.diag(np.r_[0, np.full(mask.sum(), ridge)])
    return A_test @ np.linalg.solve(system, A.T @ error_matrix @ y)


def assert_tuned_and_calibrated(model):
    for name in ("sigma", "ridge"):
        assert len({record[name] for record in model.search_}) > 2
    assert model.score(X_TEST, Y_TEST) > 0.7
    lower, upper = model.predict_interval(X_TEST, coverage=0.8)
    assert 0.7 < np.mean((lower <= Y_TEST) & (upper >= Y_TEST)) < 0.92


@for_every_model
@pytest.mark.parametrize("solver", ["auto", "lu"])
@pytest.mark.parametrize("cost", ["mse", "ar1"])
@pytest.mark.parametrize("kernel", ["gaussian", "cauchy"])
def test_a_tuned_fit_equals_the_direct_solve(model, kernel, cost, solver):
    model = clone(model).set_params(kernel=kernel, cost=cost, solver=solver).fit(X, Y)
    R = build_autoregressive_coupling(ROW_COUNT) if cost == "ar1" else np.eye(ROW_COUNT)
    compute_kernel = compute_cauchy_kernel if kernel == "cauchy" else compute_gaussian_kernel
    expected = predict_directly(model, compute_kernel, R.T @ R, Y)
    assert_allclose(model.predict(X_TEST), expected, rtol=0, atol=1e-6)
    assert (model.solver_ == "lu") == (solver == "lu")
    assert_tuned_and_calibrated(model)


@for_every_model
@pytest.mark.parametrize(("kernel", "solver"), [("gaussian", "auto"), ("cauchy", "lu")])
def test_a_reweighted_fit_equals_the_direct_solve_at_its_last_weights(model, kernel, solver):
    weight_history = []

    @kexp.register_cost("truncated_cauchy")
    class TruncatedCauchyCost(kexp.ReweightingCost):
        tuning_constant = 3.0

        def update_weights(self, residuals):
            weight_history.append(np.where(np.abs(residuals) < 1.5, 1 / (1 + residuals**2), 0))
            return weight_history[-1]

    is_outlier = np.arange(ROW_COUNT) % 30 == 0
    y = Y + 30 * is_outlier
    model = clone(model).set_params(kernel=kernel, cost="truncated_cauchy", solver=solver).fit(X, y)
    weights = weight_history[-1][:, 0]
    assert not weights[is_outlier].any()
    compute_kernel = compute_cauchy_kernel if kernel == "cauchy" else compute_gaussian_kernel
    expected = predict_directly(model, compute_kernel, np.diag(weights), y)
    assert_allclose(model.predict(X_TEST), expected, rtol=0, atol=1e-6)
    assert_tuned_and_calibrated(model)
