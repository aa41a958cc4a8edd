"""Declares an estimator: a dataclass of its parameters, with their shared documentation."""

import dataclasses
import inspect
import textwrap
from typing import dataclass_transform

from kexp.estimators.parameters import PARAMETERS

ATTRIBUTES = {
    "chosen_": ("dict", "The value that each `auto` parameter took; a list for separate targets."),
    "search_": ("list of dict", "The parameters and the validation error of each candidate."),
    "solver_": ("str", "The solver or recursion that ran."),
    "coef_": ("ndarray", "The weights, in the units of the inputs."),
    "intercept_": ("float or ndarray", "The constant term."),
    "centers_": ("ndarray", "The dictionary of kernel centers."),
    "classes_": ("ndarray", "The sorted labels."),
    "n_features_in_": ("int", "The number of inputs."),
}
LINE_WIDTH = 84


def _format_section(title: str, entries: dict[str, str]) -> str:
    lines = [title, "-" * len(title)]
    for heading, text in entries.items():
        lines += [heading, textwrap.indent(textwrap.fill(text, LINE_WIDTH), "    ")]
    return "\n".join(lines)


@dataclass_transform(kw_only_default=True, eq_default=False, field_specifiers=(dataclasses.field,))
def define_estimator[T](estimator_class: type[T]) -> type[T]:
    """Make a keyword-only dataclass, and document its parameters and attributes.

    The two sections go before the docstring's References section, if it has one.
    """
    docstring = inspect.cleandoc(estimator_class.__doc__ or "")
    dataclasses.dataclass(estimator_class, kw_only=True, eq=False, repr=False)
    summary, heading, rest = docstring.partition("References\n----------")
    if not heading:
        return estimator_class
    parameters = {
        f"{field.name} : default={field.default!r}": PARAMETERS[field.name].full_text
        for field in dataclasses.fields(estimator_class)  # type: ignore[arg-type]
        if field.init
    }
    attributes = {
        f"{name} : {kind}": text
        for name, (kind, text) in ATTRIBUTES.items()
        if hasattr(estimator_class, name) or name in estimator_class.fitted_attributes  # type: ignore[attr-defined]
    }
    sections = _format_section("Parameters", parameters), _format_section("Attributes", attributes)
    estimator_class.__doc__ = summary + "\n\n".join([*sections, heading + rest])
    return estimator_class
