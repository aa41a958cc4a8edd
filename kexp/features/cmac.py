"""CMAC's overlays and association cells."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from kexp.core.arrays import Array
from kexp.core.grouping import hash_uint64
from kexp.core.memory import check_memory
from kexp.core.parallel import make_slices, map_items
from kexp.features.quantizer import Quantizer

MAX_GRID_CELLS = 4e6
MAX_GRID_SIDE = 2500
MAX_ENUMERATED_OVERLAYS = 1024  # `overlay=auto` enumerates a full overlay's cells up to this count


@dataclass(frozen=True)
class OverlayLayout:
    """The overlays of a CMAC."""

    quantizer: Quantizer
    overlay: str
    width: int
    random_overlay_count: int
    seed: int

    @property
    def input_count(self) -> int:
        return len(self.quantizer.low)

    @property
    def overlay_count(self) -> int:
        """m in the formulas."""
        counts = {"diagonal": self.width, "full": self.width**self.input_count}
        return counts.get(self.overlay, self.random_overlay_count)

    @property
    def is_full(self) -> bool:
        return self.overlay == "full"

    @property
    def grid_side(self) -> int:
        """The number of a full overlay's cells along each input."""
        return self.quantizer.levels + self.width - 1

    @property
    def fits_grid(self) -> bool:
        """Whether the cells can be stored as a dense grid."""
        side = self.grid_side
        is_small = side <= MAX_GRID_SIDE and side**self.input_count <= MAX_GRID_CELLS
        return is_small and self.is_full and self.quantizer.floored

    def count_max_points(self, row_count: int) -> int:
        """Return an upper bound on the number of distinct quantized points."""
        grid_points = self.quantizer.levels**self.input_count
        return min(row_count, grid_points) if self.quantizer.floored else row_count

    def resolve_overlay(self, needs_cells: bool) -> OverlayLayout:
        """Replace `overlay=auto` by full where that is affordable, and otherwise by random."""
        if self.overlay != "auto":
            return self
        full = replace(self, overlay="full")
        fits = not needs_cells or full.fits_grid or full.overlay_count <= MAX_ENUMERATED_OVERLAYS
        return full if fits or self.input_count == 1 else replace(self, overlay="random")

    def build_shifts(self, row_count: int) -> Array:
        """Return one row per overlay, after checking that the cells of `row_count` rows fit."""
        m, input_count = self.overlay_count, self.input_count
        check_memory(
            m * (48 * row_count + 16 * input_count),
            f"Listing the cells of a {self.overlay} overlay of width {self.width} in "
            f"{input_count} dimensions",
            "Use model.overlay=random with a modest model.n_overlays, or model=kcmac with a full "
            "overlay and model.smoothing=0.",
        )
        overlays = np.arange(m)[:, None]
        if self.overlay == "diagonal":
            return np.repeat(overlays, input_count, axis=1)
        if self.is_full:
            return overlays // self.width ** np.arange(input_count)[::-1] % self.width
        # Stratified along each axis: unbiased, with lower variance than independent draws.
        rng = np.random.default_rng(self.seed)
        strata = rng.permuted(np.repeat(overlays, input_count, axis=1), axis=0)
        return ((strata + rng.random(input_count)) * self.width / m).astype(int)


@dataclass(frozen=True)
class CMACSpace:
    """The function space of a kernel CMAC: its cells, and the smoothing term of its norm."""

    layout: OverlayLayout
    smoothing: float

    @property
    def has_kernel_form(self) -> bool:
        """Whether the model equals kernel ridge with `TriangleKernel` on quantized inputs."""
        return self.layout.is_full and self.smoothing == 0


def compute_cell_keys(q: Array, width: int, shifts: Array) -> Array:
    """Return a 64-bit key for the active cell of each quantized point (row) in each overlay."""
    multipliers = hash_uint64(np.arange(1, q.shape[1] + 2, dtype=np.uint64)) | np.uint64(1)
    keys = np.tile(np.arange(len(shifts), dtype=np.uint64) * multipliers[-1], (len(q), 1))
    for axis, shift, multiplier in zip(q.T, shifts.T, multipliers, strict=False):
        keys += ((axis.astype(np.int64)[:, None] + shift) // width).view(np.uint64) * multiplier
    return keys


def build_association_matrix(q: Array, width: int, shifts: Array) -> tuple[Any, Array]:
    """Return A over the cells that the points activate, and those cells' sorted keys."""
    keys, cells = np.unique(compute_cell_keys(q, width, shifts).reshape(-1), return_inverse=True)
    cells = cells.reshape(len(q), -1)
    return _build_sparse_rows(np.ones(cells.shape), cells, len(keys)), keys


def _build_sparse_rows(values: Array, cells: Array, cell_count: int) -> Any:
    row_starts = np.arange(0, cells.size + 1, cells.shape[1])
    entries = values.astype(float, copy=False).ravel(), cells.ravel(), row_starts
    return sparse.csr_array(entries, (len(cells), cell_count))


@dataclass(frozen=True)
class OverlayCells:
    """The cells that training activated, by their sorted `keys`. All others have weight zero."""

    quantizer: Quantizer
    width: int
    shifts: Array
    keys: Array

    def evaluate(self, X: Array, weights: Array) -> Array:
        out, weights = np.empty((len(X), weights.shape[1])), np.ascontiguousarray(weights)

        def fill_block(rows: slice) -> None:
            keys = compute_cell_keys(self.quantizer(X[rows]), self.width, self.shifts)
            cells = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
            matrix = _build_sparse_rows(self.keys[cells] == keys, cells, len(self.keys))
            out[rows] = matrix @ weights

        map_items(fill_block, make_slices(len(X), 2**17 // len(self.shifts) + 1))
        return out
