from dataclasses import dataclass, replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.gaussian_process.kernels import RBF, DotProduct, Matern, RationalQuadratic
from sklearn.metrics.pairwise import linear_kernel

from kexp.backends.tiles import compute_kernel_matrix
from kexp.core.errors import InputError
from kexp.features.random_fourier import RandomFourierFeatures
from kexp.kernels import KERNELS, Kernel, SearchRange, TriangleKernel, create_kernel
from kexp.testing import check_kernel

X = np.random.default_rng(0).normal(size=(20, 3))
SIGMA = np.array([0.7, 1.0, 2.0])


@pytest.mark.parametrize(
    "kernel",
    [
        *(create_kernel(name, sigma=1.5) for name in [*KERNELS, "gaussian*periodic+linear"]),
        TriangleKernel(3),
    ],
    ids=repr,
)
@settings(max_examples=10, derandomize=True, database=None, deadline=None)
@given(st.integers(1, 40), st.integers(1, 5), st.sampled_from([0.0, 50.0]))
def test_every_kernel_is_consistent_and_positive_semidefinite(
    kernel, row_count, input_count, offset
):
    inputs = np.random.default_rng(row_count).normal(size=(row_count, input_count)) + offset
    check_kernel(kernel, inputs)


@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("gaussian", RBF(SIGMA)),
        ("laplace", Matern(SIGMA, nu=0.5)),
        ("matern32", Matern(SIGMA, nu=1.5)),
        ("matern52", Matern(SIGMA, nu=2.5)),
        ("polynomial", lambda A, B: (DotProduct() ** 4)(A / SIGMA, B / SIGMA)),
        ("linear", linear_kernel),
        ("rational_quadratic", lambda A, B: RationalQuadratic()(A / SIGMA, B / SIGMA)),
        ("gaussian*laplace+linear", RBF(SIGMA) * Matern(SIGMA, nu=0.5) + DotProduct(0)),
    ],
)
def test_values_match_scikit_learn(name, reference):
    assert_allclose(create_kernel(name, sigma=SIGMA, degree=4.0)(X, X[:7]), reference(X, X[:7]))


@pytest.mark.parametrize("name", KERNELS.list_names(lambda kernel: kernel.is_radial))
@pytest.mark.parametrize(("input_count", "sigma"), [(1, 1.0), (4, 1e-3), (7, 2.0), (10, 0.05)])
def test_compiled_tiles_equal_numpy_tiles(name, input_count, sigma):
    inputs = np.random.default_rng(input_count).normal(size=(70, input_count))
    kernel = create_kernel(name, sigma=sigma).adapt_to_inputs(inputs)
    points = kernel.embed_inputs(inputs)
    actual, expected = (kernel.compute_tile(points, points[:37], flag) for flag in (True, False))
    assert_allclose(actual, expected, rtol=1e-12)


@pytest.mark.parametrize("name", KERNELS.list_names(lambda kernel: kernel.has_spectrum()))
def test_random_features_approximate_the_kernel(name):
    kernel = create_kernel(name, sigma=SIGMA)
    Z = RandomFourierFeatures.from_kernel(kernel, X, 20_000, seed=0).transform(X)
    assert_allclose(Z @ Z.T, kernel(X, X), atol=0.025)


@pytest.mark.parametrize("name", KERNELS.list_names(lambda k: k.is_radial and k.has_gradient()))
def test_the_profile_derivative_matches_finite_differences(name):
    kernel, step = create_kernel(name), 1e-6
    points = kernel.embed_inputs(X)
    derivative = kernel.compute_profile_derivative(points, kernel(X, X))
    upper, lower = (replace(kernel, sigma=np.exp(s))(X, X) for s in (step, -step))
    squared_distances = -2 * kernel.compute_exponents(points, points)
    assert_allclose(derivative * squared_distances, (upper - lower) / (2 * step), atol=1e-8)


def test_kernels_declare_their_parameters():
    assert KERNELS.list_names(lambda kernel: kernel.uses_parameter("degree")) == ["polynomial"]
    assert KERNELS.list_names(lambda kernel: not kernel.has_bandwidth()) == ["linear"]
    for name in KERNELS:
        kernel_class = KERNELS[name]
        ranges, scaled = (kernel_class.compute_search_ranges(scale * X) for scale in (1, 8))
        assert ("sigma" in ranges) == kernel_class.has_bandwidth()
        dimensionless = {"periodic": "sigma", "rational_quadratic": "alpha"}.get(name)
        for key in ranges:
            factor = 1 if key == dimensionless else 8
            assert np.array_equal(scaled[key].reference, factor * ranges[key].reference)


def test_a_subclass_needs_only_call():
    @dataclass(frozen=True)
    class CosineKernel(Kernel):
        period: float = 1.0
        search_ranges = {"period": (0.5, 8.0)}  # noqa: RUF012

        def __call__(self, X, Y):
            return 3 * np.cos((X[:, :1] - Y[:, 0]) / self.period)

    assert_allclose(CosineKernel().compute_diagonal(np.tile(X, (8, 1))), np.full(160, 3.0))
    assert CosineKernel.compute_search_ranges(X) == {"period": SearchRange(2.0, -2.0, 2.0)}
    assert not CosineKernel.has_spectrum()
    with pytest.raises(InputError, match="CosineKernel has no spectrum"):
        RandomFourierFeatures.from_kernel(CosineKernel(), X, 10, seed=0)


@pytest.mark.parametrize(
    ("values", "message"),
    [(np.ones(20), r"shape \(20,\).*expected \(20, 20\)"), (np.full((20, 20), np.nan), "NaN")],
)
def test_invalid_kernel_values_name_the_class(values, message):
    class InvalidKernel(Kernel):
        def __call__(self, X, Y):
            return values

    with pytest.raises(InputError, match=f"InvalidKernel.*{message}"):
        compute_kernel_matrix(InvalidKernel(), X)


def test_an_unknown_name_is_an_error():
    with pytest.raises(InputError, match="Did you mean gaussian"):
        create_kernel("gausian")
