"""Detection of a table's header and data rows among titles, comments and blank rows."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import takewhile
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from kexp.core.errors import InputError
from kexp.datasets.tabular.cells import (
    find_decimal_marks,
    is_infinity,
    is_missing_text,
    is_temporal,
    is_value,
)
from kexp.datasets.tabular.roles import is_comment_name
from kexp.datasets.tabular.table import MAX_COLUMNS, ReadOptions

SAMPLE_ROWS = 200
SAMPLE_CELLS = 20_000
# Not a spreadsheet's error value, such as #N/A or #DIV/0!
COMMENT = re.compile(r"(?!#N/A|#[A-Z/0]+[!?])(?:[#%@]+|//)")
_LABEL = re.compile(r"[#%]+|//|^\w+:$")  # before names: "# x y", "Data: x y"


class Record(NamedTuple):
    row_number: int
    cells: list[str]

    @property
    def non_empty_indices(self) -> list[int]:
        return [j for j, cell in enumerate(self.cells) if cell]

    @property
    def is_annotation(self) -> bool:
        """Whether the record has exactly one non-empty cell, and that cell is text."""
        return len(self.non_empty_indices) == 1 and not is_value(
            self.cells[self.non_empty_indices[0]]
        )


def sample_records(records: Iterable[Record]) -> list[Record]:
    """Return the first non-blank records. Comments do not count toward the sample size."""
    sampled, rows, cells = [], 0, 0
    for record in records:
        if any(record.cells):
            sampled.append(record)
            if not COMMENT.match(record.cells[0]):
                rows, cells = rows + 1, cells + len(record.cells)
        if rows >= SAMPLE_ROWS or (rows >= 10 and cells >= SAMPLE_CELLS):
            break
    return sampled


def select_body_records(records: list[Record]) -> list[Record]:
    """Return the second half of the records, which is assumed to be data."""
    rows = [record for record in records if not COMMENT.match(record.cells[0])] or records
    while len(rows) > 2 and rows[-1].is_annotation and len(rows[-2].non_empty_indices) > 1:
        rows = rows[:-1]
    return rows[len(rows) // 2 :]


def find_modal_width(rows: list[Record]) -> int:
    counts = Counter(len(row.cells) for row in rows)
    return max(counts, key=lambda width: (counts[width], width))


@dataclass
class Layout:
    """The layout inferred from `sample_records`. `location` prefixes row numbers in messages."""

    records: list[Record]
    options: ReadOptions
    location: str
    separator: str | None = None
    has_quoted_row_numbers: bool = False  # rows start with a quoted integer, and end unquoted

    def __post_init__(self) -> None:
        self.is_space_separated = self.separator == " "  # if so, a title has many cells too
        body = select_body_records(self.records)
        self.width = find_modal_width(body)
        if self.width > MAX_COLUMNS:
            raise InputError(
                f"{self.location} {body[0].row_number} has {self.width:,} fields, and the limit is "
                f"{MAX_COLUMNS:,}. Put each example in a row of its own."
            )
        body = [row for row in body if len(row.cells) == self.width]
        columns = zip(*(row.cells for row in body), strict=True)
        present_cells = [
            [cell for cell in cells if not self._is_missing(cell)] for cells in columns
        ]
        self.numeric_indices = [
            j
            for j, cells in enumerate(present_cells)
            if cells and 2 * sum(map(is_value, cells)) >= len(cells)
        ]
        self.temporal_indices = {
            j for j in self.numeric_indices if any(map(is_temporal, present_cells[j]))
        }
        self.used_indices = sorted({j for row in body for j in row.non_empty_indices})
        self.categories = {
            (j, row.cells[j])
            for row in body
            if (text_indices := {*row.non_empty_indices} - {*self.numeric_indices})
            and self._is_data_row(row)
            for j in text_indices
        }
        self.rows = [record for record in self.records if not self._is_comment(record)]
        header, first_index = self._find_header()
        if first_index >= len(self.rows):
            raise InputError(
                f"{self.location} {self.records[-1].row_number}: no rows of data follow."
            )
        self.start = self.rows[first_index].row_number
        if header and self.options.keep_blank_rows:
            self.start = self.rows[first_index - 1].row_number + 1
        self.rows = self.rows[first_index:]
        self.names = self._parse_header_names(header) if header else self._find_names_in_comments()

    def infer_decimal_mark(self) -> str | None:
        if self.options.decimal != "auto":
            return "," if self.options.decimal == "comma" else "."
        cells = [cell for row in self.rows for cell in row.cells]
        unambiguous_marks = [
            mark
            for mark in ".,"
            if any(mark in cell and find_decimal_marks(cell) == [mark] for cell in cells)
        ]
        return unambiguous_marks[0] if len(unambiguous_marks) == 1 else None

    def get_number_indices(self) -> list[int]:
        """Return the indices of the numeric columns, excluding dates and durations."""
        return [j for j in self.numeric_indices if j not in self.temporal_indices]

    def get_repetitive_text_indices(self) -> list[int]:
        """Return the indices of the text columns that have few distinct values."""
        category_counts = Counter(j for j, _ in self.categories)
        return [j for j, count in category_counts.items() if 4 * count <= len(self.rows)]

    def collect_columns(self, records: Iterable[Record]) -> tuple[list[pa.Array], np.ndarray]:
        """Return the columns and row numbers. Blank rows are retained as possible series gaps."""
        rows = list(
            self._validate_records(record for record in records if record.row_number >= self.start)
        )
        columns = zip(*(row.cells for row in rows), strict=True)
        arrays = [pa.array([cell or None for cell in cells], pa.string()) for cells in columns]
        return arrays, np.array([row.row_number for row in rows])

    def _validate_records(self, records: Iterable[Record]) -> Iterator[Record]:
        min_width = max(self.used_indices[-1] + 1, min(len(self.names), self.width))
        # A logger writes a comment field only in the rows that have a comment.
        is_comment_optional = len(self.names) > self.width and is_comment_name(self.names[-1])
        pending_annotation = None  # valid below the table, but a malformed row within it
        blank_records: list[Record] = []  # those above a footnote are not rows
        after_blank = False
        for record in records:
            cells = record.cells
            if self._is_comment(record):
                continue
            if is_comment_optional and len(cells) == len(self.names):
                cells = cells[:-1]
            if not any(cells):
                blank_records.append(Record(record.row_number, [""] * self.width))
            elif len(cells) >= min_width and not any(cells[self.width :]):
                if pending_annotation:
                    raise self._make_field_count_error(pending_annotation)
                yield from blank_records
                blank_records.clear()
                yield Record(record.row_number, (cells + [""] * self.width)[: self.width])
            elif self._is_footnote(
                record, is_separated=after_blank or pending_annotation is not None
            ):
                pending_annotation = pending_annotation or record
            else:
                raise self._make_field_count_error(record)
            after_blank = not any(cells)
        if not pending_annotation:
            yield from blank_records

    def _is_footnote(self, record: Record, is_separated: bool) -> bool:
        """A footnote has several cells if it contains the separator."""
        if record.is_annotation or (
            self.is_space_separated and not any(map(find_decimal_marks, record.cells))
        ):
            return True
        first_cell = record.cells[0]
        return (
            " " in first_cell and not is_value(first_cell) and (is_separated or ": " in first_cell)
        )

    def _make_field_count_error(self, record: Record) -> InputError:
        return InputError(
            f"{self.location} {record.row_number} has {len(record.cells)} fields, but other rows "
            f"have {self.width}. Fix the row; or set data.skip_rows if it is above the table, or "
            "data.sep and data.decimal if the fields are split wrongly."
        )

    def _is_missing(self, cell: str) -> bool:
        """An infinity is neutral too: it could be a value, or the name inf."""
        return is_missing_text(cell) or is_infinity(cell) or cell in self.options.missing

    def _is_comment(self, record: Record) -> bool:
        """A text cell in the first column may start with a comment marker, as #ff0000 does."""
        if not record.cells or not COMMENT.match(record.cells[0]):
            return False
        return (
            0 in self.numeric_indices
            or len(record.cells) != self.width
            or len(record.non_empty_indices) == 1
        )

    def _count_values_and_texts(self, row: Record) -> tuple[int, int]:
        """Return the counts of values and of other texts in the row's numeric columns."""
        cells = [(j, row.cells[j]) for j in self.numeric_indices if j < len(row.cells)]
        cells = [(j, cell) for j, cell in cells if not self._is_missing(cell)]
        # A date above a column of numbers is a column name.
        value_count = sum(
            j in self.temporal_indices if is_temporal(cell) else is_value(cell) for j, cell in cells
        )
        return value_count, len(cells) - value_count

    def _is_title(self, row: Record) -> bool:
        return (
            len(self.used_indices) > 1
            and row.is_annotation
            and row.non_empty_indices[0] <= self.used_indices[0]
        )

    def _is_data_row(self, row: Record) -> bool:
        return len(row.cells) == self.width and 2 * self._count_values_and_texts(row)[0] > len(
            self.numeric_indices
        )

    def _is_header_candidate(self, row: Record) -> bool:
        value_count, text_count = self._count_values_and_texts(row)
        has_category = any(entry in self.categories for entry in enumerate(row.cells))
        return value_count == 0 and text_count > 0 and not has_category and not self._is_title(row)

    def _find_header(self) -> tuple[Record | None, int]:
        """Return the header, and the index of the first data row."""
        leading_rows = list(takewhile(lambda row: not self._is_data_row(row), self.rows))
        if header_indices := [
            i for i, row in enumerate(leading_rows) if self._is_header_candidate(row)
        ]:
            first_index = header_indices[-1] + 1
            while first_index < len(leading_rows) and self._is_title(leading_rows[first_index]):
                first_index += 1
            if self.options.header is False:
                return None, header_indices[-1] if len(
                    leading_rows[header_indices[-1]].cells
                ) == self.width else first_index
            return self._select_header_row(
                leading_rows[max(header_indices[-1] - 1, 0)], leading_rows[header_indices[-1]]
            ), first_index
        first_index = len(list(takewhile(self._is_title, self.rows)))
        if first_index == len(self.rows) or self.options.header is False:
            return None, first_index
        if self.options.header is True or self._is_first_row_header(self.rows[first_index:]):
            return self.rows[first_index], first_index + 1
        return None, first_index

    def _select_header_row(self, upper: Record, lower: Record) -> Record:
        def count_names(row: Record) -> int:
            return len(
                {cell for cell in row.cells if not self._is_missing(cell) and cell[0] not in "(["}
            )

        # A title can have as many cells as a narrow or space-separated table.
        tie_bonus = self.width > 2 and not self.is_space_separated
        is_valid = len(upper.cells) == self.width and self._is_header_candidate(upper)
        return upper if is_valid and count_names(upper) + tie_bonus > count_names(lower) else lower

    def _is_first_row_header(self, rows: list[Record]) -> bool:
        """Classify a first row that is not text above numeric columns; raise if ambiguous."""
        row, other_rows = (
            rows[0],
            [other.cells for other in rows[1:] if len(other.cells) == self.width],
        )
        if len(row.cells) != self.width or not other_rows:
            return not self.numeric_indices
        # pandas numbers the columns that have no names; but 0, 1 is also a likely first row.
        names = row.cells[1:] if row.cells[0] == "" else row.cells
        is_index_sequence = len(row.cells) > 1 and names == [str(j) for j in range(len(names))]
        precedes_fractions = not all(cell.lstrip("-").isdigit() for cell in other_rows[0])
        if is_index_sequence and (row.cells[0] == "" or (len(names) > 2 and precedes_fractions)):
            return True
        text_indices = [j for j in row.non_empty_indices if j not in self.numeric_indices]
        counts_below = {j: Counter(cells[j] for cells in other_rows) for j in text_indices}
        unique_indices = [j for j in text_indices if row.cells[j] not in counts_below[j]]
        if not self.numeric_indices and len(unique_indices) == len(text_indices):
            return True
        has_unique_label = unique_indices == text_indices and any(
            5 * len(counts_below[j]) <= len(other_rows) for j in unique_indices
        )
        has_years = sum(bool(re.fullmatch(r"(19|20)\d\d", cell)) for cell in row.cells) > 1
        has_year_names = (
            has_years and sum(bool(re.fullmatch(r"\d{4}", cell)) for cell in other_rows[0]) < 2
        )
        has_index_names = is_index_sequence and (len(names) > 2 or precedes_fractions)
        if (
            self._count_values_and_texts(row)[1]
            or has_unique_label
            or has_year_names
            or has_index_names
        ):
            raise InputError(
                f"{self.location} {row.row_number} could be names or data: "
                f"{', '.join(row.cells[:6])}. Set data.header=true or data.header=false."
            )
        return False

    def _parse_header_names(self, header: Record) -> list[str]:
        names = header.cells[: header.non_empty_indices[-1] + 1]
        if len(names) == self.width + 1 and _LABEL.fullmatch(names[0]):
            return names[1:]
        if self.used_indices[-1] < len(header.cells) and len(names) <= self.width:
            return names
        # Rows may omit empty last fields. But a comma or a space may also be part of a name.
        if len(names) > self.width and (
            self.separator not in (",", " ") or all(map(is_comment_name, names[self.width :]))
        ):
            return names
        if len(names) == self.width - 1 and self._has_row_names():
            return ["", *names]
        raise InputError(
            f"{self.location} {header.row_number} has {len(names)} names, but the rows under it "
            f"have {self.width} fields. Fix the header, or skip it with "
            f"data.skip_rows={self.start - 1} and give columns by position."
        )

    def _has_row_names(self) -> bool:
        """R omits the header of its row names. Numbers qualify only if they are not data."""
        labels = [row.cells[0] for row in self.rows]
        is_row_counter = labels == [str(i + 1) for i in range(len(labels))]
        is_label_column = (
            is_row_counter or self.has_quoted_row_numbers or 0 not in self.numeric_indices
        )
        return is_label_column and len(set(labels)) == len(labels) > 1

    def _find_names_in_comments(self) -> list[str]:
        """Return the names in a `numpy.savetxt` comment."""
        preceding_records = [record for record in self.records if record.row_number < self.start]
        if (
            self.options.header is False
            or not preceding_records
            or not self._is_comment(preceding_records[-1])
        ):
            return []
        first_cell, *other_cells = preceding_records[-1].cells
        is_bare_marker = self.is_space_separated and COMMENT.fullmatch(first_cell)
        names = other_cells if is_bare_marker else [first_cell.lstrip("#"), *other_cells]
        is_valid = len(names) == self.width > 1 and not any(map(is_value, names))
        return names if is_valid else []
