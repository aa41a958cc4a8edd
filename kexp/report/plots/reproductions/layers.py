"""Lines and images that several reproductions draw."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from kexp.evaluation.settings import parse_numbers
from kexp.report.plots import style
from kexp.report.plots.sweep_figures import draw_line


def draw_model_lines(ax: Axes, table: pd.DataFrame, x: str, **properties: Any) -> None:
    """Draw each model's means against column `x`, in that model's style."""
    table = table.assign(**{x: parse_numbers(table[x])})
    models = table[np.isfinite(table["mean"])].groupby("model", sort=False)
    for index, (model, points) in enumerate(models):
        # Line widths decrease, so that coincident lines remain visible.
        relative_width = 1 - index / max(models.ngroups - 1, 1)
        model_properties = style.get_model_style(str(model)) | {"label": model}
        model_properties |= {
            "linewidth": 1.1 + 0.9 * relative_width,
            "markersize": 3.5 + 2.5 * relative_width,
        }
        draw_line(ax, points.sort_values(x), x, **model_properties | properties)
    ax.grid(True)


def draw_image(ax: Axes, table: pd.DataFrame, column: str, **properties: Any) -> Any:
    """Draw `column`, sampled on a regular grid of x1 and x2, as an image."""
    values = table.pivot_table(column, "x2", "x1")
    return ax.pcolormesh(values.columns, values.index, values, rasterized=True, **properties)


def draw_fit(ax: Axes, fits: pd.DataFrame, samples: pd.DataFrame) -> None:
    """Draw the samples and the true function of a fit with one input."""
    truth = fits.drop_duplicates("x1")
    ax.plot(
        samples["x1"],
        samples["y"],
        "o",
        color=style.GRAY,
        markersize=5.5 if len(samples) < 50 else 3,
        markeredgewidth=0,
        label="samples",
        zorder=3,
    )
    ax.plot(truth["x1"], truth["truth"], ":", color=style.NEAR_BLACK, linewidth=1.1, label="truth")
    ax.set(xlabel="x", ylabel="y")
