"""Maps of the inputs that precede a basis: standardization, and a monotone warp with a metric."""

from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from kexp.core.arrays import EPS, Array
from kexp.core.function import Basis
from kexp.core.parallel import make_slices, map_items

BLOCK_VALUES = 2**19  # NumPy broadcasts shorter rows through a buffer, at half the speed
BINARY_DISTANCE = 1.5  # between the two values of an indicator, in standard deviations
MAX_STANDARDIZED_VALUE = 1e50


class InputMap(Protocol):
    def transform(self, X: Array) -> Array: ...


@dataclass(frozen=True)
class MappedBasis:
    """A basis on mapped inputs."""

    input_map: InputMap
    basis: Basis

    def evaluate(self, X: Array, weights: Array) -> Array:
        return self.basis.evaluate(self.input_map.transform(X), weights)


@dataclass(frozen=True)
class Standardizer:
    center: Array
    scale: Array  # infinite for a constant input

    @classmethod
    def from_inputs(cls, X: Array, is_robust: bool = False) -> Self:
        """Scale by the standard deviation, or by the central 80% range where that is not 0."""
        low, lower, median, upper, high = np.quantile(X, [0, 0.1, 0.5, 0.9, 1], axis=0)
        is_varying = high - low > 4 * EPS * np.abs(median)
        extent = np.where(is_varying, high - low, 1.0)
        scale = extent * ((X - median) / extent).std(axis=0)
        if is_robust:
            scale = np.where(upper > lower, (upper - lower) / 2.56, scale)
        is_binary = ((low == X) | (high == X)).all(axis=0)
        return cls(median, np.where(is_varying, np.where(is_binary, extent, scale), np.inf))

    def transform(self, X: Array) -> Array:
        limit = MAX_STANDARDIZED_VALUE
        return np.clip((X - self.center) / self.scale, -limit, limit)


@dataclass(frozen=True)
class InputWarp:
    """A monotone map of each input, then a linear mixing of all of them.

    An input is standardized, its tails are compressed by asinh, and the result passes through a
    piecewise-linear function whose first and last segments extrapolate.
    """

    standardizer: Standardizer
    knots: Array  # (inputs, segments): where each segment starts
    lengths: Array  # infinite for the segments that an input with few values does not use
    increments: Array  # of the output, over each segment
    mixing: Array | None = None

    @classmethod
    def from_inputs(cls, X: Array, segment_count: int, rank_fraction: float) -> Self:
        """Return a warp of unit variance that blends each compressed input with its ranks."""
        standardizer = Standardizer.from_inputs(X, is_robust=True)
        shape = (X.shape[1], segment_count)
        knots, lengths, increments = np.zeros(shape), np.full(shape, np.inf), np.zeros(shape)
        for index, column in enumerate(np.sort(_compress_tails(standardizer, X).T)):
            edges = _select_knots(column, segment_count)
            if not (count := len(edges) - 1):
                continue
            ranks = sum(column.searchsorted(edges, side) for side in ("left", "right")) / 2
            # Uniform ranks over a range of √12 have unit variance.
            values = rank_fraction * 12**0.5 * ranks / len(column)
            values += (1 - rank_fraction) * edges / column.std()
            steps = np.diff(values) / np.interp(column, edges, values).std()
            is_binary = count == 1 and np.isin(column, edges).all()
            knots[index, :count], lengths[index, :count] = edges[:-1], np.diff(edges)
            increments[index, :count] = BINARY_DISTANCE if is_binary else steps
        return cls(standardizer, knots, lengths, increments)

    def compute_segments(self, X: Array) -> Array:
        """Return the covered fraction of each segment, with shape (inputs, segments, rows)."""
        # With the rows last, each operation has a long contiguous inner loop.
        columns = np.ascontiguousarray(_compress_tails(self.standardizer, X).T)
        fractions = columns[:, None] - self.knots[:, :, None]
        fractions /= self.lengths[:, :, None]
        is_inner = np.isfinite(
            np.pad(self.lengths[:, 1:], ((0, 0), (0, 1)), constant_values=np.inf)
        )
        lower = np.r_[-np.inf, np.zeros(self.knots.shape[1] - 1)]
        upper = np.where(is_inner, 1, np.inf)
        return np.clip(fractions, lower[:, None], upper[:, :, None], out=fractions)

    def transform(self, X: Array) -> Array:
        Z = np.empty(X.shape)

        def fill_block(rows: slice) -> None:
            warped = sum_segments(self.compute_segments(X[rows]), self.increments)
            Z[rows] = warped if self.mixing is None else warped @ self.mixing

        map_items(fill_block, make_slices(len(X), BLOCK_VALUES // self.knots.size + 1))
        return Z


def sum_segments(segments: Array, increments: Array) -> Array:
    """Return the warped inputs before the mixing, with shape (rows, inputs)."""
    return np.einsum("jki,jk->ji", segments, increments).T


def _compress_tails(standardizer: Standardizer, X: Array) -> Array:
    return np.arcsinh(standardizer.transform(X) / 2)


def _select_knots(sorted_values: Array, segment_count: int) -> Array:
    """Return quantiles of the values, or of the distinct values where ties leave too few."""
    distinct = np.unique(sorted_values)
    if len(distinct) <= segment_count + 1:
        return distinct

    def select_quantiles(values: Array, count: int) -> Array:
        return values[np.round(np.linspace(0, len(values) - 1, count)).astype(int)]

    knots = np.unique(select_quantiles(sorted_values, segment_count + 1))
    if len(knots) > segment_count // 2 + 1:
        return knots
    return np.union1d(knots, select_quantiles(distinct, segment_count + 3 - len(knots)))
