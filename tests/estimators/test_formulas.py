"""Every basis under every quadratic cost, against the reference formulas and other libraries."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import kernel_ridge, linear_model
from sklearn.gaussian_process import kernels
from sklearn.preprocessing import PolynomialFeatures

from kexp import (
    Classifier,
    InputError,
    KernelRidge,
    LeastSquares,
    Nystrom,
    RandomFourierRidge,
    RBFNetwork,
)
from tests import reference

COSTS = [
    {"cost": "mse"},
    {"cost": "consecutive", "penalty": 2.0},
    {"cost": "consecutive", "penalty": -0.2, "lag": 3},
    {"cost": "output_variance", "penalty": 1.5},
    {"cost": "error_variance", "penalty": 1.5},
]
for_every_cost = pytest.mark.parametrize("cost", COSTS, ids=str)
with_and_without_intercept = pytest.mark.parametrize("fit_intercept", [True, False])


def make_weights(cost, row_count):
    if cost["cost"] == "consecutive":
        return None
    return np.random.default_rng(1).uniform(0.1, 3, row_count)


@for_every_cost
@with_and_without_intercept
@pytest.mark.parametrize("solver", ["qr", "cholesky"])
@pytest.mark.parametrize("ridge", [0.0, 0.7])
def test_polynomial_least_squares(cost, fit_intercept, solver, ridge):
    X, y, X_test = reference.make_smooth_problem(0, 70, 3, target_count=2)
    X, weights = X + 1, make_weights(cost, 70)
    model = LeastSquares(degree=3, ridge=ridge, fit_intercept=fit_intercept, solver=solver, **cost)
    expand_powers = PolynomialFeatures(3, include_bias=False).fit_transform
    expected = reference.predict_from_features(
        expand_powers(X), y, expand_powers(X_test), ridge, fit_intercept, weights=weights, **cost
    )
    assert_allclose(model.fit(X, y, weights).predict(X_test), expected, rtol=1e-7, atol=1e-9)
    assert_allclose(
        expand_powers(X_test) @ model.coef_.T + model.intercept_, expected, rtol=1e-7, atol=1e-9
    )


@for_every_cost
@with_and_without_intercept
@pytest.mark.parametrize(
    "kernel", ["gaussian", "laplace", "matern32", "matern52", "polynomial", "linear"]
)
def test_kernel_ridge(cost, fit_intercept, kernel):
    X, y, X_test = reference.make_smooth_problem(1, 60, 2, target_count=2)
    weights, sigma = make_weights(cost, 60), np.array([0.8, 1.7])
    model = KernelRidge(kernel=kernel, sigma=sigma, ridge=0.05, fit_intercept=fit_intercept, **cost)
    K, K_test = (reference.compute_kernel(kernel, Z, X, sigma) for Z in (X, X_test))
    expected = reference.predict_from_kernel(
        K, y, K_test, 0.05, fit_intercept, weights=weights, **cost
    )
    assert_allclose(model.fit(X, y, weights).predict(X_test), expected, rtol=1e-7, atol=1e-9)


@for_every_cost
@with_and_without_intercept
@pytest.mark.parametrize(
    ("solver", "row_count"),
    [("auto", 40), ("qr", 200), ("cholesky", 200), ("mixed", 200), ("nufft", 200)],
)
def test_random_fourier_features(cost, fit_intercept, solver, row_count):
    X, y, X_test = reference.make_smooth_problem(2, row_count, 2, target_count=3)
    weights = make_weights(cost, row_count)
    model = RandomFourierRidge(
        sigma=0.9, ridge=0.05, n_frequencies=30, fit_intercept=fit_intercept, solver=solver, **cost
    )
    if solver == "nufft" and cost["cost"] == "consecutive":
        with pytest.raises(InputError, match="a cost other than consecutive"):
            model.fit(X, y)
        return
    U = model.fit(X, y, weights).function_.basis.frequencies
    train_features, test_features = (
        np.hstack([np.cos(Z @ U), np.sin(Z @ U)]) / 30**0.5 for Z in (X, X_test)
    )
    expected = reference.predict_from_features(
        train_features, y, test_features, 0.05, fit_intercept, weights=weights, **cost
    )
    assert model.solver_ == solver.replace("auto", "dual cholesky")
    assert_allclose(model.predict(X_test), expected, atol=5e-7)


@for_every_cost
@with_and_without_intercept
@pytest.mark.parametrize("model_class", [Nystrom, RBFNetwork])
def test_models_on_centers(cost, fit_intercept, model_class):
    X, y, X_test = reference.make_smooth_problem(3, 90, 2)
    weights = make_weights(cost, 90)
    model = model_class(sigma=0.7, ridge=0.05, n_centers=15, fit_intercept=fit_intercept, **cost)
    centers = model.fit(X, y, weights).function_.basis.centers
    assert len({tuple(c) for c in centers} & {tuple(x) for x in X}) == 15
    train_features, test_features, center_kernel = (
        reference.compute_kernel("gaussian", Z, centers, 0.7) for Z in (X, X_test, centers)
    )
    if model_class is Nystrom:
        whitening = np.linalg.inv(np.linalg.cholesky(center_kernel)).T
        train_features, test_features = train_features @ whitening, test_features @ whitening
    expected = reference.predict_from_features(
        train_features, y, test_features, 0.05, fit_intercept, weights=weights, **cost
    )
    assert_allclose(model.predict(X_test), expected, atol=1e-8)


def test_with_every_row_a_center_only_nystrom_is_kernel_ridge():
    X, y, X_test = reference.make_smooth_problem(4, 40, 2)
    settings = {"sigma": 0.5, "ridge": 0.1, "fit_intercept": False}
    K, K_test = (reference.compute_kernel("gaussian", Z, X, 0.5) for Z in (X, X_test))
    assert_allclose(
        RBFNetwork(n_centers=40, **settings).fit(X, y).predict(X_test),
        K_test @ np.linalg.solve(K @ K + 0.1 * np.eye(40), K @ y),
        atol=1e-9,
    )
    assert_allclose(
        Nystrom(n_centers=40, **settings).fit(X, y).predict(X_test),
        KernelRidge(**settings).fit(X, y).predict(X_test),
        atol=1e-8,
    )


@pytest.mark.parametrize(
    ("kernel", "sklearn_settings"),
    [
        ("gaussian", {"kernel": "rbf", "gamma": 1 / (2 * 1.3**2)}),
        ("matern32", {"kernel": kernels.Matern(1.3, nu=1.5)}),
        ("matern52", {"kernel": kernels.Matern(1.3, nu=2.5)}),
        ("polynomial", {"kernel": "poly", "gamma": 1 / 1.3**2, "degree": 3}),
    ],
)
def test_kernel_ridge_equals_scikit_learn(kernel, sklearn_settings):
    X, y, X_test = reference.make_smooth_problem(5, 40, 4)
    model = KernelRidge(kernel=kernel, sigma=1.3, ridge=0.02, fit_intercept=False).fit(X, y)
    expected = kernel_ridge.KernelRidge(alpha=0.02, **sklearn_settings).fit(X, y).predict(X_test)
    assert_allclose(model.predict(X_test), expected, rtol=1e-8, atol=1e-10)


@pytest.mark.parametrize("kernel", ["gaussian", "laplace", "matern32", "matern52"])
def test_random_features_approach_kernel_ridge(kernel):
    X, y, _ = reference.make_smooth_problem(6, 60, 3)
    settings = {"kernel": kernel, "sigma": [1.0, 1.5, 2.0], "ridge": 0.1}
    exact = KernelRidge(**settings).fit(X[:40], y[:40]).predict(X[40:])
    differences = [
        np.std(
            RandomFourierRidge(n_frequencies=count, **settings).fit(X[:40], y[:40]).predict(X[40:])
            - exact
        )
        for count in (40, 1000, 100_000)
    ]
    assert differences[0] > differences[1] > differences[2]
    assert differences[2] < 0.005


def test_variance_costs_reduce_to_the_mse_cost():
    X, y, X_test = reference.make_smooth_problem(7, 50, 2)

    def fit_and_predict(**settings):
        return KernelRidge(sigma=1.0, **settings).fit(X, y).predict(X_test)

    mse_predictions = fit_and_predict(ridge=0.3 / 4)
    assert_allclose(fit_and_predict(ridge=0.3, cost="error_variance", penalty=3), mse_predictions)
    assert_allclose(
        fit_and_predict(ridge=0.3, cost="output_variance", penalty=3),
        (mse_predictions + 3 * y.mean()) / 4,
    )


def test_output_variance_changes_no_decision_between_balanced_classes():
    X, y, X_test = reference.make_smooth_problem(8, 80, 2)
    labels = y > np.median(y)
    mse_predictions, shrunk_predictions = (
        Classifier(LeastSquares(cost=cost, penalty=100)).fit(X, labels).predict(X_test)
        for cost in ("mse", "output_variance")
    )
    assert (mse_predictions == shrunk_predictions).all()
    assert 0 < mse_predictions.mean() < 1


@with_and_without_intercept
def test_error_whitening_solves_its_indefinite_equations(fit_intercept):
    X, y, X_test = reference.make_smooth_problem(9, 80, 3)
    X, cost = X.cumsum(axis=0), {"cost": "consecutive", "penalty": -0.5, "lag": 4}
    model = LeastSquares(fit_intercept=fit_intercept, **cost).fit(X, y)
    assert_allclose(
        model.predict(X_test),
        reference.predict_from_features(X, y, X_test, 0, fit_intercept, **cost),
    )
    with pytest.raises(InputError, match="has no minimum"):
        KernelRidge(**cost).fit(X, y)


def test_more_inputs_than_rows_give_the_minimum_norm_weights():
    X, y, _ = reference.make_smooth_problem(10, 12, 40)
    X *= np.geomspace(0.1, 10, 40)
    assert_allclose(LeastSquares().fit(X, y).coef_, linear_model.LinearRegression().fit(X, y).coef_)


NIST_DEGREES_AND_DIGITS = {
    "Filip": (10, 6.5),
    "Longley": (1, 7),
    "NoInt1": (1, 7),
    "NoInt2": (1, 7),
    "Norris": (1, 7),
    "Pontius": (2, 7),
    **{f"Wampler{k}": (5, 7) for k in (1, 2, 3, 4)},
    "Wampler5": (5, 5),
}


@pytest.mark.parametrize("name", NIST_DEGREES_AND_DIGITS)
def test_certified_coefficients(shared_data, name):
    degree, digits = NIST_DEGREES_AND_DIGITS[name]
    path = shared_data / "nist" / f"{name}.dat"
    header = [line.split() for line in path.read_text().splitlines()[:60]]
    certified = [
        float(fields[1])
        for fields in header
        if fields and fields[0][0] == "B" and fields[0][1:].isdigit()
    ]
    table, intercept = np.loadtxt(path, skiprows=60), not name.startswith("NoInt")
    model = LeastSquares(degree=degree, fit_intercept=intercept).fit(table[:, 1:], table[:, 0])
    actual = np.r_[[model.intercept_] * intercept, model.coef_]
    assert_allclose(actual, certified, rtol=10.0**-digits)
