"""Lag features: a series as rows of its past values."""

from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from kexp.core import memory
from kexp.core.errors import InputError
from kexp.estimators.preprocessing import Column


def build_lag_matrix(values: np.ndarray, lags: int) -> np.ndarray:
    """Row i holds each column's values at i + lags - 1, and so on back to i."""
    memory.check_memory(
        3 * 8 * values.size * lags,
        f"A series of {len(values):,} rows with {lags:,} lags",
        "Lower data.lags, or use fewer rows.",
    )
    windows = sliding_window_view(values, lags, axis=0)[..., ::-1]
    return windows.copy().reshape(len(windows), -1)


def build_lag_columns(columns: list[Column], lags: int, horizon: int) -> list[Column]:
    """Return the columns of `build_lag_matrix`, named by time relative to the target's t."""
    return [
        replace(column, name=f"{column.name}[t-{lag}]" if lag else f"{column.name}[t]")
        for column in columns
        for lag in range(horizon, horizon + lags)
    ]


def find_lag_columns(columns: list[Column], name: str, lags: int) -> list[int] | None:
    """Return the indices of the lag columns of `name`; None unless it is a numeric input."""
    for index, column in enumerate(columns):
        if column.name == name and column.kind != "category":
            return list(range(index * lags, (index + 1) * lags))
    return None


def get_unlagged_columns(columns: list[Column], lags: int) -> list[Column]:
    """Return a column per series: the inverse of `build_lag_columns`."""
    return [
        replace(columns[indices[0]], name=name)
        for name, indices in group_lag_columns(columns).items()
    ]


def group_lag_columns(columns: list[Column]) -> dict[str, list[int]]:
    """Return the indices of each series' lag columns, newest first, by the series' name."""
    indices: dict[str, list[int]] = {}
    for index, column in enumerate(columns):
        indices.setdefault(column.name.rpartition("[")[0], []).append(index)
    return indices


def count_exogenous_series(columns: list[Column]) -> int:
    """The exogenous series are the last ones, and only they have a value at the target's time."""
    return sum(column.name.endswith("[t]") for column in columns)


def append_exogenous_lags(
    X: np.ndarray, inputs: np.ndarray, ticks: np.ndarray, target_indices: np.ndarray, span: int
) -> tuple[np.ndarray, np.ndarray]:
    """Append u(t) to u(t - span) to each window. Return the complete windows, and their mask."""
    is_complete = target_indices < len(inputs)
    if not inputs.shape[1]:
        return X, np.ones(len(X), dtype=bool)
    indices = target_indices[is_complete]
    if len(indices):
        lagged = build_lag_matrix(inputs, span + 1)[indices - span]
        is_valid = (ticks[indices] - ticks[indices - span] == span) & ~np.isnan(lagged).any(axis=1)
        is_complete[is_complete] = is_valid
    if not is_complete.any():
        raise InputError(
            f"No window has {span + 1:,} consecutive values of data.exogenous, up to the time of "
            "its target. Fill in the missing inputs, or lower data.lags."
        )
    return np.hstack([X[is_complete], lagged[is_valid]]), is_complete
