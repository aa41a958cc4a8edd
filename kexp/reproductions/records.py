"""Arrays stored with a job's results, so that figures can be redrawn without refitting."""

from collections.abc import Callable
from typing import Any

import numpy as np
lazy from sklearn.model_selection import cross_val_predict

from kexp.core.errors import InputError
from kexp.evaluation.learning_curves import reduce_curve
from kexp.report.sampling import (
    compute_bounding_box,
    compute_class_box,
    compute_class_margins,
    create_grid,
    sample_row_indices,
)
lazy from kexp.datasets import Dataset

type Record = dict[str, np.ndarray]

GRID_SIZES = {1: 600, 2: 161}
REGION_GRID_SIZE = 61
MAX_FOLDS = 30


def _record_samples(data: Dataset) -> Record:
    rows = sample_row_indices(len(data.X_train))
    return {"X": data.preprocessor.unscale_inputs(data.X_train[rows]), "y": data.y_train[rows]}


def _record_function(points: np.ndarray, data: Dataset, model: Any) -> Record:
    if data.true_function is None:
        raise InputError("This record needs data whose true function is known, such as data=sine.")
    fit = model.predict(data.preprocessor.scale_inputs(points))
    return {"points": points, "fit": fit, "truth": data.true_function(points)} | _record_samples(
        data
    )


def record_grid(data: Dataset, model: Any, _curve: Any) -> Record:
    """Record the predictions and the true function on a grid over the training range."""
    size = GRID_SIZES.get(data.X_train.shape[1])
    if size is None:
        raise InputError("records=[on_grid] needs data with one or two inputs.")
    return _record_function(
        create_grid(compute_bounding_box(data.preprocessor.unscale_inputs(data.X_train)), size),
        data,
        model,
    )


def record_test_rows(data: Dataset, model: Any, _curve: Any) -> Record:
    return _record_function(data.preprocessor.unscale_inputs(data.X_test), data, model)


def record_regions(data: Dataset, model: Any, _curve: Any) -> Record:
    """Record the second class's margin on a grid around the training rows."""
    if data.task != "classification" or data.X_train.shape[1] != 2 or len(model.classes_) != 2:
        raise InputError("records=[regions] needs two classes on two inputs, such as data=moons.")
    samples = _record_samples(data)
    points = create_grid(compute_class_box(samples["X"], samples["y"]), REGION_GRID_SIZE)
    margin = compute_class_margins(model, data.preprocessor.scale_inputs(points))[1]
    return {
        "points": points,
        "margin": margin,
        "X": samples["X"],
        "y": samples["y"] == model.classes_[1],
    }


def record_learning_curve(_data: Dataset, _model: Any, curve: Any) -> Record:
    """Record a filter's errors. The record of a batch model is empty."""
    return {} if curve is None else dict(reduce_curve(curve.errors, curve.steps, curve.test_errors))


def record_held_out_error(data: Dataset, model: Any, _curve: Any) -> Record:
    """Record the training and cross-validated RMSE, leave-one-out for up to `MAX_FOLDS` rows."""
    X, y = data.X_train, data.y_train
    predictions = {
        "training": model.predict(X),
        "held_out": cross_val_predict(model, X, y, cv=min(len(y), MAX_FOLDS)),
    }
    return {name: np.sqrt(np.nanmean((y - values) ** 2)) for name, values in predictions.items()}


def record_weight_count(_data: Dataset, model: Any, _curve: Any) -> Record:
    return {"n_weights": np.array(len(model.function_.weights))}


RECORDERS: dict[str, Callable[[Dataset, Any, Any], Record]] = {
    "on_grid": record_grid,
    "at_test_rows": record_test_rows,
    "regions": record_regions,
    "learning_curve": record_learning_curve,
    "held_out": record_held_out_error,
    "n_weights": record_weight_count,
}
