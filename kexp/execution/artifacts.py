"""The artifacts of a single run: predictions, model, learning curve and figures."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kexp.config.catalog import Settings
from kexp.config.job import FileContents, Job, get_data_settings
from kexp.core.errors import InputError
from kexp.core.progress import use_progress_callback
from kexp.datasets.hold_out import MAX_DRAWN_ROWS
from kexp.evaluation.importance import compute_importance
from kexp.execution import cross_validation
from kexp.execution.callbacks import FitTracker
from kexp.execution.fitting import FitResult, get_coverage, get_inner_model
from kexp.execution.job import (
    JobOutcome,
    describe_error,
    execute_job,
    pack_arrays,
    unpack_arrays,
)
from kexp.report import plots, tables
lazy from kexp.estimators.online.base import LearningCurve
lazy from kexp.execution import batched, simulation
lazy from kexp.serialization.models import read_model, write_model
lazy from kexp.serialization.user_kernels import UnsavableKernelError

MODEL_FILE = "model.npz"
CURVE_FIELDS = ("errors", "steps", "test_errors")


@dataclass(frozen=True)
class ArtifactRequest:
    """The directory and the plot settings for a single run's artifacts."""

    directory: Path
    plot: Settings
    track_fit: FitTracker


def run_job(job: Job, files: FileContents, artifact_request: ArtifactRequest | None) -> JobOutcome:
    if artifact_request is None:
        return execute_job(job, files)[0]
    with artifact_request.track_fit() as on_progress, use_progress_callback(on_progress):
        with_importance = bool(artifact_request.plot["importance"])
        outcome, fitted = execute_job(job, files, with_curve=True, with_importance=with_importance)
    if fitted is not None:
        if arrays := _collect_arrays(job, fitted):
            outcome.records = pack_arrays(unpack_arrays(outcome.records) | arrays)
        try:
            _save_model(job, fitted, artifact_request.directory)
            write_artifacts(job, fitted, artifact_request.directory, artifact_request.plot)
        except Exception as error:
            outcome.artifact_error = describe_error(error)
    return outcome


def _collect_arrays(job: Job, fitted: FitResult) -> dict[str, np.ndarray]:
    """Return what `kexp report` needs besides the saved model and the data."""
    arrays: dict[str, np.ndarray] = {}
    if fitted.curve is not None:
        arrays |= {f"curve.{name}": getattr(fitted.curve, name) for name in CURVE_FIELDS}
    if fitted.dataset.fold_count and job.has_builtin_model:
        arrays |= cross_validation.export_arrays(fitted)
    return arrays


def write_artifacts(job: Job, fitted: FitResult, directory: Path, plot: Settings) -> None:
    dataset, predictions = fitted.dataset, fitted.predictions
    y_pred, probabilities = predictions.y_pred, predictions.probabilities
    table = tables.build_predictions_table(
        dataset.test_inputs,
        dataset.target_names,
        y_pred,
        dataset.y_test,
        predictions.interval,
        probabilities,
    )
    batches = (
        batched.iterate_prediction_tables(fitted.model, dataset) if dataset.batches else [table]
    )
    tables.write_csv_batches(batches, directory / "predictions.csv")
    title = f"{job.model.name} on {job.data_label}"
    if dataset.batches:
        title += ", sampled rows"
    if fitted.curve is not None:
        tables.write_csv(
            tables.build_learning_curve_table(fitted.curve), directory / "learning_curve.csv"
        )
        plots.write_learning_curve_figure(plot, directory, fitted.curve, dataset.task, title)
    coverage = get_coverage(job, dataset)
    plots.write_run_figures(plot, directory, dataset, fitted.model, y_pred, title, coverage)
    is_system = dataset.is_free_run or job.data.settings.get("exogenous") is not None
    if is_system and dataset.task == "regression":
        plots.write_diagnostics_figure(plot, directory, dataset, fitted.model, y_pred, title)
    if probabilities is not None:
        plots.write_reliability_figure(plot, directory, probabilities, dataset.y_test, title)
    if (table := _build_importance_table(fitted, plot.get("importance", False))) is not None:
        tables.write_csv(table, directory / "importance.csv")
        plots.write_importance_figure(plot, directory, table, dataset, fitted.model, title)


def _build_importance_table(fitted: FitResult, setting: bool | str) -> pd.DataFrame | None:
    dataset, importance = fitted.dataset, fitted.importance
    if setting == "auto" and not dataset.fold_count:
        setting = getattr(get_inner_model(fitted.model), "reports_importance", False)
    if setting and not dataset.fold_count:
        has_probabilities = fitted.predictions.probabilities is not None
        importance = compute_importance(fitted.model, dataset, has_probabilities)
    return importance.build_table(dataset.preprocessor) if setting and importance else None


def has_damaged_model(directory: Path) -> bool:
    if not (directory / MODEL_FILE).exists():
        return False
    try:
        read_model(directory / MODEL_FILE)
    except InputError:
        return True
    return False


def restore_curve(arrays: dict[str, np.ndarray]) -> Any:
    if "curve.errors" not in arrays:
        return None
    return LearningCurve(*(arrays[f"curve.{name}"] for name in CURVE_FIELDS))


def _save_model(job: Job, fitted: FitResult, directory: Path) -> None:
    """Skip an external model: it would need a pickle, which executes code when loaded."""
    if job.has_builtin_model:
        extra = {
            "preprocessor": fitted.dataset.preprocessor.to_dict(),
            "data": get_data_settings(job.data),
            "targets": list(fitted.dataset.target_names),
            "coverage": get_coverage(job, fitted.dataset),
            "max_drawn_rows": MAX_DRAWN_ROWS,
            "probabilities": fitted.predictions.probabilities is not None,
        }
        if (last_values := fitted.dataset.last_values) is not None:
            extra["data"] = get_data_settings(job.data) | {"lags": len(last_values)}
            if fitted.dataset.task == "regression":
                extra["simulation"] = simulation.export_state(fitted.dataset, fitted.interval_scale)
        with suppress(UnsavableKernelError):  # the run's summary says that no model was saved
            write_model(directory / MODEL_FILE, fitted.model, extra)
