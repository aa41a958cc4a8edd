"""What a model learned: permutation importance and partial dependence, per original column.

The number of predicted rows follows from the data's size and never from a clock, so that the
results are reproducible.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise, starmap
from typing import Any, Protocol

import numpy as np
import pandas as pd

from kexp.core.parallel import make_slices
from kexp.estimators.preprocessing import Preprocessor
from kexp.evaluation.metrics import reshape_to_columns
from kexp.evaluation.probabilities import Probabilities

# The held-out rows are divided into this many parts, whose spread gives the standard error.
PART_COUNT = 5
MIN_PART_ROWS, MAX_PART_ROWS = 6, 400
# With more columns, a small sample screens them all, and this many are measured again.
REFINED_COLUMN_COUNT, MIN_REFINED_PART_ROWS = 20, 24
# A kernel model's work for one row is about (training rows) * (features + KERNEL_COST).
WORK_BUDGET, KERNEL_COST, MAX_COSTED_TRAINING_ROWS = 1e9, 30, 10_000
MAX_BATCH_VALUES = 2**21
GRID_SIZE, MAX_GRID_CATEGORIES = 20, 8
MIN_BACKGROUND_ROWS, MAX_BACKGROUND_ROWS, MAX_GRID_SAMPLE_ROWS = 16, 100, 2000


class HeldOutData(Protocol):
    """The attributes of a data set that this module reads."""

    @property
    def task(self) -> str: ...
    @property
    def X_train(self) -> np.ndarray: ...
    @property
    def y_train(self) -> np.ndarray: ...
    @property
    def X_test(self) -> np.ndarray: ...
    @property
    def y_test(self) -> np.ndarray: ...
    @property
    def preprocessor(self) -> Preprocessor: ...


@dataclass(frozen=True)
class Importance:
    metric: str  # "rmse", "relative_rmse", "brier" or "error_rate"
    # Shape (2, columns, parts, targets): the mean loss before and after permuting each column.
    losses: np.ndarray

    @classmethod
    def concatenate_parts(cls, importances: Sequence[Importance]) -> Importance:
        """Pool the folds that have the last one's metric: a fold may lack probabilities."""
        metric = importances[-1].metric
        losses = [importance.losses for importance in importances if importance.metric == metric]
        return cls(metric, np.concatenate(losses, axis=2))

    def align_columns(self, measured: Preprocessor, requested: Preprocessor) -> Importance:
        """Return the losses of the `requested` columns. One that the model lacks has no effect."""
        indices = {column.name: index for index, column in enumerate(measured.columns)}
        unchanged = self.losses[[0, 0], 0]
        losses = [
            self.losses[:, indices[column.name]] if column.name in indices else unchanged
            for column in requested.columns
        ]
        return Importance(self.metric, np.stack(losses, axis=1))

    def _compute_increase(self, losses: Any) -> Any:
        before, after = np.ma.sqrt(losses) if self.metric.endswith("rmse") else losses
        return (after - before).mean(axis=-1)

    def build_table(self, preprocessor: Preprocessor) -> pd.DataFrame:
        """Return a row per column, most important first, indexed by the column's index."""
        losses = np.ma.masked_invalid(self.losses)  # a part may have no value of some target
        by_part = self._compute_increase(losses)
        standard_error = by_part.std(axis=1, ddof=1) / np.sqrt(by_part.count(axis=1))
        table = pd.DataFrame(
            {
                "feature": [column.name for column in preprocessor.columns],
                "importance": self._compute_increase(losses.mean(axis=2)).filled(np.nan),
                "standard_error": standard_error.filled(np.nan),
                "metric": self.metric,
            }
        )
        return table.sort_values("importance", ascending=False, kind="stable")


def _get_feature_slices(preprocessor: Preprocessor) -> list[slice]:
    offsets = preprocessor.get_feature_indices(list(range(len(preprocessor.columns) + 1)))
    return list(starmap(slice, pairwise(offsets)))


def _get_row_budget(dataset: HeldOutData) -> int:
    row_count, feature_count = dataset.X_train.shape
    row_cost = min(row_count, MAX_COSTED_TRAINING_ROWS) * (feature_count + KERNEL_COST)
    return int(WORK_BUDGET / row_cost)


