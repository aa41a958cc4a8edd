"""The figures of the adaptive filter reproductions."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from kexp.evaluation.settings import format_value, parse_numbers, select_rows
from kexp.report.plots import scales, style
from kexp.report.plots.reproductions.layers import draw_model_lines


def plot_mackey_glass(curves: pd.DataFrame, errors: pd.DataFrame) -> Figure:
    figure, [[ax, table_ax]] = style.create_panels(1, 2, (4.2, 3.4), width_ratios=(5, 3))
    draw_model_lines(ax, curves, "steps")
    batch = errors[~errors["model"].isin(curves["model"])]
    draw_model_lines(ax, batch.assign(steps=np.nan), "steps", linestyle="--")
    scales.set_log_scale(ax, "y")
    ax.set(xlabel="updates", ylabel="test MSE")
    ax.legend()
    cells = [
        [row.model, f"{row.mean:.4f}", f"{row.std:.4f}" if row.n > 1 else ""]
        for row in errors.itertuples()
    ]
    table = table_ax.table(
        cells,
        colLabels=["model", "test MSE", "sd"],
        bbox=(0, 0.3, 1, 0.45),
        edges="horizontal",
        cellLoc="center",
    )
    table.auto_set_font_size(False)
    table_ax.set_axis_off()
    return figure


def plot_channel_errors(errors: pd.DataFrame) -> Figure:
    figure, [[ax]] = style.create_panels(size=(5.6, 3.4))
    noises, models = sorted(errors["noise"].unique()), errors.groupby("model", sort=False)
    width = 0.8 / models.ngroups
    for index, (model, rows) in enumerate(models):
        rows = rows[np.isfinite(rows["mean"])]
        positions = rows["noise"].map(noises.index) - 0.4 + (index + 0.5) * width
        bars = ax.bar(
            positions,
            rows["mean"],
            0.92 * width,
            yerr=(rows["ci_high"] - rows["mean"]).fillna(0),
            color=style.get_model_style(str(model))["color"],
            hatch=("", "//", "..")[index % 3],
            edgecolor="white",
            label=model,
        )
        ax.bar_label(bars, fmt="%.3f", fontsize=8, padding=2)
    ax.set_xticks(range(len(noises)), map(format_value, noises))
    ax.set(xlabel="noise, standard deviation", ylabel="bit error rate, with its 95% interval")
    ax.margins(y=0.1)
    ax.set_ylim(bottom=0)
    ax.legend(loc="upper left")
    return figure


def plot_convergence(curves: pd.DataFrame) -> Figure:
    data_sets, kinds = curves["data"].unique(), curves["noise_kind"].unique()
    figure, axes = style.create_panels(len(data_sets), len(kinds), (3.6, 2.9), sharey="row")
    for row, data in zip(axes, data_sets, strict=True):
        for ax, kind in zip(row, kinds, strict=True):
            draw_model_lines(
                ax, select_rows(curves, data=data, noise_kind=kind), "steps", markevery=0.2
            )
            ax.set(title=f"{data}, {kind} noise", xlabel="updates")
            scales.set_log_scale(ax, "x")
        scales.set_log_scale(row[0], "y")
        scales.limit_axis_to_means(row[0], select_rows(curves, data=data)["mean"])
        row[0].set_ylabel("test MSE")
        row[-1].legend(loc="upper left", bbox_to_anchor=(1, 1))
    return figure


def plot_weight_errors(by_noise: pd.DataFrame, by_size: pd.DataFrame) -> Figure:
    figure, [[left, right]] = style.create_panels(1, 2, (4, 3.4), sharey=True)
    draw_model_lines(left, by_noise, "input_noise")
    draw_model_lines(right, by_size, "n_train")
    left.set(
        xlabel="input noise, standard deviation",
        ylabel="distance to the true weights",
        title=f"{by_noise['n_train'].max():,.0f} rows",
    )
    right.set(xlabel="training rows", title=f"input noise {by_size['input_noise'].max():g}")
    scales.set_log_scale(left, "y")
    scales.select_axis_scale(right, "x", parse_numbers(by_size["n_train"]))
    style.add_legend_below(figure)
    return figure
