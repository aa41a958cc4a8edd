"""Conversion of a DataFrame or an array to a `Table`, so that it is parsed like a file."""

import io
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from kexp.core.errors import InputError
from kexp.datasets.lags import get_unlagged_columns
from kexp.datasets.tabular.cells import normalize_text
from kexp.datasets.tabular.table import Table, build_table, format_names
from kexp.estimators.preprocessing import Column, Preprocessor
from kexp.estimators.validation import convert_to_dense

SOURCE_NAME = "X"


def convert_to_table(X: Any, preprocessor: Preprocessor, lag_count: int | None) -> Table:
    columns = preprocessor.columns
    series_columns = get_unlagged_columns(columns, lag_count) if lag_count else columns
    frame = pd.DataFrame(convert_to_dense(X))
    if frame.empty:
        raise InputError(f"X has shape {frame.shape}; it needs at least one row and one column.")
    if frame.columns.tolist() == list(range(frame.shape[1])):
        names = _infer_names(frame.shape[1], columns, series_columns, preprocessor.file_columns)
        frame = frame.set_axis(names, axis=1)
    # The index may hold an input, or a series' times.
    if any(frame.index.names) or isinstance(frame.index, pd.DatetimeIndex):
        frame = frame.reset_index(allow_duplicates=True, drop=frame.index.name in frame.columns)
    names = [str(name) for name in frame.columns]
    by_name = {normalize_text(column.name): column for column in (*columns, *series_columns)}
    arrays = [
        convert_cells(cells, by_name.get(normalize_text(name)))
        for name, (_, cells) in zip(names, frame.items(), strict=True)
    ]
    return build_table(SOURCE_NAME, "DataFrame", names, arrays)


def _infer_names(
    column_count: int, columns: list[Column], series_columns: list[Column], file_names: list[str]
) -> list[str]:
    """Name the columns of an array: the inputs, or all the columns of the training file."""
    input_names = [column.name for column in series_columns]
    # With data.features in another order than the file's, either order could be meant.
    is_file_order = not file_names or input_names == [
        name for name in file_names if name in input_names
    ]
    layouts = [[column.name for column in columns], input_names] if is_file_order else []
    for names in (*layouts, file_names if len(file_names) != len(input_names) else []):
        if len(names) == column_count:
            return names
    raise InputError(
        f"X has {column_count} unnamed columns, which cannot be matched to the model's inputs. "
        f"Pass a DataFrame with the columns {format_names(input_names, 12)}."
    )


def convert_cells(cells: pd.Series, column: Column | None) -> pa.Array:
    if isinstance(cells.dtype, pd.CategoricalDtype):
        cells = cells.astype(object)
    cells = cells.infer_objects()
    if column is not None and column.kind == "category":
        cells = _restore_categories(cells, column)
    elif column is not None and cells.dtype.kind == "b":
        cells = cells.astype("Float64")
    if cells.dtype.kind in "iufmM":
        return pa.array(cells, from_pandas=True)
    return pa.array(cells.astype("string"), pa.string(), from_pandas=True)


def _restore_categories(cells: pd.Series, column: Column) -> pd.Series:
    """Undo `pd.read_csv`'s conversions: of a category such as 007 to 7, and of NA to NaN."""
    categories = pd.Series(column.categories, dtype=object)
    texts = cells.astype("string")
    if cells.dtype.kind in "iuf":
        numbers = pd.to_numeric(categories, errors="coerce")
        for number in cells.dropna().unique():
            if category := _get_only_match(categories[numbers == number], number, column):
                texts = texts.mask(cells.isin([number]), category)
    if cells.hasnans:
        text = io.StringIO(categories.to_csv(index=False))
        na_categories = categories[pd.read_csv(text, dtype=str).iloc[:, 0].isna()]
        # If such a category is present as text, it was not converted, and NaN is a missing value.
        if len(na_categories) and not texts.isin(na_categories).any():
            texts = texts.fillna(_get_only_match(na_categories, np.nan, column))
    return texts


def _get_only_match(matches: pd.Series, value: float, column: Column) -> str | None:
    if len(matches) > 1:
        raise InputError(
            f"X, column {column.name!r}: {value} could be any of the categories "
            f"{format_names(matches.tolist())}. Read the file with dtype=str and "
            "keep_default_na=False."
        )
    return matches.iloc[0] if len(matches) else None
