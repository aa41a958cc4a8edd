import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from kexp import InputError, KernelCMAC
from kexp.features.cmac import OverlayLayout
from kexp.features.quantizer import GridLookup
from kexp.kernels import TriangleKernel
from tests import reference


@pytest.mark.parametrize("solver", ["auto", "cholesky", "cg"])
@pytest.mark.parametrize("smoothing", [0, 0.7])
@pytest.mark.parametrize("overlay", ["diagonal", "full", "random"])
@pytest.mark.parametrize(
    ("row_count", "input_count", "levels"),
    [(40, 1, 30), (50, 2, 12), (400, 2, 9), (60, 3, 8), (30, 5, 40)],
)
def test_predictions_equal_the_published_equations(
    solver, smoothing, overlay, row_count, input_count, levels
):
    X, y, X_test = reference.make_smooth_problem(row_count, row_count, input_count, target_count=2)
    width = 3 if input_count > 3 else 4
    X_test = np.vstack([X_test[:20], X[:20] + 0.05])
    model = KernelCMAC(
        levels=levels,
        width=width,
        overlay=overlay,
        n_overlays=7,
        ridge=0.4,
        smoothing=smoothing,
        solver=solver,
    ).fit(X, y)
    shifts = (
        OverlayLayout(
            model.function_.basis.quantizer, "random", width, 7, model.seed_
        ).build_shifts(0)
        if overlay == "random"
        else reference.build_shifts(overlay, width, input_count)
    )
    A = reference.build_association_matrix(
        np.vstack([X, X_test]), X.min(0), X.max(0), levels, width, shifts
    )
    A = A[:, A[:row_count].any(axis=0)]
    expected = reference.predict_kernel_cmac(
        A[:row_count], y - y.mean(0), A[row_count:], 0.4, smoothing
    ) + y.mean(0)
    assert_allclose(model.predict(X_test), expected, atol=5e-7)


@pytest.mark.parametrize("solver", ["cholesky", "cg"])
@pytest.mark.parametrize("overlay", ["diagonal", "full"])
def test_sample_weights_multiply_the_squared_errors(solver, overlay):
    X, y, _ = reference.make_smooth_problem(0, 200, 2)
    weights = np.random.default_rng(0).uniform(0.1, 5, 200)
    A = reference.build_association_matrix(X, -2, 2, 10, 3, reference.build_shifts(overlay, 3, 2))
    system = A.T * weights @ A + 0.5 * np.diag(1 + 2 * A.sum(axis=0))
    expected = A @ np.linalg.solve(system, A.T @ (weights * y + 0.5 * 2 / A[0].sum() * y))
    model = KernelCMAC(
        levels=10,
        width=3,
        overlay=overlay,
        ridge=0.5,
        smoothing=2,
        bounds=[-2, 2],
        fit_intercept=False,
        solver=solver,
    )
    assert_allclose(model.fit(X, y, weights).predict(X), expected, atol=5e-7)


def create_unit_step_cmac(levels, **settings):
    return KernelCMAC(
        levels=levels, bounds=[0, levels], ridge=1e-8, fit_intercept=False, **settings
    )


@pytest.mark.parametrize(
    ("width", "spacing", "errors"),
    [
        (8, 4, (0, 0, 0)),
        (8, 5, (1 / 7, 1 / 15, 0.00012)),
        (8, 6, (1 / 6, 1 / 14, 0.00012)),
        (12, 8, (1 / 5, 1 / 11, 0.00017)),
    ],
)
@pytest.mark.parametrize("overlay", ["diagonal", "full"])
def test_error_between_evenly_spaced_samples(width, spacing, errors, overlay):
    X, X_interior = np.arange(0.5, 1200, spacing)[:, None], np.arange(550.5, 650)[:, None]
    for smoothing, expected in zip((0, 1, 1000), errors, strict=True):
        model = create_unit_step_cmac(1200, width=width, smoothing=smoothing, overlay=overlay)
        max_error = np.abs(model.fit(X, np.ones(len(X))).predict(X_interior) - 1).max()
        assert max_error == pytest.approx(expected, abs=6e-6)


def test_only_the_full_overlay_learns_a_product():
    X = np.indices((16, 16)).reshape(2, -1).T
    additive, product = (f(np.sin(X[:, 0] / 3), np.cos(X[:, 1] / 2)) for f in (np.add, np.multiply))

    def compute_rmse(overlay, y):
        model = create_unit_step_cmac(16, width=4, smoothing=0, overlay=overlay).fit(X + 0.5, y)
        return np.sqrt(np.mean((model.predict(X + 0.5) - y) ** 2))

    assert compute_rmse("diagonal", product) == pytest.approx(0.0653, abs=5e-5)
    assert (
        max(
            compute_rmse("diagonal", additive),
            compute_rmse("full", additive),
            compute_rmse("full", product),
        )
        < 1e-6
    )


