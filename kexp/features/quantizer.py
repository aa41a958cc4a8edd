"""Quantization of inputs to a regular grid, and the bases defined on quantized inputs."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from kexp.core.arrays import Array
from kexp.core.function import Basis
from kexp.features.bounds import compute_inlier_range, resolve_input_range

MAX_CONCATENATED_ROWS = 1024


@dataclass(frozen=True)
class Quantizer:
    low: Array
    high: Array
    levels: int
    floored: bool = True  # False leaves the scaled inputs continuous

    @classmethod
    def from_inputs(cls, X: Array, bounds: Any, levels: int, floored: bool = True) -> Quantizer:
        low, high = compute_inlier_range(X) if bounds is None else resolve_input_range(X, bounds)
        return cls(low, high, levels, floored)

    def __call__(self, X: Array) -> Array:
        # NumPy is slow along short rows, so groups of rows are concatenated.
        group_size = math.gcd(len(X), MAX_CONCATENATED_ROWS)
        low, span = (part[: group_size * X.shape[1]] for part in self._tiled_low_and_span)
        q = self._scale_to_levels(X.reshape(-1, len(low)), low, span)
        return (np.floor(q, out=q) if self.floored else q).reshape(X.shape)

    def _scale_to_levels(self, values: Array, low: Array, span: Array) -> Array:
        q = np.subtract(values, low, order="C")
        q /= span
        q *= self.levels
        return q.clip(0.0, self.levels - 1.0, out=q)

    @cached_property
    def _span(self) -> Array:
        return np.where(self.high > self.low, self.high - self.low, np.inf)

    @cached_property
    def _tiled_low_and_span(self) -> tuple[Array, Array]:
        return np.tile(self.low, MAX_CONCATENATED_ROWS), np.tile(self._span, MAX_CONCATENATED_ROWS)

    @property
    def typical_width(self) -> float:
        """Of a cell. The kernel is a product over the inputs, so more inputs need wider cells."""
        return self.levels * max(int((self.high > self.low).sum()), 1) / 8

    def compute_flat_indices(self, X: Array) -> Array:
        """Return each row's index among the levels^N points of the grid."""
        dtype = np.int32 if self.levels ** X.shape[1] < 2**31 else np.int64
        axes = self._scale_to_levels(X.T, self.low[:, None], self._span[:, None]).astype(dtype)
        indices = axes[0]
        for axis in axes[1:]:
            indices *= self.levels
            indices += axis
        return indices


@dataclass(frozen=True)
class GridLookup:
    """One weight per quantized point: a CMAC's precomputed output."""

    quantizer: Quantizer

    def evaluate(self, X: Array, weights: Array) -> Array:
        return weights[self.quantizer.compute_flat_indices(X)]


@dataclass(frozen=True)
class QuantizedKernelBasis:
    """A full overlay in kernel form, which needs no cells."""

    quantizer: Quantizer
    basis: Basis

    def evaluate(self, X: Array, weights: Array) -> Array:
        return self.basis.evaluate(self.quantizer(X), weights)
