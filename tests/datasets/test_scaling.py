"""Standardization of the inputs when a dataset is loaded."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kexp.core.errors import InputError
from kexp.estimators.preprocessing import Column, Preprocessor


def standardize_columns(X):
    columns = [Column(str(j)) for j in range(X.shape[1])]
    return Preprocessor.fit(columns, X, True, []).transform(X)


@pytest.mark.parametrize(
    ("factor", "shift"), [(1, 1e9), (1e-12, 0), (1e-15, 1e-12), (1e200, 0), (1e-200, 0)]
)
@settings(max_examples=5, derandomize=True, deadline=None)
@given(seed=st.integers(0, 2**32 - 1), row_count=st.integers(50, 200))
def test_scaling_is_invariant_to_scale_and_offset(factor, shift, seed, row_count):
    X = np.random.default_rng(seed).normal(size=(row_count, 3))
    expected = (X - X.mean(axis=0)) / X.std(axis=0)
    assert standardize_columns(X * factor + shift) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    "values", [[0] * 3, [0.1] * 3, [1e9 + 0.1] * 3, [0.3, 0.1 + 0.2, 0.3], ["NA"] * 3]
)
def test_a_constant_input_is_zero_even_where_test_rows_differ(load_content, values):
    text = "c,x,y\n" + "".join(f"{cell},{i}.5,{i}\n" for i, cell in enumerate([*values, 77]))
    data = load_content(text, scale=True)
    assert [*data.X_train[:, 0], *data.X_test[:, 0]] == [0, 0, 0, 0]


def test_the_minimum_row_count_is_two(load_content):
    data = load_content("x,y\n1,2\n3,4\n", scale=True, task="regression")
    assert (data.X_train.tolist(), data.y_train.tolist(), data.y_test.tolist()) == ([[0]], [2], [4])
    with pytest.raises(InputError, match="leaves 0 to train on"):
        load_content("x,y\n1,2\n")


def test_indicators_stay_unscaled(load_content):
    rows = ["rare,1,0,1", "usual,0,1,2", "usual,,0.25,3", "usual,0,0,4", "usual,0,1,5", "new,1,1,6"]
    data = load_content("\n".join(["kind,flag,share,y", *rows]), scale=True, test_size=0.1)
    assert data.X_train[:, :3].T.tolist() == [[1, 0, 0, 0, 0], [0, 1, 1, 1, 1], [1, 0, 0.25, 0, 0]]
    assert data.X_train[:, 3].std() == pytest.approx(1)
    assert data.X_test[0, :3].tolist() == [0, 0, 1]
