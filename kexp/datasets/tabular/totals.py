"""Removal of the summary rows (sums, averages) below a spreadsheet's table."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kexp.datasets.tabular.cells import is_value, normalize_text
from kexp.datasets.tabular.table import Table

MAX_SUMMARY_ROWS = 10  # including annotations between them
MIN_SUMMED_VALUES = 3
_SUMMARY_LABELS = {"total", "totals", "grand total", "sum", "mean", "average"}
# These may be a data row's label, so they count only beside an unambiguous summary row.
_AMBIGUOUS_LABELS = {"min", "minimum", "max", "maximum", "median", "count", "sd", "std", "stdev"}


def drop_summary_rows(
    table: Table, sum_earlier_rows: Callable[[str], float] = lambda name: 0.0
) -> Table:
    """If `table` is a file's last batch, `sum_earlier_rows` sums a column of the other batches."""
    row_indices = np.flatnonzero(~table.find_blank_rows())[1:][-MAX_SUMMARY_ROWS:]
    start_index, is_certain = None, False
    for row_index in row_indices[::-1].tolist():
        cells = {name: column[row_index].as_py() for name, column in table.columns.items()}
        non_empty_names = [name for name, cell in cells.items() if cell is not None]
        label = str(cells[non_empty_names[0]])
        normalized_label = normalize_text(label).rstrip(":")
        if normalized_label in _SUMMARY_LABELS | _AMBIGUOUS_LABELS and _is_first_occurrence(
            table.columns[non_empty_names[0]], row_index
        ):
            is_certain |= normalized_label in _SUMMARY_LABELS
            start_index = (
                start_index if normalized_label == "max" else row_index
            )  # Max may be a person's name
        elif len(non_empty_names) < len(cells) and all(
            _is_sum(table.columns[name], row_index, partial(sum_earlier_rows, name))
            for name in non_empty_names
        ):
            start_index, is_certain = row_index, True
        elif non_empty_names != table.names[:1] or is_value(label) or len(cells) == 1:
            break
    if start_index is None or not is_certain:
        return table
    note = f"Left out the summary under the table, from {table.format_location(start_index)}."
    return replace(table.take(np.arange(start_index)), notes=[*table.notes, note])


def _is_first_occurrence(cells: pa.Array, row_index: int) -> bool:
    return cells[row_index].as_py() not in cells[:row_index].unique().to_pylist()


def _is_sum(cells: pa.Array, row_index: int, get_offset: Callable[[], float]) -> bool:
    with suppress(pa.ArrowException):
        total, preceding = (
            cells[row_index].cast(pa.float64()).as_py(),
            cells[:row_index].cast(pa.float64()),
        )
        has_enough_values = (
            pc.sum(pc.not_equal(preceding, 0), min_count=0).as_py() >= MIN_SUMMED_VALUES
        )
        # Among small integers of both signs, a value can equal the sum by chance.
        exceeds_all_values = has_enough_values and abs(total) > pc.max(pc.abs(preceding)).as_py()
        return exceeds_all_values and bool(
            np.isclose(total, pc.sum(preceding).as_py() + get_offset(), rtol=1e-6, atol=0)
        )
    return False
