"""Writing a reproduction's files, and the index page of several reproductions."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from kexp.core.errors import InputError, suggest_name
from kexp.evaluation.summary import summarize_results
from kexp.report.page import Section, write_page
from kexp.report.plots import style
from kexp.report.tables import read_results, write_csv
from kexp.reproductions.claims import VERDICT_RULE, build_claims_table
from kexp.reproductions.evaluation import evaluate_experiment
from kexp.reproductions.experiments import EXPERIMENTS
from kexp.reproductions.protocol import DefaultSettingsGetter, ExperimentProtocol
from kexp.reproductions.records import Record


def validate_report_name(name: str) -> None:
    if name not in EXPERIMENTS:
        raise InputError(
            f"There is no report named {name!r}. {suggest_name(str(name), EXPERIMENTS)}"
        )


def write_reproduction(
    name: str,
    output_directory: Path,
    results: pd.DataFrame,
    records: Callable[[str], Record],
    plot_settings: Mapping[str, Any],
    protocol: ExperimentProtocol,
    get_default_settings: DefaultSettingsGetter,
) -> list[Path]:
    validate_report_name(name)
    findings = evaluate_experiment(name, results, records, protocol, get_default_settings)
    tables = {
        "claims": build_claims_table(findings.claims),
        "summary": summarize_results(results).summary,
    }
    tables |= {stem: table for stem, table in findings.tables.items() if len(table)}
    paths = [write_csv(table, output_directory / f"{stem}.csv") for stem, table in tables.items()]
    with style.apply_style():
        for stem, spec in findings.figures.items():
            if plot_settings["kind"] != "none" and all(map(len, spec.tables)):
                figure = spec.plot(*spec.tables)
                paths.append(
                    style.save_figure(figure, output_directory / f"{stem}.png", spec.title)
                )
                if plot_settings["format"] != "png":  # the HTML pages embed the PNG
                    paths.append(
                        style.save_figure(
                            figure, output_directory / f"{stem}.{plot_settings['format']}"
                        )
                    )
    return [
        *paths,
        write_page(
            output_directory / "report.html",
            name,
            VERDICT_RULE,
            [_build_section(name, output_directory)],
        ),
    ]


def write_index(output_directory: Path, names: Sequence[str]) -> Path:
    """Write one page with the claims and figures of each subdirectory in `names`."""
    sections = [_build_section(name, output_directory / name) for name in names]
    return write_page(output_directory / "index.html", "Reproductions", VERDICT_RULE, sections)


def _build_section(name: str, output_directory: Path) -> Section:
    claims = output_directory / "claims.csv"
    return Section(
        name,
        EXPERIMENTS[name].source if name in EXPERIMENTS else "",
        read_results(claims) if claims.exists() else None,
        {
            f"{name}: {path.stem}": path.read_bytes()
            for path in sorted(output_directory.glob("*.png"))
        },
    )
