"""The files of `kexp compare`: the table as CSV, Markdown and LaTeX, and the ranks."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from kexp.core.atomic_files import atomic_write
from kexp.evaluation.comparison.cells import SIGNIFICANCE_LEVEL, Comparison
from kexp.evaluation.comparison.ranks import Ranking
from kexp.report.tables import write_csv
lazy from kexp.report.plots import rank_diagram, style

CSV_COLUMNS = (
    *("model", "data", "metric", "mean", "standard_error", "n", "n_failed"),
    *("is_best", "is_tied", "is_paired", "p_value", "mean_rank"),
)
MIN_DIGITS, MAX_DIGITS = 3, 6
# Means outside this range of powers of ten are written with an exponent.
MIN_EXPONENT, MAX_EXPONENT = -3, 5
_LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    # After a row's \\, a bracket or a star would be read as its argument.
    | {character: f"{{{character}}}" for character in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
    }
)


@dataclass(frozen=True)
class Markup:
    """Format strings for one output language."""

    escape: Callable[[str], str]
    bold: str
    plus_minus: str = " ± "
    minus: str = "-"
    power: str = "{}e{}"
    failure_mark: str = "†"


def _flatten_text(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def escape_latex(text: str) -> str:
    return re.sub("-(?=-)", "-{}", _flatten_text(text).translate(_LATEX_ESCAPES))


def escape_markdown(text: str) -> str:
    # An underscore between letters or digits is never emphasis.
    special = r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])"
    return re.sub(special, r"\\\g<0>", _flatten_text(text))


TEXT = Markup(_flatten_text, "{} *")
MARKDOWN = Markup(escape_markdown, "**{}**")
LATEX = Markup(
    escape_latex, r"\textbf{{{}}}", r" $\pm$ ", "$-$", r"{}$\times 10^{{{}}}$", r"$^\dagger$"
)


def format_estimate(mean: float, error: float, markup: Markup) -> str:
    """Round to the standard error's second digit, within MIN_DIGITS to MAX_DIGITS of the mean."""
    has_error = error > 0
    magnitude = max(abs(mean), error if has_error else 0)
    exponent = math.floor(math.log10(magnitude)) if magnitude else 0
    digits = exponent - math.floor(math.log10(error)) + 2 if has_error else MIN_DIGITS + 1
    digits = min(max(digits, MIN_DIGITS), MAX_DIGITS)
    shift = 0 if MIN_EXPONENT <= exponent <= MAX_EXPONENT else exponent
    decimals = max(0, digits - 1 - exponent + shift)
    numbers = [f"{x / 10.0**shift:.{decimals}f}" for x in (mean, error)[: 1 + has_error]]
    text = markup.plus_minus.join(numbers).replace("-", markup.minus)
    return markup.power.format(f"({text})" if has_error else text, shift) if shift else text


def _format_cell(cell: dict[Any, Any], markup: Markup) -> str:
    if cell["n"] == 0:
        return "failed" if cell["n_failed"] else "n/a"
    text = format_estimate(cell["mean"], cell["standard_error"], markup)
    text += markup.failure_mark if cell["n_failed"] else ""
    return markup.bold.format(text) if cell["is_best"] or cell["is_tied"] else text


def build_table(comparison: Comparison, markup: Markup) -> list[list[str]]:
    """Return the row of data sets, the row of their metrics, and a row per model."""
    cells = comparison.cells
    metrics = cells.groupby("data", sort=False)["metric"].first()
    texts = {(c["model"], c["data"]): _format_cell(c, markup) for c in cells.to_dict("records")}
    return [
        ["Model", *map(markup.escape, metrics.index)],
        ["", *map(markup.escape, metrics)],
        *(
            [markup.escape(model), *(texts.get((model, data), "n/a") for data in metrics.index)]
            for model in cells["model"].unique()
        ),
    ]


def list_notes(comparison: Comparison) -> list[str]:
    cells, notes = comparison.cells, list(comparison.notes)
    if cells["n_failed"].any():
        notes.append(
            "A dagger marks a mean without the jobs that failed or diverged. A model with such a "
            "job is never the best, and ranks last on that data set."
        )
    if (cells["n"] == 1).any():
        notes.append("A single job has no standard error and no test. Run several seeds or folds.")
    return notes


def describe_table(marker: str) -> str:
    return (
        f"Mean and standard error over seeds, or over the folds of one seed. {marker} marks the "
        f"best, and those tied with it by a t-test at {SIGNIFICANCE_LEVEL:.0%}, paired where the "
        "test rows are the same."
    )


def format_markdown(comparison: Comparison) -> str:
    names, metrics, *rows = build_table(comparison, MARKDOWN)
    header = [f"{name} ({m})" if m else name for name, m in zip(names, metrics, strict=True)]
    alignment = [":--", *["--:"] * (len(names) - 1)]
    table = "\n".join(f"| {' | '.join(row)} |" for row in (header, alignment, *rows))
    notes = map(escape_markdown, [describe_table("Bold"), *list_notes(comparison)])
    return "\n\n".join([table, *notes]) + "\n"


def format_latex(comparison: Comparison) -> str:
    table = build_table(comparison, LATEX)
    names, metrics, *rows = (" & ".join(row) + r" \\" for row in table)
    notes = [describe_table("Bold"), *list_notes(comparison)]
    lines = [
        r"% Needs \usepackage{booktabs}.",
        *(f"% {escape_latex(note)}" for note in notes),
        rf"\begin{{tabular}}{{l{'r' * (len(table[0]) - 1)}}}",
        *(r"\toprule", names, metrics, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}"),
    ]
    return "\n".join(lines) + "\n"


def write_comparison(
    directory: Path, comparison: Comparison, ranking: Ranking | None, figure_format: str
) -> list[Path]:
    mean_ranks = pd.Series(dtype=float) if ranking is None else ranking.mean_ranks
    cells = comparison.cells.assign(mean_rank=comparison.cells["model"].map(mean_ranks))
    paths = [write_csv(cells[list(CSV_COLUMNS)], directory / "comparison.csv")]
    for suffix, format_text in (("md", format_markdown), ("tex", format_latex)):
        paths.append(directory / f"comparison.{suffix}")
        with atomic_write(paths[-1]) as temporary_path:
            temporary_path.write_text(format_text(comparison), "utf-8")
    if ranking is not None:
        paths.append(write_csv(ranking.pairs, directory / "rank_tests.csv"))
        with style.apply_style():
            figure = rank_diagram.plot_ranks(ranking)
            for suffix in dict.fromkeys(["png", figure_format]):
                paths.append(style.save_figure(figure, directory / f"ranks.{suffix}"))
    return paths
