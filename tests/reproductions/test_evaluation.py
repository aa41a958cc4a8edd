"""Reproductions with overrides, on planned jobs whose metrics the tests generate."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from kexp.config.plan import make_plans
from kexp.config.protocol import get_default_settings, load_protocol
from kexp.config.study import read_study
from kexp.report.tables import read_results, write_csv
from kexp.reproductions import seed_checks
from kexp.reproductions.claims import Claim, Condition
from kexp.reproductions.evaluation import evaluate_experiment
from kexp.reproductions.experiments import EXPERIMENTS
from kexp.reproductions.variants import format_settings, split_variants


@pytest.fixture
def plan_results(tmp_path):
    def plan_results(name, overrides=""):
        [plan] = make_plans([read_study([f"experiment={name}", *overrides.split()], None, True)])
        rows = [{"job": job.id, "status": "ok", **job.build_columns()} for job in plan.jobs]
        return read_results(write_csv(pd.DataFrame(rows, dtype=object), tmp_path / "results.csv"))

    return plan_results


def add_noise(values, level=0.01, seed=0):
    return values * np.exp(np.random.default_rng(seed).normal(0, level, len(values)))


def evaluate_results(name, results):
    return evaluate_experiment(
        name, results, lambda job: {}, load_protocol(name), get_default_settings
    )


def get_verdicts(name, results):
    return {claim.text: claim.verdict for claim in evaluate_results(name, results).claims}


@pytest.mark.parametrize("name", list(EXPERIMENTS))
def test_a_protocol_is_one_variant_without_a_label(plan_results, name):
    experiment, settings = EXPERIMENTS[name], format_settings(plan_results(name, "seed=3,4"))
    [variant] = split_variants(settings, experiment.compared, experiment.compared_by_grid)
    reference = format_settings(pd.DataFrame(load_protocol(name).rows, dtype=object))
    assert variant.describe_overrides(reference, get_default_settings) == ""


@pytest.mark.parametrize(
    ("key", "values"),
    [("model.n_frequencies", [1000, 5]), ("data.noise", [0.25, 3]), ("data", ["sinxcosy", "sine"])],
)
def test_each_swept_value_has_its_own_mean_and_verdict(plan_results, key, values):
    results = plan_results("rff_sinxcosy", f"{key}={values[0]},{values[1]}")
    results["rmse_truth"] = add_noise(np.where(results[key] == values[0], 0.02, 0.6))
    assert get_verdicts("rff_sinxcosy", results) == {
        f"The model reproduces the function [{key}={values[0]}]": "holds",
        f"The model reproduces the function [{key}={values[1]}]": "fails",
    }
    errors = evaluate_results("rff_sinxcosy", results).tables["errors"]
    assert errors["overrides"].tolist() == [f"{key}={value}" for value in values]
    assert errors["n"].tolist() == [20, 20]
    assert errors["mean"].tolist() == pytest.approx([0.02, 0.6], rel=0.01)


def test_a_model_without_the_swept_key_is_in_every_variant(plan_results):
    results = plan_results("klms_channel", "model.sigma=1,9 data.noise=0.3")
    errors = results["model"].map({"lms": 0.2, "klms": 0.05, "krr": 0.04})
    has_high_error = (results["model"] == "klms") & (results["model.sigma"] == 9)
    results["error_rate"] = add_noise(errors.mask(has_high_error, 0.3))
    assert get_verdicts("klms_channel", results) == {
        f"KLMS is {claim} (noise 0.3) [model.sigma={sigma}]": verdict
        for sigma, verdict in ((1, "holds"), (9, "fails"))
        for claim in ("far better than LMS", "near kernel ridge")
    }


def test_a_key_that_one_grid_compares_splits_only_the_other_grid(plan_results):
    results = plan_results("error_whitening", "data.n_train=100,200 model.penalty=-0.25")
    results["weight_error"] = add_noise(np.ones(len(results)))
    first, by_size, second = get_verdicts("error_whitening", results)
    assert "penalty -0.25 recovers" in first
    for text, sizes in ((first, "100"), (second, "200"), (by_size, "100,200")):
        overrides = text.partition("[")[2].removesuffix("]").split()
        assert set(overrides) == {f"data.n_train={sizes}", "model.penalty=-0.25"}


def test_figure_titles_give_the_settings_that_ran(plan_results):
    results = plan_results("klms_channel", "model.ridge=7")
    results["error_rate"] = add_noise(np.full(len(results), 0.1))
    assert (
        evaluate_results("klms_channel", results).figures["errors"].title == "errors: model.ridge=7"
    )


@pytest.mark.parametrize(
    ("seed_count", "error", "verdict"),
    [
        (1, 0.01, "too few seeds"),
        (3, 0.01, "too few seeds"),
        (3, 0.5, "too few seeds"),
        (5, 0.01, "holds"),
        (5, 0.5, "fails"),
        (10, 0.0499, "too few seeds"),
        (20, 0.0499, "holds"),
    ],
)
def test_fewer_seeds_give_a_verdict_only_far_from_the_limit(
    plan_results, seed_count, error, verdict
):
    results = plan_results("rff_sinxcosy", f"seed=range({seed_count})")
    results["rmse_truth"] = error * (1 + 0.1 * (results["seed"] % 2 - 0.5))
    assert list(get_verdicts("rff_sinxcosy", results).values()) == [verdict]


def test_failed_jobs_and_seeds_without_effect_do_not_count(plan_results):
    results = plan_results("rff_sinxcosy").assign(rmse_truth=0.01)
    [claim] = evaluate_results("rff_sinxcosy", results).claims
    assert claim.verdict == "too few seeds"
    assert "one measurement" in claim.seed_shortage
    results["rmse_truth"] = add_noise(results["rmse_truth"])
    results.loc[results["seed"] > 1, "status"] = "failed"
    [claim] = evaluate_results("rff_sinxcosy", results).claims
    assert (claim.verdict, claim.seed_shortage) == (
        "too few seeds",
        "seeds = 2, of the protocol's 20",
    )


@pytest.mark.parametrize("seed", range(5))
def test_the_jackknife_interval_of_a_mean_is_students(seed):
    sample = np.random.default_rng(seed).normal(-3, 1, 5)
    low, high = stats.t.interval(0.95, 4, sample.mean(), stats.sem(sample))

    def is_stable(limit):
        samples = [sample, *(np.delete(sample, index) for index in range(5))]
        claim, *replicates = (Claim("", [Condition("mean", s.mean(), "≤", limit)]) for s in samples)
        return seed_checks.is_verdict_stable(claim, replicates)

    limits = [low - 1e-9, low + 1e-9, high - 1e-9, high + 1e-9]
    assert list(map(is_stable, limits)) == [True, False, False, True]


def test_a_condition_that_more_seeds_would_meet_is_not_stable():
    claim = Claim("", [Condition("bounds", 1.2, "≤", 0.9, asymptotic_value=0.7)])
    assert not seed_checks.is_verdict_stable(claim, [claim] * 5)
