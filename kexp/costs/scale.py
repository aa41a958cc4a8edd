"""Robust estimates of the scale of targets and residuals."""

import numpy as np

from kexp.core.arrays import Array
from kexp.core.grouping import group_equal_rows

MAD_TO_STD = 1.4826
MIN_CLASS_STD = 0.1  # as a fraction of the difference between two class codes


def has_class_codes(targets: Array) -> bool:
    """Return whether every target takes at most two values."""
    return bool(((targets == targets.min(axis=0)) | (targets == targets.max(axis=0))).all())


def split_classes(targets: Array) -> list[Array]:
    """Return the row indices of each class, or of all rows if the targets are not class codes."""
    if has_class_codes(targets):
        first_indices, groups = group_equal_rows(targets)
        return [np.flatnonzero(groups == k) for k in range(len(first_indices))]
    return [np.arange(len(targets))]


def compute_robust_std(values: Array) -> Array:
    """Return each column's scaled MAD, or its standard deviation if most values are equal."""
    std = MAD_TO_STD * np.median(np.abs(values - np.median(values, axis=0)), axis=0)
    std = np.where(std > 0, std, values.std(axis=0))
    return np.where(std > 0, std, 1.0)


def estimate_noise_std(targets: Array, predictions: Array, min_relative_std: float) -> Array:
    """Use the class with the largest errors, since a pooled median would reject a small class."""
    errors = np.abs(targets - predictions)
    median = np.max([np.median(errors[rows], axis=0) for rows in split_classes(targets)], axis=0)
    min_std = min_relative_std * compute_robust_std(targets)
    if has_class_codes(targets):
        min_std = np.maximum(min_std, MIN_CLASS_STD * np.ptp(targets, axis=0))
    return np.maximum(MAD_TO_STD * median, min_std)
