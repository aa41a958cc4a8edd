"""A table's columns as one matrix, and their matching to a training file's columns."""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from kexp.core.errors import InputError
from kexp.core.parallel import MIN_PARALLEL_COLUMN_LENGTH, map_items
from kexp.datasets.tabular.columns import ColumnParser, ParsedColumn
from kexp.datasets.tabular.missing_codes import check_missing_codes
from kexp.datasets.tabular.table import (
    UNNAMED_PREFIX,
    ReadOptions,
    Table,
    build_table,
    format_names,
)
from kexp.estimators.preprocessing import Column


def read_columns(
    table: Table,
    names: list[str],
    options: ReadOptions,
    parse: Callable[[ColumnParser], ParsedColumn],
) -> list[ParsedColumn]:
    """Parse the columns into one column-major array, the layout that preprocessing reads."""
    X = np.empty((len(table.row_numbers), len(names)), order="F")
    parsers = [ColumnParser(table, name, options, X[:, j]) for j, name in enumerate(names)]
    return map_items(parse, parsers, len(X) > MIN_PARALLEL_COLUMN_LENGTH)


def parse_matching_columns(
    table: Table, columns: list[Column], options: ReadOptions
) -> list[ParsedColumn]:
    training_columns = {column.name: column for column in columns}
    names = [column.name for column in columns]
    return read_columns(
        table, names, options, lambda parser: parser.read(training_columns[parser.name])
    )


def read_matching_columns(
    table: Table, columns: list[Column], options: ReadOptions
) -> list[ParsedColumn]:
    """Also check for missing-value codes outside the training file's range."""
    parsed_columns = parse_matching_columns(table, columns, options)
    for parsed, column in zip(parsed_columns, columns, strict=True):
        if column.bounds:
            check_missing_codes(table, parsed.column, parsed.values, options, column)
    return parsed_columns


def stack_columns(parsed_columns: list[ParsedColumn]) -> np.ndarray:
    """Return the columns as a matrix, without a copy unless rows or columns were dropped."""
    X = parsed_columns[0].values.base
    if X is not None and X.shape[1:] == (len(parsed_columns),):
        return X
    return np.array([parsed.values for parsed in parsed_columns]).T


def collect_source_cells(parsed_columns: list[ParsedColumn]) -> pd.DataFrame | None:
    cells = {
        parsed.column.name: parsed.source_cells
        for parsed in parsed_columns
        if parsed.source_cells is not None
    }
    return pd.DataFrame(cells) if cells else None


def describe_columns(parsed_columns: list[ParsedColumn]) -> list[str]:
    columns = [parsed.column for parsed in parsed_columns]
    counts = [int(np.count_nonzero(np.isnan(parsed.values))) for parsed in parsed_columns]
    return describe_inputs(columns, counts)


def describe_inputs(columns: list[Column], counts: Iterable[int]) -> list[str]:
    """`counts` has each column's number of missing values."""
    names_by_description = {
        "One-hot encoded": [column.name for column in columns if column.kind == "category"],
        "Read as dates, in days since 1970": [
            column.name for column in columns if column.kind == "date"
        ],
        "Read as durations, in days": [
            column.name for column in columns if column.kind == "duration"
        ],
        "Read without their units": [column.name for column in columns if column.unit],
    }
    notes = [
        f"{description}: {format_names(names)}."
        for description, names in names_by_description.items()
        if names
    ]
    if missing_counts := {
        column.name: count for column, count in zip(columns, counts, strict=True) if count
    }:
        notes.append(
            f"Missing values filled from the training rows: {sum(missing_counts.values()):,}, "
            f"in {format_names(list(missing_counts))}."
        )
    return notes


def _add_zero_columns(table: Table, names: list[str]) -> Table:
    if not (pattern := table.zero_column_pattern):
        return table
    zeros = pa.array(np.zeros(len(table.row_numbers)))
    omitted_columns = {name: zeros for name in names if re.fullmatch(pattern, name)}
    return replace(table, columns=omitted_columns | table.columns)


def _orient_matrix(table: Table, column_counts: set[int]) -> Table:
    """Transpose a file's only matrix if just its row count fits: MATLAB code uses both layouts."""
    is_matrix = table.is_positional and not table.has_header
    if (
        not is_matrix
        or len(table.columns) in column_counts
        or len(table.row_numbers) not in column_counts
    ):
        return table
    rows = np.column_stack([np.asarray(cells) for cells in table.columns.values()])
    transposed = build_table(table.file_name, table.format_name, [], list(map(pa.array, rows)))
    return replace(transposed, is_positional=True)


def _has_same_order(table: Table, names: list[str]) -> bool:
    """Whether each of the table's names that is among `names` has the same index there."""
    known_names = set(names)
    pairs = zip(table.names, names, strict=True)
    return all(name == other or name not in known_names for name, other in pairs)


def match_columns(table: Table, required_names: list[str], training_names: list[str]) -> Table:
    """Return `table` with the required columns under their names in the training file."""
    table = _add_zero_columns(table, required_names)
    table = _orient_matrix(table, {len(required_names), len(training_names)})
    is_unnamed = all(name.startswith(UNNAMED_PREFIX) for name in training_names)
    lacks_names = not table.has_header and (is_unnamed or len(training_names) == 1)
    if lacks_names or (table.is_positional and not all(map(table.match_name, required_names))):
        for names in (training_names, [name for name in training_names if name in required_names]):
            if len(names) == len(table.columns) and (lacks_names or _has_same_order(table, names)):
                return replace(table, columns=dict(zip(names, table.columns.values(), strict=True)))
    if lacks_names:
        raise InputError(
            f"{table.file_name} has {len(table.columns)} columns and no header, but the training "
            f"file had {len(training_names)}. Give it the same columns."
        )
    if not table.has_header:
        raise InputError(
            f"{table.file_name} has no header, and columns are matched by name. Add one with "
            f"{format_names(required_names)}; or set data.header=true if its first row is one."
        )
    matches_by_name = {name: table.match_name(name) for name in required_names}
    if missing_names := [name for name in required_names if len(matches_by_name[name]) != 1]:
        raise InputError(
            f"{table.file_name} lacks the column {format_names(missing_names)}, which the "
            "training file had. Add or rename it; the columns there are "
            f"{format_names(table.names, 12)}."
        )
    renamed = {name: table.columns[matches[0]] for name, matches in matches_by_name.items()}
    return replace(table, columns=table.columns | renamed)
