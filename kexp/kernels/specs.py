"""Resolves a value of `kernel` to a specification, which constructs kernels from settings."""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
lazy from sklearn.gaussian_process import kernels as sklearn_kernels

from kexp.core.arrays import Array
from kexp.core.constraints import is_auto
from kexp.core.errors import InputError
from kexp.core.statistics import subsample_rows
from kexp.kernels.adapters import CallableKernel, SklearnKernel
from kexp.kernels.base import KERNELS, Kernel
from kexp.kernels.composite import CompositeKernel
from kexp.kernels.radial import RadialKernel

type Settings = Mapping[str, Any]

OBJECT_PREFIX = "kernel."  # separates an object's hyperparameters from the estimator's parameters
PERIOD_NAMES = ("period", "periodicity")
SIGMA_MARGIN = 16.0  # the bounds of sigma exceed its initial search interval by this factor
MAX_WEIGHT_RATIO = 1e8
VALIDATED_ROWS, VALIDATION_TOLERANCE = 40, 1e-4  # the tolerance allows float32 arithmetic


@dataclass(frozen=True)
class Hyperparameter:
    """A positive value to tune: a number, or an array with one per input."""

    initial: Any
    low: Any
    high: Any
    scan_values: tuple[Any, ...] = ()  # compared with `initial` before the local optimization
    is_period: bool = False

    @classmethod
    def from_bounds(cls, name: str, initial: Any, low: Any, high: Any) -> Hyperparameter:
        """Scan about every factor of 4. A period's values come from a periodogram instead."""
        count = int(np.clip(np.max(np.log2(high / low)) / 2, 3, 12))
        values = tuple(np.geomspace(low, high, 2 * count + 1)[1::2])
        return cls(np.clip(initial, low, high), low, high, values, name.endswith(PERIOD_NAMES))


class KernelSpec(ABC):
    """The kernels that one value of `kernel` allows. The defaults describe a fixed kernel."""

    name: str
    # These describe the kernel in terms of the estimator's `sigma`, so an object has neither.
    is_radial = has_gradient = False
    has_gaussian_profile = False
    # The estimator searches sigma=auto as a distance. Otherwise it is one of the hyperparameters.
    searches_bandwidth = False
    has_hyperparameters = False  # other than a sigma that the estimator searches

    @abstractmethod
    def from_settings(self, settings: Settings) -> Kernel:
        """Construct from the estimator's parameters and the values of the hyperparameters."""

    def list_hyperparameters(
        self, X: Array, settings: Settings, fit_intercept: bool
    ) -> dict[str, Hyperparameter]:
        """Return the values to tune, given a sample of the inputs."""
        return {}

    def validate_values(self, X: Array) -> None:
        """Raise `InputError` if the kernel is not symmetric and positive semidefinite on X."""
        return

    def uses_parameter(self, name: str) -> bool:
        return False

    def has_bandwidth(self) -> bool:
        return self.uses_parameter("sigma")

    def has_spectrum(self) -> bool:
        return False


class NamedSpec(KernelSpec):
    """A registered class. Every entry of its `compute_search_ranges` is tuned."""

    def __init__(self, name: str) -> None:
        self.name, self.kernel_class = name, KERNELS[name]
        kernel_class = self.kernel_class
        self.is_radial = kernel_class.is_radial
        self.has_gaussian_profile = kernel_class.has_gaussian_profile
        self.has_gradient = issubclass(kernel_class, RadialKernel) and kernel_class.has_gradient()
        has_period = any(map(kernel_class.uses_parameter, PERIOD_NAMES))
        self.searches_bandwidth = kernel_class.has_bandwidth() and not has_period
        self.has_hyperparameters = kernel_class.has_shape_parameters() or (
            has_period and kernel_class.has_bandwidth()
        )

    def from_settings(self, settings: Settings) -> Kernel:
        return self.kernel_class.from_settings(settings)

    def list_hyperparameters(
        self, X: Array, settings: Settings, fit_intercept: bool
    ) -> dict[str, Hyperparameter]:
        hyperparameters = {}
        for name, limits in self.kernel_class.compute_search_ranges(X).items():
            if not is_auto(settings.get(name, "auto")):
                continue
            low, high = (limits.reference * 2.0**k for k in (limits.min_octave, limits.max_octave))
            entry = Hyperparameter.from_bounds(name, limits.reference, low, high)
            is_distance = name == "sigma" and self.searches_bandwidth
            if is_distance and name not in self.kernel_class.search_ranges:
                entry = replace(entry, low=low / SIGMA_MARGIN, high=high * SIGMA_MARGIN)
            hyperparameters[name] = entry
        return hyperparameters

    def uses_parameter(self, name: str) -> bool:
        return self.kernel_class.uses_parameter(name)

    def has_spectrum(self) -> bool:
        return self.kernel_class.has_spectrum()


