"""Converts the arguments of `fit` and `predict` to checked float64 arrays."""

from typing import Any, TypeGuard

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.utils import assert_all_finite, check_array, check_consistent_length
from sklearn.utils.validation import validate_data

from kexp.core.arrays import Array
from kexp.core.errors import InputError
from kexp.core.memory import check_memory
from kexp.core.statistics import is_finite

INPUT_OPTIONS = {"dtype": np.float64, "accept_sparse": ("csr", "csc", "coo")}
TARGET_OPTIONS = {"dtype": np.float64, "ensure_2d": False, "ensure_all_finite": "allow-nan"}
DENSE_COPY_COUNT = 2  # the array, and a solver's centered or scaled copy


def _is_valid_array(values: Any, *ranks: int) -> TypeGuard[Array]:
    """scikit-learn's checks would return such an array unchanged, but outlast a small fit."""
    is_plain = type(values) is np.ndarray and values.dtype == np.float64 and values.ndim in ranks
    if not is_plain or values.size == 0:
        return False
    return get_config()["assume_finite"] or is_finite(values)


def convert_to_dense(X: Any) -> Array:
    if not issparse(X):
        return X
    row_count, column_count = X.shape
    check_memory(
        DENSE_COPY_COUNT * 8 * row_count * column_count,
        f"Converting sparse X of {row_count:,} × {column_count:,} to a dense array",
        "Pass fewer rows at a time, or reduce the columns, as TruncatedSVD does.",
    )
    return X.toarray(order="C")


def validate_inputs(estimator: BaseEstimator, X: ArrayLike) -> Array:
    has_names = hasattr(estimator, "feature_names_in_")
    if not has_names and _is_valid_array(X, 2) and X.shape[1] == estimator.n_features_in_:
        return X
    return convert_to_dense(validate_data(estimator, X, reset=False, **INPUT_OPTIONS))


def validate_training_arrays(
    estimator: BaseEstimator, X: ArrayLike, y: ArrayLike, reset: bool, allow_missing: bool
) -> tuple[Array, Array]:
    """With `allow_missing`, a row may have NaN for some of several targets."""
    if reset and _is_valid_array(X, 2) and _is_valid_array(y, 1, 2) and len(X) == len(y):
        estimator.n_features_in_ = X.shape[1]
        vars(estimator).pop("feature_names_in_", None)
        return X, y
    inputs, targets = validate_data(
        estimator, X, y, reset=reset, validate_separately=(INPUT_OPTIONS, TARGET_OPTIONS)
    )
    check_consistent_length(inputs, targets)
    if targets.size == len(targets) or not allow_missing:
        assert_all_finite(targets, input_name="y")
    elif reset and (empty := np.flatnonzero(np.isnan(targets).all(axis=0))).size:
        raise InputError(f"Target {empty[0]} is missing in every training row.")
    return convert_to_dense(inputs), targets


def validate_sample_weight(sample_weight: ArrayLike, row_count: int) -> Array:
    if np.isscalar(sample_weight):
        sample_weight = np.full(row_count, sample_weight)
    weights = check_array(sample_weight, ensure_2d=False, dtype=np.float64)
    if weights.shape != (row_count,):
        raise InputError(f"sample_weight has shape {weights.shape} for {row_count} rows.")
    if weights.min() < 0 or weights.max() == 0:
        raise InputError("Sample weights must not be negative, and not all zero.")
    return weights


def encode_groups(groups: ArrayLike, row_count: int) -> Array:
    """Return an integer code for each row's group label."""
    labels = np.asarray(groups)
    if labels.shape != (row_count,):
        raise InputError(f"groups has shape {labels.shape} for {row_count} rows.")
    return np.unique(labels.astype(str) if labels.dtype == object else labels, return_inverse=True)[
        1
    ]
