"""The reliability diagram: observed frequency against predicted probability."""

import numpy as np
from matplotlib.figure import Figure

from kexp.evaluation.probabilities import Probabilities
from kexp.report.plots import style

BIN_COUNT = 10


def compute_reliability(predicted: np.ndarray, is_observed: np.ndarray) -> np.ndarray:
    """Return the mean probability, observed frequency and row count of each non-empty bin."""
    bins = np.clip((predicted * BIN_COUNT).astype(int), 0, BIN_COUNT - 1)
    totals = np.array([np.bincount(bins, weights) for weights in (predicted, is_observed, None)])
    totals = totals[:, totals[2] > 0]
    return np.vstack([totals[:2] / totals[2], totals[2]])


def _compute_wilson_interval(frequencies: np.ndarray, counts: np.ndarray) -> np.ndarray:
    shrinkage = 1.96**2 / counts
    radius = np.sqrt(shrinkage * frequencies * (1 - frequencies) + shrinkage**2 / 4)
    return (frequencies + shrinkage / 2 + [-radius, radius]) / (1 + shrinkage)


def plot_reliability(probabilities: Probabilities, y_true: np.ndarray) -> Figure:
    """Show the second of two classes, or else each row's most probable class."""
    if len(probabilities.classes) == 2:
        indices = np.ones(len(y_true), int)
        subject = f"class {style.format_label(probabilities.classes[1], 20)}"
    else:
        indices, subject = probabilities.values.argmax(axis=1), "the most probable class"
    predicted, observed, counts = compute_reliability(
        probabilities.values[np.arange(len(y_true)), indices],
        y_true == probabilities.classes[indices],
    )
    figure, [[ax], [count_ax]] = style.create_panels(
        2, size=(4.6, 2.4), sharex=True, height_ratios=[4, 1]
    )
    ax.plot([0, 1], [0, 1], "--", color=style.NEAR_BLACK, linewidth=1, label="calibrated")
    interval = _compute_wilson_interval(observed, counts)
    ax.vlines(predicted, *interval, color=style.BLUE, alpha=0.4, label="95% interval")
    ax.plot(predicted, observed, "o-", color=style.BLUE, linewidth=1.2, label="model")
    ax.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.03), ylabel="observed frequency")
    style.add_legend_above(ax)
    count_ax.vlines(predicted, 0, counts, color=style.GRAY, linewidth=5)
    count_ax.set(xlabel=f"predicted probability of {subject}", ylabel="test rows", ylim=(0, None))
    count_ax.locator_params(axis="y", nbins=3, integer=True)
    return figure
