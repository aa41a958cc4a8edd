import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from numpy.testing import assert_allclose, assert_array_equal

from kexp.core.grouping import MIN_SPARSE_SUM_LENGTH, group_equal_rows, sum_columns_by_group
from kexp.core.statistics import compute_column_range
from kexp.core.training_set import TrainingSet

QUICK = settings(max_examples=30, derandomize=True, database=None, deadline=None)
MATRICES = arrays(
    float,
    array_shapes(min_dims=2, max_dims=2, max_side=8),
    elements=st.sampled_from([0.0, -0.0, 1.0, -1.0, 1e300]),
)


@QUICK
@given(MATRICES)
def test_rows_share_a_group_exactly_if_they_are_equal(X):
    first_indices, groups = group_equal_rows(X)
    assert_array_equal(groups[:, None] == groups, (X[:, None] == X).all(axis=2))
    assert_array_equal(first_indices, np.unique(groups, return_index=True)[1])


@pytest.mark.parametrize("index_type", [np.int32, np.int64])
@pytest.mark.parametrize("row_count", [100, MIN_SPARSE_SUM_LENGTH])
def test_group_sums_match_masked_sums(row_count, index_type):
    rng = np.random.default_rng(0)
    groups = rng.integers(1, 6, row_count, index_type)
    columns = [np.ones(row_count, np.int32), *rng.normal(size=(row_count, 2)).T]
    expected = [[column[groups == group].sum() for group in range(7)] for column in columns]
    assert_allclose(sum_columns_by_group(groups, columns, 7), expected, atol=1e-10)
    with pytest.raises(ValueError, match=r"negative|>= 0"):
        sum_columns_by_group(-groups, columns, 7)


@QUICK
@given(st.integers(1, 9000), st.integers(1, 5))
def test_the_column_range_matches_numpy(row_count, column_count):
    X = np.random.default_rng(row_count).normal(size=(row_count, column_count))
    assert_array_equal(compute_column_range(X), (X.min(axis=0), X.max(axis=0)))


@QUICK
@given(MATRICES, st.integers(0, 100))
def test_merging_duplicates_changes_the_cost_by_a_constant(X, seed):
    rng = np.random.default_rng(seed)
    data = TrainingSet(X, rng.normal(size=(len(X), 2)), rng.lognormal(size=len(X)))
    merged, inverse = data.merge_duplicates()
    first, second = (
        (data.apply_root(data.targets - predictions[inverse]) ** 2).sum()
        - (merged.apply_root(merged.targets - predictions) ** 2).sum()
        for predictions in rng.normal(size=(2, len(merged), 2))
    )
    assert_allclose(first, second, atol=1e-10)


def test_indexing_selects_weights_and_groups():
    values = np.arange(4.0)
    data = TrainingSet(values[:, None], values[:, None], values + 1, groups=np.array([7, 7, 8, 9]))
    assert_array_equal(data[1:3].weights, [2, 3])
    assert_array_equal(data[1:3].groups, [7, 8])
