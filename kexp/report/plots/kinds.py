"""The plot kinds of one run, and the settings that select them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

lazy from matplotlib.figure import Figure

from kexp.core.constraints import AUTO, BOOLEAN, ParameterSpec, one_of, validate_settings
from kexp.core.errors import InputError
from kexp.core.registry import Registry
lazy from kexp.datasets import Dataset
lazy from kexp.report.plots import fit_figures

MAX_REGION_CLASSES = 16

# `dataclass` evaluates field annotations, which would resolve the lazy imports. Aliases defer that.
type DatasetPredicate = Callable[[Dataset], bool]
type PlotFunction = Callable[[fit_figures.Fit], Figure]


@dataclass(frozen=True)
class PlotKind:
    requirement: str  # describes `is_applicable` in error messages
    is_applicable: DatasetPredicate
    plot: PlotFunction


def _count_numeric_inputs(dataset: Dataset) -> int:
    """Return the number of inputs, or 0 if any is categorical."""
    n_columns = dataset.X_train.shape[1]
    return n_columns if n_columns == dataset.test_inputs.shape[1] else 0


def _is_regression(dataset: Dataset) -> bool:
    return dataset.task == "regression"


# `auto` selects the first applicable kind. The lambdas defer the import of Matplotlib.
PLOT_KINDS = Registry[PlotKind]("plot")
for _name, _kind in {
    "curve": PlotKind(
        "regression on one numeric input",
        lambda data: _is_regression(data) and _count_numeric_inputs(data) == 1,
        lambda fit: fit_figures.plot_curve(fit),
    ),
    "surface": PlotKind(
        "regression of one target on two numeric inputs",
        lambda data: (
            _is_regression(data) and _count_numeric_inputs(data) == 2 and data.y_train.ndim == 1
        ),
        lambda fit: fit_figures.plot_surface(fit),
    ),
    "regions": PlotKind(
        f"two numeric inputs and at most {MAX_REGION_CLASSES} classes",
        lambda data: (
            not _is_regression(data)
            and _count_numeric_inputs(data) == 2
            and len(set(data.y_train.tolist())) <= MAX_REGION_CLASSES
        ),
        lambda fit: fit_figures.plot_regions(fit),
    ),
    "scatter": PlotKind("regression", _is_regression, lambda fit: fit_figures.plot_scatter(fit)),
    "confusion": PlotKind(
        "classes",
        lambda data: not _is_regression(data),
        lambda fit: fit_figures.plot_confusion(fit),
    ),
    "residuals": PlotKind(
        "regression", _is_regression, lambda fit: fit_figures.plot_residuals(fit)
    ),
    "series": PlotKind("regression", _is_regression, lambda fit: fit_figures.plot_series(fit)),
}.items():
    PLOT_KINDS.register(_name)(_kind)

PLOT_PARAMETERS = {
    "kind": ParameterSpec(
        "The figure of a single run; none draws nothing.", one_of("auto", "none", *PLOT_KINDS)
    ),
    "format": ParameterSpec("The figures' file format.", one_of("png", "pdf", "svg")),
    "importance": ParameterSpec(
        "Whether a single run writes importance.csv and its figure; auto does for model=auto and "
        "with data.test_size=0.",
        AUTO | BOOLEAN,
    ),
}


def get_defaults() -> dict[str, Any]:
    return {"kind": "auto", "format": "png", "importance": "auto"}


def validate_plot_settings(settings: Mapping[str, Any]) -> None:
    validate_settings(settings, PLOT_PARAMETERS, "plot")


def select_plot_kind(settings: Mapping[str, Any], dataset: Dataset) -> str:
    """Resolve `plot.kind`. Call it before fitting, to reject an inapplicable kind early."""
    kind = settings["kind"]
    if kind == "none":
        return kind
    applicable = PLOT_KINDS.list_names(lambda entry: entry.is_applicable(dataset))
    if kind == "auto":
        return applicable[0]
    if kind not in applicable:
        raise InputError(
            f"plot={kind} needs {PLOT_KINDS[kind].requirement}. "
            f"For this data, use plot={' or '.join(applicable)}."
        )
    return kind
