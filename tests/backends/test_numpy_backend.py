import numpy as np
import pytest
from numpy.testing import assert_allclose

from kexp.backends import compiled, tiles
from kexp.backends.numpy_backend import NUMPY_BACKEND
from kexp.kernels import Matern32Kernel


def test_compiled_functions_match_numpy():
    rng = np.random.default_rng(5)
    values = -rng.exponential(10, 100_000)
    expected = np.exp(np.maximum(values, -100))
    compiled.exp_inplace(values)
    assert_allclose(values, expected, rtol=2e-14)
    assert_allclose(values, expected, rtol=0, atol=3e-16)
    phases, out = rng.normal(size=(100, 999)) * np.geomspace(1e-3, 1e6, 999), np.empty((100, 1998))
    compiled.compute_cos_sin(phases, 1.0, out)
    assert_allclose(out, np.hstack([np.cos(phases), np.sin(phases)]), rtol=0, atol=1e-15)


@pytest.mark.parametrize("is_large", [False, True])
@pytest.mark.parametrize("float32", [False, True])
def test_kernel_products_match_the_matrix(is_large, float32, monkeypatch):
    monkeypatch.setattr(tiles, "MAX_TILE_CACHE_BYTES", 5e5)  # some tiles are recomputed
    rng, kernel = np.random.default_rng(0), Matern32Kernel(2.0)
    X, vectors = rng.normal(size=(700, 3)), rng.normal(size=(2, 700))
    points, expected = kernel.embed_inputs(X), vectors @ kernel(X, X)
    operator = NUMPY_BACKEND.create_kernel_operator(kernel, points, is_large, float32)
    assert_allclose(operator.multiply_float64(vectors), expected, atol=1e-11)
    for _ in range(2):  # the second product reads the cache
        assert_allclose(
            operator.multiply_cached(vectors), expected, atol=1e-5 if float32 else 1e-11
        )
    product = NUMPY_BACKEND.multiply_kernel(kernel, points[:9], points, vectors.T, is_large)
    assert_allclose(product, expected.T[:9], atol=1e-11)


def test_cholesky_and_triangular_solves():
    rng = np.random.default_rng(0)
    Z, rhs = rng.normal(size=(30, 5)), rng.normal(size=(30, 2))
    factor, ridge = NUMPY_BACKEND.factor_cholesky(Z @ Z.T, 0.5)
    matrix = Z @ Z.T + ridge * np.eye(30)
    assert_allclose(matrix @ NUMPY_BACKEND.solve_cholesky(factor, rhs), rhs)
    assert_allclose(np.linalg.cholesky(matrix) @ NUMPY_BACKEND.solve_triangular(factor, rhs), rhs)
    assert NUMPY_BACKEND.try_cholesky(Z @ Z.T, -1.0) is None
