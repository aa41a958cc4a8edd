"""Mean ranks over data sets, with Friedman's test and Holm-corrected Wilcoxon tests.

Demšar (2006), Statistical comparisons of classifiers over multiple data sets. Benavoli, Corani and
Mangili (2016), Should we really use post-hoc tests based on mean-ranks?
"""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import stats

from kexp.evaluation.comparison.cells import SIGNIFICANCE_LEVEL, Comparison
from kexp.evaluation.statistics import ROUNDING_TOLERANCE


@dataclass(frozen=True)
class Ranking:
    mean_ranks: pd.Series  # by method, best first
    pairs: pd.DataFrame  # model_a, model_b, p_value, p_holm, p_friedman and is_significant
    # The first and last index in `mean_ranks` of each maximal run without a significant pair.
    cliques: list[tuple[int, int]]
    description: str


def rank_methods(comparison: Comparison) -> Ranking | None:
    """Rank on the data sets that every method has run on. Return None if there is none."""
    cells = comparison.cells
    # A method with a failed job ranks last on that data set.
    losses = cells.assign(loss=cells["loss"].mask(cells["n_failed"] > 0, np.inf))
    blocks = losses.pivot(index="data", columns="model", values="loss")
    blocks, noun = blocks[cells["model"].unique()].dropna(), "data set"
    if blocks.empty:
        return None
    omitted_count = cells["data"].nunique() - len(blocks)
    shared = cells[cells["data"].isin(blocks.index)]
    if len(blocks) == 1 and shared["is_paired"].eq(True).all() and shared["standard_error"].any():
        blocks, noun = comparison.losses.loc[blocks.index[0]].dropna(), "paired sample"

    ranking = rank_blocks(blocks, noun)
    if omitted_count:
        note = f" Data sets omitted because a model was not run on them: {omitted_count}."
        return replace(ranking, description=ranking.description + note)
    return ranking


def rank_blocks(losses: pd.DataFrame, noun: str) -> Ranking:
    """`losses` has a row per block, such as a data set, and a column per method."""
    differences = _compute_relative_differences(losses.to_numpy(float))
    ranks = pd.DataFrame(
        (np.sign(differences).sum(axis=2) + losses.shape[1] + 1) / 2, columns=losses.columns
    )
    mean_ranks = ranks.mean().sort_values(kind="stable")
    order = losses.columns.get_indexer(mean_ranks.index)
    index_pairs = list(combinations(range(len(order)), 2))
    p_values = np.array(
        [_test_wilcoxon(differences[:, order[i], order[j]]) for i, j in index_pairs]
    )
    is_testable = losses.shape[1] > 2 and len(losses) > 1 and differences.any()
    p_friedman = stats.friedmanchisquare(*ranks.to_numpy().T).pvalue if is_testable else np.nan
    pairs = pd.DataFrame(
        {
            "model_a": [mean_ranks.index[i] for i, _ in index_pairs],
            "model_b": [mean_ranks.index[j] for _, j in index_pairs],
            "p_value": p_values,
            "p_holm": adjust_holm(p_values),
            "p_friedman": p_friedman,
        }
    )
    is_significant = (pairs["p_holm"] < SIGNIFICANCE_LEVEL) & (not p_friedman >= SIGNIFICANCE_LEVEL)
    significant = [pair for pair, flag in zip(index_pairs, is_significant, strict=True) if flag]

    description = f"Mean ranks over {len(losses)} {noun}{'s' * (len(losses) > 1)}."
    description += f" Friedman p = {p_friedman:.2g}." if is_testable else ""
    # The smallest two-sided p-value of n differences is 2^(1 - n).
    if 2.0 ** (1 - len(losses)) * len(pairs) >= SIGNIFICANCE_LEVEL:
        min_count = int(np.log2(len(pairs) / SIGNIFICANCE_LEVEL)) + 2
        description += f" No pair can differ significantly with fewer than {min_count} {noun}s."
    cliques = _find_cliques(len(order), significant)
    return Ranking(mean_ranks, pairs.assign(is_significant=is_significant), cliques, description)


def _compute_relative_differences(losses: np.ndarray) -> np.ndarray:
    """Return (a - b) / (|a| + |b|) by block, a and b, so that no data set's unit matters."""
    a, b = losses[:, :, None], losses[:, None, :]
    with np.errstate(invalid="ignore"):
        differences = (a - b) / (np.abs(a) + np.abs(b))
    # The quotient is NaN for two zeros, and for the infinite loss of a failed method.
    differences = np.where(np.isnan(differences), 1.0 * (a > b) - (a < b), differences)
    return np.where(np.abs(differences) > ROUNDING_TOLERANCE, differences, 0)


def _test_wilcoxon(differences: np.ndarray) -> float:
    nonzero = differences[differences != 0]
    return stats.wilcoxon(nonzero).pvalue if len(nonzero) > 1 else 1.0


def adjust_holm(p_values: np.ndarray) -> np.ndarray:
    order = np.argsort(p_values)
    adjusted = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)[np.argsort(order)]


def _find_cliques(method_count: int, significant: list[tuple[int, int]]) -> list[tuple[int, int]]:
    cliques, previous_last = [], 0
    for first in range(method_count):
        last = min((j for i, j in significant if i >= first), default=method_count) - 1
        if last > max(first, previous_last):
            cliques.append((first, last))
            previous_last = last
    return cliques
