import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from kexp.backends import elementwise, fused, tiles
from kexp.backends.numpy_backend import NUMPY_BACKEND
from kexp.features import kernel_basis
from kexp.kernels import GaussianKernel, LaplaceKernel, Matern32Kernel, Matern52Kernel

PROFILES = {
    GaussianKernel: lambda r: np.exp(-(r**2) / 2),
    LaplaceKernel: lambda r: np.exp(-r),
    Matern32Kernel: lambda r: (1 + 3**0.5 * r) * np.exp(-(3**0.5) * r),
    Matern52Kernel: lambda r: (1 + 5**0.5 * r + 5 * r**2 / 3) * np.exp(-(5**0.5) * r),
}


def create_operator(kernel, X):
    operator = NUMPY_BACKEND.create_kernel_operator(kernel, kernel.embed_inputs(X), True, True)
    assert isinstance(operator, fused.FusedKernelOperator)
    return operator


@pytest.mark.parametrize("kernel_class", PROFILES)
@pytest.mark.parametrize(
    ("row_count", "input_count", "sigma"),
    [(1, 1, 1.0), (128, 2, 1.0), (129, 12, 3.0), (701, 5, 1.5), (701, 2, 0.2), (701, 1, 0.001)],
)
def test_products_match_the_literal_matrix(kernel_class, row_count, input_count, sigma):
    rng, kernel = np.random.default_rng(0), kernel_class(sigma)
    X, test = rng.normal(size=(row_count, input_count)), rng.normal(size=(70, input_count))
    vectors = rng.normal(size=(3, row_count))
    expected = vectors @ PROFILES[kernel_class](cdist(X, X) / sigma)
    operator = create_operator(kernel, X)
    assert_allclose(operator.multiply_float64(vectors), expected, rtol=0, atol=1e-11)
    assert_allclose(operator.multiply_cached(vectors), expected, rtol=0, atol=5e-5)
    points = kernel.embed_inputs(test), kernel.embed_inputs(X)
    product = NUMPY_BACKEND.multiply_kernel(kernel, *points, vectors.T, True)
    expected = PROFILES[kernel_class](cdist(test, X) / sigma) @ vectors.T
    assert_allclose(product, expected, rtol=0, atol=1e-11)


@pytest.mark.parametrize("kernel_class", PROFILES)
@pytest.mark.parametrize("distant_value", [0.0, 300.0, 1e200])
def test_predictions_match_the_literal_matrix(kernel_class, distant_value, monkeypatch):
    monkeypatch.setattr(elementwise, "MIN_COMPILED_VALUES", 0)
    monkeypatch.setattr(kernel_basis, "FUSED_BLOCK_ROWS", 200)
    rng = np.random.default_rng(0)
    centers, X, weights = (rng.normal(size=shape) for shape in [(91, 20), (701, 20), (91, 2)])
    weights[:, 1], X[5, 3] = 0, distant_value
    basis = kernel_basis.KernelBasis(kernel_class(3.0), centers)
    expected = PROFILES[kernel_class](np.minimum(cdist(X, centers), 1e4) / 3) @ weights
    assert_allclose(basis.evaluate(X, weights), expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize("kernel_class", PROFILES)
def test_distances_within_a_distant_cluster_are_exact(kernel_class):
    X, kernel = np.random.default_rng(0).normal(size=(100, 3)), kernel_class(1.0)
    X[:40, 0] += 1e8
    expected = PROFILES[kernel_class](cdist(X, X))
    assert_allclose(create_operator(kernel, X).multiply_float64(np.eye(100)), expected, 0, 1e-14)


@pytest.mark.parametrize("kernel_class", PROFILES)
def test_single_values_are_accurate_to_rounding(kernel_class):
    X = np.linspace(0, 9, 500)[:, None]
    operator, expected = create_operator(kernel_class(1.0), X), PROFILES[kernel_class](X.T)
    assert_allclose(operator.multiply_float64(np.eye(1, 500)), expected, rtol=0, atol=1e-15)
    assert_allclose(operator.multiply_cached(np.eye(1, 500)), expected, rtol=0, atol=4e-7)


@pytest.mark.parametrize("scale", [0.0, 1e-80, 1e80])
def test_vectors_may_be_outside_the_range_of_float32(scale):
    rng = np.random.default_rng(0)
    X, vector = rng.normal(size=(300, 3)), rng.uniform(size=300)
    vectors = np.array([scale * vector, vector])
    expected = vectors @ PROFILES[GaussianKernel](cdist(X, X))
    product = create_operator(GaussianKernel(1.0), X).multiply_cached(vectors)
    assert_allclose(product, expected, rtol=1e-5)


@pytest.mark.parametrize("kernel_class", PROFILES)
def test_a_far_outlier_does_not_overflow(kernel_class):
    X = np.array([[0.0], [1e300], [-1e300]])
    product = create_operator(kernel_class(1.0), X).multiply_cached(np.eye(3))
    assert_allclose(product, np.eye(3), atol=1e-15)


@pytest.mark.parametrize("kernel_class", PROFILES)
def test_a_narrow_input_gives_a_cheap_band(kernel_class):
    rng, kernel = np.random.default_rng(0), kernel_class(np.array([1.0, 0.002]))
    X, vectors = rng.normal(size=(2000, 2)), rng.normal(size=(1, 2000))
    expected = vectors @ PROFILES[kernel_class](cdist(X / kernel.sigma, X / kernel.sigma))
    assert_allclose(create_operator(kernel, X).multiply_float64(vectors), expected, atol=1e-11)
    band_cost, dense_cost = (
        fused.estimate_product_seconds(kernel.fused_profile, k.embed_inputs(X), False)
        for k in (kernel, kernel_class(1.0))
    )
    assert band_cost < dense_cost / 2
    assert PROFILES[kernel_class](fused.CUTOFF_DISTANCES[kernel.fused_profile]) < 1e-20


def test_a_subclass_keeps_its_own_profile():
    class CauchyKernel(GaussianKernel):
        def compute_profile(self, exponents, compiled=False):
            return 1 / (1 - 2 * exponents)

    kernel, X = CauchyKernel(1.0), np.random.default_rng(0).normal(size=(50, 2))
    operator = NUMPY_BACKEND.create_kernel_operator(kernel, kernel.embed_inputs(X), True, False)
    assert_allclose(operator.multiply_cached(np.eye(50)), 1 / (1 + cdist(X, X) ** 2))


def test_many_inputs_use_tiles_only_if_the_cache_holds_them(monkeypatch):
    kernel = GaussianKernel(1.0)
    points = kernel.embed_inputs(np.zeros((1000, fused.MAX_INPUTS + 1)))
    assert fused.select_profile(kernel, points) is None
    monkeypatch.setattr(tiles, "MAX_TILE_CACHE_BYTES", 1e5)
    assert fused.select_profile(kernel, points) is kernel.fused_profile
