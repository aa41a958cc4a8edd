"""Generators that users define as a function of `sample_count` and `rng`."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from kexp.core.errors import InputError
from kexp.datasets.dataset import RawDataset, Samples, Settings
from kexp.datasets.generators.base import (
    GENERATOR_ATTRIBUTE,
    NOISE_DEFAULTS,
    Generator,
    Rng,
    add_noise,
    check_sample_memory,
    inject_outliers,
    make_input_columns,
)
from kexp.datasets.parameters import DATA_PARAMETERS

_DEFAULTS = {"n_train": 200, "n_test": 1000, "task": "auto"}
# The data keys that only a built-in generator reads. Loading reads all the others.
_REUSABLE_KEYS = {
    *("noise", "sampling", "n_features", "input_noise", "spacing", "function", "order", "balanced")
}


def register_generator[F: Callable[..., Any]](function: F) -> F:
    """Register a function as a data source, which a data file names as its `_target_`.

    kexp adds the keys `n_train`, `n_test`, `task`, `noise` (0 by default), `noise_kind` and
    `outlier_fraction`. A function with its own `noise` argument adds the noise itself.

    Parameters
    ----------
    function : callable
        ``function(sample_count, rng, **keys)`` returns the inputs X and the noise-free targets y,
        with `sample_count` rows. `rng` is a NumPy generator. Other arguments become data keys.

    Returns
    -------
    callable
        `function` itself.

    References
    ----------
    Morris, White and Crowther (2019). Using simulation studies to evaluate statistical methods.

    Examples
    --------
    >>> import kexp
    >>> @kexp.register_generator
    ... def make_saddle(sample_count, rng, curvature=1.0):
    ...     X = rng.uniform(-1, 1, (sample_count, 2))
    ...     return X, curvature * (X[:, 0] ** 2 - X[:, 1] ** 2)
    """
    parameters = [*inspect.signature(function).parameters.values()] if callable(function) else []
    positional = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    if len(positional) < 2:
        raise InputError(
            f"@register_generator expects a function of (sample_count, rng, ...); got {function!r}."
        )
    arguments = {
        p.name: p.default for p in parameters[2:] if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
    }
    for name in sorted(arguments.keys() & DATA_PARAMETERS.keys() - _REUSABLE_KEYS):
        raise InputError(
            f"The argument {name!r} of {function.__name__} conflicts with the key data.{name}. "
            "Rename the argument."
        )
    defaults = _DEFAULTS | ({} if "noise" in arguments else {"noise": 0, **NOISE_DEFAULTS})
    defaults |= {name: _encode_default(default) for name, default in arguments.items()}
    draw = partial(_draw_dataset, function, arguments)
    setattr(function, GENERATOR_ATTRIBUTE, Generator(draw, defaults, frozenset(arguments)))
    return function


def _encode_default(value: Any) -> Any:
    """Return None for a default that a config cannot express. It then stays in the function."""
    if isinstance(value, list | tuple):
        items = [_encode_default(item) for item in value]
        return None if None in items else items
    return value if type(value) in (str, int, float, bool) else None


def _build_arguments(name: str, defaults: Settings, settings: Settings) -> Settings:
    arguments = {}
    for key, default in defaults.items():
        value = settings[key]
        if value is None and default is inspect.Parameter.empty:
            raise InputError(f"The argument {key!r} of {name} has no default. Set data.{key}.")
        # A config stores 1.0 as 1, and a tuple as a list.
        if value != _encode_default(default):
            arguments[key] = float(value) if (type(default), type(value)) == (float, int) else value
    return arguments


def _draw_dataset(
    function: Callable[..., Any],
    argument_defaults: Settings,
    settings: Settings,
    train_rng: Rng,
    test_rng: Rng,
) -> RawDataset:
    name = settings["source"]
    arguments = _build_arguments(name, argument_defaults, settings)
    check_sample_memory(settings, 1)
    (X, y), (X_test, y_test) = (
        _validate_output(name, function(settings[key], rng, **arguments), settings[key])
        for key, rng in (("n_train", train_rng), ("n_test", test_rng))
    )
    if (X.shape[1:], y.shape[1:]) != (X_test.shape[1:], y_test.shape[1:]):
        raise InputError(f"{name} returned different column counts for the training and test rows.")
    task = _select_task(name, settings["task"], np.concatenate([y, y_test]))
    train, test = Samples(X, y), Samples(X_test, y_test)
    if "noise" not in argument_defaults and task == "regression":
        train = _corrupt_targets(train, settings, train_rng)
        test = _corrupt_targets(test, settings | {"outlier_fraction": 0}, test_rng)
    elif task == "regression":
        train, test = Samples(X, y.astype(float)), Samples(X_test, y_test.astype(float))
    elif "noise" not in argument_defaults and (settings["noise"] or settings["outlier_fraction"]):
        raise InputError(
            f"data.noise and data.outlier_fraction do not apply to the class labels of {name}. "
            "Remove them, or set data.task=regression."
        )
    target_names = ["y"] if y.ndim == 1 else [f"y{j + 1}" for j in range(y.shape[1])]
    return RawDataset(train, test, make_input_columns(X.shape[1]), target_names, task)


def _validate_output(name: str, output: Any, row_count: int) -> tuple[np.ndarray, np.ndarray]:
    try:
        inputs, targets = output if isinstance(output, tuple | list) else ()
        X, y = np.array(inputs, float), np.array(np.asarray(targets).tolist())
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must return a pair (X, y), with numeric X: {error}.") from None
    if not all(a.ndim in (1, 2) and len(a) == row_count and a.size for a in (X, y)):
        raise InputError(
            f"{name} returned X of shape {X.shape} and y of shape {y.shape}; "
            f"expected {row_count} rows (sample_count) in each."
        )
    if y.dtype.kind not in "biufU" or not all(
        a.dtype.kind != "f" or np.isfinite(a).all() for a in (X, y)
    ):
        raise InputError(f"{name} returned a value that is not a finite real number or a label.")
    return X.reshape(row_count, -1), y.ravel() if y.size == row_count else y


def _select_task(name: str, task: str, y: np.ndarray) -> str:
    is_text = y.dtype.kind == "U"
    if task == "auto":
        is_binary = y.ndim == 1 and len(np.unique(y)) == 2
        task = "classification" if is_text or is_binary else "regression"
    if (task == "regression" and is_text) or (task == "classification" and y.ndim > 1):
        raise InputError(
            f"{name} returned targets of type {y.dtype} with {y.ndim} dimensions, which do not "
            f"suit {task}. Return numbers for regression, or one label per row for classification."
        )
    return task


def _corrupt_targets(samples: Samples, settings: Settings, rng: Rng) -> Samples:
    """Add noise and outliers to each target."""
    y = samples.y.astype(float)
    columns = [
        inject_outliers(Samples(samples.X, add_noise(values, settings, rng)), settings, rng)
        for values in y.reshape(len(y), -1).T
    ]
    noisy = np.column_stack([column.y for column in columns]).reshape(y.shape)
    return Samples(samples.X, noisy, y, columns[0].is_corrupted if y.ndim == 1 else None)
