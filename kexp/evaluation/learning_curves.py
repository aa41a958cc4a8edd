"""Filters' learning curves, reduced to a bounded size and averaged over a sweep's seeds."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from kexp.evaluation.summary import Sweep

type Curve = Mapping[str, np.ndarray]

# A multiple of the number of test checkpoints, so that each checkpoint ends a block.
MAX_BLOCKS = 1000


def reduce_curve(errors: np.ndarray, steps: np.ndarray, test_errors: np.ndarray) -> Curve:
    """Return the last update of each block, and its mean squared error before the updates."""
    block_count = min(len(errors), MAX_BLOCKS)
    edges = np.arange(block_count + 1) * len(errors) // block_count
    is_known = ~np.isnan(errors)  # NaN where a row lacks a target
    with np.errstate(over="ignore", invalid="ignore"):
        sums = np.add.reduceat(np.sum(errors**2, axis=1, where=is_known), edges[:-1])
        mse = sums / np.add.reduceat(is_known.sum(axis=1), edges[:-1])
    return {"updates": edges[1:], "prior_mse": mse, "steps": steps, "test_errors": test_errors}


def convert_to_decibels(mse: pd.Series) -> pd.Series:
    """An error of exactly 0 has no value in decibels."""
    return 10 * np.log10(mse.where(mse > 0))


def average_curves(sweep: Sweep, curves: Mapping[int, Curve]) -> pd.DataFrame:
    """Return each setting's mean curve. `curves` is keyed by the job's row index in the results."""
    tables = []
    for setting, jobs in sweep.rows.loc[list(curves)].groupby("setting"):
        # Folds may differ in length, so blocks are matched by index.
        blocks = pd.concat(_build_block_table(curves[index]) for index in jobs.index)
        table = blocks.groupby(level=0).mean()
        tables.append(table.assign(setting=setting, n=blocks.groupby(level=0).size()))
    table = pd.concat(tables, ignore_index=True)
    table = table.assign(
        update=table["update"].round().astype(int), mse_db=convert_to_decibels(table["mse"])
    )
    keys = ["model", "data", *sweep.swept_keys]
    columns = ["setting", *keys, "update", "n", "mse", "mse_db", "test_error"]
    return table.join(sweep.summary[keys], on="setting")[columns]


def _build_block_table(curve: Curve) -> pd.DataFrame:
    test_errors = np.full(len(curve["updates"]), np.nan)
    test_errors[np.searchsorted(curve["updates"], curve["steps"])] = curve["test_errors"]
    return pd.DataFrame(
        {"update": curve["updates"], "mse": curve["prior_mse"], "test_error": test_errors}
    )
