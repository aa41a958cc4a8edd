"""The online filters."""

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
from benchmarks.workloads import make_workload

LMS_STEP, KERNEL_STEP, PENALTY = 0.01, 0.2, 0.5


def _measure_kexp(name: str, row_count: int) -> Measurement:
    workload = make_workload(row_count, 10)
    model = {
        "lms": kexp.LMS(step=LMS_STEP),
        "rls": kexp.RLS(ridge=workload.ridge),
        "klms": kexp.KLMS(step=KERNEL_STEP, sigma=workload.sigma),
        "krlms": kexp.KRLMS(step=KERNEL_STEP, sigma=workload.sigma, penalty=PENALTY),
    }[name].set_params(fit_intercept=False)
    return measure_best_time(
        lambda: model.fit(workload.X, workload.y), lambda model: model.predict(workload.X_test)
    )


def _measure_padasip(name: str, row_count: int) -> Measurement:
    from padasip import filters

    workload = make_workload(row_count, 10)

    def run_filter():
        if name == "lms":
            peer = filters.FilterLMS(10, mu=LMS_STEP, w="zeros")
        else:
            peer = filters.FilterRLS(10, mu=1.0, eps=workload.ridge, w="zeros")
        peer.run(workload.y, workload.X)
        return peer.w

    return measure_best_time(run_filter, lambda weights: workload.X_test @ weights)


def _measure_numpy_loop(name: str, row_count: int) -> Measurement:
    workload, penalty = make_workload(row_count, 10), PENALTY * (name == "krlms")
    squared_norms = (workload.X**2).sum(axis=1)

    def compute_kernel_row(x, k):
        return np.exp(workload.gamma * (2 * (workload.X[:k] @ x) - squared_norms[:k] - x @ x))

    def run_filter():
        alpha, mean_error = np.zeros(row_count), 0.0
        for k, (x, d) in enumerate(zip(workload.X, workload.y, strict=True)):
            error = d - compute_kernel_row(x, k) @ alpha[:k]
            alpha[k] = KERNEL_STEP * error
            if penalty:
                mean_error += (error - mean_error) / (k + 1)
                alpha[k] += KERNEL_STEP * penalty * (error - mean_error)
                alpha[: k + 1] -= KERNEL_STEP * penalty * (error - mean_error) / (k + 1)
        return alpha

    return measure_best_time(
        run_filter,
        lambda alpha: np.array([compute_kernel_row(x, row_count) @ alpha for x in workload.X_test]),
    )


def benchmark_linear_filters() -> Iterator[Comparison]:
    for name, min_speedup in (("lms", 300), ("rls", 200)):
        measurements = (
            run_in_subprocess(measure, name, 200_000)
            for measure in (_measure_kexp, _measure_padasip)
        )
        yield compare_measurements(f"{name}, 200,000 × 10", *measurements, min_speedup)


def benchmark_kernel_filters() -> Iterator[Comparison]:
    for name in ("klms", "krlms"):
        measurements = (
            run_in_subprocess(measure, name, 20_000)
            for measure in (_measure_kexp, _measure_numpy_loop)
        )
        yield compare_measurements(f"{name}, 20,000 × 10", *measurements, 15)
