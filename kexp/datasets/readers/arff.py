"""Weka's ARFF files, and KEEL's variant of them."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
lazy import arff

from kexp.core.errors import InputError
from kexp.datasets.disk import check_file_memory
from kexp.datasets.readers.formats import convert_read_errors, register_reader
from kexp.datasets.tabular.table import ReadOptions, Table, build_table, check_column_count

_SIGNATURE = re.compile(rb"(?:\s|[%#][^\r\n]*)*+@(?:relation|attribute)\s", re.IGNORECASE)
_QUOTED = r"""'(?:\\.|[^'\\])*+'|"(?:\\.|[^"\\])*+\""""
_BEFORE_COMMENT = re.compile(rf"(?:{_QUOTED}|[^%]|(?<=[^\s}}])%)*+")
_ATTRIBUTE = re.compile(
    rf"@attribute\s++(?P<name>{_QUOTED}|[^\s{{]++)\s*+"
    r"(?:(?P<labels>\{.*\})|(?P<type>numeric|real|integer|string|date)\b\s*+(?P<format>.*))",
    re.IGNORECASE,
)
_KINDS = {"string": "category", "date": "date", "nominal": "category"}  # the others are numbers
# From the letters of Java's SimpleDateFormat to strptime's.
_DATE_DIRECTIVES = {
    **{"y": "%Y", "yy": "%y", "M": "%m", "MMM": "%b", "MMMM": "%B", "d": "%d", "D": "%j"},
    **{"E": "%a", "EEEE": "%A", "H": "%H", "h": "%I", "a": "%p", "m": "%M", "s": "%S"},
    **{"S": "%f", "z": "%Z", "Z": "%z", "X": "%z"},
}


@register_reader("arff", lambda text: bool(_SIGNATURE.match(text)), ("encoding",))
def read_arff(text: bytes, file_name: str, options: ReadOptions) -> Table:
    source = _LineSource(text, file_name)
    rows, line_numbers = [], []
    with convert_read_errors(file_name, "ARFF"):
        try:
            decoded = arff.load(source, return_type=arff.DENSE_GEN)
            names = source.names
            check_column_count(len(names), file_name)
            check_file_memory(4 * len(names) * len(source.lines), file_name)  # rows may be sparse
            for row in decoded["data"]:
                rows.append(row)
                line_numbers.append(source.line_number)
        except (arff.ArffException, ValueError) as error:
            raise source.make_error(error) from None
        if not rows:
            raise InputError(f"{file_name} has no rows after @data.")
        arrays = [pa.array(cells, pa.string()) for cells in zip(*rows, strict=True)]
    table = replace(
        build_table(file_name, "ARFF", names, arrays),
        row_numbers=np.array(line_numbers),
        row_noun="line",
        decimal=".",
    )
    for name, (type_name, date_pattern) in zip(table.names, source.types, strict=True):
        table.declared_kinds[name] = _KINDS.get(type_name, "number")
        if type_name == "date":
            table.columns[name] = _parse_dates(table, name, date_pattern)
    return table


class _LineSource:
    """The lines for liac-arff, with each attribute that is not nominal declared as a string.

    The library rejects dates and KEEL's ranges, and truncates the fractions of an integer
    attribute. `names` and `types` receive the original declarations.
    """

    def __init__(self, text: bytes, file_name: str) -> None:
        self.lines, self.file_name = text.splitlines(), file_name
        self.line_number, self.line, self.is_data = 0, "", False
        self.names: list[str] = []
        self.types: list[tuple[str, str]] = []

    def __iter__(self) -> Iterator[str]:
        yield "@relation table"
        for raw_line in self.lines:
            self.line_number += 1
            line = raw_line.decode()
            if "%" in line and (content := _BEFORE_COMMENT.match(line)):
                line = content[0]
            self.line = line = line.strip()
            self.is_data = self.is_data or line.lower().startswith("@data")
            if self.is_data:
                yield line
            elif line.lower().startswith("@attribute"):
                yield self._convert_declaration(line)
            elif line and line[0] not in "@#":
                raise InputError(f"{self._format_line()} precedes @data. Fix or remove it.")
        if not self.is_data:
            raise InputError(f"{self.file_name} has ARFF declarations, but no @data line.")

    def _convert_declaration(self, line: str) -> str:
        if not (match := _ATTRIBUTE.fullmatch(line)):
            raise InputError(
                f"{self._format_line()} needs a name, and then numeric, real, integer, string, "
                "date or a list such as {a,b}."
            )
        self.types.append(((match["type"] or "nominal").lower(), match["format"]))
        # The library would extend a quoted name up to a quotation mark among the labels.
        self.names.append(_unquote_text(match["name"]).strip() or str(len(self.names)))
        return f"@attribute {len(self.names)} {match['labels'] or 'string'}"

    def _format_line(self) -> str:
        return f"{self.file_name}, line {self.line_number}: {self.line[:60]!r}"

    def make_error(self, error: Exception) -> InputError:
        if isinstance(error, InputError):
            return error
        if isinstance(error, arff.BadNominalValue):
            cause = "has a value that its attribute does not declare"
        elif isinstance(error, arff.BadDataFormat):
            cause = f"does not match the {len(self.types):,} attributes"
        else:
            cause = "is not valid ARFF; a value with spaces or quotation marks must be quoted"
        return InputError(f"{self._format_line()} {cause}. Fix the file.")


def _unquote_text(text: str) -> str:
    return re.sub(r"\\(.)", r"\1", text[1:-1]) if re.fullmatch(_QUOTED, text) else text


def _parse_dates(table: Table, name: str, pattern: str) -> pa.Array:
    def convert_token(match: re.Match[str]) -> str:
        if match[1] is not None:
            return match[1]
        return _DATE_DIRECTIVES.get(match[0]) or _DATE_DIRECTIVES.get(match[2], match[0])

    pattern = _unquote_text(pattern)
    date_format = re.sub(r"'([^']*)'|([a-zA-Z])\2*", convert_token, pattern) or "ISO8601"
    cells = table.columns[name].to_pandas()
    with convert_read_errors(table.file_name, f"ARFF with the date format {pattern!r}"):
        times = pd.to_datetime(cells, format=date_format, errors="coerce", utc=True)
    for row_index in np.flatnonzero(times.isna() & cells.notna()).tolist():
        raise InputError(
            f"{table.format_location(row_index)}: {cells[row_index]!r} in column {name!r} does not "
            f"match its declared date format, {pattern or 'ISO 8601'}. Fix it, or write ?."
        )
    return pa.array(times.dt.tz_localize(None))
