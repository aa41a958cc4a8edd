"""`data.test_size=0`: out-of-fold predictions that evaluate a model trained on every row."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kexp.config.job import FileContents, Job, load_data
from kexp.datasets import Dataset
from kexp.evaluation.importance import Importance, compute_importance
from kexp.evaluation.probabilities import Probabilities
from kexp.execution import fitting
from kexp.execution.fitting import FitResult, FittedModel, Predictions


def cross_validate(
    job: Job,
    files: FileContents,
    final: FittedModel,
    fold_count: int,
    with_curve: bool,
    with_importance: bool,
) -> FitResult:
    """Preprocess, tune and fit in each fold. The learning curve is that of the last fold."""
    predictions, row_keys, importances = [], [], []
    for fold in range(fold_count):
        fold_data = load_data(job.data, job.seed, fold, files)
        fitted = fitting.fit_model(job, files, fold_data)
        fold_data, model, coverage = fitted.dataset, fitted.model, job.metrics.settings["coverage"]
        predictions.append(
            fitting.predict_test_rows(model, fold_data, coverage, fitted.interval_scale)
        )
        row_keys.append(_get_row_keys(fold_data))
        if with_importance:
            has_probabilities = predictions[-1].probabilities is not None
            importance = compute_importance(model, fold_data, has_probabilities, 1)
            importances.append(
                importance.align_columns(fold_data.preprocessor, final.dataset.preprocessor)
            )
    # After a gap, a fold with more lags than the final model has no window for the first rows.
    final_keys, fold_keys = _get_row_keys(final.dataset), np.concatenate(row_keys)
    keys, _, order = np.intersect1d(final_keys, fold_keys, return_indices=True)
    return FitResult(
        final.dataset.select_test_rows(np.isin(final_keys, keys)),
        final.model,
        _pool_predictions(predictions, order, final.model),
        fitting.compute_learning_curve(model, fold_data) if with_curve else None,
        Importance.concatenate_parts(importances) if with_importance else None,
    )


def _get_row_keys(dataset: Dataset) -> np.ndarray:
    """Return an ascending number per test row that does not depend on the lag count."""
    return dataset.test_indices if dataset.test_ticks is None else dataset.test_ticks


def _pool_predictions(
    folds: Sequence[Predictions], order: np.ndarray, final_model: Any
) -> Predictions:
    """Intervals and probabilities are omitted unless every fold has them."""

    def pool_rows(arrays: Sequence[np.ndarray]) -> np.ndarray:
        return np.concatenate(arrays)[order]

    interval = probabilities = None
    if len(intervals := [fold.interval for fold in folds if fold.interval]) == len(folds):
        lower, upper = zip(*intervals, strict=True)
        interval = pool_rows(lower), pool_rows(upper)
    if len(parts := [fold.probabilities for fold in folds if fold.probabilities]) == len(folds):
        classes = np.asarray(final_model.classes_)  # a fold's training rows may lack a class
        values = pool_rows([part.expand_classes(classes) for part in parts])
        probabilities = Probabilities(classes, values)
    y_pred = pool_rows([fold.y_pred for fold in folds])
    return Predictions(y_pred, interval, probabilities, sum(fold.seconds for fold in folds))


def export_arrays(fitted: FitResult) -> dict[str, np.ndarray]:
    """Return the results that the final model cannot reproduce, to store with the job."""
    predictions = fitted.predictions
    arrays = {"folds.y_pred": predictions.y_pred, "folds.row_keys": _get_row_keys(fitted.dataset)}
    if predictions.interval is not None:
        arrays["folds.interval"] = np.array(predictions.interval)
    if predictions.probabilities is not None:
        arrays["folds.probabilities"] = predictions.probabilities.values
    if fitted.importance is not None:
        arrays["folds.importance_metric"] = np.array(fitted.importance.metric)
        arrays["folds.importance_losses"] = fitted.importance.losses
    return arrays


def import_arrays(
    arrays: dict[str, np.ndarray], dataset: Dataset, final_model: Any
) -> tuple[Dataset, Predictions, Importance | None]:
    """The inverse of `export_arrays`."""
    if (keys := arrays.get("folds.row_keys")) is not None:
        dataset = dataset.select_test_rows(np.isin(_get_row_keys(dataset), keys))
    interval = probabilities = importance = None
    if (bounds := arrays.get("folds.interval")) is not None:
        interval = bounds[0], bounds[1]
    if (values := arrays.get("folds.probabilities")) is not None:
        probabilities = Probabilities(final_model.classes_, values)
    if (losses := arrays.get("folds.importance_losses")) is not None:
        importance = Importance(arrays["folds.importance_metric"].item(), losses)
    return dataset, Predictions(arrays["folds.y_pred"], interval, probabilities), importance
