"""Training figures: a batch model's hyperparameter search, and a filter's learning curve."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from kexp.report.plots import scales, style
from kexp.report.sampling import MAX_TARGETS, compute_block_means

SEARCH_KEYS = ("sigma", "width", "smoothing", "ridge")
ALL_TARGETS = -1


def plot_search(candidates: list[dict[str, Any]], target_names: Sequence[str]) -> Figure | None:
    """Plot validation error against each searched key, and over the first and last key jointly.

    Candidates with a `target` index get a row of panels per target.
    """
    table = pd.DataFrame(candidates)
    table["target"] = table.reindex(columns=["target"])["target"].fillna(ALL_TARGETS).astype(int)
    table = table[np.isfinite(table["error"])]
    table = table[table["target"].isin(np.unique(table["target"])[:MAX_TARGETS])]
    targets = table.groupby("target")
    keys = [key for key in SEARCH_KEYS if key in table and (targets[key].nunique() > 1).any()]
    if not keys:
        return None
    table["stage_index"] = table.groupby(["stage", "per_input"], sort=False).ngroup()
    has_map = len(keys) > 1
    column_count = len(keys) + has_map
    figure, axes = style.create_fixed_panels(
        targets.ngroups,
        column_count,
        (2.5, 2.5),
        has_colorbar=has_map,
        footer=0.1 + 0.19 * (table["stage_index"].nunique() // column_count + 1),
    )
    for row_axes, (_, rows) in zip(axes, table.groupby("target"), strict=True):
        for ax, key in zip(row_axes, keys, strict=False):
            _plot_search_profile(ax, rows, key, keys)
        if (target := rows["target"].iloc[0]) != ALL_TARGETS and len(target_names) > 1:
            row_axes[0].set_ylabel(
                f"validation RMSE, {style.format_label(target_names[target], 22)}"
            )
        if has_map:
            # Stages are validated on different rows, so their errors cannot share a color scale.
            largest_stage = max((stage for _, stage in rows.groupby("stage_index")), key=len)
            _plot_search_map(row_axes[-1], largest_stage, rows[rows["chosen"]], keys[0], keys[-1])
    style.add_legend_below(figure, column_count)
    return figure


def _plot_search_profile(ax: Axes, table: pd.DataFrame, key: str, keys: list[str]) -> None:
    """Draw one line per stage. The chosen candidate need not have the minimum error."""
    chosen = table[table["chosen"]]
    plotted_errors = list(chosen["error"])
    for _, rows in table.groupby("stage_index"):
        index, stage, per_input = rows.iloc[0][["stage_index", "stage", "per_input"]]
        if key == "ridge":
            # The ridge candidates can differ between widths, so the line is for one width.
            reference = rows.sort_values(["chosen", "error"], ascending=[False, True]).iloc[0]
            rows = rows[(rows[keys[:-1]] == reference[keys[:-1]]).all(axis=1)]
        min_errors = rows.groupby(key)["error"].min()
        plotted_errors.extend(min_errors)
        ax.plot(
            min_errors.index,
            min_errors,
            markersize=3,
            linewidth=1.1,
            color=style.PALETTE[index % len(style.PALETTE)],
            marker=style.MARKERS[index % len(style.MARKERS)],
            label=f"{stage}, a width per input" if per_input else stage,
        )
    ax.plot(chosen[key], chosen["error"], label="chosen", **style.HIGHLIGHT_STYLE)
    title = f"at each stage's selected {keys[0]}" if key == "ridge" else "the rest at their best"
    ax.set(xlabel=key, ylabel="validation RMSE", title=title if len(keys) > 1 else "")
    scales.select_axis_scale(ax, "x", table[key])
    scales.select_axis_scale(ax, "y", plotted_errors)


def _plot_search_map(ax: Axes, rows: pd.DataFrame, chosen: pd.DataFrame, x: str, y: str) -> None:
    rows = rows.sort_values("error", ascending=False)
    errors = rows["error"]
    norm = scales.create_color_norm(errors.clip(upper=errors.quantile(0.9)))
    mappable = ax.scatter(
        rows[x], rows[y], c=errors, s=30, marker="s", linewidths=0, norm=norm, cmap="viridis_r"
    )
    ax.plot(chosen[x], chosen[y], **style.HIGHLIGHT_STYLE)
    ax.set(xlabel=x, ylabel=y, title=rows["stage"].iloc[0])
    scales.select_axis_scale(ax, "x", [*rows[x], *chosen[x]])
    scales.select_axis_scale(ax, "y", [*rows[y], *chosen[y]])
    style.add_colorbar(ax, mappable, "validation RMSE, capped")


def plot_learning_curve(curve: Any, task: str) -> Figure:
    figure, [[prior_ax, test_ax]] = style.create_fixed_panels(1, 2, (3.3, 2.7))
    n_updates = len(curve.errors)
    squared_errors = np.nanmean(curve.errors**2, axis=1)  # NaN where a row lacks a target
    updates, mean_squared_errors = compute_block_means(squared_errors, min(200, -(-n_updates // 5)))
    prior_ax.plot(updates, mean_squared_errors, color=style.BLUE, linewidth=1.1)
    prior_ax.set_title("error before each update")
    prior_ax.set_ylabel(f"squared error, mean of {n_updates / len(updates):,.0f} updates")
    test_ax.plot(curve.steps, curve.test_errors, ".-", color=style.BLUE, linewidth=1.1)
    test_ax.set(
        title="test error",
        xlabel="updates",
        ylabel="error rate" if task == "classification" else "MSE",
    )
    prior_ax.set_xlabel("updates")
    scales.select_axis_scale(prior_ax, "y", mean_squared_errors)
    if task != "classification":
        scales.select_axis_scale(test_ax, "y", curve.test_errors)
    return figure
