"""The exceptions that kexp raises. Each message names the cause and the fix."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """A setting or a file is invalid, or the job exceeds a limit."""


class FitError(ArithmeticError):
    """A fit did not reach an accurate solution."""


class DivergedError(FitError):
    """An online filter's step size was too large for its data."""


class ConvergenceError(Exception):
    """A solver cannot reach its tolerance within its limits.

    Solver selection catches it, and tries a safer solver or raises `FitError`.
    """


def suggest_name(name: str, valid_names: Iterable[str]) -> str:
    """Return the sentence that follows "Unknown NAME": the closest valid name, or all of them."""
    names = sorted(valid_names)
    matches = get_close_matches(name, names, n=1)
    return f"Did you mean {matches[0]}?" if matches else f"Choose from: {', '.join(names)}."
