"""Paired score differences between the settings of a sweep."""

import numpy as np
import pandas as pd

from kexp.evaluation.settings import describe_setting, get_group_indices
from kexp.evaluation.statistics import STATISTICS, compute_statistics, is_constant
from kexp.evaluation.summary import Sweep, select_best_rows

# Above this number of pairs, only each model's best setting is compared.
MAX_PAIRS = 50_000


def compute_paired_differences(sweep: Sweep) -> pd.DataFrame:
    """Return score a minus score b on the same data and seeds, for each pair of model variants.

    Two variants are compared where their shared numeric keys are equal, and at their best settings.
    """
    scores = sweep.scores[sweep.scores["n"] > 1]
    scores = scores.assign(
        problem=get_group_indices(scores, sweep.problem_keys),
        variant=get_group_indices(scores, sweep.variant_keys),
    )
    best_rows = select_best_rows(scores, ["problem", "variant"])
    if (scores["problem"].value_counts() ** 2).sum() > 2 * MAX_PAIRS:
        scores = best_rows
    operands = scores[["problem", "variant"]].reset_index(names="setting")
    pairs = operands.merge(operands, on="problem").query("variant_x < variant_y")
    a, b = pairs["setting_x"].to_numpy(), pairs["setting_y"].to_numpy()
    is_matched = np.ones(len(pairs), bool)
    for key in set(sweep.method_keys) - set(sweep.variant_keys):
        codes = pd.factorize(sweep.summary[key])[0]
        is_matched &= (codes[a] == codes[b]) | (codes[a] < 0) | (codes[b] < 0)
    is_selected = is_matched | (np.isin(a, best_rows.index) & np.isin(b, best_rows.index))
    a, b = a[is_selected], b[is_selected]
    if not len(a):
        return pd.DataFrame()

    score_matrix = sweep.rows.pivot_table("score", "setting", ["seed", "fold"])
    differences = score_matrix.loc[a] - score_matrix.loc[b].to_numpy()
    # The rounding error of a difference scales with its operands, not with its own magnitude.
    magnitude = np.maximum(*(scores.loc[side, "mean"].abs().to_numpy() for side in (a, b)))
    statistics = compute_statistics(
        differences.T.groupby(level=sweep.sample_key).mean().T, magnitude
    )
    labels = pd.Series(
        {
            i: describe_setting(row, sweep.method_keys[1:])
            for i, row in scores.to_dict("index").items()
        }
    )
    table = scores.loc[a, sweep.problem_keys].reset_index(drop=True)
    for side, settings in (("a", a), ("b", b)):
        table[f"model_{side}"] = scores.loc[settings, "model"].to_numpy()
        table[f"settings_{side}"] = labels[settings].to_numpy()
    table = table.assign(metric=scores.loc[a, "metric"].to_numpy(), n=statistics["n"])
    table = table.join(statistics[list(STATISTICS)].add_prefix("difference_"))
    constant_a, constant_b = (is_constant(scores.loc[side]).to_numpy() for side in (a, b))
    unit = sweep.sample_key
    notes = {
        f"No interval: the {unit} changes neither score, so the {unit}s are one measurement.": (
            is_constant(statistics) & constant_a & constant_b
        ),
        f"No interval: the difference is the same on every {unit}.": is_constant(statistics),
        f"The score of a is the same on every {unit}: the interval covers only b's variation.": (
            constant_a
        ),
        f"The score of b is the same on every {unit}: the interval covers only a's variation.": (
            constant_b
        ),
    }
    note = np.select(list(notes.values()), list(notes), "")
    return (table.assign(note=note) if any(note) else table)[table["n"] > 1]
