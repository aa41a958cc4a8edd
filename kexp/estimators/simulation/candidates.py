"""The estimators that free-run validation compares."""

from itertools import product
from math import comb
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from kexp.core.arrays import Array
from kexp.core.constraints import is_auto
from kexp.estimators.centers import Nystrom
from kexp.estimators.kernel_ridge import KernelRidge
from kexp.estimators.least_squares import LeastSquares
from kexp.kernels import GaussianKernel, LinearKernel
from kexp.kernels.composite import CompositeKernel

MAX_EXACT_ROWS, CENTER_COUNT = 1500, 400
MAX_MONOMIALS, MIN_ROWS_PER_MONOMIAL = 700, 4
# Widths are relative to the root of the inputs' total variance. Each pair is a width and a ridge.
SCREENED_KERNELS = ((0.5, 1e-2), (2, 1e-2), (2, 1e-6))
ALL_KERNELS = tuple(product((0.25, 0.5, 1, 2, 4), (1e-7, 1e-5, 1e-3, 1e-2, 1e-1, 1.0)))
SCREENED_POLYNOMIALS = ((1, 1e-6), (3, 1e-2))  # each pair is a degree and a ridge
ALL_POLYNOMIALS = tuple(product((1, 2, 3), (1e-6, 1e-2, 1.0)))
# The linear term has the larger prior variance, so that it explains what it can and extrapolates.
LINEAR_VARIANCE = 10.0
# A good simulator is usually smoother than the best one-step model.
FACTORS = {"sigma": (0.5, 1, 2, 4), "ridge": (0.01, 0.1, 1, 10, 100, 1000)}


class Candidate(NamedTuple):
    estimator: Any
    chosen: dict[str, Any]  # the settings to record if it is selected


def list_auto_candidates(X: Array, seed: int, is_screening: bool) -> list[Candidate]:
    """Return the polynomials and the Gaussian plus linear kernels that `model=auto` compares."""
    row_count, input_count = X.shape
    variance = float(X.var(axis=0).sum()) or 1.0
    candidates = []
    max_monomials = min(MAX_MONOMIALS, row_count / MIN_ROWS_PER_MONOMIAL)
    for degree, ridge in SCREENED_POLYNOMIALS if is_screening else ALL_POLYNOMIALS:
        if degree == 1 or comb(input_count + degree, degree) <= max_monomials:
            ridge *= variance / input_count
            name = "linear" if degree == 1 else "polynomial"
            estimator: Any = LeastSquares(degree=degree, ridge=ridge, random_state=seed)
            candidates.append(
                Candidate(estimator, {"kernel": name, "degree": degree, "ridge": ridge})
            )
    for width, ridge in SCREENED_KERNELS if is_screening else ALL_KERNELS:
        sigma = width * variance**0.5
        kernel: Any = CompositeKernel(
            [[GaussianKernel(sigma)], [LinearKernel()]], [1.0, LINEAR_VARIANCE / variance]
        )
        estimator = (
            KernelRidge() if row_count <= MAX_EXACT_ROWS else Nystrom(n_centers=CENTER_COUNT)
        )
        estimator.set_params(kernel=kernel, ridge=ridge, random_state=seed)
        candidates.append(
            Candidate(estimator, {"kernel": "gaussian+linear", "sigma": sigma, "ridge": ridge})
        )
    return candidates


def list_variants(fitted: Any) -> list[Candidate]:
    """Return copies with multiples of the `auto` width and ridge that one-step errors selected."""
    params, chosen = fitted.get_params(), getattr(fitted, "chosen_", {})
    grids = {}
    for name, factors in FACTORS.items():
        if name not in chosen or not is_auto(params.get(name)):
            continue
        if (grid := params.get(f"{name}_grid")) is not None:
            grids[name] = np.ravel(grid).tolist()
            continue
        value = chosen[name]
        if getattr(fitted, "_members", None):  # the targets' values have one geometric mean
            value = np.exp(np.mean([np.log(part).mean() for part in value]))
        grids[name] = [np.multiply(value, factor).tolist() for factor in factors]
    settings = [dict(zip(grids, values, strict=True)) for values in product(*grids.values())]
    return [Candidate(clone(fitted).set_params(**values), values) for values in settings if values]
