"""Input rows for a saved model, parsed like those of its training file."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from kexp.core.constraints import validate_settings
from kexp.core.errors import InputError, suggest_name
from kexp.core.paths import expand_user
from kexp.datasets.dataset import Settings
from kexp.datasets.disk import LargeFile
from kexp.datasets.frames import convert_cells, convert_to_table
from kexp.datasets.lags import append_exogenous_lags, count_exogenous_series, get_unlagged_columns
from kexp.datasets.parameters import DATA_PARAMETERS
from kexp.datasets.readers.batches import iterate_tables, make_unsupported_error
from kexp.datasets.readers.formats import DataFile, read_table
from kexp.datasets.settings import LAYOUT_DEFAULTS
from kexp.datasets.tabular.groups import find_group_column
from kexp.datasets.tabular.inputs import (
    collect_source_cells,
    describe_columns,
    describe_inputs,
    match_columns,
    read_matching_columns,
    stack_columns,
)
from kexp.datasets.tabular.roles import find_row_label_columns
from kexp.datasets.tabular.table import ReadOptions, Table, build_table, format_names
from kexp.datasets.tabular.timeline import Timeline
from kexp.estimators.preprocessing import Column, Preprocessor, decode_inputs
lazy from kexp.datasets.tables import build_targets

_UNSEEN_NOTE = "Categories that no training row had count as none of them"


class NewRows(NamedTuple):
    inputs: pd.DataFrame  # before encoding and scaling, preceded by any row label columns
    X: np.ndarray  # encoded and scaled
    notes: list[str]
    is_blank: np.ndarray | None = None  # per row of the file; `inputs` and `X` omit the blank ones

    def insert_blank_rows(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Align `frame`, which has a row for each row of `X`, with the rows of the file."""
        if self.is_blank is None or not self.is_blank.any():
            return frame
        # A nullable type keeps integer labels from becoming floats.
        frame = frame.astype(dict.fromkeys(frame.select_dtypes("integer"), "Int64"))
        return frame.set_axis(np.flatnonzero(~self.is_blank)).reindex(range(len(self.is_blank)))


def load_new_rows(
    path: str | Path,
    preprocessor: Preprocessor,
    settings: Settings,
    overrides: Settings | None = None,
) -> NewRows:
    """Read `path` with the training run's `settings`, except for its layout keys.

    `overrides` holds the data keys for this file.
    """
    table, settings = read_new_table(path, settings, overrides or {})
    return _encode_table(table, preprocessor, settings, drop_blank_rows=True)


def read_new_table(
    path: str | Path, settings: Settings, overrides: Settings
) -> tuple[Table, Settings]:
    """Return the file's cells as text, and the settings that apply to it."""
    options, settings = resolve_read_options(settings, overrides)
    return read_table(DataFile.from_path(expand_user(path)), options), settings


def resolve_read_options(settings: Settings, overrides: Settings) -> tuple[ReadOptions, Settings]:
    allowed_keys = [*LAYOUT_DEFAULTS, "date_format", "missing", "not_missing", "gaps"]
    for name in overrides.keys() - set(allowed_keys):
        raise InputError(
            f"data.{name} does not apply to new rows. {suggest_name(name, allowed_keys)}"
        )
    validate_settings(overrides, DATA_PARAMETERS, "data")
    settings = settings | LAYOUT_DEFAULTS | overrides
    return _get_options(settings)._replace(keep_blank_rows=not settings.get("lags")), settings


def iterate_new_rows(
    file: LargeFile,
    preprocessor: Preprocessor,
    settings: Settings,
    overrides: Settings,
    on_message: Callable[[str], None],
) -> Iterator[NewRows]:
    """Yield the rows of `load_new_rows` in batches, and then report the file's notes."""
    if settings.get("lags"):
        raise make_unsupported_error(file, "a model with data.lags", "Give it fewer rows.")
    options, settings = resolve_read_options(settings, overrides)
    columns, label_names, warnings = preprocessor.columns, None, dict[str, None]()
    first_table, row_count, missing_counts = None, 0, np.zeros(len(columns), int)
    for table in iterate_tables(file, options):
        rows = _encode_table(table, preprocessor, settings, True, label_names)
        label_names = list(rows.inputs.columns[: -len(columns)])
        first_table, row_count = first_table or table, row_count + len(rows.X)
        missing_counts += rows.inputs.iloc[:, -len(columns) :].isna().sum().to_numpy()
        warnings |= dict.fromkeys(note for note in rows.notes if note.startswith(_UNSEEN_NOTE))
        yield rows
    assert first_table is not None
    source_notes = replace(first_table, notes=table.notes).describe_source(row_count)
    for note in [*source_notes, *describe_inputs(columns, missing_counts), *warnings]:
        on_message(note)


