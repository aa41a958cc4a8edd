"""Probabilities, importance, the final model and users' metrics, through in-process runs."""

import errno
import sys
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics as reference

from kexp import LeastSquares, load_model
from kexp.config.job import load_data
from kexp.core.errors import InputError
from kexp.execution import predict
from kexp.execution.artifacts import ArtifactRequest, run_job
from kexp.execution.job import execute_job
from kexp.execution.rebuild import rebuild_run
from tests.harness import TINY_OVERRIDES, read_csv, write_file

FILE_OVERRIDES = ["model=mse", "data=file", "data.path=t.csv", "data.features=[a,kind]"]
METRIC_SOURCE = """\
from pathlib import Path

import kexp


@kexp.register_metric
def worst_error(y_true, y_pred):
    y_true -= y_pred
    return abs(y_true).max()


@kexp.register_metric
def broken(y_true, y_pred):
    return {}["absent"]


@kexp.register_metric
def vector(y_true, y_pred):
    return y_pred


@kexp.register_metric
def seed(y_true, y_pred):
    return 1


def unregistered(y_true, y_pred):
    Path("called").touch()
"""


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"a": rng.normal(50, 9, 60), "kind": rng.choice(["u", "v", "w"], 60)})
    frame["y"] = frame.a + 5 * (frame.kind == "v") + rng.normal(size=60)
    frame["label"] = pd.qcut(frame.y, 3, labels=["low", "mid", "high"]).astype(str)
    frame["site"] = np.arange(60) % 4
    frame.to_csv("t.csv", index=False)
    return frame


@pytest.fixture
def run_single_job(build_plan):
    """Return the row of a job, whose artifacts are in the current directory."""

    def run_single_job(*overrides):
        plan = build_plan("plot=none", *overrides)
        (job,) = plan.jobs
        outcome = run_job(job, plan.files, ArtifactRequest(Path(), plan.plot.settings, nullcontext))
        assert (outcome.row["error"], outcome.artifact_error) == (None, None)
        return outcome.row

    return run_single_job


@pytest.fixture
def metric_module(tmp_path, monkeypatch):
    write_file("own_metrics.py", METRIC_SOURCE)
    monkeypatch.syspath_prepend(tmp_path)
    yield
    sys.modules.pop("own_metrics", None)


def test_probabilities_are_scored_saved_and_predicted(run_single_job, frame):
    row = run_single_job(*FILE_OVERRIDES, "data.target=label")
    predictions = read_csv(".", "predictions.csv")
    values = predictions[["y_proba.high", "y_proba.low", "y_proba.mid"]]
    assert row["log_loss"] == pytest.approx(reference.log_loss(predictions.y_true, values))
    assert row["device"] == "cpu"
    predictions[["a", "kind"]].to_csv("new.csv", index=False)
    assert_allclose(
        predict.predict_file(Path("model.npz"), Path("new.csv"), [], print)[0][values.columns],
        values,
    )

    assert "log_loss" not in run_single_job(*FILE_OVERRIDES, "data.target=label", "metrics=point")
    assert read_csv(".", "predictions.csv").columns[-1] == "y_pred"
    assert (
        predict.predict_file(Path("model.npz"), Path("new.csv"), [], print)[0].columns[-1]
        == "y_pred"
    )


def test_importance_is_written_on_request_or_for_a_class_that_reports_it(
    run_single_job, frame, monkeypatch
):
    def has_importance(*overrides):
        Path("importance.csv").unlink(missing_ok=True)
        run_single_job(*FILE_OVERRIDES, "data.target=y", *overrides)
        return Path("importance.csv").exists()

    assert not has_importance()
    assert has_importance("plot.importance=true")
    assert read_csv(".", "importance.csv").feature.tolist() == ["a", "kind"]
    monkeypatch.setattr(LeastSquares, "reports_importance", True, raising=False)
    assert has_importance()
    assert not has_importance("plot.importance=false")


def test_the_final_model_trains_on_all_rows_and_is_scored_out_of_fold(
    run_single_job, build_plan, frame
):
    overrides = [*FILE_OVERRIDES, "data.target=y"]
    row = run_single_job(*overrides, "data.test_size=0")
    predictions = read_csv(".", "predictions.csv")
    assert (row["n_train"], row["n_test"]) == (60, 60)
    assert_allclose(predictions[["a", "y_true"]], frame[["a", "y"]])
    assert row["rmse"] == pytest.approx(
        reference.root_mean_squared_error(predictions.y_true, predictions.y_pred)
    )
    plan = build_plan(*overrides, "data.folds=5")
    for job in plan.jobs:
        fitted = execute_job(job, plan.files)[1]
        expected = np.transpose([fitted.predictions.y_pred, *fitted.predictions.interval])
        assert_allclose(
            predictions.loc[fitted.dataset.test_indices, ["y_pred", "y_lower", "y_upper"]], expected
        )
    assert load_model("model.npz")[1]["preprocessor"]["center"][0] == pytest.approx(frame.a.mean())
    assert read_csv(".", "importance.csv").feature.tolist() == ["a", "kind"]


def test_the_final_models_folds_respect_groups(build_plan, frame):
    plan = build_plan(*FILE_OVERRIDES, "data.target=y", "data.test_size=0", "data.groups=site")
    final, *folds = (load_data(plan.jobs[0].data, 0, f, plan.files) for f in [None, 0, 1, 2, 3])
    assert final.fold_count == 4
    assert sorted(frame.site[fold.test_indices].unique().item() for fold in folds) == [0, 1, 2, 3]
    assert {len(fold.y_train) for fold in folds} == {45}


