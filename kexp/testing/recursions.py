"""The contract of an online filter's recursion."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone

from kexp.core.arrays import Array
from kexp.core.constraints import is_auto
from kexp.core.training_set import TrainingSet
from kexp.filters import Recursion
from kexp.testing.assertions import assert_close, assert_true, convert_errors

type RecursionFactory = Callable[[], Recursion]

RTOL = 1e-7


def check_recursion(
    recursion: Any, X: ArrayLike | None = None, y: ArrayLike | None = None, seed: int = 0
) -> None:
    """Check a recursion's errors, its independence of the block size, and its saved state.

    Parameters
    ----------
    recursion : filter or callable
        A filter or its class, such as one from `define_filter`, or else a function without
        arguments that returns a new `Recursion`.
    X : array-like of shape (n_samples, n_features), optional
        At least 10 rows. The default is 120 Gaussian rows of 2 inputs.
    y : array-like of shape (n_samples,) or (n_samples, n_targets), optional
        The targets. The default is one smooth function of X.
    seed : int, default=0
        Selects the rows at which the updates are split.
    """
    X = np.random.default_rng(0).normal(size=(120, 2)) if X is None else np.array(X, float)
    y = np.sin(X.sum(axis=1)) if y is None else y
    targets = np.array(y, float).reshape(len(X), -1)
    with convert_errors():
        _check_updates(_create_factory(recursion, X, targets), X, targets, seed)


def _create_factory(recursion: Any, X: Array, y: Array) -> RecursionFactory:
    """A filter's `auto` parameters take the values that it selects for the first target."""
    if not hasattr(recursion, "family_class"):
        return recursion
    model = recursion() if isinstance(recursion, type) else clone(recursion)
    params = model.get_params()
    if any(map(is_auto, params.values())):
        chosen = model.fit(X, y[:, 0]).chosen_
        params |= {name: chosen[name] for name in params.keys() & chosen.keys()}
    family = model.family_class(params, TrainingSet(X, y), seed=0)
    return lambda: family.create_recursion(family.resolve_settings({}))


def _check_updates(create: RecursionFactory, X: Array, y: Array, seed: int) -> None:
    boundaries = np.sort(np.random.default_rng(seed).choice(np.arange(1, len(X) - 1), 5, False))
    whole, split = create(), create()
    name = type(whole).__name__
    errors = _update_rows(whole, X, y)
    spans = [slice(*pair) for pair in pairwise([0, *boundaries, len(X)])]
    split_errors = np.vstack([_update_rows(split, X[rows], y[rows]) for rows in spans])
    message = f"{name} depends on how the rows are split among calls of update."
    assert_close(split_errors, errors, 1e-9, message, RTOL)
    assert_close(split.predict(X), whole.predict(X), 1e-9, message, RTOL)

    row_count, original = int(boundaries[2]), create()
    _update_rows(original, X[:row_count], y[:row_count])
    function, state = original.build_function(), original.get_state()
    predictions = np.array(original.predict(X))
    if getattr(original, "returns_prediction_errors", True):
        message = f"{name}.update does not return y − predict(X) from before the update."
        assert_close(errors[row_count], (y - predictions)[row_count], 1e-9, message, RTOL)
    later_errors = _update_rows(original, X[row_count:], y[row_count:])
    assert_true(not np.allclose(original.predict(X), predictions), f"{name} does not learn.")
    message = f"{name}.build_function returns a function that later updates change."
    assert_close(function(X), predictions, 0, message)
    if not state:  # a recursion without state_names is copied whole
        return
    is_numeric = all(array.dtype.kind in "biuf" for array in state.values())
    assert_true(is_numeric, f"{name}.state_names lists an attribute that is not numeric.")
    restored = create()
    restored.set_state(state)
    message = f"{name}.state_names lacks an attribute that update changes."
    restored_errors = _update_rows(restored, X[row_count:], y[row_count:])
    assert_close(restored_errors, later_errors, 1e-12, message, RTOL)
    assert_close(restored.predict(X), original.predict(X), 1e-12, message, RTOL)


def _update_rows(recursion: Recursion, X: Array, y: Array) -> Array:
    name, blocks = f"{type(recursion).__name__}.update", []
    for start in range(0, len(X), recursion.block_rows):
        rows = slice(start, start + recursion.block_rows)
        errors = np.array(recursion.update(X[rows], y[rows]), float)
        message = f"{name} returned shape {errors.shape}; expected {y[rows].shape}."
        assert_true(errors.shape == y[rows].shape, message)
        assert_true(np.isfinite(errors).all(), f"{name} returned an error that is not finite.")
        blocks.append(errors)
    return np.vstack(blocks)
