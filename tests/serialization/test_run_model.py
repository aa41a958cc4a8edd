"""`kexp.load_model` on a run's model file."""

import doctest
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from kexp.cli.predict import predict
from kexp.core.errors import InputError
from kexp.execution.predict import predict_file
from kexp.serialization import run_model
from kexp.serialization.run_model import load_model, save_model
from tests.fixtures.generate_format_1 import FIXTURE_DIRECTORY, RUNS


def load_fixture(name):
    model, _ = load_model(FIXTURE_DIRECTORY / name / "model.npz")
    frame = pd.read_csv(FIXTURE_DIRECTORY / f"new_{RUNS[name][0]}.csv")
    return model, frame, pd.read_csv(FIXTURE_DIRECTORY / name / "expected.csv")


def assert_matches_columns(actual, expected, prefix):
    columns = expected.filter(like=prefix).squeeze(axis=1)
    if actual.dtype.kind == "f":
        assert_allclose(actual, columns, rtol=1e-6, atol=1e-8)
    else:
        assert_array_equal(actual, columns)


@pytest.fixture
def fit_table(kexp):
    """Run on a table, and return the loaded model and the output of `kexp predict` on it."""

    def fit_table(columns, *overrides):
        pd.DataFrame(columns).to_csv("t.csv", index=False)
        overrides = ("data=file", "data.path=t.csv", "model=mse", "plot=none", *overrides)
        kexp("run", *overrides, "--out", "o").assert_ok()
        predict(Path("o"), Path("t.csv"), [], Path("p.csv"), force=False)
        return load_model("o/model.npz")[0], pd.read_csv("p.csv").y_pred

    return fit_table


@pytest.mark.parametrize("name", RUNS)
def test_a_raw_frame_returns_the_values_of_kexp_predict(name):
    model, frame, expected = load_fixture(name)
    frame = frame.iloc[:, ::-1].assign(unused=[[1]] * len(frame))
    assert_matches_columns(model.predict(frame), expected, "y_pred")
    has_interval = not expected.filter(like="y_lower").empty
    assert hasattr(model, "predict_interval") == has_interval
    if has_interval:
        lower, upper = model.predict_interval(frame)
        assert_matches_columns(lower, expected, "y_lower")
        assert_matches_columns(upper, expected, "y_upper")


@pytest.mark.parametrize("name", ["dated", "series"])
@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: frame.astype({"day": "datetime64[ns]"}),
        lambda frame: frame.assign(day=pd.to_datetime(frame.day).dt.date),
        lambda frame: frame.astype({"day": "datetime64[s]"}).set_index("day"),
        lambda frame: frame.astype("category"),
        lambda frame: frame.astype(object),
        lambda frame: frame.convert_dtypes(),
        lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    ],
)
def test_dtypes_do_not_change_predictions(name, convert):
    model, frame, expected = load_fixture(name)
    assert_matches_columns(model.predict(convert(frame)), expected, "y_pred")


def test_a_row_of_missing_values_gets_a_prediction():
    model, frame, expected = load_fixture("dated")
    predictions = model.predict(frame.reindex([0, -1, 1]))
    assert_allclose(predictions[[0, 2]], expected.y_pred[:2])
    assert_allclose(model.predict(frame.reindex([-1])), predictions[1])


def test_a_series_is_ordered_by_its_times():
    model, frame, expected = load_fixture("series")
    assert_matches_columns(model.predict(frame[::-1]), expected, "y_pred")


@pytest.mark.parametrize(
    "categories",
    [["007", "1.50", "12", ""], ["TRUE", "FALSE", ""], ["None", "Mild", "Severe"], ["EU", "NA"]],
)
def test_categories_that_read_csv_converts_are_recognized(fit_table, categories):
    codes = np.arange(40) % len(categories)
    columns = {"x": np.sin(np.arange(40)), "category": np.take(categories, codes), "y": codes**2}
    model, expected = fit_table(columns, "data.categorical=category", "data.task=regression")
    assert_allclose(model.predict(pd.read_csv("t.csv")), expected, atol=1e-12)
    assert_allclose(
        model.predict(pd.read_csv("t.csv", keep_default_na=False)), expected, atol=1e-12
    )


def test_an_ambiguous_category_is_rejected(fit_table):
    model, _ = fit_table(
        {"category": ["01", "1"] * 10, "y": range(20)}, "data.categorical=category"
    )
    with pytest.raises(InputError, match="dtype=str"):
        model.predict(pd.read_csv("t.csv"))


