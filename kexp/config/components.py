"""Checks the `_target_` of a kernel or cost against its protocol, without calling it."""

import inspect
import sys
from collections.abc import Callable, Mapping
from functools import partial, update_wrapper
from typing import Any

lazy from sklearn.gaussian_process import kernels as sklearn_kernels

import kexp
from kexp.core.errors import InputError

# They have functions of two arguments with side effects, such as numpy.savetxt, and no kernels.
_EXCLUDED_PACKAGES = {"numpy", "pandas", "scipy", *sys.stdlib_module_names}


def is_kernel_function(definition: Any) -> bool:
    """Accept a function of two positional arguments from outside _EXCLUDED_PACKAGES."""
    if not inspect.isfunction(inspect.unwrap(definition)):
        return False
    parameters = inspect.signature(definition).parameters.values()
    positional = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    package = definition.__module__.partition(".")[0]
    return len(positional) >= 2 and package not in _EXCLUDED_PACKAGES


def validate_component(key: str, target: str, definition: Any) -> None:
    """Raise `InputError` if `definition` cannot be the value of the parameter `key`."""
    is_class = isinstance(definition, type)
    if key == "cost" and not (is_class and issubclass(definition, kexp.Cost)):
        raise InputError(f"The _target_ of cost must be a subclass of kexp.Cost; got {target}.")
    if key != "kernel" and is_kernel_function(definition):
        raise InputError(
            f"_target_ must name a scikit-learn estimator class; {target} is a function, which is "
            "valid only as a kernel."
        )
    if key != "kernel" or is_kernel_function(definition):
        return
    if not (is_class and issubclass(definition, (kexp.Kernel, sklearn_kernels.Kernel))):
        raise InputError(
            "The _target_ of kernel must be a subclass of kexp.Kernel, a scikit-learn "
            f"Gaussian-process kernel or a function k(X, Y); got {target}."
        )


def bind_function(function: Callable[..., Any], arguments: Mapping[str, Any]) -> Any:
    """Return k(X, Y) with the other `arguments` bound. Raise `TypeError` if they do not match."""
    inspect.signature(function).bind(None, None, **arguments)
    return update_wrapper(partial(function, **arguments), function) if arguments else function
