"""Means and confidence intervals over seeds or folds."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from kexp.evaluation.settings import get_group_indices, select_rows

STATISTICS = ("mean", "std", "ci_low", "ci_high")
# Half of float64's digits: an ill-conditioned solve amplifies the rounding of a reordered sum.
ROUNDING_TOLERANCE = np.finfo(float).eps ** 0.5


def compute_statistics(samples: Any, magnitude: np.ndarray | None = None) -> pd.DataFrame:
    """Return each row's count, mean, standard deviation and Student 95% interval.

    NaN values are omitted. Samples that are equal up to rounding give no variance estimate, so
    their interval is NaN. Rounding is relative to `magnitude`, by default each row's absolute mean.
    """
    samples = np.ma.masked_invalid(np.asarray(samples, float))
    n = samples.count(axis=1)
    mean = samples.mean(axis=1).filled(np.nan)
    std = np.where(n > 1, samples.std(axis=1, ddof=1).filled(np.nan), np.nan)
    varies = std > ROUNDING_TOLERANCE * (np.abs(mean) if magnitude is None else magnitude)
    half_width = np.where(varies, stdtrit(n - 1, 0.975) * std / np.sqrt(np.maximum(n, 1)), np.nan)
    return pd.DataFrame(
        {
            "n": n,
            "mean": mean,
            "std": std,
            "ci_low": mean - half_width,
            "ci_high": mean + half_width,
        }
    )


def is_constant(statistics: pd.DataFrame) -> pd.Series:
    """Mask the rows of `compute_statistics` that have several samples, equal up to rounding."""
    return (statistics["n"] > 1) & statistics["ci_low"].isna()


def compute_means(rows: pd.DataFrame, keys: Sequence[str], column: str) -> pd.DataFrame:
    """Return n, mean, std, ci_low and ci_high of `column` for each combination of `keys`."""
    codes = get_group_indices(rows, list(keys))
    samples = rows[column].set_axis([codes, rows.groupby(codes).cumcount()]).unstack()
    table = rows.loc[~pd.Series(codes).duplicated().to_numpy(), keys].reset_index(drop=True)
    table = table.join(compute_statistics(samples))
    table.loc[np.isinf(samples.to_numpy(float)).any(axis=1), ["mean", "ci_low", "ci_high"]] = (
        np.inf,
        np.nan,
        np.nan,
    )
    return table[table["mean"].notna()].assign(quantity=column)


def get_min_mean(table: pd.DataFrame, **settings: Any) -> float:
    """Return the minimum `mean` of the rows that match `settings`, or NaN if none does."""
    return float(select_rows(table, **settings)["mean"].min())
