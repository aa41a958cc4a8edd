"""Products with a radial kernel on the CPU, which recompute its values instead of storing them.

`points` are rows that `RadialKernel.embed_inputs` has transformed.
"""

import math
from collections.abc import Iterator
from functools import cache, partial, reduce
from operator import iadd

import numpy as np

from kexp.backends.base import RadialProfile, TiledKernel, get_fused_profile
from kexp.backends.tiles import count_cached_rows
from kexp.core.arrays import Array, compute_row_dots
from kexp.core.parallel import map_partitions
lazy from kexp.backends import fused_loops, simd

MAX_INPUTS = 14  # with more, reading cached tiles is faster
# The time of a product in float32, on a 2-core machine.
ROW_SECONDS, ENTRY_SECONDS, INPUT_SECONDS = 1e-7, 0.1e-9, 0.007e-9
FLOAT64_SLOWDOWN = 2.2
# Rounding changes a kernel value in proportion to ‖z‖, or to ‖z‖² if the squared distance is a
# dot product, which takes half the operations of subtraction. These limits are on ‖z‖².
MAX_FLOAT32_SQUARED_NORM = 1e4
MAX_PRODUCT_SQUARED_NORMS: dict[type, float] = {np.float32: 100.0, np.float64: 1e3}
# Beyond these distances a kernel is below 1e-20, so even a sum of such values is rounding error.
CUTOFF_DISTANCES = {
    RadialProfile.GAUSSIAN: 9.6,
    RadialProfile.MATERN_12: 46.1,
    RadialProfile.MATERN_32: 28.9,
    RadialProfile.MATERN_52: 23.7,
}
CACHE_LINE_BYTES = 64


def import_loops() -> None:
    """Resolve the lazy imports before any worker thread needs them."""
    _ = fused_loops, simd


def select_profile(kernel: TiledKernel, points: Array) -> RadialProfile | None:
    """Return the kernel's profile, or None if its products should use tiles."""
    is_mostly_cached = count_cached_rows(len(points), 4) > 0.8 * len(points)
    if points.shape[1] - 2 > MAX_INPUTS and is_mostly_cached:
        return None
    return get_fused_profile(kernel)


def estimate_entry_seconds(input_count: int) -> float:
    return ENTRY_SECONDS + INPUT_SECONDS * input_count


def estimate_product_seconds(profile: RadialProfile, points: Array, float32: bool) -> float:
    """Estimate the time of one `FusedKernelOperator.multiply_cached` call."""
    starts = _sort_into_band(profile, points)[1]
    entry_count = float((np.arange(len(points)) - starts).sum())
    entry_seconds = estimate_entry_seconds(points.shape[1] - 2)
    slowdown = 1 if _select_dtype(points, float32) is np.float32 else FLOAT64_SLOWDOWN
    return slowdown * entry_seconds * entry_count + ROW_SECONDS * len(points)


def _sort_into_band(profile: RadialProfile, points: Array) -> tuple[Array, Array]:
    """Return an order of the points, and in that order each row's first non-negligible column."""
    coordinates = points[:, :-2]
    keys = coordinates[:, np.subtract(*np.quantile(coordinates, [0.9, 0.1], axis=0)).argmax()]
    order = np.argsort(keys, kind="stable")
    return order, np.searchsorted(keys[order], keys[order] - CUTOFF_DISTANCES[profile])


def _get_max_squared_norm(points: Array) -> float:
    return -2 * float(points[:, -2].min(initial=0))


def _select_dtype(points: Array, float32: bool) -> type:
    is_accurate = _get_max_squared_norm(points) <= MAX_FLOAT32_SQUARED_NORM
    return np.float32 if float32 and is_accurate else np.float64


def _allocate_aligned(shape: tuple[int, ...], dtype: type) -> Array:
    """Return zeros aligned to a cache line. A vector that spans two loads at half the speed."""
    buffer: Array = np.zeros(math.prod(shape) + CACHE_LINE_BYTES, dtype)
    start = -buffer.ctypes.data % CACHE_LINE_BYTES // buffer.itemsize
    return buffer[start : start + math.prod(shape)].reshape(shape)


