"""The figures of the kernel ridge reproductions."""

import pandas as pd
from matplotlib.figure import Figure

from kexp.evaluation.settings import format_value, parse_numbers, select_rows
from kexp.report.plots import scales, style
from kexp.report.plots.reproductions.layers import draw_fit, draw_model_lines

ERROR_STYLES = {
    "training": {"label": "training error", "linestyle": ":", "marker": "v"},
    "held_out": {"label": "leave-one-out error", "linestyle": "-", "marker": "o"},
    "rmse": {"label": "test error", "linestyle": "--", "marker": "s", "markerfacecolor": "white"},
}


def _plot_fit_panels(fits: pd.DataFrame, samples: pd.DataFrame) -> Figure:
    """Plot one panel per width, and append an empty panel."""
    widths = fits.groupby("sigma")
    figure, [axes] = style.create_panels(1, widths.ngroups + 1, (3.3, 3.2))
    for ax, (sigma, rows) in zip(axes, widths, strict=False):
        draw_fit(ax, rows, samples)
        for line_style, (model, fit) in zip(style.LINE_STYLES, rows.groupby("model"), strict=False):
            color = style.get_model_style(str(model))["color"]
            ax.plot(fit["x1"], fit["fit"], line_style, color=color, label=model)
        ax.set_title(f"sigma {format_value(sigma)}")
        ax.sharey(axes[0])
    return figure


def plot_width_selection(fits: pd.DataFrame, samples: pd.DataFrame, errors: pd.DataFrame) -> Figure:
    figure = _plot_fit_panels(fits, samples)
    ax = figure.axes[-1]
    for quantity, properties in ERROR_STYLES.items():
        draw_model_lines(ax, select_rows(errors, quantity=quantity), "sigma", **properties)
    ax.set(xlabel="sigma", ylabel="RMSE", title="means over seeds", ylim=(0, None))
    scales.select_axis_scale(ax, "x", parse_numbers(errors["sigma"]))
    style.add_legend_below(figure, 6)
    return figure


def plot_rbf_comparison(fits: pd.DataFrame, samples: pd.DataFrame, errors: pd.DataFrame) -> Figure:
    figure = _plot_fit_panels(fits, samples)
    ax = figure.axes[-1]
    draw_model_lines(ax, errors, "ridge")
    ax.set(xlabel="ridge", ylabel="RMSE against the truth", title="means over seeds")
    scales.select_axis_scale(ax, "x", parse_numbers(errors["ridge"]))
    scales.set_log_scale(ax, "y")
    style.add_legend_below(figure)
    return figure
