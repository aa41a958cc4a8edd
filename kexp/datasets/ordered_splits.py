"""Splits that test on later rows than they train on."""

import numpy as np

from kexp.datasets.dataset import RawDataset

# A boundary moves out of a run of equal times only if each side keeps this fraction of its rows.
MIN_RETAINED_FRACTION = 0.25


class OrderedSplitter:
    """Cuts the sequence of rows, never inside a group, and between distinct times if it can.

    Groups are sequenced by their mean position in time. Each split returns the training indices
    from earliest to latest, and the test indices in the file's order.
    """

    def __init__(self, raw_dataset: RawDataset) -> None:
        self.row_count = len(raw_dataset.rows.y)
        order, groups = raw_dataset.time_order, raw_dataset.rows.groups
        self.time_order = np.arange(self.row_count) if order is None else order
        # Indices into `time_order`, and the boundaries at which they may be cut.
        self.sequence = np.arange(self.row_count)
        self.allowed = self.preferred = self.sequence[1:]
        if groups is not None:
            groups = groups[self.time_order]
            positions = np.bincount(groups, self.sequence)[groups] / np.bincount(groups)[groups]
            self.sequence = np.lexsort((groups, positions))
            self.allowed = self.preferred = 1 + np.flatnonzero(np.diff(groups[self.sequence]))
        if raw_dataset.times is not None:
            times = raw_dataset.times[self.time_order[self.sequence]]
            latest_before = np.maximum.accumulate(times)[self.allowed - 1]
            earliest_after = np.minimum.accumulate(times[::-1])[::-1][self.allowed]
            self.preferred = self.allowed[latest_before < earliest_after]

    def split_hold_out(self, test_count: int) -> tuple[np.ndarray, np.ndarray]:
        start = self.row_count - test_count
        if 0 < start < self.row_count:
            start = choose_test_start(self.preferred, self.allowed, self.row_count, test_count)
        return self._get_indices(start, self.row_count)

    def split_fold(self, fold_count: int, fold: int) -> tuple[np.ndarray, np.ndarray]:
        """As scikit-learn's `TimeSeriesSplit`, with each boundary moved to a permitted one."""
        boundaries = self.preferred if len(self.preferred) >= fold_count else self.allowed
        test_count = self.row_count // (fold_count + 1)
        starts = []
        for remaining in range(fold_count, 0, -1):
            # Each later fold needs a boundary of its own.
            candidates = boundaries[: len(boundaries) - remaining + 1]
            starts.append(_find_nearest(candidates, self.row_count - remaining * test_count))
            boundaries = boundaries[boundaries > starts[-1]]
        return self._get_indices(*[*starts, self.row_count][fold : fold + 2])

    def _get_indices(self, start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        train = self.time_order[np.sort(self.sequence[:start], stable=True)]
        return train, np.sort(self.time_order[self.sequence[start:stop]], stable=True)


def choose_test_start(
    preferred: np.ndarray, allowed: np.ndarray, row_count: int, test_count: int
) -> int:
    """Return the boundary nearest to `test_count` rows before the end: if near, a preferred one."""
    start, max_start = row_count - test_count, row_count - MIN_RETAINED_FRACTION * test_count
    is_near = (preferred >= MIN_RETAINED_FRACTION * start) & (preferred <= max_start)
    return _find_nearest(preferred[is_near] if is_near.any() else allowed, start)


def _find_nearest(boundaries: np.ndarray, index: int) -> int:
    return int(boundaries[np.abs(boundaries - index).argmin()])
