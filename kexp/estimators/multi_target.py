"""Fits each regression target with settings of its own, on the rows where it is present."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from kexp.core.arrays import Array
from kexp.core.function import FittedFunction
from kexp.core.training_set import TrainingSet


@dataclass(frozen=True)
class StackedBasis:
    """The outputs of one fitted function per target."""

    functions: list[FittedFunction]

    def evaluate(self, X: Array, weights: Array) -> Array:
        return np.hstack([function(X) for function in self.functions]) @ weights


def stack_functions(functions: list[FittedFunction]) -> FittedFunction:
    label = "; ".join(dict.fromkeys(function.solver for function in functions))
    count = len(functions)
    return FittedFunction(StackedBasis(functions), np.eye(count), np.zeros(count), label)


def unstack_function(function: FittedFunction) -> list[FittedFunction]:
    return function.basis.functions if isinstance(function.basis, StackedBasis) else [function]


def select_target(data: TrainingSet, index: int) -> TrainingSet:
    """Return the rows that have a value for this target, with that target alone."""
    single = TrainingSet(data.X, data.targets[:, [index]], data.weights, groups=data.groups)
    is_present = ~np.isnan(single.targets[:, 0])
    return single if is_present.all() else single[is_present]


def merge_choices(choices: list[dict[str, Any]]) -> dict[str, list[Any]]:
    keys = dict.fromkeys(key for chosen in choices for key in chosen)
    return {key: [chosen.get(key) for chosen in choices] for key in keys}


def stack_ragged_columns(columns: list[Array]) -> Array:
    """Return the (rows, 1) arrays side by side. NaN pads the shorter ones."""
    stacked = np.full((max(map(len, columns)), len(columns)), np.nan)
    for index, column in enumerate(columns):
        stacked[: len(column), index] = column[:, 0]
    return stacked
