"""Fits, scores and writes the predictions of a dataset that is read in batches."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from kexp.config.job import Job
from kexp.core.progress import report_progress, use_progress_callback
from kexp.datasets import Dataset
from kexp.datasets.dataset import Samples
from kexp.datasets.readers.batches import make_unsupported_error
from kexp.estimators.preprocessing import decode_inputs
from kexp.estimators.sampled_stream import CannotStreamError, open_sampled_stream
from kexp.evaluation.metrics import list_user_metrics
from kexp.evaluation.running_metrics import RunningMetrics
from kexp.report import tables
lazy from kexp.execution import fitting

STREAMING_MODELS = (
    "rff, nystrom, rbf_network, kcmac, the least-squares models such as mse, and krr with the "
    "Gaussian kernel on up to 3 inputs, if its Fourier grid takes at most half of that memory"
)


def fit_batches(job: Job, model: Any, dataset: Dataset) -> None:
    batches = dataset.batches
    assert batches
    for path in list_user_metrics(job.metrics.settings):
        feature = f"{path} in metrics.extra, which takes all test rows at once"
        raise make_unsupported_error(batches.file, feature, "Apply it to predictions.csv.")
    try:
        with open_sampled_stream(model, dataset.X_train, dataset.y_train, batches.train_count):
            _add_batches(model, dataset)
    except CannotStreamError:
        raise make_unsupported_error(
            batches.file,
            f"model={job.model.name} with these settings",
            f"These models can, unless their cost is robust or their penalty is negative: "
            f"{STREAMING_MODELS}.",
        ) from None
    model.predict(dataset.X_train[:1])  # runs the deferred solve, which is part of the fit


def _add_batches(model: Any, dataset: Dataset) -> None:
    batches, row_count = dataset.batches, 0
    assert batches
    for batch in batches.iterate_train():
        with use_progress_callback(None):  # it would count the rows of this batch alone
            model.partial_fit(dataset.preprocessor.transform(batch.X), batch.y)
        row_count += len(batch.y)
        report_progress(f"{row_count:,} of {batches.train_count:,} training rows")


def _iterate_predictions(
    model: Any, dataset: Dataset
) -> Iterator[tuple[Samples, np.ndarray, float]]:
    """Yield each batch of test rows, with its predictions and the seconds that they took."""
    assert dataset.batches
    for batch in dataset.batches.iterate_test():
        X = dataset.preprocessor.transform(batch.X)
        yield batch, *fitting.predict_timed(model, X, batch.y.shape, dataset.task)


def score_batches(
    model: Any, dataset: Dataset, settings: dict[str, Any]
) -> tuple[dict[str, float], float]:
    """Return the metrics of all test rows, and the seconds that their predictions took."""
    metrics, total_seconds = RunningMetrics(dataset.task, dataset.target_names), 0.0
    for batch, y_pred, seconds in _iterate_predictions(model, dataset):
        metrics.add_rows(batch.y, y_pred)
        total_seconds += seconds
    return metrics.compute_metrics(settings), total_seconds


def iterate_prediction_tables(model: Any, dataset: Dataset) -> Iterator[pd.DataFrame]:
    for batch, y_pred, _ in _iterate_predictions(model, dataset):
        inputs = decode_inputs(dataset.preprocessor.columns, batch.X, batch.source_cells)
        yield tables.build_predictions_table(inputs, dataset.target_names, y_pred, batch.y)
