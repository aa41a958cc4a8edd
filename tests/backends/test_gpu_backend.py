"""The operations of the GPU back end, against literal formulas and the NumPy back end."""

from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from kexp.backends.base import get_fused_profile
from kexp.backends.numpy_backend import NUMPY_BACKEND
from kexp.core.training_set import TrainingSet
from kexp.kernels import GaussianKernel, Matern52Kernel, create_kernel
from tests.reference import compute_kernel


@pytest.mark.parametrize("name", ["gaussian", "laplace", "matern32", "matern52"])
@pytest.mark.parametrize(("input_count", "sigma"), [(1, 0.01), (3, 0.5), (17, 4.0)])
def test_fused_products_match_the_formula_on_offset_inputs(gpu_backend, name, input_count, sigma):
    rng = np.random.default_rng(input_count)
    X, vectors = (
        rng.normal(size=(300, input_count)) + 1e6,
        rng.normal(size=(2, 300)) * [[1], [1e60]],
    )
    kernel = create_kernel(name, sigma=sigma).adapt_to_inputs(X)
    assert get_fused_profile(kernel) is not None
    K, scales = compute_kernel(name, X - 1e6, X - 1e6, sigma), np.array([[1], [1e60]])
    operator = gpu_backend.create_kernel_operator(kernel, kernel.embed_inputs(X), True, True)
    assert_allclose(operator.multiply_float64(vectors) / scales, vectors @ K / scales, atol=1e-11)
    assert_allclose(operator.multiply_cached(vectors) / scales, vectors @ K / scales, atol=3e-5)
    matrix = gpu_backend.copy_to_host(gpu_backend.compute_kernel_matrix(kernel, X))
    assert_allclose(matrix, K, rtol=0, atol=1e-12)


def test_many_columns_many_vectors_and_distant_points(gpu_backend):
    rng = np.random.default_rng(0)
    A, B, weights = rng.normal(size=(5, 2)), rng.normal(size=(2300, 2)), rng.normal(size=(2300, 11))
    A[0], kernel = 1e200, Matern52Kernel(1.0).adapt_to_inputs(B)
    product = gpu_backend.multiply_kernel(
        kernel, kernel.embed_inputs(A), kernel.embed_inputs(B), weights, True
    )
    assert_allclose(product, kernel(A, B) @ weights, atol=1e-11)


def test_the_exponential_is_accurate_to_rounding(gpu_backend):
    kernel, X = GaussianKernel(1.0), np.linspace(0, 3, 2000)[:, None]
    points = kernel.embed_inputs(X)
    tile = gpu_backend.compute_kernel_tile(kernel, points[:1], points)
    assert_allclose(tile[0], np.exp(-(X[:, 0] ** 2) / 2), rtol=4e-15)


def test_a_subclass_does_not_inherit_the_fused_profile(gpu_backend):
    @dataclass(frozen=True)
    class CauchyKernel(GaussianKernel):
        def compute_profile(self, exponents, compiled=False):
            return 1 / (1 - exponents)

    kernel, X = CauchyKernel(), np.random.default_rng(0).normal(size=(400, 2))
    points = kernel.embed_inputs(X)
    assert_allclose(gpu_backend.compute_kernel_tile(kernel, points, points), kernel(X, X))


def test_cos_and_sin_match_numpy(gpu_backend):
    rng = np.random.default_rng(0)
    X, frequencies = rng.normal(size=(70, 1)), rng.normal(size=(1, 33)) * np.geomspace(1, 1e9, 33)
    features = gpu_backend.copy_to_host(gpu_backend.compute_cos_sin(X, frequencies, 0.1))
    expected = 0.1 * np.hstack([np.cos(X @ frequencies), np.sin(X @ frequencies)])
    assert_allclose(features, expected, rtol=0, atol=1e-16)


@pytest.mark.parametrize("seed", range(3))
def test_both_back_ends_select_the_same_centers(gpu_backend, seed):
    points = np.random.default_rng(seed).normal(size=(3000, 1 + 3 * seed))
    assert_array_equal(
        gpu_backend.sample_spread_points(points, 150, seed),
        NUMPY_BACKEND.sample_spread_points(points, 150, seed),
    )


def test_structured_products_match_plain_ones(gpu_backend, monkeypatch):
    monkeypatch.setattr("kexp.backends.gpu.dense.PANEL_COLUMNS", 8)
    rng, backend = np.random.default_rng(0), gpu_backend
    Z, upper = rng.normal(size=(40, 21)), np.triu(rng.normal(size=(21, 21)))
    tensor = backend.copy_to_device(Z)
    assert_allclose(backend.copy_to_host(backend.compute_gram(tensor)), Z.T @ Z)
    product = backend.multiply_triangular(tensor, backend.copy_to_device(upper))
    assert_allclose(backend.copy_to_host(product), Z @ upper)
    full = rng.normal(size=(37, 40))
    for root in (full, sparse.csr_array(full), sparse.csr_array(np.triu(np.tril(full, 3), -2))):
        assert_allclose(backend.copy_to_host(backend.multiply_sparse(root, tensor)), root @ Z)


def test_center_operators_match_the_matrix(gpu_backend):
    rng = np.random.default_rng(0)
    data = TrainingSet(rng.normal(size=(400, 3)), rng.normal(size=(400, 2)), rng.random(400))
    kernel, weights, offset = GaussianKernel(2.0), rng.normal(size=(30, 2)), np.array([1.0, -2.0])
    K = kernel(data.X, data.X[:30])
    errors = data.weights[:, None] * (data.targets - offset - K @ weights)
    for backend in (gpu_backend, NUMPY_BACKEND):
        operator = backend.create_center_operator(kernel, data.X[:30], data)
        assert_allclose(operator.sum_errors(weights, offset, 1.0), [*K.T @ errors, errors.sum(0)])
        expected = ((K @ weights + offset) ** 2).sum(1)
        assert_allclose(operator.compute_squared_norms(weights, offset), expected)


def test_a_locked_device_is_skipped_until_it_is_released(gpu, tmp_path):
    paths = [tmp_path / "0.lock", tmp_path / "1.lock"]
    with gpu.session.lock_any_file(paths) as first, gpu.session.lock_any_file(paths) as second:
        assert (first, second) == (0, 1)
    with gpu.session.lock_any_file(paths) as index:
        assert index == 0


@pytest.mark.parametrize("sigma", [0.1, 1.5])
def test_the_inverse_factor_whitens_centers_that_span_the_others(gpu_backend, sigma, monkeypatch):
    monkeypatch.setattr("kexp.backends.gpu.dense.PANEL_COLUMNS", 32)
    kernel, X = GaussianKernel(sigma), np.random.default_rng(0).normal(size=(120, 2))
    indices, inverse = gpu_backend.invert_pivoted_factor(kernel, kernel.embed_inputs(X), 1e-8)
    features = kernel(X, X[indices]) @ gpu_backend.copy_to_host(inverse)
    assert (len(indices) == len(X)) == (sigma == 0.1)
    assert_allclose(features @ features.T, kernel(X, X), rtol=0, atol=1e-8)
