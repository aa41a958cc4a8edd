"""Runs a user's update rule, which handles one row and one target at a time."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from kexp.core.arrays import Array
from kexp.core.errors import InputError
from kexp.filters.base import Recursion


class RowRule(Protocol):
    def initialize_state(self, input_count: int) -> None: ...

    def predict(self, X: Array) -> Array: ...

    def update(self, x: Array, y: float, error: float) -> None: ...


class RowRuleRecursion(Recursion):
    """One instance of the rule per target."""

    def __init__(
        self, create_rule: Callable[[], RowRule], input_count: int, target_count: int
    ) -> None:
        super().__init__(target_count)
        self._rules = [create_rule() for _ in range(target_count)]
        for rule in self._rules:
            rule.initialize_state(input_count)

    def predict(self, X: Array) -> Array:
        return np.column_stack([_predict_rows(rule, X) for rule in self._rules])

    def update(self, X: Array, y: Array) -> Array:
        errors = np.full_like(y, np.nan)
        for target, rule in enumerate(self._rules):
            # The rule may retain or modify a row, so each rule gets a copy of the caller's array.
            for row, x in enumerate(X.copy()):
                errors[row, target] = error = y[row, target] - _predict_rows(rule, x[None])[0]
                if not np.isfinite(error):
                    break
                rule.update(x, y[row, target], error)
        return errors

    @property
    def solver_label(self) -> str:
        return "user-defined"


def _predict_rows(rule: RowRule, X: Array) -> Array:
    outputs = np.asarray(rule.predict(X))
    if outputs.shape not in ((len(X),), (len(X), 1)):
        raise InputError(
            f"{type(rule).__name__}.predict returned shape {outputs.shape} for {len(X)} rows; "
            f"expected {(len(X),)}."
        )
    return outputs.reshape(-1)
