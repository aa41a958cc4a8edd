"""The first test row of an ordered split, in a file that is read in batches."""

from collections.abc import Iterable

import numpy as np

from kexp.core.errors import InputError
from kexp.datasets.dataset import RawDataset, Samples
from kexp.datasets.disk import LargeFile
from kexp.datasets.ordered_splits import choose_test_start
from kexp.datasets.readers.batches import make_unsupported_error


def find_test_start(
    file: LargeFile, sample: RawDataset, batches: Iterable[Samples], row_count: int, test_count: int
) -> int:
    """Rows of one date stay together, as in `OrderedSplitter`."""
    start = row_count - test_count
    if sample.times is None or not 0 < start < row_count:
        return start
    column_index, offset, last_day = _find_date_column(file, sample), 0, np.nan
    boundaries = np.empty(0, int)  # the nearest on each side of `start`
    for batch in batches:
        days = batch.X[:, column_index]
        indices = np.flatnonzero(~np.isnan(days))  # a row without a date has the previous one
        steps = np.diff(days[indices], prepend=last_day)
        if (steps < 0).any():
            raise _make_date_error(file, "dates that are almost sorted")
        boundaries = np.concatenate([boundaries, offset + indices[steps > 0]])
        middle = int(np.searchsorted(boundaries, start))
        boundaries = boundaries[max(middle - 1, 0) : middle + 1]
        offset, last_day = offset + len(days), days[indices[-1]] if len(indices) else last_day
    return choose_test_start(boundaries, np.array([start]), row_count, test_count)


def check_date_order(file: LargeFile, sample: RawDataset) -> None:
    if sample.time_order is not None:
        raise _make_date_error(file, "rows sorted by date with the latest first")


def _find_date_column(file: LargeFile, sample: RawDataset) -> int:
    indices = [index for index, column in enumerate(sample.columns) if column.kind == "date"]
    if len(indices) == 1:
        days = sample.rows.X[:, indices[0]]
        if ((days == sample.times) | np.isnan(days)).all():
            return indices[0]
    raise _make_date_error(file, "a split by dates that are not the only dates among the inputs")


def _make_date_error(file: LargeFile, feature: str) -> InputError:
    hint = "Set data.split=random, with data.test_path to test on later rows."
    return make_unsupported_error(file, feature, hint)
