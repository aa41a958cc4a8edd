"""Writing the figure files of one run."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from kexp.evaluation.probabilities import Probabilities
from kexp.report.plots.kinds import PLOT_KINDS, select_plot_kind
lazy from kexp.datasets import Dataset
lazy from kexp.report.plots import (
    fit_figures,
    importance,
    reliability,
    style,
    system_figures,
    training_figures,
)


def write_run_figures(
    settings: Mapping[str, Any],
    output_directory: Path,
    dataset: Dataset,
    model: Any,
    y_pred: np.ndarray,
    title: str,
    coverage: float | None = 0.9,
) -> list[Path]:
    """Write the figure of the fit and, if the model has a `search_`, of the search."""
    kind = select_plot_kind(settings, dataset)
    if kind == "none":
        return []
    fit = fit_figures.Fit(dataset, model, y_pred, coverage)
    search = getattr(getattr(model, "estimator_", model), "search_", [])
    with style.apply_style():
        figures = {"fit": PLOT_KINDS[kind].plot(fit)}
        if search and (figure := training_figures.plot_search(search, dataset.target_names)):
            figures["search"] = figure
        return [
            style.save_figure(figure, output_directory / f"{name}.{settings['format']}", title)
            for name, figure in figures.items()
        ]


def write_learning_curve_figure(
    settings: Mapping[str, Any], output_directory: Path, curve: Any, task: str, title: str
) -> list[Path]:
    path = output_directory / "learning_curve"
    return _write_figure(
        settings, path, title, lambda: training_figures.plot_learning_curve(curve, task)
    )


def write_reliability_figure(
    settings: Mapping[str, Any],
    output_directory: Path,
    probabilities: Probabilities,
    y_true: np.ndarray,
    title: str,
) -> list[Path]:
    path = output_directory / "reliability"
    return _write_figure(
        settings, path, title, lambda: reliability.plot_reliability(probabilities, y_true)
    )


def write_importance_figure(
    settings: Mapping[str, Any],
    output_directory: Path,
    table: Any,
    dataset: Dataset,
    model: Any,
    title: str,
) -> list[Path]:
    path = output_directory / "importance"
    return _write_figure(
        settings, path, title, lambda: importance.plot_importance(table, dataset, model)
    )


def write_diagnostics_figure(
    settings: Mapping[str, Any],
    output_directory: Path,
    dataset: Dataset,
    model: Any,
    y_pred: np.ndarray,
    title: str,
) -> list[Path]:
    path = output_directory / "diagnostics"
    return _write_figure(
        settings, path, title, lambda: system_figures.plot_diagnostics(dataset, model, y_pred)
    )


def _write_figure(
    settings: Mapping[str, Any], path: Path, title: str, plot: Callable[[], Any]
) -> list[Path]:
    """`path` has no suffix. With `plot=none`, `plot` is not called."""
    if settings["kind"] == "none":
        return []
    with style.apply_style():
        return [style.save_figure(plot(), path.with_suffix(f".{settings['format']}"), title)]
