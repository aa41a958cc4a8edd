"""Kernel matrices and their products on the CPU, computed from the tiles of one triangle."""

from collections.abc import Callable, Iterator
from functools import reduce
from itertools import product
from operator import iadd

import numpy as np

from kexp.backends.base import TiledKernel
from kexp.backends.elementwise import as_float32, should_compile
from kexp.core.arrays import Array, compute_row_dots
from kexp.core.memory import get_memory_budget
from kexp.core.parallel import make_slices, map_items, map_partitions
from kexp.core.training_set import TrainingSet
lazy from kexp.backends import compiled

TILE_SIZE = 320  # a tile of this order stays in the CPU cache between its product and its exp
MAX_TILE_CACHE_BYTES = 8e8


def compute_kernel_matrix(kernel: TiledKernel, X: Array, dtype: type = np.float64) -> Array:
    points = kernel.embed_inputs(X)
    is_large = should_compile(kernel.estimate_entry_work(X.shape[1]) * len(X) ** 2 / 2)
    kernel.compute_embedded_diagonal(points)  # raises if the kernel overflows
    matrix: Array = np.empty((len(X), len(X)), dtype)

    def fill_tile(position: tuple[slice, slice]) -> None:
        rows, columns = position
        tile = kernel.compute_tile(points[rows], points[columns], is_large)
        if dtype is np.float32:
            tile = as_float32(tile)
        if rows != columns:
            matrix[columns, rows] = tile.T
        matrix[rows, columns] = tile

    spans = make_slices(len(X), TILE_SIZE)
    positions = [(rows, columns) for i, rows in enumerate(spans) for columns in spans[: i + 1]]
    map_items(fill_tile, positions)
    return matrix


def compute_cross_matrix(kernel: TiledKernel, A: Array, B: Array) -> Array:
    matrix = np.empty((len(A), len(B)))

    def fill_tile(position: tuple[slice, slice]) -> None:
        matrix[position] = kernel.compute_tile(A[position[0]], B[position[1]])

    spans = make_slices(len(A), TILE_SIZE), make_slices(len(B), TILE_SIZE)
    map_items(fill_tile, list(product(*spans)))
    return matrix


def count_cached_rows(row_count: int, itemsize: int) -> int:
    """Return the order of the largest leading block whose lower triangle fits the tile cache."""
    cache_bytes = min(MAX_TILE_CACHE_BYTES, get_memory_budget() / 4)
    return min(row_count, int((2 * cache_bytes / itemsize) ** 0.5))


def _add_symmetric_product(tile: Array, top: int, left: int, vectors: Array, out: Array) -> None:
    """The NumPy version of `compiled.add_symmetric_product`, for small jobs."""
    rows, columns = slice(top, top + len(tile)), slice(left, left + tile.shape[1])
    for vector, sums in zip(vectors, out, strict=True):
        sums[rows] += tile @ vector[columns]
        if top != left:
            sums[columns] += vector[rows] @ tile


class TiledKernelOperator:
    """The `KernelOperator` of the NumPy back end."""

    def __init__(self, kernel: TiledKernel, points: Array, is_large: bool, float32: bool) -> None:
        """`float32` is the precision of cached tiles. It halves the memory that a product reads."""
        self._kernel, self._points, self._is_large = kernel, points, is_large
        self._add_product = compiled.add_symmetric_product if is_large else _add_symmetric_product
        self._spans = make_slices(len(points), TILE_SIZE)
        dtype = np.dtype(np.float32 if float32 else np.float64)
        cached_rows = count_cached_rows(len(points), dtype.itemsize)
        self._cached_span_count = count = sum(span.stop <= cached_rows for span in self._spans)
        # One allocation, because huge pages make its first use several times faster.
        self._buffer = np.empty((count * (count + 1) // 2, TILE_SIZE * TILE_SIZE), dtype)
        self._cached_tiles: dict[tuple[int, int], Array] = {}

    def multiply_cached(self, vectors: Array) -> Array:
        return self._multiply_tiles(vectors, self._get_cached_tile)

    def multiply_float64(self, vectors: Array) -> Array:
        return self._multiply_tiles(vectors, self._compute_tile)

    def _multiply_tiles(self, vectors: Array, get_tile: Callable[[int, int], Array]) -> Array:
        vectors = np.ascontiguousarray(vectors)

        def sum_partition(tile_rows: Iterator[int]) -> Array:
            out = np.zeros_like(vectors)
            for i in tile_rows:
                for j in range(i + 1):
                    self._add_product(get_tile(i, j), i * TILE_SIZE, j * TILE_SIZE, vectors, out)
            return out

        return reduce(iadd, map_partitions(sum_partition, range(len(self._spans))))

    def _compute_tile(self, i: int, j: int) -> Array:
        A, B = self._points[self._spans[i]], self._points[self._spans[j]]
        return self._kernel.compute_tile(A, B, self._is_large)

    def _get_cached_tile(self, i: int, j: int) -> Array:
        if (i, j) in self._cached_tiles:
            return self._cached_tiles[i, j]
        tile = self._compute_tile(i, j)
        if i < self._cached_span_count:
            slot = self._buffer[i * (i + 1) // 2 + j, : tile.size].reshape(tile.shape)
            slot[:] = tile
            self._cached_tiles[i, j] = slot
        return tile


class TiledCenterOperator:
    """The `CenterOperator` of the NumPy back end. A tile serves both products of `sum_errors`."""

    def __init__(self, kernel: TiledKernel, centers: Array, data: TrainingSet) -> None:
        self._kernel, self._data = kernel, data
        self._points, self._center_points = map(kernel.embed_inputs, (data.X, centers))
        entry_work = kernel.estimate_entry_work(centers.shape[1])
        self._is_large = should_compile(entry_work * len(data) * len(centers))
        self._spans = make_slices(len(data), max(32, TILE_SIZE**2 // len(centers)))

    def compute_squared_norms(self, weights: Array, offset: Array) -> Array:
        products = map_items(lambda rows: self._compute_tile(rows) @ weights + offset, self._spans)
        return np.concatenate([compute_row_dots(part, part) for part in products])

    def sum_errors(self, weights: Array, offset: Array, target_scale: float) -> Array:
        data = self._data

        def sum_partition(spans: Iterator[slice]) -> Array:
            sums = np.zeros((len(weights) + 1, weights.shape[1]))
            for rows in spans:
                tile = self._compute_tile(rows)
                errors = -offset - tile @ weights
                if target_scale:
                    errors += target_scale * data.targets[rows]
                if data.weights is not None:
                    errors *= data.weights[rows, None]
                sums[:-1] += tile.T @ errors
                sums[-1] += errors.sum(axis=0)
            return sums

        return reduce(iadd, map_partitions(sum_partition, self._spans))

    def _compute_tile(self, rows: slice) -> Array:
        return self._kernel.compute_tile(self._points[rows], self._center_points, self._is_large)
