"""The figures of the error-variance cost reproductions."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from kexp.evaluation.settings import format_value, parse_numbers, select_rows
from kexp.report.plots import planes, scales, style
from kexp.report.plots.reproductions.layers import draw_model_lines
from kexp.report.sampling import compute_bounding_box


def plot_case_regions(
    cases: pd.DataFrame, regions: pd.DataFrame, samples: pd.DataFrame, tuned_keys: Sequence[str]
) -> Figure:
    names, methods = list(cases["case"].unique()), list(cases["method"].unique())
    figure, axes = style.create_fixed_panels(
        len(names), len(methods), (2.1, 1.6), footer=0.3, top=0.5
    )
    for ax in axes.flat:
        ax.set_visible(False)
    for row in cases.to_dict("records"):
        ax = axes[names.index(row["case"]), methods.index(row["method"])]
        region = select_rows(regions, case=row["case"], method=row["method"])
        values = "".join(
            f", {key} {format_value(row[key])}" for key in tuned_keys if pd.notna(row[key])
        )
        half_width = f" ± {row['ci_high'] - row['mean']:.1f}" if pd.notna(row["ci_high"]) else ""
        error = f"error {row['mean']:.1f}{half_width}%" if np.isfinite(row["mean"]) else "diverged"
        ax.set_title(f"{row['method']}{values}\n{error}", fontsize=8.5)
        ax.set(visible=True, xlabel="x1", ylabel="x2")
        if len(region):
            margin = region.pivot_table("margin", "x2", "x1").to_numpy()
            box = compute_bounding_box(region[["x1", "x2"]].to_numpy())
            points = select_rows(samples, case=row["case"])
            planes.draw_regions(ax, np.array([-margin, margin]), box)
            planes.draw_classes(
                ax, points[["x1", "x2"]].to_numpy(), points["y"].to_numpy(), [0, 1], box
            )
    for ax, name in zip(axes[:, 0], names, strict=True):
        ax.annotate(
            name,
            (-0.34, 0.5),
            xycoords="axes fraction",
            rotation=90,
            ha="center",
            va="center",
            weight="bold",
            fontsize=8.5,
        )
    style.add_legend_below(figure)
    return figure


def plot_error_sweep(errors: pd.DataFrame, key: str) -> Figure:
    errors = select_rows(errors, order="by_class")
    errors = (
        errors.sort_values("mean").drop_duplicates(["data", "balanced", "method", key]).sort_index()
    )
    data_sets, balances = list(errors["data"].unique()), list(errors["balanced"].unique())
    figure, axes = style.create_panels(len(balances), len(data_sets), (2.9, 2.6), sharey=True)
    for (row, column), ax in np.ndenumerate(axes):
        panel = select_rows(errors, data=data_sets[column], balanced=balances[row])
        if panel.empty:
            ax.remove()
            continue
        is_robust = panel["cost"] == "robust"
        draw_model_lines(ax, panel[~is_robust].assign(model=panel["method"]), key)
        for model, rows in panel[is_robust].groupby("model"):
            draw_model_lines(ax, rows, key, linestyle="--", label=f"{model}, robust cost")
        ax.set(xlabel=key, title=f"{data_sets[column]}{', balanced' if balances[row] else ''}")
        scales.select_axis_scale(ax, "x", parse_numbers(panel[key]))
        ax.set_yscale("symlog", linthresh=1, linscale=0.5)
        ax.set(
            ylim=(-0.05, 100),
            yticks=[0, 1, 3, 10, 30, 100],
            ylabel="" if column else "test error, %",
        )
        scales.format_log_ticks(ax.yaxis)
    style.add_legend_below(figure)
    return figure
