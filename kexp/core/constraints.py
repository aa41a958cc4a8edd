"""Constraints on the values of config keys, for validation and for `kexp list`."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

from kexp.core.errors import InputError


@dataclass(frozen=True)
class Constraint:
    """A set of valid values, with its description. `a | b` is the union."""

    description: str
    accepts: Callable[[Any], bool]

    def __or__(self, other: Constraint) -> Constraint:
        return Constraint(
            f"{self.description}, or {other.description}",
            lambda value: self.accepts(value) or other.accepts(value),
        )


@dataclass(frozen=True)
class ParameterSpec:
    """A config key's help text and valid values."""

    help: str
    constraint: Constraint

    @property
    def full_text(self) -> str:
        return f"{self.help} Takes {self.constraint.description}."


def validate_settings(
    settings: Mapping[str, Any], specs: Mapping[str, ParameterSpec], group: str
) -> None:
    for name, value in settings.items():
        constraint = specs[name].constraint
        if not constraint.accepts(value):
            raise InputError(f"{group}.{name} must be {constraint.description}; got {value!r}.")


def is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def greater_than(limit: float) -> Constraint:
    return Constraint(f"a number above {limit:g}", lambda value: is_number(value) and value > limit)


def at_least(limit: float) -> Constraint:
    return Constraint(
        f"a number of at least {limit:g}", lambda value: is_number(value) and value >= limit
    )


def integer_at_least(minimum: int = 1) -> Constraint:
    """Integral floats are valid too, because Hydra parses 1e6 as a float."""
    return Constraint(
        f"a whole number of at least {minimum}",
        lambda value: is_number(value) and value >= minimum and value == int(value),
    )


def one_of(*choices: str) -> Constraint:
    description = choices[0] if len(choices) == 1 else f"one of {', '.join(choices)}"
    return Constraint(description, lambda value: isinstance(value, str) and value in choices)


def list_of(item: Constraint) -> Constraint:
    def is_valid(value: Any) -> bool:
        value = value.tolist() if hasattr(value, "tolist") else value
        return isinstance(value, list | tuple) and len(value) > 0 and all(map(item.accepts, value))

    return Constraint(f"a list in which each item is {item.description}", is_valid)


NUMBER = Constraint("a number", is_number)
# Comparing the type's name also accepts numpy.bool, without importing NumPy.
BOOLEAN = Constraint("true or false", lambda value: type(value).__name__ == "bool")
STRING = Constraint("text", lambda value: isinstance(value, str))
NULL = Constraint("null", lambda value: value is None)
AUTO = one_of("auto")
