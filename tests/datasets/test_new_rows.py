"""New rows for a saved model."""

import json

import numpy as np
import pytest

from kexp.core.errors import InputError
from kexp.datasets import Preprocessor, load_dataset, load_new_rows

TRAINING = "id,when,kind,size,y\n1,13/01/2024,01,1.5,1\n2,14/01/2024,b,,2\n3,15/01/2024,c,4.5,3\n"


@pytest.fixture
def load_new_text(tmp_path):
    def load_new_text(data, text, overrides=None, **settings):
        (tmp_path / "new.csv").write_text(text)
        stored = json.dumps(data.preprocessor.to_dict(), allow_nan=False)
        preprocessor = Preprocessor.from_dict(json.loads(stored))
        return load_new_rows(tmp_path / "new.csv", preprocessor, settings, overrides)

    return load_new_text


def test_new_rows_are_prepared_as_the_training_rows_were(load_content, load_new_text):
    data = load_content(TRAINING, test=TRAINING, scale=True)
    rows = load_new_text(
        data, "Size;other;kind;when\n1,5;x;01;13/01/2024\n\n?;x;b;14/01/2024\n", skip_rows=9
    )
    assert np.array_equal(rows.X, data.X_train[:2])
    assert rows.inputs["when"].tolist() == ["13/01/2024", "14/01/2024"]


def test_one_new_row_uses_the_training_column_types(load_content, load_new_text):
    data = load_content(TRAINING, test=TRAINING)
    assert load_new_text(data, "when,kind,size\n01/02/1970,01,7\n").X.tolist() == [[31, 1, 0, 0, 7]]
    unseen_rows = load_new_text(data, "when,kind,size\n01/02/1970,z,7\n")
    assert unseen_rows.X.tolist() == [[31, 0, 0, 0, 7]]
    assert unseen_rows.inputs["kind"].tolist() == ["z"]
    assert "no training row had" in unseen_rows.notes[-1]


def test_new_rows_without_a_header_may_omit_the_target(load_content, load_new_text):
    data = load_content("9,1.5,2\n8,2.5,3\n7,3.5,4\n", target=0)
    assert (
        load_new_text(data, "5.5,6\n").X.tolist()
        == load_new_text(data, "0,5.5,6\n").X.tolist()
        == [[5.5, 6]]
    )


def test_new_rows_match_a_generators_columns(load_new_text):
    data = load_dataset({"source": "sinxcosy"}, 0)
    assert load_new_text(data, "junk 1\nx2,x1\n1,2\n", {"skip_rows": 1}).X.tolist() == [[2, 1]]


def test_a_new_series_ends_with_a_forecast(load_content, load_new_text):
    data = load_content("v\n" + "".join(f"{i}\n" for i in range(9)), lags=2)
    rows = load_new_text(data, "v\n10\n20\n30\n", lags=2)
    assert rows.X.tolist() == [[20, 10], [30, 20]]
    assert rows.inputs["newest_line"].tolist() == [3, 4]
    assert load_new_text(data, "v[t-2],v[t-1]\n1,2\n", lags=2).X.tolist() == [[2, 1]]


@pytest.mark.parametrize(
    ("text", "overrides", "message"),
    [
        ("when,size\n2024-01-01,2\n", {}, "lacks the column 'kind'"),
        ("when,kind,size\n2024-01-01,b,big\n", {}, "line 2: 'big' in column 'size'"),
        (TRAINING, {"target": "y"}, "data.target does not apply to new rows"),
        (TRAINING, {"skip_rows": -1}, "data.skip_rows must be"),
    ],
)
def test_invalid_new_rows_are_rejected(load_content, load_new_text, text, overrides, message):
    with pytest.raises(InputError, match=message):
        load_new_text(load_content(TRAINING, test=TRAINING), text, overrides)


def test_new_rows_keep_the_column_that_labels_them(load_content, load_new_text):
    rows = load_new_text(
        load_content("x,y\n1,2\n3,4\n5,7\n"), "x,note,Order ID\n8,a,007\n9,a,003\n"
    )
    assert rows.inputs.to_dict("list") == {"Order ID": ["007", "003"], "x": [8, 9]}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x,z\n1,2\n,\n3,4\n", [1, None, 3]),
        ("x,z\n,\n1,2\n\n3,4\n,\n\n\n", [None, 1, None, 3, None]),
        ("Title\n\nx z\n1 2\n\n3 4\n\nSource: a survey\n", [1, None, 3]),
        ('x\n""\n1\n\n3\n', [None, 1, None, 3]),
    ],
)
def test_output_rows_line_up_with_the_input_rows(load_content, load_new_text, text, expected):
    rows = load_new_text(load_content("x,y\n1,2\n3,4\n5,7\n"), text)
    output = rows.insert_blank_rows(rows.inputs.assign(label=rows.X[:, 0].astype(int)))
    assert output["label"].astype("string").fillna("").tolist() == [str(x or "") for x in expected]
