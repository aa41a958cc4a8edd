"""Out-of-sample predictions, with the training rows that calibration needs."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from kexp.core.arrays import Array
from kexp.core.duplicates import group_duplicate_rows
from kexp.core.grouping import sort_unique
from kexp.core.training_set import TrainingSet

MAX_DESIGN_ROWS = 1024
FOLD_COUNT = 5
SERIES_BLOCK_ROWS = 10


def draw_indices(row_count: int, max_rows: int) -> Array:
    """Return sorted indices. They are random, since a stride can alias with a grid of inputs."""
    if row_count <= max_rows:
        return np.arange(row_count)
    return np.sort(np.random.default_rng(0).choice(row_count, max_rows, replace=False))


@dataclass(frozen=True)
class HeldOutSample:
    """A copy of some training rows, in their order, whose size does not grow with the data."""

    rows: TrainingSet
    indices: Array  # into `rows`, ascending: the rows that were held out
    predictions: Array  # for those rows; NaN where there is none
    design_indices: Array  # into `rows`: a uniform sample of the training set
    training_row_count: int
    is_ordered: bool

    @classmethod
    def from_predictions(
        cls,
        data: TrainingSet,
        predictions: Array,
        indices: Array | None = None,
        is_ordered: bool = False,
    ) -> Self:
        """`indices` are the rows of `data` that `predictions` belong to, by default all."""
        indices = np.arange(len(data)) if indices is None else indices
        order, design_indices = np.argsort(indices), draw_indices(len(data), MAX_DESIGN_ROWS)
        kept = sort_unique(np.concatenate([indices, design_indices]))
        return cls(
            data[kept],
            np.searchsorted(kept, indices[order]),
            predictions[order],
            np.searchsorted(kept, design_indices),
            len(data),
            is_ordered,
        )

    @property
    def is_leave_one_out(self) -> bool:
        """Whether only copies of a row were held out with it, as opposed to groups or periods."""
        return not (self.is_ordered or self._has_groups)

    @property
    def _has_groups(self) -> bool:
        return self.rows.groups is not None and bool(np.ptp(self.rows.groups) > 0)

    @cached_property
    def clusters(self) -> Array:
        """An index for each of `rows`, shared by a group, a block of a series, or copies."""
        rows = self.rows
        if rows.groups is not None and self._has_groups:
            return np.unique_inverse(rows.groups)[1]
        if self.is_ordered:
            return np.arange(len(rows)) // SERIES_BLOCK_ROWS
        return group_duplicate_rows(rows)

    def assign_folds(self, fold_count: int = FOLD_COUNT) -> Array:
        """Return a fold index for each of `rows`. In a series, a fold is a period."""
        if not self.is_ordered:
            return self.clusters % fold_count
        ranks = np.searchsorted(self.indices, np.arange(len(self.rows)), side="right") - 1
        return ranks * fold_count // len(self.indices)  # negative before the first held-out row
