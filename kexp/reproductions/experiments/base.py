"""The experiment registry, and the inputs and outputs of an experiment's analysis.

Overrides can remove any job, so a table may be empty and a value NaN. The dependent figure is then
omitted, and the dependent claim is untested.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from kexp.core.registry import Registry
from kexp.evaluation.settings import get_group_indices, parse_numbers
from kexp.evaluation.statistics import compute_means
from kexp.reproductions.claims import Claim
from kexp.reproductions.records import Record


@dataclass(frozen=True)
class JobResults:
    """The jobs that did not fail. Setting columns have no `model.` or `data.` prefix."""

    rows: pd.DataFrame
    records: Callable[[str], Record]

    @classmethod
    def from_table(cls, results: pd.DataFrame, records: Callable[[str], Record]) -> JobResults:
        rows = results[results["status"] != "failed"].drop(
            columns=["solver", "n_train", "n_test"], errors="ignore"
        )
        rows = rows.rename(columns=lambda name: name.removeprefix("model.").removeprefix("data."))
        if "chosen.width" in rows:  # the CMAC figures measure distances in cell widths
            rows["width"] = rows["chosen.width"].fillna(parse_numbers(rows["width"]))
        return cls(rows.loc[:, ~rows.columns.duplicated()], records)

    def select_grids(self, *names: str) -> JobResults:
        return JobResults(self.rows[self.rows["grid"].isin(names)], self.records)

    def select_first_seed(self) -> JobResults:
        return JobResults(self.rows[self.rows["seed"] == self.rows["seed"].min()], self.records)

    def compute_means(self, keys: Sequence[str], metric: str, scale: float = 1) -> pd.DataFrame:
        """Aggregate `metric` over seeds. One diverged job makes its setting's mean infinite."""
        rows = self.rows.reindex(columns=[*keys, metric])
        values = (scale * rows[metric]).mask(self.rows["status"] == "diverged", np.inf)
        # The folds of one seed share rows, so they are averaged into one sample.
        samples = get_group_indices(rows.assign(seed=self.rows["seed"]), [*keys, "seed"])
        rows = rows.assign(**{metric: values.groupby(samples).transform("mean")})
        return compute_means(rows[~pd.Index(samples).duplicated()], keys, metric)

    def get_values(self, key: str) -> list[Any]:
        """Return the distinct values of `key`, in order of appearance."""
        return self.rows[key].dropna().unique().tolist() if key in self.rows else []

    def load_arrays(self, keys: Sequence[str], *names: str) -> pd.DataFrame:
        """Return the recorded arrays `names` and `keys` as columns. Inputs become x1 and x2."""
        rows = self.rows[self.rows["status"] == "ok"].reindex(columns=["job", *keys])
        parts = []
        for row in rows.to_dict("records"):
            record = self.records(row.pop("job"))
            if all(name in record for name in names):
                for name in names:
                    values = np.atleast_1d(record[name])
                    row |= (
                        {name: values}
                        if values.ndim == 1
                        else dict(zip(("x1", "x2"), values.T, strict=False))
                    )
                parts.append(pd.DataFrame(row))
        empty = pd.DataFrame(columns=[*keys, "x1", "x2", *names], dtype=float)
        return pd.concat(parts, ignore_index=True) if parts else empty


@dataclass(frozen=True)
class FigureSpec:
    title: str
    plot: Callable[..., Any]  # maps `tables` to a Matplotlib figure
    tables: Sequence[pd.DataFrame]


@dataclass(frozen=True)
class Findings:
    tables: dict[str, pd.DataFrame]
    figures: dict[str, FigureSpec]  # by file stem
    claims: list[Claim]


@dataclass(frozen=True)
class Experiment:
    source: str
    analyze: Callable[[JobResults], Findings]
    # The keys that `analyze` compares, in all grids and per grid. It is called once for each
    # value of any other swept key.
    compared: Sequence[str]
    compared_by_grid: Mapping[str, Sequence[str]]


EXPERIMENTS = Registry[Experiment]("report")


def register_experiment(
    name: str, source: str, compared: Sequence[str] = (), **compared_by_grid: Sequence[str]
) -> Callable[[Callable[[JobResults], Findings]], Callable[[JobResults], Findings]]:
    def add_experiment(
        analyze: Callable[[JobResults], Findings],
    ) -> Callable[[JobResults], Findings]:
        EXPERIMENTS.register(name)(Experiment(source, analyze, compared, compared_by_grid))
        return analyze

    return add_experiment
