"""The report of a sweep: summary.csv, paired.csv, figures and report.html."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from kexp.evaluation.learning_curves import Curve, average_curves
from kexp.evaluation.paired import compute_paired_differences
from kexp.evaluation.summary import Sweep, summarize_results
from kexp.report.page import MAX_ROWS, Section, write_page
from kexp.report.tables import write_csv
lazy from kexp.report.plots import style, sweep_figures


def write_report(
    output_directory: Path,
    results: pd.DataFrame,
    plot_settings: Mapping[str, Any],
    title: str,
    curves: Mapping[int, Curve] | None = None,
) -> list[Path]:
    """Write the report. The page also embeds the PNG files already in `output_directory`."""
    sweep = summarize_results(results)
    paths = [write_csv(sweep.summary, output_directory / "summary.csv")]
    sections = [_build_summary_section(sweep)]
    if (curve_table := average_curves(sweep, curves) if curves else None) is not None:
        table = curve_table.drop(columns="setting")
        paths.append(write_csv(table, output_directory / "learning_curves.csv"))

    images = {path.stem: path.read_bytes() for path in sorted(output_directory.glob("*.png"))}
    if plot_settings["kind"] != "none" and len(sweep.rows) > 1:
        with style.apply_style():
            for name, figure, caption in sweep_figures.plot_sweep(sweep, curve_table):
                paths.append(
                    style.save_figure(
                        figure, output_directory / f"{name}.{plot_settings['format']}", caption
                    )
                )
                images[caption] = (
                    paths[-1].read_bytes()
                    if paths[-1].suffix == ".png"
                    else style.render_png(figure)
                )
    if images:
        sections.append(Section("Figures", figures=images))

    pairs = compute_paired_differences(sweep)
    if len(pairs):
        paths.append(write_csv(pairs, output_directory / "paired.csv"))
        text = f"Model a minus model b on the same {sweep.sample_key}s, with the 95% interval."
        sections.append(
            Section("Paired differences", text, pairs.replace("", None).dropna(axis=1, how="all"))
        )

    unfinished = results[results["status"] != "ok"]
    if len(unfinished):
        reasons = unfinished.groupby(["status", "model", "data", "error"], dropna=False).size()
        sections.append(Section("Failed jobs", table=reasons.reset_index(name="jobs")))
    counts = ", ".join(f"{n:,} {status}" for status, n in results["status"].value_counts().items())
    return [
        *paths,
        write_page(output_directory / "report.html", title, f"Jobs: {counts}.", sections),
    ]


def _build_summary_section(sweep: Sweep) -> Section:
    summary = sweep.summary
    text = (
        f"Means over n {sweep.sample_key}s, ± half the 95% interval. Selecting a setting "
        "by its test score biases that score optimistically."
    )
    if len(summary) > MAX_ROWS:
        summary = summary.loc[sweep.scores["loss"].reindex(summary.index).sort_values().index]
        text += " Rows are sorted by score, best first."
    measures = {
        name: list(
            map(_format_interval, summary[f"{name}_mean"], summary[f"{name}_ci_high"], strict=True)
        )
        for name in (key.removesuffix("_ci_high") for key in summary if key.endswith("_ci_high"))
    }
    table = summary[["model", "data", *sweep.swept_keys, "n", "n_failed"]].assign(**measures)
    if "note" in summary:
        table["note"] = summary["note"]
    return Section("Summary", text, table)


def _format_interval(mean: float, high: float) -> str:
    if math.isnan(mean):
        return ""
    return f"{mean:.4g}" if math.isnan(high) else f"{mean:.4g}\N{NBSP}±\N{NBSP}{high - mean:.2g}"
