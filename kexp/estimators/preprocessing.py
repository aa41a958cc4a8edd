"""Imputation, one-hot encoding and scaling, all fitted to the training rows only."""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from kexp.core import memory
from kexp.core.errors import InputError
from kexp.core.parallel import MIN_PARALLEL_COLUMN_LENGTH, make_slices, map_items

MAX_CATEGORIES = 1000
BLOCK_VALUES = 2**17  # fits in the CPU cache
MIN_BLOCK_ROWS = 2048
# A column whose range is at most this fraction of its mean varies only by rounding error.
MAX_CONSTANT_RELATIVE_RANGE = 4 * np.finfo(float).eps

# Stored key → attribute. The keys are part of the model format, so they never change.
COLUMN_SCHEMA = {
    "name": "name",
    "kind": "kind",
    "categories": "categories",
    "date_format": "date_format",
    "unit": "unit",
    "first_year": "first_year",
    "na_is_category": "na_is_category",
    "bounds": "bounds",
}
PREPROCESSOR_SCHEMA = {
    "columns": "columns",
    "fill": "fill",
    "seen": "seen",
    "file_columns": "file_columns",
    "center": "center",
    "spread": "spread",
}


@dataclass(frozen=True)
class Column:
    """How an input column's text is converted to numbers."""

    name: str
    kind: str = "number"  # or "date", "duration" or "category"
    categories: list[str] = field(default_factory=list)  # a category's code is its index
    date_format: str | None = None
    unit: str = ""  # the affix of every number, as in "12 kg"
    first_year: int | None = None  # start of the 100-year window of two-digit years, if not default
    # Used to read new rows. Model format 1 lacks both, and gets the defaults.
    na_is_category: bool = field(default=False, compare=False)  # "NA" is not a missing value
    bounds: list[float] = field(default_factory=list, compare=False)  # the minimum and maximum


