"""Every model parameter: its documentation, its valid values, and when it has an effect."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from kexp.core.constraints import (
    AUTO,
    BOOLEAN,
    NULL,
    NUMBER,
    STRING,
    Constraint,
    ParameterSpec,
    at_least,
    greater_than,
    integer_at_least,
    is_auto,
    list_of,
    one_of,
)
from kexp.core.errors import InputError
from kexp.core.registry import Registry
from kexp.costs import COSTS, Cost
from kexp.estimators.auto.recipes import RECIPES
from kexp.kernels import KERNELS, KernelSpec, resolve_kernel

# The parameters whose `auto` values are searched on the targets.
TUNED_PARAMETERS = (
    "step",
    "sigma",
    "ridge",
    "threshold",
    "width",
    "smoothing",
    "forgetting",
    "coherence",
    "error_scale",
)


def _is_range(pair: object) -> bool:
    return list_of(NUMBER).accepts(pair) and np.shape(pair) == (2,) and np.diff(pair)[0] > 0  # type: ignore


def _is_kernel_expression(text: str) -> bool:
    names = text.replace("*", "+").split("+")
    return text in KERNELS or all(name.strip() in KERNELS for name in names)


def _integer_between(maximum: int, minimum: int = 1) -> Constraint:
    return Constraint(
        f"a whole number from {minimum} to {maximum:,}",
        lambda value: integer_at_least(minimum).accepts(value) and value <= maximum,
    )


KERNEL = Constraint(
    f"one of {', '.join(KERNELS)}, a registered name, a sum or product such as periodic+linear, "
    "a kernel object, or a callable k(X, Y)",
    lambda value: _is_kernel_expression(value) if isinstance(value, str) else callable(value),
)
COST = Constraint(
    f"one of {', '.join(COSTS)}, a registered name, or a cost object",
    lambda value: value in COSTS or isinstance(value, Cost),
)
RANGE = Constraint("a pair [low, high]", _is_range)
PENALTY = Constraint(
    "a number above -1, up to 1e12", lambda value: greater_than(-1).accepts(value) and value <= 1e12
)
FRACTION = Constraint(
    "a number above 0 and at most 1", lambda value: greater_than(0).accepts(value) and value <= 1
)
SEED = integer_at_least(0) | Constraint(
    "null", lambda value: value is None or isinstance(value, np.random.RandomState)
)

PARAMETERS = {
    "kernel": ParameterSpec("The kernel.", KERNEL),
    "sigma": ParameterSpec(
        "The kernel's width, as in exp(−r²/2σ²): one number, or one per input.",
        AUTO | greater_than(0) | list_of(greater_than(0)),
    ),
    "ridge": ParameterSpec(
        "The weight of ‖w‖² against the sum of squared errors.", AUTO | at_least(0)
    ),
    "degree": ParameterSpec("The highest power of the inputs.", _integer_between(1000)),
    "cost": ParameterSpec("What the fit minimizes.", COST),
    "penalty": ParameterSpec("The weight of the consecutive-error or variance term.", PENALTY),
    "lag": ParameterSpec(
        "The distance between the rows whose errors the consecutive cost compares.",
        integer_at_least(),
    ),
    "fit_intercept": ParameterSpec("Whether to fit a constant term.", BOOLEAN),
    "solver": ParameterSpec(
        "The algorithm that solves for the model; all give the same model.", STRING
    ),
    "device": ParameterSpec(
        "Where to compute; cuda is an NVIDIA GPU, and auto takes only a benchmarked one.",
        one_of("auto", "cpu", "cuda"),
    ),
    "time_limit": ParameterSpec(
        "Seconds after which the search keeps its best candidate; the final fit still follows.",
        greater_than(0) | NULL,
    ),
    "per_input": ParameterSpec(
        "Whether sigma=auto learns a width for each input; auto lets validation decide.",
        AUTO | BOOLEAN,
    ),
    "sigma_grid": ParameterSpec(
        "The only widths that sigma=auto may choose.", NULL | list_of(greater_than(0))
    ),
    "ridge_grid": ParameterSpec(
        "The only ridges that ridge=auto may choose.", NULL | list_of(at_least(0))
    ),
    "validation": ParameterSpec(
        "How tuning and intervals hold rows out: auto is leave-one-out where it is exact and "
        "quick, and ordered predicts a series from its past.",
        one_of("auto", "folds", "ordered"),
    ),
    "effort": ParameterSpec(
        "How many members model=auto trains, and for how long.", one_of("fast", "default", "best")
    ),
    "members": ParameterSpec(
        "The members of the stack; auto follows from effort and the data.",
        AUTO | list_of(one_of(*RECIPES)),
    ),
    "random_state": ParameterSpec("The seed of the model's random choices.", SEED),
    "n_frequencies": ParameterSpec(
        "Random frequencies; there are twice as many features. auto doubles 500 while tuning a "
        "large table. A linear filter takes a number, or null for the plain inputs.",
        AUTO | integer_at_least(),
    ),
    "n_centers": ParameterSpec(
        "The number of centers, chosen among the training rows; auto grows with a large table.",
        AUTO | integer_at_least(),
    ),
    "levels": ParameterSpec("The quanta along each input.", _integer_between(10**9, minimum=2)),
    "width": ParameterSpec("A cell's width, in quanta.", AUTO | _integer_between(10**9)),
    "overlay": ParameterSpec(
        "Which shifted layers of cells to use; auto is full where that is affordable, else random.",
        one_of("auto", "diagonal", "full", "random"),
    ),
    "n_overlays": ParameterSpec("The number of random overlays.", integer_at_least()),
    "smoothing": ParameterSpec(
        "The weight of the pull of each active weight to d/m.", AUTO | at_least(0)
    ),
    "quantize": ParameterSpec("False makes the full overlay's kernel continuous.", BOOLEAN),
    "bounds": ParameterSpec(
        "The inputs' range, or one per input; null takes it from the training rows, which for "
        "a CMAC excludes far values.",
        NULL | RANGE | list_of(RANGE),
    ),
    "step": ParameterSpec("The size of a filter's update.", AUTO | greater_than(0)),
    "epochs": ParameterSpec("The passes over the training rows.", _integer_between(10**6)),
    "shuffle": ParameterSpec(
        "Whether each pass takes the rows in a new random order; auto does so for classes, and "
        "with step=auto for a table that is not a series.",
        AUTO | BOOLEAN,
    ),
    "standardize": ParameterSpec(
        "Whether a filter centers its targets and, if it is linear, standardizes its inputs; auto "
        "does so unless step, ridge or threshold is given.",
        AUTO | BOOLEAN,
    ),
    "epsilon": ParameterSpec(
        "What is added to ‖x‖², or to its kernel equivalent, before the step is divided by it.",
        AUTO | greater_than(0),
    ),
    "forgetting": ParameterSpec(
        "The factor by which earlier rows' weights fall at each update.", AUTO | FRACTION
    ),
    "max_centers": ParameterSpec(
        "The most centers that a filter keeps, which bounds its memory and its time per row.",
        NULL | integer_at_least(),
    ),
    "coherence": ParameterSpec(
        "A row becomes a center if no normalized kernel value with a center exceeds this.",
        AUTO | FRACTION,
    ),
    "projection_order": ParameterSpec(
        "The number of latest rows that each update corrects.", _integer_between(1000)
    ),
    "error_scale": ParameterSpec(
        "The width c of the correntropy weight exp(−e²/2c²), in the target's units.",
        AUTO | greater_than(0),
    ),
    "radius": ParameterSpec(
        "The distance within which a row shares a center: one number, or one per input.",
        AUTO | at_least(0) | list_of(greater_than(0)),
    ),
    "threshold": ParameterSpec(
        "The squared distance from the centers' span beyond which a row becomes a center.",
        AUTO | at_least(0),
    ),
}


def get_kernel_class(params: Mapping[str, Any]) -> KernelSpec:
    """Resolve the value of `kernel`. An estimator without that parameter is Gaussian."""
    return resolve_kernel(params.get("kernel", "gaussian"))


def check_spectrum(kernel: Any, alternative_model: str) -> None:
    if not (spec := resolve_kernel(kernel)).has_spectrum():
        names = KERNELS.list_names(lambda kernel_class: kernel_class.has_spectrum())
        raise InputError(
            f"The {spec.name} kernel has no spectrum to draw frequencies from. Use "
            f"model={alternative_model}, or one of {', '.join(names)}."
        )


def find_ignored_kernel_parameters(params: Mapping[str, Any]) -> dict[str, str]:
    """Return the entries of `params` that its kernel does not use, each with the reason."""
    kernel_class = get_kernel_class(params)
    ignored = _find_unused_parameters(KERNELS, kernel_class, ["degree"])
    if not isinstance(params.get("kernel", ""), str):
        reason = "it does not apply to a kernel object or callable"
        ignored = dict.fromkeys(["sigma", "sigma_grid", "per_input", "degree"], reason)
    elif not kernel_class.has_bandwidth():
        reason = f"the {params['kernel']} kernel has no width"
        ignored |= dict.fromkeys(["sigma", "sigma_grid"], reason)
    elif not kernel_class.searches_bandwidth:
        ignored["sigma_grid"] = f"the {params['kernel']} kernel is tuned by marginal likelihood"
    return {name: reason for name, reason in ignored.items() if name in params}


def find_ignored_parameters(params: Mapping[str, Any]) -> dict[str, str]:
    """Return the parameters of a batch model that have no effect, each with the reason."""
    ignored = {} if is_auto(params["ridge"]) else {"ridge_grid": "it applies only with ridge=auto"}
    if isinstance(params.get("cost"), Cost):
        ignored |= dict.fromkeys(["lag", "penalty"], "it does not apply to a cost object")
    elif "cost" in params:
        ignored |= _find_unused_parameters(COSTS, COSTS[params["cost"]], ["lag", "penalty"])
    if "sigma" not in params:
        return ignored
    if not is_auto(params["sigma"]):
        ignored |= dict.fromkeys(["per_input", "sigma_grid"], "it applies only with sigma=auto")
    elif params["sigma_grid"] is not None or not get_kernel_class(params).has_gradient:
        ignored["per_input"] = "it applies only to a radial kernel, without a sigma_grid"
    return ignored | find_ignored_kernel_parameters(params)


def _find_unused_parameters(
    registry: Registry[Any], component_class: Any, names: list[str]
) -> dict[str, str]:
    def explain_parameter(name: str) -> str:
        users = registry.list_names(lambda other: other.uses_parameter(name))
        return f"it applies only with {registry.kind}={' or '.join(users)}"

    return {
        name: explain_parameter(name) for name in names if not component_class.uses_parameter(name)
    }
