"""The figures of the kernel CMAC reproductions."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from kexp.evaluation.settings import format_value, select_rows
from kexp.evaluation.statistics import get_min_mean
from kexp.report.plots import scales, style
from kexp.report.plots.reproductions.layers import draw_fit, draw_image

KCMAC_COLOR = style.get_model_style("kcmac")["color"]


def _get_smoothing_style(index: int, smoothing: float) -> dict:
    """Return a shade of the model's color, darker for a larger `index`."""
    return {
        "color": ("#7CCBA2", KCMAC_COLOR, "#003D2C")[index % 3],
        "linestyle": ("-", "--", "-")[index % 3],
        "label": f"smoothing {format_value(smoothing)}",
    }


def plot_kernels(table: pd.DataFrame, titles: dict[str, str]) -> Figure:
    figure, axes = style.create_fixed_panels(2, 2, (2.4, 2.4), has_colorbar=True)
    for ax, (grid, title) in zip(axes.flat, titles.items(), strict=True):
        kernel = select_rows(table, grid=grid)
        ax.set(title=title, xlabel="offset in x1, quanta")
        if kernel["x2"].isna().all():
            ax.plot(kernel["x1"], kernel["kernel"], ".-", color=KCMAC_COLOR)
            ax.set_ylabel("kernel")
        else:
            shading = "gouraud" if grid == "continuous" else "nearest"
            mappable = draw_image(ax, kernel, "kernel", vmin=0, vmax=1, shading=shading)
            ax.set_ylabel("offset in x2, quanta")
            if ax in axes[:, 1]:
                style.add_colorbar(ax, mappable, "kernel")
    return figure


def plot_ratio_errors(errors: pd.DataFrame) -> Figure:
    figure, [[ax]] = style.create_panels(size=(5.6, 3.3))
    for index, (smoothing, rows) in enumerate(errors.groupby("smoothing")):
        ax.plot(
            rows["ratio"],
            rows["largest_error"],
            marker=style.MARKERS[index],
            markersize=3,
            **_get_smoothing_style(index, smoothing),
        )
    ax.set(xlabel="width / spacing of the samples", ylabel="largest error, far from the edges")
    ax.grid()
    ax.legend()
    return figure


def plot_smoothed_fits(fits: pd.DataFrame, samples: pd.DataFrame) -> Figure:
    targets = fits.groupby("grid")
    figure, [axes] = style.create_panels(1, targets.ngroups, (4.6, 3.3))
    for ax, (target, rows) in zip(axes, targets, strict=True):
        draw_fit(ax, rows, select_rows(samples, grid=target))
        for index, (smoothing, fit) in enumerate(rows.groupby("smoothing")):
            ax.plot(fit["x1"], fit["fit"], linewidth=1.2, **_get_smoothing_style(index, smoothing))
        ax.set_title(str(target))
    style.add_legend_below(figure)
    return figure


def plot_overlay_errors(fits: pd.DataFrame, errors: pd.DataFrame) -> Figure:
    fits = fits.assign(error=(fits["fit"] - fits["truth"]).abs())
    functions, overlays = fits["function"].unique(), fits["overlay"].unique()
    figure, axes = style.create_panels(len(functions), 1 + len(overlays), (3.1, 2.6))
    for (truth_ax, *error_axes), function in zip(axes, functions, strict=True):
        rows = select_rows(fits, function=function)
        truth_mappable = draw_image(
            truth_ax, rows, "truth", vmin=fits["truth"].min(), vmax=fits["truth"].max()
        )
        truth_ax.set_title(f"the {function}")
        for ax, overlay in zip(error_axes, overlays, strict=True):
            if (fit := select_rows(rows, overlay=overlay)).empty:
                continue
            mappable = draw_image(
                ax,
                fit,
                "error",
                vmin=0,
                vmax=fits["error"].max(),
                cmap="magma_r",
            )
            ax.set_title(
                f"{overlay}: RMSE {get_min_mean(errors, function=function, overlay=overlay):.4f}"
            )
    figure.colorbar(truth_mappable, ax=axes[:, 0], label="target", aspect=35)
    figure.colorbar(mappable, ax=axes[:, -1], label="absolute error", aspect=35)
    for ax in axes.flat:
        ax.set(xlabel="x1", ylabel="x2")
        ax.locator_params(integer=True, nbins=4)
    return figure


def plot_weight_counts(sizes: pd.DataFrame, overlay: str) -> Figure:
    figure, [[ax]] = style.create_panels(size=(5.6, 3.3))
    names = {
        "full": "classical, full overlay (counted)",
        "diagonal": "classical, diagonal overlay (counted)",
        "n_weights": f"kernel form, {overlay} overlay (fitted)",
    }
    for (column, name), model, line_style in zip(
        names.items(), ("cmac", "cmac", "kcmac"), ("-", "--", "-"), strict=True
    ):
        ax.plot(
            sizes["n_features"],
            sizes[column],
            linestyle=line_style,
            label=name,
            **style.get_model_style(model),
        )
    scales.set_log_scale(ax, "y")
    ax.set(xlabel="inputs", ylabel="weights", xticks=np.unique(sizes["n_features"]))
    ax.grid()
    ax.legend()
    return figure
