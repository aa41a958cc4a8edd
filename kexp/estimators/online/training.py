"""The state of a filter's training: its recursion, row order and divergence checks."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from kexp.core.arrays import Array
from kexp.core.errors import DivergedError
from kexp.core.function import FittedFunction
from kexp.core.parallel import limit_to_one_thread, make_slices
from kexp.core.progress import report_progress
from kexp.core.row_buffer import RowBuffer
from kexp.core.statistics import subsample_rows
from kexp.core.training_set import TrainingSet
from kexp.estimators.online.family import FilterFamily
from kexp.features.bounds import ClippingBudget, count_outside
from kexp.filters.base import Recursion, RecursionRecord
from kexp.model_selection.filter_search import (
    SearchDimensions,
    Settings,
    select_filter_candidate,
    select_tracking_candidate,
    split_trial_folds,
)

# Multiples of the largest target. A gradient filter has diverged if one error exceeds the first, or
# if the final model's RMSE on a sample of the latest chunk exceeds the second.
MAX_RELATIVE_ERROR, MAX_RELATIVE_RMSE = 1e6, 10.0
DIVERGENCE_SAMPLE_ROWS = 32
MAX_TRIAL_EPOCHS = 5


def select_candidate(
    family: FilterFamily,
    data: TrainingSet,
    dimensions: SearchDimensions,
    is_shuffled: bool,
    epochs: int,
) -> Settings:
    """Return the values of `dimensions` that trial runs on `data` select."""
    if not dimensions:
        return {}
    center = family.compute_target_center(data.targets) if family.centers_targets else 0.0

    def center_rows(rows: TrainingSet) -> TrainingSet:
        return replace(rows, targets=rows.targets - center)

    def create_recursion(candidate: Settings) -> Recursion:
        return family.create_recursion(family.resolve_settings(candidate))

    row_count = family.max_trial_rows
    # Shuffled or grouped rows are not one sequence in time.
    if family.forgets_rows and not is_shuffled and data.groups is None:
        return select_tracking_candidate(dimensions, create_recursion, center_rows(data), row_count)
    folds = split_trial_folds(data, row_count, is_shuffled, family.seed)
    return select_filter_candidate(
        dimensions,
        create_recursion,
        [(center_rows(train), center_rows(test)) for train, test in folds],
        min(epochs, MAX_TRIAL_EPOCHS),
        family.error_power,
    )


@dataclass(eq=False)
class FilterTrainer:
    """Feeds rows to a recursion. Its methods rebind attributes, so a shallow copy can roll back."""

    candidate: Settings
    has_step: bool
    divergence_hint: str
    is_shuffled: bool
    target_mean: Array | None
    clipping_budget: ClippingBudget | None
    max_target: float = 0.0
    update_count: int = 0
    buffer: RowBuffer | None = None  # a stream's rows, while its settings are provisional

    recursion: Recursion = field(init=False)
    _rng: np.random.Generator = field(init=False)
    _latest_sample: TrainingSet = field(init=False, repr=False)  # set by `record_chunk`

    @classmethod
    def from_candidate(
        cls, family: FilterFamily, candidate: Settings, data: TrainingSet, is_shuffled: bool
    ) -> FilterTrainer:
        """Return a trainer with zero weights."""
        settings = family.resolve_settings(candidate)
        trainer = cls(
            candidate,
            family.rate_parameter == "step",
            family.get_divergence_hint(settings),
            is_shuffled,
            family.compute_target_center(data.targets) if family.centers_targets else None,
            family.create_clipping_budget(),
        )
        trainer.recursion = family.create_recursion(settings)
        trainer._rng = np.random.default_rng([family.seed, 1])
        return trainer

    @property
    def recursion_record(self) -> RecursionRecord:
        return RecursionRecord.from_recursion(self.recursion)

    @recursion_record.setter
    def recursion_record(self, record: RecursionRecord) -> None:
        self.recursion = record.restore_recursion()

    @property
    def generator_state(self) -> Mapping[str, Any]:
        return self._rng.bit_generator.state

    @generator_state.setter
    def generator_state(self, state: Mapping[str, Any]) -> None:
        self._rng = np.random.default_rng(0)
        self._rng.bit_generator.state = state

    def is_outside_range(self, X: Array) -> bool:
        """Return whether the filter must restart to represent these buffered rows."""
        budget = self.clipping_budget
        return budget is not None and bool(count_outside(X, budget.low, budget.high).any())

    def record_chunk(self, data: TrainingSet) -> None:
        """Check the chunk's range, and retain what the divergence checks need."""
        if self.clipping_budget is not None:
            self.clipping_budget = self.clipping_budget.charge_rows(data.X)
        targets = self._center_targets(data.targets)
        self.max_target = max(self.max_target, targets.max(), -targets.min())
        self._latest_sample = TrainingSet(
            subsample_rows(data.X, DIVERGENCE_SAMPLE_ROWS).copy(),
            subsample_rows(data.targets, DIVERGENCE_SAMPLE_ROWS).copy(),
        )

    def run_epoch(self, data: TrainingSet, checkpoints: Array) -> Iterator[Array]:
        """Yield each block's errors. A block ends at each row count in `checkpoints`."""
        order = self._rng.permutation(len(data)) if self.is_shuffled else None
        ends = {rows.stop for rows in make_slices(len(data), self.recursion.block_rows)}
        ends.update(checkpoints[(checkpoints > 0) & (checkpoints < len(data))].tolist())
        start = 0
        for end in sorted(ends):
            block = data[slice(start, end) if order is None else order[start:end]]
            with np.errstate(over="ignore", invalid="ignore"):
                errors = self.recursion.update(block.X, self._center_targets(block.targets))
            self.update_count += len(block)
            self._check_divergence(max(errors.max(), -errors.min()), MAX_RELATIVE_ERROR)
            report_progress(f"{self.update_count:,} updates")
            yield errors
            start = end

    def build_function(self) -> FittedFunction:
        """Return the current model in the targets' units, or raise `DivergedError`."""
        with np.errstate(over="ignore", invalid="ignore"):
            function = self._restore_mean(self.recursion.build_function())
            with limit_to_one_thread():
                errors = function(self._latest_sample.X) - self._latest_sample.targets
            rmse = np.hypot.reduce(errors, axis=None) / errors.size**0.5
            self._check_divergence(rmse, MAX_RELATIVE_RMSE)
        return function

    def prepare_snapshots(self, X: Array) -> Callable[[], FittedFunction]:
        """As `Recursion.prepare_snapshots`, in the targets' units."""
        take_snapshot = self.recursion.prepare_snapshots(X)
        return lambda: self._restore_mean(take_snapshot())

    def _center_targets(self, targets: Array) -> Array:
        return targets if self.target_mean is None else targets - self.target_mean

    def _restore_mean(self, function: FittedFunction) -> FittedFunction:
        if self.target_mean is None:
            return function
        return replace(function, offset=function.offset + self.target_mean)

    def _check_divergence(self, error: float, max_ratio: float) -> None:
        # Least squares has no step to overshoot with, and its extrapolations may be large.
        if (self.has_step and error > max_ratio * self.max_target) or not np.isfinite(error):
            hint = self.divergence_hint
            raise DivergedError(f"The filter diverged within {self.update_count:,} updates. {hint}")
