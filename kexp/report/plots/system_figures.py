"""Diagnostics of a dynamic system's model: its output, and the correlations of its residuals."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from kexp.datasets import Dataset
from kexp.estimators.simulation.free_run import order_rows
from kexp.evaluation.metrics import reshape_to_columns
from kexp.report.plots import style

MAX_TARGETS, MAX_INPUTS, MAX_LAG = 3, 5, 25
MAX_DRAWN_ROWS, PANELS_PER_ROW = 50_000, 3


def compute_correlation(
    a: np.ndarray, b: np.ndarray, segments: np.ndarray, lags: np.ndarray
) -> np.ndarray:
    """Return the correlation of a(t) with b(t − lag). Pairs across a gap or with NaN add 0."""
    a, b = (np.nan_to_num(values - np.ma.masked_invalid(values).mean()) for values in (a, b))
    sums = []
    for lag in lags:
        rows = np.arange(max(lag, 0), len(a) + min(lag, 0))
        rows = rows[segments[rows] == segments[rows - lag]]
        sums.append(a[rows] @ b[rows - lag])
    return np.array(sums) / (np.linalg.norm(a) * np.linalg.norm(b) or 1.0)


def plot_diagnostics(dataset: Dataset, model: Any, y_pred: np.ndarray) -> Figure:
    """The correlations are of one-step residuals, which are white if the model is complete."""
    assert dataset.test_ticks is not None
    order, steps = order_rows(dataset.test_ticks)
    segments = np.cumsum(steps == 0)
    one_step = model.predict(dataset.X_test) if dataset.is_free_run else y_pred
    measured, predicted, one_step = (
        reshape_to_columns(y)[order] for y in (dataset.y_test, y_pred, one_step)
    )
    inputs = [
        (name.removesuffix("[t]"), cells.to_numpy(float)[order])
        for name, cells in dataset.test_inputs.items()
        if isinstance(name, str) and name.endswith("[t]") and cells.dtype.kind == "f"
    ][:MAX_INPUTS]
    names = dataset.target_names[:MAX_TARGETS]
    column_count = min(1 + len(inputs), PANELS_PER_ROW)
    row_count = 2 + len(inputs) // PANELS_PER_ROW
    figure = Figure((8.5, 3.0 * row_count * len(names) + 0.3), layout="constrained")
    grid = figure.add_gridspec(row_count * len(names), column_count)
    max_lag = int(np.clip(steps.max() // 3, 1, MAX_LAG))
    for target, name in enumerate(names):
        top, label = row_count * target, style.format_label(name, 20)
        axes: Any = grid[top, :].subgridspec(2, 1, height_ratios=[3, 1]).subplots(sharex=True)
        _draw_outputs(axes, measured[:, target], predicted[:, target], steps, dataset.is_free_run)
        axes[0].set_ylabel(label)
        residuals = measured[:, target] - one_step[:, target]
        for index, (input_name, values) in enumerate([(None, residuals), *inputs]):
            ax = figure.add_subplot(grid[top + 1 + index // column_count, index % column_count])
            lags = np.arange(-max_lag if index else 1, max_lag + 1)
            correlations = compute_correlation(residuals, values, segments, lags)
            _draw_correlation(ax, lags, correlations, int(np.isfinite(residuals).sum()))
            other = f"{style.format_label(input_name, 12)}(t − lag)" if index else "their own past"
            ax.set_title(f"One-step residuals with {other}", fontsize=8.5)
    return figure


def _draw_outputs(
    axes: Any, measured: np.ndarray, predicted: np.ndarray, steps: np.ndarray, is_free_run: bool
) -> None:
    ax, error_ax = axes
    count = min(len(steps), MAX_DRAWN_ROWS)
    starts, width = np.flatnonzero(steps[:count] == 0)[1:], 1.0 if count < 3000 else 0.4
    rows, measured, predicted = (
        np.insert(values[:count], starts, np.nan)  # no line joins two segments
        for values in (np.arange(1.0, count + 1), measured, predicted)
    )
    label = "simulated" if is_free_run else "predicted one step ahead"
    ax.plot(rows, measured, color=style.GRAY, linewidth=1.8 * width, label="measured")
    ax.plot(rows, predicted, color=style.BLUE, linewidth=width, label=label)
    error_ax.plot(rows, measured - predicted, color=style.RED, linewidth=width)
    error_ax.set_ylabel("error")
    error_ax.set_xlabel("test row" + (f" (the first {count:,})" if count < len(steps) else ""))
    style.add_legend_above(ax)


def _draw_correlation(ax: Axes, lags: np.ndarray, values: np.ndarray, row_count: int) -> None:
    bound = 1.96 / max(row_count, 1) ** 0.5
    ax.axhspan(-bound, bound, color=style.GRAY, alpha=0.2, linewidth=0)
    ax.axhline(0, color=style.NEAR_BLACK, linewidth=0.6)
    ax.vlines(lags, 0, values, color=style.BLUE)
    ax.set(xlabel="lag (shaded: 95% if white)", ylabel="correlation")
    ax.locator_params(axis="x", integer=True)
