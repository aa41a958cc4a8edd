"""Converts a user's update rule into an estimator."""

import dataclasses
from collections.abc import Mapping
from copy import deepcopy
from functools import partial
from typing import Any, ClassVar

import numpy as np

from kexp.core.constraints import AUTO, NUMBER, ParameterSpec, greater_than, is_auto, list_of
from kexp.core.errors import InputError
from kexp.core.training_set import TrainingSet
from kexp.estimators.online.base import Filter
from kexp.estimators.online.family import FilterFamily
from kexp.estimators.online.kernel_families import KernelFilterFamily
from kexp.estimators.parameters import PARAMETERS
from kexp.filters import Recursion
from kexp.filters.row_rule import RowRuleRecursion
from kexp.model_selection.filter_search import SearchDimensions, Settings, build_bandwidth_dimension
from kexp.model_selection.space import SearchDimension

RULE_METHODS = ("initialize_state", "predict", "update")
COMMON_DEFAULTS = {"standardize": "auto"}
KERNEL_DEFAULTS = {"sigma": "auto", "degree": 3}  # added to a rule that declares `kernel`
INITIAL_CANDIDATE_COUNT = 7
TUNED_VALUE = ParameterSpec("A tuned parameter of a user's filter.", AUTO | NUMBER)


class RuleFamily(FilterFamily):
    """The family of one rule. `define_filter` creates a subclass that sets `rule_class`."""

    rule_class: ClassVar[Any]

    @classmethod
    def get_parameter_specs(cls) -> Mapping[str, ParameterSpec]:
        """A rule's own parameter may share its name, but not its range, with a built-in one."""
        names = [field.name for field in dataclasses.fields(cls.rule_class)]
        unchecked = set(names) - {"kernel", "sigma"}
        specs = {name: spec for name, spec in PARAMETERS.items() if name not in unchecked}
        return specs | dict.fromkeys(cls.get_search_ranges(), TUNED_VALUE)

    @classmethod
    def get_search_ranges(cls) -> Mapping[str, tuple[float, float]]:
        return getattr(cls.rule_class, "search_ranges", {})

    @classmethod
    def get_tuned_parameters(cls) -> tuple[str, ...]:
        return ("sigma", *cls.get_search_ranges())

    @classmethod
    def validate_params(cls, params: Mapping[str, Any]) -> None:
        super().validate_params(params)
        for field in dataclasses.fields(cls.rule_class):
            if is_auto(params[field.name]) and field.name not in cls.get_tuned_parameters():
                raise InputError(
                    f"model.{field.name}=auto needs a range. Add "
                    f'search_ranges = {{"{field.name}": (low, high)}} to {cls.rule_class.__name__}.'
                )

    @classmethod
    def is_standardized(cls, params: Mapping[str, Any]) -> bool:
        if not is_auto(params["standardize"]):
            return bool(params["standardize"])
        return any(is_auto(params[name]) for name in cls.get_search_ranges())

    def build_search_dimensions(self, data: TrainingSet) -> SearchDimensions:
        ranges = self.get_search_ranges()
        dimensions = {name: _build_range_dimension(*ranges[name]) for name in ranges}
        if is_auto(self.params.get("sigma")):
            return {"sigma": build_bandwidth_dimension(data.X, True, per_input=False)} | dimensions
        return dimensions

    def build_rule_arguments(self, settings: Settings) -> Settings:
        return {field.name: settings[field.name] for field in dataclasses.fields(self.rule_class)}

    def create_recursion(self, settings: Settings) -> Recursion:
        create_rule = partial(_create_rule, self.rule_class, self.build_rule_arguments(settings))
        return RowRuleRecursion(create_rule, self.input_count, self.target_count)

    @property
    def forgets_rows(self) -> bool:
        return getattr(self.rule_class, "forgets_rows", False)

    @property
    def max_trial_rows(self) -> int:
        return 1000

    def get_divergence_hint(self, settings: Settings) -> str:
        names = [field.name for field in dataclasses.fields(self.rule_class)]
        values = ", ".join(f"{name}={settings[name]}" for name in names) or "none"
        return f"Check {self.rule_class.__name__}.update and its parameters ({values})."


class KernelRuleFamily(RuleFamily, KernelFilterFamily):
    """For a rule that declares `kernel`, which it receives as a callable k(X, Y)."""

    def build_search_dimensions(self, data: TrainingSet) -> SearchDimensions:
        ranges = self.get_search_ranges()
        dimensions = {name: _build_range_dimension(*ranges[name]) for name in ranges}
        return KernelFilterFamily.build_search_dimensions(self, data) | dimensions

    def build_rule_arguments(self, settings: Settings) -> Settings:
        return super().build_rule_arguments(settings) | {"kernel": self.build_kernel(settings)}