def test_the_final_models_folds_respect_order(run_single_job, build_plan):
    pd.DataFrame({"y": np.arange(63) ** 1.5}).to_csv("t.csv", index=False)
    overrides = [*FILE_OVERRIDES[:3], "data.lags=2", "data.horizon=2", "data.test_size=0"]
    plan = build_plan(*overrides)
    for fold in range(5):
        dataset = load_data(plan.jobs[0].data, 0, fold, plan.files)
        assert dataset.y_train.max() <= dataset.test_inputs["y[t-2]"].min()
    row = run_single_job(*overrides)
    assert (row["n_train"], row["n_test"]) == (60, 50)
    assert_allclose(read_csv(".", "predictions.csv").y_true, np.arange(13, 63) ** 1.5)
    assert set(read_csv(".", "importance.csv").feature) == {"y[t-2]", "y[t-3]"}


def test_a_class_that_a_fold_lacks_has_probability_zero(run_single_job, frame):
    frame.loc[7, "label"] = "lone"
    frame.to_csv("t.csv", index=False)
    run_single_job(*FILE_OVERRIDES, "data.target=label", "data.test_size=0")
    values = read_csv(".", "predictions.csv").filter(like="y_proba.")
    assert_allclose(values.sum(axis=1), 1)
    assert values["y_proba.lone"][7] == 0 < values["y_proba.lone"].max()


def test_a_final_model_is_reported_and_a_damaged_one_is_rebuilt(kexp, frame):
    arguments = ["run", *FILE_OVERRIDES, "data.target=label", "data.test_size=0", "--out", "o"]
    kexp(*arguments, "plot=none").assert_ok()
    Path("o/model.npz").write_bytes(Path("o/model.npz").read_bytes()[:200])
    kexp(*arguments, "plot=none").assert_ok()
    before = {name: Path("o", name).read_bytes() for name in ["predictions.csv", "importance.csv"]}
    for name in before:
        Path("o", name).unlink()
    result = rebuild_run(Path("o"), ["plot.kind=auto"], pytest.fail)
    assert {name: Path("o", name).read_bytes() for name in before} == before
    assert {"importance.png", "reliability.png"} <= set(result.file_names)


def test_a_full_disk_keeps_the_earlier_predictions(frame, monkeypatch):
    def write_partially(_frame, file, header):
        file.write(b"a,")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(predict.tables, "write_csv_stream", write_partially)
    with pytest.raises(InputError, match=r"p\.csv: No space left"):
        predict.write_predictions([frame], write_file("p.csv", "y_pred\n1\n"))
    assert Path("p.csv").read_text() == "y_pred\n1\n"
    assert not list(Path().glob(".*.part"))


@pytest.mark.usefixtures("metric_module")
class TestUserMetrics:
    def test_a_metric_is_a_column_and_cannot_modify_the_targets(self, run_single_job):
        row = run_single_job(*TINY_OVERRIDES, "metrics.extra=[own_metrics.worst_error,max_error]")
        predictions = read_csv(".", "predictions.csv")
        assert row["worst_error"] == row["max_error"]
        assert row["max_error"] == pytest.approx(abs(predictions.y_true - predictions.y_pred).max())

    @pytest.mark.parametrize(
        ("name", "message"),
        [
            ("own_metrics.unregistered", "not a registered metric"),
            ("own_metrics.worst_eror", "Did you mean worst_error"),
            ("own_metrics.seed", "already have a column 'seed'"),
            ("absent_module.metric", "PYTHONPATH"),
        ],
    )
    def test_an_invalid_name_is_refused(self, build_plan, name, message):
        with pytest.raises(InputError, match=message):
            build_plan(*TINY_OVERRIDES, f"metrics.extra=[{name}]")
        assert not Path("called").exists()

    def test_an_error_shows_the_users_traceback(self, build_plan):
        def get_error(name):
            (job,) = build_plan(*TINY_OVERRIDES, f"metrics.extra=[own_metrics.{name}]").jobs
            return execute_job(job, {})[0].row["error"]

        summary, header, location, source, *_ = get_error("broken").splitlines()
        assert (summary, header) == ("KeyError: 'absent'", "Traceback (most recent call last):")
        assert location.endswith('own_metrics.py", line 14, in broken')
        assert source.strip() == 'return {}["absent"]'
        assert "must return one finite number" in (error := get_error("vector"))
        assert "Traceback" not in error

    def test_a_sweep_summarizes_the_metric_and_reruns_after_an_edit(self, kexp):
        arguments = ["run", "-m", *TINY_OVERRIDES, "seed=0,1", "--jobs", "2", "--out", "o"]
        arguments.append("metrics.extra=[own_metrics.worst_error]")
        kexp(*arguments).assert_ok()
        before = read_csv("o").worst_error
        assert read_csv("o", "summary.csv").worst_error_mean.item() == pytest.approx(before.mean())
        assert "0 to run" in kexp(*arguments).assert_ok().text
        write_file("own_metrics.py", METRIC_SOURCE.replace("return abs", "return 2 * abs"))
        kexp(*arguments).assert_ok()
        assert_allclose(read_csv("o").worst_error, 2 * before)
