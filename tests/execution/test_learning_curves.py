"""The learning curves of a sweep of filters."""

from pathlib import Path

import numpy as np
import pytest

from kexp.evaluation.learning_curves import MAX_BLOCKS, reduce_curve
from tests.harness import TINY_OVERRIDES, read_csv


def test_curves_are_averaged_over_seeds_and_rebuilt(kexp):
    singles = []
    for seed in (1, 0):
        kexp("run", *TINY_OVERRIDES, "model=rls", f"seed={seed}", "--out", "out").assert_ok()
        singles.append(read_csv("out", "learning_curve.csv"))
    # Seeds 0 and 1 of rls are stored by the single runs, and nlms runs in the sweep.
    kexp("run", "-m", *TINY_OVERRIDES, "model=rls,nlms,mse", "seed=0,1", "--out", "out").assert_ok()
    curves = read_csv("out", "learning_curves.csv")
    assert curves.groupby("model").size().to_dict() == {"nlms": 30, "rls": 30}
    rls = curves[curves.model == "rls"]
    mse = np.mean([single.error**2 for single in singles], axis=0)
    np.testing.assert_allclose(rls.mse_db, 10 * np.log10(mse))
    np.testing.assert_allclose(rls.test_error, np.mean([s.test_error for s in singles], axis=0))

    Path("out/learning_curves.csv").unlink()
    kexp("report", "out", "plot.kind=auto").assert_ok()
    assert read_csv("out", "learning_curves.csv").equals(curves)
    assert Path("out/learning_curves.png").exists()


def test_a_long_curve_is_reduced_to_block_means():
    errors = np.random.default_rng(0).normal(size=(3 * MAX_BLOCKS, 2))
    errors[0, 0] = np.nan
    curve = reduce_curve(errors, np.array([len(errors)]), np.ones(1))
    assert curve["updates"][[0, -1]].tolist() == [3, len(errors)]
    assert curve["prior_mse"] == pytest.approx(np.nanmean(errors.reshape(-1, 6) ** 2, axis=1))
