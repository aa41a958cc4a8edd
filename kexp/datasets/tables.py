"""Conversion of a table to a `RawDataset`: its targets, its inputs and its task."""

import json
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import replace
from functools import lru_cache

import numpy as np
import pyarrow as pa
lazy from sklearn import datasets as sklearn_datasets

from kexp.core.errors import InputError
from kexp.datasets.dataset import RawDataset, Samples, Settings
from kexp.datasets.lags import append_exogenous_lags, build_lag_columns, find_lag_columns
from kexp.datasets.readers.formats import DataFile, read_table
from kexp.datasets.settings import get_defaults
from kexp.datasets.tabular.cells import parse_number
from kexp.datasets.tabular.columns import ColumnParser, ParsedColumn
from kexp.datasets.tabular.date_order import find_date_order
from kexp.datasets.tabular.groups import find_group_column, read_groups
from kexp.datasets.tabular.inputs import (
    collect_source_cells,
    describe_columns,
    match_columns,
    read_columns,
    read_matching_columns,
    stack_columns,
)
from kexp.datasets.tabular.missing_codes import check_missing_codes
from kexp.datasets.tabular.roles import (
    FREE_TEXT_NAME,
    check_sibling_targets,
    find_empty_last_columns,
    select_default_inputs,
)
from kexp.datasets.tabular.table import ReadOptions, Table, build_table, format_names
from kexp.datasets.tabular.timeline import Timeline
from kexp.estimators.preprocessing import MAX_CATEGORIES, Column

# With fewer rows, a categorical column may have no repeated value by chance.
MIN_ROWS_TO_DETECT_LABELS = 10


def read_raw_dataset(settings: Settings, files: Mapping[str, bytes]) -> RawDataset:
    paths = filter(None, [settings.get("path"), settings.get("test_path")])
    raw_dataset = _read_cached_dataset(
        json.dumps(settings), *(DataFile.from_path(path, files.get(path)) for path in paths)
    )
    if raw_dataset.test_rows is None:
        return raw_dataset
    # No split copies these cached rows, and a model may modify its inputs in place.
    return replace(
        raw_dataset, rows=deepcopy(raw_dataset.rows), test_rows=deepcopy(raw_dataset.test_rows)
    )


@lru_cache(maxsize=8)
def _read_cached_dataset(
    settings_json: str, file: DataFile | None = None, test_file: DataFile | None = None
) -> RawDataset:
    settings = get_defaults("file") | json.loads(settings_json)
    builder = DatasetBuilder(settings)
    table = read_table(file, builder.options) if file else _load_bundled_table(settings["source"])
    return builder.build_dataset(table, test_file)


def _load_bundled_table(name: str) -> Table:
    bunch = getattr(sklearn_datasets, f"load_{name}")()
    arrays = [pa.array(column) for column in (*bunch.data.T, bunch.target)]
    return build_table(name, "from scikit-learn", [*bunch.feature_names, "target"], arrays)