@dataclass(frozen=True)
class Preprocessor:
    """Converts a matrix of column values, with NaN for missing ones, to a model's features."""

    columns: list[Column]
    fill: list[float]  # per column: its mean, or its most frequent code
    seen: list[list[int]]  # per column: the codes that get an indicator
    file_columns: list[str]  # every column of the training file, to match a headerless file
    center: list[float] | None = None  # per feature; None without scaling
    spread: list[float] | None = None  # 0 for a constant feature

    @classmethod
    def fit(
        cls, columns: list[Column], X: np.ndarray, scale: bool, file_columns: list[str]
    ) -> Preprocessor:
        is_parallel = len(X) > MIN_PARALLEL_COLUMN_LENGTH
        summaries = map_items(
            lambda index: _summarize_column(columns[index], X[:, index]),
            range(len(columns)),
            is_parallel,
        )
        fill, seen = zip(*summaries, strict=True)
        preprocessor = cls(columns, list(fill), list(seen), file_columns)
        preprocessor._check_encoding_memory(len(X))
        if not scale:
            return preprocessor
        scales = map_items(_compute_scaling, list(preprocessor._iterate_features(X)), is_parallel)
        center, spread = zip(*scales, strict=True)
        return replace(preprocessor, center=list(center), spread=list(spread))

    @property
    def feature_names(self) -> list[str]:
        return [
            name
            for column, codes in zip(self.columns, self.seen, strict=True)
            for name in [f"{column.name}={column.categories[c]}" for c in codes] or [column.name]
        ]

    def get_feature_indices(self, column_indices: list[int]) -> list[int]:
        """Return the index of each column's first feature, after one-hot encoding."""
        offsets = np.cumsum([0, *(len(codes) or 1 for codes in self.seen)])
        return offsets[column_indices].tolist()

    def transform(self, X: np.ndarray) -> np.ndarray:
        if self.center is None and not self._needs_encoding(X):
            return np.ascontiguousarray(X)
        self._check_encoding_memory(len(X))
        result = np.empty((len(X), len(self.feature_names)))
        block_rows = max(MIN_BLOCK_ROWS, BLOCK_VALUES // result.shape[1])

        def transform_block(rows: slice) -> None:
            block = X[rows]
            if self._needs_encoding(block):
                block = np.stack(list(self._iterate_features(block)), dtype=float).T
            result[rows] = self.scale_inputs(block)

        is_parallel = len(X) > MIN_PARALLEL_COLUMN_LENGTH
        map_items(transform_block, make_slices(len(X), block_rows), is_parallel)
        return result

    def _needs_encoding(self, X: np.ndarray) -> bool:
        return any(self.seen) or bool(np.isnan(X).any())

    def _iterate_features(self, X: np.ndarray) -> Iterator[np.ndarray]:
        """Yield each unscaled feature. A category unseen in training sets no indicator."""
        for values, fill, codes in zip(X.T, self.fill, self.seen, strict=True):
            if (is_missing := np.isnan(values)).any():
                values = np.where(is_missing, fill, values)
            yield from (values == code for code in codes) if codes else [values]

    def _check_encoding_memory(self, row_count: int) -> None:
        if any(self.seen):
            feature_count = len(self.feature_names)
            memory.check_memory(
                2 * 8 * row_count * feature_count,
                f"One-hot encoding {row_count:,} rows into {feature_count:,} inputs",
                "Exclude the columns with many categories, by listing the others in data.features.",
            )

    def with_unseen_categories(self, X: np.ndarray) -> list[str]:
        """Return the names of the columns in which X has a category unseen in training."""
        return [
            column.name
            for column, codes, values in zip(self.columns, self.seen, X.T, strict=True)
            if codes and not (np.isin(values, codes) | np.isnan(values)).all()
        ]

    def scale_inputs(self, X: np.ndarray) -> np.ndarray:
        """A feature that was constant in training maps to 0, since its effect is unknown."""
        if self.center is None or self.spread is None:
            return X
        scaled = np.subtract(X, self.center)
        scaled /= [spread or np.inf for spread in self.spread]
        return scaled

    def unscale_inputs(self, X: np.ndarray) -> np.ndarray:
        if self.center is None or self.spread is None:
            return X
        return np.multiply(X, self.spread) + self.center

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON values that a run stores as `extra["preprocessor"]`."""
        values = _export_fields(self, PREPROCESSOR_SCHEMA)
        values["columns"] = [_export_fields(column, COLUMN_SCHEMA) for column in self.columns]
        return values

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> Preprocessor:
        """Invert `to_dict`. Raise KeyError for an unknown key, and TypeError for a missing one."""
        columns = [Column(**_import_fields(column, COLUMN_SCHEMA)) for column in values["columns"]]
        return cls(**_import_fields(values | {"columns": columns}, PREPROCESSOR_SCHEMA))


def _export_fields(instance: object, schema: dict[str, str]) -> dict[str, Any]:
    return {key: copy(getattr(instance, attribute)) for key, attribute in schema.items()}


def _import_fields(values: dict[str, Any], schema: dict[str, str]) -> dict[str, Any]:
    return {schema[key]: value for key, value in dict(values).items()}


def decode_inputs(
    columns: list[Column], X: np.ndarray, written: pd.DataFrame | None = None
) -> pd.DataFrame:
    """Return X as a frame with category labels. Columns of `written` override those of X."""
    # An explicit dtype skips pandas' inference, which costs more than loading a small data set.
    frame = pd.DataFrame(X, columns=pd.Index([column.name for column in columns], dtype=object))
    for column in columns:
        if written is not None and column.name in written:
            frame[column.name] = written[column.name].array
        elif column.categories:
            frame[column.name] = frame[column.name].map(dict(enumerate(column.categories)))
    return frame


def _summarize_column(column: Column, values: np.ndarray) -> tuple[float, list[int]]:
    """Return the imputation value, and the category codes that occur."""
    if column.kind != "category" and not np.isnan(mean := values.mean()):
        return float(mean), []
    if (is_missing := np.isnan(values)).any():
        values = values[~is_missing]
    if len(values) == 0:
        return 0.0, []
    if column.kind != "category":
        return float(values.mean()), []
    return summarize_categories(column, np.bincount(values.astype(int)))


def summarize_categories(column: Column, counts: np.ndarray) -> tuple[float, list[int]]:
    """Return the most frequent code, and the codes that occur."""
    if len(codes := np.flatnonzero(counts)) > MAX_CATEGORIES:
        raise InputError(
            f"Column {column.name!r} has {len(codes):,} categories, and the limit is "
            f"{MAX_CATEGORIES:,}. Exclude it, by listing the other inputs in data.features."
        )
    return float(counts.argmax()), codes.tolist()


def _compute_scaling(values: np.ndarray) -> tuple[float, float]:
    """Return a feature's center and spread."""
    if values.dtype == bool:
        return get_indicator_scaling(is_constant=bool(values.all()))
    center, low, high = float(values.mean()), values.min(), values.max()
    if scaling := find_special_scaling(center, low, high, values):
        return scaling
    # In units of the range, squares neither overflow nor underflow.
    value_range, sum_of_squares = high - low, 0.0
    for rows in make_slices(len(values), BLOCK_VALUES):
        deviations = values[rows] - center
        deviations /= value_range
        sum_of_squares += np.square(deviations, out=deviations).sum()
    return center, float(value_range * np.sqrt(sum_of_squares / len(values)))


def get_indicator_scaling(is_constant: bool) -> tuple[float, float]:
    """Indicators are not standardized, which would make the rows of a rare category outliers."""
    return (1.0, 0.0) if is_constant else (0.0, 1.0)


def find_special_scaling(
    center: float, low: float, high: float, values: np.ndarray
) -> tuple[float, float] | None:
    """Return the center and spread of a constant or an indicator; None for any other feature."""
    if high - low <= MAX_CONSTANT_RELATIVE_RANGE * abs(center):
        return center, 0.0
    is_indicator = low == 0 and high == 1 and _is_indicator(values, center)
    return get_indicator_scaling(is_constant=False) if is_indicator else None


def _is_indicator(values: np.ndarray, mean: float) -> bool:
    """Return whether every value strictly between 0 and 1 is the imputed `mean`."""
    return all(
        np.allclose(sample[(sample > 0) & (sample < 1)], mean, rtol=1e-12, atol=0)
        for sample in (values[:100], values)  # the first rows usually reject a column
    )
