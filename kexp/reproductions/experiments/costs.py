"""The error-variance paper's classifiers, at its captions' values, tuned, and with controls."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd

from kexp.evaluation.settings import select_rows
from kexp.report.plots.reproductions.costs import plot_case_regions, plot_error_sweep
from kexp.reproductions.claims import Claim, Condition, compute_ratio
from kexp.reproductions.experiments.base import (
    FigureSpec,
    Findings,
    JobResults,
    register_experiment,
)

CITATION = "Pakizeh Hajiyar and Sadoghi Yazdi, on an MSE cost with minimum error variance"
MAX_SUCCESS_ERROR_PERCENT = 5
MAX_BOUND_RATIO = 0.9
ROBUST = "robust"
TUNED_KEYS = ["step", "penalty", "sigma"]
SETTING_KEYS = ["data", "balanced", "order", "model", "cost", *TUNED_KEYS]
COMPARED_KEYS = ["grid", "data", "data.balanced", "data.order", "model", "model.cost"]
BEST, BALANCED, SCATTERED = (
    "best values",
    "balanced classes",
    "outliers scattered through their class",
)
CONTROLS = {
    BALANCED: {"balanced": True, "order": "by_class"},
    SCATTERED: {"balanced": False, "order": "scattered"},
}
PAPER_DATA_SETTINGS = {"balanced": False, "order": "by_class"}

# Each method's settings, for each interpretation of the paper's captions.
type Captions = Mapping[str, Mapping[str, Mapping[str, float]]]


@dataclass(frozen=True)
class MethodErrors:
    """The methods' mean test errors, in percent, on one data set in one case."""

    rows: pd.DataFrame

    def get_error(self, method: str, statistic: str = "mean") -> float:
        """Return a statistic of the error. If there is no interval, both bounds are the mean."""
        rows = self.rows[self.rows["method"] == method]
        return float(rows[statistic].fillna(rows["mean"]).clip(lower=0).min())

    def require_success(
        self, *methods: str, limit: float = MAX_SUCCESS_ERROR_PERCENT
    ) -> list[Condition]:
        return [
            Condition(f"{name} error", self.get_error(name), "≤", limit, "%") for name in methods
        ]

    def require_failure(self, *methods: str) -> list[Condition]:
        return [
            Condition(f"{name} error", self.get_error(name), "≥", MAX_SUCCESS_ERROR_PERCENT, "%")
            for name in methods
        ]

    def require_lower_error(self, method: str, other: str) -> list[Condition]:
        """Require the 95% interval of `method` to be below that of `other`."""
        value = compute_ratio(self.get_error(method, "ci_high"), self.get_error(other, "ci_low"))
        quantity = f"{method}'s upper bound / {other}'s lower"
        mean_ratio = compute_ratio(self.get_error(method), self.get_error(other))
        return [Condition(quantity, value, "≤", MAX_BOUND_RATIO, asymptotic_value=mean_ratio)]


@dataclass(frozen=True)
class PaperClaim:
    data: str
    text: str
    main: Callable[[MethodErrors], list[Condition]]
    secondary: Callable[[MethodErrors], list[Condition]] = lambda errors: []
    controls: Sequence[str] = ()


@register_experiment(
    "batch_costs", f"{CITATION}, figures 2 to 4.", [*COMPARED_KEYS, "model.penalty"]
)
def analyze_batch_costs(results: JobResults) -> Findings:
    variance, consecutive = "variance_mse", "consecutive_mse"
    claims = [
        PaperClaim(
            "elongated",
            "only the variance cost separates the classes well",
            lambda errors: errors.require_lower_error(variance, "mse"),
            lambda errors: (
                errors.require_lower_error(variance, consecutive) + errors.require_success(variance)
            ),
            controls=[BALANCED],
        ),
        PaperClaim(
            "label_noise",
            "all three costs succeed",
            lambda errors: errors.require_success("mse", variance, consecutive),
        ),
        PaperClaim(
            "outliers",
            "only MSE fails",
            lambda errors: (
                errors.require_lower_error(variance, "mse")
                + errors.require_lower_error(consecutive, "mse")
            ),
            lambda errors: errors.require_success(variance, consecutive),
            controls=[BALANCED, SCATTERED],
        ),
    ]
    captions = {"caption values": {variance: {"penalty": 100}, consecutive: {"penalty": 2}}}
    return _build_findings(results, captions, claims, "penalty")


@register_experiment(
    "online_costs", f"{CITATION}, figures 5 to 8.", [*COMPARED_KEYS, "model.step", "model.penalty"]
)
def analyze_online_costs(results: JobResults) -> Findings:
    claims = [
        PaperClaim(
            "elongated",
            "LMS and RLMS succeed",
            lambda errors: errors.require_success("lms", "rlms"),
        ),
        PaperClaim(
            "label_noise",
            "LMS and RLMS succeed",
            lambda errors: errors.require_success("lms", "rlms"),
        ),
        PaperClaim(
            "outliers",
            "only RLMS resists",
            lambda errors: errors.require_lower_error("rlms", "lms"),
            lambda errors: errors.require_success("rlms"),
            controls=[BALANCED],
        ),
        PaperClaim(
            "rings", "LMS and RLMS fail", lambda errors: errors.require_failure("lms", "rlms")
        ),
    ]
    captions = {"caption values": {"lms": {"step": 0.04}, "rlms": {"step": 0.04, "penalty": 0.001}}}
    return _build_findings(results, captions, claims, "step")