def encode_frame(X: Any, preprocessor: Preprocessor, settings: Settings) -> np.ndarray:
    """Return the features of a DataFrame or an array: a row for each row, or for each window."""
    table = convert_to_table(X, preprocessor, settings.get("lags"))
    return _encode_table(table, preprocessor, settings | LAYOUT_DEFAULTS, drop_blank_rows=False).X


def match_labels(y: Any, classes: np.ndarray) -> np.ndarray:
    """Return `y` in the spelling of the run's text classes, which unify Yes and yes."""
    column = Column("y", "category", classes.tolist())
    table = build_table("y", "array", ["y"], [convert_cells(pd.Series(np.ravel(y)), column)])
    targets = read_matching_columns(table, [column], ReadOptions(as_text=True))
    if missing_count := np.count_nonzero(np.isnan(targets[0].values)):
        raise InputError(f"y has {missing_count:,} missing labels. Drop those rows.")
    return build_targets("classification", targets)


def _get_options(settings: Settings) -> ReadOptions:
    return ReadOptions.from_settings(settings)._replace(as_text=True)


def _encode_table(
    table: Table,
    preprocessor: Preprocessor,
    settings: Settings,
    drop_blank_rows: bool,
    label_names: list[str] | None = None,
) -> NewRows:
    options = _get_options(settings)
    notes, columns = table.describe_source(), preprocessor.columns
    lags = None if table.match_name(columns[0].name) else settings.get("lags")
    required_columns = get_unlagged_columns(columns, lags) if lags else columns
    names, is_blank = [column.name for column in required_columns], None
    table = match_columns(table, names, preprocessor.file_columns or names)
    if lags:
        # Every complete window of the series; the last one forecasts beyond its end.
        timeline = Timeline(table, names, options, settings.get("gaps", "auto"))
        past, exogenous = np.hsplit(
            stack_columns(read_matching_columns(timeline.table, required_columns, options)),
            [len(names) - count_exogenous_series(columns)],
        )
        X, newest_indices = timeline.build_windows(past, lags, 0)
        horizon = settings.get("horizon", 1)
        X, is_complete = append_exogenous_lags(
            X, exogenous, timeline.ticks, newest_indices + horizon, lags + horizon - 1
        )
        newest_indices = newest_indices[is_complete]
        original_inputs = decode_inputs(columns, X)
        original_inputs.insert(
            0, f"newest_{table.row_noun}", timeline.table.row_numbers[newest_indices]
        )
        if name := find_group_column(table, options, names):
            original_inputs.insert(
                0, name, timeline.table.columns[name].take(newest_indices).to_pylist()
            )
        notes += timeline.notes
    else:
        if drop_blank_rows:
            is_blank = table.find_blank_rows()
            table = table.take(np.flatnonzero(~is_blank))
        inputs = read_matching_columns(table, columns, options)
        X = stack_columns(inputs)
        original_inputs = decode_inputs(columns, X, collect_source_cells(inputs))
        if label_names is None:
            label_names = find_row_label_columns(table, names)
            if name := find_group_column(table, options, names + label_names):
                label_names.append(name)
        for index, name in enumerate(label_names):
            original_inputs.insert(index, name, table.columns[name].to_pylist())
        notes += describe_columns(inputs)
    if unseen := preprocessor.with_unseen_categories(X):
        notes.append(f"{_UNSEEN_NOTE}: {format_names(unseen)}.")
    return NewRows(original_inputs, preprocessor.transform(X), notes, is_blank)
