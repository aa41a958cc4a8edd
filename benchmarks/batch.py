"""Fitting, tuning and predicting with the batch models."""

import time
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn import kernel_ridge
from sklearn.kernel_approximation import RBFSampler
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import kexp
from benchmarks.measure import (
    Comparison,
    Measurement,
    compare_measurements,
    compute_relative_difference,
    measure_best_time,
    read_peak_gb,
    run_in_subprocess,
)
from benchmarks.workloads import Workload, draw_samples, load_kin40k, make_workload

LEVELS, WIDTH = 128, 16
SIGMA_FACTORS, RIDGES = 2.0 ** np.arange(-2, 3), np.logspace(-5, 1, 20)
RMSE_TOLERANCE = 0.1  # relative, where the peer draws different features or folds


def create_kexp_krr(workload: Workload):
    return kexp.KernelRidge(sigma=workload.sigma, ridge=workload.ridge, fit_intercept=False)


def create_peer_krr(workload: Workload):
    return kernel_ridge.KernelRidge(kernel="rbf", gamma=workload.gamma, alpha=workload.ridge)


def create_kexp_rff(workload: Workload):
    return kexp.RandomFourierRidge(sigma=workload.sigma, ridge=workload.ridge, n_frequencies=500)


def create_peer_rff(workload: Workload):
    return make_pipeline(
        RBFSampler(gamma=workload.gamma, n_components=1000, random_state=0), Ridge(workload.ridge)
    )


def measure_fit(
    create_model, row_count: int, input_count: int, compare_rmse: bool = False
) -> Measurement:
    workload = make_workload(row_count, input_count)
    get_output = (
        workload.compute_test_rmse if compare_rmse else lambda model: model.predict(workload.X_test)
    )
    return measure_best_time(lambda: create_model(workload).fit(workload.X, workload.y), get_output)


@cache
def measure_peer_krr_fit(input_count: int) -> Measurement:
    return run_in_subprocess(measure_fit, create_peer_krr, 10_000, input_count)


def benchmark_krr_many_inputs() -> Iterator[Comparison]:
    for input_count in (8, 32):
        kexp_result, peer = (
            run_in_subprocess(measure_fit, create_kexp_krr, 10_000, input_count),
            measure_peer_krr_fit(input_count),
        )
        result = compare_measurements(f"krr fit, 10,000 × {input_count}", kexp_result, peer, 10)
        is_memory_goal_met = kexp_result.peak_gb <= peer.peak_gb / 4
        yield replace(
            result,
            goal="10×, a quarter of the memory",
            is_goal_met=result.is_goal_met and is_memory_goal_met,
        )


def benchmark_krr_two_inputs() -> Iterator[Comparison]:
    yield compare_measurements(
        "krr fit, 10,000 × 2",
        run_in_subprocess(measure_fit, create_kexp_krr, 10_000, 2),
        measure_peer_krr_fit(2),
        1000,
    )


def _measure_stream(row_count: int, bound: float, chunk_size: int) -> Measurement:
    """Time only the model's calls, and exclude generating the chunks."""
    workload, seconds = make_workload(row_count if row_count <= 10**7 else 100, 2), 0.0
    model = create_kexp_krr(workload).set_params(bounds=[-bound, bound])
    create_kexp_krr(workload).partial_fit(workload.X[:100], workload.y[:100]).predict(
        workload.X_test
    )  # warm-up
    rng = np.random.default_rng(1)
    for offset in range(0, row_count, chunk_size):
        rows = slice(offset, offset + chunk_size)
        X, y = (
            (workload.X[rows], workload.y[rows])
            if len(workload.X) == row_count
            else draw_samples(rng, chunk_size, 2)
        )
        start = time.perf_counter()
        model.partial_fit(X, y)
        seconds += time.perf_counter() - start
    start = time.perf_counter()
    predictions = model.predict(workload.X_test)
    return Measurement(seconds + time.perf_counter() - start, read_peak_gb(), predictions)


def benchmark_krr_ten_million() -> Iterator[Comparison]:
    kexp_result, max_seconds = (
        run_in_subprocess(measure_fit, create_kexp_krr, 10**7, 2),
        measure_peer_krr_fit(8).seconds / 5,
    )
    # No peer fits in memory. The reference is a stream with wider bounds, so different features.
    difference = compute_relative_difference(
        kexp_result.output, run_in_subprocess(_measure_stream, 10**7, 5.0, 10**6).output
    )
    goal = f"under {max_seconds:.2g} s"
    yield Comparison(
        "krr fit, 10⁷ × 2",
        kexp_result,
        None,
        goal,
        kexp_result.seconds < max_seconds,
        difference,
        1e-6,
    )


