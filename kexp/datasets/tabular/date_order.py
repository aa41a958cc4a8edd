"""Whether a table's rows are sorted by a column of calendar dates."""

import re
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from kexp.core.errors import InputError
from kexp.datasets.tabular.columns import ColumnParser, ParsedColumn
from kexp.datasets.tabular.table import ReadOptions, Table

# A column that is mostly empty needs this many distinct dates, or its order may be chance.
MIN_SPARSE_DATES = 10
_CALENDAR_DIRECTIVE = re.compile(r"%[YyGmbBdjcx]")
# Tried on a column that is not an input, where only the order of the dates matters.
_AMBIGUOUS_FORMATS = ("day_first", "month_first", "%b-%y", "%b-%d")


class DateOrder(NamedTuple):
    times: np.ndarray  # per row; a row with no date has that of the row before it in the file
    time_order: np.ndarray | None  # the row indices from earliest to latest, unless they ascend
    date_count: int  # of distinct dates
    note: str


def find_date_order(
    table: Table, parsed_columns: list[ParsedColumn], options: ReadOptions
) -> DateOrder | None:
    """Return the order of the monotonic date column with the most distinct dates, if any."""
    parsed_by_name = {
        parsed.column.name: parsed for parsed in parsed_columns if parsed.column.kind != "category"
    }
    orders = [
        order
        for name in table.names
        for days in _get_candidate_dates(table, name, parsed_by_name.get(name), options)
        if (order := _find_order(name, days))
    ]
    return max(orders, key=lambda order: order.date_count, default=None)


def _get_candidate_dates(
    table: Table, name: str, parsed: ParsedColumn | None, options: ReadOptions
) -> list[np.ndarray]:
    """Return the column's days for each format that parses it, if it holds calendar dates."""
    date_format = options.date_format or ""
    is_clock_format = "%" in date_format and not _CALENDAR_DIRECTIVE.search(date_format)
    if parsed is not None:
        is_clock = is_clock_format and parsed.column.date_format == date_format
        return [parsed.values] if parsed.column.kind == "date" and not is_clock else []
    candidates = []
    for formats in ([None if is_clock_format else options.date_format], _AMBIGUOUS_FORMATS):
        for candidate_format in formats:
            with suppress(InputError):
                parser = ColumnParser(table, name, options._replace(date_format=candidate_format))
                candidates.append(parser.read_dates())
        if candidates:
            break
    return [days for days in candidates if days is not None]


def _find_order(name: str, days: np.ndarray) -> DateOrder | None:
    is_known = ~np.isnan(days)
    known_days = days[is_known]
    steps = np.diff(known_days)
    increase_count, decrease_count = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
    date_count = int(1 + increase_count + decrease_count)
    is_sparse = 2 * len(known_days) < len(days)
    if (increase_count and decrease_count) or date_count < (MIN_SPARSE_DATES if is_sparse else 2):
        return None
    times = known_days[np.maximum(np.cumsum(is_known) - 1, 0)]
    time_order = np.arange(len(days))[::-1] if decrease_count else None
    direction = "latest" if decrease_count else "earliest"
    note = (
        f"The rows are sorted by the dates in {name!r}, {direction} first, so splits follow time."
    )
    return DateOrder(times, time_order, date_count, note)
