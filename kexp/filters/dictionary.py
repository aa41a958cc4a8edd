"""The centers of a kernel filter, with their weights."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from kexp.core.arrays import Array
from kexp.core.function import FittedFunction
from kexp.core.memory import check_memory
from kexp.core.parallel import get_thread_count, make_slices, map_partitions
from kexp.features.base import BLOCK_VALUES
from kexp.features.kernel_basis import KernelBasis
from kexp.filters.state import Stateful
from kexp.kernels import Kernel, RadialKernel
from kexp.kernels.radial import MAX_PRODUCT_SQUARED_NORM
lazy from kexp.filters.compiled.gaussian import add_gaussian_sums

MIN_THREADED_VALUES = 5e5  # for fewer kernel values, waking threads costs more than it saves
MAX_FUSED_COLUMNS = 16  # with more inputs or weight columns, BLAS is as fast as the fused loop


class KernelDictionary(Stateful):
    """Centers with `column_count` weights each. With an intercept, 1 is added to the kernel.

    Its size is limited only by the memory budget. A recursion evicts through `replace_centers`.
    """

    state_names = ("centers", "weights")

    def __init__(
        self, kernel: Kernel, input_count: int, column_count: int, fit_intercept: bool
    ) -> None:
        self._kernel, self._constant, self._size = kernel, float(fit_intercept), 0
        centers = np.empty((0, input_count))
        self._buffers = [centers, kernel.embed_inputs(centers), np.empty((0, column_count))]

    def __len__(self) -> int:
        return self._size

    @property
    def centers(self) -> Array:
        return self._buffers[0][: self._size]

    @property
    def embedded_centers(self) -> Array:
        return self._buffers[1][: self._size]

    @property
    def weights(self) -> Array:
        return self._buffers[2][: self._size]

    def set_state(self, state: Mapping[str, Array]) -> None:
        centers = state["centers"]
        self.replace_centers(centers, self.embed_inputs(centers), state["weights"])

    def embed_inputs(self, X: Array) -> Array:
        points = np.ascontiguousarray(self._kernel.embed_inputs(X))
        # The kernel was adapted to the first chunk, and a stream may drift far from it.
        if isinstance(self._kernel, RadialKernel):
            max_squared_norm = -2 * points[:, -2].min(initial=0)
            if max_squared_norm > MAX_PRODUCT_SQUARED_NORM:
                self._kernel = replace(self._kernel, by_subtraction=True)
        return points

    def compute_diagonal(self, points: Array) -> Array:
        return self._kernel.compute_embedded_diagonal(points) + self._constant

    def compute_tile(self, A: Array, B: Array) -> Array:
        # The recursion imports Numba anyway, so the compiled exp is faster at any size.
        values = self._kernel.compute_tile(A, B, True)
        values += self._constant
        return values

    def compute_outputs(self, points: Array) -> Array:
        """Return the kernel between `points` and the centers, times the weights."""
        centers, weights, kernel = self.embedded_centers, self.weights, self._kernel
        is_fused = (
            isinstance(kernel, RadialKernel)
            and kernel.has_gaussian_profile
            and not kernel.by_subtraction
            and max(self.centers.shape[1], weights.shape[1]) <= MAX_FUSED_COLUMNS
        )

        def sum_blocks(blocks: Iterable[slice]) -> Array:
            out = np.zeros((len(points), weights.shape[1]))
            for block in blocks:
                if is_fused:
                    add_gaussian_sums(points, centers[block], weights[block], out)
                else:
                    out += kernel.compute_tile(points, centers[block], True) @ weights[block]
            return out

        thread_count = get_thread_count() if len(self) * len(points) >= MIN_THREADED_VALUES else 1
        block_size = len(self) // thread_count + 1 if is_fused else BLOCK_VALUES // len(points)
        blocks = make_slices(len(self), block_size)
        sums = map_partitions(sum_blocks, blocks) if thread_count > 1 else [sum_blocks(blocks)]
        return sum(sums, self._compute_offset(weights))

    def append_centers(self, X: Array, points: Array) -> None:
        """Add the rows of X, whose embeddings are `points`, with zero weights."""
        start, end = self._size, self._size + len(X)
        if end > len(self._buffers[0]):
            check_memory(
                8 * 3 * end * sum(buffer.shape[1] for buffer in self._buffers),
                f"A dictionary of {end:,} centers",
                "Use model=qklms with a larger model.radius, or model=lms with "
                "model.n_frequencies, whose size is fixed.",
            )
            for index, buffer in enumerate(self._buffers):
                self._buffers[index] = np.empty((2 * end, buffer.shape[1]))
                self._buffers[index][:start] = buffer[:start]
        for buffer, values in zip(self._buffers, (X, points, 0.0), strict=True):
            buffer[start:end] = values
        self._size = end

    def replace_centers(self, X: Array, points: Array, weights: Array) -> None:
        self._size = 0
        self.append_centers(X, points)
        self.weights[:] = weights

    def build_function(self, weights: Array, label: str) -> FittedFunction:
        basis = KernelBasis(self._kernel, self.centers.copy())
        return FittedFunction(basis, weights, self._compute_offset(weights), label)

    def _compute_offset(self, weights: Array) -> Array:
        return self._constant * np.einsum("ij->j", weights)
