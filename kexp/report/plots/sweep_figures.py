"""The figures of a sweep, selected by its swept keys."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from kexp.evaluation.learning_curves import convert_to_decibels
from kexp.evaluation.settings import (
    describe_setting,
    format_value,
    get_group_indices,
    parse_numbers,
)
from kexp.evaluation.statistics import is_constant
from kexp.evaluation.summary import Sweep, select_best_rows
from kexp.report.plots import scales, style
from kexp.report.sampling import sample_row_indices

PANELS_PER_FIGURE = 12
# Above this total, each data set keeps only its share of the panels, and at least one.
MAX_PANELS = 36
DATASET_KEYS = ("data", "data.path", "data.sheet", "data.target", "data._target_")
# A learning curve has as many points as keep CURVE_POINT_SAMPLES squared errors in each.
MIN_CURVE_POINTS, MAX_CURVE_POINTS, CURVE_POINT_SAMPLES = 10, 100, 50
MAX_LINES = 10
MAX_CURVES = 4
MAX_MODELS = 25
METRIC_LABELS = {"rmse": "test RMSE", "accuracy": "test accuracy"}

# The file stem, the figure and its caption.
type CaptionedFigure = tuple[str, Figure, str]


def plot_sweep(sweep: Sweep, curves: pd.DataFrame | None = None) -> Iterator[CaptionedFigure]:
    scores, numeric = sweep.scores, sweep.numeric_keys
    # For each model, the numeric keys that have several values.
    swept_keys_by_model = [
        {key for key in numeric if parse_numbers(rows[key]).nunique() > 1}
        for _, rows in scores.groupby("model")
    ]
    heat_map_keys = _select_heat_map_keys(sweep, swept_keys_by_model)
    if heat_map_keys:
        yield from plot_heat_maps(sweep, *heat_map_keys)
    curve_keys = [
        key
        for key in numeric
        if any(
            key in keys and not _is_in_heat_map(heat_map_keys, key, keys)
            for keys in swept_keys_by_model
        )
    ]
    for key in curve_keys[:MAX_CURVES]:
        yield from plot_score_curves(sweep, key)
    if not numeric or get_group_indices(scores, sweep.variant_keys).any():
        yield from plot_model_comparisons(sweep)
    if len(scores) > 1 and (scores["fit_seconds"] > 0).any():
        yield from plot_fit_times(sweep, is_per_row=curves is not None)
    if curves is not None:
        yield from plot_learning_curves(sweep, curves)


def _describe_intervals(rows: pd.DataFrame, sample_key: str) -> str:
    if not is_constant(rows).any():
        return "means and 95% intervals"
    if rows["ci_low"].isna().all():
        return f"no intervals, as all {sample_key}s score alike"
    return f"95% intervals where {sample_key}s differ"


def _is_in_heat_map(heat_map_keys: tuple[str, str] | None, key: str, swept_keys: set[str]) -> bool:
    return heat_map_keys is not None and key in heat_map_keys and swept_keys >= set(heat_map_keys)


def _select_heat_map_keys(
    sweep: Sweep, swept_keys_by_model: list[set[str]]
) -> tuple[str, str] | None:
    """Return the two numeric keys with the most cells, among grids that are over 75% filled."""
    sizes: dict[tuple[str, str], int] = {}
    for x, y in combinations(sweep.numeric_keys, 2):
        if any(keys >= {x, y} for keys in swept_keys_by_model):
            cells = sweep.scores[[x, y]].apply(parse_numbers).dropna().drop_duplicates()
            if len(cells) > 0.75 * cells.nunique().prod():
                sizes[x, y] = len(cells)
    return max(sizes, key=lambda pair: sizes[pair], default=None)


def _split_groups(rows: pd.DataFrame, keys: list[str]) -> list[pd.DataFrame]:
    return [group for _, group in rows.groupby(get_group_indices(rows, keys))]


def _list_dataset_keys(rows: pd.DataFrame) -> list[str]:
    return [key for key in DATASET_KEYS if key in rows]


def _plot_pages(
    name: str,
    rows: pd.DataFrame,
    panel_keys: list[str],
    plot_page: Callable[[pd.DataFrame], tuple[Figure, str]],
    max_panels: int = MAX_PANELS,
) -> Iterator[CaptionedFigure]:
    """Yield the figures NAME, NAME_2 and so on, with a panel per combination of `panel_keys`."""
    codes, note = get_group_indices(rows, panel_keys), ""
    if (panel_count := codes.max(initial=-1) + 1) > max_panels:
        datasets = get_group_indices(rows, _list_dataset_keys(rows))
        ranks = pd.Series(codes).groupby(datasets).rank(method="dense").to_numpy()
        rows = rows[ranks <= max(1, max_panels // (datasets.max() + 1))]
        codes = get_group_indices(rows, panel_keys)
        note = (
            f"; {codes.max() + 1} of {panel_count} panels" if codes.max() + 1 < panel_count else ""
        )
    pages = rows.groupby(codes // PANELS_PER_FIGURE)
    for number, (_, page) in enumerate(pages, 1):
        figure, caption = plot_page(page)
        suffix = f" ({number} of {pages.ngroups})" if pages.ngroups > 1 else ""
        yield (name if number == 1 else f"{name}_{number}"), figure, caption + note + suffix


def _create_group_panels(
    rows: pd.DataFrame, keys: list[str], legend_entry_count: int = 0, has_colorbar: bool = False
) -> tuple[Figure, list[tuple[Axes, pd.DataFrame]]]:
    """Create a titled panel for each combination of `keys`, and reserve space for the legend."""
    groups = _split_groups(rows, keys)
    columns = 2 if len(groups) in (2, 4) else min(len(groups), 3)
    figure, axes = style.create_fixed_panels(
        -(-len(groups) // columns),
        columns,
        (5.4, 3.2) if columns == 1 else (3.1, 2.5),
        has_colorbar,
        footer=0.1 + 0.19 * -(-legend_entry_count // 2) if legend_entry_count else 0,
    )
    for unused_axes in axes.flat[len(groups) :]:
        unused_axes.remove()
    for ax, group in zip(axes.flat, groups, strict=False):
        ax.set_title(style.format_label(describe_setting(group.iloc[0], keys), 46))
        ax.set_ylabel(METRIC_LABELS[group["metric"].iloc[0]])
    return figure, list(zip(axes.flat, groups, strict=False))


def _add_legend(figure: Figure, entries: dict[str, Any]) -> None:
    columns = len(entries) if sum(len(name) + 9 for name in entries) < 85 else 2
    figure.legend(entries.values(), entries, loc="lower center", ncols=columns)


def _select_error_scale(ax: Axes, axis_name: str, rows: pd.DataFrame) -> None:
    if (rows["metric"] == "rmse").all() and (rows["mean"] > 0).all():
        scales.select_axis_scale(ax, axis_name, rows["mean"])


def plot_score_curves(sweep: Sweep, key: str) -> Iterator[CaptionedFigure]:
    """Plot the score against `key`. A setting with no numeric value of it is a horizontal line."""
    panel_keys = [name for name in sweep.problem_keys if name != key]
    rows = sweep.scores.assign(x=parse_numbers(sweep.scores[key]))
    rows = rows[rows.groupby(get_group_indices(rows, panel_keys))["x"].transform("nunique") > 1]
    name = "curve_" + re.sub(r"\W", "_", key)
    return _plot_pages(name, rows, panel_keys, partial(_plot_score_curve, sweep, key, panel_keys))


def _plot_score_curve(
    sweep: Sweep, key: str, panel_keys: list[str], rows: pd.DataFrame
) -> tuple[Figure, str]:
    note = ""
    rows = rows.assign(**{key: rows[key].where(rows["x"].isna())})
    line_keys = list(dict.fromkeys([*sweep.method_keys, key]))
    if get_group_indices(rows, line_keys).max() >= MAX_LINES:
        line_keys = list(dict.fromkeys([*sweep.variant_keys, key]))
        rows = select_best_rows(rows, [*panel_keys, *line_keys, "x"])
        note += "; other numbers at their best"
    rows, lines_note = _select_lines(rows, line_keys, panel_keys)

    line_properties = _build_line_styles(rows.drop_duplicates("line"), line_keys)
    figure, panels = _create_group_panels(rows, panel_keys, legend_entry_count=len(line_properties))
    entries = {}
    for ax, panel in panels:
        for line, points in panel.sort_values("x").groupby("line"):
            entries[line_properties[line]["label"]] = draw_line(
                ax, points, "x", **line_properties[line]
            )
        ax.set_xlabel(style.format_label(key))
        ax.grid()
        scales.select_axis_scale(ax, "x", panel["x"])
        _select_error_scale(ax, "y", panel)
        scales.limit_axis_to_means(ax, panel["mean"])
    _add_legend(figure, entries)
    intervals = _describe_intervals(rows, sweep.sample_key)
    return figure, f"Score against {key}: {intervals}{note}{lines_note}"


def _select_lines(
    rows: pd.DataFrame, line_keys: list[str], panel_keys: list[str]
) -> tuple[pd.DataFrame, str]:
    """Add the column `line`, and keep the MAX_LINES lines that rank best within any panel."""
    rows = rows.assign(line=get_group_indices(rows, line_keys))
    if rows["line"].max() < MAX_LINES:
        return rows, ""
    ranks = rows["loss"].groupby(get_group_indices(rows, panel_keys)).rank(method="first")
    best_lines = ranks.groupby(rows["line"]).min().nsmallest(MAX_LINES, keep="first").index
    is_selected = rows["line"].isin(best_lines) | (ranks == 1)  # no panel is left empty
    return rows[is_selected], f"; best {rows.loc[is_selected, 'line'].nunique()} lines"


def _build_line_styles(lines: pd.DataFrame, keys: list[str]) -> dict[int, dict[str, Any]]:
    """Distinguish models by color and a model's lines by line style. With one model, use both."""
    line_properties = {}
    for model, rows in lines.groupby("model"):
        for index, row in enumerate(rows.to_dict("records")):
            properties = style.get_model_style(str(model))
            if index:
                properties["marker"] = style.MARKERS[-index]
            if len(rows) == len(lines) > 1:
                properties["color"] = style.PALETTE[index % len(style.PALETTE)]
            line_properties[row["line"]] = properties | {
                "linestyle": style.LINE_STYLES[index % len(style.LINE_STYLES)],
                "label": style.format_label(describe_setting(row, keys), 42),
            }
    return line_properties


