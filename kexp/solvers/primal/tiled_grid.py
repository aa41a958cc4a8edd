"""Compression of training rows to quadrature weights on a grid of Chebyshev nodes.

A function that the grid interpolates has the same weighted sum over the nodes as over the rows.
The grid is divided into tiles, since a smaller tile needs a lower degree, and so less work per row.
"""

import math
from itertools import product

import numpy as np

from kexp.backends import chebyshev
from kexp.core.arrays import Array
from kexp.core.parallel import limit_to_one_thread, make_slices, map_items
from kexp.core.progress import report_progress
from kexp.core.training_set import TrainingSet

CHUNK_ROWS = 2**20  # rows per sort by tile, which bounds the memory
MIN_TILE_ROWS = 3000  # on average. With fewer, the overhead of NumPy's calls dominates.
MIN_TILE_PHASE = 1.0  # below this, a smaller tile needs hardly fewer nodes
MAX_TILES_PER_AXIS = 16
BLOCK_VALUES = 2**19  # polynomial values per matrix product


class TiledGrid:
    """A grid on [−1, 1]ᵈ for sums of waves, whose frequencies are at most `phases` on each axis.

    The weights are resolved for products of two waves, and the weighted targets for single ones.
    """

    def __init__(self, phases: list[float], row_count: int) -> None:
        max_tiles = (min(row_count, CHUNK_ROWS) / MIN_TILE_ROWS) ** (1 / len(phases))
        self.tile_counts = [
            max(int(min(phase / MIN_TILE_PHASE, max_tiles, MAX_TILES_PER_AXIS)), 1)
            for phase in phases
        ]
        tile_phases = [phase / tiles for phase, tiles in zip(phases, self.tile_counts, strict=True)]
        self.target_shape = [chebyshev.count_nodes(phase) for phase in tile_phases]
        self.tile_shape = [chebyshev.count_nodes(2 * phase) for phase in tile_phases]

    @property
    def nodes(self) -> list[Array]:
        return [
            np.add.outer(np.arange(1 - tiles, tiles, 2), chebyshev.compute_nodes(count)).ravel()
            / tiles
            for tiles, count in zip(self.tile_counts, self.tile_shape, strict=True)
        ]

    def compute_weights(self, data: TrainingSet, center: Array, radii: Array) -> Array:
        """Return the nodes' sums of the weights, then of each weighted target, as rows.

        The inputs must be within `radii` of `center`.
        """
        moments = np.zeros((*self.tile_counts, 1 + data.targets.shape[1], *self.tile_shape))
        scales = (np.where(radii > 0, radii, 1.0) / self.tile_counts)[:, None]
        for rows in make_slices(len(data), CHUNK_ROWS):
            report_progress(f"Fourier sums, row {rows.start:,} of {len(data):,}")
            points = np.subtract(data.X[rows].T, center[:, None], order="C")
            points /= scales
            self._add_moments(points, data[rows], moments)
        matrices = [chebyshev.build_coefficient_matrix(count).T for count in self.tile_shape]
        input_count = len(matrices)
        with limit_to_one_thread():
            for matrix in matrices:  # each product also moves its axis to the end
                moments = np.tensordot(moments, matrix, (input_count + 1, 1))
        axes = [axis for j in range(input_count) for axis in (j, input_count + 1 + j)]
        return moments.transpose(input_count, *axes).reshape(moments.shape[input_count], -1)

    def _add_moments(self, points: Array, data: TrainingSet, moments: Array) -> None:
        """`points` has one row per axis, in units in which a tile's width is 2."""
        tile_indices = np.zeros(len(data), np.uint16)  # which NumPy sorts in linear time
        for axis, count in zip(points, self.tile_counts, strict=True):
            index = (axis / 2 + count / 2).clip(0, count - 1).astype(np.uint16)
            tile_indices = tile_indices * count + index
        order = np.argsort(tile_indices, stable=True)
        tiles = list(product(*map(range, self.tile_counts)))
        starts = tile_indices.take(order).searchsorted(np.arange(1, len(tiles), dtype=np.uint16))
        row_values = max(self.tile_shape) * len(points) + math.prod(self.tile_shape[:-1])
        blocks = [
            (tile, rows[block])
            for tile, rows in zip(tiles, np.split(order, starts), strict=True)
            for block in make_slices(len(rows), BLOCK_VALUES // row_values + 1)
        ]

        def sum_block(block: tuple[tuple[int, ...], Array]) -> Array:
            tile, rows = block
            tile_center = 2 * np.array(tile) + 1 - self.tile_counts
            weights = None if data.weights is None else data.weights[rows]
            targets = data.targets.take(rows, axis=0).T
            return self._sum_moments(points.take(rows, 1) - tile_center[:, None], weights, targets)

        for (tile, _), sums in zip(blocks, map_items(sum_block, blocks), strict=True):
            moments[tile] += sums

    def _sum_moments(self, points: Array, weights: Array | None, targets: Array) -> Array:
        """Return the sums of Tⱼ(x₁)·Tₖ(x₂)·… times the weights, then each weighted target."""
        polynomials = chebyshev.evaluate_polynomials(points, max(self.tile_shape))
        sums = np.zeros((1 + len(targets), *self.tile_shape))
        sums[0] = _sum_products(polynomials, weights, self.tile_shape)
        low_degrees = tuple(map(slice, self.target_shape))
        for index, target in enumerate(targets if weights is None else targets * weights, 1):
            sums[index][low_degrees] = _sum_products(polynomials, target, self.target_shape)
        return sums


def _sum_products(polynomials: Array, strengths: Array | None, shape: list[int]) -> Array:
    """`polynomials` is indexed by degree, axis and row. `strengths` defaults to ones."""
    *leading, last = (polynomials[:count, axis] for axis, count in enumerate(shape))
    factors = leading if strengths is None else [strengths[None], *leading]
    if not factors:
        return last.sum(axis=1)
    products = factors[0]
    for factor in factors[1:]:
        products = (products[:, None] * factor).reshape(-1, factor.shape[1])
    return (products @ last.T).reshape(shape)
