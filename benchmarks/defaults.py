"""Rows 18 and 19: large tables at the default settings, tuning included, beside boosted trees."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor

import kexp
from benchmarks.measure import Comparison, Measurement, measure_best_time, run_in_subprocess

INPUT_COUNT, NOISE, TEST_ROWS = 12, 0.2, 20_000
TARGET_SEEDS = (0, 1, 2)
create_peer = partial(HistGradientBoostingRegressor, max_iter=1000, early_stopping=False)


def draw_table(row_count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return normal inputs, and a random sum of an oblique wave, a product, a kink and a step."""
    rng = np.random.default_rng(seed)
    direction = rng.standard_normal(INPUT_COUNT) * (rng.random(INPUT_COUNT) < 0.6)
    direction *= rng.uniform(1, 2) / np.linalg.norm(direction)
    first, second, kink, step = rng.choice(INPUT_COUNT, 4, replace=False)
    amplitudes, thresholds = rng.uniform(0.5, 1, 4), rng.uniform(-0.7, 0.7, 2)
    X = rng.standard_normal((row_count, INPUT_COUNT))
    terms = [
        np.sin(X @ direction),
        X[:, first] * np.tanh(X[:, second]),
        np.abs(X[:, kink] - thresholds[0]),
        X[:, step] > thresholds[1],
    ]
    return X, amplitudes @ terms + NOISE * rng.standard_normal(row_count)


def measure_fit(create_model, row_count: int, seed: int) -> Measurement:
    X, y = draw_table(TEST_ROWS + row_count, seed)
    return measure_best_time(
        lambda: create_model().fit(X[TEST_ROWS:], y[TEST_ROWS:]),
        lambda model: np.sqrt(np.mean((model.predict(X[:TEST_ROWS]) - y[:TEST_ROWS]) ** 2)),
    )


def measure_targets(create_model, row_count: int) -> Measurement:
    """Return the mean time and test RMSE over the targets."""
    results = [run_in_subprocess(measure_fit, create_model, row_count, s) for s in TARGET_SEEDS]
    return replace(
        max(results, key=lambda result: result.peak_gb),
        seconds=float(np.mean([result.seconds for result in results])),
        output=float(np.mean([result.output for result in results])),
    )


def compare_with_trees(
    name: str, ours: Measurement, peer: Measurement, min_speedup: float, max_rmse_ratio: float
) -> Comparison:
    """The gap is the excess of kexp's test RMSE over its limit, relative to the peer's."""
    description = f"{name}; RMSE {ours.output:.3f} against {peer.output:.3f}"
    excess = max(ours.output / peer.output - max_rmse_ratio, 0.0)
    is_goal_met = peer.seconds >= min_speedup * ours.seconds and not excess
    goal = f"{min_speedup:g}×, {max_rmse_ratio:g} of the RMSE"
    return Comparison(description, ours, peer, goal, is_goal_met, excess, 0.0)


def benchmark_tuned_krr() -> Iterator[Comparison]:
    ours, peer = (measure_targets(create, 20_000) for create in (kexp.KernelRidge, create_peer))
    yield compare_with_trees("tuned krr, 20,000 × 12", ours, peer, 0.5, 1.02)


def benchmark_large_auto() -> Iterator[Comparison]:
    peer = measure_targets(create_peer, 400_000)
    for effort, min_speedup, max_rmse_ratio in (("default", 1, 0.95), ("fast", 2, 1)):
        ours = measure_targets(partial(kexp.AutoRegressor, effort=effort), 400_000)
        name = f"auto, effort={effort}, 400,000 × 12"
        yield compare_with_trees(name, ours, peer, min_speedup, max_rmse_ratio)
