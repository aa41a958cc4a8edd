"""A run on a file that is read in batches gives the results that it gives in memory."""

from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from kexp import load_model
from kexp.cli.predict import predict
from kexp.core.errors import InputError
from kexp.datasets import disk
from kexp.execution.artifacts import ArtifactRequest, run_job
from kexp.serialization.models import read_model, write_model

ROW_COUNT = 6000
FIXED_KERNEL = ["model.sigma=1.5", "model.ridge=0.1"]
RFF = ["model=rff", "model.n_frequencies=30"]
NYSTROM = ["model=nystrom", "model.n_centers=50"]


@pytest.fixture(autouse=True)
def write_table(use_empty_directory):
    rng = np.random.default_rng(0)
    a, b = np.sort(rng.uniform(-3, 3, ROW_COUNT)), rng.normal(size=ROW_COUNT)
    y = np.sin(2 * a) + b + rng.normal(0, 0.1, ROW_COUNT)
    partial = np.where(np.arange(ROW_COUNT) % 9, a * b, np.nan)
    label = np.array(["low", "mid", "high"])[np.digitize(a, [-1, 1])]
    frame = pd.DataFrame({"a": a, "b": b, "label": label, "partial": partial, "y": y})
    frame.round(5).to_csv("t.csv", index=False)


def force_batches(monkeypatch):
    """Leave the memory budget to the models, which would otherwise choose other solvers."""
    monkeypatch.setattr(disk, "MEMORY_PER_BYTE", 10**12)
    monkeypatch.setattr("kexp.datasets.readers.batches.MAX_BATCH_BYTES", 2**15)


@pytest.fixture
def run_single(build_plan):
    def run_single(directory, *overrides):
        data = ["data=file", "data.path=t.csv", "data.features=[a,b]", "metrics.coverage=null"]
        plan = build_plan(*data, "plot=none", *overrides)
        Path(directory).mkdir()
        request = ArtifactRequest(Path(directory), plan.plot.settings, nullcontext)
        outcome = run_job(plan.jobs[0], plan.files, request)
        assert outcome.artifact_error is None
        return outcome.row

    return run_single


@pytest.mark.parametrize(
    "overrides",
    [
        [*RFF, *FIXED_KERNEL, "metrics.extra=[mse,max_error]"],
        [*RFF, *FIXED_KERNEL, "model.cost=consecutive"],
        [*RFF, *FIXED_KERNEL, "data.target=label", "metrics.extra=[error_rate]"],
        ["model=mse", "data.target=[y,partial]"],
        ["model=krr", *FIXED_KERNEL],
    ],
    ids=" ".join,
)
def test_metrics_and_predictions_equal_those_in_memory(run_single, monkeypatch, overrides):
    expected = run_single("memory", *overrides)
    predict(Path("memory"), Path("t.csv"), [], Path("memory/new.csv"), False)
    force_batches(monkeypatch)
    actual = run_single("batches", *overrides)
    predict(Path("batches"), Path("t.csv"), [], Path("batches/new.csv"), False)
    assert actual["status"] == "ok", actual["error"]
    assert list(actual) == list(expected)
    for name in expected.keys() - {"fit_seconds", "predict_seconds", "solver"}:
        value = expected[name]
        assert actual[name] == (pytest.approx(value, rel=1e-5) if type(value) is float else value)
    for name in ("predictions.csv", "new.csv"):
        frames = (pd.read_csv(Path(directory, name)) for directory in ("batches", "memory"))
        assert_frame_equal(*frames, atol=1e-4)


@pytest.mark.parametrize(("ridge", "solver"), [(2e-6, "cholesky"), (1e-6, "qr")])
def test_the_row_count_decides_whether_normal_equations_are_accurate(
    run_single, monkeypatch, ridge, solver
):
    overrides = [*RFF, "model.sigma=3", f"model.ridge={ridge}"]
    run_single("memory", *overrides, "model.solver=qr")
    force_batches(monkeypatch)
    assert run_single("batches", *overrides)["solver"].startswith(solver)
    frames = (pd.read_csv(Path(name, "predictions.csv")) for name in ("batches", "memory"))
    assert_frame_equal(*frames, atol=1e-6, rtol=0)


