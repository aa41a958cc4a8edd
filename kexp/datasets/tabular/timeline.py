"""A series' time order, and its segments without gaps."""

import re

import numpy as np

from kexp.core.errors import InputError
from kexp.datasets.lags import build_lag_matrix
from kexp.datasets.tabular.cells import DATE, is_value, normalize_text
from kexp.datasets.tabular.columns import ColumnParser
from kexp.datasets.tabular.groups import find_group_column, read_groups
from kexp.datasets.tabular.table import ReadOptions, Table
from kexp.estimators.preprocessing import Column

_TIME_COLUMN_NAME = re.compile(r"(t|time|timestamp|date|epoch|year|day|step)([ _(\[].*)?")
# A step above this multiple of the typical one is a gap: a missing row gives 2, and months 1.1.
MAX_STEP_RATIO = 1.5
_IGNORE_GAPS_HINT = "set data.gaps=ignore to take the rows as evenly spaced, in the file's order."


class Timeline:
    """`table` has the rows from oldest to newest; `ticks` rises by more than 1 across a gap.

    With data.groups, each group is a series of its own, and its rows are consecutive in `table`.
    """

    def __init__(
        self, table: Table, series_names: list[str], options: ReadOptions, gaps: str
    ) -> None:
        self.gaps = gaps
        self.notes: list[str] = []
        self.dates: np.ndarray | None = None
        row_indices = np.flatnonzero(~table.find_blank_rows())
        blank_counts = row_indices - np.arange(len(row_indices))
        self.table, self.groups = table.take(row_indices), np.zeros(len(row_indices), dtype=int)
        if name := find_group_column(self.table, options, series_names):
            groups = read_groups(self.table, name, options).codes
            order = np.argsort(groups, stable=True)
            self.table, self.groups = self.table.take(order), groups[order]
            row_indices, blank_counts, series_names = (
                row_indices[order],
                blank_counts[order],
                [*series_names, name],
            )
        same_group = np.diff(self.groups) == 0
        if gaps == "ignore":
            self._set_ticks(np.zeros_like(same_group))
        elif time_column := _find_times(self.table, series_names, options, same_group):
            self._order_by_time(*time_column)
        else:
            is_gap = same_group & (np.diff(blank_counts) > 0)
            if gaps == "auto" and is_gap.any():
                blank_indices = np.flatnonzero(table.find_blank_rows())
                first_blank = blank_indices[blank_indices > row_indices[is_gap.argmax()]][0]
                raise InputError(
                    ""
                    f"{table.format_location(first_blank)} "
                    "is blank. Set data.gaps=break if blank rows are missing values, or "
                    f"{_IGNORE_GAPS_HINT}"
                )
            self._set_ticks(is_gap)

    def _set_ticks(self, is_gap: np.ndarray) -> None:
        self.ticks = np.cumsum(np.append(0, 1 + (is_gap | (np.diff(self.groups) != 0))))

    def _order_by_time(self, column: Column, times: np.ndarray) -> None:
        self.notes.append(f"Time is column {column.name!r}.")
        if times[0] > times[np.flatnonzero(self.groups == self.groups[0])[-1]]:
            self.table, times = self.table.take(np.arange(len(times))[::-1]), times[::-1]
            self.groups = self.groups[::-1]
            self.notes.append("Reversed the rows, which ran from newest to oldest.")
        steps, same_group = np.diff(times), np.diff(self.groups) == 0
        if (is_invalid := same_group & ~(steps > 0)).any():
            raise InputError(
                f"{self.table.format_location(int(is_invalid.argmax()) + 1)}: the time in column "
                f"{column.name!r} is missing, repeated or out of order. Give each row its own "
                "time, name a column that separates several series in data.groups, or "
                f"{_IGNORE_GAPS_HINT}"
            )
        typical_step = np.quantile(steps[same_group], 0.25, method="lower")
        self._set_ticks(steps > MAX_STEP_RATIO * typical_step)
        self.dates = times if column.kind == "date" else None

    def build_windows(
        self, values: np.ndarray, lags: int, horizon: int, has_target: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the lag windows, and for each the index of the row `horizon` steps ahead."""
        span = lags + horizon - 1
        if len(values) <= span:
            raise InputError(
                f"{self.table.file_name} has {len(values):,} rows, but data.lags and data.horizon "
                f"need at least {span + 1:,}."
            )
        lagged = build_lag_matrix(values[: len(values) - horizon], lags)
        is_contiguous = self.ticks[span:] - self.ticks[: len(lagged)] == span
        in_one_group = self.groups[span:] == self.groups[: len(lagged)]
        if not in_one_group.any():
            raise InputError(
                f"No group of {self.table.file_name} has the {span + 1:,} rows that data.lags and "
                "data.horizon need. Lower them, or check data.groups."
            )
        if self.gaps == "auto" and is_contiguous[in_one_group].mean() < 0.5:
            is_gap = (np.diff(self.ticks) > 1) & (np.diff(self.groups) == 0)
            raise InputError(
                f"Most windows of {self.table.file_name} cross a gap in time, the first before "
                f"{self.table.format_location(int(is_gap.argmax()) + 1)}. Set "
                f"data.gaps=break to use only the rest, or {_IGNORE_GAPS_HINT}"
            )
        is_complete = is_contiguous & ~np.isnan(lagged).any(axis=1)
        if has_target is not None:
            is_complete &= has_target[span:]
        if not is_complete.any():
            raise InputError(
                f"Every window of {self.table.file_name} has a gap or a missing value. Lower "
                "data.lags."
            )
        if dropped_count := np.count_nonzero(in_one_group & ~is_complete):
            self.notes.append(f"Windows left out for a gap or a missing value: {dropped_count:,}.")
        return lagged[is_complete], span + np.flatnonzero(is_complete)


def _find_times(
    table: Table, series_names: list[str], options: ReadOptions, same_group: np.ndarray
) -> tuple[Column, np.ndarray] | None:
    """Return the time column: dates, or monotonic numbers named as time or first and uniform."""
    if not same_group.any():
        return None
    first_cells = {
        name: str(cells[0].as_py()).strip()
        for name, cells in table.columns.items()
        if name not in series_names
    }
    for name in sorted(first_cells, key=lambda name: not DATE.fullmatch(first_cells[name])):
        is_named = _TIME_COLUMN_NAME.fullmatch(normalize_text(name))
        if (
            DATE.fullmatch(first_cells[name])
            or is_named
            or (name == table.names[0] and is_value(first_cells[name]))
        ):
            column, times, _ = ColumnParser(table, name, options).read()
            steps = np.diff(times)[same_group]
            is_increasing, is_decreasing = (steps > 0).all(), (steps < 0).all()
            is_evenly_spaced = (
                is_increasing and np.isclose(steps, steps.min(), rtol=0.01, atol=0).mean() > 0.5
            )
            is_clock = column.kind == "duration" and (
                is_increasing or is_decreasing or np.nanmax(times) < 1
            )
            is_counter = column.kind == "number" and (
                is_evenly_spaced or (is_named and (is_increasing or is_decreasing))
            )
            if column.kind == "date" or is_clock or is_counter:
                return column, times
    return None
