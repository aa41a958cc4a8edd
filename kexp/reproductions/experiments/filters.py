"""Adaptive filters on series: Liu's two benchmarks, convergence, and error whitening."""

import numpy as np
import pandas as pd

from kexp.evaluation.settings import format_value, select_rows
from kexp.evaluation.statistics import compute_means, get_min_mean
from kexp.report.plots.reproductions.filters import (
    plot_channel_errors,
    plot_convergence,
    plot_mackey_glass,
    plot_weight_errors,
)
from kexp.reproductions.claims import Claim, Condition, compute_ratio
from kexp.reproductions.experiments.base import (
    FigureSpec,
    Findings,
    JobResults,
    register_experiment,
)

CITATION = "Liu, Príncipe and Haykin, Kernel Adaptive Filtering"


def _compute_learning_curves(results: JobResults, keys: list[str]) -> pd.DataFrame:
    return compute_means(
        results.load_arrays(keys, "steps", "test_errors"), [*keys, "steps"], "test_errors"
    )


def _build_klms_claims(errors: pd.DataFrame, noise: float | None = None) -> list[Claim]:
    errors = select_rows(errors, noise=noise)
    case = "" if noise is None else f" (noise {format_value(noise)})"
    scope = {} if noise is None else {"data.noise": noise}
    lms, klms, krr = (get_min_mean(errors, model=model) for model in ("lms", "klms", "krr"))
    return [
        Claim(
            f"KLMS is far better than LMS{case}",
            [Condition("error, klms / lms", compute_ratio(klms, lms), "≤", 0.75)],
            [Condition("error, klms / lms", compute_ratio(klms, lms), "≤", 0.5)],
            scope=scope,
        ),
        Claim(
            f"KLMS is near kernel ridge{case}",
            [
                Condition(
                    "(klms − krr) / (lms − krr)",
                    compute_ratio(klms - krr, abs(lms - krr)),
                    "≤",
                    0.25,
                )
            ],
            scope=scope,
        ),
    ]


@register_experiment(
    "klms_mackey_glass", f"{CITATION}, on predicting the Mackey-Glass series.", ["model"]
)
def analyze_klms_mackey_glass(results: JobResults) -> Findings:
    curves, errors = (
        _compute_learning_curves(results, ["model"]),
        results.compute_means(["model"], "mse"),
    )
    figure = FigureSpec(
        "One-step prediction of the Mackey-Glass series", plot_mackey_glass, [curves, errors]
    )
    return Findings(
        {"curves": curves, "errors": errors}, {"curves": figure}, _build_klms_claims(errors)
    )


@register_experiment(
    "klms_channel", f"{CITATION}, on equalising a nonlinear channel.", ["model", "data.noise"]
)
def analyze_klms_channel(results: JobResults) -> Findings:
    errors = results.compute_means(["model", "noise"], "error_rate")
    noises = results.get_values("noise") or [None]
    claims = [claim for noise in noises for claim in _build_klms_claims(errors, noise)]
    return Findings(
        {"errors": errors},
        {"errors": FigureSpec("Equalising a nonlinear channel", plot_channel_errors, [errors])},
        claims,
    )


@register_experiment(
    "convergence",
    "Pakizeh Hajiyar and Sadoghi Yazdi leave this comparison as future work, and state no claim.",
    ["model", "data", "data.noise_kind"],
)
def analyze_convergence(results: JobResults) -> Findings:
    keys = ["data", "noise_kind", "model"]
    curves, errors = _compute_learning_curves(results, keys), results.compute_means(keys, "r2")
    errors = errors.assign(mean=errors["mean"].replace(np.inf, -np.inf))
    has_several_tasks = (errors.groupby("model")["data"].nunique() > 1).any()
    errors_by_filter = errors.assign(
        model=errors["model"] + " on " + errors["data"] if has_several_tasks else errors["model"]
    )
    claims = [
        Claim(
            f"{f'Under {kind} noise, every' if kind else 'Every'} filter learns its task",
            [
                Condition(f"test R² of {row.model}", row.mean, "≥", 0.8)
                for row in select_rows(errors_by_filter, noise_kind=kind).itertuples()
            ],
            origin="ours",
            scope={"data.noise_kind": kind},
        )
        for kind in results.get_values("noise_kind") or [None]
    ]
    figure = FigureSpec("Learning curves: means and 95% intervals", plot_convergence, [curves])
    return Findings({"curves": curves, "errors": errors}, {"curves": figure}, claims)


@register_experiment(
    "error_whitening",
    "The error-whitening criterion: the cost of Erdogmus et al., ESANN 2003, at penalty −½.",
    noise=["model", "data.input_noise"],
    size=["model", "data.n_train"],
)
def analyze_error_whitening(results: JobResults) -> Findings:
    keys = ["model", "input_noise", "n_train"]
    by_noise, by_size = (
        results.select_grids(name).compute_means(keys, "weight_error") for name in ("noise", "size")
    )
    noisiest = select_rows(by_noise, input_noise=by_noise["input_noise"].max())

    def get_error(table: pd.DataFrame, model: str, **settings: float) -> float:
        return get_min_mean(table, model=model, **settings)

    def compute_error_reduction(model: str) -> float:
        sizes = by_size["n_train"]
        return (
            compute_ratio(
                *(get_error(by_size, model, n_train=n) for n in (sizes.max(), sizes.min()))
            )
            if sizes.nunique() > 1
            else np.nan
        )

    penalties = JobResults(
        select_rows(results.rows, model="consecutive_mse"), results.records
    ).get_values("penalty")
    penalty = "−½" if penalties in ([], [-0.5]) else format_value(penalties[0])
    claims = [
        Claim(
            f"With noisy inputs, penalty {penalty} recovers the weights and Wiener does not",
            [
                Condition(
                    "weight error at the most noise, whitening / Wiener",
                    compute_ratio(
                        get_error(noisiest, "consecutive_mse"), get_error(noisiest, "mse")
                    ),
                    "≤",
                    0.25,
                )
            ],
            scope={"grid": "noise"},
        ),
        Claim(
            "Wiener's error is bias, which more rows do not remove; "
            f"that of penalty {penalty} is not",
            [
                Condition(
                    "whitening's error, most / fewest rows",
                    compute_error_reduction("consecutive_mse"),
                    "≤",
                    0.5,
                )
            ],
            [
                Condition(
                    "Wiener's error, most / fewest rows", compute_error_reduction("mse"), "≥", 0.9
                )
            ],
            scope={"grid": "size"},
        ),
    ]
    figure = FigureSpec(
        "Identifying a filter from noisy inputs", plot_weight_errors, [by_noise, by_size]
    )
    return Findings({"by_noise": by_noise, "by_size": by_size}, {"weight_error": figure}, claims)
