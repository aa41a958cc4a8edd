"""A CMAC's default range excludes far values, and is otherwise the range of the rows."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

from kexp import CMAC, InputError, KernelCMAC
from kexp.features.bounds import compute_inlier_range
from tests.estimators.catalog import parametrize_models

for_every_row_count = pytest.mark.parametrize("row_count", [30, 250, 20_000])
for_every_cmac = parametrize_models({"kcmac": KernelCMAC(), "cmac": CMAC()})


def generate_wave(row_count, seed=0):
    X = np.random.default_rng(seed).uniform(-3, 3, (row_count, 1))
    return X, np.sin(2 * X[:, 0])


@for_every_row_count
@pytest.mark.parametrize(
    "far_values", [[9], [-1e300], [-50, 80], [30, 1e3, 1e6, -1e9], [9999] * 5, [7, 7.5, 8]]
)
def test_far_values_are_excluded(row_count, far_values):
    X = np.random.default_rng(0).uniform(size=(row_count, 2))
    X[: len(far_values), 1] = far_values
    inliers = [X[:, 0], X[len(far_values) :, 1]]
    expected = [[column.min() for column in inliers], [column.max() for column in inliers]]
    assert_array_equal(compute_inlier_range(X), expected)


@for_every_row_count
def test_columns_without_far_values_keep_their_range(row_count):
    rng, index = np.random.default_rng(0), np.arange(row_count)
    uniform = rng.uniform(size=row_count)
    columns = [
        rng.normal(size=row_count),
        rng.exponential(size=row_count),
        np.full(row_count, 3.0),
        index == 0,
        1e6 * (index % 2),
        uniform + 1e4 * (index % 2),
        uniform + 1e4 * (index % 3 == 0),
        np.where(index == 0, 3.5, uniform),
        np.where(index % 10 == 0, 100 + uniform, 0),
    ]
    X = np.column_stack(columns)
    assert_array_equal(compute_inlier_range(X), [X.min(axis=0), X.max(axis=0)])


@pytest.mark.parametrize("period", [2, 40])
def test_a_far_value_in_an_indicator_is_excluded(period):
    X = 1.0 * (np.arange(1000) % period == 1)[:, None]
    X[0] = 1e6
    assert_array_equal(compute_inlier_range(X), [[0], [1]])


@for_every_cmac
def test_far_values_do_not_reduce_accuracy(model):
    X, y = generate_wave(400)
    X[:3, 0] = [1e3, -1e5, 1e7]
    assert clone(model).fit(X, y).score(*generate_wave(200, seed=1)) > 0.95


@for_every_cmac
def test_a_stationary_stream_is_clipped_and_a_drifting_one_is_rejected(model):
    X, y = generate_wave(3000)
    X[::100] = 1e4
    model = clone(model)
    for chunk in np.split(np.arange(3000), 60):
        model.partial_fit(X[chunk], y[chunk])
    assert model.score(*generate_wave(200, seed=1)) > 0.95
    with pytest.raises(InputError, match="not added"):
        for _ in range(30):
            model.partial_fit([[4.0]], [0.0])
