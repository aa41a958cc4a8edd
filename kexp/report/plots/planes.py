"""Plots over two inputs, shared by runs and reproductions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from kexp.report.plots import style
from kexp.report.sampling import Box, describe_subsample, sample_row_indices


def get_class_style(index: int) -> dict[str, Any]:
    return {
        "color": style.PALETTE[index % len(style.PALETTE)],
        "marker": style.MARKERS[index % len(style.MARKERS)],
    }


def draw_classes(ax: Axes, X: np.ndarray, y: np.ndarray, classes: Sequence[Any], box: Box) -> None:
    """Draw the rows inside `box`, and annotate the number of rows outside it."""
    is_inside = ((box[0] <= X) & (box[1] >= X)).all(axis=1)
    for index, name in enumerate(classes):
        points = X[is_inside & (y == name)]
        ax.plot(
            *points[sample_row_indices(len(points), 4000 // len(classes))].T,
            linestyle="none",
            markersize=3.8 if len(X) < 1000 else 1.8,
            markeredgewidth=0,
            label=f"class {style.format_label(name, 16)}",
            **get_class_style(index),
        )
    if not is_inside.all():
        count = f"{np.sum(~is_inside):,} more"
        note = f"← {count}" if (X[~is_inside, 0] < box[0, 0]).all() else f"{count} out of view"
        ax.text(0.02, 0.014, note, transform=ax.transAxes, fontsize=7)
    ax.set(xlim=box[:, 0], ylim=box[:, 1])


def draw_regions(ax: Axes, margins: np.ndarray, box: Box) -> None:
    """Shade where each class's margin is positive. `margins` is (classes, size, size)."""
    xs, ys = np.linspace(box[0], box[1], margins.shape[1]).T
    for index, margin in enumerate(margins):
        if margin.max() > 0:
            color = get_class_style(index)["color"]
            ax.contourf(xs, ys, margin, [0, margin.max()], colors=[color], alpha=0.16)
        if margin.min() < 0 < margin.max():
            ax.contour(xs, ys, margin, [0], colors=[style.NEAR_BLACK], linewidths=0.8)


def plot_surface_panels(
    samples: tuple[np.ndarray, np.ndarray],
    reference: np.ndarray | tuple[np.ndarray, np.ndarray, np.ndarray],
    fitted: np.ndarray,
    box: Box,
    names: Sequence[str],
) -> Figure:
    """Plot the samples, absolute error, true function and model. All but the error share a norm.

    `reference` is the true function on the grid of `fitted` or, if that is unknown, the test
    inputs, targets and predictions. `names` are those of the two inputs and the target.
    """
    figure, axes = style.create_fixed_panels(2, 2, (2.6, 2.4), has_colorbar=True)
    (samples_ax, error_ax), (truth_ax, model_ax) = axes
    X, y = samples
    reference_values = (
        reference if isinstance(reference, np.ndarray) else y[sample_row_indices(len(y))]
    )
    norm = Normalize(
        min(reference_values.min(), fitted.min()), max(reference_values.max(), fitted.max())
    )

    def draw_points(ax: Axes, X: np.ndarray, values: np.ndarray, **properties: Any) -> Any:
        rows = sample_row_indices(len(X))
        size = np.clip(9000 / len(rows), 3, 20)
        return ax.scatter(
            X[rows, 0],
            X[rows, 1],
            c=values[rows],
            s=size,
            linewidths=0,
            rasterized=True,
            **properties,
        )

    def draw_image(ax: Axes, values: np.ndarray, **properties: Any) -> Any:
        extent: Any = box.T.ravel()
        return ax.imshow(values, origin="lower", extent=extent, aspect="auto", **properties)

    draw_points(samples_ax, X, y, norm=norm)
    samples_ax.set_title(describe_subsample(len(X), "samples"))
    if isinstance(reference, np.ndarray):
        errors = draw_image(error_ax, np.abs(fitted - reference), cmap="magma_r", vmin=0)
        draw_image(truth_ax, reference, norm=norm)
        truth_ax.set_title("truth")
    else:
        X_test, y_test, y_pred = reference
        errors = draw_points(error_ax, X_test, np.abs(y_test - y_pred), cmap="magma", vmin=0)
        draw_points(truth_ax, X_test, y_test, norm=norm)
        truth_ax.set_title(describe_subsample(len(X_test), "test rows"))
    style.add_colorbar(error_ax, errors)
    style.add_colorbar(
        model_ax, draw_image(model_ax, fitted, norm=norm), style.format_label(names[2], 30)
    )
    error_ax.set_title("absolute error")
    model_ax.set_title("model")
    for ax in axes.flat:
        ax.set(xlim=box[:, 0], ylim=box[:, 1])
        ax.set(xlabel=style.format_label(names[0], 30), ylabel=style.format_label(names[1], 30))
    return figure
