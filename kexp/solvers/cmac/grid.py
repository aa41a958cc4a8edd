"""The association matrix of a full overlay, as box filters on a grid."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from kexp.backends.base import CPU_RATES
from kexp.backends.linalg import apply_kronecker
from kexp.core.arrays import Array
from kexp.core.function import FittedFunction
from kexp.core.parallel import make_slices, map_items
from kexp.features.cmac import OverlayLayout
from kexp.features.quantizer import GridLookup
from kexp.solvers.iteration import IterationResult
from kexp.solvers.kronecker import KroneckerSystem

MIN_PANEL_COLUMNS = 32


def estimate_grid_iteration_seconds(layout: OverlayLayout) -> float:
    side, input_count = layout.grid_side, layout.input_count
    return 1e-4 + side**input_count * (12 * input_count * side / CPU_RATES.flops + 1e-8)


def _apply_box_filters(boxes: Sequence[Array], tensors: Array) -> Array:
    """Return `apply_kronecker` of box filters or of their transposes, skipping most zeros."""
    if len(boxes) == 1:
        return apply_kronecker(boxes, tensors)
    output_count, input_count = boxes[0].shape
    below, above = max(output_count - input_count, 0), max(input_count - output_count, 0)
    panels = make_slices(output_count, max(MIN_PANEL_COLUMNS, below + above))
    results = []
    for tensor in tensors:
        for box in boxes:
            source = tensor.reshape(input_count, -1).T
            tensor = np.empty((len(source), output_count))
            for panel in panels:
                inputs = slice(max(panel.start - below, 0), panel.stop + above)
                np.matmul(source[:, inputs], box.T[inputs, panel], out=tensor[:, panel])
        results.append(tensor.reshape(-1))
    return results[0][None] if len(results) == 1 else np.array(results)


class BoxFilterSystem(KroneckerSystem):
    """A `KroneckerSystem` whose factors are one box filter per axis."""

    def __init__(self, boxes: Sequence[Array], density: Array, penalty: Array) -> None:
        self._boxes = boxes
        if penalty.min() == penalty.max():
            super().__init__(boxes, density, penalty[0], max_modes=400)
        else:
            super().__init__(boxes, density, penalty)

    def apply_transpose(self, values: Array) -> Array:
        return _apply_box_filters([box.T for box in self._boxes], values)

    def apply_matrix(self, weights: Array) -> Array:
        return _apply_box_filters(self._boxes, weights)


class GridAssociation:
    """A full overlay has a cell at every grid index, and each row of A sums a box of cells."""

    def __init__(self, layout: OverlayLayout, q: Array) -> None:
        levels, input_count = layout.quantizer.levels, layout.input_count
        self._layout, self._q, self._shape = layout, q.astype(np.intp), (levels,) * input_count
        self._point_indices = np.ravel_multi_index(tuple(self._q.T), self._shape)
        offsets = np.arange(layout.grid_side) - np.arange(levels)[:, None]
        self._filters = [((offsets >= 0) & (offsets < layout.width)).astype(float)] * input_count
        self.cell_count = layout.grid_side**input_count
        self.iteration_seconds = estimate_grid_iteration_seconds(layout)
        self.dual_matrix_seconds = 2e-9 * 2**input_count * len(q) ** 2

    def _scatter_to_grid(self, values: Array) -> Array:
        grid = np.zeros((values.shape[1], np.prod(self._shape)))
        grid[:, self._point_indices] = values.T
        return grid

    def apply_transpose(self, values: Array) -> Array:
        grid = self._scatter_to_grid(values)
        return _apply_box_filters([box.T for box in self._filters], grid).T

    def apply_matrix(self, weights: Array) -> Array:
        return _apply_box_filters(self._filters, weights.T).T[self._point_indices]

    def compute_dual_matrix(self, scales: Array) -> Array:
        """Return A·diag(scales)·Aᵀ. Two points share a box of cells, summed by a prefix table."""
        layout, q = self._layout, self._q
        table = np.pad(scales.reshape((layout.grid_side,) * layout.input_count), (1, 0))
        for axis in range(table.ndim):
            table = table.cumsum(axis)
        strides = (layout.grid_side + 1) ** np.arange(table.ndim)[::-1]
        matrix = np.zeros((len(q), len(q)))

        def fill_block(rows: slice) -> None:
            overlaps = np.ones((len(q[rows]), len(q)), bool)
            for axis in q.T:
                overlaps &= np.abs(axis[rows, None] - axis) < layout.width
            i, j = np.nonzero(overlaps)
            a, b = q[rows][i], q[j]
            ends = np.maximum(a, b) * strides, (np.minimum(a, b) + layout.width) * strides
            matrix[rows][i, j] = sum(
                (-1) ** corner.count(0)
                * table.take(sum(ends[end][:, axis] for axis, end in enumerate(corner)))
                for corner in product((0, 1), repeat=table.ndim)
            )

        map_items(fill_block, make_slices(len(q), 64))
        return matrix

    def build_function(self, weights: Array, label: str) -> FittedFunction:
        table = _apply_box_filters(self._filters, weights.T).T
        basis = GridLookup(self._layout.quantizer)
        return FittedFunction(basis, table, np.zeros(table.shape[1]), label)

    def solve_iteratively(
        self, weights: Array, penalty: Array, rhs: Array, tolerance: float, iteration_budget: float
    ) -> IterationResult:
        density = self._scatter_to_grid(weights[:, None]).reshape(self._shape)
        system = BoxFilterSystem(self._filters, density, penalty)
        feature_norm = self._layout.overlay_count**0.5
        return system.solve(rhs.T, feature_norm, tolerance, iteration_budget).transpose_solution()