def test_continuous_kernel():
    X, y, X_test = reference.make_smooth_problem(1, 50, 2)
    q, q_test = (np.clip((Z + 2) / 4 * 20, 0, 19) for Z in (X, X_test))
    K, K_test = (np.maximum(6 - np.abs(Z[:, None] - q), 0).prod(axis=2) for Z in (q, q_test))
    model = KernelCMAC(
        levels=20, width=6, ridge=2, quantize=False, bounds=[-2, 2], fit_intercept=False
    )
    assert_allclose(
        model.fit(X, y).predict(X_test),
        reference.predict_from_kernel(K, y, K_test, 2, False),
        atol=1e-9,
    )
    with pytest.raises(InputError, match="has no cells"):
        KernelCMAC(quantize=False, smoothing=1).fit(X, y)


def test_random_overlays_approach_the_full_one():
    X, y, _ = reference.make_smooth_problem(2, 100, 3)

    def fit_and_predict(m, **overlay):
        model = KernelCMAC(levels=16, width=10, smoothing=0, ridge=0.1 * m, **overlay)
        return model.fit(X[:70], y[:70]).predict(X[70:])

    full = fit_and_predict(1000, overlay="full")
    sparse_error, dense_error = (
        np.std(fit_and_predict(m, overlay="random", n_overlays=m) - full) for m in (10, 3000)
    )
    assert dense_error < sparse_error / 8


def test_many_inputs_need_no_cells_unless_smoothed():
    X, y, _ = reference.make_smooth_problem(3, 120, 200)
    y = X[:, 0]
    assert KernelCMAC(smoothing=0).fit(X, y).score(X, y) > 0.5
    assert (
        KernelCMAC(width=64, smoothing=1, ridge=1).fit(X[:, :20], y).chosen_["overlay"] == "random"
    )
    for width in (16, "auto"):
        with pytest.raises(InputError, match=r"GB of memory.*model.overlay=random"):
            KernelCMAC(width=width, smoothing=1, overlay="full").fit(X[:, :20], y)


@pytest.mark.parametrize("smoothing", [0, 1])
@pytest.mark.parametrize(("overlay", "width"), [("full", 8), ("diagonal", 19), ("random", 17)])
def test_dense_data_is_solved_on_the_grid(smoothing, overlay, width):
    X, y, X_test = reference.make_smooth_problem(4, 20_000, 2)
    X[:, 1] += X[:, 0] ** 2 / 2
    settings = {
        "levels": 48,
        "width": width,
        "overlay": overlay,
        "n_overlays": 20,
        "ridge": 20.0,
        "smoothing": smoothing,
    }
    iterative, direct = (KernelCMAC(solver=s, **settings).fit(X, y) for s in ("cg", "cholesky"))
    assert isinstance(iterative.function_.basis, GridLookup)
    assert_allclose(iterative.predict(X_test), direct.predict(X_test), atol=1e-6 * y.std())
    auto = KernelCMAC(**settings).fit(X, y)
    assert (auto.solver_ == "banded cholesky") == (overlay != "full")
    assert_allclose(auto.predict(X_test), direct.predict(X_test), atol=1e-6 * y.std())


@pytest.mark.parametrize("smoothing", [0, 1])
@pytest.mark.parametrize("ridge", [0, 1e-7, 3.0])
@pytest.mark.parametrize("seed", range(3))
def test_in_many_inputs_the_dual_iteration_matches_the_direct_solve(seed, ridge, smoothing):
    X, y, X_test = reference.make_smooth_problem(seed, 300, 6 + 5 * seed, target_count=2)
    weights = np.random.default_rng(seed).uniform(0.1, 5, len(X))
    settings = {"overlay": "diagonal", "width": 60, "ridge": ridge, "smoothing": smoothing}
    iterative, direct = (
        KernelCMAC(solver=s, **settings).fit(X, y, weights) for s in ("cg", "cholesky")
    )
    assert iterative.solver_.startswith("dual cg")
    X_test = np.vstack([X_test, X + 0.05])
    assert_allclose(iterative.predict(X_test), direct.predict(X_test), atol=1e-6 * y.std())


@pytest.mark.parametrize("input_count", [1, 4, 7])
@given(seed=st.integers(0, 2**32 - 1))
def test_the_compiled_kernel_equals_the_formula(input_count, seed):
    A, B = np.split(np.random.default_rng(seed).integers(20, size=(80, input_count)) / 12, [33])
    expected = np.maximum(1 - np.abs(A[:, None] - B), 0).prod(axis=2)
    for compiled in (False, True):
        assert_allclose(
            TriangleKernel(12).compute_tile(A, B, compiled), expected, rtol=0, atol=1e-15
        )
