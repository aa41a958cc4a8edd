"""Whether a reproduction with fewer seeds than its protocol still supports a verdict."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from kexp.evaluation.metrics import METRIC_NAMES
from kexp.evaluation.settings import get_group_indices
from kexp.evaluation.statistics import ROUNDING_TOLERANCE
from kexp.reproductions.claims import Claim, Condition


def count_seeds(results: pd.DataFrame, settings: pd.DataFrame) -> int:
    """Return the minimum seed count of any setting. `settings.index` selects rows of `results`."""
    rows = results.loc[settings.index]
    codes = pd.Series(get_group_indices(settings, list(settings)), settings.index)
    counts = rows.loc[rows["status"] != "failed", "seed"].groupby(codes).nunique()
    return int(counts.min()) if len(counts) else 0


def is_seed_invariant(results: pd.DataFrame, settings: pd.DataFrame) -> bool:
    """Whether each of `settings` has the same metrics on every seed, up to rounding."""
    rows = results.loc[settings.index].assign(setting=get_group_indices(settings, list(settings)))
    rows = rows[rows["status"] == "ok"]
    names = [name for name in METRIC_NAMES if name in rows]
    samples = rows.groupby(["setting", "seed"])[names].mean().groupby("setting")
    varies = samples.std() > ROUNDING_TOLERANCE * samples.mean().abs()
    return bool((samples.size() > 1).any() and not varies.any(axis=None))


def is_verdict_stable(claim: Claim, replicates: Sequence[Claim | None]) -> bool:
    """Whether the verdict is the same throughout the 95% jackknife intervals of its conditions.

    Each of `replicates` is the claim without one seed, or None if it then cannot be stated.
    """
    values = [
        {c.quantity: c.value for c in (*replicate.main, *replicate.secondary)} if replicate else {}
        for replicate in replicates
    ]

    def move_to_bound(condition: Condition, direction: int) -> Condition:
        samples = [sample.get(condition.quantity, math.nan) for sample in values]
        low, high = _compute_interval(condition, samples)
        is_upper = (direction > 0) == (condition.comparison == "≥")
        return replace(condition, value=high if is_upper else low)

    worst, best = (
        replace(
            claim,
            main=[move_to_bound(condition, direction) for condition in claim.main],
            secondary=[move_to_bound(condition, direction) for condition in claim.secondary],
        )
        for direction in (-1, 1)
    )
    return worst.verdict == best.verdict


def _compute_interval(condition: Condition, replicates: Sequence[float]) -> tuple[float, float]:
    """Return the 95% jackknife interval, extended to include the condition's asymptotic value."""
    estimates = [condition.value]
    if condition.asymptotic_value is not None:
        estimates.append(condition.asymptotic_value)
    low, high = min(estimates), max(estimates)
    if all(value == condition.value for value in replicates):
        return low, high
    if not np.isfinite([*replicates, *estimates]).all():
        return -math.inf, math.inf
    degrees_of_freedom = len(replicates) - 1
    multiplier = stdtrit(degrees_of_freedom, 0.975) * math.sqrt(degrees_of_freedom)
    # Errors and their ratios are positive and skewed, so use the log scale.
    if min(*replicates, low) > 0:
        factor = np.exp(multiplier * np.log(replicates).std())
        return low / factor, high * factor
    margin = multiplier * np.std(replicates)
    return low - margin, high + margin