def _create_rule(rule_class: type, arguments: Settings) -> Any:
    return rule_class(**deepcopy(arguments))  # instances must share no mutable argument


def _build_range_dimension(low: float, high: float) -> SearchDimension:
    """Return about quarter octaves from `low` to `high`. The search starts in the middle."""
    count = 2 * int(np.ceil(2 * np.log2(high / low))) + 1
    values = np.geomspace(low, high, count)
    indices = np.linspace(0, count - 1, INITIAL_CANDIDATE_COUNT).round().astype(int).tolist()
    return SearchDimension(values.tolist(), [count // 2, *indices], stride=2)


def _validate_rule(rule_class: type, defaults: Settings) -> None:
    name = rule_class.__name__
    for method in RULE_METHODS:
        if not callable(getattr(rule_class, method, None)):
            raise InputError(f"{name} lacks {method}. A filter defines {', '.join(RULE_METHODS)}.")
    for parameter, default in defaults.items():
        if default is dataclasses.MISSING:
            raise InputError(f"The parameter {parameter!r} of {name} needs an immutable default.")
        if parameter in COMMON_DEFAULTS or hasattr(Filter, parameter):
            raise InputError(f"{name} cannot declare {parameter!r}: every filter has that name.")
    for parameter, limits in getattr(rule_class, "search_ranges", {}).items():
        if parameter not in defaults:
            raise InputError(
                f"{name}.search_ranges lists {parameter!r}, which is not a parameter. "
                f'Declare it with an annotation, as in `{parameter}: float = "auto"`.'
            )
        if not (list_of(greater_than(0)).accepts(limits) and len(limits) == 2) or (
            limits[0] >= limits[1]
        ):
            raise InputError(
                f"{name}.search_ranges[{parameter!r}] must be (low, high) with 0 < low < high; "
                f"got {limits!r}."
            )


def define_filter(rule_class: type) -> type[Filter]:
    """Convert an update rule into an online filter, a scikit-learn estimator of the same name.

    Parameters
    ----------
    rule_class : type
        Its annotated attributes are the parameters, and `search_ranges` maps those that may be
        "auto" to (low, high). It defines `initialize_state(input_count)`, `predict(X)` and
        `update(x, y, error)`, which takes one row, its target and the error before the update.
        A parameter `sigma` needs no range. A parameter `kernel` arrives as a callable k(X, Y).

    References
    ----------
    Van Vaerenbergh and Santamaría (2013). A comparative study of kernel adaptive filtering
    algorithms.

    Examples
    --------
    >>> import kexp, numpy as np
    >>> @kexp.define_filter
    ... class SignLMS:
    ...     step: float | str = "auto"
    ...     search_ranges = {"step": (1e-4, 1)}
    ...     def initialize_state(self, input_count):
    ...         self.weights = np.zeros(input_count)
    ...     def predict(self, X):
    ...         return X @ self.weights
    ...     def update(self, x, y, error):
    ...         self.weights += self.step * np.sign(error) * x
    >>> X = np.linspace(-3, 3, 500)[:, None]
    >>> SignLMS().fit(X, 2 * X[:, 0]).predict([[1.0]]).round(1)
    array([2.])
    """
    name, qualified_name, docstring = (
        rule_class.__name__,
        rule_class.__qualname__,
        rule_class.__doc__,
    )
    rule: Any = rule_class
    if "__dataclass_fields__" not in vars(rule_class):
        rule = dataclasses.dataclass(rule_class, kw_only=True, eq=False)
    defaults = {field.name: field.default for field in dataclasses.fields(rule)}
    _validate_rule(rule, defaults)
    family_base: type = RuleFamily
    defaults = COMMON_DEFAULTS | defaults
    if "kernel" in defaults:
        family_base, defaults = KernelRuleFamily, KERNEL_DEFAULTS | defaults
    # The estimator takes the rule's name, so pickle finds the two other classes as its attributes.
    rule.__qualname__ = f"{qualified_name}.rule_class"
    shared = {"__module__": rule.__module__, "rule_class": rule}
    family_namespace = shared | {"__qualname__": f"{qualified_name}.family_class"}
    namespace = shared | {
        "__qualname__": qualified_name,
        "__doc__": docstring,
        "__annotations__": dict.fromkeys(defaults, Any),
        "family_class": type(f"{name}Family", (family_base,), family_namespace),
    }
    estimator_class = type(name, (Filter,), namespace | defaults)
    return dataclasses.dataclass(estimator_class, kw_only=True, eq=False, repr=False)
