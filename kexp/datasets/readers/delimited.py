"""Text files whose fields are delimited by a separator or by runs of spaces."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from kexp.core.errors import InputError
from kexp.datasets.readers.formats import DEFAULT_READER, register_reader
from kexp.datasets.tabular.cells import (
    MISSING_IN_TEXT_COLUMNS,
    MISSING_STRINGS,
    is_missing_text,
    is_value,
)
from kexp.datasets.tabular.layout import (
    Layout,
    Record,
    find_modal_width,
    sample_records,
    select_body_records,
)
from kexp.datasets.tabular.table import DICTIONARY_TYPE, ReadOptions, Table, name_columns

# In order of precedence, for separators that split a file equally well.
SEPARATORS = {"tab": "\t", "semicolon": ";", "pipe": "|", "comma": ",", "space": " "}
_SPACE_SEPARATED_CELL = re.compile(r'(?:"[^"]*")+(?!\S)|\S+')


class Dialect(NamedTuple):
    """What the first lines of a file determine."""

    sep: str
    layout: Layout
    decimal: str | None
    has_doubled_returns: bool  # as Python's csv module writes on Windows without newline=""


@register_reader(DEFAULT_READER, None, ("skip_rows", "header", "sep", "encoding"))
def read_delimited(text: bytes, file_name: str, options: ReadOptions) -> Table:
    return read_lines(text, file_name, infer_dialect(text, file_name, options))


def infer_dialect(text: bytes, file_name: str, options: ReadOptions) -> Dialect:
    _check_is_tabular(text, file_name)
    if has_doubled_returns := b"\r\r\n" in text[:10_000]:
        text = text.replace(b"\r\r\n", b"\n")
    if declaration := re.match(rb'"?sep=([\t -~])"?[\r\n]', text):  # Excel's separator directive
        options = options._replace(sep=declaration[1].decode(), skip_rows=max(options.skip_rows, 1))
    first_line = options.skip_rows + 1
    if options.sep == "auto":
        sep = _find_separator(text, first_line, file_name, options)
    else:
        sep = SEPARATORS.get(options.sep, options.sep)
    if not (records := sample_records(_iterate_records(text, sep, first_line, file_name))):
        suffix = f" after data.skip_rows={options.skip_rows}" if options.skip_rows else ""
        raise InputError(f"{file_name} has no rows{suffix}.")
    if sep == "," and options.sep == options.decimal == "auto":
        _check_ambiguous_decimal_commas(records, file_name, options)
    has_quoted_row_numbers = bool(re.search(rb'\n"\d+".*[,; \t]-?\d[^"\n]*\n', text[:10_000]))
    layout = Layout(records, options, f"{file_name}, line", sep, has_quoted_row_numbers)
    return Dialect(sep, layout, layout.infer_decimal_mark(), has_doubled_returns)


def count_lines(text: bytes, dialect: Dialect) -> int:
    count = text.count(b"\n")
    if b"\r" in text:
        count += text.count(b"\r") - text.count(b"\r\n")
    return count - text.count(b"\r\r\n") if dialect.has_doubled_returns else count


def read_lines(
    text: bytes, file_name: str, dialect: Dialect, line_offset: int = 0, is_last: bool = True
) -> Table:
    """Read whole lines that follow `line_offset` others. `is_last`: they end the file."""
    sep, layout, decimal, has_doubled_returns = dialect
    if has_doubled_returns:
        text = text.replace(b"\r\r\n", b"\n")
    if is_last and layout.options.keep_blank_rows:  # empty lines at the end are not rows
        text = text.rstrip(b" \r\n") + b"\n"
    first_line = max(layout.start - line_offset, 1)
    if result := _read_with_arrow(text, sep, layout, decimal, first_line):
        start = line_offset + first_line
        arrays, row_numbers = result, np.arange(start, start + len(result[0]))
    else:
        records = _iterate_records(text, sep, first_line, file_name, True, line_offset)
        # A further row keeps a malformed line at the end of `text` from passing as a footnote.
        sentinels = [] if is_last else [Record(layout.start, ["0"] * layout.width)]
        arrays, row_numbers = layout.collect_columns(chain(records, sentinels))
        if sentinels:
            arrays, row_numbers = [cells[:-1] for cells in arrays], row_numbers[:-1]
    arrays += [pa.nulls(len(row_numbers), pa.string())] * (len(layout.names) - layout.width)
    separator_name = next(
        (name for name, separator in SEPARATORS.items() if separator == sep), repr(sep)
    )
    return Table(
        file_name,
        name_columns(layout.names, arrays),
        bool(layout.names),
        row_numbers,
        "line",
        f"{separator_name}-separated text" if layout.width > 1 else "text",
        decimal,
        is_semicolon_separated=sep == ";",
    )


def check_zero_bytes(text: bytes, file_name: str) -> None:
    if b"\0" in text:
        raise InputError(
            f"{file_name} contains zero bytes, so it is not delimited text. Save it as CSV, or "
            "name its encoding, as in data.encoding=utf-16-le."
        )


def _check_is_tabular(text: bytes, file_name: str) -> None:
    check_zero_bytes(text, file_name)
    if re.match(rb'\s*(<[!?]\w|<(html|table)\b|\{\s*"|\[\s*[{\[])', text):
        raise InputError(f"{file_name} contains HTML, XML or JSON. Save the table itself as CSV.")


def _iterate_lines(text: bytes, first_line: int) -> Iterator[re.Match[bytes]]:
    return islice(
        re.finditer(rb"[^\r\n]*(?:\r\n?|\n|$)", text), min(first_line - 1, len(text)), None
    )


def _collapse_spaces(line: str) -> str:
    return " ".join(_SPACE_SEPARATED_CELL.findall(line) if '"' in line else line.split())


def _iterate_records(
    text: bytes,
    sep: str,
    first_line: int,
    file_name: str,
    strict: bool = False,
    line_offset: int = 0,
) -> Iterator[Record]:
    lines = (match[0].decode() for match in _iterate_lines(text, first_line) if match[0])
    lines = (_collapse_spaces(line) if sep == " " else line for line in lines)
    # Spaces after a closing quote are valid here, but a strict `csv.reader` rejects them.
    lines = (
        re.sub(rf'" +(?=[{re.escape(sep)}\r\n]|$)', '"', line) if '" ' in line else line
        for line in lines
    )
    reader = csv.reader(lines, delimiter=sep, skipinitialspace=sep != " ", strict=strict)
    line_number = first_line = first_line + line_offset
    try:
        for cells in reader:
            yield Record(line_number, [cell.strip() for cell in cells])
            line_number = first_line + reader.line_num
    except csv.Error:
        if strict:
            raise InputError(
                f"{file_name}, line {line_number} has a quotation mark that is not closed where "
                "its cell ends. Close it or remove it."
            ) from None


def _find_separator(text: bytes, first_line: int, file_name: str, options: ReadOptions) -> str:
    rows_by_separator = {}
    for sep in SEPARATORS.values():
        rows = select_body_records(
            sample_records(_iterate_records(text, sep, first_line, file_name))
        )
        width = find_modal_width(rows) if rows else 0
        if width > 1:
            rows_by_separator[sep] = [row.cells for row in rows if len(row.cells) == width]
    if options.decimal == "comma" and not any(
        "," in "".join(row) for row in rows_by_separator.get(",", [])
    ):
        rows_by_separator.pop(",", None)
    space_separated_rows = rows_by_separator.pop(" ", [])
    if not rows_by_separator:
        return " " if space_separated_rows else "\t"
    best_separator = max(
        rows_by_separator,
        key=lambda sep: sum(
            len(cell) for row in rows_by_separator[sep] for cell in row if is_value(cell)
        ),
    )
    is_tab_aligned = best_separator == "\t" and len(space_separated_rows) > len(
        rows_by_separator[best_separator]
    )
    merged_row_count = sum(
        any(map(_has_multiple_values, row)) for row in rows_by_separator[best_separator]
    )
    has_no_trailing_separator = not any(
        cell.endswith(best_separator) for row in space_separated_rows for cell in row
    )
    return (
        " "
        if space_separated_rows
        and has_no_trailing_separator
        and (is_tab_aligned or 2 * merged_row_count > len(space_separated_rows))
        else best_separator
    )


def _has_multiple_values(cell: str) -> bool:
    parts = [part for part in cell.split() if not is_missing_text(part)]
    return len(parts) > 1 and not is_value(cell) and all(map(is_value, parts))


def _check_ambiguous_decimal_commas(
    records: list[Record], file_name: str, options: ReadOptions
) -> None:
    rows = [record for record in records if not record.is_annotation]
    if not all(re.fullmatch(r"-?\d+(,\d+)?", ",".join(row.cells)) for row in rows):
        return
    pairs = [row for row in rows if len(row.cells) == 2]
    has_leading_zero = any(re.match(r"0\d", row.cells[1]) for row in pairs)
    if pairs and (has_leading_zero or options.lags or len(pairs) < len(records)):
        raise InputError(
            f"{file_name}, line {pairs[0].row_number}: {','.join(pairs[0].cells)} could be one "
            "number or two. Set data.decimal=comma for one, or data.sep=comma for two."
        )


def _read_with_arrow(
    text: bytes, sep: str, layout: Layout, decimal: str | None, first_line: int
) -> list[pa.Array] | None:
    """Return the columns of `layout.collect_columns`, faster; None unless each line is one row."""
    start = next(_iterate_lines(text, first_line)).start()
    if sep == " ":
        lines = (_collapse_spaces(line.decode()) for line in text[start:].splitlines())
        text, start = "\n".join(lines).encode(), 0

    def body_contains(part: bytes) -> bool:  # one-byte searches are fastest, so run first
        return all(text.find(needle, start) >= 0 for needle in (*part, part))

    def try_parse(numeric_indices: list[int]) -> pa.Table | None:
        with suppress(pa.ArrowInvalid):
            return _parse_csv(
                pa.py_buffer(text)[start:], sep, layout, numeric_indices, decimal or "."
            )
        return None

    as_text = layout.options.as_text or (sep == ";" and not decimal)
    numeric_indices = [] if as_text else layout.get_number_indices()
    # A comment line fails numeric parsing, but would be accepted as a row of text.
    table = try_parse(numeric_indices) if numeric_indices else None
    if table is None and not any(map(body_contains, [b"\n#", b"\n%", b"\n@", b"\n//"])):
        table = try_parse([])
    if table is None:
        return None
    if {pa.string(), DICTIONARY_TYPE} & {*table.schema.types} and body_contains(b'"'):
        # A quoted cell may span lines, and Arrow does not recognize a quote after a space.
        line_count = text.count(b"\n", start) + (not text.endswith(b"\n"))
        if len(table) != line_count or (sep != " " and body_contains(sep.encode() + b' "')):
            return None
    return table.columns


def _parse_csv(
    rows: pa.Buffer, sep: str, layout: Layout, numeric_indices: list[int], decimal: str
) -> pa.Table:
    width = layout.width
    dictionary_indices = layout.get_repetitive_text_indices() if numeric_indices else []
    non_string_types = dict.fromkeys(dictionary_indices, DICTIONARY_TYPE) | dict.fromkeys(
        numeric_indices, pa.float64()
    )
    types = {str(j): non_string_types.get(j, pa.string()) for j in range(width)}
    table = pyarrow.csv.read_csv(
        pa.BufferReader(rows),
        pyarrow.csv.ReadOptions(column_names=list(types), block_size=max(1 << 21, 1000 * width)),
        pyarrow.csv.ParseOptions(delimiter=sep, ignore_empty_lines=False),
        pyarrow.csv.ConvertOptions(
            column_types=types,
            null_values=MISSING_STRINGS if numeric_indices else [""],
            strings_can_be_null=not numeric_indices,
            decimal_point=decimal,
            check_utf8=False,
        ),
    )
    # Arrow has one list of null values for all columns, but NA may be a text column's category.
    columns = map(_mask_missing_strings, table.columns) if numeric_indices else table.columns
    return pa.table(list(columns), names=list(types))


def _mask_missing_strings(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    missing = pa.array(MISSING_IN_TEXT_COLUMNS)
    if cells.type == pa.string():
        is_missing = pc.is_in(cells, missing)
        return pc.if_else(is_missing, None, cells) if pc.any(is_missing).as_py() else cells
    if cells.type != DICTIONARY_TYPE:
        return cells
    chunks = []
    for chunk in cells.chunks:
        is_missing = pc.is_in(chunk.dictionary, missing)
        if is_missing.true_count:
            indices = pc.if_else(is_missing.take(chunk.indices), None, chunk.indices)
            chunk = pa.DictionaryArray.from_arrays(indices, chunk.dictionary)
        chunks.append(chunk)
    return pa.chunked_array(chunks, DICTIONARY_TYPE)
