"""The critical-difference diagram."""

import textwrap
from typing import Any

from matplotlib.figure import Figure
from matplotlib.transforms import blended_transform_factory

from kexp.evaluation.comparison.cells import SIGNIFICANCE_LEVEL
from kexp.evaluation.comparison.ranks import Ranking
from kexp.report.plots import style

# In inches, which are also the unit of the y axis.
AXIS_WIDTH, LINE_HEIGHT, BAR_SPACING, CHARACTER_WIDTH = 4.0, 0.22, 0.09, 0.08
MAX_LABEL_LENGTH = 60


def plot_ranks(ranking: Ranking) -> Figure:
    ranks, count = ranking.mean_ranks, len(ranking.mean_ranks)
    labels = [
        f"{style.format_label(name, MAX_LABEL_LENGTH)} ({rank:.2f})" for name, rank in ranks.items()
    ]
    margin = 0.4 + CHARACTER_WIDTH * max(map(len, labels))
    width = AXIS_WIDTH + 2 * margin
    caption = textwrap.wrap(
        f"{ranking.description} A bar joins models that do not differ significantly "
        f"(Wilcoxon tests with Holm's correction, {SIGNIFICANCE_LEVEL:.0%}).",
        int(14 * width),
    )
    left_count = -(-count // 2)
    labels_top = 0.1 + BAR_SPACING * (len(ranking.cliques) + 1)
    depth, footer = labels_top + LINE_HEIGHT * (left_count - 0.3), 0.15 + 0.15 * len(caption)
    height = 0.55 + depth + footer

    figure = Figure((width, height))
    ax = figure.add_axes((margin / width, footer / height, AXIS_WIDTH / width, depth / height))
    ax.set(xlim=(1, max(count, 2)), ylim=(depth, 0), yticks=[])
    ax.set_xticks(range(1, count + 1, -(-count // 15)))
    ax.set_xlabel("mean rank (1 is best)")
    ax.xaxis.tick_top()
    ax.xaxis.set_label_position("top")
    ax.spines[["left", "bottom"]].set_visible(False)
    ax.spines["top"].set_visible(True)
    transform = blended_transform_factory(ax.transAxes, ax.transData)
    for index, (label, rank) in enumerate(zip(labels, ranks, strict=True)):
        is_left = index < left_count
        y = labels_top + LINE_HEIGHT * (index if is_left else count - 1 - index)
        x, end = (rank - 1) / max(count - 1, 1), -0.04 if is_left else 1.04
        line: dict[str, Any] = {"color": style.NEAR_BLACK, "linewidth": 0.9, "clip_on": False}
        ax.plot([x, x, end], [0, y, y], transform=transform, **line)
        alignment: dict[str, Any] = {"ha": "right" if is_left else "left", "va": "center"}
        ax.text(end + (-0.015 if is_left else 0.015), y, label, transform=transform, **alignment)
    for index, (first, last) in enumerate(ranking.cliques, 1):
        bar: dict[str, Any] = {
            "color": style.BLUE,
            "linewidth": 3.5,
            "marker": "s",
            "markersize": 2.5,
        }
        ax.plot(ranks.iloc[[first, last]], [BAR_SPACING * index] * 2, clip_on=False, **bar)
    figure.text(0.5, 0.08 / height, "\n".join(caption), ha="center", va="bottom", fontsize=8)
    return figure