class CompositeSpec(KernelSpec):
    """A sum of products of names. Its hyperparameters are NAME.PARAMETER and NAME.weight."""

    has_hyperparameters = True

    def __init__(self, expression: str) -> None:
        self.name = expression
        self._terms: list[dict[str, NamedSpec]] = []  # each product's factors, by key prefix
        counts: Counter[str] = Counter()
        for term in expression.split("+"):
            self._terms.append(factors := {})
            for name in map(str.strip, term.split("*")):
                if not name:
                    raise InputError(f"The kernel {expression!r} lacks a name beside a + or *.")
                counts[name] += 1
                suffix = f"_{counts[name]}" if counts[name] > 1 else ""
                factors[f"{name}{suffix}."] = NamedSpec(name)

    def from_settings(self, settings: Settings) -> CompositeKernel:
        shared = {key: value for key, value in settings.items() if not is_auto(value)}
        terms = [
            [spec.from_settings(shared | _select_prefixed(settings, p)) for p, spec in term.items()]
            for term in self._terms
        ]
        return CompositeKernel(terms, [settings.get(key, 1.0) for key in self._list_weight_keys()])

    def list_hyperparameters(
        self, X: Array, settings: Settings, fit_intercept: bool
    ) -> dict[str, Hyperparameter]:
        hyperparameters = {
            prefix + name: entry
            for term in self._terms
            for prefix, spec in term.items()
            for name, entry in spec.list_hyperparameters(X, settings, fit_intercept).items()
        }
        initial = {key: entry.initial for key, entry in hyperparameters.items()}
        kernel = self.from_settings({**settings, **initial}).adapt_to_inputs(X, fit_intercept)
        variances = [
            float(np.mean(math.prod(factor.compute_diagonal(X) for factor in factors))) or 1.0
            for factors in kernel.terms
        ]
        # The first term has weight 1, since only the weights' ratios to the ridge matter.
        for key, variance in zip(self._list_weight_keys()[1:], variances[1:], strict=True):
            weight = variances[0] / variance
            low, high = weight / MAX_WEIGHT_RATIO, weight * MAX_WEIGHT_RATIO
            hyperparameters[key] = Hyperparameter(weight, low, high, (weight / 100, weight * 100))
        return hyperparameters

    def uses_parameter(self, name: str) -> bool:
        return any(spec.uses_parameter(name) for term in self._terms for spec in term.values())

    def _list_weight_keys(self) -> list[str]:
        return [f"{next(iter(term))}weight" for term in self._terms]


class ObjectSpec(KernelSpec):
    """A `Kernel` instance. Only the fields in its `search_ranges` are tuned."""

    def __init__(self, kernel: Kernel, name: str) -> None:
        self.name, self._kernel = name, kernel
        self.has_gaussian_profile = kernel.has_gaussian_profile
        self.has_hyperparameters = bool(kernel.search_ranges)
        kernel.validate_search_ranges()

    def from_settings(self, settings: Settings) -> Kernel:
        kernel: Any = self._kernel
        values = _select_prefixed(settings, OBJECT_PREFIX)
        return replace(kernel, **values) if values else kernel

    def list_hyperparameters(
        self, X: Array, settings: Settings, fit_intercept: bool
    ) -> dict[str, Hyperparameter]:
        return {
            OBJECT_PREFIX + name: Hyperparameter.from_bounds(name, getattr(self._kernel, name), *b)
            for name, b in self._kernel.search_ranges.items()
        }

    def validate_values(self, X: Array) -> None:
        _validate_kernel_matrix(self._kernel, X)

    def has_spectrum(self) -> bool:
        return self._kernel.has_spectrum()


