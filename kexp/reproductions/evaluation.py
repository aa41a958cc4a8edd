"""A reproduction's findings for each variant, labeled with its settings and seeds."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

import pandas as pd

from kexp.reproductions import seed_checks
from kexp.reproductions.claims import MIN_SEEDS, Claim
from kexp.reproductions.experiments import EXPERIMENTS
from kexp.reproductions.experiments.base import FigureSpec, Findings, JobResults
from kexp.reproductions.protocol import DefaultSettingsGetter, ExperimentProtocol
from kexp.reproductions.records import Record
from kexp.reproductions.variants import Variant, format_setting, format_settings, split_variants

MAX_DRAWN_VARIANTS = 6


def evaluate_experiment(
    name: str,
    results: pd.DataFrame,
    records: Callable[[str], Record],
    protocol: ExperimentProtocol,
    get_default_settings: DefaultSettingsGetter,
) -> Findings:
    """Analyze each variant and merge the findings.

    A table that differs between variants gains an `overrides` column, and such a figure is
    numbered.
    """
    experiment = EXPERIMENTS[name]
    results = results.reset_index(drop=True)
    reference = format_settings(pd.DataFrame(protocol.rows, dtype=object))
    seed_counts = {format_setting(grid): count for grid, count in protocol.seed_counts.items()}
    settings = format_settings(results)
    # A grid that the protocol lacks comes from a user's experiment file.
    required_seeds = settings["grid"].map(
        dict.fromkeys(settings["grid"], max(seed_counts.values(), default=1))
        | dict.fromkeys(reference["grid"], 1)
        | seed_counts
    )

    def analyze_rows(rows: pd.DataFrame) -> Findings:
        return experiment.analyze(JobResults.from_table(rows, records))

    variants = split_variants(settings, experiment.compared, experiment.compared_by_grid)
    claims: dict[str, Claim] = {}
    labeled: list[tuple[str, Findings]] = []
    for variant in variants:
        rows = results.loc[variant.settings.index]
        findings = analyze_rows(rows)
        labeled.append((variant.describe_overrides(reference, get_default_settings), findings))
        for claim in _flag_insufficient_seeds(
            findings.claims, variant, rows, required_seeds, analyze_rows
        ):
            overrides = variant.select_jobs(claim.scope).describe_overrides(
                reference, get_default_settings, list(claim.scope)
            )
            text = f"{claim.text} [{overrides}]" if overrides else claim.text
            # A claim whose jobs no swept key affects is the same in every variant.
            claims.setdefault(text, replace(claim, text=text))
    common_label = Variant(settings, {}).describe_overrides(reference, get_default_settings)
    figures = _merge_figures(labeled, common_label)
    return Findings(_merge_tables(labeled), figures, list(claims.values()))


def _merge_tables(labeled: Sequence[tuple[str, Findings]]) -> dict[str, pd.DataFrame]:
    merged = {}
    for stem, first in labeled[0][1].tables.items():
        tables = [(label, findings.tables[stem]) for label, findings in labeled]
        if all(table.equals(first) for _, table in tables):
            merged[stem] = first
        else:
            merged[stem] = pd.concat([table.assign(overrides=label) for label, table in tables])
    return merged


def _merge_figures(
    labeled: Sequence[tuple[str, Findings]], common_label: str
) -> dict[str, FigureSpec]:
    merged = {}
    for stem in dict.fromkeys(stem for _, findings in labeled for stem in findings.figures):
        figures = [(label, f.figures[stem]) for label, f in labeled if stem in f.figures]
        first = figures[0][1]
        if len(figures) == len(labeled) and all(
            all(map(pd.DataFrame.equals, figure.tables, first.tables, strict=False))
            for _, figure in figures
        ):
            figures = [(common_label, first)]
        for number, (label, figure) in enumerate(figures[:MAX_DRAWN_VARIANTS], 1):
            # A title describes the protocol, which any override may contradict.
            name = f"{stem}_{number}" if len(figures) > 1 else stem
            merged[name] = replace(figure, title=f"{stem}: {label}") if label else figure
    return merged


def _flag_insufficient_seeds(
    claims: list[Claim],
    variant: Variant,
    rows: pd.DataFrame,
    required_seeds: pd.Series,
    analyze_rows: Callable[[pd.DataFrame], Findings],
) -> list[Claim]:
    """Set `seed_shortage` on the claims whose verdicts other seeds could change."""

    @cache
    def compute_replicates() -> list[dict[str, Claim]]:
        is_repeated = required_seeds[rows.index] > 1
        seeds = rows.loc[is_repeated & (rows["status"] != "failed"), "seed"].unique()
        subsets = (rows[~is_repeated | (rows["seed"] != seed)] for seed in seeds)
        return [{claim.text: claim for claim in analyze_rows(subset).claims} for subset in subsets]

    def describe_shortage(claim: Claim) -> str:
        settings = variant.select_jobs(claim.scope).settings
        required = required_seeds[settings.index].max()
        if claim.verdict == "untested" or not required > 1:
            return ""
        count = seed_checks.count_seeds(rows, settings)
        if count < min(required, MIN_SEEDS):
            return f"seeds = {count}, of the protocol's {required}"
        if seed_checks.is_seed_invariant(rows, settings):
            return f"the seed changes no metric, so {count} seeds are one measurement"
        if count >= required:
            return ""
        replicates = [replicate.get(claim.text) for replicate in compute_replicates()]
        if seed_checks.is_verdict_stable(claim, replicates):
            return ""
        return f"seeds = {count}, of the protocol's {required}, and a limit is within their error"

    return [replace(claim, seed_shortage=describe_shortage(claim)) for claim in claims]
