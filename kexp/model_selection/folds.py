"""Splits training rows for validation, without leaks through duplicates, groups or time."""

import numpy as np

from kexp.core.arrays import Array
from kexp.core.duplicates import group_duplicate_rows
from kexp.core.training_set import TrainingSet

type Fold = tuple[Array, Array]  # the indices of the training rows, and of the held-out rows

FOLD_COUNT, MAX_ORDERED_FOLDS = 5, 3
TARGET_HELD_OUT_ROWS = 900  # no further fold is run once about this many rows are scored
MAX_HELD_OUT_ROWS = 50_000


def split_folds(data: TrainingSet, is_ordered: bool, seed: int) -> list[Fold]:
    """Return folds whose rows keep their order. An ordered fold trains only on earlier rows."""
    groups = data.groups if data.groups is not None and np.ptp(data.groups) > 0 else None
    if is_ordered and (folds := _split_ordered(len(data), groups)):
        return folds
    groups = group_duplicate_rows(data) if groups is None else np.unique_inverse(groups)[1]
    part_count = min(groups.max() + 1, max(FOLD_COUNT, len(data) // MAX_HELD_OUT_ROWS))
    parts = (np.random.default_rng(seed).permutation(groups.max() + 1) % part_count)[groups]
    fold_count = int(np.clip(TARGET_HELD_OUT_ROWS * part_count // len(data), 1, part_count))
    return [(np.flatnonzero(parts != k), np.flatnonzero(parts == k)) for k in range(fold_count)]


def _split_ordered(row_count: int, groups: Array | None) -> list[Fold]:
    """Return no folds if the groups span so much of the period that few training rows remain."""
    size = int(np.clip(row_count // 6, 1, MAX_HELD_OUT_ROWS))
    max_folds = min(MAX_ORDERED_FOLDS, row_count - 1)
    fold_count = int(np.clip(round(TARGET_HELD_OUT_ROWS / size), 1, max_folds))
    starts = row_count - size * np.arange(1, fold_count + 1)
    folds = [(np.arange(start), np.arange(start, start + size)) for start in starts]
    if groups is None:
        return folds
    folds = [(train[~np.isin(groups[train], groups[test])], test) for train, test in folds]
    return [(train, test) for train, test in folds if len(train) >= len(test)]
