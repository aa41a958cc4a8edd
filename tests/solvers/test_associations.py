"""The structured forms of CMAC's association matrix agree with the explicit one."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from kexp.features.cmac import OverlayLayout
from kexp.features.quantizer import Quantizer
from kexp.solvers.cmac.association import SparseAssociation
from kexp.solvers.cmac.grid import GridAssociation
from kexp.solvers.cmac.summed_area import SummedAreaAssociation


def make_layout(input_count, levels, overlay, width, overlay_count=1):
    """Return the layout, and every point of its grid."""
    quantizer = Quantizer(np.zeros(input_count), np.full(input_count, float(levels)), levels)
    q = np.array(list(product(range(levels), repeat=input_count)), float)
    return OverlayLayout(quantizer, overlay, width, overlay_count, seed=0), q


@pytest.mark.parametrize(("input_count", "levels"), [(1, 40), (2, 13), (3, 6)])
def test_flat_indices_follow_the_quantized_points(input_count, levels):
    quantizer = make_layout(input_count, levels, "diagonal", 1)[0].quantizer
    X = np.random.default_rng(0).uniform(-2, levels + 2, (500, input_count)).round(1)
    expected = np.ravel_multi_index(tuple(quantizer(X).astype(int).T), (levels,) * input_count)
    assert_array_equal(quantizer.compute_flat_indices(X), expected)


@pytest.mark.parametrize(("overlay", "count"), [("diagonal", 1), ("random", 1), ("random", 9)])
@pytest.mark.parametrize("width", [1, 4, 5, 17])
@pytest.mark.parametrize(("input_count", "levels"), [(1, 40), (2, 13), (3, 6)])
def test_summed_areas_give_the_normal_matrix(input_count, levels, width, overlay, count):
    layout, q = make_layout(input_count, levels, overlay, width, count)
    weights = np.random.default_rng(0).uniform(0.1, 2, len(q))
    association = SummedAreaAssociation(layout, q)
    A = association.apply_transpose(np.eye(len(q))).T
    explicit = SparseAssociation(layout, q).matrix.toarray()
    assert sorted(map(tuple, A.T)) == sorted(map(tuple, explicit.T))

    expected = A.T * weights @ A
    multiply = association.build_normal_operator(weights)
    assert_allclose(multiply(np.eye(len(expected))), expected, atol=1e-10)
    bands = association.compute_bands(weights)
    lower = sum(np.diag(band[: len(band) - k], -k) for k, band in enumerate(bands))
    assert_allclose(lower, np.tril(expected), atol=1e-10)


@pytest.mark.parametrize(
    ("input_count", "levels", "width"),
    [(1, 70, 9), (2, 70, 1), (2, 70, 6), (2, 40, 35), (3, 34, 2)],
)
def test_box_filters_give_the_sparse_products(input_count, levels, width):
    layout, q = make_layout(input_count, levels, "full", width)
    rng = np.random.default_rng(0)
    q = q[rng.permutation(len(q))[:500]]
    values = rng.normal(size=(len(q), 2))
    grid, explicit = GridAssociation(layout, q), SparseAssociation(layout, q)
    assert_allclose(
        grid.apply_matrix(grid.apply_transpose(values)),
        explicit.apply_matrix(explicit.apply_transpose(values)),
        atol=1e-9,
    )
