"""Published benchmarks, within their sampling error."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import kexp
from tests.estimators.online.cases import compute_rmse, generate_dataset

SEEDS = range(20)


def create_liu_filters():
    shared = {"step": 0.2, "fit_intercept": False}
    return kexp.LMS(**shared), kexp.KLMS(sigma=0.5**0.5, **shared)


def test_mackey_glass_from_the_generator():
    datasets = [generate_dataset("mackey_glass", seed) for seed in SEEDS]
    lms, klms = (
        np.mean(
            [
                compute_rmse(f.fit(s.X_train, s.y_train).predict(s.X_test), s.y_test) ** 2
                for s in datasets
            ]
        )
        for f in create_liu_filters()
    )
    assert lms == pytest.approx(0.023, abs=0.005)
    assert klms == pytest.approx(0.006, abs=0.0012)


def test_mackey_glass_on_lius_series(shared_data):
    clean, errors = np.loadtxt(shared_data / "series" / "mg30.dat"), []
    for seed in SEEDS:
        series = np.random.default_rng(seed).normal(clean, 0.04)
        pairs = sliding_window_view(series - series.mean(), 11)
        train, test = pairs[1500:2000], pairs[4600:4700]
        fits = [f.fit(train[:, :-1], train[:, -1]) for f in create_liu_filters()]
        errors.append([compute_rmse(f.predict(test[:, :-1]), test[:, -1]) ** 2 for f in fits])
    lms, klms = np.mean(errors, axis=0)
    assert lms == pytest.approx(0.0205, abs=0.0015)
    assert klms == pytest.approx(0.0052, abs=0.0006)


@pytest.mark.parametrize(
    ("model", "rate", "tolerance"),
    [
        (kexp.LMS(step=0.005, shuffle=False), 0.172, 0.01),
        (kexp.KLMS(step=0.1, sigma=5**0.5, shuffle=False), 0.056, 0.008),
    ],
    ids=["lms", "klms"],
)
def test_bit_error_rates_on_the_channel(model, rate, tolerance):
    datasets, equalizer = (
        [generate_dataset("channel", seed) for seed in SEEDS],
        kexp.Classifier(model),
    )
    rates = [1 - equalizer.fit(s.X_train, s.y_train).score(s.X_test, s.y_test) for s in datasets]
    assert np.mean(rates) == pytest.approx(rate, abs=tolerance)


@pytest.mark.parametrize("intercept", [False, True])
def test_krls_on_the_lorenz_series(shared_data, intercept):
    pairs = sliding_window_view(np.loadtxt(shared_data / "series" / "lorenz.dat"), 7)
    X, y = pairs[:, :-1], pairs[:, -1]
    model = kexp.KRLS(sigma=32, threshold=1e-4, fit_intercept=intercept)
    errors = model.learning_curve(X, y, X[:1], y[:1], points=1).errors[1000:]
    assert 10 * np.log10(np.mean(errors**2)) < -39.5


def test_error_whitening_removes_the_bias_of_input_noise():
    fir = generate_dataset("fir", n_train=200_000)
    plain, whitening = (
        np.linalg.norm(f.fit(fir.X_train, fir.y_train).coef_ - fir.true_weights)
        for f in (kexp.RLS(), kexp.ConsecutiveRLS(penalty=-0.5, lag=4))
    )
    assert plain == pytest.approx(0.70, abs=0.02)
    assert whitening < 0.06
