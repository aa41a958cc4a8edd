"""Assigns each job of the merged runs to a row (its method) and a column (its data set)."""

from pathlib import PurePath

import pandas as pd

from kexp.evaluation.settings import get_group_indices, parse_numbers

# They choose the test rows of one data set.
SPLIT_KEYS = tuple(
    f"data.{name}" for name in ("split", "test_size", "test_path", "folds", "groups", "n_test")
)
# They change the fit, but neither the rows nor the split.
PREPROCESSING_KEYS = ("data.scale", "data.difference")
RUN_KEY = "run"


def normalize_settings(jobs: pd.DataFrame) -> pd.DataFrame:
    """Convert the settings to text, since a column's type depends on its file's other rows."""

    def convert_column(column: pd.Series) -> pd.Series:
        text = column.astype(str).replace({"True": "true", "False": "false"})
        numbers = parse_numbers(column).map("{:.15g}".format, na_action="ignore")
        return numbers.astype(object).fillna(text).where(column.notna(), "")

    keys = [key for key in jobs if key.startswith(("model.", "data."))]
    return jobs.assign(**{key: convert_column(jobs[key]) for key in keys})


def label_jobs(jobs: pd.DataFrame) -> pd.DataFrame:
    """Add the columns `method` and `dataset`, and drop repeated copies of a job."""
    jobs = jobs.drop_duplicates("job").reset_index(drop=True)
    model_keys = [k for k in jobs if k.startswith("model.") or k in PREPROCESSING_KEYS]
    # A search block is long, and usually follows from the keys that are set.
    model_keys.sort(key=lambda key: key.startswith("model._"))
    split_keys = [key for key in SPLIT_KEYS if key in jobs]
    data_keys = [k for k in jobs if k.startswith("data.") and k not in (*model_keys, *split_keys)]

    jobs["dataset"] = jobs["data"]
    if "data.path" in jobs:
        is_file = (jobs["data"] == "file") & (jobs["data.path"] != "")
        jobs.loc[is_file, "dataset"] = [PurePath(p).name for p in jobs.loc[is_file, "data.path"]]
    jobs["dataset"] = _refine_labels(jobs, "dataset", data_keys, [])
    # A split key makes separate columns only if it was varied for one method.
    jobs["dataset"] = _refine_labels(jobs, "dataset", split_keys, ["model", *model_keys])
    # Settings that differ only between data sets, such as the task's class, leave one method.
    jobs["method"] = _refine_labels(jobs, "model", model_keys, ["dataset"])

    sample_keys = ["dataset", "seed", "fold"]
    jobs = jobs.drop_duplicates(["method", *sample_keys, "score"])
    # Equal settings with different scores come from different code or file contents.
    return jobs.assign(method=_refine_labels(jobs, "method", [RUN_KEY], sample_keys))


def _refine_labels(
    jobs: pd.DataFrame, label_key: str, candidate_keys: list[str], context_keys: list[str]
) -> pd.Series:
    """Append to each label the keys that distinguish its jobs with equal `context_keys`."""
    labels = jobs[label_key].astype(object)
    for label, rows in jobs.groupby(label_key):
        selected: list[str] = []
        group_count = get_group_indices(rows, context_keys).max() + 1
        for key in (key for key in candidate_keys if rows[key].nunique() > 1):
            refined_count = get_group_indices(rows, [*context_keys, *selected, key]).max() + 1
            if refined_count > group_count:
                selected.append(key)
                group_count = refined_count
        labels = labels.mask(jobs[label_key] == label, _format_labels(str(label), rows[selected]))
    return labels


def _format_labels(label: str, settings: pd.DataFrame) -> pd.Series:
    labels = pd.Series(label, settings.index, object)
    for key, values in settings.items():
        name = str(key).split(".", 1)[-1]
        labels += (f", {name}=" + values).where(values != "", "")
    return labels
