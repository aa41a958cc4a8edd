"""The choice between levels and differences, and the last-value baseline."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

from kexp import load_model
from kexp.execution.job import execute_job
from tests.harness import read_csv

TIMES = np.arange(240)
SERIES = ["data=file", "data.path=series.csv"]


def generate_noise(seed=0):
    return np.random.default_rng(seed).normal(size=len(TIMES))


def generate_logistic_map():
    values = [0.3]
    for _ in TIMES[1:]:
        values.append(3.9 * values[-1] * (1 - values[-1]))
    return np.array(values)


TRENDING = {
    "linear": 0.5 * TIMES + generate_noise(),
    "exponential": np.exp(TIMES / 60) * (1 + 0.01 * generate_noise()),
    "seasonal": 0.2 * TIMES + 5 * np.sin(TIMES / 2) + 0.5 * generate_noise(),
}
STATIONARY = {
    "autoregressive": lfilter([1], [1, -0.5], generate_noise()),
    "chaotic": generate_logistic_map(),
}


@pytest.fixture
def run_series(build_plan):
    def run_series(columns, *overrides):
        pd.DataFrame(columns).to_csv("series.csv", index=False)
        planned = build_plan(*SERIES, "data.lags=4", *overrides)
        outcome, fitted = execute_job(planned.jobs[0], planned.files, with_curve=True)
        return outcome.row, fitted

    return run_series


@pytest.mark.parametrize("name", TRENDING)
@pytest.mark.parametrize("model", ["krr", "kcmac", "klms", "svm"])
def test_a_trend_is_predicted_better_than_by_the_last_value(run_series, model, name):
    row, _ = run_series({"y": TRENDING[name]}, f"model={model}")
    assert row["rmse"] < row["rmse_last_value"]


@pytest.mark.parametrize("name", STATIONARY)
def test_a_stationary_series_stays_in_levels(run_series, name):
    row, _ = run_series({"y": STATIONARY[name]}, "model=krr")
    levels, _ = run_series({"y": STATIONARY[name]}, "model=krr", "data.difference=false")
    assert row["chosen.difference"] is False
    assert "chosen.difference" not in levels
    assert row["rmse"] == levels["rmse"]


def test_validation_overrides_the_drift_test(run_series):
    """An early level shift counts as drift, but the later values are a function of the level."""
    row, _ = run_series({"y": STATIONARY["chaotic"] + 2 * (TIMES < 50)}, "model=krr", "data.lags=2")
    assert row["chosen.difference"] is False
    assert row["rmse"] < 0.1 * row["rmse_last_value"]


def test_differences_of_one_lag_have_intervals(run_series):
    row, _ = run_series({"y": TRENDING["linear"]}, "model=kcmac", "data.lags=1")
    assert row["chosen.difference"] is True
    assert row["coverage"] > 0.75
    assert row["interval_width"] < 5 * row["rmse_last_value"]


@pytest.mark.parametrize("scale", ["true", "false"])
def test_differences_equal_a_literal_regression(run_series, scale):
    y, horizon = TRENDING["seasonal"], 3
    overrides = ("model=mse", "data.difference=true", f"data.horizon={horizon}")
    row, fitted = run_series({"y": y}, *overrides, f"data.scale={scale}")
    windows = np.lib.stride_tricks.sliding_window_view(y[:-horizon], 4)
    design = np.column_stack([np.diff(windows), np.ones(len(windows))])
    changes = y[3 + horizon :] - windows[:, -1]
    train, test = slice(row["n_train"]), slice(-row["n_test"], None)
    weights = np.linalg.lstsq(design[train], changes[train])[0]
    assert_allclose(fitted.predictions.y_pred, windows[test, -1] + design[test] @ weights)
    assert row["rmse_last_value"] == pytest.approx(np.sqrt(np.mean(changes[test] ** 2)))


def test_each_target_has_its_own_choice(run_series):
    columns = {"u": TRENDING["linear"], "v": STATIONARY["chaotic"]}
    row, fitted = run_series(columns, "model=krr", "data.target=[u,v]")
    assert row["chosen.difference"] == "[true, false]"
    assert row["rmse.u"] < 0.05 * columns["u"].std()
    assert row["rmse.v"] < 0.5 * columns["v"].std()
    assert fitted.predictions.interval[0].shape == fitted.predictions.y_pred.shape


def test_a_drifting_feature_is_differenced_with_the_target(run_series):
    leader = np.cumsum(1 + generate_noise())
    columns = {"kind": np.where(TIMES % 2, "odd", "even")[1:], "x": leader[1:], "y": leader[:-1]}
    row, _ = run_series(columns, "model=kcmac", "data.lags=2", "data.features=[kind,x,y]")
    assert row["chosen.difference"] is True
    assert row["rmse"] < 0.3 * row["rmse_last_value"]


def test_a_target_that_is_no_input_stays_in_levels(run_series):
    columns = {"x": generate_noise(1), "y": TRENDING["linear"]}
    row, _ = run_series(columns, "model=mse", "data.features=x")
    assert row["status"] == "ok"
    assert not row.keys() & {"chosen.difference", "rmse_last_value"}
    row, _ = run_series(columns, "model=mse", "data.features=x", "data.difference=true")
    assert "Add the target to data.features" in row["error"]


def test_the_learning_curve_ends_at_the_test_error(run_series):
    row, fitted = run_series({"y": TRENDING["linear"]}, "model=klms")
    assert row["chosen.difference"] is True
    assert fitted.curve.test_errors[-1] == pytest.approx(row["rmse"] ** 2)


def test_a_differenced_run_is_saved_predicted_and_reported(kexp):
    frame = pd.DataFrame({"y": TRENDING["seasonal"]})
    frame.to_csv("series.csv", index=False)
    text = kexp("run", *SERIES, "model=kcmac", "data.lags=2", "--out", "o").assert_ok().text
    assert "rmse_last_value" in text
    assert read_csv("o")["chosen.difference"].item() is True
    expected = read_csv("o", "predictions.csv")[["y_pred", "y_lower", "y_upper"]]
    kexp("predict", "o", "series.csv", "--out", "new.csv").assert_ok()
    test_rows = slice(-len(expected) - 1, -1)  # the last forecast is beyond the series
    assert_allclose(read_csv(".", "new.csv")[expected.columns][test_rows], expected)
    lower, upper = load_model("o/model.npz")[0].predict_interval(frame)
    assert_allclose(np.column_stack([lower, upper])[test_rows], expected[["y_lower", "y_upper"]])
    figure = Path("o/fit.png").read_bytes()
    Path("o/fit.png").unlink()
    kexp("report", "o").assert_ok()
    assert Path("o/fit.png").read_bytes() == figure


def test_each_group_is_forecast_from_its_own_level(kexp):
    walks = generate_noise().reshape(8, -1).cumsum(axis=1) + 100 * np.arange(8)[:, None]
    frame = pd.DataFrame({"site": np.repeat(list("abcdefgh"), 30), "y": walks.ravel()})
    frame.to_csv("series.csv", index=False)
    overrides = ("model=kcmac", "data.lags=2", "data.groups=site", "plot=none")
    kexp("run", *SERIES, *overrides, "--out", "o").assert_ok()
    assert read_csv("o").rmse.item() < 1.2 * read_csv("o").rmse_last_value.item()
    kexp("predict", "o", "series.csv", "--out", "new.csv").assert_ok()
    forecasts = read_csv(".", "new.csv")
    assert_allclose(forecasts.groupby("site").y_pred.last(), walks[:, -1], atol=2)
    assert_allclose(load_model("o/model.npz")[0].predict(frame), forecasts.y_pred)
    assert "stay as they are" not in kexp("report", "o").assert_ok().text
