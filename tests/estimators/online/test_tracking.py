"""The fixed-budget filters against literal versions, and their tuning for a changing system."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

import kexp
from kexp.filters import fb_krls
from tests.estimators.online import literal_tracking
from tests.estimators.online.cases import (
    BUDGET_FILTERS,
    EXPLICIT_PARAMS,
    compute_rmse,
    create_explicit_filter,
    create_filter,
    generate_rows,
)

X_TEST, Y_TEST = generate_rows(200, seed=1)
LITERAL_VERSIONS = {
    "SWKRLS": literal_tracking.run_sw_krls,
    "FBKRLS": literal_tracking.run_fb_krls,
    "KRLST": literal_tracking.run_krls_t,
    "KNLMS": literal_tracking.run_kap,
    "KAP": literal_tracking.run_kap,
    "KMCC": literal_tracking.run_kmcc,
}


def compute_online_errors(model, X, y):
    return model.learning_curve(X, y, X[:1], y[:1], points=1).errors[:, 0]


def generate_switch(row_count, switch_index, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (row_count, 2))
    y = np.where(np.arange(row_count) < switch_index, np.sin(X).prod(axis=1), compute_second(X))
    return X, y + rng.normal(0, 0.03, row_count)


def compute_second(X):
    return np.cos(X[:, 0]) - np.tanh(X[:, 1])


@pytest.mark.parametrize("name", BUDGET_FILTERS)
@pytest.mark.parametrize(("intercept", "max_centers"), [(False, 21), (True, 14), (False, 1)])
def test_a_filter_equals_its_literal_version(name, intercept, max_centers, monkeypatch):
    monkeypatch.setattr(fb_krls, "REFACTORING_INTERVAL", 1)
    X, y = generate_rows(300)
    params = EXPLICIT_PARAMS[name] | {"max_centers": max_centers}
    model = create_filter(name, fit_intercept=intercept, **params)
    sigma = params.pop("sigma")
    if "coherence" in params:
        params["constant"] = intercept

    def compute_kernel(A, B):
        return np.exp(-cdist(A, B, "sqeuclidean") / (2 * sigma**2)) + intercept

    expected = LITERAL_VERSIONS[name](compute_kernel, X, y, **params)
    assert_allclose(compute_online_errors(model, X, y), expected, atol=1e-8)
    assert len(model.centers_) == max_centers


@pytest.mark.parametrize("ridge", [1e-6, 0.1])
def test_sw_krls_equals_kernel_ridge_on_its_window(ridge):
    X, y = generate_rows(3000)
    params = {"sigma": 1.0, "ridge": ridge, "fit_intercept": False}
    expected = kexp.KernelRidge(solver="cholesky", **params).fit(X[-50:], y[-50:]).predict(X_TEST)
    assert_allclose(
        kexp.SWKRLS(max_centers=50, **params).fit(X, y).predict(X_TEST), expected, atol=1e-6
    )


@pytest.mark.parametrize("name", ["FBKRLS", "KRLST", "SWKRLS"])
def test_without_a_limit_the_model_is_kernel_ridge(name):
    X, y = generate_rows(150)
    params = {"sigma": 1.0, "ridge": 0.1, "fit_intercept": False}
    actual = create_filter(name, max_centers=None, **params).fit(X, y).predict(X_TEST)
    assert_allclose(actual, kexp.KernelRidge(**params).fit(X, y).predict(X_TEST), atol=1e-4)


@pytest.mark.parametrize("name", BUDGET_FILTERS)
def test_a_filter_recovers_from_a_long_constant_input(name):
    X, _ = generate_rows(5000)
    X[:3000] = X[0]
    params = {"ridge": 0} if "ridge" in EXPLICIT_PARAMS[name] else {}
    model = create_explicit_filter(name, max_centers=80, **params)
    actual, control = (
        compute_rmse(model.fit(rows, compute_second(rows)).predict(X_TEST), compute_second(X_TEST))
        for rows in (X, X[3000:])
    )
    assert actual < 1.5 * control + 0.01 < 0.25


def test_the_tracker_follows_an_abrupt_switch():
    X, y = generate_switch(2000, 1000)
    errors = [
        compute_rmse(model.fit(X, y).predict(X_TEST), compute_second(X_TEST))
        for model in (kexp.KRLST(max_centers=60, forgetting=value) for value in (0.99, 1))
    ]
    assert errors[0] < 0.15 < errors[1]


@pytest.mark.parametrize(
    "model",
    [kexp.KRLST(max_centers=25, sigma=1.5), kexp.RLS(n_frequencies=20, sigma=1.5)],
    ids=repr,
)
@pytest.mark.parametrize("row_count", [1500, 9000])
def test_forgetting_is_selected_for_a_switch_only(model, row_count, monkeypatch):
    monkeypatch.setattr(model.family_class, "max_trial_rows", 500)  # no segment has the switch
    model.set_params(forgetting="auto").fit(*generate_switch(row_count, row_count // 4))
    assert model.chosen_["forgetting"] < 1
    assert compute_rmse(model.predict(X_TEST), compute_second(X_TEST)) < 0.1
    assert model.fit(*generate_switch(row_count, 0)).chosen_["forgetting"] > 0.995


def test_kmcc_ignores_outliers():
    X, y = generate_switch(1000, 0)
    y[::10] += np.random.default_rng(0).exponential(100, 100)
    errors = [
        compute_rmse(model.fit(X, y).predict(X_TEST), compute_second(X_TEST))
        for model in (kexp.KMCC(), kexp.KLMS())
    ]
    assert errors[0] < 0.1 < 1 < errors[1]


@pytest.mark.parametrize("name", ["KNLMS", "KAP", "KMCC"])
def test_a_tuned_step_keeps_the_row_order(name):
    X, y = generate_rows(60)
    fits = [
        create_filter(name, sigma=1, shuffle=value).fit(X, y) for value in ("auto", False, True)
    ]
    assert_allclose(fits[0].predict(X_TEST), fits[1].predict(X_TEST))
    assert not np.allclose(fits[0].predict(X_TEST), fits[2].predict(X_TEST))
