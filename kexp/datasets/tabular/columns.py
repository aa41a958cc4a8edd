"""A column's cells as numbers, dates or categories."""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.extensions import ExtensionArray

from kexp.core.errors import InputError
from kexp.datasets.tabular.cells import (
    DATE,
    MISSING_IN_TEXT_COLUMNS,
    MISSING_STRINGS,
    NA_STRINGS,
    compose_unicode,
    is_infinity,
    is_missing_text,
    normalize_text,
    parse_number,
)
from kexp.datasets.tabular.centuries import choose_first_year, has_short_year, shift_to_century
from kexp.datasets.tabular.dates import convert_to_days, parse_dates, parse_days
from kexp.datasets.tabular.durations import find_durations, parse_durations
from kexp.datasets.tabular.table import DICTIONARY_TYPE, ReadOptions, Table
from kexp.estimators.preprocessing import Column

SAMPLE_SIZE = 1000
MAX_MAGNITUDE = 1e290  # so that a column's sum is finite
# More distinct cells than this, all starting with a digit, are measurements in an unknown notation.
MAX_NUMERIC_PREFIX_CATEGORIES = 50
MIN_MEASUREMENT_COUNT = 10
_STARTS_AS_NUMBER = re.compile(r"[-+<>~≤≥(\[$€£=\" ]*\.?\d")


class ParsedColumn(NamedTuple):
    column: Column
    values: np.ndarray  # NaN where one is missing
    source_cells: ExtensionArray | None = None  # the original cells; None for numbers

    def take(self, row_indices: np.ndarray) -> ParsedColumn:
        source_cells = None if self.source_cells is None else self.source_cells[row_indices]
        return ParsedColumn(self.column, self.values[row_indices], source_cells)


