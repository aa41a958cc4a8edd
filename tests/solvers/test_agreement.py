"""Seeded property tests: every solver gives the dense model, inside the data and outside."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from kexp.backends import elementwise, fused, linalg, nufft, numpy_backend, tiles
from kexp.backends.numpy_backend import NUMPY_BACKEND
from kexp.core import memory
from kexp.core.errors import FitError, InputError
from kexp.core.parallel import MAX_SERIAL_FIT_ROWS, limit_to_one_thread
from kexp.core.statistics import subsample_rows
from kexp.core.training_set import TrainingSet
from kexp.costs import create_cost
from kexp.features.random_fourier import RandomFourierFeatures
from kexp.kernels import GaussianKernel, create_kernel
from kexp.solvers import solve_problem
from kexp.solvers.dual import cost_estimate
from kexp.solvers.dual.partial_cholesky import PartialCholesky
from tests import reference


def fit_function(solver, X, y, weights=None, **settings):
    fit_intercept = settings.get("fit_intercept", True)
    space = create_kernel(settings.get("kernel", "gaussian"), **settings)
    space = space.adapt_to_inputs(X, fit_intercept)
    if count := settings.get("frequency_count"):
        space = RandomFourierFeatures.from_kernel(space, subsample_rows(X, 256), count, seed=0)
    cost, data = (
        create_cost(settings.get("cost", "mse")),
        TrainingSet(X, y.reshape(len(X), -1), weights),
    )
    with limit_to_one_thread(len(X) <= MAX_SERIAL_FIT_ROWS):
        problem = cost.build_problem(space, data, settings["ridge"], fit_intercept)
        return solve_problem(problem, solver).function


def assert_matches_dense(solver, X, y, weights, test, settings):
    function = fit_function(solver, X, y, weights, **settings)
    dense_solver = "qr" if "frequency_count" in settings else "cholesky"
    expected = fit_function(dense_solver, X, y, weights, **settings)(test)
    # Every cost is invariant under reversing the rows.
    reversed_weights = None if weights is None else weights[::-1]
    reordered = fit_function(dense_solver, X[::-1], y[::-1], reversed_weights, **settings)(test)
    bound = max(1e-6 * y.std(axis=0).min(), 10 * np.abs(reordered - expected).max())
    assert np.abs(function(test) - expected).max() <= bound
    return function.solver


def make_random_case(seed, input_count, sigmas, n=500, coupled=True, ridges=(-6, 1)):
    rng = np.random.default_rng(seed)
    noise, target_count = rng.choice([0, 0.1, 1]), rng.choice([None, 3])
    X, y, test = reference.make_smooth_problem(seed, n, input_count, noise, target_count)
    if rng.random() < 0.4:  # tight clusters
        X = X[rng.integers(6, size=n)] + 0.05 * X
    costs = ["mse", "mse", "output_variance", "error_variance"] + ["consecutive"] * coupled
    settings = {
        "sigma": np.exp(rng.uniform(*np.log(sigmas), input_count)),
        "ridge": 10 ** rng.uniform(*ridges),
        "cost": str(rng.choice(costs)),
        "fit_intercept": bool(rng.random() < 0.6),
    }
    weighted = settings["cost"] != "consecutive" and rng.random() < 0.5
    return X, y, rng.lognormal(size=n) if weighted else None, np.vstack([test, X[:30]]), settings


@pytest.mark.parametrize("seed", range(24))
def test_fourier(seed):
    input_count = (1, 2, 2, 2, 1, 2, 2, 3)[seed % 8]
    sigmas = {1: (0.03, 10), 2: (0.3, 10), 3: (1.5, 5)}[input_count]
    case = make_random_case(
        seed, input_count, sigmas, coupled=False, ridges=(-9 if input_count < 3 else -3, 1)
    )
    assert assert_matches_dense("fourier", *case) == "fourier"


@pytest.mark.parametrize("seed", range(20))
def test_low_rank(seed):
    *case, settings = make_random_case(100 + seed, 1 + seed % 4, (1, 10), ridges=(-9, 1))
    settings["kernel"] = ("gaussian", "gaussian", "gaussian", "matern52", "polynomial")[seed % 5]
    assert "lowrank" in assert_matches_dense("lowrank", *case, settings)


@pytest.mark.parametrize("seed", range(30))
def test_conjugate_gradients(seed, monkeypatch):
    if seed % 2:  # some tiles are then recomputed
        monkeypatch.setattr(tiles, "MAX_TILE_CACHE_BYTES", 1e6)
    if seed % 3:  # the compiled loops and float32, as for a large job
        monkeypatch.setattr(elementwise, "MIN_COMPILED_VALUES", 0)
    *case, settings = make_random_case(200 + seed, (1, 3, 8, 30)[seed % 4], (0.5, 6), n=700)
    settings["kernel"] = ("gaussian", "laplace", "matern32", "matern52", "gaussian")[seed % 5]
    assert "cg" in assert_matches_dense("cg", *case, settings)


@pytest.mark.parametrize("ridge", [1e-1, 1e-3, 2e-4, 1e-6])
@pytest.mark.parametrize("sigma", [[2.0, 2.0, 2.0], [2.0, 2.0, 0.03], [2.0, 2.0, 0.002]])
def test_fused_products_in_each_precision(sigma, ridge, monkeypatch):
    monkeypatch.setattr(elementwise, "MIN_COMPILED_VALUES", 0)
    X, y, test = reference.make_smooth_problem(0, 1500, 3)
    assert_matches_dense("cg", X, y, None, test, {"sigma": np.array(sigma), "ridge": ridge})


def test_inaccurate_float32_products_fall_back_to_float64(monkeypatch):
    monkeypatch.setattr(elementwise, "MIN_COMPILED_VALUES", 0)
    monkeypatch.setattr(fused.FusedKernelOperator, "multiply_cached", lambda _, vectors: -vectors)
    X, y, test = reference.make_smooth_problem(0, 700, 8)
    assert_matches_dense("cg", X, y, None, test, {"sigma": 2.0, "ridge": 0.1})


@pytest.mark.parametrize("seed", range(20))
def test_a_full_factor_in_float32(seed):
    *case, settings = make_random_case(
        400 + seed, (1, 3, 8, 30)[seed % 4], (0.3, 6), ridges=(-3, 1)
    )
    settings["kernel"] = ("gaussian", "laplace", "matern32", "matern52", "gaussian")[seed % 5]
    assert assert_matches_dense("mixed", *case, settings) == "mixed"


def test_float32_is_rejected_where_it_cannot_converge():
    X, y, _ = reference.make_smooth_problem(0, 600, 3)
    with pytest.raises(FitError, match=r"too small for float32.*model.solver=auto"):
        fit_function("mixed", X, y, sigma=1, ridge=1e-9)


def test_auto_falls_back_where_float32_cannot_be_factored():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2600, 8))
    X[:1100] = 3 + 1e-4 * rng.normal(size=(1100, 8))
    settings = {"sigma": 1.2, "ridge": 3e-10}
    assert_matches_dense("auto", X, np.sin(X[:, 0]), None, X[-50:] / 2, settings)


@pytest.mark.parametrize(("n", "sigma"), [(400, 3), (1000, 4)])
def test_the_low_rank_solver_may_take_every_row(n, sigma):
    X = np.random.default_rng(0).normal(size=(n, 8))
    settings = {"sigma": sigma, "ridge": 0.01}
    assert_matches_dense("lowrank", X, np.sin(X[:, 0]), None, X / 2, settings)


@pytest.mark.parametrize("solver", ["cg", "lowrank"])
@pytest.mark.parametrize("size", [0, 1e-12, 1e-5])
def test_a_kernel_far_below_the_ridge_still_fits_the_intercept(solver, size):
    X, y, test = reference.make_smooth_problem(0, 200, 3)
    settings, weights = {"kernel": "linear", "ridge": 0.1}, np.linspace(1, 9, len(X))
    assert_matches_dense(solver, size * X, y, weights, size * test, settings)


@pytest.mark.parametrize("seed", range(6))
def test_the_taylor_series_starts_the_factor_in_many_inputs(seed, monkeypatch):
    if seed % 2:
        monkeypatch.setattr(elementwise, "MIN_COMPILED_VALUES", 0)
    X, y, test = reference.make_smooth_problem(seed, 900, 14 + seed)
    sigma = np.linalg.norm(X.std(axis=0)) * 1.5
    kernel = GaussianKernel(sigma).adapt_to_inputs(X)
    factor = PartialCholesky(kernel, TrainingSet(X, y[:, None]), 400, NUMPY_BACKEND)
    while factor.rank < 60:
        factor.add_pivots()
    pivot_residual = factor.residual_diagonal.mean()
    factor.try_taylor_series()
    assert factor.residual_diagonal.mean() < pivot_residual / 2
    F = factor.matrix.get_columns(np.arange(len(X)))
    remainder = tiles.compute_kernel_matrix(kernel, X) - F.T @ F
    assert_allclose(remainder.diagonal(), factor.residual_diagonal, atol=1e-12)
    assert np.linalg.eigvalsh(remainder)[0] > -1e-10
    monkeypatch.setattr(cost_estimate, "PIVOT_SECONDS", 0)  # otherwise the rank stays too low
    settings = {"sigma": sigma, "ridge": 1e-3}
    assert_matches_dense("cg", X, y, np.linspace(1, 9, len(X)), test, settings)


@pytest.mark.parametrize("max_rank", [119, 120, 121])
@pytest.mark.parametrize("sigma", [8, 3000])
def test_a_series_that_fills_the_factor_or_is_exact(max_rank, sigma, monkeypatch):
    monkeypatch.setattr(numpy_backend, "MAX_RANK", max_rank)  # 14 inputs have 120 terms
    monkeypatch.setattr(cost_estimate, "PIVOT_SECONDS", 0)
    X, y, test = reference.make_smooth_problem(0, 600, 14)
    assert_matches_dense("cg", X, y, None, test, {"sigma": sigma, "ridge": 1e-4})


@pytest.mark.parametrize("seed", range(16))
@pytest.mark.parametrize("solver", ["nufft", "mixed", "cholesky"])
def test_random_features(seed, solver, monkeypatch):
    if seed % 3 == 0:
        monkeypatch.setattr(elementwise, "MIN_COMPILED_VALUES", 0)
    input_count = (1, 2, 2, 3)[seed % 4] if solver == "nufft" else (1, 2, 5, 20)[seed % 4]
    *case, settings = make_random_case(
        300 + seed, input_count, (0.7, 4), coupled=solver != "nufft", ridges=(-9, 1)
    )
    assert_matches_dense(solver, *case, settings | {"frequency_count": 60})


def test_low_frequencies_need_no_finufft(monkeypatch):
    monkeypatch.setattr(nufft, "_is_installed", lambda: False)
    X, y, test = reference.make_smooth_problem(2, 1000, 2)
    settings = {"sigma": 2, "ridge": 0.1, "frequency_count": 60}
    assert assert_matches_dense("nufft", X, y, None, test, settings) == "nufft"
    with pytest.raises(InputError, match="finufft"):
        fit_function("nufft", X, y, **settings | {"sigma": 0.01})


def test_float32_falls_back_when_it_cannot_be_refined():
    X, y, _ = reference.make_smooth_problem(0, 2000, 2)
    solvers = [
        fit_function("mixed", X, y, sigma=1, ridge=ridge, frequency_count=50).solver
        for ridge in (1, 1e-7, 0)
    ]
    assert [solver.split(",")[0] for solver in solvers] == ["mixed", "cholesky", "qr"]


@pytest.mark.parametrize(
    ("n", "input_count", "settings", "solver"),
    [
        (200, 2, {"sigma": 1}, "cholesky"),
        (3000, 2, {"sigma": 0.4}, "fourier"),
        (3000, 2, {"sigma": 2, "cost": "consecutive"}, "lowrank"),
        (3000, 30, {"sigma": 4, "ridge": 1}, "cg"),
        (2500, 4, {"sigma": 0.5, "ridge": 1e-3}, "mixed"),
        (1500, 2, {"sigma": 0.2, "ridge": 0}, "cholesky"),
    ],
)
def test_auto_selects_the_expected_solver(n, input_count, settings, solver):
    X, y, test = reference.make_smooth_problem(1, n, input_count)
    assert solver in assert_matches_dense("auto", X, y, None, test, {"ridge": 0.1} | settings)


def test_an_unconverged_solve_is_an_error(monkeypatch):
    monkeypatch.setattr(numpy_backend, "MAX_RANK", 5)
    X, y, _ = reference.make_smooth_problem(4, 400, 3)
    with pytest.raises(FitError, match=r"did not converge.*model.ridge"):
        fit_function("cg", X, y, sigma=1.5, ridge=1e-10)


def test_without_finufft_another_solver_is_selected(monkeypatch):
    X, y, test = reference.make_smooth_problem(2, 3000, 1)
    test, settings = np.vstack([test, X]), {"sigma": 0.5, "ridge": 0.1}
    fourier = fit_function("fourier", X, y, **settings)
    expected = fourier(test)
    monkeypatch.setattr(nufft, "_is_installed", lambda: False)
    assert_allclose(fourier(test), expected, atol=1e-10)
    fallback = fit_function("auto", X, y, **settings)
    assert "lowrank" in fallback.solver
    assert_allclose(fallback(test), expected, atol=1e-6)
    with pytest.raises(InputError, match="finufft"):
        fit_function("fourier", X, y, **settings)


def test_a_small_memory_budget_selects_a_matrix_free_solver(monkeypatch):
    X, y, test = reference.make_smooth_problem(3, 1500, 8)
    expected = fit_function("auto", X, y, sigma=2, ridge=0.1)(test)
    monkeypatch.setenv(memory.LIMIT_VARIABLE, "0.04")
    monkeypatch.setenv(memory.WORKERS_VARIABLE, "4")
    function = fit_function("auto", X, y, sigma=2, ridge=0.1)
    assert "cg" in function.solver
    assert_allclose(function(test), expected, atol=1e-6)
    with pytest.raises(InputError, match=r"needs 0.018 GB of memory.*model=rff"):
        fit_function("cholesky", X, y, sigma=2, ridge=0.1)


@pytest.mark.parametrize("ridge", [0.01, 0])
def test_a_large_dense_solve_is_factored_in_panels(ridge, monkeypatch):
    X, y, _ = reference.make_smooth_problem(6, 230, 2, noise=0)
    expected = fit_function("auto", X, y, sigma=1, ridge=ridge)
    monkeypatch.setattr(linalg, "MAX_THREADED_ORDER", 200)
    function = fit_function("auto", X, y, sigma=1, ridge=ridge)
    assert_allclose(function(X), expected(X), atol=1e-7)
    assert function.solver == expected.solver
