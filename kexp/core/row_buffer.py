"""The first rows of a stream, retained until they suffice to choose the `auto` settings."""

from dataclasses import dataclass

import numpy as np

from kexp.core.training_set import TrainingSet, concatenate_rows

MIN_TUNING_ROWS = 500
# A stream that starts with silence or with one class is buffered until this many rows differ from
# the median, but not beyond MAX_BUFFERED_ROWS.
MIN_VARYING_ROWS = 20
MAX_BUFFERED_ROWS = 10_000
# Geometric growth keeps the total cost of tuning within a constant factor of the last one.
RETUNING_GROWTH = 1.5


def is_sufficient(rows: TrainingSet, min_row_count: int = 0) -> bool:
    """Return whether settings chosen from these rows may be fixed for the rest of a stream."""
    if len(rows) < min_row_count:
        return False
    if not MIN_TUNING_ROWS <= len(rows) < MAX_BUFFERED_ROWS:
        return len(rows) >= MAX_BUFFERED_ROWS
    inputs, targets = (part != np.median(part, axis=0) for part in (rows.X, rows.targets))
    return min(inputs.any(axis=1).sum(), targets.sum(axis=0).min()) >= MIN_VARYING_ROWS


@dataclass(frozen=True)
class RowBuffer:
    """Immutable, so that a chunk that fails leaves the previous buffer intact."""

    rows: TrainingSet
    tuned_row_count: int

    @classmethod
    def copy_rows(cls, rows: TrainingSet) -> RowBuffer:
        """Buffer rows that have just been tuned on. Callers may overwrite their arrays."""
        return cls(concatenate_rows([rows]), len(rows))

    def append_rows(self, rows: TrainingSet) -> RowBuffer:
        return RowBuffer(concatenate_rows([self.rows, rows]), self.tuned_row_count)

    def needs_tuning(self, min_row_count: int = 0) -> bool:
        has_grown = len(self.rows) >= RETUNING_GROWTH * self.tuned_row_count
        return has_grown or is_sufficient(self.rows, min_row_count)
