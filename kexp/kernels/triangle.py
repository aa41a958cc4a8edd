"""The kernel of a CMAC with a full overlay."""

from dataclasses import dataclass

import numpy as np

from kexp.core.arrays import Array
from kexp.kernels.base import EmbeddedKernel
lazy from kexp.backends.compiled import compute_triangle_products


@dataclass(frozen=True)
class TriangleKernel(EmbeddedKernel):
    """k = Π max(0, 1 − |q − q′|/width): the fraction of overlays in which q and q′ share a cell.

    It takes quantized inputs, so it is not registered as a value of `model.kernel`.
    """

    width: int

    def embed_inputs(self, X: Array) -> Array:
        return X / self.width

    def compute_tile(self, A: Array, B: Array, compiled: bool = False) -> Array:
        if compiled:
            return compute_triangle_products(np.ascontiguousarray(A), np.ascontiguousarray(B.T))
        values, overlap = np.ones((len(A), len(B))), np.empty((len(A), len(B)))
        for a, b in zip(A.T, np.ascontiguousarray(B.T), strict=True):
            # Quantized values repeat, so each distinct level's row is computed once.
            levels, indices = np.unique(a, return_inverse=True)
            table = np.maximum(1 - np.abs(levels[:, None] - b), 0)
            values *= np.take(table, indices, axis=0, out=overlap, mode="clip")
        return values

    def compute_embedded_diagonal(self, A: Array) -> Array:
        return np.ones(len(A))

    def estimate_entry_work(self, input_count: int) -> float:
        return input_count / 2
