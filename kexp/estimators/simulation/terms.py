"""Converts a fitted model to the flat arrays that the compiled free run evaluates."""

from dataclasses import dataclass, replace
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from kexp.core.arrays import Array
from kexp.core.function import FittedFunction
from kexp.estimators.base import Regressor
from kexp.estimators.differencing import DifferenceRegressor
from kexp.estimators.multi_target import StackedBasis
from kexp.estimators.simulation.average import AverageRegressor
from kexp.features.kernel_basis import KernelBasis
from kexp.features.polynomial import PolynomialFeatures
from kexp.features.random_fourier import RandomFourierFeatures
from kexp.kernels import GaussianKernel, Kernel, LinearKernel, PolynomialKernel
from kexp.kernels.composite import CompositeKernel

CONSTANT, GAUSSIAN, POWER, FOURIER, MONOMIAL = range(5)


class UnsupportedBasisError(Exception):
    """The compiled loop cannot evaluate this model."""


@dataclass(frozen=True)
class Term:
    """A weighted sum of units, each a function of z = (x − origin)/scale and of its own vector."""

    kind: int
    vectors: Array  # (units, inputs)
    weights: Array  # (units, targets)
    origin: Any = 0.0
    scale: Any = 1.0
    degree: int = 1


def flatten_model(model: Any) -> tuple[Array, ...] | None:
    """Return the model's arguments of `compiled.run_loop`, or None if it has no such form."""
    differencer = None
    if isinstance(model, DifferenceRegressor):
        model, differencer = model.estimator_, model.differencer
    members = model.estimators_ if isinstance(model, AverageRegressor) else [model]
    # A subclass from another package may override `predict`.
    if not all(isinstance(m, Regressor) and m.__module__.startswith("kexp.") for m in members):
        return None
    input_count = model.n_features_in_
    try:
        terms = [
            replace(term, weights=term.weights / len(members))
            for member in members
            for term in _convert_function(member.function_, input_count)
        ]
    except UnsupportedBasisError:
        return None
    # Differencing is affine, so its values at 0 and at the unit vectors determine it.
    affine = np.empty((0, input_count + 1))
    if differencer is not None:
        points = np.eye(input_count + 1, input_count)
        base_values = differencer.get_base_values(points, (len(points), -1))
        affine = np.hstack([differencer.transform(points), base_values]).T.copy()
        affine[:, :-1] -= affine[:, -1:]
    stops = np.cumsum([len(term.weights) for term in terms])
    arrays = (
        affine,
        np.array([(t.kind, t.degree, stop) for t, stop in zip(terms, stops, strict=True)]),
        np.array([np.broadcast_to(term.origin, input_count) for term in terms], dtype=float),
        np.array([np.broadcast_to(term.scale, input_count) for term in terms], dtype=float),
        np.vstack([term.vectors for term in terms]).T,
        np.vstack([term.weights for term in terms]).T,
    )
    return tuple(np.ascontiguousarray(array) for array in arrays)


def _convert_function(function: FittedFunction, input_count: int) -> list[Term]:
    basis, weights = function.basis, function.weights
    terms = [Term(CONSTANT, np.zeros((1, input_count)), np.reshape(function.offset, (1, -1)))]
    if isinstance(basis, StackedBasis):
        stops = np.cumsum([part.weights.shape[1] for part in basis.functions])
        for part, mixing in zip(basis.functions, np.split(weights, stops[:-1]), strict=True):
            part_terms = _convert_function(part, input_count)
            terms += [replace(term, weights=term.weights @ mixing) for term in part_terms]
    elif isinstance(basis, KernelBasis):
        terms += _convert_kernel(basis.kernel, basis.centers, weights)
    elif isinstance(basis, RandomFourierFeatures):
        scaled_weights = weights / basis.frequencies.shape[1] ** 0.5
        terms.append(Term(FOURIER, np.tile(basis.frequencies, 2).T, scaled_weights, basis.origin))
    elif isinstance(basis, PolynomialFeatures) and basis.degree == 1:
        terms += _build_linear_terms(weights, basis.origin)
    elif isinstance(basis, PolynomialFeatures) and input_count > 1:
        terms.append(Term(MONOMIAL, _index_monomials(basis), weights, basis.origin))
    else:
        raise UnsupportedBasisError
    return terms


def _convert_kernel(kernel: Kernel, centers: Array, weights: Array) -> list[Term]:
    if type(kernel) is GaussianKernel:
        return [Term(GAUSSIAN, kernel.scale_inputs(centers), weights, kernel.origin, kernel.sigma)]
    if type(kernel) is PolynomialKernel:
        return [Term(POWER, centers / kernel.sigma, weights, 0.0, kernel.sigma, kernel.degree)]
    if type(kernel) is LinearKernel:
        return _build_linear_terms(kernel.embed_inputs(centers).T @ weights, kernel.origin)
    if type(kernel) is CompositeKernel and all(len(factors) == 1 for factors in kernel.terms):
        return [
            term
            for (part,), weight in zip(kernel.terms, kernel.weights, strict=True)
            for term in _convert_kernel(part, centers, weight * weights)
        ]
    raise UnsupportedBasisError


def _build_linear_terms(coefficients: Array, origin: Any) -> list[Term]:
    """The monomials of degree 1 are the first units of a `MONOMIAL` term, and need no indices."""
    return [Term(MONOMIAL, np.zeros((len(coefficients),) * 2), coefficients, origin)]


def _index_monomials(basis: PolynomialFeatures) -> Array:
    """Each unit is an input (column 0) times an earlier unit (column 1)."""
    input_count = len(basis.origin)
    monomials = [
        factors
        for degree in range(1, basis.degree + 1)
        for factors in combinations_with_replacement(range(input_count), degree)
    ]
    indices = {factors: index for index, factors in enumerate(monomials)}
    vectors = np.zeros((len(monomials), input_count))
    vectors[:, :2] = [(factors[0], indices.get(factors[1:], 0)) for factors in monomials]
    return vectors
