"""The kernel CMAC: its kernels, weight smoothing, and what each overlay can learn."""

from functools import partial

import numpy as np
import pandas as pd

from kexp.evaluation.settings import select_rows
from kexp.evaluation.statistics import get_min_mean
from kexp.report.plots.reproductions.cmac import (
    plot_kernels,
    plot_overlay_errors,
    plot_ratio_errors,
    plot_smoothed_fits,
    plot_weight_counts,
)
from kexp.reproductions.claims import Claim, Condition, compute_ratio
from kexp.reproductions.experiments.base import (
    FigureSpec,
    Findings,
    JobResults,
    register_experiment,
)

CITATION = "Altrichter, Horváth et al., Neurális hálózatok, section 6.5"
# Errors below this value are attributed to the ridge or to rounding.
EXACT_TOLERANCE = 1e-4
KERNEL_GRIDS = ("one_input", "diagonal", "continuous", "quantised")


@register_experiment("cmac_kernels", f"{CITATION}, figure 6.20.", ["grid"])
def analyze_cmac_kernels(results: JobResults) -> Findings:
    # The samples' supports are disjoint, so the fit around one is its kernel, scaled to 1.
    table = results.select_first_seed().load_arrays(["grid", "width", "spacing"], "points", "fit")
    offsets = table.reindex(columns=["x1", "x2"]).sub(table["spacing"], axis=0)
    table = table[["grid", "width"]].join(offsets).assign(kernel=table["fit"])
    distance = offsets.abs().max(axis=1) / table["width"]
    table, distance = table[distance <= 1.5], distance[distance <= 1.5]
    has_one_input = (table["grid"] == "one_input") & table["x2"].isna()
    triangle_error = (table["kernel"] - (1 - distance).clip(lower=0)).abs()[has_one_input]
    outside_support = table["kernel"].abs()[distance >= 1]
    claims = [
        Claim(
            "With one input the kernel is a triangle",
            [Condition("largest gap to the triangle", triangle_error.max(), "≤", EXACT_TOLERANCE)],
            scope={"grid": "one_input"},
        ),
        Claim(
            "Every kernel has finite support",
            [
                Condition(
                    "largest value a width away or more",
                    outside_support.max(),
                    "≤",
                    EXACT_TOLERANCE,
                )
            ],
        ),
    ]
    plot = partial(plot_kernels, titles=_build_kernel_titles(results))
    figure = FigureSpec("CMAC kernels, scaled to a peak of 1", plot, [table])
    return Findings({"kernels": table}, {"kernels": figure}, claims)


def _build_kernel_titles(results: JobResults) -> dict[str, str]:
    titles = {}
    for letter, grid in zip("abcd", KERNEL_GRIDS, strict=True):
        jobs = results.select_grids(grid)
        title = f"{', '.join(jobs.get_values('overlay'))} overlay"
        if jobs.get_values("n_features") == [1]:
            title = "one input"
        elif jobs.get_values("overlay") == ["full"] and any(jobs.get_values("quantize")):
            title += ", quantised"
        titles[grid] = f"({letter}) {title}"
    return titles