class ColumnParser:
    def __init__(
        self, table: Table, name: str, options: ReadOptions, out: np.ndarray | None = None
    ) -> None:
        """The values are written to `out`, which may be a column of a larger array."""
        self.table, self.name, self.options = table, name, options
        self.out = np.empty(len(table.row_numbers)) if out is None else out
        self.cells = table.columns[name]
        self.location = f"{table.file_name}, column {name!r}"

    def read(
        self,
        training_column: Column | None = None,
        categorical: bool = False,
        na_is_category: bool = False,
    ) -> ParsedColumn:
        """Parse the column, with the kind and category codes of `training_column` if given."""
        kind = (
            training_column.kind
            if training_column
            else "category"
            if categorical
            else self._infer_kind_from_date_format() or self.table.declared_kinds.get(self.name)
        )
        if kind in (None, "number") and (numbers := self._cast_to_numbers()) is not None:
            parsed = ParsedColumn(Column(self.name), self._concatenate_chunks(numbers))
        elif kind in (None, "duration") and pa.types.is_duration(self.cells.type):
            self.out[:] = self.cells.to_numpy(zero_copy_only=False) / np.timedelta64(1, "D")
            source_cells = pd.arrays.ArrowExtensionArray(self.cells)
            parsed = ParsedColumn(Column(self.name, "duration"), self.out, source_cells)
        elif (
            times := self._cast_to_timestamps() if self._may_be_dates(kind) else None
        ) is not None:
            source_cells = pd.arrays.ArrowExtensionArray(self.cells)
            self.out[:] = convert_to_days(times.to_numpy(zero_copy_only=False))
            parsed = ParsedColumn(Column(self.name, "date"), self.out, source_cells)
        else:
            na_is_category = training_column.na_is_category if training_column else na_is_category
            parsed = self._parse_distinct_cells(training_column, kind, na_is_category)
        if parsed.column.kind != "number":
            return parsed
        values = parsed.values
        codes = [n[0] for text in self.options.missing if (n := parse_number(text, "."))]
        codes += [-np.inf if "-" in t else np.inf for t in self.options.missing if is_infinity(t)]
        if codes:
            values[np.isin(values, codes)] = np.nan
        low, high = np.fmin.reduce(values, initial=np.inf), np.fmax.reduce(values, initial=-np.inf)
        if high > MAX_MAGNITUDE or low < -MAX_MAGNITUDE:
            row_index = int(np.argmax(np.abs(values) > MAX_MAGNITUDE))
            raise self._make_invalid_cell_error(row_index, f"number within ±{MAX_MAGNITUDE:g}")
        bounds = [float(low), float(high)] if low <= high else []
        return ParsedColumn(replace(parsed.column, bounds=bounds), values)

    def read_dates(self) -> np.ndarray | None:
        """Return the days since 1970, with NaN for other cells; None if it is not a date column."""
        is_number = pa.types.is_floating(self.cells.type) or pa.types.is_integer(self.cells.type)
        if not self._infer_kind_from_date_format() and (
            is_number or self._infer_kind_from_sample() != "date"
        ):
            return None
        if (times := self._cast_to_timestamps()) is not None:
            return convert_to_days(times.to_numpy(zero_copy_only=False))
        return self._parse_distinct_cells(None, "date", strict=False).values

    def _may_be_dates(self, kind: str | None) -> bool:
        if kind is None and self.table.is_workbook:  # where durations can look like timestamps
            return self._infer_kind_from_sample() == "date"
        return kind in (None, "date")

    def _infer_kind_from_sample(self) -> str | None:
        texts = self._clean_cells(self.cells.drop_null()[:SAMPLE_SIZE]).drop_null().to_pylist()
        has_date = any(map(DATE.fullmatch, texts))
        return self._infer_kind(texts, np.arange(len(texts))) if has_date else None

    def _concatenate_chunks(self, numbers: pa.Array) -> np.ndarray:
        chunks = pa.chunked_array(numbers).chunks
        parts = [chunk.to_numpy(zero_copy_only=False) for chunk in chunks]
        return np.concatenate(parts or [[]], out=self.out)

    def _clean_cells(
        self, cells: pa.Array, missing_strings: tuple[str, ...] = MISSING_STRINGS
    ) -> pa.Array:
        """Return the cells as trimmed strings, with null for each of `missing_strings`."""
        try:
            text = pc.utf8_trim_whitespace(cells.cast(pa.string()))
        except pa.ArrowException:
            raise InputError(
                f"{self.location} holds {cells.type}, not numbers, dates or text. Leave it out, by "
                "naming the other inputs in data.features."
            ) from None
        missing = pc.is_in(text, pa.array([*missing_strings, *self.options.missing]))
        return pc.if_else(missing, pa.scalar(None, pa.string()), text)

    def _infer_kind_from_date_format(self) -> str | None:
        """Return "date" if most cells match data.date_format, which may look numeric: 20240131."""
        date_format = self.options.date_format
        if date_format is None or "%" not in date_format:
            return None
        sample_texts = self._clean_cells(self.cells[:SAMPLE_SIZE]).drop_null().to_pylist()
        return (
            "date"
            if 2 * np.isnan(parse_days(sample_texts, date_format)).sum() < len(sample_texts)
            else None
        )

    def _try_cast(self, cells: pa.Array, data_type: pa.DataType) -> pa.Array | None:
        """Convert the cells with Arrow's vectorized cast; return None if any cell fails."""
        with suppress(pa.ArrowInvalid):
            self._clean_cells(cells[:SAMPLE_SIZE]).cast(
                data_type
            )  # a cast does not stop at its first failure
            return self._clean_cells(cells).cast(data_type)
        return None

    def _cast_to_numbers(self) -> pa.Array | None:
        cells, table = self.cells, self.table
        if pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type):
            return cells.cast(pa.float64(), safe=False)
        if not pa.types.is_string(cells.type):
            return None
        if table.decimal == "," or (table.is_semicolon_separated and not table.decimal):
            if pc.any(pc.match_substring(cells, ".")).as_py():
                return None  # the points may be thousands separators
            cells = pc.replace_substring(cells, ",", ".") if table.decimal else cells
        return self._try_cast(cells, pa.float64())

    def _cast_to_timestamps(self) -> pa.Array | None:
        cells = self.cells
        if pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type):
            return cells
        if not pa.types.is_string(cells.type) or "%" in (self.options.date_format or ""):
            return None
        naive_timestamps = self._try_cast(cells, pa.timestamp("us"))
        return (
            self._try_cast(cells, pa.timestamp("us", "UTC"))
            if naive_timestamps is None
            else naive_timestamps
        )

    def _parse_distinct_cells(
        self,
        training_column: Column | None,
        kind: str | None,
        na_is_category: bool = False,
        strict: bool = True,
    ) -> ParsedColumn:
        """With `strict`, a cell of another kind is an error; otherwise it is a missing value."""
        raw_cells, raw_counts, raw_indices = self._encode_raw_cells()
        texts, counts, raw_to_code = self._merge_equivalent_cells(
            raw_cells, raw_counts, MISSING_STRINGS
        )
        codes = _take_codes(raw_to_code, raw_indices)
        inferred_kind = kind or self._infer_kind(texts, codes[codes >= 0])
        if inferred_kind == "category":
            if na_is_category and counts.sum() < raw_counts.sum():
                texts, counts, raw_to_code = self._merge_equivalent_cells(
                    raw_cells, raw_counts, MISSING_IN_TEXT_COLUMNS
                )
                codes = _take_codes(raw_to_code, raw_indices)
            column = training_column or replace(
                self._build_category_column(texts, counts, exact=kind is not None),
                na_is_category=na_is_category,
            )
            values = _encode_categories(texts, column.categories)
        elif inferred_kind == "duration":
            column, values = Column(self.name, "duration"), parse_durations(texts, self.location)
        elif inferred_kind == "date":
            training_format = training_column.date_format if training_column else None
            values, date_format = parse_dates(
                texts, self.options.date_format, training_format, self.location
            )
            is_short_year = has_short_year(texts, date_format) & ~np.isnan(values)
            first_year = (
                training_column.first_year
                if training_column
                else choose_first_year(values[is_short_year])
            )
            if first_year:
                values[is_short_year] = shift_to_century(values[is_short_year], first_year)
            column = Column(self.name, "date", date_format=date_format, first_year=first_year)
        else:
            column, values = self._parse_numbers(texts, training_column)
        for code in np.flatnonzero(np.isnan(values)):
            if strict and not is_missing_text(texts[code]):
                raise self._make_invalid_cell_error(int((codes == code).argmax()), inferred_kind)
        source_cells = pd.Categorical.from_codes(codes, texts, validate=False)
        np.append(values, np.nan)[raw_to_code].take(raw_indices, out=self.out, mode="clip")
        return ParsedColumn(column, self.out, source_cells)

    def _encode_raw_cells(self) -> tuple[pa.Array, np.ndarray, np.ndarray]:
        """Return the distinct cells, their counts, and each row's index among them (null last)."""
        cells = self.cells
        if cells.type not in (pa.string(), DICTIONARY_TYPE):
            cells = self._clean_cells(cells, MISSING_IN_TEXT_COLUMNS)
        raw_cells = pa.chunked_array(cells).dictionary_encode().combine_chunks()
        distinct_count = len(raw_cells.dictionary)
        indices = raw_cells.indices.fill_null(distinct_count).to_numpy().astype(np.intp)
        return (
            raw_cells.dictionary,
            np.bincount(indices, minlength=distinct_count + 1)[:-1],
            indices,
        )

    def _merge_equivalent_cells(
        self, raw_cells: pa.Array, counts: np.ndarray, missing_strings: tuple[str, ...]
    ) -> tuple[list[str], np.ndarray, np.ndarray]:
        """Return the cleaned texts, their counts, and each raw cell's index among them, or -1."""
        # The dictionary still contains the cells of dropped rows, with a count of 0.
        cleaned_texts = self._clean_cells(
            pc.if_else(counts > 0, raw_cells, None), missing_strings
        ).to_pylist()
        encoded = pa.array(
            [text and compose_unicode(text) for text in cleaned_texts], pa.string()
        ).dictionary_encode()
        codes = encoded.indices.fill_null(-1).to_numpy()
        merged_counts = np.bincount(codes + 1, counts, minlength=1)[1:]
        return encoded.dictionary.to_pylist(), merged_counts, np.append(codes, np.int32(-1))

    def _infer_kind(self, texts: list[str], codes: np.ndarray) -> str:
        sample_indices = np.linspace(0, len(codes) - 1, min(len(codes), SAMPLE_SIZE)).astype(int)
        counts = Counter(texts[code] for code in codes[sample_indices])
        for text in [text for text in counts if is_missing_text(text) or is_infinity(text)]:
            del counts[text]

        def is_majority(matching_texts: list[str]) -> bool:
            is_row_majority = 2 * sum(counts[text] for text in matching_texts) >= counts.total()
            other_count = len(counts) - len(matching_texts)
            return (
                is_row_majority
                or len(matching_texts) > other_count
                or len(matching_texts) == other_count == 1
            )

        if counts and is_majority(find_durations(list(counts), self.table.is_workbook)):
            return "duration"
        if counts and is_majority([text for text in counts if DATE.fullmatch(text)]):
            return "date"
        numbers = {t: n for t in counts if (n := parse_number(t, ".") or parse_number(t, ","))}
        units = Counter(unit for _, unit in numbers.values())
        if is_majority([text for text, (_, unit) in numbers.items() if not unit]):
            return "number"
        same_unit_count = max(units.values(), default=0)  # a few may be names, as 2WD and 4WD are
        if same_unit_count == len(counts) > 1 or same_unit_count > max(
            len(counts) / 2, MIN_MEASUREMENT_COUNT
        ):
            return "number"
        numeric_prefix_texts = [text for text in counts if _STARTS_AS_NUMBER.match(text)]
        max_categories = min(
            MAX_NUMERIC_PREFIX_CATEGORIES, max(counts.total() / 2, MIN_MEASUREMENT_COUNT)
        )  # categories repeat
        if len(numeric_prefix_texts) > max(max_categories, 0.9 * len(counts)):
            return "number"
        return "category"

    def _parse_numbers(
        self, texts: list[str], training_column: Column | None
    ) -> tuple[Column, np.ndarray]:
        marks = [self.table.decimal] if self.options.decimal != "auto" else [".", ","]
        numbers_by_mark = {
            mark: [parse_number(text, str(mark)) for text in texts] for mark in marks
        }
        failure_counts = {mark: numbers.count(None) for mark, numbers in numbers_by_mark.items()}
        mark = min(failure_counts, key=failure_counts.__getitem__)
        if (
            failure_counts.get(".") == failure_counts.get(",")
            and numbers_by_mark["."] != numbers_by_mark[","]
        ):
            text = next(
                t for t, a, b in zip(texts, *numbers_by_mark.values(), strict=True) if a != b
            )
            mark = self._resolve_decimal_mark(text)
        numbers = numbers_by_mark[mark]
        units = Counter(number[1] for number in numbers if number)
        unit = max(units, key=units.__getitem__, default="")
        if training_column and unit:
            unit = training_column.unit
        values = [number[0] if number and number[1] == unit else np.nan for number in numbers]
        return Column(self.name, unit=unit), np.array(values, dtype=float)

    def _resolve_decimal_mark(self, text: str) -> str:
        """Return the decimal mark of a column in which three digits follow every mark: 1,234."""
        if self.table.decimal:
            return self.table.decimal
        # Locales that separate fields with semicolons use a decimal comma.
        default_mark = "," if self.table.is_semicolon_separated else "."
        if default_mark in text:
            return default_mark
        raise InputError(
            f"{self.location}: in {text!r} the mark could be a decimal mark or a thousands "
            "separator. Set data.decimal to point or comma."
        )

    def _build_category_column(self, texts: list[str], counts: np.ndarray, exact: bool) -> Column:
        """Merge Yes and yes under the most frequent spelling. Short codes are case-sensitive."""
        column = Column(self.name, "category", sorted(texts))
        if exact or all(len(text) <= 2 or text in NA_STRINGS for text in texts):
            return column
        representatives = {
            _normalize_category(texts[i]): texts[i] for i in np.argsort(counts, stable=True)
        }
        return replace(column, categories=sorted(representatives.values()))

    def _make_invalid_cell_error(self, row_index: int, expected: str) -> InputError:
        text = str(self.cells[row_index].as_py()).strip()[:40]
        if is_infinity(text):
            return InputError(
                f"{self.table.format_location(row_index)}: {text!r} in column {self.name!r} is "
                "infinite, and a model needs finite numbers. Fix it, or list it in data.missing "
                "if it stands for a missing value."
            )
        other_key = {"date": "data.date_format", "number": "data.decimal"}.get(expected)
        return InputError(
            f"{self.table.format_location(row_index)}: {text!r} in column {self.name!r} is not a "
            f"{expected} like the others. Fix it, or list it in data.missing if it stands for a "
            "missing value. If the column holds categories, name it in data.categorical; to "
            "leave it out, name the other inputs in data.features."
            + (f" For another notation, see {other_key}." if other_key else "")
        )


def _take_codes(raw_to_code: np.ndarray, raw_indices: np.ndarray) -> np.ndarray:
    # Use the smallest integer type, to which pandas would otherwise copy the codes.
    return raw_to_code.astype(np.min_scalar_type(-2 - len(raw_to_code))).take(raw_indices)


def _normalize_category(category: str) -> str:
    return normalize_text(category).removesuffix(".")


def _encode_categories(texts: list[str], categories: list[str]) -> np.ndarray:
    """Return each text's index in `categories`, or -1 if it is not among them."""
    exact = {category: code for code, category in enumerate(categories)}
    if all(text in exact for text in texts):
        return np.array([exact[text] for text in texts], dtype=float)
    normalized_codes = {_normalize_category(category): code for category, code in exact.items()}
    return np.array(
        [exact.get(text, normalized_codes.get(_normalize_category(text), -1)) for text in texts],
        dtype=float,
    )
