"""The columns, task and row count of a file that is read in batches, and its parsed rows."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import pyarrow as pa

from kexp.core.errors import InputError
from kexp.datasets.batched.sample import concatenate_tables, draw_sample
from kexp.datasets.dataset import RawDataset, Samples
from kexp.datasets.disk import LargeFile
from kexp.datasets.readers.batches import iterate_tables, make_unsupported_error
from kexp.datasets.tables import (
    DatasetBuilder,
    build_targets,
    describe_dropped_rows,
    find_rows_with_target,
)
from kexp.datasets.tabular.columns import ColumnParser, ParsedColumn
from kexp.datasets.tabular.inputs import (
    collect_source_cells,
    describe_inputs,
    match_columns,
    parse_matching_columns,
    read_matching_columns,
    stack_columns,
)
from kexp.datasets.tabular.missing_codes import check_missing_codes
from kexp.datasets.tabular.roles import find_row_label_columns, is_identifier_name
from kexp.datasets.tabular.table import ReadOptions, Table
from kexp.estimators.preprocessing import MAX_CATEGORIES, Column

EXTREME_VALUE_COUNT = 16  # at each end of a column: more than its missing-value codes


@dataclass(frozen=True)
class FileSchema:
    sample: RawDataset  # has the columns, the task and every class of the whole file
    targets: list[Column]
    options: ReadOptions
    row_count: int = 0  # of the rows that have a target

    def parse_table(
        self, table: Table, is_test_file: bool = False
    ) -> tuple[Table, list[ParsedColumn], list[ParsedColumn]]:
        """Return the rows that have a target, with their inputs and their targets."""
        read, columns = parse_matching_columns, self.sample.columns
        if is_test_file:
            names = [column.name for column in columns + self.targets]
            read, table = (
                read_matching_columns,
                match_columns(table, names, self.sample.file_columns),
            )
        targets = read(table, self.targets, self.options)
        if not (has_target := find_rows_with_target(targets)).all():
            indices = np.flatnonzero(has_target)
            table, targets = table.take(indices), [target.take(indices) for target in targets]
        return table, read(table, columns, self.options) if has_target.any() else [], targets

    def iterate_tables(self, file: LargeFile) -> Iterator[Table]:
        # Arrow parses numbers fastest, but a category or a date may look like one.
        has_text = any(column.kind != "number" for column in self.sample.columns + self.targets)
        return iterate_tables(file, self.options._replace(as_text=has_text))

    def iterate_samples(self, tables: Iterator[Table], is_test_file: bool) -> Iterator[Samples]:
        for table in tables:
            _, inputs, targets = self.parse_table(table, is_test_file)
            if not inputs:
                continue
            y = build_targets(self.sample.task, targets)
            if y.dtype.kind == "i" and self.sample.rows.y.dtype.kind == "U":
                y = targets[0].values.astype(str)  # other batches have fractional labels
            yield Samples(stack_columns(inputs), y, source_cells=collect_source_cells(inputs))


@lru_cache(maxsize=8)
def infer_schema(file: LargeFile, settings_json: str) -> FileSchema:
    """Infer the columns from a sample, and verify them against every row."""
    settings = json.loads(settings_json)
    options = ReadOptions.from_settings(settings)
    table = draw_sample(iterate_tables(file, options._replace(as_text=True)))
    while True:
        builder = DatasetBuilder(settings, is_sample=True)
        sample = builder.build_dataset(table, None)
        schema = FileSchema(sample, builder.target_columns, options)
        scan = _FileScan(file, schema, [] if settings["features"] else _find_ids(table, schema))
        if not (unseen_rows := scan.scan_rows()):
            return scan.complete_schema(table, builder)
        # The sample had these categories only in rows that have no target.
        table = concatenate_tables([table, *unseen_rows])


def _find_ids(table: Table, schema: FileSchema) -> list[str]:
    """Return the numeric columns that were left out because their sampled values are distinct."""
    used_names = [column.name for column in schema.sample.columns + schema.targets]
    first_row = table.take(np.arange(1))
    return [
        name
        for name in find_row_label_columns(table, used_names)
        if is_identifier_name(name)
        and ColumnParser(first_row, name, schema.options).read().column.kind == "number"
    ]


class _FileScan:
    """Counts the rows and the missing values, and finds each column's extreme values."""

    def __init__(self, file: LargeFile, schema: FileSchema, id_names: list[str]) -> None:
        self.file, self.schema = file, schema
        self.columns = schema.sample.columns + schema.targets
        self.file_row_count = self.row_count = 0
        self.missing_counts = np.zeros(len(schema.sample.columns), int)
        # Per column: its lowest and highest distinct values, and the row number of each.
        self.extremes = [(np.empty(0), np.empty(0, int)) for _ in self.columns]
        self.last_ids = dict.fromkeys(id_names, -np.inf)

    def scan_rows(self) -> list[Table]:
        """Return rows whose categories the schema lacks. If there are any, the scan is partial."""
        unseen_rows: list[Table] = []
        for batch in self.schema.iterate_tables(self.file):
            table, inputs, targets = self.schema.parse_table(batch)
            self.file_row_count += batch.count_rows()
            self.row_count += len(table.row_numbers)
            if not inputs:
                continue
            self._check_ids(table)
            self.missing_counts += [np.isnan(parsed.values).sum() for parsed in inputs]
            for index, parsed in enumerate(inputs + targets):
                if self.columns[index].bounds:
                    self._update_extremes(index, parsed.values, table.row_numbers)
                elif parsed.column.kind == "category" and (parsed.values < 0).any():
                    unseen_rows.append(_take_unseen_rows(table, parsed))
            if sum(len(rows.row_numbers) for rows in unseen_rows) > MAX_CATEGORIES:
                break
        return unseen_rows

    def _check_ids(self, table: Table) -> None:
        for name, last_id in self.last_ids.items():
            ids = ColumnParser(table, name, self.schema.options).read().values
            if not (np.diff(ids, prepend=last_id) > 0).all():
                feature = f"checking that the unsorted values of {name!r} are distinct row labels"
                raise make_unsupported_error(
                    self.file, feature, "Name the inputs in data.features."
                )
            self.last_ids[name] = ids[-1]

    def _update_extremes(self, index: int, values: np.ndarray, row_numbers: np.ndarray) -> None:
        known, known_rows = self.extremes[index]
        count = EXTREME_VALUE_COUNT
        is_new = ~np.isnan(values)
        if len(known) == 2 * count:
            is_new = (values < known[count - 1]) | (values > known[count])
        distinct, indices = np.unique(np.concatenate([known, values[is_new]]), return_index=True)
        rows = np.concatenate([known_rows, row_numbers[is_new]])[indices]
        middle = slice(count, -count)
        self.extremes[index] = np.delete(distinct, middle), np.delete(rows, middle)

    def complete_schema(self, table: Table, builder: DatasetBuilder) -> FileSchema:
        """Return the schema with the whole file's bounds, counts and notes."""
        columns = []
        for column, (values, row_numbers) in zip(self.columns, self.extremes, strict=True):
            if len(values):
                column = replace(column, bounds=values[[0, -1]].tolist())
                rows = replace(table, row_numbers=row_numbers)
                check_missing_codes(rows, column, values, self.schema.options)
            columns.append(column)
        inputs, targets = columns[: len(self.missing_counts)], columns[len(self.missing_counts) :]
        notes = table.describe_source(self.file_row_count)
        if dropped_count := self.file_row_count - self.row_count:
            notes.append(describe_dropped_rows(table.file_name, dropped_count))
        notes += builder.role_notes + describe_inputs(inputs, self.missing_counts)
        sample = replace(self.schema.sample, columns=inputs, notes=notes + builder.order_notes)
        return FileSchema(sample, targets, self.schema.options, self.row_count)


def _take_unseen_rows(table: Table, parsed: ParsedColumn) -> Table:
    """Return the first row of each category that `parsed.column` lacks."""
    if len(parsed.column.categories) > MAX_CATEGORIES:
        raise InputError(
            f"Column {parsed.column.name!r} has over {MAX_CATEGORIES:,} categories, which is the "
            "limit. Exclude it, by listing the other inputs in data.features."
        )
    table = table.take(np.flatnonzero(parsed.values < 0))
    cells = table.columns[parsed.column.name].cast(pa.string()).to_numpy(zero_copy_only=False)
    return table.take(np.unique(cells, return_index=True)[1][: MAX_CATEGORIES + 1])