@register_experiment(
    "cmac_smoothing",
    f"{CITATION}.1, on weight smoothing.",
    ["grid", "model.smoothing"],
    ratios=["model.width"],
)
def analyze_cmac_smoothing(results: JobResults) -> Findings:
    results = results.select_first_seed()
    keys = ["smoothing", "width", "spacing"]
    points = results.select_grids("ratios").load_arrays(keys, "points", "fit", "truth")
    # Boundary effects extend over many samples, so only the central 10% is measured.
    is_central = (points["x1"] / points["x1"].max()).between(0.45, 0.55)
    points = points.assign(largest_error=(points["fit"] - points["truth"]).abs())[is_central]
    errors = points.groupby(keys, as_index=False)["largest_error"].max()
    errors["ratio"] = errors["width"] / errors["spacing"]

    unsmoothed, smoothest = (
        select_rows(errors, smoothing=value) for value in (0, errors["smoothing"].max())
    )
    is_integer_ratio = unsmoothed["ratio"] % 1 == 0
    # The comparison needs at least two smoothing values.
    unsmoothed_error = (
        unsmoothed["largest_error"].max() if errors["smoothing"].nunique() > 1 else np.nan
    )
    claims = [
        Claim(
            "The error is large unless width/spacing is whole",
            [
                Condition(
                    "largest error at other ratios",
                    unsmoothed["largest_error"][~is_integer_ratio].max(),
                    "≥",
                    0.1,
                )
            ],
            [
                Condition(
                    "largest error at whole ratios",
                    unsmoothed["largest_error"][is_integer_ratio].max(),
                    "≤",
                    EXACT_TOLERANCE,
                )
            ],
            scope={"grid": "ratios"},
        ),
        Claim(
            "Smoothing removes most of that error",
            [
                Condition(
                    "largest error with most smoothing / with none",
                    compute_ratio(smoothest["largest_error"].max(), unsmoothed_error),
                    "≤",
                    0.5,
                )
            ],
            scope={"grid": "ratios"},
        ),
    ]
    plotted = results.select_grids("constant", "sine")
    fits = plotted.load_arrays(["grid", "smoothing"], "points", "fit", "truth")
    samples = plotted.load_arrays(["grid"], "X", "y").drop_duplicates()
    figures = {
        "errors": FigureSpec(
            "Fitting a constant 1 from evenly spaced samples", plot_ratio_errors, [errors]
        ),
        "fits": FigureSpec(
            "Fits with and without smoothing, where width/spacing is not whole",
            plot_smoothed_fits,
            [fits, samples],
        ),
    }
    return Findings({"errors": errors, "fits": fits, "samples": samples}, figures, claims)


def count_classical_weights(levels: int, width: int, n_inputs: int) -> dict[str, float]:
    """Count the cells of all overlays. The classical network has one weight per cell."""
    return {
        "diagonal": sum(float(-(-(levels + shift) // width)) ** n_inputs for shift in range(width)),
        "full": float(levels + width - 1) ** n_inputs,
    }


@register_experiment(
    "cmac_overlays",
    f"{CITATION}, on overlays and the size of the network.",
    functions=["data.function", "model.overlay"],
    dimensions=["data.n_features"],
)
def analyze_cmac_overlays(results: JobResults) -> Findings:
    results = results.select_first_seed()
    keys = ["function", "overlay"]
    fits = results.select_grids("functions").load_arrays(keys, "points", "fit", "truth")
    errors = results.select_grids("functions").compute_means(keys, "rmse_truth")
    sizes = results.select_grids("dimensions").load_arrays(
        ["n_features", "n_train", "levels", "width"], "n_weights"
    )
    counts = [
        count_classical_weights(int(row.levels), int(row.width), int(row.n_features))
        for row in sizes.itertuples()
    ]
    sizes = sizes.join(pd.DataFrame(counts))

    def get_labeled_error(overlay: str, function: str) -> tuple[str, float]:
        return f"RMSE of {overlay} on the {function}", get_min_mean(
            errors, overlay=overlay, function=function
        )

    claims = [
        Claim(
            "Only the full overlay learns the product",
            [Condition(*get_labeled_error("diagonal", "product"), "≥", 100 * EXACT_TOLERANCE)],
            [
                Condition(*get_labeled_error(*case), "≤", EXACT_TOLERANCE)
                for case in (("full", "product"), ("full", "sum"), ("diagonal", "sum"))
            ],
            scope={"grid": "functions"},
        ),
        Claim(
            "The kernel form needs one weight per sample, in any dimension",
            [
                Condition(
                    "most weights per sample", (sizes["n_weights"] / sizes["n_train"]).max(), "≤", 1
                )
            ],
            scope={"grid": "dimensions"},
        ),
    ]
    overlay = ", ".join(results.select_grids("dimensions").get_values("overlay"))
    figures = {
        "fits": FigureSpec(
            "What each overlay leaves unlearned, trained on every point",
            plot_overlay_errors,
            [fits, errors],
        ),
        "weights": FigureSpec(
            "Weights against the number of inputs",
            partial(plot_weight_counts, overlay=overlay),
            [sizes],
        ),
    }
    return Findings({"fits": fits, "errors": errors, "weights": sizes}, figures, claims)
