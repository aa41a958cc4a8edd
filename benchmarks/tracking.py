"""The kernel filters with a fixed budget, against NumPy loops with the same O(centers²) updates."""

from collections.abc import Iterator

import numpy as np

import kexp
from benchmarks.measure import (
    Comparison,
    Measurement,
    compare_measurements,
    measure_best_time,
    run_in_subprocess,
)
from benchmarks.workloads import Workload, make_workload

ROW_COUNT, INPUT_COUNT, MAX_CENTERS = 20_000, 6, 100
FORGETTING, JITTER = 0.999, 1e-6


def compute_kernel_row(workload: Workload, centers: np.ndarray, x: np.ndarray) -> np.ndarray:
    differences = centers - x
    return np.exp(-workload.gamma * np.einsum("ij,ij->i", differences, differences))


def extend_inverse(Q: np.ndarray, q: np.ndarray, residual: float) -> np.ndarray:
    p = np.append(q, -1.0)
    extended = np.outer(p, p / residual)
    extended[:-1, :-1] += Q
    return extended


def run_numpy_sw_krls(workload: Workload) -> tuple[np.ndarray, np.ndarray]:
    X, y, Q, start = workload.X, workload.y, np.empty((0, 0)), 0
    for i, x in enumerate(X):
        k = compute_kernel_row(workload, X[start:i], x)
        q = Q @ k
        Q = extend_inverse(Q, q, 1 + workload.ridge - k @ q)
        if len(Q) > MAX_CENTERS:
            Q, start = Q[1:, 1:] - np.outer(Q[1:, 0], Q[0, 1:] / Q[0, 0]), start + 1
        alpha = Q @ y[start : i + 1]
    return X[start:], alpha


def run_numpy_krls_t(workload: Workload) -> tuple[np.ndarray, np.ndarray]:
    centers, mean = np.empty((0, INPUT_COUNT)), np.empty(0)
    K = Q = covariance = np.empty((0, 0))

    def extend_matrix(matrix: np.ndarray, row: np.ndarray) -> np.ndarray:
        extended = np.empty((len(row), len(row)))
        extended[:-1, :-1], extended[-1], extended[:, -1] = matrix, row, row
        return extended

    def delete_index(matrix: np.ndarray, index: int) -> np.ndarray:
        """Overwrite `index` with the last row and column, which is faster than copying."""
        matrix[index] = matrix[-1]
        matrix[:, index] = matrix[:, -1]
        return matrix[:-1, :-1]

    for x, target in zip(workload.X, workload.y, strict=True):
        mean, covariance = FORGETTING**0.5 * mean, FORGETTING * covariance + (1 - FORGETTING) * K
        k = compute_kernel_row(workload, centers, x)
        q = Q @ k
        h, residual, output = covariance @ q, 1 + JITTER - k @ q, q @ mean
        p = np.append(h, residual + q @ h)
        gain = p / (p[-1] + workload.ridge)
        mean = np.append(mean, output) + gain * (target - output)
        covariance = extend_matrix(covariance, p) - np.outer(gain, p)
        K, Q = extend_matrix(K, np.append(k, 1 + JITTER)), extend_inverse(Q, q, residual)
        centers = np.vstack([centers, x])
        if len(centers) > MAX_CENTERS:
            index = int(np.argmin(np.abs(Q @ mean) / Q.diagonal()))
            Q -= np.outer(Q[index], Q[index] / Q[index, index])
            K, Q, covariance = (delete_index(matrix, index) for matrix in (K, Q, covariance))
            centers[index], mean[index] = centers[-1], mean[-1]
            centers, mean = centers[:-1], mean[:-1]
    return centers, Q @ mean


def _measure_kexp(name: str) -> Measurement:
    workload = make_workload(ROW_COUNT, INPUT_COUNT)
    model = kexp.SWKRLS() if name == "sw_krls" else kexp.KRLST(forgetting=FORGETTING)
    model.set_params(
        sigma=workload.sigma, ridge=workload.ridge, max_centers=MAX_CENTERS, fit_intercept=False
    )
    return measure_best_time(
        lambda: model.fit(workload.X, workload.y), lambda model: model.predict(workload.X_test)
    )


def _measure_numpy_loop(name: str) -> Measurement:
    workload = make_workload(ROW_COUNT, INPUT_COUNT)
    run_filter = run_numpy_sw_krls if name == "sw_krls" else run_numpy_krls_t

    def predict_test_rows(model: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
        centers, alpha = model
        return np.array([compute_kernel_row(workload, centers, x) @ alpha for x in workload.X_test])

    return measure_best_time(lambda: run_filter(workload), predict_test_rows)


def benchmark_tracking_filters() -> Iterator[Comparison]:
    for name in ("sw_krls", "krls_t"):
        measurements = (
            run_in_subprocess(measure, name) for measure in (_measure_kexp, _measure_numpy_loop)
        )
        description = f"{name}, {MAX_CENTERS} centers, {ROW_COUNT:,} × {INPUT_COUNT}"
        yield compare_measurements(description, *measurements, 10)
