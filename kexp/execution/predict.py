"""Applies a run's saved model to new rows."""

import io
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kexp import datasets
from kexp.config.overrides import parse_group
from kexp.core.errors import InputError
from kexp.core.paths import expand_user
from kexp.datasets.new_rows import NewRows
from kexp.execution.artifacts import MODEL_FILE
from kexp.execution.callbacks import MessageCallback
from kexp.execution.fitting import compute_interval, compute_probabilities
from kexp.report import tables
from kexp.serialization.run_model import RunModel, load_model
lazy from kexp.execution.forecast import forecast_file

_NON_CSV_SUFFIXES = (".xlsx", ".xls", ".parquet", ".npy", ".json", ".tsv", ".gz", ".zip")


def find_model_file(run_path: Path) -> Path:
    path = run_path / MODEL_FILE if run_path.is_dir() else run_path
    if not path.is_file():
        raise InputError(
            f"There is no saved model at {path}. Give the directory of a single run of a "
            "built-in model: sweeps, external baselines and unregistered kernels save none."
        )
    return path


def validate_output_path(output_path: Path, input_path: Path, force: bool) -> None:
    """Allow replacing an earlier output of `predict`, but other files only with `force`."""
    if output_path.suffix.lower() in _NON_CSV_SUFFIXES:
        csv_path = output_path.with_suffix(".csv")
        raise InputError(f"Predictions are written as CSV. Use --out {csv_path}.")
    if not output_path.exists():
        return
    if not output_path.is_file() or (input_path.exists() and output_path.samefile(input_path)):
        raise InputError(f"Predictions cannot replace {output_path}. Give --out a new file name.")
    try:
        with output_path.open("rb") as file:
            header = file.readline(10**6)
    except OSError as error:
        raise InputError(
            f"Cannot replace {output_path}: {error.strerror}. Choose another --out."
        ) from None
    if header and not force and (b"y_pred" not in header or b"y_true" in header):
        raise InputError(
            f"{output_path} contains other data. Choose another --out, or add --force."
        )


def predict_file(
    model_path: Path,
    input_path: Path,
    overrides: Sequence[str],
    on_message: MessageCallback,
    step_count: int | None = None,
) -> Iterable[pd.DataFrame]:
    """Return the predictions table, in several parts if the file exceeds the memory budget.

    `overrides` are data keys for the input file's layout.
    """
    run_model, extra = load_model(model_path)
    if not isinstance(run_model, RunModel):
        raise InputError(f"{model_path} lacks its preprocessing. Give one that `kexp run` wrote.")
    layout = parse_group(overrides, "data")
    if step_count is not None:
        return [forecast_file(run_model, extra, input_path, layout, step_count, on_message)]
    arguments = run_model.preprocessor, extra["data"], layout
    if file := datasets.find_large_file(expand_user(input_path)):
        batches = datasets.iterate_new_rows(file, *arguments, on_message)
        return (_predict_rows(run_model, extra, rows, input_path) for rows in batches)
    new_rows = datasets.load_new_rows(str(input_path), *arguments)
    for note in new_rows.notes:
        on_message(note)
    return [_predict_rows(run_model, extra, new_rows, input_path)]


def _predict_rows(
    run_model: RunModel, extra: dict[str, Any], new_rows: NewRows, input_path: Path
) -> pd.DataFrame:
    y_pred = run_model.model.predict(new_rows.X)
    if y_pred.dtype.kind == "f" and not np.isfinite(y_pred).all():
        raise InputError(
            f"Some predictions overflow. Check {input_path} for values far out of range."
        )
    interval = compute_interval(run_model.model, new_rows.X, extra["coverage"])
    has_probabilities = extra.get("probabilities", False)
    probabilities = compute_probabilities(run_model.model, new_rows.X, has_probabilities)
    predictions = tables.build_predictions_table(
        new_rows.inputs, extra["targets"], y_pred, interval=interval, probabilities=probabilities
    )
    return new_rows.insert_blank_rows(predictions)


def format_predictions(predictions: pd.DataFrame, header: bool) -> str:
    """Return the text that `write_predictions` would write."""
    tables.write_csv_stream(predictions, buffer := io.BytesIO(), header)
    buffer.seek(0)
    return io.TextIOWrapper(buffer, "utf-8").read()


def write_predictions(predictions: Iterable[pd.DataFrame], output_path: Path) -> int:
    """Return the number of rows written."""
    try:
        output_path.parent.mkdir(parents=True, exist_ok=True)
        return tables.write_csv_batches(predictions, output_path)
    except OSError as error:
        raise InputError(
            f"Cannot write {output_path}: {error.strerror or error}. "
            "Check the free disk space and the permissions, or choose another --out."
        ) from None
