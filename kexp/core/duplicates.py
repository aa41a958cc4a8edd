"""Tells copies of a training row from repeated observations."""

import numpy as np

from kexp.core.arrays import Array
from kexp.core.grouping import group_equal_rows
from kexp.core.training_set import TrainingSet

# Inputs with this many rows per level and this few levels, such as days, act as categories.
MIN_ROWS_PER_LEVEL, MAX_LEVELS = 5, 31


def group_duplicate_rows(data: TrainingSet) -> Array:
    """Return a group index per row. Duplicate rows share a group, so validation cannot leak them.

    Equal inputs with different targets are separate observations. So are duplicates if every input
    has a few frequent levels, because new rows will repeat those too.
    """
    first, groups = group_equal_rows(data.X)
    if len(first) == len(data):
        return groups
    if len(data) >= MIN_ROWS_PER_LEVEL * len(first):
        level_count = max(len(np.unique(column)) for column in data.X[first].T)
        if level_count <= MAX_LEVELS:
            return np.arange(len(data))
    return group_equal_rows(np.hstack([data.X, data.targets]))[1]
