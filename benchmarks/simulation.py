"""A free run of a kernel model, against a loop over scikit-learn's `predict`."""

from collections.abc import Iterator

import numpy as np
from scipy.signal import lfilter
from sklearn.kernel_approximation import RBFSampler
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

import kexp
from benchmarks.measure import (
    Comparison,
    Measurement,
    compare_measurements,
    measure_best_time,
    run_in_subprocess,
)
from kexp.datasets.lags import build_lag_matrix
from kexp.estimators.simulation.free_run import Feedback, Simulator

TRAINING_ROWS, STEP_COUNT, LAGS, FREQUENCY_COUNT = 1000, 100_000, 4, 500
SIGMA, RIDGE = (2 * LAGS + 1) ** 0.5, 0.01


def generate_record(row_count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the lag windows and the outputs of a Hammerstein system."""
    rng = np.random.default_rng(seed)
    u = rng.standard_normal(row_count + LAGS)
    y = lfilter([0.5, 0.5], [1, -0.9, 0.3], np.tanh(u)) + 0.1 * rng.standard_normal(len(u))
    windows = build_lag_matrix(y[:-1, None], LAGS), build_lag_matrix(u[:, None], LAGS + 1)
    return np.hstack(windows), y[LAGS:]


def _summarize_outputs(name: str, outputs: np.ndarray, y: np.ndarray) -> np.ndarray | float:
    """The peer draws other random features, so `rff` is compared by its RMSE."""
    return outputs if name == "krr" else float(np.sqrt(np.mean((outputs - y) ** 2)))


def _measure_kexp(name: str) -> Measurement:
    model = kexp.KernelRidge()
    if name == "rff":
        model = kexp.RandomFourierRidge(n_frequencies=FREQUENCY_COUNT)
    model.set_params(sigma=SIGMA, ridge=RIDGE, fit_intercept=False)
    model.fit(*generate_record(TRAINING_ROWS, 0))
    X, y = generate_record(STEP_COUNT, 1)
    links = np.array([(lag, 0, lag + 1) for lag in range(LAGS)])
    feedback = Feedback(links, np.tile([0.0, 1.0], (LAGS, 1)), np.array([[y.min()], [y.max()]]))
    return measure_best_time(
        lambda: Simulator(model, feedback).simulate(X, np.arange(STEP_COUNT)),
        lambda outputs: _summarize_outputs(name, outputs[:, 0], y),
    )


def _measure_predict_loop(name: str) -> Measurement:
    gamma = 1 / (2 * SIGMA**2)
    model = KernelRidge(alpha=RIDGE, kernel="rbf", gamma=gamma)
    if name == "rff":
        sampler = RBFSampler(gamma=gamma, n_components=2 * FREQUENCY_COUNT, random_state=0)
        model = make_pipeline(sampler, Ridge(alpha=RIDGE, fit_intercept=False))
    model.fit(*generate_record(TRAINING_ROWS, 0))
    X, y = generate_record(STEP_COUNT, 1)

    def simulate_rows() -> np.ndarray:
        outputs, row = np.empty(STEP_COUNT), X[:1].copy()
        for step in range(STEP_COUNT):
            row[0, LAGS:] = X[step, LAGS:]
            outputs[step] = model.predict(row)[0]
            row[0, 1:LAGS], row[0, 0] = row[0, : LAGS - 1], outputs[step]
        return outputs

    return measure_best_time(simulate_rows, lambda outputs: _summarize_outputs(name, outputs, y))


def benchmark_free_run() -> Iterator[Comparison]:
    for name, max_difference in ("krr", 1e-6), ("rff", 0.1):
        measurements = (
            run_in_subprocess(measure, name) for measure in (_measure_kexp, _measure_predict_loop)
        )
        description = f"{name}, a free run of {STEP_COUNT:,} steps"
        yield compare_measurements(description, *measurements, 50, max_difference)
