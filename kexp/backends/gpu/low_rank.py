"""Storage and products of a partial Cholesky factor on the GPU."""

import numpy as np
import torch
from torch import Tensor

from kexp.backends.base import Backend, TiledKernel, get_fused_profile
from kexp.core.arrays import Array
from kexp.core.parallel import make_slices
from kexp.core.training_set import TrainingSet


class TorchLowRankMatrix:
    """The `LowRankMatrix` of the GPU back end. It stays in float64, which is as fast here."""

    is_float32 = False

    def __init__(
        self, backend: Backend, kernel: TiledKernel, points: Array, buffer: Tensor
    ) -> None:
        self._backend, self._kernel, self._buffer = backend, kernel, buffer
        is_fused = get_fused_profile(kernel) is not None
        self._points = backend.copy_to_device(points) if is_fused else points
        self.rank = 0

    @property
    def _matrix(self) -> Tensor:
        return self._buffer[: self.rank]

    def convert_to_float32(self) -> None:
        pass

    def get_columns(self, indices: Array) -> Tensor:
        return self._matrix[:, indices]

    def set_row(self, index: int, values: Array) -> None:
        self._buffer[index] = self._backend.copy_to_device(values)

    def append_pivots(
        self, pivots: Array, columns: Tensor, inverse_factor: Array, residual_diagonal: Array
    ) -> float:
        backend, points = self._backend, self._points
        pivot_points, inverse = points[pivots], backend.copy_to_device(inverse_factor)
        new_rows, squares = self._buffer[self.rank : self.rank + len(pivots)], []
        for span in make_slices(len(points), backend.get_block_rows(len(pivots))):
            block = backend.compute_cross_matrix(self._kernel, pivot_points, points[span])
            if self.rank:
                block.addmm_(columns.T, self._matrix[:, span], alpha=-1)
            new_rows[:, span] = block = inverse @ block
            squares.append(block.square_().sum(0))
        captured = backend.copy_to_host(torch.cat(squares))
        residual_diagonal -= captured
        self.rank += len(pivots)
        return float(captured.sum())

    def project_vectors(self, vectors: Array) -> Array:
        return self._backend.copy_to_host(self._backend.copy_to_device(vectors) @ self._matrix.T)

    def expand_coordinates(self, coordinates: Array) -> Array:
        return self._backend.copy_to_host(self._backend.copy_to_device(coordinates) @ self._matrix)

    def compute_gram(self, data: TrainingSet, scales: Array) -> Tensor:
        backend, gram = self._backend, self._buffer.new_zeros((self.rank, self.rank))
        scale_roots = backend.copy_to_device(np.sqrt(scales))[:, None]
        block_rows = backend.get_block_rows(self.rank)
        blocks = zip(data.split_blocks(block_rows), make_slices(len(data), block_rows), strict=True)
        for (span, root), rows in blocks:
            part = self._matrix[:, span].T
            part = part if root is None else backend.multiply_sparse(root, part)
            gram += backend.compute_gram(scale_roots[rows] * part)
        return gram
