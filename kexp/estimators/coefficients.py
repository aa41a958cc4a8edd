"""The getters of `coef_` and `intercept_`, for estimators that are linear in explicit features."""

from typing import Any

import numpy as np

from kexp.core.arrays import Array
from kexp.estimators.base import Regressor
from kexp.estimators.multi_target import unstack_function
from kexp.features.polynomial import PolynomialFeatures


def get_coefficients(estimator: Regressor) -> Array:
    """The weights, for powers of the inputs as they were given."""
    return estimator._restore_target_shape(_expand_about_zero(estimator)[0]).T


def get_intercept(estimator: Regressor) -> Any:
    """The constant term."""
    return estimator._restore_target_shape(_expand_about_zero(estimator)[1][None])[0]


def _expand_about_zero(estimator: Regressor) -> tuple[Array, Array]:
    parts = [
        function.basis.expand_about_zero(function.weights, function.offset)
        if isinstance(function.basis, PolynomialFeatures)
        else (function.weights, function.offset)
        for function in unstack_function(estimator.function_)
    ]
    weights, offsets = zip(*parts, strict=True)
    return np.hstack(weights), np.hstack(offsets)
