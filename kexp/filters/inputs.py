"""The features on which a linear filter runs."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from kexp.core.arrays import Array
from kexp.core.function import FittedFunction
from kexp.core.statistics import compute_column_mean, compute_column_rms
from kexp.features.base import FeatureMap
from kexp.features.polynomial import PolynomialFeatures
from kexp.filters.base import MAX_BLOCK_VALUES

# Without this limit, a rare value of a one-hot column would be large and force a tiny step.
MAX_STANDARDIZED_VALUE = 5


@dataclass(frozen=True)
class ScaledFeatures:
    """The features of `feature_map` divided by `scales`. Without `scales`, the raw inputs."""

    feature_map: FeatureMap
    scales: Array | None = None

    @classmethod
    def create_identity(cls, input_count: int) -> Self:
        return cls(PolynomialFeatures(np.zeros(input_count), 1))

    @classmethod
    def create_standardized(cls, X: Array, is_centered: bool) -> Self:
        origin = compute_column_mean(X) * is_centered
        deviations = np.abs(X - origin)
        min_scales = deviations.max(axis=0) / MAX_STANDARDIZED_VALUE
        scales = np.maximum(compute_column_rms(deviations), min_scales)
        return cls(PolynomialFeatures(origin, 1), np.where(scales > 0, scales, 1.0))

    @property
    def feature_count(self) -> int:
        return self.feature_map.feature_count

    @property
    def block_rows(self) -> int:
        return max(16, MAX_BLOCK_VALUES // self.feature_count)

    def transform(self, X: Array) -> Array:
        if self.scales is not None:
            # The recursion imports Numba anyway, so the compiled cosine is faster at any size.
            X = self.feature_map.transform_block(X, compiled=True) / self.scales
        return np.ascontiguousarray(X)

    def build_function(self, weights: Array, offset: Array, label: str) -> FittedFunction:
        scales = 1.0 if self.scales is None else self.scales[:, None]
        return FittedFunction(self.feature_map, weights / scales, offset.copy(), label)
