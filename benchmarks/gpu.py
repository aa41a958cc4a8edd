"""Rows 22 to 25, on one GPU. Times run from NumPy arrays to NumPy arrays, after a warm-up."""

import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from importlib.util import find_spec

import numpy as np
lazy import torch

import kexp
from benchmarks.measure import (
    Comparison,
    Measurement,
    compare_measurements,
    compute_relative_difference,
    measure_best_time,
)
from benchmarks.workloads import Workload, make_workload
from kexp.backends.devices import run_on_device
from kexp.kernels import GaussianKernel
lazy from benchmarks.peers import gpu as peers

INPUT_COUNT, CENTER_COUNT = 8, 20_000
PRODUCT_ROWS, MEDIUM_ROWS, LARGE_ROWS, NYSTROM_ROWS = 10**6, 10**5, 10**6, 10**7
CHECKED_ROWS = 4096
MIN_SPEEDUP = 2
PEER_TIME_LIMIT_SECONDS = 45  # GPyTorch stops after this long, or after several of kexp's fits
SAME_ERROR_RATIO = 1.01


def copy_to_gpu(array, dtype=np.float64):
    return torch.from_numpy(array.astype(dtype, copy=False)).cuda()


def measure_on_gpu(function, get_output=lambda result: result) -> Measurement:
    """`function` returns host arrays, which synchronizes the device. The peak is GPU memory."""
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    measurement = measure_best_time(function, get_output)
    return replace(measurement, peak_gb=torch.cuda.max_memory_allocated() / 1e9)


def predict_in_float64(workload: Workload, X, centers, weights):
    """A reference in plain PyTorch, which shares no code with kexp."""
    B, weights = copy_to_gpu(centers / workload.sigma), copy_to_gpu(weights)
    parts = copy_to_gpu(X / workload.sigma).split(256)
    return torch.cat([peers.compute_gaussian(A, B) @ weights for A in parts]).cpu().numpy()


def benchmark_product() -> Iterator[Comparison]:
    print(f"GPU: {torch.cuda.get_device_name()}", file=sys.stderr)
    workload = make_workload(PRODUCT_ROWS, INPUT_COUNT)
    X, vector = workload.X, workload.y
    kernel = GaussianKernel(workload.sigma).adapt_to_inputs(X)
    expected = predict_in_float64(workload, X[:CHECKED_ROWS], X, vector)

    def measure_product(backend, float32):
        operator = backend.create_kernel_operator(kernel, kernel.embed_inputs(X), True, float32)
        return measure_on_gpu(lambda: operator.multiply_cached(vector[None])[0])

    def multiply_with_peer(Z, dtype):
        return peers.multiply_gaussian(Z, Z, copy_to_gpu(vector, dtype)).cpu().numpy()

    for dtype, max_difference in ((np.float32, 1e-4), (np.float64, 1e-11)):
        ours = run_on_device(partial(measure_product, float32=dtype is np.float32), "cuda", True)
        Z = copy_to_gpu(X / workload.sigma, dtype)
        multiply_with_peer(Z, dtype)
        peer = measure_on_gpu(partial(multiply_with_peer, Z, dtype))
        description = f"product, n = {len(X):,}, {dtype.__name__}; {peers.PRODUCT_NAME}"
        yield replace(
            compare_measurements(description, ours, peer, MIN_SPEEDUP, max_difference),
            difference=compute_relative_difference(ours.output[:CHECKED_ROWS], expected),
        )


def measure_fit(model, workload: Workload) -> Measurement:
    model.set_params(sigma=workload.sigma, ridge=workload.ridge, fit_intercept=False, device="cuda")
    model.fit(workload.X[:MEDIUM_ROWS], workload.y[:MEDIUM_ROWS])
    fit = partial(model.fit, workload.X, workload.y)
    return measure_on_gpu(fit, lambda fitted: fitted.predict(workload.X_test))


def measure_peer_solve(solve, workload: Workload) -> Measurement:
    def solve_rows():
        Z, y = copy_to_gpu(workload.X / workload.sigma), copy_to_gpu(workload.y)
        return solve(Z, y, workload.ridge).cpu().numpy()

    predict = partial(predict_in_float64, workload, workload.X_test, workload.X)
    return measure_on_gpu(solve_rows, predict)