@pytest.mark.parametrize("model", [RFF, ["model=kcmac"], NYSTROM])
def test_tuning_covers_a_sorted_file(run_single, monkeypatch, model):
    force_batches(monkeypatch)
    monkeypatch.setattr("kexp.datasets.batched.loading.MAX_SAMPLE_ROWS", 500)
    assert run_single("o", *model)["rmse"] < 0.15  # the noise is 0.1


@pytest.mark.parametrize("target", ["label", "[y,partial]"])
def test_centers_cover_a_sorted_file_and_later_drift_is_rejected(run_single, monkeypatch, target):
    force_batches(monkeypatch)
    monkeypatch.setattr("kexp.datasets.batched.loading.MAX_SAMPLE_ROWS", 500)
    row = run_single("o", *NYSTROM, *FIXED_KERNEL, f"data.target={target}")
    assert row["solver"] == "qr", row["error"]
    assert row["accuracy" if target == "label" else "r2"] > 0.9
    frame = pd.read_csv("t.csv").assign(a=10)
    y = frame["label"] if target == "label" else frame[["y", "partial"]]
    with pytest.raises(InputError, match="has drifted"):
        load_model("o/model.npz")[0].partial_fit(frame, y)


@pytest.mark.parametrize(
    "overrides",
    [["model=klms"], ["model=gradient_boosting"], [*RFF, *FIXED_KERNEL, "model.cost=robust"]],
)
def test_a_model_that_cannot_stream_names_those_that_can(run_single, monkeypatch, overrides):
    force_batches(monkeypatch)
    assert "rff, nystrom, rbf_network, kcmac" in run_single("o", *overrides)["error"]


def test_predict_keeps_blank_rows_and_replaces_no_output_on_error(run_single, monkeypatch, capsys):
    run_single("o", "model=mse")
    lines = Path("t.csv").read_text().splitlines()
    Path("new.csv").write_text("\n".join([*lines[:4000], "", *lines[4000:], "", ""]))
    predict(Path("o"), Path("new.csv"), [], Path("expected.csv"), False)
    force_batches(monkeypatch)
    capsys.readouterr()
    predict(Path("o"), Path("new.csv"), [], None, False)
    Path("actual.csv").write_text(text := capsys.readouterr().out, newline="")
    assert_frame_equal(pd.read_csv("actual.csv"), pd.read_csv("expected.csv"))
    Path("new.csv").write_text("\n".join([*lines, "1,oops,low,1,1"]))
    with pytest.raises(InputError, match=f"line {ROW_COUNT + 2}"):
        predict(Path("o"), Path("new.csv"), [], Path("actual.csv"), False)
    assert Path("actual.csv").read_text(newline="") == text


def limit_memory():
    disk.MEMORY_PER_BYTE = 10**12


def test_report_restores_a_run_in_batches(kexp):
    arguments = ["model=mse", "data=file", "data.path=t.csv", "plot=none", "--out", "o"]
    assert "in batches" in kexp("run", *arguments, prepare=limit_memory).assert_ok().text
    expected = pd.read_csv("o/predictions.csv")
    for prepare in (limit_memory, None):
        Path("o/predictions.csv").unlink()
        kexp("report", "o", prepare=prepare).assert_ok()
        assert_frame_equal(pd.read_csv("o/predictions.csv"), expected)


def lower_hash_threshold():
    from kexp.config import job

    job.load_data.__defaults__ = (100,)


def test_report_restores_a_drawn_split_of_any_size(kexp):
    kexp("run", "model=mse", "data=file", "data.path=t.csv", "plot=none", "--out", "o").assert_ok()
    model, extra = read_model(Path("o/model.npz"))
    del extra["max_drawn_rows"]
    write_model(Path("o/model.npz"), model, extra)
    expected = Path("o/predictions.csv").read_bytes()
    Path("o/predictions.csv").unlink()
    kexp("report", "o", prepare=lower_hash_threshold).assert_ok()
    assert Path("o/predictions.csv").read_bytes() == expected


@pytest.mark.parametrize(
    "overrides", [["model=krr", "model.kernel=laplace"], [*RFF, "model.cost=robust"]]
)
def test_a_model_that_cannot_stream_is_rejected_before_tuning(run_single, monkeypatch, overrides):
    force_batches(monkeypatch)
    monkeypatch.delattr("kexp.estimators.batch.select_parameters")
    assert "in batches does not support model=" in run_single("o", *overrides)["error"]
