"""Executes one job in a worker: load, fit, score. A failure is recorded in the job's row."""

import io
import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from kexp import datasets
from kexp.config.job import (
    FileContents,
    Job,
    Row,
    encode_cell,
    is_small_dataset,
    load_data,
)
from kexp.core.errors import DivergedError, FitError, InputError
from kexp.core.parallel import get_thread_count, limit_to_one_thread
from kexp.core.tracebacks import format_user_traceback
from kexp.evaluation import metrics
from kexp.execution import fitting, series
from kexp.execution.cross_validation import cross_validate
from kexp.execution.fitting import FitResult
lazy from kexp.execution.batched import score_batches
lazy from kexp.reproductions.records import RECORDERS


@dataclass
class JobOutcome:
    job_id: str
    row: Row
    records: bytes | None = None
    # The settings or the data are invalid, as opposed to a failure of the fit.
    is_input_error: bool = False
    # The error that prevented writing a single run's artifacts. The row is still valid.
    artifact_error: str | None = None


def build_failure(job: Job, reason: str, status: str = "failed") -> JobOutcome:
    return JobOutcome(
        job.id, {"job": job.id, "status": status, "error": reason, **job.build_columns()}
    )


def describe_error(error: BaseException) -> str:
    """Return one line, followed by the traceback if the error comes from a user's code."""
    # The message of a failed import may already end with the traceback.
    user_traceback = format_user_traceback(error)
    return _summarize_error(error, user_traceback) + user_traceback


def _summarize_error(error: BaseException, user_traceback: str) -> str:
    if isinstance(error, SystemExit):
        return f"The job called exit({error.code})."
    if isinstance(error, MemoryError):
        return f"Out of memory. Use fewer rows or fewer --jobs. {error}".strip()
    text = " ".join(str(error).removesuffix(user_traceback).split())
    return text if isinstance(error, InputError | FitError) else f"{type(error).__name__}: {text}"


def execute_job(
    job: Job, files: FileContents, with_curve: bool = False, with_importance: bool = False
) -> tuple[JobOutcome, FitResult | None]:
    """`with_importance` applies to a cross-validation, whose folds' models are not retained."""
    with_curve |= "learning_curve" in job.records
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for category in (DeprecationWarning, PendingDeprecationWarning, ResourceWarning):
            warnings.simplefilter("ignore", category)
        try:
            dataset = load_data(job.data, job.seed, job.fold, files)
            # The first get_thread_count() scans for BLAS libraries, so it precedes the timing.
            with limit_to_one_thread(get_thread_count() > 1 and is_small_dataset(dataset)):
                measurements, fitted = _fit_and_score(
                    job, files, dataset, with_curve, with_importance
                )
            unconverged = [w.message for w in caught if issubclass(w.category, ConvergenceWarning)]
            # Built-in models raise on non-convergence, whereas external ones only warn.
            if unconverged and not job.has_builtin_model:
                raise FitError(f"The fit did not converge: {unconverged[0]}")
            records = _collect_records(job, fitted) if job.records else None
        except BaseException as error:
            status = "diverged" if isinstance(error, DivergedError) else "failed"
            outcome = build_failure(job, describe_error(error), status)
            outcome.is_input_error = isinstance(error, InputError)
            return outcome, None
    row = {"job": job.id, "status": "ok", "error": None, **job.build_columns(), **measurements}
    if caught:
        row["warning"] = " ".join(" ".join(dict.fromkeys(str(w.message) for w in caught)).split())
    return JobOutcome(job.id, row, records), fitted


def _fit_and_score(
    job: Job,
    files: FileContents,
    dataset: datasets.Dataset,
    with_curve: bool,
    with_importance: bool,
) -> tuple[Row, FitResult]:
    settings = job.metrics.settings
    fold_count = dataset.fold_count  # independent of the lags that the final model selects
    dataset, model, chosen, fit_seconds = final = fitting.fit_model(job, files, dataset)
    if fold_count:
        fitted = cross_validate(job, files, final, fold_count, with_curve, with_importance)
        dataset = fitted.dataset
    else:
        predictions = fitting.predict_test_rows(
            model, dataset, fitting.get_coverage(job, dataset), final.interval_scale
        )
        curve = fitting.compute_learning_curve(model, dataset) if with_curve else None
        fitted = FitResult(dataset, model, predictions, curve)
    fitted = replace(fitted, interval_scale=final.interval_scale)
    predictions = fitted.predictions
    if dataset.batches:
        scores, seconds = score_batches(model, dataset, settings)
    else:
        seconds = predictions.seconds
        scores = metrics.compute_metrics(
            settings,
            dataset,
            predictions.y_pred,
            predictions.interval,
            model,
            predictions.probabilities,
        )
    if baseline := series.score_last_value(dataset):
        scores = {"rmse": scores["rmse"], **baseline, **scores}  # in adjacent columns
    if not np.isfinite(list(scores.values())).all():
        raise FitError("The test errors overflow. Regularize more, or scale the data.")
    regressor = fitting.get_inner_model(model)
    row = {
        "n_train": dataset.row_counts[0],
        "n_test": dataset.row_counts[1],
        "solver": getattr(regressor, "solver_", None),
        "device": getattr(regressor, "device_", "cpu"),
        "fit_seconds": fit_seconds,
        "predict_seconds": seconds,
        **scores,
        **{f"chosen.{key}": encode_cell(value) for key, value in chosen.items()},
    }
    return row, fitted


def _collect_records(job: Job, fitted: FitResult) -> bytes:
    arrays: dict[str, Any] = {}
    for name in job.records:
        arrays |= RECORDERS[name](fitted.dataset, fitted.model, fitted.curve)
    return pack_arrays(arrays)


def pack_arrays(arrays: dict[str, Any]) -> bytes:
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    return buffer.getvalue()


def unpack_arrays(content: bytes | None) -> dict[str, np.ndarray]:
    return dict(np.load(io.BytesIO(content), allow_pickle=False)) if content else {}
