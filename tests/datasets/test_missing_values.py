"""NA as a category, codes such as -999, and rows that lack some targets."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from kexp.core.errors import InputError
from kexp.datasets import Preprocessor, get_defaults, load_new_rows


def make_csv(**columns):
    row_count = len(next(iter(columns.values())))
    return pd.DataFrame(columns | {"y": columns.get("y", np.arange(row_count) + 0.5)}).to_csv(
        index=False
    )


@pytest.mark.parametrize("na_string", ["NA", "N/A", "null"])
@pytest.mark.parametrize("repeats", [1, 30])  # long columns are dictionary-encoded
@pytest.mark.parametrize("settings", [{}, {"categorical": "region"}])
def test_na_is_a_category_of_a_text_input(load_content, na_string, repeats, settings):
    regions = ["EU", na_string, "AS", "EU", "", "?", na_string, "AS"] * repeats
    numbers = [1, na_string, 3, 2, 2, 2, 2, 2] * repeats
    data = load_content(make_csv(region=regions, x=numbers), **settings)
    assert data.feature_names == ["region=AS", "region=EU", f"region={na_string}", "x"]
    assert data.X_train[:6, :3].argmax(axis=1).tolist() == [1, 2, 0, 1, 1, 1]
    assert data.X_train[1, 3] == pytest.approx(2)


def test_na_is_missing_in_a_target_and_when_listed(load_content):
    text = make_csv(x=["EU", "NA", "EU", "AS", "EU"], y=["a", "b", "NA", "b", "a"])
    assert load_content(text).y_train.tolist() == ["a", "b", "b"]
    assert load_content(text, test=text).y_test.tolist() == ["a", "b", "b", "a"]
    assert load_content(text, missing="NA").feature_names == ["x=AS", "x=EU"]


def test_new_rows_read_na_as_the_stored_column_does(load_content, tmp_path):
    path = tmp_path / "new.csv"
    path.write_text("x\nNA\n")
    current = load_content(make_csv(x=["EU", "AS", "EU", "AS"])).preprocessor
    stored = current.to_dict()
    assert load_new_rows(path, Preprocessor.from_dict(stored), get_defaults("file")).X.tolist() == [
        [0, 0]
    ]
    del stored["columns"][0]["na_is_category"], stored["columns"][0]["bounds"]
    assert load_new_rows(path, Preprocessor.from_dict(stored), get_defaults("file")).X.tolist() == [
        [0, 1]
    ]


@pytest.mark.parametrize(
    ("values", "setting"),
    [
        ([1.5, -999, -2, 3], "-999"),
        ([1.5, -9999, -2, 3], "-9999"),
        ([1.5, -99.9, -2, 3], "-99.9"),
        ([1990, 9999, 2020, 2001], "9999"),
        ([1990, 999, 2020, 2001], "999"),
        ([1, 99, 2, 1], "99"),
        ([60, -1, 90, 75], "-1"),
        ([5, -999, 5, 5], "-999"),
        ([1, -9999, 2, -999], r"\[-9999,-999\]"),
        ([1, -999, 2, 999], r"\[-999,999\]"),
        ([1, 99, 5, 98], r"\[99,98\]"),
        ([*range(100), -999], "-999"),
    ],
)
@pytest.mark.parametrize("name", ["x", "y"])
def test_an_outlying_code_is_rejected(load_content, values, setting, name):
    text = make_csv(**{"x": np.arange(len(values)) + 0.5, name: values})
    with pytest.raises(InputError, match=rf"column '{name}'.*data.missing={setting}\."):
        load_content(text, task="regression")


@pytest.mark.parametrize(
    "values",
    [
        [999] * 4,
        [0, 99, 0, 99],
        [499, 999, 499, 999],
        [-1, 1, 1, -1],
        [-1, 0, 1, 0],
        [-1, 0.5, 1, 0.7],
        [3, 99, 60, 20],
        [999, 1010, 1012, 1015],
        [1, 2, 3, 1000],
        [-999, -2000, 5, 3],
    ],
)
def test_an_ordinary_value_is_accepted(load_content, values):
    assert load_content(make_csv(x=values)).X_train.ravel().tolist() == values[:3]


def test_a_code_can_be_declared_missing_or_real(load_content):
    text = make_csv(a=[1, -999, 3, 2], b=[999, 2, 3, 4])
    with pytest.raises(InputError, match=r"line 2.*'b'.*missing=\[-999,999\].*not_missing=999"):
        load_content(text, missing=-999)
    data = load_content(text, missing=-999, not_missing=999)
    assert data.X_train.tolist() == [[1, 999], [2, 2], [3, 3]]


def test_a_class_label_is_not_a_missing_code(load_content):
    text = make_csv(x=[1, 2, 3, 4], y=[1, 99, 2, 1])
    assert load_content(text, test=text, task="classification").y_test.tolist() == [1, 99, 2, 1]


def test_a_second_file_is_checked_against_the_training_range(load_content, tmp_path):
    train = make_csv(x=[0, 50, 120, 7])
    with pytest.raises(InputError, match=r"test.csv, line 2: -999 in column 'x'"):
        load_content(train, test=make_csv(x=[-999]))
    data = load_content(train, test=make_csv(x=[1, 2, 99]))
    assert data.X_test.ravel().tolist() == [1, 2, 99]

    path = tmp_path / "new.csv"
    path.write_text("x\n-999\n")
    with pytest.raises(InputError, match=r"data\.missing=-999"):
        load_new_rows(path, data.preprocessor, get_defaults("file"))
    without_bounds = [replace(column, bounds=[]) for column in data.preprocessor.columns]
    stored = replace(data.preprocessor, columns=without_bounds)
    assert load_new_rows(path, stored, get_defaults("file")).X.tolist() == [[-999]]


def test_a_row_with_one_of_several_targets_is_retained(load_content):
    text = "x,a,b\n1,1.5,\n2,,\n3,,3.5\n4,4.5,4\n5,NA,5.5\n"
    data = load_content(text, target=["a", "b"])
    np.testing.assert_array_equal(data.y_train, [[1.5, np.nan], [np.nan, 3.5], [4.5, 4]])
    np.testing.assert_array_equal(data.y_test, [[np.nan, 5.5]])
    assert load_content(text, test=text, target=["a", "b"]).X_test.ravel().tolist() == [1, 3, 4, 5]


@pytest.mark.parametrize(("last", "message"), [("", "No row of"), ("7", "No training row")])
def test_a_target_needs_a_training_value(load_content, last, message):
    with pytest.raises(InputError, match=f"{message} .*target 'b'"):
        load_content(f"x,a,b\n1,1,\n2,2,\n3,3,\n4,4,{last}\n", target=["a", "b"])
