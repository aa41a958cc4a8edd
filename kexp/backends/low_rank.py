"""Storage and products of a partial Cholesky factor on the CPU."""

import math
from collections.abc import Iterator
from functools import reduce
from operator import iadd

import numpy as np

from kexp.backends.base import TiledKernel
from kexp.core.arrays import Array
from kexp.core.parallel import get_thread_count, make_slices, map_items, map_partitions
from kexp.core.training_set import RowBlock, TrainingSet
lazy from kexp.backends import compiled

BLOCK_COLUMNS = 2048


def _balance_block_size(length: int, max_size: int, count_step: int) -> int:
    """Return a size that splits `length` evenly into a multiple of `count_step` blocks."""
    return length // (count_step * math.ceil(length / (count_step * max_size))) + 1


class NumpyLowRankMatrix:
    """The `LowRankMatrix` of the NumPy back end."""

    def __init__(self, kernel: TiledKernel, points: Array, is_large: bool, max_rank: int) -> None:
        self._kernel, self._points, self._is_large = kernel, points, is_large
        self._buffer = np.empty((max_rank, len(points)))  # pages are committed only when written
        self.rank = 0

    @property
    def _matrix(self) -> Array:
        return self._buffer[: self.rank]

    @property
    def is_float32(self) -> bool:
        return self._buffer.dtype == np.float32

    @property
    def _is_compiled(self) -> bool:
        return self.is_float32 or (self._is_large and self.rank > 0)

    def convert_to_float32(self) -> None:
        matrix, self._buffer = self._matrix, np.empty(self._buffer.shape, np.float32)
        self._buffer[: self.rank] = matrix

    def get_columns(self, indices: Array) -> Array:
        return self._matrix[:, indices].astype(float)

    def set_row(self, index: int, values: Array) -> None:
        self._buffer[index] = values

    def append_pivots(
        self, pivots: Array, columns: Array, inverse_factor: Array, residual_diagonal: Array
    ) -> float:
        points, dtype = self._points, self._buffer.dtype
        pivot_points, pivot_rows = points[pivots], columns.T.astype(dtype, order="C")
        inverse_factor = inverse_factor.astype(dtype)
        new_rows = self._buffer[self.rank : self.rank + len(pivots)]

        def fill_block(span: slice) -> float:
            block = self._kernel.compute_tile(pivot_points, points[span], self._is_large)
            block = block.astype(dtype, copy=False)
            block -= pivot_rows @ self._matrix[:, span]
            new_rows[:, span] = block = inverse_factor @ block
            squares = np.einsum("ij,ij->j", block, block)
            residual_diagonal[span] -= squares
            return float(squares.sum())

        spans = make_slices(len(points), _balance_block_size(len(points), BLOCK_COLUMNS // 2, 2))
        captured_trace = sum(map_items(fill_block, spans))
        self.rank += len(pivots)
        return captured_trace

    def project_vectors(self, vectors: Array) -> Array:
        vectors = np.ascontiguousarray(vectors)
        if self._is_compiled:
            return self._multiply_compiled(vectors, np.zeros((len(vectors), self.rank)))[1]
        parts = map_items(
            lambda rows: [self._matrix[rows] @ vector for vector in vectors], self._split_rows()
        )
        return np.hstack([np.empty((len(vectors), 0)), *parts])

    def expand_coordinates(self, coordinates: Array) -> Array:
        zeros = np.zeros((len(coordinates), len(self._points)))
        if self._is_compiled:
            return self._multiply_compiled(zeros, coordinates)[0]
        parts = map_items(
            lambda rows: [vector @ self._matrix[rows] for vector in coordinates[:, rows]],
            self._split_rows(),
        )
        return reduce(iadd, parts, zeros)

    def compute_gram(self, data: TrainingSet, scales: Array) -> Array:
        dtype = self._buffer.dtype
        block_rows = _balance_block_size(len(data), 2 * BLOCK_COLUMNS, 4)
        scale_roots = np.sqrt(scales, dtype=dtype)[:, None]

        def sum_partition(blocks: Iterator[tuple[RowBlock, slice]]) -> Array:
            gram = np.zeros((self.rank, self.rank))
            for (span, root), rows in blocks:
                part = self._matrix[:, span].T
                weighted = scale_roots[rows] * (part if root is None else root.astype(dtype) @ part)
                gram += weighted.T @ weighted
            return gram

        blocks = zip(data.split_blocks(block_rows), make_slices(len(data), block_rows), strict=True)
        return reduce(iadd, map_partitions(sum_partition, list(blocks)))

    def _multiply_compiled(self, vectors: Array, coordinates: Array) -> list[Array]:
        """Return coordinates @ F and vectors @ Fᵀ, accumulated in float64, unlike in BLAS."""
        n, stacked = len(self._points), np.ascontiguousarray(np.hstack([vectors, coordinates]))
        add_product = compiled.add_symmetric_product

        def sum_partition(spans: Iterator[slice]) -> Array:
            out = np.zeros_like(stacked)
            for rows in spans:
                add_product(self._matrix[rows], n + rows.start, 0, stacked, out)
            return out

        return np.hsplit(reduce(iadd, map_partitions(sum_partition, self._split_rows())), [n])

    def _split_rows(self) -> list[slice]:
        """Split F among the thread pool. BLAS's own threads would compete with that pool."""
        step = max(self.rank // get_thread_count() + 1, 2**19 // len(self._points))
        return make_slices(self.rank, step)
