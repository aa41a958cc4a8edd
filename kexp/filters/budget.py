"""What the kernel filters with a limited dictionary share."""

import sys

import numpy as np

from kexp.core.arrays import Array
from kexp.core.memory import check_memory
from kexp.filters.base import ExpansionRecursion
from kexp.filters.dictionary import KernelDictionary
from kexp.kernels import Kernel

# Inner loops run over whole groups of this many columns, so that they have no scalar remainder.
GROUP_COLUMNS = 8
MIN_RIDGE = 1e-150  # for a row with k(x, x) = 0


def convert_center_limit(max_centers: int | None) -> int:
    return sys.maxsize if max_centers is None else int(min(max_centers, sys.maxsize))


class BudgetRecursion(ExpansionRecursion):
    """A block's kernel values with the centers and with itself are computed before its loop."""

    block_rows = 128

    def __init__(
        self,
        kernel: Kernel,
        input_count: int,
        target_count: int,
        fit_intercept: bool,
        max_centers: int | None,
    ) -> None:
        super().__init__(target_count)
        self._max_centers, self._constant = convert_center_limit(max_centers), float(fit_intercept)
        self.dictionary = KernelDictionary(kernel, input_count, target_count, fit_intercept)

    def _compute_block_tile(self, X: Array, y: Array) -> tuple[Array, tuple[Array, Array, Array]]:
        """Return the kernel between X and the candidates, which are the centers and then X.

        Also return the candidates' inputs, embeddings and dictionary columns, which are y for X.
        """
        dictionary, points = self.dictionary, self.dictionary.embed_inputs(X)
        candidates = (
            np.concatenate([dictionary.centers, X]),
            np.concatenate([dictionary.embedded_centers, points]),
            np.concatenate([dictionary.weights, y]),
        )
        return dictionary.compute_tile(points, candidates[1]), candidates

    def _compute_block_diagonal(self, points: Array, row_count: int) -> Array:
        return self.dictionary.compute_diagonal(points[-row_count:])


def raise_ridge(ridge: float | Array, diagonal: Array, min_relative_ridge: float) -> Array:
    """Return each row's ridge: at least the level below which a repeated row is singular."""
    return np.maximum(ridge, min_relative_ridge * diagonal + MIN_RIDGE)


def pad_square(matrix: Array, size: int) -> Array:
    """Return a copy, padded with zeros to at least size × size, whose rows start at cache lines."""
    size += -size % GROUP_COLUMNS
    if size > 2 * BudgetRecursion.block_rows:
        check_memory(
            8 * 6 * size**2, f"A dictionary of {size:,} centers", "Lower model.max_centers."
        )
    buffer = np.zeros(size * size + 8)
    padded = buffer[-buffer.ctypes.data // 8 % 8 :][: size * size].reshape(size, size)
    padded[: len(matrix), : len(matrix)] = matrix
    return padded


def describe_ridge(label: str, is_raised: bool) -> str:
    return label + ", ridge raised to the rounding level" * is_raised