def _predict_variants(
    predict: Callable[[np.ndarray], np.ndarray],
    X: np.ndarray,
    replacements: Sequence[tuple[slice, np.ndarray]],
) -> np.ndarray:
    """Predict a copy of X for each (features, values), in few calls: (copies, rows, outputs)."""
    outputs = []
    for batch in make_slices(len(replacements), MAX_BATCH_VALUES // X.size + 1):
        copies = np.tile(X, (len(replacements[batch]), 1, 1))
        for copy, (features, values) in zip(copies, replacements[batch], strict=True):
            copy[:, features] = values
        outputs.append(
            np.reshape(predict(copies.reshape(-1, X.shape[1])), (len(copies), len(X), -1))
        )
    return np.concatenate(outputs)


def _compute_row_losses(
    metric: str, model: Any, output: np.ndarray, y_true: np.ndarray
) -> np.ndarray:
    if metric == "brier":
        return Probabilities(model.classes_, output).compute_brier_losses(y_true)[:, None]
    y_true = reshape_to_columns(y_true)
    return (
        np.square(output - y_true) if metric.endswith("rmse") else (output != y_true).astype(float)
    )


def compute_importance(
    model: Any, dataset: HeldOutData, use_probabilities: bool, part_count: int = PART_COUNT
) -> Importance:
    """Measure the test loss with each column's values taken from other test rows.

    A fold of a cross-validation is one part, and gets that part's share of the budget.
    """
    metric = "brier" if use_probabilities else "error_rate"
    metric = "rmse" if dataset.task == "regression" else metric
    y_train, variances = reshape_to_columns(dataset.y_train), np.ones(1)
    if metric == "rmse" and y_train.shape[1] > 1:
        # Otherwise the target with the largest values would determine the ranking.
        is_constant = np.nanmin(y_train, axis=0) == np.nanmax(y_train, axis=0)
        metric, variances = "relative_rmse", np.where(is_constant, np.inf, np.nanvar(y_train, 0))
    predict = model.predict_proba if metric == "brier" else model.predict
    slices, rng = _get_feature_slices(dataset.preprocessor), np.random.default_rng(0)
    parts = np.array_split(order := rng.permutation(len(dataset.y_test)), part_count)

    def measure_losses(columns: Sequence[int], budget: int, min_size: int) -> np.ma.MaskedArray:
        """Return the losses of single rows, with shape (2, columns, parts, rows, targets)."""
        size = np.clip(budget // (PART_COUNT * len(columns)), min_size, MAX_PART_ROWS)
        # A small part repeats its rows, each time with another donor.
        rows = np.concatenate([np.resize(part, size) for part in parts if len(part)])
        donors = np.concatenate([rng.permutation(order) for _ in range(0, len(rows), len(order))])
        X, donor_inputs = dataset.X_test[rows], dataset.X_test[donors[: len(rows)]]
        replacements = [(slices[j], donor_inputs[:, slices[j]]) for j in columns]
        outputs = _predict_variants(predict, X, [(slice(None), X), *replacements])
        losses = np.array(
            [_compute_row_losses(metric, model, output, dataset.y_test[rows]) for output in outputs]
        ).reshape(len(outputs), -1, size, reshape_to_columns(dataset.y_test).shape[1])
        losses = losses / variances
        return np.ma.masked_invalid(np.broadcast_arrays(losses[:1], losses[1:]))

    budget, is_screened = _get_row_budget(dataset), len(slices) > REFINED_COLUMN_COUNT
    budget //= 2 if is_screened else 1
    min_size = MIN_PART_ROWS if is_screened else MIN_REFINED_PART_ROWS
    row_losses = measure_losses(range(len(slices)), budget, min_size)
    losses = row_losses.mean(axis=3)
    if is_screened and row_losses.shape[3] < MAX_PART_ROWS:
        # Changes of either sign identify an input that the model uses, even in a small sample.
        changes = abs(row_losses[1] - row_losses[0]).mean(axis=(1, 2, 3)).filled(0)
        leading = np.argsort(-changes, stable=True)[:REFINED_COLUMN_COUNT].tolist()
        losses[:, leading] = measure_losses(leading, budget, MIN_REFINED_PART_ROWS).mean(axis=3)
    return Importance(metric, losses.filled(np.nan))


def compute_partial_dependence(
    model: Any, dataset: HeldOutData, column_index: int, use_probabilities: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return a column's values in the user's units, and the mean prediction at each of them.

    The means have a column per target, or per class: its probability or predicted frequency.
    """
    preprocessor, rng = dataset.preprocessor, np.random.default_rng(0)
    features = _get_feature_slices(preprocessor)[column_index]
    sample_size = min(len(dataset.X_train), MAX_GRID_SAMPLE_ROWS)
    X = dataset.X_train[rng.choice(len(dataset.X_train), sample_size, replace=False)]
    unscaled = preprocessor.unscale_inputs(X)[:, features]
    if codes := preprocessor.seen[column_index]:
        indices, rows, counts = np.unique(
            unscaled.argmax(axis=1), return_index=True, return_counts=True
        )
        frequent = np.sort(np.argsort(-counts, stable=True)[:MAX_GRID_CATEGORIES])
        labels = np.array(preprocessor.columns[column_index].categories)[codes]
        rows, grid = rows[frequent], labels[indices[frequent]]
    else:
        grid, rows = np.unique(unscaled[:, 0], return_index=True)
        if len(grid) > GRID_SIZE:  # without the extremes, where the model has few rows
            ranks = np.linspace(0.02 * len(grid), 0.98 * len(grid), GRID_SIZE).astype(int)
            grid, rows = grid[ranks], rows[ranks]

    def predict_outputs(X: np.ndarray) -> np.ndarray:
        if dataset.task == "regression":
            return model.predict(X)
        if use_probabilities:
            return model.predict_proba(X)
        return reshape_to_columns(model.predict(X)) == model.classes_

    size = np.clip(_get_row_budget(dataset) // 400, MIN_BACKGROUND_ROWS, MAX_BACKGROUND_ROWS)
    replacements = [(features, X[row, features]) for row in rows]
    return grid, _predict_variants(predict_outputs, X[:size], replacements).mean(axis=1)
