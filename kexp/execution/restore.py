"""Reconstruct a stored single run's fit, and verify it against the stored scores."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from kexp import datasets
from kexp.config import cache_keys
from kexp.config.catalog import Settings
from kexp.config.job import FileContents, Job, Row, load_data
from kexp.core.errors import InputError
from kexp.datasets.tabular.cells import NA_STRINGS
from kexp.datasets.tabular.table import ensure_list
from kexp.evaluation import metrics
from kexp.execution import cross_validation
from kexp.execution.artifacts import MODEL_FILE, restore_curve
from kexp.execution.fitting import (
    FitResult,
    Predictions,
    compute_interval,
    compute_probabilities,
    predict_test_rows,
)
from kexp.execution.job import unpack_arrays
from kexp.execution.store import Store
lazy from kexp.execution.batched import score_batches
lazy from kexp.serialization.models import read_model

# Allows for rounding that differs between machines, which a tiny ridge amplifies.
SCORE_TOLERANCE = 1e-4


class RestoreError(Exception):
    """The stored files do not suffice to reproduce the run's predictions."""


def restore_fit(store: Store, job: Job, row: Row, data_digest: str) -> FitResult:
    if not (store.directory / MODEL_FILE).exists():
        raise RestoreError("This run has no saved model.")
    paths = datasets.get_file_paths(job.data.settings)
    files = {path: datasets.load_file(path) for path in paths if Path(path).is_file()}
    if cache_keys.compute_content_digest(files.values()) != data_digest:
        raise RestoreError("The data has changed or moved.")
    model, extra = read_model(store.directory / MODEL_FILE)
    # A run without this key drew its test rows, whatever their number.
    max_drawn_rows = extra.get("max_drawn_rows", sys.maxsize)
    stored = datasets.Preprocessor.from_dict(extra["preprocessor"])
    dataset = _load_dataset(job, row, files, stored, max_drawn_rows)
    arrays, importance = unpack_arrays(store.read_records(job.id)), None
    if dataset.is_free_run and not dataset.fold_count:
        coverage, scale = job.metrics.settings["coverage"], extra["simulation"]["interval_scale"]
        predictions = predict_test_rows(model, dataset, coverage, scale)
    elif not dataset.fold_count:
        predictions = Predictions(
            np.reshape(model.predict(dataset.X_test), dataset.y_test.shape),
            compute_interval(model, dataset.X_test, extra["coverage"]),
            compute_probabilities(model, dataset.X_test, extra.get("probabilities", False)),
        )
    elif arrays:
        dataset, predictions, importance = cross_validation.import_arrays(arrays, dataset, model)
    else:
        raise RestoreError("This run has no stored out-of-fold predictions.")
    _verify_scores(job, row, dataset, model, predictions.y_pred)
    return FitResult(dataset, model, predictions, restore_curve(arrays), importance)


def _load_dataset(
    job: Job, row: Row, files: FileContents, stored: datasets.Preprocessor, max_drawn_rows: int
) -> datasets.Dataset:
    """Load the run's rows, scaled by the `stored` preprocessor."""
    settings = job.data.settings | _get_stored_choices(job.data.settings, row, stored)
    try:
        tick_split = None
        if job.data.settings.get("lags") == "auto":
            tick_split = load_data(job.data, job.seed, job.fold, files).tick_split
        dataset = load_data(
            replace(job.data, settings=settings | {"scale": False}),
            job.seed,
            job.fold,
            files,
            max_drawn_rows,
            tick_split=tick_split,
        )
    except InputError as error:
        raise RestoreError(f"The data does not load. {error}") from None
    encoder = dataset.preprocessor
    # The fill values are means of the training rows, so they also identify the split.
    if (encoder.columns, encoder.seen) != (stored.columns, stored.seen) or not np.allclose(
        encoder.fill, stored.fill, rtol=1e-9, atol=1e-12
    ):
        raise RestoreError("The data no longer reads as it did.")
    return replace(
        dataset,
        X_train=stored.scale_inputs(dataset.X_train),
        X_test=stored.scale_inputs(dataset.X_test),
        preprocessor=stored,
    )


def _get_stored_choices(settings: Settings, row: Row, stored: datasets.Preprocessor) -> Settings:
    """Return explicit values for data keys whose defaults may have changed since the run."""
    choices: Settings = {}
    text_columns = [column for column in stored.columns if column.categories]
    if text_columns and not any(column.na_is_category for column in text_columns):
        choices["missing"] = [*ensure_list(settings.get("missing")), *NA_STRINGS]
    if settings.get("lags") == "auto":
        choices["lags"] = int(row["chosen.lags"])
    if settings.get("lags"):
        return choices
    if settings.get("split") == "auto":
        # Runs without this column were always split at random.
        choices["split"] = row.get("chosen.split", "random")
    if settings["source"] == "file":
        choices["features"] = [column.name for column in stored.columns]
    return choices


def _verify_scores(
    job: Job, row: Row, dataset: datasets.Dataset, model: Any, y_pred: np.ndarray
) -> None:
    settings: Settings = job.metrics.settings | {"extra": []}
    if dataset.batches:
        scores = score_batches(model, dataset, settings)[0]
    else:
        scores = metrics.compute_metrics(settings, dataset, y_pred)
    name = "rmse" if dataset.task == "regression" else "accuracy"
    # An exact fit's RMSE is rounding error, which scales with the targets.
    rounding_error = 1e-9 * np.nanmax(np.abs(dataset.y_test)) if name == "rmse" else 0
    if dataset.row_counts != (row["n_train"], row["n_test"]) or not (
        np.isclose(scores[name], row.get(name, np.nan), rtol=SCORE_TOLERANCE, atol=rounding_error)
    ):
        raise RestoreError(f"The data no longer gives the stored row counts and {name}.")
