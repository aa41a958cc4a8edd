"""The figure of permutation importance, with partial dependence on the leading inputs."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from kexp.datasets import Dataset
from kexp.estimators.preprocessing import Column
from kexp.evaluation.importance import compute_partial_dependence
from kexp.report.plots import style

MAX_BARS, MAX_PANELS, MAX_CLASSES = 15, 4, 6
_METRIC_LABELS = {
    "rmse": "RMSE",
    "relative_rmse": "relative RMSE",
    "brier": "Brier score",
    "error_rate": "error rate",
}


def plot_importance(table: pd.DataFrame, dataset: Dataset, model: Any) -> Figure:
    """`table` is from `Importance.build_table`."""
    leading = table.index[:MAX_PANELS]
    column_count = (len(leading) + 1) // 2
    row_count = min(len(leading), 2)
    figure = Figure((4.4 + 2.9 * column_count, 0.9 + 2.1 * row_count), layout="constrained")
    grid_spec = figure.add_gridspec(1, 2, width_ratios=[1.2, column_count])
    _draw_bars(figure.add_subplot(grid_spec[0]), table)
    axes = grid_spec[1].subgridspec(row_count, column_count).subplots(sharey=True, squeeze=False)
    use_probabilities = table["metric"].iloc[0] == "brier"
    y_label, lines = _select_lines(dataset, model, use_probabilities)
    for ax, index in zip(axes.flat, leading, strict=False):
        grid, means = compute_partial_dependence(model, dataset, index, use_probabilities)
        curves = {label: means[:, output] for output, label in lines.items()}
        _draw_dependence(ax, dataset.preprocessor.columns[index], grid, curves)
    for ax in axes.flat[len(leading) :]:
        ax.remove()
    for ax in axes[:, 0]:
        ax.set_ylabel(y_label)
    if len(lines) > 1:
        style.add_legend_below(figure, MAX_CLASSES)
    return figure


def _draw_bars(ax: Axes, table: pd.DataFrame) -> None:
    shown = table.head(MAX_BARS)
    positions = np.arange(len(shown))
    ax.barh(
        positions,
        shown["importance"],
        xerr=shown["standard_error"].fillna(0),
        color=style.BLUE,
        error_kw={"ecolor": style.NEAR_BLACK, "linewidth": 1},
    )
    ax.set_yticks(positions, [style.format_label(name, 26) for name in shown["feature"]])
    ax.set_ylim(max(len(shown), 4) - 0.4, -0.6)
    ax.locator_params(axis="x", nbins=4)
    ax.set_xlabel(
        f"increase in held-out {_METRIC_LABELS[table['metric'].iloc[0]]}\n± standard error"
    )
    if len(table) > len(shown):
        ax.set_title(f"{len(shown)} of {len(table):,} inputs")


def _select_lines(
    dataset: Dataset, model: Any, use_probabilities: bool
) -> tuple[str, dict[int, str]]:
    """Return the y axis label, and each drawn output's index and legend label."""
    if dataset.task == "regression":  # further targets would have other units
        return f"mean predicted\n{style.format_label(dataset.target_names[0], 24)}", {0: ""}
    quantity = "mean probability" if use_probabilities else "predicted fraction"
    labels = [f"class {style.format_label(label, 14)}" for label in model.classes_]
    if len(labels) <= 2:
        return f"{quantity}\nof {labels[-1]}", {len(labels) - 1: ""}
    counts = np.unique_counts(dataset.y_train)
    frequent = counts.values[np.argsort(-counts.counts, stable=True)[:MAX_CLASSES]]
    return quantity, {
        j: labels[j] for j in np.flatnonzero(np.isin(model.classes_, frequent)).tolist()
    }


def _draw_dependence(
    ax: Axes, column: Column, grid: np.ndarray, curves: dict[str, np.ndarray]
) -> None:
    x, line_format = grid, ".-"
    if grid.dtype.kind == "U":
        x, line_format = np.arange(len(grid)), "o"
        labels = [style.format_label(label, 14) for label in grid]
        is_crowded = len(labels) * max(map(len, labels)) > 30
        properties: dict[str, Any] = {"rotation": 40, "ha": "right"} if is_crowded else {}
        ax.set_xticks(x, labels, **properties)
        ax.set_xlim(-0.5, len(x) - 0.5)
    elif column.kind == "date":  # in days since 1970, as Matplotlib's dates are
        locator = dates.AutoDateLocator(minticks=2, maxticks=5)
        ax.xaxis.set_major_locator(locator)
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
    else:
        ax.locator_params(axis="x", nbins=4)
    for (label, means), color in zip(curves.items(), style.PALETTE, strict=False):
        ax.plot(x, means, line_format, color=color, linewidth=1.4, label=label)
    unit = "days" if column.kind == "duration" else style.format_label(column.unit, 10)
    ax.set_xlabel(style.format_label(column.name, 28) + (f" ({unit})" if unit else ""))
