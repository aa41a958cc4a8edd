"""The rows that `kexp predict --steps` simulates: a measured window, then known inputs."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from kexp.core import memory
from kexp.core.errors import InputError
from kexp.datasets.dataset import Settings
from kexp.datasets.lags import build_lag_matrix, count_exogenous_series, get_unlagged_columns
from kexp.datasets.new_rows import read_new_table
from kexp.datasets.tabular.groups import find_group_column
from kexp.datasets.tabular.inputs import match_columns, read_matching_columns, stack_columns
from kexp.datasets.tabular.table import ReadOptions, Table, format_names
from kexp.datasets.tabular.timeline import Timeline
from kexp.estimators.preprocessing import Preprocessor, decode_inputs


class FutureRows(NamedTuple):
    inputs: pd.DataFrame  # the group, the step and the exogenous inputs
    X: np.ndarray  # encoded and scaled; a free run overwrites the lags that are not measured
    ticks: np.ndarray
    notes: list[str]


def load_future_rows(
    path: Path,
    preprocessor: Preprocessor,
    settings: Settings,
    overrides: Settings,
    target_names: list[str],
    last_values: np.ndarray | None,
    step_count: int,
) -> FutureRows:
    """Return `step_count` rows per group. `last_values` precede a file without the targets."""
    table, settings = read_new_table(path, settings, overrides)
    options = ReadOptions.from_settings(settings)._replace(as_text=True)
    notes, lags = table.describe_source(), settings["lags"]
    columns = get_unlagged_columns(preprocessor.columns, lags)
    names = [column.name for column in columns]
    past_count = len(names) - count_exogenous_series(preprocessor.columns)
    is_output = np.isin(names, target_names)
    has_outputs = (
        last_values is None
        or is_output.all()
        or (not table.has_header and len(table.names) > np.count_nonzero(~is_output))
        or (table.is_positional and len(table.names) == len(preprocessor.file_columns))
        or any(table.match_name(name) for name in names if name in target_names)
    )
    is_read = ~is_output | has_outputs
    read_columns = [column for column, flag in zip(columns, is_read, strict=True) if flag]
    read_names = [column.name for column in read_columns]
    table = match_columns(table, read_names, preprocessor.file_columns or names)
    timeline = Timeline(table, read_names, options, settings.get("gaps", "auto"))
    table = timeline.table
    values = np.full((len(table.row_numbers), len(names)), np.nan)
    values[:, is_read] = stack_columns(read_matching_columns(table, read_columns, options))
    group_name = find_group_column(table, options, read_names)
    groups = np.split(np.arange(len(values)), np.flatnonzero(np.diff(timeline.groups)) + 1)
    memory.check_memory(
        8 * 8 * len(groups) * step_count * len(preprocessor.feature_names),
        f"A forecast of {step_count:,} steps",
        "Lower --steps.",
    )
    windows, frames = [], []
    for rows in groups:
        start = _find_start(values[rows], is_output, lags) if has_outputs else 0
        if has_outputs and start < lags:
            raise InputError(
                f"{table.file_name} has {start:,} rows with {format_names(target_names)} to start "
                f"from, but the model needs {lags:,} in each series. Add earlier rows."
            )
        first = max(start - lags, 0)
        rows = rows[first : start + (0 if is_output.all() else step_count)]
        future_count = len(rows) - (start - first)
        if not is_output.all() and future_count < step_count:
            raise InputError(
                f"--steps {step_count} needs that many rows of "
                f"{format_names([name for name in names if name not in target_names])} after the "
                f"initial outputs, but {table.file_name} has {future_count:,}. Add rows with the "
                "inputs alone, or lower --steps."
            )
        is_required = ~is_output | (np.arange(len(rows)) < start - first)[:, None]
        _check_rows(table, rows, timeline.ticks, np.isnan(values[rows]) & is_required, names)
        block = np.full((lags + step_count, len(names)), np.nan)
        if has_outputs:
            block[: len(rows)] = values[rows]
            location = table.format_location(int(rows[lags - 1]))
            notes.append(f"Step 1 follows {location}.")
        else:
            block[:lags], block[lags:] = last_values, values[rows]
            notes.append(f"{table.file_name} has no outputs, so step 1 follows the run's data.")
        parts = [build_lag_matrix(block[:-1, :past_count], lags)]
        if past_count < len(names):
            parts.append(build_lag_matrix(block[:, past_count:], lags + 1))
        windows.append(np.hstack(parts))
        frames.append(frame := decode_inputs(columns[past_count:], block[lags:, past_count:]))
        frame.insert(0, "step", np.arange(1, step_count + 1), allow_duplicates=True)
        if group_name:
            label = table.columns[group_name][int(rows[0])].as_py()
            frame.insert(0, group_name, label, allow_duplicates=True)
    indices = np.arange(len(groups) * step_count)
    return FutureRows(
        pd.concat(frames, ignore_index=True),
        preprocessor.transform(np.vstack(windows)),
        indices + indices // step_count,
        list(dict.fromkeys(notes + timeline.notes)),
    )


def _find_start(values: np.ndarray, is_output: np.ndarray, lags: int) -> int:
    """Return the index after the last measured output, unless that leaves no inputs to simulate."""
    is_measured = ~np.isnan(values[:, is_output]).all(axis=1)
    stop = int(np.flatnonzero(is_measured).max(initial=-1)) + 1
    if is_output.all() or (is_output.any() and stop < len(values)):
        return stop
    return min(lags, len(values))


def _check_rows(
    table: Table, rows: np.ndarray, ticks: np.ndarray, is_missing: np.ndarray, names: list[str]
) -> None:
    if is_missing.any():
        row, column = np.argwhere(is_missing)[0]
        raise InputError(
            f"{table.format_location(int(rows[row]))}: --steps needs a value of "
            f"{names[column]!r} here. Fill it in."
        )
    if (is_gap := np.diff(ticks[rows]) > 1).any():
        raise InputError(
            f"{table.format_location(int(rows[is_gap.argmax() + 1]))} follows a gap in time, "
            "which --steps cannot cross. Add the missing rows, or set data.gaps=ignore."
        )
