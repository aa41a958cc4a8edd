"""Conformal prediction intervals and posterior standard deviations."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

from kexp import InputError, KernelRidge, LeastSquares, RandomFourierRidge
from tests import reference
from tests.estimators.catalog import FIXED_MODELS, TUNED_MODELS, parametrize_models


@parametrize_models(
    TUNED_MODELS
    | {
        key: FIXED_MODELS[key]
        for key in ("mse", "krmse", "krr_consecutive", "robust_mse", "kcmac_smoothed")
    }
)
def test_intervals_cover_at_their_level(model):
    coverages = []
    for seed in range(12):
        X, y, _ = reference.make_smooth_problem(seed, 650, 2, noise=0.3)
        lower, upper = clone(model).fit(X[:150], y[:150]).predict_interval(X[150:])
        coverages.append(np.mean((lower <= y[150:]) & (y[150:] <= upper)))
    assert 0.87 <= np.mean(coverages) <= 0.93


def test_too_few_rows_give_no_finite_interval():
    X, y, X_test = reference.make_smooth_problem(9, 6, 1)
    lower, upper = LeastSquares().fit(X, y).predict_interval(X_test)
    assert np.isinf(upper - lower).all()


def test_std_equals_the_gaussian_process_posterior():
    X, y, X_test = reference.make_smooth_problem(10, 50, 2)
    settings = {"sigma": 0.9, "ridge": 0.02, "fit_intercept": False}
    std = KernelRidge(**settings).fit(X, y).predict(X_test, return_std=True)[1]
    amplitude = (
        y
        @ np.linalg.solve(reference.compute_kernel("gaussian", X, X, 0.9) + 0.02 * np.eye(50), y)
        / 50
    )
    prior = amplitude * (kernels.RBF(0.9) + kernels.WhiteKernel(0.02))
    process = GaussianProcessRegressor(prior, alpha=0, optimizer=None).fit(X, y)
    assert_allclose(std, process.predict(X_test, return_std=True)[1], rtol=1e-8)
    features = RandomFourierRidge(n_frequencies=20_000, **settings).fit(X, y)
    assert_allclose(features.predict(X_test, return_std=True)[1], std, rtol=0.05)
    with pytest.raises(InputError, match="predict_interval"):
        KernelRidge(cost="consecutive", **settings).fit(X, y).predict(X_test, return_std=True)


def test_std_with_an_intercept_is_calibrated():
    X, y, _ = reference.make_smooth_problem(11, 2300, 2, noise=0.2)
    mean, std = KernelRidge().fit(X[:300], y[:300] + 50).predict(X[300:], return_std=True)
    assert np.std((y[300:] + 50 - mean) / std) == pytest.approx(1, abs=0.12)


def test_widths_learned_on_few_rows_do_not_narrow_the_intervals():
    coverages = []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(560, 12))
        y = np.sin(X[:, 0]) + 0.3 * rng.normal(size=560)
        lower, upper = KernelRidge(per_input=True).fit(X[:60], y[:60]).predict_interval(X[60:])
        coverages.append(np.mean((lower <= y[60:]) & (y[60:] <= upper)))
    assert 0.87 <= np.mean(coverages) <= 0.95


def test_std_is_finite_on_duplicates_at_zero_ridge():
    X, y, X_test = reference.make_smooth_problem(12, 45, 2)
    model = KernelRidge(sigma=1, ridge=0).fit(np.tile(X[:5], (9, 1)), y)
    assert model.predict(X_test, return_std=True)[1].max() < 10 * y.std()