def compare_with_gpytorch(workload: Workload, ours: Measurement, error: float) -> Comparison:
    """GPyTorch may stop short of the answer, and the ratio is then a lower bound."""
    description = f"`krr`, n = {len(workload.X):,}; GPyTorch"
    if find_spec("gpytorch") is None:
        return Comparison(f"{description} is not installed", ours, None, "2×", False, error, 1e-6)
    Z, y = copy_to_gpu(workload.X / workload.sigma), copy_to_gpu(workload.y)
    peers.multiply_gaussian(Z[:1000], Z, y)
    product_seconds = measure_on_gpu(lambda: peers.multiply_gaussian(Z, Z, y).cpu()).seconds
    time_limit = min(max(PEER_TIME_LIMIT_SECONDS, 2.2 * ours.seconds), 40 * ours.seconds)
    solve = partial(peers.solve_with_gpytorch, max_iterations=int(time_limit / product_seconds) + 1)
    peer = measure_peer_solve(solve, workload)
    peer_error = compute_relative_difference(peer.output, ours.output)
    description += f" on {peers.PRODUCT_NAME}, stopped at error {peer_error:.0e}"
    return replace(compare_measurements(description, ours, peer, MIN_SPEEDUP), difference=error)


def benchmark_medium_krr() -> Iterator[Comparison]:
    workload = make_workload(MEDIUM_ROWS, INPUT_COUNT)
    ours = measure_fit(kexp.KernelRidge(), workload)
    dense = measure_peer_solve(peers.solve_dense, workload)
    description = f"`krr`, n = {MEDIUM_ROWS:,}; a dense Cholesky solve"
    yield (comparison := compare_measurements(description, ours, dense, MIN_SPEEDUP))
    yield compare_with_gpytorch(workload, ours, comparison.difference)


def benchmark_large_krr() -> Iterator[Comparison]:
    """No dense solve fits, so the error is the bound ‖residual‖/(2√ridge), from sampled rows."""
    workload, model = make_workload(LARGE_ROWS, INPUT_COUNT), kexp.KernelRidge()
    ours = measure_fit(model, workload)
    weights, rows = model.function_.weights[:, 0], slice(None, None, LARGE_ROWS // CHECKED_ROWS)
    residuals = workload.y[rows] - workload.ridge * weights[rows]
    residuals -= predict_in_float64(workload, workload.X[rows], workload.X, weights)
    bound = (np.mean(residuals**2) * LARGE_ROWS / 4 / workload.ridge) ** 0.5 / workload.y.std()
    comparison = compare_with_gpytorch(workload, ours, bound)
    is_goal_met = comparison.is_goal_met and ours.seconds < 60
    yield replace(comparison, goal="2×, under 60 s", is_goal_met=is_goal_met)


def benchmark_nystrom() -> Iterator[Comparison]:
    """The peer draws other centers, so the gap is the excess of kexp's test RMSE over its own."""
    workload = make_workload(NYSTROM_ROWS, INPUT_COUNT, test_row_count=100_000)
    ours = measure_fit(kexp.Nystrom(n_centers=CENTER_COUNT), workload)

    def fit_peer(dtype, rows=slice(None)):
        Z = copy_to_gpu(workload.X[rows], dtype) / workload.sigma
        fitted = peers.fit_falkon(
            Z, copy_to_gpu(workload.y[rows], dtype), workload.ridge, CENTER_COUNT
        )
        centers, weights = (tensor.double().cpu().numpy() for tensor in fitted)
        return centers * workload.sigma, weights

    def compute_rmse(predictions):
        return float(np.sqrt(np.mean((predictions - workload.y_test) ** 2)))

    for dtype in (np.float32, np.float64):
        fit_peer(dtype, slice(MEDIUM_ROWS))
        peer = measure_on_gpu(
            partial(fit_peer, dtype),
            lambda fitted: predict_in_float64(workload, workload.X_test, *fitted),
        )
        our_rmse, peer_rmse = compute_rmse(ours.output), compute_rmse(peer.output)
        description = (
            f"`nystrom`, n = {NYSTROM_ROWS:,}; Falkon's algorithm on {peers.PRODUCT_NAME}, "
            f"{dtype.__name__}; RMSE {our_rmse:.4f} against {peer_rmse:.4f}"
        )
        yield replace(
            compare_measurements(description, ours, peer, MIN_SPEEDUP, SAME_ERROR_RATIO - 1),
            difference=max(our_rmse / peer_rmse - 1, 0.0),
        )
