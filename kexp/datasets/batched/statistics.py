"""The `Preprocessor` of training rows that arrive in batches."""

import math

import numpy as np

from kexp.core.moments import RunningMoments
from kexp.estimators.preprocessing import (
    Column,
    Preprocessor,
    find_special_scaling,
    get_indicator_scaling,
    summarize_categories,
)


class ColumnStatistics:
    def __init__(self, column: Column) -> None:
        self.column, self.row_count = column, 0
        self.category_counts = np.zeros(len(column.categories), int)
        self.moments = RunningMoments()
        self.fractions = RunningMoments()  # of the values between 0 and 1, which no indicator has
        # Division by a power of two is exact, and keeps squares from overflow and underflow.
        self.unit = 2.0 ** math.frexp(max(map(abs, column.bounds), default=1))[1]

    def add_values(self, values: np.ndarray) -> None:
        self.row_count += len(values)
        if self.column.kind == "category":
            codes = values[~np.isnan(values)].astype(int)
            self.category_counts += np.bincount(codes, minlength=len(self.category_counts))
        else:
            self.moments.add_values(values / self.unit)
            self.fractions.add_values(values[(values > 0) & (values < 1)])

    def summarize_values(self) -> tuple[float, list[int]]:
        """Return the imputation value, and the category codes that occur."""
        if self.category_counts.any():
            return summarize_categories(self.column, self.category_counts)
        return self.moments.mean * self.unit, []

    def compute_scalings(self) -> list[tuple[float, float]]:
        """Return the center and spread of each of the column's features, after imputation."""
        (center, codes), moments = self.summarize_values(), self.moments
        if codes:
            return [get_indicator_scaling(is_constant=len(codes) == 1)] * len(codes)
        low, high = moments.low * self.unit, moments.high * self.unit
        fractions = np.array([self.fractions.low, self.fractions.high])
        spread = self.unit * math.sqrt(moments.sum_of_squares / self.row_count)
        return [find_special_scaling(center, low, high, fractions) or (center, spread)]


def build_preprocessor(
    statistics: list[ColumnStatistics], scale: bool, file_columns: list[str]
) -> Preprocessor:
    columns = [column.column for column in statistics]
    fill, seen = map(list, zip(*(column.summarize_values() for column in statistics), strict=True))
    if not scale:
        return Preprocessor(columns, fill, seen, file_columns)
    scalings = [scaling for column in statistics for scaling in column.compute_scalings()]
    center, spread = map(list, zip(*scalings, strict=True))
    return Preprocessor(columns, fill, seen, file_columns, center, spread)
