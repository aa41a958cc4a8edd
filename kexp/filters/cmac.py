"""The classical CMAC's update, on a hash table of the cells that rows have activated."""

from collections.abc import Callable

import numpy as np

from kexp.core.arrays import Array
from kexp.core.function import FittedFunction
from kexp.core.grouping import sort_unique
from kexp.core.memory import check_memory, get_memory_budget
from kexp.core.parallel import make_slices, map_items
from kexp.features.cmac import OverlayCells, OverlayLayout, compute_cell_keys
from kexp.filters.base import MAX_BLOCK_VALUES, ExpansionRecursion, register_recursion
lazy from kexp.filters.compiled.cmac import find_slots, run_cmac

MAX_LOAD_FACTOR = 0.75


@register_recursion("cmac")
class CMACRecursion(ExpansionRecursion):
    """With an intercept, the targets are centered by the mean of all rows so far.

    That mean changes with each chunk. But the weights are linear in the targets, so the weights of
    an extra target that is always 1 give the model for any mean.
    """

    state_names = ("keys", "is_occupied", "weights", "cell_count", "target_sums")

    def __init__(
        self,
        layout: OverlayLayout,
        target_count: int,
        fit_intercept: bool,
        step: float,
        smoothing: float,
    ) -> None:
        super().__init__(target_count)
        self._layout, self._step, self._smoothing = layout, step, smoothing
        self._shifts = layout.build_shifts(row_count=1)
        self.block_rows = MAX_BLOCK_VALUES // layout.overlay_count + 1
        self.target_sums = np.zeros(target_count + fit_intercept)
        # The returned errors are those of the uncentered targets.
        self.returns_prediction_errors = not fit_intercept
        self._allocate_table(1)

    def update(self, X: Array, y: Array) -> Array:
        keys = self._compute_keys(X)
        if (max_cell_count := self.cell_count + keys.size) > MAX_LOAD_FACTOR * len(self.keys):
            self._grow_table(2 ** max_cell_count.bit_length())
        slots = self._find_slots(keys.reshape(-1), insert=True).reshape(keys.shape)
        errors = np.ones((len(X), len(self.target_sums)))
        errors[:, : self.target_count] = y
        self.target_sums += errors.sum(axis=0)
        run_cmac(slots, errors, self._step, self._smoothing, self.weights)
        return errors[:, : self.target_count]

    def build_function(self) -> FittedFunction:
        return self._restrict_function(self._build_cells(np.sort(self.keys[self.is_occupied])))

    def prepare_snapshots(self, X: Array) -> Callable[[], FittedFunction]:
        """All snapshots share the cells that X activates, which are sorted only once."""
        if 4 * 8 * len(X) * self._layout.overlay_count > get_memory_budget() / 4:
            return self.build_function
        blocks = make_slices(len(X), self.block_rows)
        block_keys = map_items(lambda rows: sort_unique(self._compute_keys(X[rows])), blocks)
        cells = self._build_cells(sort_unique(np.concatenate(block_keys)))
        return lambda: self._restrict_function(cells)

    def _compute_keys(self, X: Array) -> Array:
        return compute_cell_keys(self._layout.quantizer(X), self._layout.width, self._shifts)

    def _find_slots(self, keys: Array, insert: bool) -> Array:
        slots = np.empty(len(keys), np.int64)
        self.cell_count += find_slots(keys, self.keys, self.is_occupied, slots, insert)
        return slots

    def _allocate_table(self, size: int) -> None:
        self.keys, self.is_occupied = np.zeros(size, np.uint64), np.zeros(size, bool)
        self.weights = np.zeros((size, len(self.target_sums)))
        self.cell_count: int = 0

    def _grow_table(self, min_size: int) -> None:
        size = max(min_size, 2 * len(self.keys))
        check_memory(
            2 * size * (9 + 8 * len(self.target_sums)),
            f"A table of {size:,} cells",
            "Use fewer overlays or a larger model.width, or model=kcmac with model.smoothing=0.",
        )
        keys, weights = self.keys[self.is_occupied], self.weights[self.is_occupied]
        self._allocate_table(size)
        self.weights[self._find_slots(keys, insert=True)] = weights

    def _build_cells(self, keys: Array) -> OverlayCells:
        return OverlayCells(self._layout.quantizer, self._layout.width, self._shifts, keys)

    def _restrict_function(self, cells: OverlayCells) -> FittedFunction:
        """Return the current model on `cells` alone."""
        weights = self.weights.take(self._find_slots(cells.keys, insert=False), axis=0)
        mean = np.zeros(self.target_count)
        if len(self.target_sums) > self.target_count:
            mean = self.target_sums[:-1] / self.target_sums[-1]
            weights = weights[:, :-1] - weights[:, -1:] * mean
        return FittedFunction(cells, weights, mean, "gradient")
