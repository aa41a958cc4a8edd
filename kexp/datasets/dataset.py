"""A source's output (`RawDataset`), and a model's input (`Dataset`)."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from kexp.core.parallel import MIN_PARALLEL_COLUMN_LENGTH, map_items
from kexp.datasets.disk import LargeFile
from kexp.estimators.preprocessing import Column, Preprocessor

type Settings = dict[str, Any]
type TickSplit = tuple[np.ndarray, np.ndarray]  # the ticks of a series' training and test rows
type TrueFunction = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Samples:
    """Examples before preprocessing. In `X` a category is its code, and a missing value is NaN."""

    X: np.ndarray
    y: np.ndarray
    y_noise_free: np.ndarray | None = None
    is_corrupted: np.ndarray | None = None  # a mask of the injected outliers and wrong labels
    source_cells: pd.DataFrame | None = None  # the original text of dates and categories
    groups: np.ndarray | None = None  # an integer code per row, from data.groups
    ticks: np.ndarray | None = None  # of a series: consecutive time steps differ by 1

    def take(self, indices: np.ndarray) -> Samples:
        _, *other_fields = vars(self).values()
        parts: list[Any] = [
            None if part is None else part.take(indices, axis=0) for part in other_fields
        ]
        return Samples(self._take_inputs(indices), *parts)

    def _take_inputs(self, indices: np.ndarray) -> np.ndarray:
        X = np.empty((len(indices), self.X.shape[1]), order="F")

        def fill_column(j: int) -> None:
            self.X[:, j].take(indices, out=X[:, j], mode="clip")

        map_items(fill_column, range(X.shape[1]), len(X) > MIN_PARALLEL_COLUMN_LENGTH)
        return X


@dataclass(frozen=True)
class RawDataset:
    rows: Samples
    test_rows: Samples | None  # None: they are to be split from `rows`
    columns: list[Column]
    target_names: list[str]
    task: str
    is_ordered: bool = False
    true_function: TrueFunction | None = None
    true_weights: np.ndarray | None = None
    notes: list[str] = field(default_factory=list)
    file_columns: list[str] = field(default_factory=list)
    # As `Dataset.target_lag_indices`, but of `columns`, before one-hot encoding.
    target_lag_columns: list[list[int] | None] | None = None
    # Of ordered rows: a number per row that never decreases with time, and the row indices from
    # earliest to latest. None: each row is later than the one before it.
    times: np.ndarray | None = None
    time_order: np.ndarray | None = None
    last_values: np.ndarray | None = None  # the last `lags` rows of a series, a column per signal


@dataclass(frozen=True)
class BatchedRows:
    """All the rows of a dataset that exceeds the memory budget. Each iteration reads the file."""

    file: LargeFile
    iterate_train: Callable[[], Iterator[Samples]]
    iterate_test: Callable[[], Iterator[Samples]]
    train_count: int
    test_count: int


@dataclass(frozen=True)
class Dataset:
    X_train: np.ndarray  # float64, encoded and scaled
    y_train: np.ndarray  # 1-D for one target, else NaN where missing; classes keep their labels
    X_test: np.ndarray
    y_test: np.ndarray
    task: str  # "regression" or "classification"
    feature_names: list[str]
    target_names: list[str]
    test_inputs: pd.DataFrame  # before encoding and scaling
    y_test_noise_free: np.ndarray | None  # the test targets without their noise
    true_function: TrueFunction | None  # the noise-free function, of unscaled inputs
    is_ordered: bool  # the training rows run from earliest to latest
    notes: list[str]  # messages that describe the loading steps
    true_weights: np.ndarray | None
    preprocessor: Preprocessor
    # For a file's series, per target: the feature indices of its own lags, newest first, or None
    # if they are not numeric inputs.
    target_lag_indices: list[list[int] | None] | None = None
    train_groups: np.ndarray | None = None  # an integer code per training row, from data.groups
    split: str | None = None  # "random" or "ordered"; None if the source supplies the test rows
    # Nonzero only for the final model of `data.test_size=0`. It trains on all rows, and the test
    # rows are those that this many folds test on.
    fold_count: int = 0
    test_indices: Any = None  # the test rows' indices among all rows, unless the source splits them
    train_ticks: np.ndarray | None = None  # as `Samples.ticks`
    test_ticks: np.ndarray | None = None
    last_values: np.ndarray | None = None  # as in `RawDataset`
    is_free_run: bool = False  # predictions replace the measured lags of the targets
    # If set, the arrays above hold only a sample of the training rows and of the test rows.
    batches: BatchedRows | None = None

    @property
    def row_counts(self) -> tuple[int, int]:
        """The numbers of training and of test rows."""
        if self.batches:
            return self.batches.train_count, self.batches.test_count
        return len(self.X_train), len(self.X_test)

    @property
    def tick_split(self) -> TickSplit | None:
        """The split to repeat with other lags. None for a test file, and for a final model."""
        is_split = self.split is not None and not self.fold_count
        if is_split and self.train_ticks is not None and self.test_ticks is not None:
            return self.train_ticks, self.test_ticks
        return None

    def select_test_rows(self, mask: np.ndarray) -> Dataset:
        names = ("X_test", "y_test", "y_test_noise_free", "test_indices", "test_ticks")
        arrays = {name: rows[mask] for name in names if (rows := getattr(self, name)) is not None}
        return replace(self, test_inputs=self.test_inputs[mask].reset_index(drop=True), **arrays)