def test_arrays_are_in_raw_units():
    model, frame, expected = load_fixture("krr")
    for array in (frame.to_numpy(), frame[["a", "b"]].to_numpy().tolist()):
        assert_matches_columns(model.predict(array), expected, "y_pred")
    with pytest.raises(InputError, match="DataFrame with the columns 'a', 'b'"):
        model.predict(np.zeros((3, 5)))
    with pytest.raises(InputError, match="lacks the column 'b'"):
        model.predict(frame[["a"]])
    model, frame, expected = load_fixture("series")
    for array in (frame.level.to_numpy(), expected.filter(like="level[").to_numpy()):
        assert_matches_columns(model.predict(array), expected, "y_pred")


def test_an_array_whose_column_order_is_ambiguous_is_rejected(fit_table):
    values = np.random.default_rng(0).normal(size=(3, 20))
    model, _ = fit_table(dict(zip("aby", values, strict=True)), "data.features=[b,a]")
    with pytest.raises(InputError, match="Pass a DataFrame"):
        model.predict(values[:2].T)


@pytest.mark.parametrize("name", ["dated", "classifier"])
def test_a_loaded_model_retains_its_attributes_and_can_be_saved(name):
    model, frame, expected = load_fixture(name)
    save_model("copy.npz", model, {"note": 1})
    copy, extra = load_model("copy.npz")
    assert extra["note"] == 1
    assert_matches_columns(copy.predict(frame), expected, "y_pred")
    row = pd.read_csv(FIXTURE_DIRECTORY / name / "results.csv").iloc[0]
    assert copy.solver_ == row["solver"]
    assert copy.chosen_["ridge"] == pytest.approx(row["chosen.ridge"])
    assert copy.score(frame, expected.y_pred) == pytest.approx(1)
    assert not hasattr(copy, "fit")


def test_durations_are_read_as_text_or_as_timedeltas(fit_table):
    hours = np.arange(1, 60, 2)
    model, expected = fit_table({"elapsed": [f"{hour}:30:00" for hour in hours], "y": hours})
    frame = pd.read_csv("t.csv")
    assert_allclose(model.predict(frame), expected)
    assert_allclose(model.predict(frame.assign(elapsed=pd.to_timedelta(frame.elapsed))), expected)


def test_damaged_preprocessing_is_reported():
    model, _, _ = load_fixture("krr")
    save_model("copy.npz", model, {"preprocessor": {"columns": [{"nme": "a"}]}})
    with pytest.raises(InputError, match=r"preprocessing in copy\.npz is damaged"):
        load_model("copy.npz")


def test_docstring_examples_run():
    result = doctest.testmod(run_model)
    assert (result.failed, result.attempted > 0) == (0, True)


@pytest.mark.parametrize("is_series", [False, True])
def test_a_model_that_is_saved_again_gives_the_same_output_file(fit_table, is_series):
    u = np.random.default_rng(0).normal(size=60)
    overrides = ("data.exogenous=u", "data.lags=1") if is_series else ()
    model, _ = fit_table({"u": u, "y": u.cumsum() if is_series else u > 0}, *overrides)
    save_model("copy.npz", model)
    pd.DataFrame({"u": u}).to_csv("new.csv", index=False)
    original, copy = (
        pd.concat(predict_file(Path(path), Path("new.csv"), [], print, 3 if is_series else None))
        for path in ("o/model.npz", "copy.npz")
    )
    pd.testing.assert_frame_equal(copy, original)


@pytest.mark.parametrize(
    "labels", [[False, True, True], [0.5, 1.5, 1.5], ["No", "Yes", "yes"], ["b", "a", "a"]]
)
def test_score_and_partial_fit_take_the_labels_of_the_raw_frame(fit_table, labels):
    columns = {"x": [0.5, 3.5, 3.7] * 20, "y": labels * 20}
    model, _ = fit_table(columns, "model=rls")
    frame = pd.read_csv("t.csv")
    assert model.score(frame, frame.y) == 1
    assert model.score(frame[:2], frame.y[:2][::-1]) == 0
    assert model.partial_fit(frame, frame.y).score(frame, frame.y) == 1
    with pytest.raises(InputError, match="other"):
        model.partial_fit(frame[:1], ["other"])
    with pytest.raises(InputError, match="2 missing labels"):
        model.score(frame[:2], [None, "?"])


def test_partial_fit_explains_why_a_loaded_batch_fit_cannot_continue():
    model, frame, expected = load_fixture("mse")
    with pytest.raises(InputError, match="saved after fit"):
        model.partial_fit(frame, expected.y_pred)
    assert_matches_columns(model.predict(frame), expected, "y_pred")
