"""The cells of a comparison: each method's mean score on each data set, tested against the best."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from kexp.core.errors import InputError, suggest_name
from kexp.evaluation.comparison.labels import SPLIT_KEYS, label_jobs, normalize_settings
from kexp.evaluation.statistics import ROUNDING_TOLERANCE

SIGNIFICANCE_LEVEL = 0.05
MAXIMIZED_METRICS = ("r2", "accuracy", "balanced_accuracy", "roc_auc")
MAX_LISTED_VALUES = 12
_PAIRING_KEYS = ("seed", "fold", *SPLIT_KEYS, "n_train", "n_test")


@dataclass(frozen=True)
class Comparison:
    # A row per method and data set that was run. `model` and `data` hold their labels.
    cells: pd.DataFrame
    # Indexed by data set and sample, with a column per method. Lower is better.
    losses: pd.DataFrame
    notes: list[str]  # each data set whose runs are not paired, and how they differ


def compare_jobs(jobs: pd.DataFrame, metric: str | None, maximize: bool) -> Comparison:
    """Without `metric`, score by RMSE, or for classes by accuracy."""
    jobs = label_jobs(normalize_settings(_add_scores(jobs, metric)))
    cells, losses, notes = [], {}, []
    for dataset, rows in jobs.groupby("dataset", sort=False):
        names = rows["metric"].dropna().unique()
        if len(names) > 1:
            raise InputError(f"{dataset} was run as both tasks. Set data.task in all its runs.")
        if not len(names) and (rows["status"] == "ok").any():
            notes.append(f"{dataset} is omitted: it has no {metric}.")
            continue
        name = names[0] if len(names) else metric or ""
        sign = -1 if maximize or name in MAXIMIZED_METRICS else 1
        methods = {str(method): group for method, group in rows.groupby("method", sort=False)}
        # The folds of one seed share rows, so with several seeds they are averaged into one sample.
        sample_key = "seed" if rows["seed"].nunique() > 1 else "fold"
        samples = {
            method: sign * group.groupby(sample_key)["score"].mean().dropna()
            for method, group in methods.items()
        }
        designs = {method: _get_design(group) for method, group in methods.items()}
        table = _build_cells(methods, samples, designs)
        cells.append(table.assign(data=dataset, metric=name, mean=sign * table["loss"]))
        losses[dataset] = pd.DataFrame(samples)
        if differences := _describe_differences(designs):
            notes.append(f"On {dataset}, the runs are not paired. They differ in {differences}.")
    return Comparison(pd.concat(cells, ignore_index=True), pd.concat(losses), notes)


def _add_scores(jobs: pd.DataFrame, metric: str | None) -> pd.DataFrame:
    numeric = [name for name in jobs.select_dtypes("number") if jobs[name].notna().any()]
    measures = [name for name in numeric if not name.startswith(("model.", "data.", "metrics."))]
    if not (jobs["status"] == "ok").any():
        raise InputError("No job of these runs has the status ok, so there is nothing to compare.")
    if metric is not None and metric not in measures:
        raise InputError(f"The runs have no metric {metric!r}. {suggest_name(metric, measures)}")
    values = jobs.reindex(columns=[metric] if metric else ["rmse", "accuracy"])
    names = values.notna().idxmax(axis=1).where(values.notna().any(axis=1))
    fold = jobs.reindex(columns=["fold"])["fold"].fillna(-1)
    return jobs.assign(score=values.max(axis=1), metric=names, fold=fold)


def _get_design(jobs: pd.DataFrame) -> dict[str, list[Any]]:
    """Return the values that must be equal for two methods to have had the same test rows."""
    keys = [key for key in _PAIRING_KEYS if key in jobs]
    if (jobs["status"] != "ok").any():  # A failed job records no sizes and no chosen split.
        keys = [key for key in keys if key not in ("n_train", "n_test", "data.split")]
    return {key: sorted(jobs[key].dropna().unique().tolist()) for key in keys}


def _list_differing_keys(designs: list[dict[str, list[Any]]]) -> list[str]:
    keys = [
        key
        for key in _PAIRING_KEYS
        if len({tuple(design[key]) for design in designs if key in design}) > 1
    ]
    # The folds and sizes follow from the other keys, unless the file's content has changed.
    causes = [key for key in keys if key not in ("fold", "n_train", "n_test")]
    return causes or keys


def _describe_differences(designs: dict[str, dict[str, list[Any]]]) -> str:
    def format_values(values: list[Any]) -> str:
        texts = [str(int(v) if isinstance(v, float) else v) or "null" for v in values]
        if len(texts) > MAX_LISTED_VALUES:
            texts[MAX_LISTED_VALUES - 2 : -1] = [f"... {len(texts)} values ..."]
        return ",".join(texts)

    parts = []
    for key in _list_differing_keys(list(designs.values())):
        methods: dict[str, list[str]] = {}
        for method, design in designs.items():
            if key in design:
                methods.setdefault(format_values(design[key]), []).append(method)
        details = (f"{values} for {' and '.join(names)}" for values, names in methods.items())
        parts.append(f"{key} ({'; '.join(details)})")
    return " and ".join(parts)


def _build_cells(
    methods: dict[str, pd.DataFrame],
    samples: dict[str, pd.Series],
    designs: dict[str, dict[str, list[Any]]],
) -> pd.DataFrame:
    """A method with a failed job is never best or tied: its mean omits its hardest samples."""
    rows = [
        {
            "model": method,
            "loss": samples[method].mean(),
            "standard_error": samples[method].sem() if _has_variation(samples[method]) else np.nan,
            "n": len(samples[method]),
            "n_failed": int((jobs["status"] != "ok").sum()),
            **{"is_best": False, "is_tied": False, "is_paired": None, "p_value": np.nan},
        }
        for method, jobs in methods.items()
    ]
    eligible = [row for row in rows if row["n"] and not row["n_failed"]]
    best = min(eligible, key=lambda row: row["loss"], default=None)
    for row in eligible:
        assert best is not None
        a, b = row["model"], best["model"]
        is_paired = not _list_differing_keys([designs[a], designs[b]])
        p_value = np.nan if row is best else _compute_p_value(samples[a], samples[b], is_paired)
        is_equal = row["loss"] - best["loss"] <= ROUNDING_TOLERANCE * abs(best["loss"])
        is_tied = row is not best and (is_equal or p_value >= SIGNIFICANCE_LEVEL)
        row |= {"is_best": row is best, "is_tied": bool(is_tied), "is_paired": is_paired}
        row["p_value"] = p_value
    return pd.DataFrame(rows)


def _has_variation(values: pd.Series) -> bool:
    return bool(values.std() > ROUNDING_TOLERANCE * abs(values.mean()))


def _compute_p_value(a: pd.Series, b: pd.Series, is_paired: bool) -> float:
    """Return the two-sided t-test's p-value, or NaN if there is no variance to estimate."""
    if not (_has_variation(a) or _has_variation(b)):
        return np.nan
    if is_paired:
        differences = (a - b).dropna()
        return stats.ttest_1samp(differences, 0).pvalue if _has_variation(differences) else np.nan
    if min(len(a), len(b)) < 2:
        return np.nan
    summaries = (value for x in (a, b) for value in (x.mean(), x.std(), len(x)))
    return stats.ttest_ind_from_stats(*summaries, equal_var=False).pvalue
