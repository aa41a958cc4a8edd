"""The test metrics of predictions that arrive in batches."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from kexp.core.moments import RunningMoments
from kexp.evaluation.metrics import EXTRA_METRICS, reshape_to_columns


class RunningMetrics:
    """Gives the result of `compute_metrics` without intervals, probabilities or user metrics."""

    def __init__(self, task: str, target_names: Sequence[str]) -> None:
        self.task = task
        self.targets = {name: RunningMoments() for name in target_names}
        self.absolute_errors = {name: RunningMoments() for name in target_names}
        self.class_counts, self.correct_counts = Counter[Any](), Counter[Any]()

    def add_rows(self, y_true: np.ndarray, y_pred: np.ndarray) -> None:
        if self.task == "classification":
            self.class_counts.update(y_true.tolist())
            self.correct_counts.update(y_true[y_true == y_pred].tolist())
            return
        columns = (reshape_to_columns(values).T for values in (y_true, y_pred))
        for name, expected, predicted in zip(self.targets, *columns, strict=True):
            self.targets[name].add_values(expected)
            self.absolute_errors[name].add_values(np.abs(expected - predicted))

    def compute_metrics(self, settings: Mapping[str, Any]) -> dict[str, float]:
        values = self._score_classes() if self.task == "classification" else self._score_targets()
        omitted = set(EXTRA_METRICS) - set(settings["extra"])
        return {name: float(value) for name, value in values.items() if name not in omitted}

    def _score_classes(self) -> dict[str, Any]:
        accuracy = self.correct_counts.total() / self.class_counts.total()
        recalls = [self.correct_counts[name] / count for name, count in self.class_counts.items()]
        return {
            "accuracy": accuracy,
            "balanced_accuracy": np.mean(recalls),
            "error_rate": 1 - accuracy,
        }

    def _score_targets(self) -> dict[str, Any]:
        names = [name for name, target in self.targets.items() if target.count]
        targets = [self.targets[name] for name in names]
        errors = [self.absolute_errors[name] for name in names]
        mse = np.array([error.variance + error.mean * error.mean for error in errors])
        values = {"rmse": np.sqrt(mse).mean(), "mae": np.mean([error.mean for error in errors])}
        if all(target.high > target.low for target in targets):
            values["r2"] = np.mean(1 - mse / [target.variance for target in targets])
        if len(self.targets) > 1:
            values |= {f"rmse.{name}": rmse for name, rmse in zip(names, np.sqrt(mse), strict=True)}
        return values | {"mse": mse.mean(), "max_error": max(error.high for error in errors)}