def benchmark_krr_billion() -> Iterator[Comparison]:
    kexp_result = run_in_subprocess(_measure_stream, 10**9, np.pi, 2 * 10**6)
    X = make_workload(100, 2).X_test
    # With noise 0.1 on this many rows, the model must be this close to the true function.
    difference = compute_relative_difference(kexp_result.output, np.sin(X[:, 0] * np.cos(X[:, 1])))
    max_seconds = 20 * measure_peer_krr_fit(8).seconds
    goal = f"under 0.5 GB and {max_seconds:.3g} s"
    is_goal_met = kexp_result.peak_gb < 0.5 and kexp_result.seconds <= max_seconds
    yield Comparison(
        "krr streamed, 10⁹ × 2", kexp_result, None, goal, is_goal_met, difference, 2e-3
    )


def _measure_kin40k(directory: Path, solver: str) -> Measurement:
    workload = load_kin40k(directory)
    model = create_kexp_krr(workload).set_params(solver=solver)
    return measure_best_time(
        lambda: model.fit(workload.X, workload.y), lambda model: model.predict(workload.X_test)
    )


def benchmark_krr_kin40k(directory: Path) -> Iterator[Comparison]:
    if not (directory / "kin40k.csv.gz").exists():
        print(f"Skipped kin40k: {directory} has no kin40k.csv.gz. Set --kin40k to its directory.")
        return
    # The peer is kexp's in-place Cholesky solver: scikit-learn's copies of K exceed the memory.
    kexp_result = run_in_subprocess(_measure_kin40k, directory, "auto")
    result = compare_measurements(
        "krr fit, kin40k, 36,000 × 8",
        kexp_result,
        run_in_subprocess(_measure_kin40k, directory, "cholesky"),
        30,
    )
    yield replace(
        result, goal="30×, under 2 GB", is_goal_met=result.is_goal_met and kexp_result.peak_gb < 2
    )


def _compare_rff(input_count: int, min_speedup: float) -> Comparison:
    measurements = (
        run_in_subprocess(measure_fit, create_model, 10**5, input_count, True)
        for create_model in (create_kexp_rff, create_peer_rff)
    )
    return compare_measurements(
        f"rff fit, 10⁵ × {input_count}", *measurements, min_speedup, RMSE_TOLERANCE
    )


def benchmark_rff_two_inputs() -> Iterator[Comparison]:
    yield _compare_rff(2, 60)


def benchmark_rff_many_inputs() -> Iterator[Comparison]:
    result, larger = (
        _compare_rff(20, 10),
        run_in_subprocess(measure_fit, create_kexp_rff, 10**6, 20),
    )
    growth = (larger.peak_gb - result.kexp_result.peak_gb) / (9e5 * 21 * 8 / 1e9)
    goal = f"10×; memory grows as the data does ({growth:.2f}× as much, to 10⁶ rows)"
    yield replace(result, goal=goal, is_goal_met=result.is_goal_met and growth < 1.25)


def _measure_kexp_cmac(row_count: int, overlay: str) -> Measurement:
    workload = make_workload(row_count, 2)
    model = kexp.KernelCMAC(levels=LEVELS, width=WIDTH, overlay=overlay, ridge=1, smoothing=1)
    return measure_best_time(
        lambda: model.fit(workload.X, workload.y), lambda model: model.predict(workload.X_test)
    )