@register_experiment(
    "kernel_costs",
    f"{CITATION}, figures 9 to 11.",
    [*COMPARED_KEYS, "model.penalty", "model.sigma"],
)
def analyze_kernel_costs(results: JobResults) -> Findings:
    claims = [
        PaperClaim(
            data,
            "all three methods succeed",
            lambda errors: errors.require_success("klms", "krlms", "krmse"),
        )
        for data in ("outliers", "rings", "moons")
    ]
    # The captions' 4.5 and 5 are either the penalty or the width. The other is then 1.
    fixed_widths = {"klms": {"sigma": 1}, ROBUST: {"sigma": 1}}
    captions: Captions = {
        "captions read as penalties": fixed_widths
        | {"krlms": {"penalty": 4.5, "sigma": 1}, "krmse": {"penalty": 5, "sigma": 1}},
        "captions read as widths": fixed_widths
        | {"krlms": {"penalty": 1, "sigma": 4.5}, "krmse": {"penalty": 1, "sigma": 5}},
    }
    return _build_findings(results, captions, claims, "sigma")


def _select_cases(errors: pd.DataFrame, captions: Captions) -> pd.DataFrame:
    """Select each method's row in each case. Controls reuse the settings of the `BEST` case."""
    selected = []
    for (_, method), rows in errors.groupby(["data", "method"], sort=False):
        paper_rows = select_rows(rows, **PAPER_DATA_SETTINGS)
        cases = {
            case: select_rows(paper_rows, **values.get(str(method), {}))
            for case, values in captions.items()
        }
        cases[BEST] = paper_rows.nsmallest(1, "mean")
        for best in cases[BEST][TUNED_KEYS].to_dict("records"):
            cases |= {
                case: select_rows(rows, **control, **best) for case, control in CONTROLS.items()
            }
        selected += [matches.head(1).assign(case=case) for case, matches in cases.items()]
    return pd.concat(selected, ignore_index=True) if selected else errors.assign(case="")


def _name_methods(errors: pd.DataFrame) -> pd.Series:
    """Name each row by its model, or "robust". An ambiguous name becomes the model and cost."""
    methods = errors["model"].mask(errors["cost"] == ROBUST, ROBUST)
    full_names = errors["model"].astype(str) + ", " + errors["cost"].astype(str) + " cost"
    return methods.mask(full_names.groupby(methods).transform("nunique") > 1, full_names)


def _build_findings(
    results: JobResults, captions: Captions, paper_claims: list[PaperClaim], swept_key: str
) -> Findings:
    errors = results.select_grids("seeds").compute_means(SETTING_KEYS, "error_rate", scale=100)
    errors = errors.assign(quantity="test error, %", method=_name_methods(errors))
    cases = _select_cases(errors, captions)

    def get_case_errors(data: str, case: str) -> MethodErrors:
        return MethodErrors(select_rows(cases, data=data, case=case))

    claims = []
    for claim in paper_claims:
        for case in (*captions, BEST, *claim.controls):
            measured = get_case_errors(claim.data, case)
            text = f"On {claim.data}, {claim.text} ({case})"
            origin: Any = "ours" if case in CONTROLS else "source"
            scope = {"grid": "seeds", "data": claim.data}
            claims.append(
                Claim(text, claim.main(measured), claim.secondary(measured), origin, scope)
            )
    claims += [
        Claim(
            f"On outliers, the robust cost resists ({case})",
            get_case_errors("outliers", case).require_success(ROBUST, limit=1),
            origin="ours",
            scope={"grid": "seeds", "data": "outliers"},
        )
        for case in (BEST, BALANCED)
    ]

    # Reordering the rows does not change the plotted samples, so that case has no figure.
    plotted = cases[cases["case"] != SCATTERED]
    regions, samples = _load_regions(results.select_grids("pictures").select_first_seed(), plotted)
    figures: dict[str, FigureSpec] = {
        f"regions_{data}": FigureSpec(
            f"{data}: one seed's regions, and mean test error with its 95% interval",
            partial(plot_case_regions, tuned_keys=TUNED_KEYS),
            [select_rows(table, data=data) for table in (plotted, regions, samples)],
        )
        for data in plotted["data"].unique()
    }
    figures["sweep"] = FigureSpec(
        f"Test error against {swept_key}, any other setting at its best",
        partial(plot_error_sweep, key=swept_key),
        [errors],
    )
    return Findings(
        {"sweep": errors, "cases": cases, "regions": regions, "samples": samples}, figures, claims
    )


def _load_regions(results: JobResults, cases: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Load the decision regions and the samples of each case's job."""
    jobs = results.rows.reindex(columns=list(dict.fromkeys([*SETTING_KEYS, "job", "status"])))
    keys = dict.fromkeys(SETTING_KEYS, object)
    matched = JobResults(
        cases.astype(keys).merge(jobs.astype(keys).drop_duplicates(SETTING_KEYS)), results.records
    )
    regions = matched.load_arrays(["data", "case", "method"], "points", "margin")
    # All methods of a case have the same samples.
    one_job_per_case = JobResults(
        matched.rows[matched.rows["status"] == "ok"].drop_duplicates(["data", "case"]),
        results.records,
    )
    return regions.round(5), one_job_per_case.load_arrays(["data", "case"], "X", "y")
