"""A user's kernel or cost has no schema: it is stored as its registered name and its fields."""

import dataclasses
from functools import cached_property
from typing import Any

import numpy as np
lazy from sklearn.gaussian_process import kernels as sklearn_kernels

from kexp.core.errors import InputError
from kexp.core.registry import Registry
from kexp.costs import COSTS, Cost
from kexp.kernels import KERNELS, Kernel
from kexp.kernels.adapters import CallableKernel

# The only classes of scikit-learn that a file can name.
SKLEARN_PREFIX = "sklearn.gaussian_process.kernels."
SKLEARN_CLASS_NAMES = (
    *("ConstantKernel", "DotProduct", "ExpSineSquared", "Exponentiation", "Matern"),
    *("PairwiseKernel", "Product", "RBF", "RationalQuadratic", "Sum", "WhiteKernel"),
)
SKLEARN_NAMES = frozenset(SKLEARN_PREFIX + name for name in SKLEARN_CLASS_NAMES)


class UnsavableKernelError(InputError):
    """Loading the kernel would have to run code from the file, or would lose part of it."""


def _get_qualified_name(component_class: type) -> str:
    return f"{component_class.__module__}.{component_class.__qualname__}"


def _list_registered_names(registry: Registry[Any], component: object) -> list[str]:
    """Compare by name, since executing a notebook cell again registers a new class."""
    name = _get_qualified_name(type(component))
    return registry.list_names(lambda entry: _get_qualified_name(entry) == name)


def describe_kernel(kernel: Any) -> tuple[str, dict[str, Any]]:
    """Return the name and the parameters from which `restore_kernel` constructs `kernel`."""
    kernel_class = type(kernel)
    if (name := _get_qualified_name(kernel_class)) in SKLEARN_NAMES:
        return name, kernel.get_params(deep=False)
    if isinstance(kernel, CallableKernel) or not isinstance(kernel, Kernel):
        raise UnsavableKernelError(
            f"Cannot save the callable {getattr(kernel, '__name__', kernel_class.__name__)}, since "
            "a model file holds no code. Define it as a kexp.Kernel under @register_kernel."
        )
    if not (names := _list_registered_names(KERNELS, kernel)):
        raise UnsavableKernelError(
            f"Cannot save the kernel {kernel_class.__name__}, which is not registered. "
            "Decorate its class with @register_kernel."
        )
    fields: Any = dataclasses.fields(kernel) if dataclasses.is_dataclass(kernel) else ()
    parameters = {field.name: getattr(kernel, field.name) for field in fields if field.init}
    restored = kernel_class(**parameters)
    for attribute, value in vars(kernel).items():
        is_cache = isinstance(getattr(kernel_class, attribute, None), cached_property)
        if attribute in parameters or is_cache:
            continue
        if not np.array_equal(value, getattr(restored, attribute, np.nan)):
            raise UnsavableKernelError(
                f"Cannot save the kernel {names[0]!r}: its attribute {attribute!r} would be lost. "
                "Declare it as a dataclass field."
            )
    return names[0], parameters


def restore_kernel(name: str, parameters: dict[str, Any]) -> Any:
    if name in SKLEARN_NAMES:
        return getattr(sklearn_kernels, name.removeprefix(SKLEARN_PREFIX))(**parameters)
    if name not in KERNELS:
        raise InputError(
            f"The model uses the kernel {name!r}, which is not registered. "
            "Import the module that registers it, then load the model again."
        )
    try:
        return KERNELS[name](**parameters)
    except TypeError as error:
        raise InputError(
            f"The registered kernel {name!r} does not accept the stored parameters "
            f"{sorted(parameters)}: {error}. Restore its definition, or fit the model again."
        ) from None


def describe_cost(cost: Cost) -> tuple[str, dict[str, Any]]:
    """Return the arguments of `restore_cost`. Only dataclass fields can be restored."""
    names = _list_registered_names(COSTS, cost)
    if names and vars(cost).keys() <= cost.get_parameter_fields().keys():
        return names[0], cost.get_parameters()
    return _get_qualified_name(type(cost)), {}


def restore_cost(name: str, parameters: dict[str, Any]) -> Cost | str:
    """Predictions need no cost, so an unregistered one loads as its name, which `fit` refuses."""
    return COSTS[name](**parameters) if name in COSTS else name
