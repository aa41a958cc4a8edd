"""The figures of one fitted model, one per plot kind."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from kexp.datasets import Dataset
from kexp.evaluation.metrics import reshape_to_columns
from kexp.report.plots import planes, style
from kexp.report.sampling import (
    MAX_TARGETS,
    compute_bounding_box,
    compute_class_box,
    compute_class_margins,
    create_grid,
    describe_subsample,
    sample_row_indices,
)

MAX_CONFUSION_CLASSES = 20
MAX_SERIES_ROWS = 500


@dataclass(frozen=True)
class Fit:
    data: Dataset
    model: Any
    y_pred: np.ndarray
    coverage: float | None


def _create_target_panels(
    fit: Fit, size: tuple[float, float]
) -> tuple[Figure, Iterator[tuple[int, tuple[Axes, str]]]]:
    """Create a panel for each of the first `MAX_TARGETS` targets, with its index and name."""
    names = [style.format_label(name, 26) for name in fit.data.target_names[:MAX_TARGETS]]
    columns = min(len(names), 2)
    figure, axes = style.create_fixed_panels(-(-len(names) // columns), columns, size)
    for unused_axes in axes.flat[len(names) :]:
        unused_axes.remove()
    return figure, enumerate(zip(axes.flat, names, strict=False))


def _draw_points(ax: Axes, x: np.ndarray, y: np.ndarray, noun: str, color: str) -> None:
    is_known = ~(np.isnan(x) | np.isnan(y))
    x, y = x[is_known], y[is_known]
    rows = sample_row_indices(len(x))
    size, alpha = (4, 0.75) if len(x) < 500 else (2.5, 0.45)
    ax.plot(
        x[rows],
        y[rows],
        "o",
        color=color,
        markersize=size,
        markeredgewidth=0,
        alpha=alpha,
        label=describe_subsample(len(x), noun),
    )


def plot_curve(fit: Fit) -> Figure:
    data = fit.data
    x_train = data.preprocessor.unscale_inputs(data.X_train)
    x = create_grid(
        compute_bounding_box(np.vstack([x_train, data.preprocessor.unscale_inputs(data.X_test)])),
        500,
    )
    scaled = data.preprocessor.scale_inputs(x)
    fitted = reshape_to_columns(fit.model.predict(scaled))
    bounds = None
    if fit.coverage and hasattr(fit.model, "predict_interval"):
        bounds = [
            reshape_to_columns(bound) for bound in fit.model.predict_interval(scaled, fit.coverage)
        ]
    figure, targets = _create_target_panels(fit, (5.4, 3.2))
    for column, (ax, name) in targets:
        _draw_points(
            ax, x_train[:, 0], reshape_to_columns(data.y_train)[:, column], "samples", style.GRAY
        )
        if data.true_function is not None:
            truth = reshape_to_columns(data.true_function(x))[:, column]
            ax.plot(x, truth, "--", color=style.NEAR_BLACK, linewidth=1.1, label="truth", zorder=3)
        ax.plot(x, fitted[:, column], color=style.BLUE, linewidth=1.8, label="fit")
        if bounds is not None and np.isfinite(bounds)[..., column].all():
            ax.fill_between(
                x[:, 0],
                bounds[0][:, column],
                bounds[1][:, column],
                color=style.BLUE,
                alpha=0.18,
                linewidth=0,
                label=f"{100 * (fit.coverage or 0):g}% interval",
            )
        ax.set(xlabel=style.format_label(data.feature_names[0], 60), ylabel=name)
        style.add_legend_above(ax)
    return figure


def plot_surface(fit: Fit) -> Figure:
    data, size = fit.data, 100
    X = data.preprocessor.unscale_inputs(data.X_train)
    box = compute_bounding_box(X)
    points = create_grid(box, size)
    fitted = fit.model.predict(data.preprocessor.scale_inputs(points)).reshape(size, size)
    reference = (
        (data.preprocessor.unscale_inputs(data.X_test), data.y_test, fit.y_pred)
        if data.true_function is None
        else data.true_function(points).reshape(size, size)
    )
    names = [*data.feature_names, *data.target_names]
    return planes.plot_surface_panels((X, data.y_train), reference, fitted, box, names)


def plot_regions(fit: Fit) -> Figure:
    data, size = fit.data, 150
    X = data.preprocessor.unscale_inputs(data.X_train)
    box = compute_class_box(X, data.y_train)
    margins = compute_class_margins(
        fit.model, data.preprocessor.scale_inputs(create_grid(box, size))
    )
    figure, [[ax]] = style.create_panels(size=(6.2, 4.2))
    planes.draw_regions(ax, margins.reshape(-1, size, size), box)
    planes.draw_classes(ax, X, data.y_train, fit.model.classes_, box)
    ax.set(
        xlabel=style.format_label(data.feature_names[0]),
        ylabel=style.format_label(data.feature_names[1]),
    )
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), title="training rows", markerscale=1.8)
    return figure


def plot_scatter(fit: Fit) -> Figure:
    figure, targets = _create_target_panels(fit, (3.8, 3.6))
    for column, (ax, name) in targets:
        true, predicted = (
            reshape_to_columns(fit.data.y_test)[:, column],
            reshape_to_columns(fit.y_pred)[:, column],
        )
        _draw_points(ax, true, predicted, "test rows", style.BLUE)
        values = np.concatenate([true[~np.isnan(true)], predicted])
        limits = compute_bounding_box(values[:, None], margin=0.04)[:, 0]
        ax.plot(limits, limits, "--", color=style.NEAR_BLACK, linewidth=1, label="exact")
        ax.set(xlim=limits, ylim=limits, xlabel=f"true {name}", ylabel=f"predicted {name}")
        style.add_legend_above(ax)
    return figure


def plot_residuals(fit: Fit) -> Figure:
    figure, targets = _create_target_panels(fit, (4.6, 3.2))
    for column, (ax, name) in targets:
        true, predicted = (
            reshape_to_columns(fit.data.y_test)[:, column],
            reshape_to_columns(fit.y_pred)[:, column],
        )
        _draw_points(ax, predicted, true - predicted, "test rows", style.BLUE)
        ax.axhline(0, linestyle="--", color=style.NEAR_BLACK, linewidth=1)
        ax.set(xlabel=f"predicted {name}", ylabel="true − predicted")
        style.add_legend_above(ax)
    return figure


def plot_series(fit: Fit) -> Figure:
    figure, targets = _create_target_panels(fit, (6.2, 2.8))
    true, predicted = (
        reshape_to_columns(y)[:MAX_SERIES_ROWS] for y in (fit.data.y_test, fit.y_pred)
    )
    rows = np.arange(1, len(true) + 1)
    truncation_note = (
        f" (the first {len(rows)} of {len(fit.y_pred):,})" if len(fit.y_pred) > len(rows) else ""
    )
    for column, (ax, name) in targets:
        ax.plot(rows, true[:, column], ".-", color=style.GRAY, linewidth=0.8, label="true")
        ax.plot(rows, predicted[:, column], color=style.BLUE, linewidth=1.2, label="predicted")
        ax.set(xlabel=f"test row{truncation_note}", ylabel=name)
        style.add_legend_above(ax)
    return figure


def compute_confusion_counts(
    y_true: np.ndarray, y_pred: np.ndarray
) -> tuple[list[str], np.ndarray]:
    """Return class names and counts, a row per true class. Infrequent classes are pooled."""
    classes, codes, sizes = np.unique(
        np.concatenate([y_true, y_pred]), return_inverse=True, return_counts=True
    )
    retained = np.sort(np.argsort(-sizes, kind="stable")[:MAX_CONFUSION_CLASSES])
    names = [style.format_label(name, 18) for name in classes[retained]]
    if len(classes) > len(retained):
        names.append(f"{len(classes) - len(retained)} others")
    pooled_indices = np.full(len(classes), len(retained))
    pooled_indices[retained] = np.arange(len(retained))
    true, predicted = pooled_indices[codes].reshape(2, -1)
    counts = np.bincount(true * len(names) + predicted, minlength=len(names) ** 2)
    return names, counts.reshape(len(names), -1)


def plot_confusion(fit: Fit) -> Figure:
    names, counts = compute_confusion_counts(fit.data.y_test, fit.y_pred)
    fractions = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    side = 3.4 + 0.25 * len(names)
    figure, [[ax]] = style.create_panels(size=(side + 1, side))
    mappable = ax.imshow(fractions, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    style.add_colorbar(ax, mappable, "share of the true class")
    for (row, column), count in np.ndenumerate(counts):
        if count or len(names) < 6:
            ax.text(
                column,
                row,
                f"{count:,}",
                ha="center",
                va="center",
                in_layout=False,
                color="white" if fractions[row, column] > 0.55 else style.NEAR_BLACK,
                fontsize=10 if len(names) < 6 else 7,
            )
    label_properties = (
        {"rotation": 40, "ha": "right"} if len(names) * max(map(len, names)) > 36 else {}
    )
    ax.set_xticks(range(len(names)), names, **label_properties)
    ax.set_yticks(range(len(names)), names)
    target = style.format_label(fit.data.target_names[0], 26)
    ax.set(xlabel=f"predicted {target}", ylabel=f"true {target}")
    return figure
