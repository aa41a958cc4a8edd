"""Each filter against its reference update, and the identities between filters and batch models."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import solve_triangular
from sklearn.metrics.pairwise import rbf_kernel

import kexp
from tests.estimators.online.cases import (
    CMAC_PARAMS,
    EXPLICIT_PARAMS,
    LINEAR_FILTERS,
    create_explicit_filter,
    create_filter,
    generate_rows,
)
from tests.filters import reference

REFERENCES = {
    **dict.fromkeys(["LMS", "NLMS", "RLMS"], reference.run_lms),
    **dict.fromkeys(["RLS", "ConsecutiveRLS"], reference.run_rls),
    **dict.fromkeys(["KLMS", "KRLMS", "QKLMS"], reference.run_klms),
    "KRLS": reference.run_krls,
    "CMAC": reference.run_cmac,
}
VARIANTS = [
    *((name, {}) for name in REFERENCES),
    ("RLMS", {"cost": "output_variance"}),
    ("RLS", {"forgetting": 1.0, "ridge": 1e-3}),
    ("ConsecutiveRLS", {"penalty": -0.2, "lag": 1}),
    ("ConsecutiveRLS", {"penalty": -0.3}),
    ("KLMS", {"kernel": "laplace"}),
    ("KLMS", {"sigma": 0.01}),
    ("KRLMS", {"kernel": "matern32", "sigma": [0.5, 2.0]}),
    ("KRLMS", {"kernel": "polynomial", "sigma": 3.0, "degree": 2}),
    ("QKLMS", {"radius": [0.1, 0.6]}),
    ("KRLS", {"kernel": "polynomial", "sigma": 2.0}),
    ("CMAC", {"overlay": "full", "width": 3}),
]
X_TEST = 1.3 * generate_rows(40, seed=1)[0]


def assert_matches_reference(model, X, y, errors, function):
    assert_allclose(model.fit(X, y).predict(X_TEST), function(X_TEST), rtol=0, atol=1e-9)
    curve = model.learning_curve(X, y, X_TEST, X_TEST[:, 0], points=3)
    assert_allclose(curve.errors[:, 0], errors, rtol=0, atol=1e-9)


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize(("name", "overrides"), VARIANTS)
def test_a_filter_matches_its_reference_update(name, overrides, intercept):
    X, y = generate_rows(701)  # several blocks, the last of odd length
    expected = REFERENCES[name](X, y, intercept, **EXPLICIT_PARAMS[name] | overrides)
    assert_matches_reference(
        create_explicit_filter(name, **overrides, fit_intercept=intercept), X, y, *expected
    )


@pytest.mark.parametrize("name", REFERENCES)
def test_epochs_repeat_the_rows(name):
    X, y = generate_rows(60)
    expected = REFERENCES[name](np.tile(X, (5, 1)), np.tile(y, 5), True, **EXPLICIT_PARAMS[name])
    assert_matches_reference(create_explicit_filter(name, epochs=5), X, y, *expected)


@pytest.mark.parametrize("name", LINEAR_FILTERS)
def test_a_linear_filter_runs_on_the_features_of_rff(name):
    X, y = generate_rows(200)
    features = {"n_frequencies": 12, "sigma": 0.9, "kernel": "matern52", "random_state": 4}
    phi = kexp.RandomFourierRidge(**features, ridge=1).fit(X, y).function_.basis.transform
    errors, function = REFERENCES[name](phi(X), y, True, **EXPLICIT_PARAMS[name])
    assert_matches_reference(
        create_explicit_filter(name, **features), X, y, errors, lambda T: function(phi(T))
    )


@pytest.mark.parametrize("input_count", [1, 7, 20])
def test_one_klms_pass_is_a_triangular_solve(input_count):
    X, y = generate_rows(2000, input_count=input_count)  # enough rows to be shared among threads
    K = rbf_kernel(X, gamma=0.5 / input_count)
    errors = solve_triangular(np.eye(len(X)) + 0.4 * np.tril(K, -1), y, lower=True)
    model = kexp.KLMS(step=0.4, sigma=input_count**0.5, fit_intercept=False).fit(X, y)
    assert_allclose(model.predict(X), K @ (0.4 * errors), atol=1e-10)


@pytest.mark.parametrize(
    ("special", "plain"),
    [
        (kexp.RLMS(step=0.05, penalty=0), kexp.LMS(step=0.05)),
        (kexp.KRLMS(step=0.2, sigma=1, penalty=0), kexp.KLMS(step=0.2, sigma=1)),
        (kexp.QKLMS(step=0.2, sigma=1, radius=0), kexp.KLMS(step=0.2, sigma=1)),
        (kexp.KLMS(step=0.05, kernel="linear"), kexp.LMS(step=0.05)),
        (kexp.ConsecutiveRLS(ridge=2, penalty=0), kexp.RLS(ridge=2)),
        (kexp.RLS(ridge=0), kexp.LeastSquares()),
        (kexp.KRLS(kernel="linear", threshold=1e-6), kexp.LeastSquares()),
        (kexp.RLS(ridge=2, fit_intercept=False), kexp.LeastSquares(ridge=2, fit_intercept=False)),
        (
            kexp.RLS(n_frequencies=20, sigma=1, ridge=0.1, fit_intercept=False),
            kexp.RandomFourierRidge(n_frequencies=20, sigma=1, ridge=0.1, fit_intercept=False),
        ),
    ],
    ids=repr,
)
def test_special_cases_equal_other_models(special, plain):
    X, y = generate_rows(400)
    assert_allclose(special.fit(X, y).predict(X_TEST), plain.fit(X, y).predict(X_TEST), atol=1e-8)


@pytest.mark.parametrize("penalty", [3.0, -0.2, -0.5])
def test_consecutive_rls_equals_the_batch_solution_after_every_row(penalty):
    X, y = generate_rows(30)
    shared = {"ridge": 0.5, "penalty": penalty, "lag": 2, "fit_intercept": False}
    online, batch = kexp.ConsecutiveRLS(**shared), kexp.LeastSquares(cost="consecutive", **shared)
    for n in range(1, len(X) + 1):
        online.partial_fit(X[n - 1 : n], y[n - 1 : n])
        assert_allclose(online.coef_, batch.fit(X[:n], y[:n]).coef_, atol=1e-9)


@pytest.mark.parametrize(
    ("cost", "limit"), [("error_variance", "mse"), ("output_variance", "output_variance")]
)
def test_rlms_converges_to_a_batch_solution(cost, limit):
    X, y = generate_rows(200_000)
    X += 0.5
    online = kexp.RLMS(step=2e-4, penalty=2, cost=cost).fit(X, y)
    batch = kexp.LeastSquares(cost=limit, penalty=2).fit(X, y)
    # The two limits differ by a factor of three. The fluctuation around each is of order √step.
    assert_allclose(online.coef_, batch.coef_, atol=0.03)
    assert online.intercept_ == pytest.approx(batch.intercept_, abs=0.03)


def compare_cmac_forms(X, y, step, epochs, overlay):
    shared = CMAC_PARAMS | {"overlay": overlay, "smoothing": 0}
    kernel_form = kexp.KernelCMAC(ridge=1e-7, **shared).fit(X, y)
    classical = create_filter("CMAC", step=step, epochs=epochs, **shared).fit(X, y)
    return np.abs(classical.predict(X) - kernel_form.predict(X)).max(), classical, kernel_form


@pytest.mark.parametrize("overlay", ["diagonal", "full"])
def test_cmac_converges_to_the_kernel_form_where_the_rows_can_be_fitted(overlay):
    X, y = generate_rows(25)
    distinct = np.unique(np.floor((X + 2) * 6), axis=0, return_index=True)[1]  # once quantized
    _, classical, kernel_form = compare_cmac_forms(X[distinct], y[distinct], 1, 300, overlay)
    assert_allclose(classical.predict(X_TEST), kernel_form.predict(X_TEST), atol=1e-6)


def test_cmac_differs_from_the_kernel_form_in_proportion_to_its_step():
    X = np.repeat(np.linspace(-2, 2, 7), 3)[:, None]
    y = np.random.default_rng(0).normal(size=len(X))
    wide, narrow = (compare_cmac_forms(X, y, step, 800, "full")[0] for step in (0.1, 0.01))
    assert narrow == pytest.approx(wide / 10, rel=0.2)
    assert narrow < 0.02
