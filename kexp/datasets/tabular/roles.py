"""Selection of the default target and the default inputs."""

import re
from itertools import takewhile

import numpy as np
import pyarrow as pa

from kexp.core.errors import InputError
from kexp.datasets.tabular.cells import MISSING_STRINGS, is_value, normalize_text
from kexp.datasets.tabular.table import UNNAMED_PREFIX, Table, format_names

_GENERATED_INDEX_NAME = re.compile(r"unnamed: \d+|__index_level_\d+__|level_0|\.\.\.1|row\.?names")
_IDENTIFIER = re.compile(r"(.*[ _.-])?id|index|idx|#")
_CAMEL_CASE_IDENTIFIER = re.compile(r"[a-z]I[Dd]$")  # CustomerID
_COUNTER = re.compile(r"(row|obs|observation|sample|case|serial)?[ _.]?(id|n[or]|number)?\.?")
FREE_TEXT_NAME = re.compile(r"(comment|remark|annotation)s?|notes", re.IGNORECASE)
_COMMENT_NAME = re.compile(
    rf"(.*[ _.-])?({FREE_TEXT_NAME.pattern}|(note|description|event|marker|flag|message)s?|status)"
)
# Y1, y_2, Output 3 (kW)
_NUMBERED_NAME = re.compile(r"(?P<stem>.*[^\W\d_])[ _.-]*\d+(?: ?[(\[].*[)\]])?")


def is_comment_name(name: str) -> bool:
    return bool(_COMMENT_NAME.fullmatch(normalize_text(name)))


def is_identifier_name(name: str) -> bool:
    return bool(_IDENTIFIER.fullmatch(normalize_text(name)) or _CAMEL_CASE_IDENTIFIER.search(name))


def find_empty_last_columns(table: Table) -> list[str]:
    """Return the names of the trailing columns that have no value. The first is never one."""

    def is_empty(name: str) -> bool:
        cells = table.columns[name]
        return _are_missing(cells[:100]) and _are_missing(cells)

    return list(takewhile(is_empty, table.names[:0:-1]))[::-1]


def _are_missing(cells: pa.Array) -> bool:
    return all(str(cell).strip() in MISSING_STRINGS for cell in cells.drop_null().to_pylist())


def select_default_inputs(table: Table, excluded: list[str]) -> tuple[list[str], list[str]]:
    """Return the names of the inputs and of the row label columns, omitting `excluded`."""
    other_names = [name for name in table.names if name not in excluded]
    first_name = table.names[0]
    if (
        not table.has_header
        and len(other_names) > 1
        and first_name in other_names
        and _is_row_counter(table, first_name, 10)
    ):
        raise InputError(
            f"{table.file_name} has no header, and its first column could be row numbers or an "
            "input. Name the inputs by position, as in "
            f"data.features={list(range(1, len(other_names)))[:9]}."
        )
    labels = find_row_label_columns(table, excluded)
    return [name for name in other_names if name not in labels], labels


def check_sibling_targets(table: Table, targets: list[str], inputs: list[str]) -> None:
    """Raise if a minority of the default inputs are named like a target, as Y2 is like Y1."""
    stems = {_get_stem(table, name) for name in targets} - {None}
    siblings = [name for name in inputs if _get_stem(table, name) in stems] if stems else []
    if 0 < 2 * len(siblings) < len(inputs):
        other_names = [name for name in inputs if name not in siblings]
        raise InputError(
            f"{table.file_name}: {format_names(siblings)} and the target {format_names(targets)} "
            "differ only in their numbers, so all may be results, and a result among the inputs "
            "would leak the target. Name the inputs in data.features (the other columns are "
            f"{format_names(other_names, 12)}), or name all the results in data.target."
        )


def _get_stem(table: Table, name: str) -> str | None:
    """Return `name` without its final number; None if it has none, or was generated."""
    base, _, suffix = name.rpartition(".")
    is_renamed_duplicate = suffix.isdecimal() and base in table.columns
    if is_renamed_duplicate or name.startswith(UNNAMED_PREFIX):
        return None
    match = _NUMBERED_NAME.fullmatch(normalize_text(name))
    return match["stem"] if match else None


def find_row_label_columns(table: Table, excluded: list[str]) -> list[str]:
    """Return the names of the columns that number or name the rows, omitting `excluded`."""
    return [
        name
        for name in table.names
        if table.has_header and name not in excluded and _is_row_label_column(table, name)
    ]


def _is_row_label_column(table: Table, name: str) -> bool:
    normalized_name, is_first = normalize_text(name), name == table.names[0]
    if _GENERATED_INDEX_NAME.fullmatch(normalized_name) or (
        is_first and name.startswith(UNNAMED_PREFIX)
    ):
        return _are_labels(table.columns[name]) and not table.names[-1].startswith(UNNAMED_PREFIX)
    if is_identifier_name(name):
        cells = table.columns[name]
        return _are_labels(cells) and len(cells.unique().drop_null()) == len(cells)
    # R's read.csv calls a column of row names X.
    is_from_r = name == "X" and is_first and not table.match_name("y") and len(table.columns) > 2
    return bool(is_from_r or _COUNTER.fullmatch(normalized_name)) and _is_row_counter(
        table, name, 2
    )


def _get_first_cells(cells: pa.Array) -> list[str]:
    return [str(cell).strip().removesuffix(".0") for cell in cells[:1000].to_pylist()]


def _are_labels(cells: pa.Array) -> bool:
    """Whether the cells are integers or text, and not measurements or dates."""
    return all(cell.isdigit() or not is_value(cell) for cell in _get_first_cells(cells))


def _is_row_counter(table: Table, name: str, min_rows: int) -> bool:
    cells = _get_first_cells(table.columns[name])
    if len(cells) < min_rows or not all(map(str.isdecimal, cells)):
        return False
    return cells[0] in ("0", "1") and bool(np.all(np.diff(list(map(int, cells))) == 1))
