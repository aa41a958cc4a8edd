"""Test metrics.

They equal scikit-learn's, whose input validation would take longer than a small job's fit.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any, Protocol

import numpy as np

from kexp.core.constraints import (
    NULL,
    Constraint,
    ParameterSpec,
    is_number,
    list_of,
    one_of,
    validate_settings,
)
from kexp.core.registry import Registry
from kexp.evaluation import user_metrics
from kexp.evaluation.probabilities import Probabilities

type Interval = tuple[np.ndarray, np.ndarray]


class EvaluationData(Protocol):
    """The attributes of a data set that the metrics read."""

    @property
    def task(self) -> str: ...
    @property
    def y_test(self) -> np.ndarray: ...
    @property
    def y_test_noise_free(self) -> np.ndarray | None: ...
    @property
    def target_names(self) -> Sequence[str]: ...
    @property
    def true_weights(self) -> np.ndarray | None: ...
    @property
    def preprocessor(self) -> Any: ...


def reshape_to_columns(values: np.ndarray) -> np.ndarray:
    """Return `values` with one column per target."""
    return np.reshape(values, (len(values), -1))


class ClassPredictions:
    """Predicted test labels, from which the classification metrics are computed."""

    def __init__(
        self, y_true: np.ndarray, y_pred: np.ndarray, probabilities: Probabilities | None
    ) -> None:
        self.y_true, self.probabilities = y_true, probabilities
        self.is_correct = y_true == y_pred

    def compute_balanced_accuracy(self) -> float:
        classes = np.unique(self.y_true, return_inverse=True)[1]
        return (np.bincount(classes, weights=self.is_correct) / np.bincount(classes)).mean()


class RegressionPredictions:
    """Predicted test targets, from which the regression metrics are computed.

    Each target is scored on the rows where `y_test` is not NaN. A target without any is omitted.
    """

    def __init__(
        self, dataset: EvaluationData, y_pred: np.ndarray, interval: Interval | None, model: Any
    ) -> None:
        self.dataset, self.model = dataset, model
        is_known = ~np.isnan(reshape_to_columns(dataset.y_test))
        self.is_scored = is_known.any(axis=0)
        self.columns = slice(None) if self.is_scored.all() else self.is_scored
        is_known = is_known[:, self.columns]
        self.mask: Any = True if is_known.all() else is_known  # unmasked reductions are faster
        self.y_true, self.y_pred = map(self.select_targets, (dataset.y_test, y_pred))
        self.absolute_errors = np.abs(self.y_true - self.y_pred)
        self.mse_per_target = self.average_rows(self.absolute_errors**2)
        bounds = [self.select_targets(bound) for bound in interval or ()]
        self.finite_bounds = bounds if np.isfinite(bounds).all() else []

    def select_targets(self, values: np.ndarray) -> np.ndarray:
        return reshape_to_columns(values)[:, self.columns]

    def average_rows(self, values: np.ndarray) -> np.ndarray:
        return np.mean(values, axis=0, where=self.mask)

    def compute_r2(self) -> float | None:
        if not (np.nanmax(self.y_true, axis=0) > np.nanmin(self.y_true, axis=0)).all():
            return None  # R² is undefined for a constant target
        return np.mean(1 - self.mse_per_target / self.y_true.var(axis=0, where=self.mask))

    def compute_noise_free_rmse(self) -> float | None:
        if self.dataset.y_test_noise_free is None:
            return None
        errors = self.select_targets(self.dataset.y_test_noise_free) - self.y_pred
        return np.sqrt(self.average_rows(errors**2)).mean()

    def compute_coverage(self) -> float | None:
        if not self.finite_bounds:
            return None
        lower, upper = self.finite_bounds
        return self.average_rows((lower <= self.y_true) & (self.y_true <= upper)).mean()

    def compute_interval_width(self) -> float | None:
        if not self.finite_bounds:
            return None
        lower, upper = self.finite_bounds
        return self.average_rows(upper - lower).mean()

    def compute_weight_error(self) -> float | None:
        """Return the distance from the true weights to the model's responses to unit inputs."""
        if (weights := self.dataset.true_weights) is None:
            return None
        inputs = np.vstack([np.zeros(len(weights)), np.eye(len(weights))])
        responses = self.model.predict(self.dataset.preprocessor.scale_inputs(inputs))
        return float(np.linalg.norm(responses[1:] - responses[0] - weights))

    def compute_rmse_per_target(self) -> dict[str, float]:
        """Return the `rmse.NAME` columns, which exist only with several targets."""
        if len(self.is_scored) == 1:
            return {}
        names = [f"rmse.{name}" for name in compress(self.dataset.target_names, self.is_scored)]
        return dict(zip(names, np.sqrt(self.mse_per_target), strict=True))


@dataclass(frozen=True)
class Metric:
    task: str
    # Maps the task's predictions to a value, or to None if it is undefined. `compute` is None for
    # a column that the caller of `compute_metrics` adds.
    compute: Callable[[Any], float | None] | None
    is_extra: bool = False  # computed only if listed in `metrics.extra`


