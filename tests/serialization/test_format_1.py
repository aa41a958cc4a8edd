"""Runs and models that commit 8ff157a wrote must load, predict and report the same values."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from kexp.cli.predict import predict
from kexp.cli.rebuild import rebuild
from kexp.serialization.format_1 import MODEL_TAGS, PART_TAGS
from kexp.serialization.models import read_model
from tests.fixtures.generate_format_1 import FIXTURE_DIRECTORY, GENERATION_DIRECTORY, RUNS

MODEL_PATHS = sorted((Path(__file__).parent / "format_1").glob("*.npz"))


def copy_run(name):
    """Copy a run to the working directory, and update its stored data path."""
    directory = Path(shutil.copytree(FIXTURE_DIRECTORY / name, name))
    with closing(sqlite3.connect(directory / "jobs.sqlite")) as database, database:
        database.execute(
            "UPDATE facts SET value = replace(value, ?, ?)",
            [GENERATION_DIRECTORY.as_posix(), FIXTURE_DIRECTORY.as_posix()],
        )
    return directory


def assert_tables_equal(actual_path, expected_path):
    actual, expected = (
        pd.read_csv(path, keep_default_na=False) for path in (actual_path, expected_path)
    )
    pd.testing.assert_frame_equal(actual, expected, rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("name", RUNS)
def test_predict_returns_the_stored_values(name):
    rows = FIXTURE_DIRECTORY / f"new_{RUNS[name][0]}.csv"
    predict(FIXTURE_DIRECTORY / name, rows, [], Path("actual.csv"), force=False)
    assert_tables_equal("actual.csv", FIXTURE_DIRECTORY / name / "expected.csv")


@pytest.mark.parametrize("name", RUNS)
def test_report_restores_deleted_tables(name):
    directory = copy_run(name)
    (directory / "expected.csv").unlink()
    paths = list(directory.glob("*.csv"))
    for path in paths:
        path.unlink()
    rebuild(directory, [])
    for path in paths:
        assert_tables_equal(path, FIXTURE_DIRECTORY / path)


@pytest.mark.parametrize("name", ["krr", "klms", "classifier", "dated", "series"])
def test_report_draws_figures_and_preserves_predictions(name):
    directory = copy_run(name)
    rebuild(directory, ["plot.kind=auto"])
    assert (directory / "fit.png").exists()
    for path in (directory / "predictions.csv", directory / "results.csv"):
        assert path.read_bytes() == (FIXTURE_DIRECTORY / path).read_bytes()


def test_report_rebuilds_a_sweep():
    directory = copy_run("sweep")
    for path in directory.glob("*.csv"):
        path.unlink()
    rebuild(directory, [])
    assert_tables_equal("sweep/results.csv", FIXTURE_DIRECTORY / "sweep/results.csv")
    expected = pd.read_csv(FIXTURE_DIRECTORY / "sweep/summary.csv")
    pd.testing.assert_frame_equal(pd.read_csv("sweep/summary.csv")[expected.columns], expected)


def test_report_writes_no_predictions_that_contradict_the_stored_score(capsys):
    directory = copy_run("krr")
    (directory / "predictions.csv").unlink()
    shutil.copy(FIXTURE_DIRECTORY / "mse/model.npz", directory)
    rebuild(directory, [])
    assert "no longer gives the stored" in "".join(capsys.readouterr())
    assert not (directory / "predictions.csv").exists()


@pytest.mark.parametrize("path", MODEL_PATHS, ids=lambda path: path.stem)
def test_a_model_returns_the_stored_values(path):
    model, extra = read_model(path)
    assert_allclose(model.predict(extra["X"]), extra["predictions"], atol=1e-10)
    if "interval" in extra:
        assert_allclose(model.predict_interval(extra["X"], 0.8), extra["interval"], atol=1e-10)


def test_the_fixtures_cover_every_type_of_format_1():
    records = ""
    for path in [*MODEL_PATHS, *FIXTURE_DIRECTORY.glob("*/model.npz")]:
        with np.load(path) as arrays:
            records += arrays["record"].tobytes().decode()
    kernels = ["gaussian", "laplace", "matern32", "matern52", "linear", "polynomial"]
    assert [
        name for name in [*MODEL_TAGS, *PART_TAGS, *kernels] if f'"{name}"' not in records
    ] == []
