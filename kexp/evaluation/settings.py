"""Parsing, grouping, selecting and formatting the setting columns of a results table."""

from typing import Any

import numpy as np
import pandas as pd


def parse_numbers(column: pd.Series) -> pd.Series:
    """Convert a setting's values to numbers. Other values, such as auto or true, become NaN."""
    return pd.to_numeric(column.astype(str), errors="coerce")


def get_group_indices(table: pd.DataFrame, keys: list[str]) -> np.ndarray:
    """Return each row's group index by `keys`. Groups are numbered in order of appearance."""
    if not keys:
        return np.zeros(len(table), int)
    return table.groupby(keys, dropna=False, sort=False).ngroup().to_numpy()


def select_rows(table: pd.DataFrame, **settings: Any) -> pd.DataFrame:
    """Return the rows that match `settings`. NaN, in a row or in `settings`, matches any value."""
    for key, value in settings.items():
        if pd.notna(value):
            table = table[table[key].isna() | (table[key] == value)]
    return table


def format_value(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.0f}" if value.is_integer() and abs(value) < 1e9 else f"{value:.4g}"
    return str(value).lower() if isinstance(value, bool | np.bool_) else str(value)


def describe_setting(row: Any, keys: list[str]) -> str:
    """Return text such as "krr, sigma=0.5", omitting the keys that are NaN in `row`."""
    return ", ".join(
        f"{key.split('.', 1)[1]}={format_value(row[key])}" if "." in key else str(row[key])
        for key in keys
        if pd.notna(row[key])
    )