class DatasetBuilder:
    """Infers the columns from the training file, then applies them to the test file."""

    def __init__(self, settings: Settings, is_sample: bool = False) -> None:
        """With `is_sample`, the caller checks the whole file for missing-value codes."""
        self.is_sample = is_sample
        self.settings, self.options = settings, ReadOptions.from_settings(settings)
        # With `auto`, a job loads each candidate itself, so this is only the first of them.
        self.lags = 1 if settings["lags"] == "auto" else settings["lags"]
        self.exogenous_names: list[str] = []
        self.notes: list[str] = []
        self.group_labels: list[str] = []
        # Those of `notes` that count no rows, and so hold for a file if they do for its sample.
        self.role_notes: list[str] = []
        self.order_notes: list[str] = []

    def build_dataset(self, table: Table, test_file: DataFile | None) -> RawDataset:
        settings, lags = self.settings, self.lags
        self.notes += table.describe_source()
        self.empty_names = find_empty_last_columns(table)
        selector = settings["target"]
        if selector == -1:
            selector -= len(self.empty_names)
        names = self.target_names = table.find_columns(selector, "target")
        self.categorical = set(table.find_columns(settings["categorical"], "categorical"))
        self.group_names = table.find_columns(settings["groups"], "groups")
        for name in self.group_names:
            if name in names:
                raise InputError(f"{name!r} is the target, so it cannot be data.groups too.")
            self.options = self.options._replace(groups=name)
        self.exogenous_names = table.find_columns(settings["exogenous"], "exogenous")
        for name in self.exogenous_names:
            if name in names:
                raise InputError(
                    f"{name!r} is the target, so it cannot be in data.exogenous too. Name the "
                    "system's output in data.target."
                )
        table, timeline = self._sort_by_time(table, names)
        table, targets = self._drop_rows_without_target(table, self._read_targets(table))
        first_role_note = len(self.notes)
        inputs = self._read_inputs(table, names)
        self.target_columns = [target.column for target in targets]
        for column, values, _ in [] if self.is_sample else inputs + targets:
            check_missing_codes(table, column, values, self.options)
        columns = [parsed.column for parsed in inputs]
        series_count = len(columns) - len(self.exogenous_names)
        lag_prefix = f"the last {lags} values of " if lags else ""
        if settings["lags"] == "auto":
            lag_prefix = "the last values of "
        input_names = format_names([column.name for column in columns[:series_count]])
        if self.exogenous_names:
            input_names += f", and the present and past of {format_names(self.exogenous_names)}"
        self.notes.append(f"Target: {format_names(names)}. Inputs: {lag_prefix}{input_names}.")
        self.role_notes = self.notes[first_role_note:]
        samples, row_indices = self._build_samples(inputs, targets, timeline)
        samples = replace(samples, groups=self._read_group_codes(table, row_indices))
        times, time_order = self._find_time_order(table, inputs + targets, timeline, row_indices)
        lag_columns = [find_lag_columns(columns, name, lags) for name in names] if lags else None
        test_rows = None
        if test_file:
            test_rows = self._read_test_samples(
                test_file, table.names, columns, self.target_columns
            )
        last_values = None
        if lags:
            horizon = settings["horizon"]
            columns = [
                *build_lag_columns(columns[:series_count], lags, horizon),
                *build_lag_columns(columns[series_count:], lags + horizon, 0),
            ]
            stop = np.arange(len(table.row_numbers))[row_indices][-1] + 1
            last_values = np.column_stack([parsed.values[stop - lags : stop] for parsed in inputs])
        return RawDataset(
            samples,
            test_rows,
            columns,
            names,
            self.task,
            is_ordered=bool(lags) or settings["split"] == "ordered" or times is not None,
            times=times,
            time_order=time_order,
            notes=list(dict.fromkeys(self.notes)),
            file_columns=table.names,
            target_lag_columns=lag_columns,
            last_values=last_values,
        )

    def _read_targets(self, table: Table) -> list[ParsedColumn]:
        """Parse the target columns, and set `self.task`."""
        targets = self._parse_columns(table, self.target_names)
        for target in targets:
            if target.column.kind == "number" and not target.column.bounds:
                raise _make_no_target_error(table, target)
        is_nominal = len(targets) == 1 and targets[0].column.kind == "category"
        targets = [self._convert_numeric_labels(table, target) for target in targets]
        self.task = self._infer_task(targets, is_nominal)
        if self.task == "regression":
            return targets
        (target,) = targets
        if target.column.unit:  # labels such as 2D and 3D
            return [ColumnParser(table, target.column.name, self.options).read(categorical=True)]
        # Without bounds it is not checked for missing-value codes: 99 is a class like any other.
        return [target._replace(column=replace(target.column, bounds=[]))]

    def _convert_numeric_labels(self, table: Table, target: ParsedColumn) -> ParsedColumn:
        """Parse a target that the file declares as nominal as numbers, if its labels are such."""
        name, labels = target.column.name, target.column.categories
        if name in self.categorical or table.declared_kinds.get(name) != "category":
            return target
        numbers = {parse_number(label, ".") for label in labels}
        if len(numbers) < len(labels) or not all(number and not number[1] for number in numbers):
            return target
        return ColumnParser(table, name, self.options).read(Column(name))

    def _read_group_codes(self, table: Table, row_indices: np.ndarray | slice) -> np.ndarray | None:
        if not self.group_names:
            return None
        codes, self.group_labels, notes = read_groups(table, self.group_names[0], self.options)
        self.notes += notes
        return codes[row_indices]

    def _find_time_order(
        self,
        table: Table,
        parsed_columns: list[ParsedColumn],
        timeline: Timeline | None,
        row_indices: np.ndarray | slice,
    ) -> tuple[np.ndarray | None, np.ndarray | None]:
        """Return `RawDataset.times` and `RawDataset.time_order`."""
        if timeline and timeline.dates is not None and self.group_names:
            times = timeline.dates[row_indices]
            return times, np.argsort(times, stable=True)
        if timeline or self.settings["split"] == "random":
            return None, None
        if not (dates := find_date_order(table, parsed_columns, self.options)):
            return None, None
        self.notes.append(dates.note)
        self.order_notes = [dates.note]
        return dates.times, dates.time_order

    def _read_test_samples(
        self, file: DataFile, training_names: list[str], inputs: list[Column], targets: list[Column]
    ) -> Samples:
        table = read_table(file, self.options._replace(as_text=True))
        self.notes += table.describe_source()
        table = match_columns(table, [column.name for column in inputs + targets], training_names)
        table, timeline = self._sort_by_time(table, [column.name for column in targets])
        table, test_targets = self._drop_rows_without_target(
            table, read_matching_columns(table, targets, self.options)
        )
        if name := find_group_column(table, self.options, []):
            labels = read_groups(table, name, self.options, allow_missing=True).labels
            if shared := sorted(set(labels).intersection(self.group_labels)):
                self.notes.append(
                    f"{table.file_name} shares groups with the training file, so its score is not "
                    f"that of new groups: {format_names(shared)}."
                )
        return self._build_samples(
            read_matching_columns(table, inputs, self.options), test_targets, timeline
        )[0]

    def _parse_columns(self, table: Table, names: list[str]) -> list[ParsedColumn]:
        def read(parser: ColumnParser) -> ParsedColumn:
            return parser.read(
                categorical=parser.name in self.categorical,
                na_is_category=parser.name not in self.target_names,
            )

        return read_columns(table, names, self.options, read)

    def _sort_by_time(self, table: Table, targets: list[str]) -> tuple[Table, Timeline | None]:
        if not self.settings["lags"]:
            return table, None
        timeline = Timeline(
            table, targets + self.exogenous_names, self.options, self.settings["gaps"]
        )
        return timeline.table, timeline

    def _drop_rows_without_target(
        self, table: Table, targets: list[ParsedColumn]
    ) -> tuple[Table, list[ParsedColumn]]:
        has_target = find_rows_with_target(targets)
        if not has_target.any():
            raise _make_no_target_error(table, targets[0])
        # Dropping rows from a series would shift its lags.
        if has_target.all() or self.settings["lags"]:
            return table, targets
        if dropped_count := np.count_nonzero(~has_target & ~table.find_blank_rows()):
            self.notes.append(describe_dropped_rows(table.file_name, int(dropped_count)))
        indices = np.flatnonzero(has_target)
        return table.take(indices), [target.take(indices) for target in targets]

    def _infer_task(self, targets: list[ParsedColumn], is_nominal: bool) -> str:
        task, ((column, values, _), *other_targets) = self.settings["task"], targets
        if column.kind == "date" and self.settings["target"] == -1:
            raise InputError(
                f"The last column, {column.name!r}, holds dates. Name the target in data.target."
            )
        is_free_text = column.kind == "category" and FREE_TEXT_NAME.fullmatch(column.name)
        if is_free_text and self.settings["target"] == -1:
            raise InputError(
                f"The last column, {column.name!r}, may hold comments and not classes. Name the "
                "target in data.target, and the inputs in data.features."
            )
        text_target_names = [
            target.column.name for target in targets if target.column.kind == "category"
        ]
        if text_target_names and (other_targets or task == "regression"):
            raise InputError(
                f"The target {text_target_names[0]!r} holds text, so it can only be classified, "
                "on its own. Change data.target or data.task."
            )
        if other_targets and task == "classification":
            raise InputError("Classification takes one column in data.target, not several.")
        if other_targets or task == "regression":
            return "regression"
        if task == "auto" and not is_nominal:
            is_binary = _count_distinct(values[:1000]) <= 2 and _count_distinct(values) == 2
            return "classification" if is_binary else "regression"
        if (class_count := len(column.categories) or _count_distinct(values)) > MAX_CATEGORIES:
            raise InputError(
                f"The target {column.name!r} has {class_count:,} classes, and the limit is "
                f"{MAX_CATEGORIES:,}. Change data.target or data.task."
            )
        return "classification"

    def _read_inputs(self, table: Table, targets: list[str]) -> list[ParsedColumn]:
        selected_names = table.find_columns(self.settings["features"], "features")
        if self.settings["lags"]:
            past_names = [name for name in selected_names if name not in self.exogenous_names]
            return self._parse_columns(table, (past_names or targets) + self.exogenous_names)
        if leaked_names := [name for name in selected_names if name in targets]:
            raise InputError(
                f"{leaked_names[0]!r} is the target, so it cannot be in data.features too."
            )
        names, labels = (
            (selected_names, [])
            if selected_names
            else select_default_inputs(table, targets + self.group_names + self.empty_names)
        )
        if not selected_names and self.empty_names:
            self.notes.append(f"Left out for having no values: {format_names(self.empty_names)}.")
        inputs = self._parse_columns(table, names)
        if (
            not selected_names
            and (row_count := len(table.row_numbers)) >= MIN_ROWS_TO_DETECT_LABELS
        ):
            labels += [
                parsed.column.name
                for parsed in inputs
                if len(parsed.column.categories) == row_count
            ]
            inputs = [parsed for parsed in inputs if parsed.column.name not in labels]
        if not selected_names:
            check_sibling_targets(table, targets, [parsed.column.name for parsed in inputs])
        if labels:
            self.notes.append(f"Left out as row numbers or row names: {format_names(labels)}.")
        if not inputs:
            raise InputError(
                f"{table.file_name} has no input column beside the target "
                f"{format_names(targets)}. If it is a series, set data.lags; otherwise check "
                "data.features and data.sep."
            )
        return inputs

    def _build_samples(
        self, inputs: list[ParsedColumn], targets: list[ParsedColumn], timeline: Timeline | None
    ) -> tuple[Samples, np.ndarray | slice]:
        """Return the samples, and the indices of the table's rows that hold their targets."""
        if not timeline:
            self.notes += describe_columns(inputs)
            return Samples(
                stack_columns(inputs),
                build_targets(self.task, targets),
                source_cells=collect_source_cells(inputs),
            ), slice(None)
        horizon = self.settings["horizon"]
        past, exogenous = np.hsplit(
            stack_columns(inputs), [len(inputs) - len(self.exogenous_names)]
        )
        has_values = find_rows_with_target(targets) & ~np.isnan(exogenous).any(axis=1)
        X, indices = timeline.build_windows(past, self.lags, horizon, has_values)
        X, is_complete = append_exogenous_lags(
            X, exogenous, timeline.ticks, indices, self.lags + horizon - 1
        )
        indices = indices[is_complete]
        self.notes += timeline.notes
        y = build_targets(self.task, [target.take(indices) for target in targets])
        return Samples(X, y, ticks=timeline.ticks[indices]), indices


