"""Exogenous inputs, the choice of lags, free runs and `kexp predict --steps`."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

from kexp import load_model
from kexp.core.errors import InputError
from kexp.execution.artifacts import _save_model
from kexp.execution.job import execute_job
from kexp.execution.predict import predict_file
from kexp.report.plots.system_figures import compute_correlation
from tests.harness import read_csv

FILE = ["data=file", "data.path=log.csv", "data.target=y"]
FREE_RUN = ["data.exogenous=u", "data.forecast=free_run"]
LINEAR = ["model=mse", "data.lags=2", "data.difference=false"]
NUMERATOR, DENOMINATOR = [1, 0.5, -0.3], [1, -1.2, 0.5]


def generate_log(row_count=200, noise=0.0, seed=0):
    u, errors = np.random.default_rng(seed).normal(size=(2, row_count))
    y = lfilter(NUMERATOR, DENOMINATOR, u) + noise * lfilter([1], DENOMINATOR, errors)
    return pd.DataFrame({"u": u, "y": y})


@pytest.fixture
def run_system(build_plan):
    def run_system(frame, *overrides, save=False):
        frame.to_csv("log.csv", index=False)
        planned = build_plan(*FILE, *overrides)
        outcome, fitted = execute_job(planned.jobs[0], planned.files)
        if save:
            _save_model(planned.jobs[0], fitted, Path())
        return outcome.row, fitted

    return run_system


def forecast_frame(frame, step_count):
    frame.to_csv("new.csv", index=False)
    [forecast] = predict_file(Path("model.npz"), Path("new.csv"), [], lambda _: None, step_count)
    return forecast


def test_the_features_are_the_past_outputs_and_the_present_and_past_inputs(run_system):
    log = generate_log()
    _, fitted = run_system(log, *LINEAR, "data.exogenous=u", "data.scale=false", save=True)
    assert fitted.dataset.feature_names == ["y[t-1]", "y[t-2]", "u[t]", "u[t-1]", "u[t-2]"]
    assert_allclose(fitted.model.coef_, [1.2, -0.5, *NUMERATOR], atol=1e-9)
    assert_allclose(load_model("model.npz")[0].predict(log), log.y[2:], atol=1e-9)


@pytest.mark.parametrize("forecast", ["one_step", "free_run"])
def test_auto_lags_reach_a_delayed_input(run_system, forecast):
    log = generate_log(noise=0.01).assign(u=lambda log: log.u.shift(-4)).dropna()
    log.to_csv("t.csv", index=False)
    overrides = (
        "model=mse",
        "data.exogenous=u",
        f"data.forecast={forecast}",
        "data.test_path=t.csv",
    )
    row, _ = run_system(log, *overrides, "data.lags=auto")
    assert row["chosen.lags"] in (6, 8)
    assert run_system(log, *overrides, f"data.lags={row['chosen.lags']}")[0]["rmse"] == row["rmse"]


def test_a_free_run_reads_only_the_initial_window_of_the_test_outputs(run_system):
    test, predictions = generate_log(60, seed=1), []
    for offset in 0, 5:
        test.assign(y=test.y + offset * (test.index >= 2)).to_csv("test.csv", index=False)
        row, fitted = run_system(generate_log(), *LINEAR, *FREE_RUN, "data.test_path=test.csv")
        predictions.append(fitted.predictions.y_pred)
        assert (row["n_test"], row["rmse"]) == (58, pytest.approx(offset, abs=1e-8))
    assert_allclose(*predictions, rtol=0)


def test_a_free_run_restarts_at_gaps_and_groups_with_several_targets(run_system):
    dates = pd.date_range("2020-01-01", periods=60)
    logs = [generate_log(60, seed=seed).assign(site=f"s{seed}", date=dates) for seed in range(8)]
    log = pd.concat(part.drop([30, 31]) for part in logs).sort_values("date", kind="stable")
    log["z"] = log.groupby("site").u.cumsum() + 50
    overrides = ("model=mse", "data.lags=3", "data.groups=site", "data.target=[y,z]")
    for difference in "false", "true", "auto":
        row, _ = run_system(log, *overrides, *FREE_RUN, f"data.difference={difference}")
        assert row["rmse"] < 1e-6
        assert row["n_test"] == 2 * (58 - 2 * 3)


def test_cross_validation_simulates_each_fold(run_system):
    overrides = ("model=mse", "data.lags=auto", "data.test_size=0")
    row, _ = run_system(generate_log(), *overrides, *FREE_RUN)
    assert (row["chosen.lags"], row["rmse"]) == (2, pytest.approx(0, abs=1e-8))


CROSS_VALIDATED = ("model=mse", "data.exogenous=u", "data.lags=auto", "data.test_size=0")


def generate_delayed_log(delayed_rows):
    """Only `delayed_rows` depend on u(t - 6), so only a fit that sees them needs 6 lags."""
    u, noise = np.random.default_rng(0).normal(size=(2, 600))
    y = u + 0.1 * noise
    y[delayed_rows] += 3 * np.roll(u, 6)[delayed_rows]
    return pd.DataFrame({"t": np.arange(600), "u": u, "y": y})


def test_later_rows_do_not_choose_the_lags_of_a_fold(run_system):
    lag_counts, first_folds = [], []
    for delayed_rows in slice(0), slice(250, None):
        row, fitted = run_system(generate_delayed_log(delayed_rows), *CROSS_VALIDATED)
        ticks = fitted.dataset.test_ticks
        lag_counts.append(row["chosen.lags"])
        first_folds.append(fitted.predictions.y_pred[(ticks >= 120) & (ticks < 200)])
        assert_allclose(np.diff(ticks), 1)  # no row is lost between folds
    assert lag_counts[0] < 6 <= lag_counts[1]
    assert len(first_folds[0]) == 80
    assert_allclose(*first_folds, rtol=0, atol=1e-12)


def test_folds_choose_their_lags_on_whole_groups(run_system):
    dates = pd.date_range("2020-01-01", periods=40)
    logs = [generate_log(40, seed=seed).assign(site=f"s{seed}", date=dates) for seed in range(6)]
    log = pd.concat(logs).sort_values("date", ascending=False, kind="stable")
    row, _ = run_system(log, *CROSS_VALIDATED, "data.groups=site", "data.difference=false")
    assert (row["n_test"], row["rmse"]) == (5 * 38, pytest.approx(0, abs=1e-8))


def test_folds_with_more_lags_than_the_final_model_are_reported_and_restored(kexp):
    log = generate_delayed_log(slice(200)).drop(index=[150, 151])
    log.to_csv("log.csv", index=False)
    kexp(
        "run", *FILE, *CROSS_VALIDATED, "plot=none", "plot.importance=true", "--out", "o"
    ).assert_ok()
    [row] = read_csv("o").to_dict("records")
    assert row["chosen.lags"] < 6
    predictions = pd.read_csv("o/predictions.csv")
    # The first fold needs 6 lags, so it has no window for the first rows after the gap.
    is_scored = np.isclose(log.u.to_numpy()[:, None], predictions["u[t]"], 0, 1e-9).any(axis=1)
    assert not is_scored[log.t.between(152, 157)].any()
    assert is_scored[log.t >= 160].all()
    importance = pd.read_csv("o/importance.csv")
    assert (len(importance), importance.feature[0]) == (2 * row["chosen.lags"] + 1, "u[t]")
    Path("o/predictions.csv").unlink()
    kexp("report", "o").assert_ok()
    pd.testing.assert_frame_equal(pd.read_csv("o/predictions.csv"), predictions)


def test_an_unstable_model_has_the_status_diverged(run_system):
    generate_log(300).to_csv("test.csv", index=False)
    log = generate_log(40).assign(y=lambda log: lfilter([1], [1, -1.1], log.u))
    row, _ = run_system(log, *LINEAR, *FREE_RUN, "data.test_path=test.csv")
    assert row["status"] == "diverged"
    run_system(log, *LINEAR, "data.exogenous=u", save=True)
    with pytest.raises(InputError, match="free run diverged"):
        forecast_frame(generate_log(300), 290)


def test_auto_rejects_a_polynomial_that_diverges_beyond_the_training_range(run_system):
    def simulate_system(amplitude, seed):
        u, y = amplitude * np.random.default_rng(seed).uniform(-1, 1, 200), [0.0]
        for value in u[1:]:
            y.append(0.8 * np.sin(y[-1]) + value)
        return pd.DataFrame({"u": u, "y": y})

    simulate_system(3.0, 1).to_csv("test.csv", index=False)
    overrides = ("model=auto", "data.lags=1", "data.test_path=test.csv")
    row, fitted = run_system(simulate_system(1.5, 0), *overrides, *FREE_RUN)
    assert "gaussian+linear" in row["chosen.kernel"]
    assert row["rmse"] < 0.3 * fitted.dataset.y_test.std()


def test_steps_simulate_the_inputs_in_each_layout_of_the_file(run_system):
    log = generate_log(260)
    run_system(log[:200], *LINEAR, "data.exogenous=u", save=True)
    for frame in log[198:], log.assign(y=log.y[:200]), log[200:][["u"]]:
        forecast = forecast_frame(frame, 60)
        assert_allclose(forecast[["u", "y_pred"]], log[200:], atol=1e-8)
    with pytest.raises(InputError, match="--steps 61 needs that many rows of 'u'"):
        forecast_frame(log[198:], 61)
    with pytest.raises(InputError, match="needs a value of 'u'"):
        forecast_frame(log.assign(u=log.u.mask(log.index == 9)), 20)


def test_steps_continue_each_group_past_its_end(run_system):
    wave = np.sin(np.arange(300) / 3)
    run_system(
        pd.DataFrame({"site": np.repeat([*"abc"], 100), "y": wave}),
        *LINEAR,
        "data.groups=site",
        save=True,
    )
    forecast = forecast_frame(pd.DataFrame({"site": np.repeat([*"de"], 50), "y": wave[:100]}), 5)
    assert forecast.site.tolist() == [*"dddddeeeee"]
    assert_allclose(forecast.y_pred, wave[np.r_[50:55, 100:105]], atol=1e-8)


def test_the_command_saves_forecasts_and_redraws_a_system(kexp):
    log = generate_log(150, noise=0.2)
    log.to_csv("log.csv", index=False)
    kexp("run", *FILE, *FREE_RUN, "model=auto", "data.lags=auto", "--out", "o").assert_ok()
    expected = read_csv("o", "predictions.csv")
    log.assign(y=log.y[: -len(expected)]).to_csv("new.csv", index=False)
    kexp("predict", "o", "new.csv", "--steps", len(expected), "--out", "out.csv").assert_ok()
    forecast, columns = read_csv(".", "out.csv"), ["y_pred", "y_lower", "y_upper"]
    assert_allclose(forecast[columns], expected[columns])
    widths = (forecast.y_upper - forecast.y_lower).to_numpy()
    assert widths[-1] > 1.5 * widths[0]
    figure = Path("o/diagnostics.png").read_bytes()
    Path("o/diagnostics.png").unlink()
    kexp("report", "o").assert_ok()
    assert Path("o/diagnostics.png").read_bytes() == figure


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["data.exogenous=u"], "Set data.lags"),
        (["data.lags=2", "data.exogenous=y"], "'y' is the target"),
        (["data.lags=2", "data.horizon=2", *FREE_RUN], "data.horizon=2"),
    ],
)
def test_inconsistent_settings_are_rejected(run_system, overrides, message):
    with pytest.raises(InputError, match=message):
        run_system(generate_log(), "model=mse", *overrides)


def test_the_correlation_equals_numpys_and_skips_pairs_across_gaps():
    a, b = generate_log(50).apply(lambda values: values - values.mean()).to_numpy().T
    norm, lags = np.linalg.norm(a) * np.linalg.norm(b), np.arange(-3, 4)
    expected = (
        np.correlate(a[:20], b[:20], "full")[16:23] + np.correlate(a[20:], b[20:], "full")[26:33]
    )
    assert_allclose(compute_correlation(a, b, np.arange(50) >= 20, lags), expected / norm)


@pytest.mark.parametrize("overrides", [[], ["data.folds=2"], ["data.horizon=3"]])
def test_models_that_choose_different_lags_have_the_same_test_rows(run_system, overrides):
    log = generate_log(noise=0.01).assign(u=lambda log: log.u.shift(-8)).dropna()
    overrides = ("data.exogenous=u", "data.lags=auto", *overrides)
    row, fitted = run_system(log, "model=mse", *overrides)
    mean_row, mean_fitted = run_system(log, "model=mean", *overrides)
    assert row["chosen.lags"] != mean_row["chosen.lags"]
    assert fitted.dataset.y_test.tolist() == mean_fitted.dataset.y_test.tolist()


def test_report_restores_the_split_of_auto_lags(kexp):
    generate_log(noise=0.01).assign(u=lambda log: log.u.shift(-8)).dropna().to_csv(
        "log.csv", index=False
    )
    overrides = ("model=mse", "data.exogenous=u", "data.lags=auto", "plot=none")
    kexp("run", *FILE, *overrides, "--out", "o").assert_ok()
    expected = read_csv("o", "predictions.csv")
    Path("o/predictions.csv").unlink()
    kexp("report", "o").assert_ok()
    pd.testing.assert_frame_equal(read_csv("o", "predictions.csv"), expected)