class SklearnSpec(KernelSpec):
    """A scikit-learn kernel. Hyperparameters whose bounds are not "fixed" are tuned."""

    def __init__(self, kernel: Any) -> None:
        self.name, self._kernel = str(kernel), kernel
        self._free = [entry for entry in kernel.hyperparameters if not entry.fixed]
        self.has_hyperparameters = bool(self._free)

    def from_settings(self, settings: Settings) -> Kernel:
        values = _select_prefixed(settings, OBJECT_PREFIX)
        return SklearnKernel(deepcopy(self._kernel).set_params(**values))

    def list_hyperparameters(
        self, X: Array, settings: Settings, fit_intercept: bool
    ) -> dict[str, Hyperparameter]:
        hyperparameters, values = {}, self._kernel.get_params()
        for entry in self._free:
            low, high = np.clip(entry.bounds, 1e-30, 1e30).T.squeeze()
            initial = np.squeeze(values[entry.name]).astype(float)
            hyperparameters[OBJECT_PREFIX + entry.name] = Hyperparameter.from_bounds(
                entry.name, initial, low, high
            )
        return hyperparameters

    def validate_values(self, X: Array) -> None:
        _validate_kernel_matrix(kernel := SklearnKernel(self._kernel), X)
        kernel.compute_noise_variance(X)  # raises unless it is constant


def _validate_kernel_matrix(kernel: Kernel, X: Array) -> None:
    """Solvers would raise the ridge until an invalid matrix factors, and fit a useless model."""
    points = kernel.embed_inputs(subsample_rows(X, VALIDATED_ROWS))
    matrix = kernel.compute_tile(points, points)
    tolerance = VALIDATION_TOLERANCE * np.abs(matrix).max()
    if (difference := np.abs(matrix - matrix.T).max()) > tolerance:
        raise InputError(
            f"{kernel.label} is not symmetric: k(x, y) and k(y, x) differ by {difference:.3g}."
        )
    if (eigenvalue := np.linalg.eigvalsh(matrix)[0]) < -tolerance * len(matrix):
        raise InputError(
            f"{kernel.label} is not positive semidefinite: its matrix on {len(matrix)} training "
            f"rows has the eigenvalue {eigenvalue:.3g}."
        )


def _select_prefixed(settings: Settings, prefix: str) -> dict[str, Any]:
    return {key.removeprefix(prefix): v for key, v in settings.items() if key.startswith(prefix)}


def resolve_kernel(value: Any) -> KernelSpec:
    """Accept a name, a sum or product of names, a `Kernel`, a scikit-learn kernel or a callable."""
    if isinstance(value, str):
        is_composite = value not in KERNELS and ("+" in value or "*" in value)
        return CompositeSpec(value) if is_composite else NamedSpec(value)
    if isinstance(value, Kernel):
        return ObjectSpec(value, type(value).__name__)
    if isinstance(value, type):
        raise InputError(f"model.kernel is the class {value.__name__}. Pass an instance of it.")
    if not callable(value):
        raise InputError(
            f"model.kernel must be a name, a kernel object or a callable k(X, Y); got {value!r}."
        )
    # The attribute is tested first, so that a plain function does not import the module.
    if hasattr(value, "hyperparameters") and isinstance(value, sklearn_kernels.Kernel):
        return SklearnSpec(value)
    return ObjectSpec(CallableKernel(value), getattr(value, "__name__", type(value).__name__))


def create_kernel(value: Any, /, **settings: Any) -> Kernel:
    """Construct the kernel that `value` specifies, from the `settings` that it uses."""
    return resolve_kernel(value).from_settings(settings)
