"""Free runs of a job's model, with their prediction intervals."""

import warnings
from typing import Any

import numpy as np

from kexp.core.errors import FitError, InputError
from kexp.datasets import Dataset
from kexp.estimators.simulation.free_run import Feedback, Simulator
from kexp.evaluation.metrics import Interval, reshape_to_columns


def build_feedback(dataset: Dataset) -> Feedback:
    y = reshape_to_columns(dataset.y_train)
    target_range = [np.nanmin(y, axis=0), np.nanmax(y, axis=0)]
    return Feedback.from_preprocessor(
        dataset.preprocessor, dataset.target_lag_indices or [], target_range
    )


def export_state(dataset: Dataset, interval_scale: float) -> dict[str, Any]:
    """Return what `kexp predict --steps` needs besides the model, as JSON values."""
    assert dataset.last_values is not None
    return {
        "target_range": build_feedback(dataset).target_range.tolist(),
        "last_values": dataset.last_values.tolist(),
        "interval_scale": interval_scale,
    }


def compute_interval(
    simulator: Simulator,
    X: np.ndarray,
    ticks: np.ndarray,
    y_pred: np.ndarray,
    coverage: float | None,
    scale: float,
) -> Interval | None:
    if coverage is None or not hasattr(simulator.model, "predict_interval"):
        return None
    try:
        radius = simulator.compute_radius(X, ticks, reshape_to_columns(y_pred), coverage)
    except (InputError, FitError) as error:  # The predictions remain valid.
        warnings.warn(f"There are no prediction intervals. {error}", stacklevel=1)
        return None
    if scale < 1:  # no horizon is more certain than the first
        radius = np.hypot(scale * radius, (1 - scale**2) ** 0.5 * radius.min(axis=0))
    radius = max(scale, 1) * radius.reshape(y_pred.shape)
    return y_pred - radius, y_pred + radius
