"""The lecture notes' two figures: width selection, and kernel ridge against an RBF network."""

from typing import Any

import numpy as np
import pandas as pd

from kexp.evaluation.settings import format_value, parse_numbers, select_rows
from kexp.evaluation.statistics import compute_means, get_min_mean
from kexp.report.plots.reproductions.kernel_ridge import plot_rbf_comparison, plot_width_selection
from kexp.reproductions.claims import Claim, Condition, compute_ratio
from kexp.reproductions.experiments.base import (
    FigureSpec,
    Findings,
    JobResults,
    register_experiment,
)

CITATION = "Lecture notes on kernel regression"
NARROW_SIGMA, WIDE_SIGMA = 0.1, 3


def _load_fits(results: JobResults) -> tuple[pd.DataFrame, pd.DataFrame]:
    plotted = results.select_grids("pictures").select_first_seed()
    fits = plotted.load_arrays(["model", "sigma"], "points", "fit", "truth")
    if "x2" in fits:  # an override selected data with two inputs
        fits = fits.head(0)
    return fits, plotted.load_arrays([], "X", "y").drop_duplicates()


@register_experiment(
    "krr_model_selection", f"{CITATION}, on selecting the hyperparameters.", ["grid", "model.sigma"]
)
def analyze_krr_model_selection(results: JobResults) -> Findings:
    fits, samples = _load_fits(results)
    seeds, keys = results.select_grids("seeds"), ["model", "sigma"]
    jobs = seeds.load_arrays([*keys, "seed", "rmse"], "training", "held_out")
    errors = pd.concat(
        [compute_means(jobs, keys, quantity) for quantity in ("training", "held_out", "rmse")],
        ignore_index=True,
    )

    training, test = (select_rows(errors, quantity=name) for name in ("training", "rmse"))
    narrow_sigma, wide_sigma = _select_widths(test["sigma"])
    has_several_widths = test["sigma"].nunique() > 1
    narrow = get_min_mean(test, sigma=narrow_sigma)
    wide = get_min_mean(test, sigma=wide_sigma) if has_several_widths else np.nan
    selected_rmse = jobs.sort_values("held_out").drop_duplicates("seed")["rmse"].mean()
    claims = [
        Claim(
            f"The narrow kernel (sigma {format_value(narrow_sigma)}) overfits",
            [
                Condition(
                    "its training RMSE / its test RMSE",
                    compute_ratio(get_min_mean(training, sigma=narrow_sigma), narrow),
                    "≤",
                    0.25,
                )
            ],
            [
                Condition(
                    f"its test RMSE / that at sigma {format_value(wide_sigma)}",
                    compute_ratio(narrow, wide),
                    "≥",
                    1,
                )
            ],
            scope={"grid": "seeds"},
        ),
        Claim(
            "Leave-one-out error finds a good width",
            [
                Condition(
                    "test RMSE, picked / best fixed width",
                    compute_ratio(selected_rmse, get_min_mean(test))
                    if has_several_widths
                    else np.nan,
                    "≤",
                    1.25,
                )
            ],
            origin="ours",
            scope={"grid": "seeds"},
        ),
    ]
    figure = FigureSpec(
        "Kernel ridge on a noisy cubic", plot_width_selection, [fits, samples, errors]
    )
    return Findings(
        {"fits": fits, "samples": samples, "errors": errors}, {"widths": figure}, claims
    )


def _select_widths(sigmas: pd.Series) -> tuple[Any, Any]:
    """Return the source's two sigmas if both are in `sigmas`, otherwise the minimum and maximum."""
    by_value = dict(zip(parse_numbers(sigmas), sigmas, strict=True))
    values = [value for value in by_value if not np.isnan(value)]
    if not values:
        return NARROW_SIGMA, WIDE_SIGMA
    narrow, wide = (
        (NARROW_SIGMA, WIDE_SIGMA)
        if {NARROW_SIGMA, WIDE_SIGMA} <= set(values)
        else (min(values), max(values))
    )
    return by_value[narrow], by_value[wide]


@register_experiment(
    "krr_vs_rbf",
    f"{CITATION}, the comparison with RBF regression. Its figure is lost, and it states no claim.",
    seeds=["model", "model.ridge"],
    pictures=["model", "model.sigma"],
)
def analyze_krr_vs_rbf(results: JobResults) -> Findings:
    fits, samples = _load_fits(results)
    errors = results.select_grids("seeds").compute_means(["model", "ridge"], "rmse_truth")
    krr, rbf = (get_min_mean(errors, model=model) for model in ("krr", "rbf_network"))
    curves = fits.pivot_table("fit", ["sigma", "x1"], "model").reindex(
        columns=["krr", "rbf_network"]
    )
    max_difference = (curves["krr"] - curves["rbf_network"]).abs().max()
    center_counts = parse_numbers(pd.Series(results.get_values("n_centers")))
    center_counts = center_counts[center_counts < len(samples)].tolist()
    centers = (
        f"{format_value(center_counts[0])} centres" if center_counts else "every sample a centre"
    )
    claims = [
        Claim(
            f"With {centers}, an RBF network still differs from kernel ridge",
            [Condition("largest gap between their fits", max_difference, "≥", 0.01)],
            origin="ours",
            scope={"grid": "pictures"},
        ),
        Claim(
            "Each at its best ridge, they are about as accurate",
            [
                Condition(
                    "larger RMSE / smaller",
                    max(compute_ratio(krr, rbf), compute_ratio(rbf, krr)),
                    "≤",
                    1.25,
                )
            ],
            origin="ours",
            scope={"grid": "seeds"},
        ),
    ]
    figure = FigureSpec(
        "Kernel ridge and an RBF network on a noisy sine",
        plot_rbf_comparison,
        [fits, samples, errors],
    )
    return Findings(
        {"fits": fits, "samples": samples, "errors": errors}, {"comparison": figure}, claims
    )