def _make_probability_metric(score: Callable[[Probabilities, np.ndarray], Any]) -> Metric:
    return Metric("classification", lambda p: p.probabilities and score(p.probabilities, p.y_true))


METRICS = Registry[Metric]("metric")
for _name, _metric in {
    "rmse": Metric("regression", lambda p: np.sqrt(p.mse_per_target).mean()),
    "mae": Metric("regression", lambda p: p.average_rows(p.absolute_errors).mean()),
    "r2": Metric("regression", RegressionPredictions.compute_r2),
    "rmse_truth": Metric("regression", RegressionPredictions.compute_noise_free_rmse),
    "rmse_last_value": Metric("regression", compute=None),
    "coverage": Metric("regression", RegressionPredictions.compute_coverage),
    "interval_width": Metric("regression", RegressionPredictions.compute_interval_width),
    "accuracy": Metric("classification", lambda p: p.is_correct.mean()),
    "balanced_accuracy": Metric("classification", ClassPredictions.compute_balanced_accuracy),
    "log_loss": _make_probability_metric(Probabilities.compute_log_loss),
    "brier": _make_probability_metric(lambda p, y_true: p.compute_brier_losses(y_true).mean()),
    "roc_auc": _make_probability_metric(Probabilities.compute_roc_auc),
    "error_rate": Metric("classification", lambda p: (~p.is_correct).mean(), is_extra=True),
    "mse": Metric("regression", lambda p: p.mse_per_target.mean(), is_extra=True),
    "max_error": Metric(
        "regression", lambda p: p.absolute_errors.max(initial=0, where=p.mask), is_extra=True
    ),
    "weight_error": Metric("regression", RegressionPredictions.compute_weight_error, is_extra=True),
}.items():
    METRICS.register(_name)(_metric)

METRIC_NAMES = tuple(METRICS)
DEFAULT_METRICS = tuple(METRICS.list_names(lambda metric: not metric.is_extra))
EXTRA_METRICS = tuple(METRICS.list_names(lambda metric: metric.is_extra))
# The other undotted columns of results.csv, and those that the summary of a sweep adds.
_RESERVED_COLUMNS = (
    *("job", "status", "error", "warning", "grid", "model", "data", "seed", "fold"),
    *("n_train", "n_test", "solver", "device", "fit_seconds", "predict_seconds"),
    *("setting", "score"),
)
_IMPORT_PATH = Constraint("a registered function's MODULE.NAME", user_metrics.is_import_path)
METRIC_PARAMETERS = {
    "coverage": ParameterSpec(
        "The fraction of targets that prediction intervals should contain; null for no intervals "
        "and no class probabilities.",
        Constraint("a number between 0 and 1", lambda v: is_number(v) and 0 < v < 1) | NULL,
    ),
    "extra": ParameterSpec(
        "Additional metrics. Each is computed for the jobs to which it applies.",
        list_of(one_of(*EXTRA_METRICS) | _IMPORT_PATH) | Constraint("[]", lambda v: v == []),
    ),
}


def get_defaults() -> dict[str, Any]:
    return {"coverage": 0.9, "extra": []}


def validate_metric_settings(settings: Mapping[str, Any]) -> None:
    validate_settings(settings, METRIC_PARAMETERS, "metrics")
    user_metrics.validate_user_metrics(
        list_user_metrics(settings), (*METRIC_NAMES, *_RESERVED_COLUMNS)
    )


def list_user_metrics(settings: Mapping[str, Any]) -> tuple[str, ...]:
    """Return the import paths in `metrics.extra`."""
    return tuple(filter(user_metrics.is_import_path, settings.get("extra", ())))


def compute_metrics(
    settings: Mapping[str, Any],
    dataset: EvaluationData,
    y_pred: np.ndarray,
    interval: Interval | None = None,
    model: Any = None,
    probabilities: Probabilities | None = None,
) -> dict[str, float]:
    """Return the metrics that are defined. With several targets, each is the mean over targets."""
    predictions: ClassPredictions | RegressionPredictions
    if dataset.task == "classification":
        predictions, per_target = ClassPredictions(dataset.y_test, y_pred, probabilities), {}
    else:
        predictions = RegressionPredictions(dataset, y_pred, interval, model)
        per_target = predictions.compute_rmse_per_target()

    def compute_values(names: Iterable[str]) -> dict[str, float | None]:
        return {
            name: metric.compute(predictions)
            for name in names
            if (metric := METRICS[name]).task == dataset.task and metric.compute
        }

    requested = (name for name in EXTRA_METRICS if name in settings["extra"])
    values = compute_values(DEFAULT_METRICS) | per_target | compute_values(requested)
    for path in list_user_metrics(settings):
        value = user_metrics.compute_user_metric(path, dataset.y_test, y_pred)
        values[user_metrics.get_column_name(path)] = value
    return {name: float(value) for name, value in values.items() if value is not None}
