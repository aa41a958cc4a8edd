"""A sample of a file's cells, from which the whole file's columns and task can be inferred."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kexp.core.hashing import hash_indices
from kexp.datasets.tabular.table import Table
from kexp.estimators.preprocessing import MAX_CATEGORIES

MAX_RANDOM_ROWS = 5000
LEADING_ROWS = 1000  # row counters are recognized by these


def concatenate_tables(tables: Sequence[Table]) -> Table:
    """Return the rows of tables from one file, in the order of the file."""
    columns = {
        name: pa.chunked_array(
            [chunk for table in tables for chunk in pa.chunked_array(table.columns[name]).chunks],
            cells.type,
        )
        for name, cells in tables[0].columns.items()
    }
    row_numbers = np.concatenate([table.row_numbers for table in tables])
    order = np.unique(row_numbers, return_index=True)[1]
    return replace(tables[-1], columns=columns, row_numbers=row_numbers).take(order)


def draw_sample(tables: Iterable[Table]) -> Table:
    """Return the first rows, random rows, and a row for each value of a column that has few."""
    parts: list[Table] = []
    keys = np.empty(0)  # per row of `parts`; a row stays while its key is at most `threshold`
    threshold, start, distinct_cells = 1.0, 0, {}
    for table in tables:
        if not parts:
            distinct_cells = {name: pa.array([], pa.string()) for name in table.names}
        batch_keys = hash_indices(start, start + len(table.row_numbers), 0)
        batch_keys[: max(LEADING_ROWS - start, 0)] = 0
        batch_keys[_find_new_cells(table, distinct_cells)] = 0
        start += len(batch_keys)
        indices = np.flatnonzero(batch_keys <= threshold)
        keys = np.concatenate([keys, batch_keys[indices]])
        parts.append(table.take(indices))
        while np.count_nonzero(keys) > MAX_RANDOM_ROWS:
            threshold /= 2
            indices = np.flatnonzero(keys <= threshold)
            parts, keys = [concatenate_tables(parts).take(indices)], keys[indices]
    return concatenate_tables(parts)


def _find_new_cells(table: Table, distinct_cells: dict[str, pa.Array]) -> list[int]:
    """Return the first rows of the cells that `distinct_cells` lacks, and add those cells to it.

    A column is removed from it once it has more distinct cells than there may be categories.
    """
    row_indices: list[int] = []
    for name, known in list(distinct_cells.items()):
        try:
            cells = table.columns[name].cast(pa.string())
        except pa.ArrowException:  # the parser rejects this type, if the column is used
            del distinct_cells[name]
            continue
        new = pc.unique(cells).drop_null()
        new = new.filter(pc.invert(pc.is_in(new, known)))[: MAX_CATEGORIES + 1 - len(known)]
        if len(new):
            row_indices += pc.index_in(new, cells).to_pylist()
            distinct_cells[name] = pa.concat_arrays([known, new])
        if len(distinct_cells[name]) > MAX_CATEGORIES:
            del distinct_cells[name]
    return row_indices