def _measure_peer_cmac(row_count: int, overlay: str) -> Measurement:
    workload = make_workload(row_count, 2)
    shifts = np.array(list(product(range(WIDTH), repeat=2)), np.int32)
    shifts = shifts[:: WIDTH + 1] if overlay == "diagonal" else shifts
    overlay_count, side = len(shifts), LEVELS // WIDTH + 1

    def build_features(X):
        low, high = workload.X.min(axis=0), workload.X.max(axis=0)
        quanta = np.clip((X - low) / (high - low) * LEVELS, 0, LEVELS - 1).astype(np.int32)
        cell_rows, cell_columns = ((quanta[:, [j]] + shifts[:, j]) // WIDTH for j in range(2))
        cells = (
            (np.arange(overlay_count, dtype=np.int32) * side + cell_rows) * side + cell_columns
        ).ravel()
        starts = np.arange(0, cells.size + 1, overlay_count, dtype=np.int32)
        return sparse.csr_matrix(
            (np.ones(cells.size), cells, starts), (len(X), overlay_count * side**2)
        )

    def solve(**options):
        # Smoothing is ridge regression on scaled columns and scaled targets.
        A = build_features(workload.X)
        scales = (1 + np.bincount(A.indices, minlength=A.shape[1])) ** -0.5
        A.data *= scales[A.indices]
        ridge = Ridge(1.0, fit_intercept=False, solver="sparse_cg", copy_X=False, **options)
        return (
            scales * ridge.fit(A, (1 + 1 / overlay_count) * (workload.y - workload.y.mean())).coef_
        )

    # The peer is timed at its default tolerance, and its output is compared at tol=1e-11.
    return measure_best_time(
        solve, lambda _: build_features(workload.X_test) @ solve(tol=1e-11) + workload.y.mean()
    )


def _compare_cmac(description: str, row_count: int, overlay: str, min_speedup: float) -> Comparison:
    return compare_measurements(
        description,
        run_in_subprocess(_measure_kexp_cmac, row_count, overlay),
        run_in_subprocess(_measure_peer_cmac, row_count, overlay),
        min_speedup,
    )


def benchmark_cmac_diagonal() -> Iterator[Comparison]:
    yield _compare_cmac("kcmac fit, diagonal, 10⁶ × 2", 10**6, "diagonal", 60)


def benchmark_cmac_full() -> Iterator[Comparison]:
    yield _compare_cmac("kcmac fit, full, 10⁵ × 2", 10**5, "full", 250)


def _create_kexp_search(workload: Workload):
    return create_kexp_krr(workload).set_params(
        sigma="auto", ridge="auto", sigma_grid=workload.sigma * SIGMA_FACTORS, ridge_grid=RIDGES
    )


def _create_grid_search(workload: Workload):
    return GridSearchCV(
        create_peer_krr(workload),
        {"gamma": workload.gamma / SIGMA_FACTORS**2, "alpha": RIDGES},
        cv=5,
    )


def _measure_himalaya() -> Measurement:
    from himalaya.kernel_ridge import KernelRidgeCV

    workload = make_workload(2000, 8)

    def run_search():
        models = [
            KernelRidgeCV(RIDGES, kernel="rbf", kernel_params={"gamma": gamma}, cv=5).fit(
                workload.X, workload.y
            )
            for gamma in workload.gamma / SIGMA_FACTORS**2
        ]
        return max(models, key=lambda model: model.cv_scores_.max())

    return measure_best_time(run_search, workload.compute_test_rmse)


def benchmark_tuning() -> Iterator[Comparison]:
    kexp_result, description = (
        run_in_subprocess(measure_fit, _create_kexp_search, 2000, 8, True),
        "tuning 5 × 20, 2,000 × 8",
    )
    yield compare_measurements(
        f"{description} (himalaya)",
        kexp_result,
        run_in_subprocess(_measure_himalaya),
        60,
        RMSE_TOLERANCE,
    )
    grid_search = run_in_subprocess(measure_fit, _create_grid_search, 2000, 8, True)
    yield compare_measurements(
        f"{description} (GridSearchCV)", kexp_result, grid_search, 150, RMSE_TOLERANCE
    )


def _measure_predict(create_model, input_count: int, compare_rmse: bool) -> Measurement:
    workload = make_workload(3000, input_count, test_row_count=10**5)
    model = create_model(workload).fit(workload.X, workload.y)
    return measure_best_time(
        lambda: model.predict(workload.X_test),
        lambda predictions: np.std(predictions - workload.y_test) if compare_rmse else predictions,
    )


def benchmark_prediction() -> Iterator[Comparison]:
    for input_count in (2, 8):
        measurements = (
            run_in_subprocess(_measure_predict, create_model, input_count, False)
            for create_model in (create_kexp_krr, create_peer_krr)
        )
        yield compare_measurements(
            f"krr predict, 10⁵ × {input_count}, from 3,000 rows", *measurements, 10
        )
    measurements = (
        run_in_subprocess(_measure_predict, create_model, 8, True)
        for create_model in (create_kexp_rff, create_peer_rff)
    )
    yield compare_measurements("rff predict, 10⁵ × 8", *measurements, 10, RMSE_TOLERANCE)