def draw_line(ax: Axes, points: pd.DataFrame, x: str, **properties: Any) -> Any:
    """Draw means and their interval band against `x`, or a horizontal line if `x` is missing."""
    band_properties = {"color": properties["color"], "alpha": 0.16, "linewidth": 0}
    if x not in points or points[x].isna().all():
        point = points.iloc[0]
        if pd.notna(point["ci_low"]):
            ax.axhspan(point["ci_low"], point["ci_high"], **band_properties)
        properties["marker"] = ""
        return ax.axhline(point["mean"], **properties)
    ax.fill_between(points[x], points["ci_low"], points["ci_high"], **band_properties)
    properties.setdefault("markevery", max(1, len(points) // 15))
    return ax.plot(points[x], points["mean"], **properties)[0]


def plot_heat_maps(sweep: Sweep, x: str, y: str) -> Iterator[CaptionedFigure]:
    """Yield one figure per data set, because their scores have different scales."""
    panel_keys = [key for key in (*sweep.variant_keys, *sweep.problem_keys) if key not in (x, y)]
    rows = sweep.scores.assign(x=parse_numbers(sweep.scores[x]), y=parse_numbers(sweep.scores[y]))
    groups = _split_groups(rows.dropna(subset=["x", "y"]), [*_list_dataset_keys(rows), "metric"])
    for number, group in enumerate(groups, 1):
        name = f"heat_map_{number}" if len(groups) > 1 else "heat_map"
        plot_page = partial(_plot_heat_map, panel_keys, x, y)
        yield from _plot_pages(name, group, panel_keys, plot_page, PANELS_PER_FIGURE)


def _plot_heat_map(panel_keys: list[str], x: str, y: str, rows: pd.DataFrame) -> tuple[Figure, str]:
    cells = select_best_rows(rows, [*panel_keys, "x", "y"])
    note = "; other numbers at their best" if len(cells) < len(rows) else ""
    metric, means = cells["metric"].iloc[0], cells["mean"]
    norm = scales.create_color_norm(means)
    figure, panels = _create_group_panels(cells, panel_keys, has_colorbar=True)
    for ax, panel in panels:
        table = panel.pivot(index="y", columns="x", values="mean")
        mappable = ax.imshow(
            table,
            origin="lower",
            aspect="auto",
            interpolation="nearest",
            norm=norm,
            cmap="viridis_r" if metric == "rmse" else "viridis",
        )
        best_cell = panel.loc[panel["loss"].idxmin()]
        ax.plot(
            table.columns.get_loc(best_cell["x"]),
            table.index.get_loc(best_cell["y"]),
            **style.HIGHLIGHT_STYLE,
        )
        for axis, values, name in ((ax.xaxis, table.columns, x), (ax.yaxis, table.index, y)):
            texts = [format_value(v if v == int(v) else float(f"{v:.3g}")) for v in values]
            max_ticks = (68 if len(panels) == 1 else 40) // (2 + max(map(len, texts)))
            stride = -(-len(texts) // (max_ticks if axis is ax.xaxis else 12))
            axis.set_ticks(range(0, len(texts), stride), texts[::stride])
            axis.set_label_text(style.format_label(name))
    rightmost_ax = panels[panels[0][0].get_gridspec().ncols - 1][0]  # type: ignore[union-attr]
    style.add_colorbar(rightmost_ax, mappable, METRIC_LABELS[metric])
    dataset = describe_setting(cells.iloc[0], _list_dataset_keys(cells))
    return figure, f"Mean score on {dataset}, with a star on the best{note}"


def plot_model_comparisons(sweep: Sweep) -> Iterator[CaptionedFigure]:
    return _plot_pages("models", sweep.scores, sweep.problem_keys, partial(_plot_models, sweep))


def _plot_models(sweep: Sweep, rows: pd.DataFrame) -> tuple[Figure, str]:
    note = ""
    if get_group_indices(rows, sweep.method_keys).max() >= MAX_LINES:
        best_rows = select_best_rows(rows, [*sweep.problem_keys, *sweep.variant_keys])
        note += "; each at its best" if len(best_rows) < len(rows) else ""
        rows = best_rows
    groups = _split_groups(rows, sweep.problem_keys)
    max_group_size = max(map(len, groups))
    note += f"; best {MAX_MODELS}" if max_group_size > MAX_MODELS else ""
    columns = min(len(groups), 2) if len(groups) <= 6 else 3
    size = (6.6 if columns == 1 else 5.4, 1.2 + 0.27 * min(max_group_size, MAX_MODELS))
    figure, axes = style.create_panels(-(-len(groups) // columns), columns, size)
    for unused_axes in axes.flat[len(groups) :]:
        unused_axes.remove()
    for ax, group in zip(axes.flat, groups, strict=False):
        group = group.nsmallest(MAX_MODELS, "loss").sort_index()
        names = []
        for position, (setting, row) in enumerate(group.iterrows()):
            properties = style.get_model_style(row["model"])
            jobs = sweep.rows.loc[sweep.rows["setting"] == setting, "score"].to_numpy()
            jobs = jobs[sample_row_indices(len(jobs), 200)]
            ax.plot(
                jobs, np.full(len(jobs), position + 0.25), "|", color=properties["color"], alpha=0.5
            )
            ax.plot(row[["ci_low", "ci_high"]], [position, position], color=properties["color"])
            ax.plot(row["mean"], position, markersize=6, **properties)
            names.append(style.format_label(describe_setting(row, sweep.method_keys)))
        ax.set_yticks(range(len(group)), names)
        ax.set(ylim=(len(group) - 0.4, -0.6), xlabel=METRIC_LABELS[row["metric"]])
        ax.set_title(style.format_label(describe_setting(row, sweep.problem_keys)))
        ax.locator_params("x", nbins=4)
        ax.grid(axis="x")
        _select_error_scale(ax, "x", group)
    intervals = _describe_intervals(rows, sweep.sample_key)
    return figure, f"Models: a tick per job, {intervals}{note}"


def plot_fit_times(sweep: Sweep, is_per_row: bool = False) -> Iterator[CaptionedFigure]:
    """Online filters are compared by their time per training row."""
    numeric = sweep.numeric_keys
    panel_keys = [key for key in sweep.problem_keys if key not in numeric]
    rows = sweep.scores[sweep.scores["fit_seconds"] > 0]
    label = "fit time, seconds"
    if is_per_row:
        rows = rows.assign(fit_seconds=1e6 * rows["fit_seconds"] / rows["n_train"])
        label = "fit time per row, µs"
    return _plot_pages("fit_time", rows, panel_keys, partial(_plot_fit_times, panel_keys, label))


def _plot_fit_times(panel_keys: list[str], label: str, rows: pd.DataFrame) -> tuple[Figure, str]:
    figure, panels = _create_group_panels(
        rows, panel_keys, legend_entry_count=rows["model"].nunique()
    )
    entries = {}
    for ax, panel in panels:
        for model, points in panel.groupby("model", sort=False):
            [entries[style.format_label(model)]] = ax.plot(
                points["fit_seconds"],
                points["mean"],
                linestyle="none",
                markeredgewidth=0,
                markersize=7 if len(panel) < 100 else 3.5,
                alpha=0.8,
                **style.get_model_style(str(model)),
            )
        ax.set_xlabel(label)
        ax.grid()
        scales.select_axis_scale(ax, "x", panel["fit_seconds"])
        _select_error_scale(ax, "y", panel)
    _add_legend(figure, entries)
    return figure, "Score against fit time, a point per setting"


def plot_learning_curves(sweep: Sweep, curves: pd.DataFrame) -> Iterator[CaptionedFigure]:
    rows = sweep.scores[sweep.scores.index.isin(curves["setting"])]
    plot_page = partial(_plot_learning_curves, sweep, dict(list(curves.groupby("setting"))))
    return _plot_pages("learning_curves", rows, sweep.problem_keys, plot_page)


def _plot_learning_curves(
    sweep: Sweep, curves: dict[Any, pd.DataFrame], rows: pd.DataFrame
) -> tuple[Figure, str]:
    rows, note = _select_lines(rows, sweep.method_keys, sweep.problem_keys)
    line_properties = _build_line_styles(rows.drop_duplicates("line"), sweep.method_keys)
    figure, panels = _create_group_panels(rows, sweep.problem_keys, len(line_properties))
    entries = {}
    for ax, panel in panels:
        for setting, line in panel["line"].items():
            curve, properties = curves[setting], line_properties[line]
            sample_count = curve["update"].max() * curve["n"].max()
            count = np.clip(sample_count // CURVE_POINT_SAMPLES, MIN_CURVE_POINTS, MAX_CURVE_POINTS)
            blocks = np.arange(len(curve)) * count // len(curve)
            points = curve[["update", "mse"]].groupby(blocks).mean()
            [entries[properties["label"]]] = ax.plot(
                points["update"],
                convert_to_decibels(points["mse"]),
                linewidth=1.1,
                markevery=max(1, len(points) // 8),
                **properties,
            )
        ax.set(xlabel="updates", ylabel="MSE before the update, dB")
        ax.grid()
    _add_legend(figure, entries)
    return figure, f"Learning curves, averaged over {sweep.sample_key}s{note}"
