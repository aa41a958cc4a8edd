"""The weighted ridge problem, to which every cost reduces and which every solver takes.

With e the errors, ē their weighted mean, s the total weight and R the training set's
`weight_root`, minimize

    ‖R(e − ē)‖²  +  mean_weight·s·ē²  +  ridge·‖w‖².

A `mean_weight` of 0 is an unpenalized intercept, and 1 is no intercept.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from kexp.core.arrays import Array
from kexp.core.function import FittedFunction
from kexp.core.memory import get_memory_budget
from kexp.core.statistics import compute_column_mean, subsample_rows
from kexp.core.training_set import TrainingSet

# The bound that a solver must prove on a prediction's error, relative to the targets' spread.
DEFAULT_TOLERANCE = 5e-7
# Of the memory budget, for each of the few matrices that each fold caches.
MAX_CACHED_FRACTION = 0.01


@dataclass(frozen=True)
class RidgeParameters:
    ridge: float
    mean_weight: float
    tolerance: float = DEFAULT_TOLERANCE

    def compute_offset(self, mean_error: Array) -> Array:
        return mean_error if self.mean_weight == 0 else np.zeros_like(mean_error)


class SolverCache:
    """Intermediate results, shared by problems that differ only in their ridge."""

    def __init__(self) -> None:
        self._entries: dict[str, Any] = {}

    def get_or_compute[T](self, key: str, matrix_order: int, compute: Callable[[], T]) -> T:
        """Cache a value that holds a square matrix of `matrix_order`, unless it is too large."""
        if 8 * matrix_order**2 > MAX_CACHED_FRACTION * get_memory_budget():
            return compute()
        if key not in self._entries:
            self._entries[key] = compute()
        return self._entries[key]


@dataclass(frozen=True)
class TargetScaling:
    """Scales targets to unit spread, so that solvers' tolerances are absolute."""

    center: Array
    spread: Array

    @classmethod
    def from_data(cls, data: TrainingSet, centered: bool) -> TargetScaling:
        targets = data.targets
        center = (
            compute_column_mean(targets, data.weights) if centered else np.zeros(targets.shape[1])
        )
        sample = subsample_rows(targets) - center
        magnitude = np.abs(sample).max(axis=0)
        magnitude[magnitude == 0] = 1.0
        return cls(center, magnitude * np.maximum((sample / magnitude).std(axis=0), 1e-3))

    def scale_targets(self, targets: Array) -> Array:
        scaled = targets - self.center
        scaled *= 1 / self.spread
        return scaled

    def unscale_function(self, function: FittedFunction) -> FittedFunction:
        offset = function.offset * self.spread + self.center
        return replace(function, weights=function.weights * self.spread, offset=offset)


@dataclass(frozen=True)
class IndefiniteTerm:
    """The extra term coefficient·‖operator·e‖² of a cost that has no minimum."""

    coefficient: float
    operator: Any


@dataclass(frozen=True)
class RidgeProblem[Space]:
    """The input of a solver."""

    function_space: Space  # a kernel, a feature map or a CMAC
    data: TrainingSet
    parameters: RidgeParameters
    scaling: TargetScaling | None = None  # already applied to `data.targets`
    indefinite_term: IndefiniteTerm | None = None
    cache: SolverCache = field(default_factory=SolverCache, compare=False)

    def with_ridge(self, ridge: float) -> RidgeProblem[Space]:
        return replace(self, parameters=replace(self.parameters, ridge=ridge))
