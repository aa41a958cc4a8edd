"""Both transforms of the `nufft` solver give the sums of the explicit features."""

import numpy as np
import pytest
from numpy.polynomial.chebyshev import chebvander
from numpy.testing import assert_allclose
from scipy.special import jv

from kexp.backends import chebyshev
from kexp.core.training_set import TrainingSet
from kexp.features.random_fourier import RandomFourierFeatures
from kexp.solvers.primal import nufft, tiled_grid

DISTRIBUTIONS = {
    "uniform": lambda X: X,
    "skewed": lambda X: X**4,
    "clustered": lambda X: np.vstack([X[:3], 0.3 + X[3:] / 1000]),
    "binary": np.sign,
    "offset": lambda X: X + 1e6,
    "one constant input": lambda X: X * (np.arange(X.shape[1]) > 0) + 2,
}


@pytest.mark.parametrize("count", [2, 3, 18, 65])
def test_the_polynomials_match_numpy(count):
    x = np.linspace(-1, 1, 41)
    assert_allclose(
        chebyshev.evaluate_polynomials(x, count), chebvander(x, count - 1).T, atol=1e-12
    )


@pytest.mark.parametrize("frequency", [0, 1e-9, 0.3, 2, 17.5, 200])
def test_the_counted_nodes_interpolate_a_wave(frequency):
    count, x = chebyshev.count_nodes(frequency), np.linspace(-1, 1, 201)
    values = np.exp(1j * frequency * chebyshev.compute_nodes(count))
    interpolated = values @ chebyshev.build_interpolation_matrix(count, x)
    assert count % 2 == 0 and jv(count, frequency) < 2e-15
    assert_allclose(interpolated, np.exp(1j * frequency * x), atol=5e-15 * (1 + frequency))


@pytest.mark.parametrize("transform", ["quadrature", "tiled quadrature", "finufft"])
@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
@pytest.mark.parametrize(
    ("input_count", "scale", "frequency_count"),
    [(1, 20, 70), (2, 4, 70), (2, 0.01, 30), (2, 3, 1), (3, 1, 30)],
)
def test_the_sums_match_the_features(
    input_count, scale, frequency_count, distribution, transform, monkeypatch
):
    seconds = np.inf if transform == "finufft" else 0.0
    monkeypatch.setattr(nufft, "estimate_quadrature_seconds", lambda *_: seconds)
    if transform == "tiled quadrature":
        monkeypatch.setattr(tiled_grid, "MIN_TILE_ROWS", 10)
        monkeypatch.setattr(tiled_grid, "CHUNK_ROWS", 300)
        monkeypatch.setattr(tiled_grid, "BLOCK_VALUES", 4000)
    rng = np.random.default_rng(input_count)
    X = DISTRIBUTIONS[distribution](rng.uniform(-1, 1, (400, input_count)))
    weights = rng.uniform(0.1, 2, len(X)) if frequency_count != 30 else None
    data = TrainingSet(X, rng.normal(size=(len(X), 2)), weights)
    frequencies = scale * rng.normal(size=(input_count, frequency_count))
    feature_map = RandomFourierFeatures(frequencies, np.median(X, axis=0))

    equations = nufft.compute_nufft_equations(feature_map, data)

    Z, C = data.apply_root(feature_map.transform(X)), data.build_rhs()
    tolerance = 1e-13 * data.total_weight
    assert_allclose(equations.gram, Z.T @ Z, rtol=0, atol=tolerance / frequency_count)
    assert_allclose(equations.rhs, Z.T @ C, rtol=0, atol=tolerance / frequency_count**0.5)
    assert_allclose(equations.totals, C[:, 0] @ C, rtol=0, atol=tolerance)