def _pad_rows(rows: Array, dtype: type) -> Array:
    """Return the rows padded with zeros, with shape (blocks, SIMD lanes, columns)."""
    lane_count = simd.VECTOR_BYTES // np.dtype(dtype).itemsize
    padded: Array = np.zeros((math.ceil(len(rows) / lane_count) * lane_count, rows.shape[1]), dtype)
    padded[: len(rows)] = rows
    return padded.reshape(-1, lane_count, rows.shape[1])


def _transpose_blocks(padded: Array) -> Array:
    blocks = _allocate_aligned(padded.mT.shape, padded.dtype.type)
    blocks[:] = padded.mT
    return blocks


class FusedMatrix:
    """k(A, B) in the scale and layout of `fused_loops`."""

    def __init__(self, profile: RadialProfile, A: Array, B: Array, dtype: type) -> None:
        self._profile, self._dtype = int(profile), dtype
        self._row_count = len(A)
        is_gaussian = profile == RadialProfile.GAUSSIAN
        # The root in a Matérn profile would amplify the rounding error of a dot product.
        max_squared_norm = max(map(_get_max_squared_norm, (A, B)))
        self._by_product = is_gaussian and max_squared_norm <= MAX_PRODUCT_SQUARED_NORMS[dtype]
        self._square_scale = 0.5 / math.log(2) if is_gaussian else profile / math.log(2) ** 2
        A, B = A[:, :-2], B[:, :-2]
        if self._by_product:  # otherwise scaled after subtraction, which keeps distant points exact
            A, B = (self._square_scale**0.5 * points for points in (A, B))
            A = np.column_stack([compute_row_dots(A, A), A])
            B = np.column_stack([compute_row_dots(B, B), -2 * B])
        self._blocks = _transpose_blocks(_pad_rows(A, dtype))
        self._points = _pad_rows(B, dtype).reshape(-1, B.shape[1])

    def multiply_weights(self, weights: Array, band_starts: Array | None = None) -> Array:
        """Return k(A, B) @ weights.

        If A equals B, `band_starts` may give each row's first column, in ascending order. Only that
        band of the lower triangle is then computed, and each value serves both triangles.
        """
        (block_count, _, lane_count), column_count = self._blocks.shape, weights.shape[1]
        scales = np.abs(weights).max(axis=0) + 1e-300  # for the range of float32
        padded = _pad_rows(weights / scales, self._dtype)
        weights, block_weights = padded.reshape(-1, column_count), _transpose_blocks(padded)
        block_sums = np.zeros((block_count, column_count, lane_count))
        add_products = partial(
            fused_loops.add_block_products, self._profile, self._by_product, self._square_scale
        )

        def sum_partition(indices: Iterator[int]) -> Array:
            sums = np.zeros((block_count * lane_count, column_count))
            workspace = _allocate_aligned((column_count, lane_count), self._dtype)
            for i in indices:
                columns, lane_weights, point_sums = slice(None), workspace, sums[:0]
                if band_starts is not None:
                    top = i * lane_count
                    left = band_starts[top] // 2 * 2
                    columns, point_sums = slice(left, top + lane_count), sums[left:top]
                    lane_weights = block_weights[i]
                block = self._blocks[i], lane_weights, block_sums[i]
                add_products(self._points[columns], weights[columns], *block, point_sums, workspace)
            return sums

        sums = reduce(iadd, map_partitions(sum_partition, range(block_count)))
        sums += block_sums.mT.reshape(sums.shape)
        return scales * sums[: self._row_count]


class FusedKernelOperator:
    """A `KernelOperator` that caches nothing, since computing a value is as fast as reading it."""

    def __init__(self, profile: RadialProfile, points: Array, float32: bool) -> None:
        self._dtype = _select_dtype(points, float32)
        self._order, self._band_starts = _sort_into_band(profile, points)
        points = points[self._order]
        self._get_matrix = cache(partial(FusedMatrix, profile, points, points))

    def multiply_cached(self, vectors: Array) -> Array:
        return self._multiply_vectors(vectors, self._dtype)

    def multiply_float64(self, vectors: Array) -> Array:
        return self._multiply_vectors(vectors, np.float64)

    def _multiply_vectors(self, vectors: Array, dtype: type) -> Array:
        matrix, out = self._get_matrix(dtype), np.empty(vectors.shape)
        weights = vectors.take(self._order, axis=1).T
        out[:, self._order] = matrix.multiply_weights(weights, self._band_starts).T
        return out
