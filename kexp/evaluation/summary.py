"""A sweep's results, aggregated to one row per setting."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from kexp.evaluation.metrics import METRIC_NAMES
from kexp.evaluation.settings import get_group_indices, parse_numbers
from kexp.evaluation.statistics import STATISTICS, compute_statistics, is_constant
from kexp.evaluation.user_metrics import list_user_columns

TIME_COLUMNS = ("fit_seconds", "predict_seconds")


def _find_swept_keys(settings: pd.DataFrame) -> list[str]:
    """Return the keys that distinguish the settings, omitting those that the others determine."""
    distinct_counts = settings.nunique()
    candidates = sorted(
        (key for key in settings if "." in key), key=lambda key: -distinct_counts[key]
    )
    keys = ["model", "data"]
    max_group_index = get_group_indices(settings, keys).max()
    for key in candidates:
        if max_group_index < len(settings) - 1:
            refined_max_index = get_group_indices(settings, [*keys, key]).max()
            if refined_max_index > max_group_index:
                keys.append(key)
                max_group_index = refined_max_index
    return keys[2:]


@dataclass(frozen=True)
class Sweep:
    """`summary` and `scores` have a row for each setting, and share their index.

    A setting's score is its RMSE, or for classes its accuracy. `scores` holds the settings, the
    name of that `metric`, its statistics, a `loss` that is lower for better, `fit_seconds`
    and `n_train`.
    """

    summary: pd.DataFrame
    scores: pd.DataFrame
    rows: pd.DataFrame  # the finished jobs: setting, seed, fold and score
    swept_keys: list[str]
    sample_key: str  # the column that identifies a sample: "seed", or "fold" if there is one seed

    @property
    def numeric_keys(self) -> list[str]:
        return [key for key in self.swept_keys if parse_numbers(self.scores[key]).nunique() > 1]

    @property
    def problem_keys(self) -> list[str]:
        """The data keys. Scores are comparable between rows that are equal in these keys."""
        return ["data", *(key for key in self.swept_keys if key.startswith("data."))]

    @property
    def method_keys(self) -> list[str]:
        return ["model", *(key for key in self.swept_keys if not key.startswith("data."))]

    @property
    def variant_keys(self) -> list[str]:
        """The model and its categorical keys, such as the kernel."""
        numeric = self.numeric_keys
        return [key for key in self.method_keys if key not in numeric]


def select_best_rows(scores: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Return the row of minimum `loss` for each combination of `keys`, in order of appearance."""
    return scores.loc[scores["loss"].groupby(get_group_indices(scores, keys)).idxmin()]


def summarize_results(results: pd.DataFrame) -> Sweep:
    results = results.reset_index(drop=True)
    keys = ["model", "data"]
    keys += [key for key in results if key.startswith(("model.", "data.", "metrics."))]
    keys += ["grid"] if "grid" in results else []
    user_columns = list_user_columns(results.get("metrics.extra", ()))
    measures = [name for name in (*METRIC_NAMES, *user_columns) if name in results]
    measures += [name for name in results if name.startswith("rmse.") or name in TIME_COLUMNS]
    setting = get_group_indices(results, keys)
    summary = results.loc[~pd.Series(setting).duplicated(), keys].reset_index(drop=True)
    swept_keys = _find_swept_keys(summary)
    scores = summary[["model", "data", *swept_keys]]

    is_ok = results["status"] == "ok"
    rows = results.reindex(
        columns=["seed", "fold", *dict.fromkeys([*measures, "rmse", "accuracy"])]
    )
    rows = rows.assign(setting=setting, fold=rows["fold"].fillna(-1))[is_ok]
    rows["score"] = rows["rmse"].fillna(rows["accuracy"])
    # The folds of one seed share rows, so with several seeds they are averaged into one sample.
    sample_key = "fold" if results["seed"].nunique() == 1 and "fold" in results else "seed"
    samples = rows.groupby(["setting", sample_key])[[*measures, "score"]].mean()
    samples = samples.set_index(samples.groupby("setting").cumcount(), append=True).droplevel(
        sample_key
    )

    def compute_setting_statistics(name: str) -> pd.DataFrame:
        return compute_statistics(samples[name].unstack().reindex(summary.index))

    score = compute_setting_statistics("score")
    by_measure = {name: compute_setting_statistics(name) for name in measures}
    summary = pd.concat(
        [
            summary.assign(n=score["n"], n_failed=np.bincount(setting, ~is_ok).astype(int)),
            *(table[list(STATISTICS)].add_prefix(f"{name}_") for name, table in by_measure.items()),
        ],
        axis=1,
    )
    constant = pd.DataFrame({name: is_constant(table) for name, table in by_measure.items()})
    if constant.any(axis=None):
        summary["note"] = [
            f"No interval for {', '.join(constant.columns[flags])}: the same on every {sample_key}."
            if flags.any()
            else None
            for flags in constant.to_numpy()
        ]
    is_rmse = scores.index.isin(rows.loc[rows["rmse"].notna(), "setting"])
    scores = scores.join(score).assign(
        metric=np.where(is_rmse, "rmse", "accuracy"),
        loss=np.where(is_rmse, 1, -1) * score["mean"],
        fit_seconds=summary.get("fit_seconds_mean", np.nan),
        n_train=results.reindex(columns=["n_train"])["n_train"].groupby(setting).mean(),
    )
    rows = rows[["setting", "seed", "fold", "score"]]
    return Sweep(summary, scores[score["n"] > 0], rows, swept_keys, sample_key)