def build_targets(task: str, targets: list[ParsedColumn]) -> np.ndarray:
    column, values, cells = targets[0]
    if task == "regression":
        return values if len(targets) == 1 else np.ascontiguousarray(stack_columns(targets))
    if column.kind == "number":
        # scikit-learn treats non-integer labels as a regression target, so use strings.
        is_integral = np.all(values % 1 == 0) and np.all(np.abs(values) < 2**53)
        return values.astype(int if is_integral else str)
    if column.kind != "category":
        return np.asarray(cells).astype(str)
    labels = np.array(column.categories).take(values.astype(int))
    is_unseen = values < 0
    return np.where(is_unseen, np.asarray(cells).astype(str), labels) if is_unseen.any() else labels


def describe_dropped_rows(file_name: str, row_count: int) -> str:
    return f"Rows of {file_name} dropped for a missing target: {row_count:,}."


def _count_distinct(values: np.ndarray) -> int:
    return int(np.count_nonzero(~np.isnan(np.unique(values))))


def find_rows_with_target(targets: list[ParsedColumn]) -> np.ndarray:
    """Return a mask of the rows that have a value for at least one target."""
    return ~np.all([np.isnan(target.values) for target in targets], axis=0)


def _make_no_target_error(table: Table, target: ParsedColumn) -> InputError:
    return InputError(
        f"No row of {table.file_name} has a value for the target {target.column.name!r}. "
        "Name the column to predict in data.target."
    )
