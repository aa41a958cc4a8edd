import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import preprocessing

from kexp.backends import elementwise
from kexp.features.cmac import OverlayLayout, build_association_matrix
from kexp.features.kernel_basis import select_centers
from kexp.features.nystrom import NystromFeatures
from kexp.features.polynomial import PolynomialFeatures
from kexp.features.quantizer import Quantizer
from kexp.kernels import GaussianKernel, TriangleKernel

X = np.random.default_rng(0).normal(size=(60, 3))


@pytest.mark.parametrize("degree", [1, 2, 4])
def test_polynomials_expand_to_scikit_learns_monomials(degree):
    feature_map = PolynomialFeatures(X[0], degree)
    weights = np.random.default_rng(1).normal(size=(feature_map.feature_count, 2))
    coefficients, intercept = feature_map.expand_about_zero(weights, np.zeros(2))
    monomials = preprocessing.PolynomialFeatures(degree, include_bias=False).fit_transform(X)
    assert_allclose(
        feature_map.evaluate(X, weights), monomials @ coefficients + intercept, 0, 1e-10
    )


def test_nystrom_features_reproduce_the_kernel_at_their_centers():
    kernel = GaussianKernel()
    centers = select_centers(kernel, X, 15, seed=0)
    feature_map = NystromFeatures.from_centers(kernel, centers)
    weights = feature_map.transform(centers).T
    assert_allclose(feature_map.transform(X) @ weights, kernel(X, centers), atol=1e-10)
    function = feature_map.build_function(weights, np.zeros(15), "test")
    assert_allclose(function(X), kernel(X, centers), atol=1e-10)


@pytest.mark.parametrize(("row_count", "input_count"), [(100, 1), (512, 3), (1500, 7)])
def test_compiled_sampling_selects_scikit_learns_centers(monkeypatch, row_count, input_count):
    inputs = np.random.default_rng(row_count).standard_t(3, (row_count, input_count))
    expected = select_centers(GaussianKernel(), inputs, 80, seed=3)
    monkeypatch.setattr(elementwise, "MIN_COMPILED_VALUES", 0)
    assert_array_equal(select_centers(GaussianKernel(), inputs, 80, seed=3), expected)


def test_a_full_overlay_has_the_triangle_kernel():
    quantizer = Quantizer.from_inputs(X, None, levels=10)
    layout, q = OverlayLayout(quantizer, "full", 4, 0, seed=0), quantizer(X)
    A = build_association_matrix(q, layout.width, layout.build_shifts(len(q)))[0].toarray()
    assert_allclose(A @ A.T / layout.overlay_count, TriangleKernel(4)(q, q))
