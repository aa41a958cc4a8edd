"""The association matrix as summed-area tables, for points that fill a small grid."""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from kexp.backends.base import CPU_RATES
from kexp.core.arrays import Array, LinearOperator
from kexp.core.function import FittedFunction
from kexp.features.cmac import OverlayLayout
from kexp.features.quantizer import GridLookup
from kexp.solvers.cmac.association import JacobiAssociation


class CellOverlaps(NamedTuple):
    """The pairs of overlapping cells. The arrays of boxes end in an axis over pairs of overlays."""

    first: Array  # the lower cell index of each pair
    second: Array
    corners: Array  # the table indices of the grid of boxes into which two overlays cut each other
    is_nonempty: Array  # selects the boxes that are the pairs' intersections


class SummedAreaAssociation(JacobiAssociation):
    """A cell is a box, so its sum is a signed sum of the table's entries at its corners."""

    def __init__(self, layout: OverlayLayout, q: Array) -> None:
        levels, width, input_count = layout.quantizer.levels, layout.width, layout.input_count
        shifts = layout.build_shifts(0)
        self._quantizer, self._overlay_count = layout.quantizer, len(shifts)
        self._shape = (levels + 1,) * input_count
        self._point_indices = np.ravel_multi_index(tuple(q.T.astype(np.intp) + 1), self._shape)
        self._shifts, self._width = shifts, width
        self._cells_per_axis = (levels + width - 2) // width + 1
        steps = width * np.indices((self._cells_per_axis,) * input_count)
        starts = (steps.reshape(input_count, 1, -1) - shifts.T[..., None]).reshape(input_count, -1)
        active = np.flatnonzero((starts < levels).all(axis=0))
        # In lexicographic order, overlapping cells have close indices, so the matrix is banded.
        active = active[np.lexsort(starts[::-1, active])]
        self.cell_count = len(active)
        self._cell_indices = np.zeros(starts.shape[1], np.int32)  # by overlay, then by position
        self._cell_indices[active] = np.arange(self.cell_count)
        self._corner_matrix = self._build_corner_matrix(starts[:, active])

    def apply_transpose(self, values: Array) -> Array:
        return self._corner_matrix @ self._build_table(values)

    def build_normal_operator(self, weights: Array) -> LinearOperator:
        first, second = self._overlaps.first, self._overlaps.second
        diagonal, overlaps = self._compute_entries(weights)
        cells = np.arange(self.cell_count, dtype=np.int32)
        indices = np.r_[first, second, cells], np.r_[second, first, cells]
        matrix = sparse.coo_array((np.r_[overlaps, overlaps, diagonal], indices))
        matrix.has_canonical_format = True  # there are no duplicates, so this skips a sort
        return matrix.tocsr().dot

    @property
    def is_banded_faster(self) -> bool:
        """Whether a banded solve is faster than the fewest iterations that are typical."""
        iteration_seconds = 7e-5 + 1.2e-9 * len(self._overlaps.first)
        return 4 * self.cell_count * self._band_count**2 / CPU_RATES.flops < 40 * iteration_seconds

    def compute_bands(self, weights: Array) -> Array:
        """Return Aᵀ·diag(weights)·A in LAPACK's lower banded storage."""
        first, second = self._overlaps.first, self._overlaps.second
        bands = np.zeros((self.cell_count, self._band_count))
        bands[:, 0], overlaps = self._compute_entries(weights)
        bands.reshape(-1)[first * (self._band_count - 1) + second] = overlaps
        return bands.T

    def build_function(self, weights: Array, label: str) -> FittedFunction:
        table = self._cumsum_inplace((self._corner_matrix.T @ weights)[::-1].copy())[::-1]
        table = table.reshape(*self._shape, -1)[(slice(1, None),) * len(self._shape)]
        table = table.reshape(-1, weights.shape[1])
        return FittedFunction(GridLookup(self._quantizer), table, np.zeros(table.shape[1]), label)

    @cached_property
    def _overlaps(self) -> CellOverlaps:
        """Along an axis, the edges of two overlays alternate, and each interval is one overlap."""
        side, cells_per_axis = self._shape[0], self._cells_per_axis
        first, second = np.triu_indices(self._overlay_count, 1)
        half_steps = np.arange(2 * cells_per_axis + 1)[:, None] // 2
        corners, is_nonempty = np.zeros_like(first), np.ones(len(first), bool)
        cells_a, cells_b = first, second
        for shifts in self._shifts.T:
            a, b = shifts[first], shifts[second]
            steps_a = np.where(a > b, half_steps[1:], half_steps[:-1])
            steps_b = np.where(a > b, half_steps[:-1], half_steps[1:])
            edges = np.maximum(self._width * steps_a - a, self._width * steps_b - b)
            edges = edges.clip(0, side - 1)
            corners = corners[..., None, :] * side + edges
            is_nonempty = is_nonempty[..., None, :] & (edges[1:] > edges[:-1])
            cells_a = cells_a[..., None, :] * cells_per_axis + steps_a[:-1]
            cells_b = cells_b[..., None, :] * cells_per_axis + steps_b[:-1]
        a, b = (self._cell_indices.take(cells[is_nonempty]) for cells in (cells_a, cells_b))
        return CellOverlaps(np.minimum(a, b), np.maximum(a, b), corners, is_nonempty)

    @cached_property
    def _band_count(self) -> int:
        return int((self._overlaps.second - self._overlaps.first).max(initial=0)) + 1

    def _compute_entries(self, weights: Array) -> tuple[Array, Array]:
        """Return the diagonal of Aᵀ·diag(weights)·A, and its entry for each of `_overlaps`."""
        table = self._build_table(weights)
        box_sums = table.take(self._overlaps.corners)
        for axis in range(len(self._shape)):
            box_sums = np.diff(box_sums, axis=axis)
        return self._corner_matrix @ table, box_sums[self._overlaps.is_nonempty]

    def _build_corner_matrix(self, starts: Array) -> Any:
        """Return the matrix that maps a table to the sums of the cells at `starts`."""
        signs, indices = np.ones(1), np.zeros((1, self.cell_count), np.intp)
        for start, side in zip(starts, self._shape, strict=True):
            ends = np.array([start, start + self._width]).clip(0, side - 1)
            indices = (indices[:, None] * side + ends).reshape(-1, self.cell_count)
            signs = np.outer(signs, [-1, 1]).reshape(-1)
        row_starts = np.arange(0, indices.size + 1, len(signs))
        entries = np.tile(signs, self.cell_count), indices.T.reshape(-1), row_starts
        return sparse.csr_array(entries, (self.cell_count, math.prod(self._shape)))

    def _build_table(self, values: Array) -> Array:
        table = np.zeros((self._corner_matrix.shape[1], *values.shape[1:]))
        table[self._point_indices] = values
        return self._cumsum_inplace(table)

    def _cumsum_inplace(self, table: Array) -> Array:
        grid = table.reshape(*self._shape, -1)
        for axis in range(len(self._shape)):
            np.cumsum(grid, axis, out=grid)
        return table
