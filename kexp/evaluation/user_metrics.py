"""Metrics that a user defines, and names in `metrics.extra` as MODULE.FUNCTION."""

import json
import math
from collections.abc import Callable, Collection, Iterable
from numbers import Real
from typing import Any

import numpy as np

from kexp.core.errors import FitError, InputError
from kexp.core.targets import import_target

type MetricFunction = Callable[[np.ndarray, np.ndarray], Any]

_registered_functions: list[MetricFunction] = []


def register_metric[F: MetricFunction](function: F) -> F:
    """Allow `metrics.extra=[MODULE.FUNCTION]` to call a function. Use it as a decorator.

    Parameters
    ----------
    function : callable
        `function(y_true, y_pred)` takes the test rows' targets or labels, and returns a number.
        None or NaN leaves the cell empty. The column has the function's name.

    Returns
    -------
    callable
        `function`, unchanged.

    References
    ----------
    Gneiting (2011). Making and evaluating point forecasts.

    Examples
    --------
    >>> import kexp
    >>> @kexp.register_metric
    ... def worst_error(y_true, y_pred):
    ...     return float(abs(y_true - y_pred).max())
    """
    if not callable(function):
        raise InputError(
            f"register_metric takes a function; got {function!r}. Write @kexp.register_metric, "
            "without arguments, above the function."
        )
    _registered_functions.append(function)
    return function


def is_import_path(name: Any) -> bool:
    return isinstance(name, str) and "." in name and all(map(str.isidentifier, name.split(".")))


def get_column_name(path: str) -> str:
    return path.rpartition(".")[2]


def list_user_columns(extra_cells: Iterable[Any]) -> list[str]:
    """Return the user metrics' columns, given cells of the results column `metrics.extra`."""
    cells = dict.fromkeys(cell for cell in extra_cells if isinstance(cell, str))
    paths = (path for cell in cells for path in json.loads(cell) if is_import_path(path))
    return list(dict.fromkeys(map(get_column_name, paths)))


def find_metric(path: str) -> MetricFunction:
    """Return the registered function that `path` names, without calling it."""
    function = import_target(path)
    if not any(function is registered for registered in _registered_functions):
        raise InputError(
            f"metrics.extra names {path}, which is not a registered metric. "
            "Decorate the function with @kexp.register_metric."
        )
    return function


def validate_user_metrics(paths: Iterable[str], reserved_columns: Collection[str]) -> None:
    columns = set(reserved_columns)
    for path in dict.fromkeys(paths):
        find_metric(path)
        if (name := get_column_name(path)) in columns:
            raise InputError(
                f"metrics.extra names {path}, but the results already have a column {name!r}. "
                "Rename the function."
            )
        columns.add(name)


def compute_user_metric(path: str, y_true: np.ndarray, y_pred: np.ndarray) -> float | None:
    # Copies, because the function may modify its arguments.
    value = find_metric(path)(y_true.copy(), y_pred.copy())
    if isinstance(value, np.ndarray | np.generic) and value.size == 1:
        value = value.item()
    if value is None:
        return None
    if not isinstance(value, Real) or math.isinf(value):
        raise FitError(f"The metric {path} must return one finite number; got {value!r:.60}.")
    return None if math.isnan(value) else float(value)
