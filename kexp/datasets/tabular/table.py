"""A file's cells under their column names, whatever its format was."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from kexp.core.errors import InputError, suggest_name
from kexp.datasets.tabular.cells import compose_unicode, normalize_text

MAX_COLUMNS = 100_000
UNNAMED_PREFIX = "column_"
DICTIONARY_TYPE = pa.dictionary(pa.int32(), pa.string())  # for text with few distinct values


class ReadOptions(NamedTuple):
    """The data keys that control how a file is read."""

    skip_rows: int = 0
    header: bool | str = "auto"
    sep: str = "auto"
    decimal: str = "auto"
    encoding: str | None = None
    sheet: str | float | None = None
    variables: tuple[str, ...] = ()
    date_format: str | None = None
    missing: tuple[str, ...] = ()
    not_missing: tuple[float, ...] = ()
    lags: int | None = None
    groups: str | int | None = None
    as_text: bool = False  # retain the text of numeric cells, which may be categories or dates
    keep_blank_rows: bool = False  # including those directly under the header

    @classmethod
    def from_settings(cls, settings: dict) -> ReadOptions:
        options = cls(**{name: settings[name] for name in cls._fields if name in settings})
        return options._replace(
            variables=tuple(ensure_list(settings.get("variables"))),
            missing=tuple(map(str, ensure_list(settings.get("missing")))),
            not_missing=tuple(ensure_list(settings.get("not_missing"))),
            as_text=any(
                settings.get(key) is not None for key in ("categorical", "date_format", "lags")
            ),
        )


@dataclass(frozen=True)
class Table:
    file_name: str
    columns: dict[str, pa.Array]  # text, or the format's own numbers; an empty cell is null
    has_header: bool
    row_numbers: np.ndarray  # each row's number in the file
    row_noun: str  # "line" or "row"
    format_name: str  # for messages
    decimal: str | None = None  # the decimal mark, if the first rows determine it
    is_semicolon_separated: bool = False
    is_workbook: bool = False
    notes: list[str] = field(default_factory=list)
    declared_kinds: dict[str, str] = field(default_factory=dict)  # `Column.kind` by column name
    # In a sparse format, the pattern of the names of columns that are omitted if they are all zero.
    zero_column_pattern: str | None = None
    is_positional: bool = False  # the names are derived, so another file's may differ

    @property
    def names(self) -> list[str]:
        return list(self.columns)

    def format_location(self, row_index: int) -> str:
        return f"{self.file_name}, {self.row_noun} {self.row_numbers[row_index]}"

    def describe_source(self, row_count: int | None = None) -> list[str]:
        """`row_count` is that of the file, if this table holds only some of its rows."""
        header = "a header" if self.has_header else "no header"
        commas = ", decimal commas" if self.decimal == "," else ""
        row_count, width = row_count or self.count_rows(), len(self.columns)
        summary = (
            f"Read {self.file_name} ({self.format_name}, {header}{commas}): "
            f"{row_count:,} row{'s' * (row_count != 1)} of {width:,} column{'s' * (width > 1)}, "
            f"from {self.row_noun} {self.row_numbers[0]}."
        )
        return [summary, *self.notes]

    def count_rows(self) -> int:
        """Return the number of rows that are not blank."""
        return int(np.count_nonzero(~self.find_blank_rows()))

    def find_blank_rows(self) -> np.ndarray:
        if not all(cells.null_count for cells in self.columns.values()):
            return np.zeros(len(self.row_numbers), dtype=bool)
        return np.all([np.asarray(cells.is_null()) for cells in self.columns.values()], axis=0)

    def take(self, row_indices: np.ndarray) -> Table:
        if np.array_equal(row_indices, np.arange(len(self.row_numbers))):
            return self
        columns = {name: cells.take(row_indices) for name, cells in self.columns.items()}
        return replace(self, columns=columns, row_numbers=self.row_numbers[row_indices])

    def match_name(self, name: str) -> list[str]:
        if name in self.columns:
            return [name]
        return [other for other in self.names if normalize_text(other) == normalize_text(name)]

    def find_columns(self, selectors: object, key: str) -> list[str]:
        """Return the names of the columns that `selectors`, the value of data.`key`, selects."""
        return list(
            dict.fromkeys(self._find_column(selector, key) for selector in ensure_list(selectors))
        )

    def _find_column(self, selector: str | int, key: str) -> str:
        matching_names = self.match_name(str(selector))
        if isinstance(selector, int) and -len(self.columns) <= selector < len(self.columns):
            matching_names = [*{*(matching_names if selector >= 0 else []), self.names[selector]}]
        if len(matching_names) == 1:
            return matching_names[0]
        if matching_names:
            negative_indices = (
                f"{self.names.index(name) - len(self.columns)} for {name!r}"
                for name in matching_names
            )
            raise InputError(
                f"data.{key}={selector} fits more than one column of {self.file_name}. "
                f"Count from the end instead: {', or '.join(sorted(negative_indices))}."
            )
        if isinstance(selector, int) or not self.has_header:
            hint = f"Give a position from 0 to {len(self.columns) - 1}."
        else:
            hint = suggest_name(selector, self.names[:100])
        raise InputError(f"data.{key}: {self.file_name} has no column {selector!r}. {hint}")


def build_table(
    file_name: str, format_name: str, names: list[str], arrays: list[pa.Array]
) -> Table:
    row_numbers = 1 + np.arange(len(arrays[0]) if arrays else 0)
    arrays = [
        array.cast(pa.string()) if pa.types.is_large_string(array.type) else array
        for array in arrays
    ]
    return Table(
        file_name, name_columns(names, arrays), bool(names), row_numbers, "row", format_name
    )


def check_column_count(column_count: int, file_name: str) -> None:
    if column_count > MAX_COLUMNS:
        raise InputError(
            f"{file_name} has {column_count:,} columns, and the limit is {MAX_COLUMNS:,}."
        )


def name_columns(names: Sequence[str], arrays: Sequence[pa.Array]) -> dict[str, pa.Array]:
    """Give each column a unique name, and drop those with neither a name nor a value."""
    columns, suffix_counts = {}, Counter[str]()
    for index, cells in enumerate(arrays):
        header_name = compose_unicode(" ".join(names[index].split())) if index < len(names) else ""
        if header_name or cells.null_count < len(cells):
            name = base = header_name or f"{UNNAMED_PREFIX}{index}"
            while name in columns:
                suffix_counts[base] += 1
                name = f"{base}.{suffix_counts[base]}"
            columns[name] = cells
    return columns


def ensure_list(value: object) -> list:
    return value if isinstance(value, list) else [] if value is None else [value]


def format_names(names: Sequence[str], max_count: int = 6) -> str:
    suffix = f" and {len(names) - max_count:,} more" if len(names) > max_count else ""
    return ", ".join(map(repr, names[:max_count])) + suffix
