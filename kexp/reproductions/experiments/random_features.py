"""Random Fourier features: fit time against the number of rows, and a fit on two inputs."""

from functools import partial

import numpy as np
import pandas as pd

from kexp.evaluation.settings import format_value, select_rows
from kexp.evaluation.statistics import get_min_mean
from kexp.report.plots.reproductions.random_features import plot_fit_times, plot_surface
from kexp.reproductions.claims import Claim, Condition
from kexp.reproductions.experiments.base import (
    FigureSpec,
    Findings,
    JobResults,
    register_experiment,
)

CITATION = "hiroponX's posts on random Fourier features"
REFERENCE_SOLVER = "cholesky"
TIMING_KEYS = ["model", "solver", "n_frequencies"]
# Only the largest sizes are used, because constant overhead dominates the smaller ones.
SLOPE_SIZE_COUNT = 3


def _estimate_exponent(times: pd.DataFrame) -> float:
    """Estimate the exponent p in time ∝ rows^p from the largest sizes."""
    largest = times.nlargest(SLOPE_SIZE_COUNT, "n_train") if len(times) else times
    if largest["n_train"].nunique() < 2:
        return np.nan
    return np.polyfit(np.log(largest["n_train"]), np.log(largest["seconds"]), 1)[0]


@register_experiment(
    "rff_timing",
    f"{CITATION}, the figure of computing time.",
    ["model", "model.solver", "model.n_frequencies", "data.n_train"],
)
def analyze_rff_timing(results: JobResults) -> Findings:
    rows = results.rows.reindex(columns=[*TIMING_KEYS, "n_train", "fit_seconds"])
    # Contention only adds time, so the minimum over repeats is the best estimate.
    times = (
        rows.groupby([*TIMING_KEYS, "n_train"], dropna=False, sort=False)["fit_seconds"]
        .agg(seconds="min", repeats="count")
        .reset_index()
    )
    # Polynomial ridge has one solver. NaN puts it in both panels, like scikit-learn's model.
    times["solver"] = times["solver"].mask(times["model"] == "mse")
    reference_times = select_rows(times, solver=REFERENCE_SOLVER)
    krr = _estimate_exponent(select_rows(reference_times, model="krr"))
    features = select_rows(reference_times, model="rff").groupby("n_frequencies")
    data_name = next(iter(results.get_values("data")), "xsinx")
    inputs = "With one input" if data_name == "xsinx" else f"On {data_name}"
    claims = [
        Claim(
            "The time of random features grows at most linearly with the rows",
            [
                Condition(
                    f"exponent at {format_value(frequency_count)} frequencies",
                    _estimate_exponent(rows),
                    "≤",
                    1.25,
                )
                for frequency_count, rows in features
            ],
            scope={"model": "rff"},
        ),
        Claim(
            "The time of textbook kernel ridge is quadratic in the rows",
            [Condition("exponent", krr, "≥", 1.75)],
            [Condition("exponent", krr, "≤", 2.25)],
            scope={"model": "krr", "model.solver": REFERENCE_SOLVER},
        ),
        Claim(
            f"{inputs}, kexp's kernel ridge grows at most linearly",
            [
                Condition(
                    "exponent",
                    _estimate_exponent(select_rows(times, model="krr", solver="auto")),
                    "≤",
                    1.25,
                )
            ],
            origin="ours",
            scope={"model": "krr", "model.solver": "auto"},
        ),
    ]
    return Findings(
        {"times": times},
        {
            "times": FigureSpec(
                "Time to fit x·sin x",
                partial(plot_fit_times, reference_solver=REFERENCE_SOLVER),
                [times],
            )
        },
        claims,
    )


@register_experiment("rff_sinxcosy", f"{CITATION}, the figure with two inputs.", ["grid"])
def analyze_rff_sinxcosy(results: JobResults) -> Findings:
    plotted = results.select_grids("pictures").select_first_seed()
    surface, samples = (
        plotted.load_arrays([], "points", "fit", "truth"),
        plotted.load_arrays([], "X", "y"),
    )
    if "x2" not in surface:  # an override selected data with one input
        surface = surface.head(0)
    errors = results.select_grids("seeds").compute_means(["model"], "rmse_truth")
    claim = Claim(
        "The model reproduces the function",
        [Condition("RMSE against the truth", get_min_mean(errors), "≤", 0.05)],
        scope={"grid": "seeds"},
    )
    target = "sin(x·cos y)" if results.get_values("data") == ["sinxcosy"] else "target"
    figure = FigureSpec(
        "Random Fourier features on sin(x·cos y)",
        partial(plot_surface, target=target),
        [surface, samples],
    )
    return Findings(
        {"surface": surface, "samples": samples, "errors": errors}, {"surface": figure}, [claim]
    )
