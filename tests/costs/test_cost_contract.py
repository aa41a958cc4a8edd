from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from kexp.core.errors import InputError
from kexp.core.training_set import TrainingSet
from kexp.costs import COSTS, Cost, ReweightingCost, RobustCost, create_cost
from kexp.costs.inliers import select_inliers
from kexp.costs.irls import reweight_kernel, reweight_linear
from kexp.features.polynomial import PolynomialFeatures
from kexp.kernels import GaussianKernel, LinearKernel
from kexp.solvers import solve_problem
from kexp.testing import check_cost

FEATURES = PolynomialFeatures(np.zeros(2), 1)
# Each cost's penalty term, from the errors, the outputs and the lag.
PENALTY_TERMS = {
    "mse": lambda e, f, lag: 0,
    "robust": lambda e, f, lag: 0,
    "consecutive": lambda e, f, lag: ((e[lag:] - e[:-lag]) ** 2).sum(),
    "output_variance": lambda e, f, lag: len(f) * f.var(),
    "error_variance": lambda e, f, lag: len(e) * e.var(),
}


@dataclass(frozen=True)
class AutoregressiveCost(Cost):
    correlation: float = 0.5

    def build_coupling(self, row_count):
        return sparse.eye_array(row_count) - self.correlation * sparse.eye_array(row_count, k=-1)


class BisquareCost(ReweightingCost):
    tuning_constant = 4.685

    def update_weights(self, residuals):
        return np.maximum(1 - residuals**2, 0) ** 2


def make_data(seed, row_count=40):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, 2))
    return TrainingSet(X, X @ [[1.0], [-2.0]] + 3 + 0.1 * rng.normal(size=(row_count, 1)))


@pytest.mark.parametrize("name", list(COSTS))
@pytest.mark.parametrize("penalty", [-0.5, -0.1, 0.0, 0.3, 5.0])
@pytest.mark.parametrize("lag", [1, 2, 3])
def test_the_solution_is_a_stationary_point_of_the_literal_cost(name, penalty, lag):
    cost = create_cost(name, penalty=penalty, lag=lag)
    check_cost(cost, lambda e, f: e @ e + penalty * PENALTY_TERMS[name](e, f, lag))


@pytest.mark.parametrize(
    ("space", "solver"),
    [(FEATURES, "qr"), (FEATURES, "cholesky"), (LinearKernel(), "auto"), (LinearKernel(), "cg")],
)
def test_a_user_defined_quadratic_cost_is_generalized_least_squares(space, solver):
    cost, data = AutoregressiveCost(0.8), make_data(0)
    A = np.column_stack([data.X, np.ones(len(data))])
    R = cost.build_coupling(len(data)).toarray()
    theta = np.linalg.solve(A.T @ R.T @ R @ A + np.diag([2.0, 2, 0]), A.T @ R.T @ R @ data.targets)
    function = solve_problem(cost.build_problem(space, data, 2.0), solver).function
    assert_allclose(function(data.X), A @ theta, atol=1e-6)
    assert not (cost.supports_leave_one_out or cost.supports_streaming)


@pytest.mark.parametrize("cost", [RobustCost(), BisquareCost()])
def test_reweighting_ignores_outliers(cost):
    clean = make_data(1, 100)
    data = TrainingSet(clean.X, clean.targets + 30 * (np.arange(100) % 10 == 0)[:, None])

    def fit_predict(rows):
        return solve_problem(cost.build_problem(FEATURES, rows, 1e-6)).function(data.X)

    inliers = select_inliers(data, FEATURES.transform, fit_intercept=True, seed=0)
    for weighted in (
        reweight_linear(cost, data, fit_predict, inliers),
        reweight_linear(cost, data, fit_predict, None),
        reweight_kernel(cost, data, fit_predict),
    ):
        assert_allclose(fit_predict(weighted), fit_predict(clean), atol=0.05)
    assert np.abs(fit_predict(data) - fit_predict(clean)).max() > 2


def test_invalid_costs_and_combinations_are_errors():
    class NegativeCost(ReweightingCost):
        def update_weights(self, residuals):
            return -np.ones_like(residuals)

    class RectangularCost(Cost):
        def build_coupling(self, row_count):
            return np.eye(row_count)[1:]

    data = make_data(0)
    with pytest.raises(InputError, match=r"NegativeCost.update_weights must return"):
        NegativeCost().reweight_rows(data, data.targets, np.ones(1))
    with pytest.raises(InputError, match=r"\(39, 40\); expected \(40, 40\)"):
        RectangularCost().build_problem(FEATURES, data, 1.0)
    with pytest.raises(InputError, match="consecutive cost couples rows"):
        create_cost("consecutive").build_problem(FEATURES, data.multiply_weights(np.ones(40)), 1.0)
    with pytest.raises(InputError, match="no minimum"):
        solve_problem(
            create_cost("consecutive", penalty=-0.5).build_problem(GaussianKernel(), data, 1)
        )
    with pytest.raises(InputError, match="Did you mean robust"):
        create_cost("robus")
