import csv
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from kexp.report import tables

FORMULAS = ["=1+1", "+cmd|x", "-2+3", "@SUM(A1)", "\t=1", " =1", "\r=1", "'=quoted already"]
PLAIN_TEXTS = ["-1", "+2.5e-3", "a=b", "it's", "NA", "one\rtwo", "größe"]


def test_formulas_are_escaped_and_round_trip(tmp_path):
    frame = pd.DataFrame({"=name": FORMULAS + PLAIN_TEXTS, "value": -1.5})
    path = tables.write_csv(frame, tmp_path / "t.csv")
    with path.open(newline="", encoding="utf-8") as file:
        cells = [row[0] for row in csv.reader(file)]
    assert cells == [f"'{text}" for text in ["=name", *FORMULAS]] + PLAIN_TEXTS
    assert tables.read_results(path).to_dict("list") == frame.to_dict("list")


def test_floats_and_numeric_looking_job_ids_round_trip(tmp_path):
    values = np.random.default_rng(0).normal(size=200) * 10.0 ** np.arange(-100, 100)
    path = tables.write_csv(pd.DataFrame({"job": "012e45", "rmse": values}), tmp_path / "t.csv")
    results = tables.read_results(path)
    assert results["rmse"].tolist() == values.tolist()
    assert set(results["job"]) == {"012e45"}


def test_a_failed_write_preserves_the_existing_file(tmp_path):
    class Unwritable:
        def __str__(self):
            raise OSError("disk full")

    path = tables.write_csv(pd.DataFrame({"a": [1]}), tmp_path / "t.csv")
    with pytest.raises(OSError, match="disk full"):
        tables.write_csv(pd.DataFrame({"a": [2, Unwritable()]}), path)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text().split() == ["a", "1"]


def test_predictions_preserve_row_order_and_prefix_conflicting_input_names():
    inputs = pd.DataFrame({"y_pred": [7, 8]}, index=[5, 2])
    y = np.array([1.0, 2.0])
    table = tables.build_predictions_table(inputs, ["t"], y, y + 1, (y - 3, y + 3))
    assert table.to_dict("list") == {
        "input.y_pred": [7, 8],
        "y_true": [2, 3],
        "y_pred": [1, 2],
        "y_lower": [-2, -1],
        "y_upper": [4, 5],
    }


def test_several_targets_get_a_column_each():
    table = tables.build_predictions_table(pd.DataFrame({"x": [0]}), ["a", "b"], np.array([[1, 2]]))
    assert table.to_dict("list") == {"x": [0], "y_pred.a": [1], "y_pred.b": [2]}


def test_the_learning_curve_has_test_errors_at_their_updates():
    curve = SimpleNamespace(errors=np.array([[3.0], [2], [1]]), steps=[1, 3], test_errors=[9, 4])
    table = tables.build_learning_curve_table(curve).fillna(-1)
    assert table.to_dict("list") == {
        "update": [1, 2, 3],
        "error": [3, 2, 1],
        "test_error": [9, -1, 4],
    }


@pytest.mark.parametrize("text", ["plain", 'a "b", c\nd', "=1+1"])
def test_arrow_and_pandas_writers_give_equal_tables(text, tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "x, m": rng.normal(size=90) * 10.0 ** rng.integers(-200, 200, 90),
            "gaps": np.where(np.arange(90) % 7, 0.5, np.nan),
            "count": np.arange(90),
            "kind": pd.Categorical([text, None, "é"] * 30),
            "mixed": pd.Series([0.1 + 0.2, "auto", None] * 30, dtype=object),
            "flag": [True, False] * 45,
        }
    )

    def read_back():
        path = tables.write_csv(frame, tmp_path / "table.csv")
        assert path.read_bytes().count(b"\r\n") == 91
        return pd.read_csv(path)

    pandas_table = read_back()
    monkeypatch.setattr(tables, "MIN_ARROW_CELLS", 50)
    monkeypatch.setattr(tables, "BLOCKS_PER_BATCH", 3)
    pd.testing.assert_frame_equal(read_back(), pandas_table, check_exact=True)
