"""Interval widths follow the local noise and the distance from the training rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import kexp
from kexp import KernelCMAC, KernelRidge, LeastSquares, Nystrom, RandomFourierRidge
from kexp.core.training_set import TrainingSet
from kexp.features.polynomial import PolynomialFeatures
from kexp.kernels import GaussianKernel
from kexp.uncertainty.held_out import HeldOutSample
from kexp.uncertainty.leverage import Prior, fit_leverage
from kexp.uncertainty.noise import HeldOutErrors, fit_noise

FIXED_KERNEL = {"sigma": 0.3, "ridge": 0.05}
MODELS = [
    KernelRidge(**FIXED_KERNEL),
    KernelRidge(cost="robust", **FIXED_KERNEL),
    RandomFourierRidge(n_frequencies=30, **FIXED_KERNEL),
    Nystrom(n_centers=20, **FIXED_KERNEL),
    KernelCMAC(width=40, smoothing=0, ridge=10),
    LeastSquares(degree=5),
]


def make_heteroscedastic_rows(seed, row_count):
    rng = np.random.default_rng(seed)
    X = rng.uniform(size=(row_count, 1))
    return X, np.sin(6 * X[:, 0]) + (0.05 + X[:, 0] ** 2) * rng.normal(size=row_count)


def compute_widths(model, X):
    lower, upper = model.predict_interval(X)
    return upper - lower


def find_covered_rows(model, X, y):
    lower, upper = model.predict_interval(X)
    return (lower <= y) & (y <= upper)


@pytest.mark.parametrize("model", MODELS, ids=str)
def test_each_fifth_of_the_noise_range_is_covered(model):
    model = clone(model).fit(*make_heteroscedastic_rows(0, 600))
    X, y = make_heteroscedastic_rows(1, 3000)
    is_covered, fifths = find_covered_rows(model, X, y), (5 * X[:, 0]).astype(int)
    coverages = np.bincount(fifths, is_covered) / np.bincount(fifths)
    assert ((coverages >= 0.8) & (coverages <= 0.99)).all(), coverages


@pytest.mark.parametrize(
    ("model", "shape"),
    [
        (KernelRidge(), (100, 1)),
        (KernelRidge(sigma=1, ridge=1), (1000, 1)),
        (KernelRidge(sigma=0.1, ridge=0.1), (20_000, 1)),
        (KernelRidge(kernel="laplace", sigma=20, ridge=1e-3), (500, 4)),
        (KernelCMAC(width=20, smoothing=0, ridge=1), (300, 1)),
    ],
    ids=str,
)
def test_an_interval_far_from_the_data_is_wide(model, shape):
    rng = np.random.default_rng(2)
    X = rng.uniform(-2, 2, shape)
    model = clone(model).fit(X, np.sin(X[:, 0]) + 0.05 * rng.normal(size=len(X)))
    distant_width = compute_widths(model, np.full((1, shape[1]), 100.0))[0]
    assert distant_width > 5 * np.median(compute_widths(model, X[:100] * 0.99))


def has_noise_model(X, predictions, errors):
    rows = np.arange(len(X))
    held_out = HeldOutErrors(X, predictions, errors, folds=rows % 5, clusters=rows)
    return fit_noise(held_out, np.ones(len(X)))[0] is not None


def test_constant_noise_rarely_gets_a_noise_model():
    model_count = 0
    for seed in range(100):
        rng = np.random.default_rng(seed)
        X, errors = rng.normal(size=(200, 10)), np.abs(rng.standard_t(4, 200))
        model_count += has_noise_model(X, X[:, 0], errors)
    assert model_count <= 10


def test_the_noise_model_cannot_read_errors_from_leave_one_out_predictions():
    X, y = np.zeros((300, 1)), np.random.default_rng(3).normal(size=300)
    predictions = (y.sum() - y) / 299
    assert not has_noise_model(X, predictions, np.abs(y - predictions))
    assert has_noise_model(X, y, np.abs(y - predictions))


@pytest.mark.parametrize("is_linear", [False, True])
def test_leverage_equals_the_literal_posterior_variance(is_linear):
    rng = np.random.default_rng(4)
    X, weights = rng.normal(size=(30, 3)), rng.uniform(0.5, 1.5, 30)
    weights /= weights.mean()
    kernel = (lambda A, B: A @ B.T) if is_linear else GaussianKernel(1.0)

    def compute_literal_leverage(train, x):
        """A constant of large variance stands for the free intercept."""
        cross = kernel(X[train], x)[:, 0] + 1e6
        matrix = kernel(X[train], X[train]) + 1e6 + np.diag(0.1 / weights[train])
        return (kernel(x, x)[0, 0] + 1e6 - cross @ np.linalg.solve(matrix, cross)) / 0.1

    sample = HeldOutSample.from_predictions(TrainingSet(X, X[:, :1], weights), X[:, :1])
    space = PolynomialFeatures(np.zeros(3), 1) if is_linear else kernel
    fit, rows = fit_leverage(sample, Prior(space, 0.1)), np.arange(30)
    expected = [compute_literal_leverage(rows != i, X[[i]]) for i in rows]
    assert_allclose(fit.held_out, expected, rtol=1e-4)
    expected = [compute_literal_leverage(rows, 2 * X[[i]]) for i in rows]
    assert_allclose(fit.model.compute_leverage(2 * X), expected, rtol=1e-4)


def test_a_series_is_calibrated_on_its_latest_errors():
    rng = np.random.default_rng(5)
    X = rng.normal(size=(1200, 2))
    y = X[:, 0] + np.where(np.arange(1200) < 600, 1.0, 0.1) * rng.normal(size=1200)
    model = LeastSquares(validation="ordered").fit(X, y)
    assert np.median(compute_widths(model, X)) == pytest.approx(2 * 0.1645, rel=0.25)


@pytest.mark.parametrize("has_labels", [True, False])
def test_repeated_rows_do_not_distort_the_coverage(has_labels):
    coverages = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(600, 4))
        y, groups = np.sin(X[:, 0]) + 0.2 * rng.normal(size=600), np.repeat(np.arange(80), 4)
        model = KernelRidge(sigma=2, ridge=0.01)
        model.fit(X[groups], y[groups], groups=groups if has_labels else None)
        coverages.append(find_covered_rows(model, X[80:], y[80:]).mean())
    assert 0.87 <= np.mean(coverages) <= 0.94


def test_discrete_inputs_and_targets_are_covered():
    coverages = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(700, 3))
        X, y = np.sign(X), np.sign(X[:, 0] + 0.3 * rng.normal(size=700))
        model = KernelRidge(sigma=4, ridge=0.1).fit(X[:200], y[:200])
        coverages.append(find_covered_rows(model, X[200:], y[200:]).mean())
    assert 0.88 <= np.mean(coverages) <= 0.94


@pytest.mark.parametrize("factor", [1e-100, 1e100])
def test_widths_scale_with_the_targets_and_not_with_the_weights(factor):
    X, y = make_heteroscedastic_rows(6, 200)
    expected = compute_widths(LeastSquares(degree=3).fit(X, y), X)
    model = LeastSquares(degree=3).fit(X, factor * y, np.full(200, 1e-3))
    assert_allclose(compute_widths(model, X) / factor, expected, rtol=1e-6)


@pytest.mark.parametrize("model", [KernelRidge(), *MODELS], ids=str)
def test_degenerate_rows_give_ordered_bounds(model):
    X, y = make_heteroscedastic_rows(7, 60)
    for inputs, targets in [(X[:1], y[:1]), (X[:3], y[:3]), (0 * X, y), (X, 0 * y + 3)]:
        lower, upper = clone(model).fit(inputs, targets).predict_interval(5 * X, 0.5)
        assert (lower <= upper).all()


@pytest.mark.parametrize("model", [MODELS[0], MODELS[2], KernelRidge()], ids=str)
def test_a_loaded_model_has_the_same_intervals_and_std(model, tmp_path):
    X, y = make_heteroscedastic_rows(8, 150)
    model = clone(model).fit(X, np.column_stack([y, X[:, 0] * y]))
    kexp.save_model(tmp_path / "model.npz", model)
    loaded, _ = kexp.load_model(tmp_path / "model.npz")
    assert_array_equal(loaded.predict_interval(3 * X), model.predict_interval(3 * X))
    assert_array_equal(loaded.predict(3 * X, return_std=True), model.predict(3 * X, True))


def test_the_file_size_does_not_grow_with_the_rows(tmp_path):
    sizes = []
    for row_count in (250_000, 500_000):
        model = clone(MODELS[2]).fit(*make_heteroscedastic_rows(9, row_count))
        kexp.save_model(path := tmp_path / "model.npz", model)
        sizes.append(path.stat().st_size)
    assert sizes[1] < 1.05 * sizes[0] < 1e6
