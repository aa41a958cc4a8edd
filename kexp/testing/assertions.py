"""Assertions that name the violated contract, and that `python -O` does not remove."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from kexp.core.errors import FitError, InputError


def assert_true(condition: Any, message: str) -> None:
    if not condition:
        raise AssertionError(message)


def assert_close(actual: Any, expected: Any, atol: float, message: str, rtol: float = 0.0) -> None:
    np.testing.assert_allclose(
        actual, expected, rtol, atol, equal_nan=False, err_msg=message, strict=False
    )
    assert_true(np.shape(actual) == np.shape(expected), f"{message} The shapes differ.")


@contextmanager
def convert_errors() -> Iterator[None]:
    """Report an invalid output that kexp's own validation detects as a failed check."""
    try:
        yield
    except (FitError, InputError) as error:
        raise AssertionError(str(error)) from error
