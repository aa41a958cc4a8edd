"""The `Recursion` protocol and its registry."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from inspect import signature
from typing import Any

import numpy as np

from kexp.core.arrays import Array
from kexp.core.function import FittedFunction
from kexp.core.registry import Registry
from kexp.filters.state import Stateful

MAX_BLOCK_VALUES = 2**17  # the features or cell keys of one block of rows


class Recursion(Stateful, ABC):
    """The state of an online filter. A subclass defines `predict` and `update`.

    The state must not depend on how the rows are split among calls of `update`::

        @register_recursion("sign_lms")
        class SignLMSRecursion(Recursion):
            state_names = ("weights",)

            def __init__(self, input_count, target_count, step):
                super().__init__(target_count)
                self.weights, self.step = np.zeros((input_count, target_count)), step

            def predict(self, X):
                return X @ self.weights

            def update(self, X, y):
                errors = np.empty_like(y)
                for i, x in enumerate(X):
                    errors[i] = y[i] - self.predict(x)
                    self.weights += self.step * np.outer(x, np.sign(errors[i]))
                return errors

    The built-in ones import their compiled loops lazily, so registering them loads no Numba.
    """

    block_rows = 256  # the maximum number of rows per call of `update`
    # The registered name, and the constructor's positional and keyword arguments.
    creation: tuple[str, tuple[Any, ...], dict[str, Any]]

    def __init__(self, target_count: int) -> None:
        self.target_count = target_count

    @abstractmethod
    def predict(self, X: Array) -> Array:
        """Return the current model's outputs, with a column per target."""

    @abstractmethod
    def update(self, X: Array, y: Array) -> Array:
        """Update on each row in order. Return the errors before each update, shaped like `y`."""

    @property
    def solver_label(self) -> str:
        return type(self).__name__

    def build_function(self) -> FittedFunction:
        """Return the current model, which later updates do not change."""
        basis, count = RecursionBasis(deepcopy(self)), self.target_count
        return FittedFunction(basis, np.eye(count), np.zeros(count), self.solver_label)

    def prepare_snapshots(self, X: Array) -> Callable[[], FittedFunction]:
        """Return a `build_function` whose results need to be valid only at the rows of X."""
        return self.build_function


class ExpansionRecursion(Recursion):
    """A recursion on the weights of a basis, which is defined by `build_function` and `update`."""

    def predict(self, X: Array) -> Array:
        return self.build_function()(X)

    @abstractmethod
    def build_function(self) -> FittedFunction: ...


@dataclass(frozen=True)
class RecursionBasis:
    """The outputs of a recursion that exposes no weights."""

    recursion: Recursion

    def evaluate(self, X: Array, weights: Array) -> Array:
        return self.recursion.predict(X) @ weights


RECURSIONS: Registry[type[Recursion]] = Registry("recursion")
register_recursion = RECURSIONS.register


def create_recursion(name: str, *args: Any, **kwargs: Any) -> Recursion:
    """Construct the recursion registered as `name`, in its initial state."""
    recursion = RECURSIONS[name](*args, **kwargs)
    recursion.creation = name, args, kwargs
    return recursion


@dataclass(frozen=True)
class RecursionRecord:
    """A recursion as a model file stores it. Its argument and state names are file format."""

    name: str
    arguments: dict[str, Any]
    state: dict[str, Array]

    @classmethod
    def from_recursion(cls, recursion: Recursion) -> RecursionRecord:
        name, args, kwargs = recursion.creation
        arguments = signature(type(recursion)).bind(*args, **kwargs).arguments
        return cls(name, dict(arguments), recursion.get_state())

    def restore_recursion(self) -> Recursion:
        recursion = create_recursion(self.name, **self.arguments)
        recursion.set_state(self.state)
        return recursion
