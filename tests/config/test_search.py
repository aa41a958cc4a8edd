"""Baselines that are tuned through a `_search_` block."""

from itertools import product
from typing import ClassVar

import numpy as np
import pytest
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import r2_score

from kexp.config.snapshot import format_config
from kexp.core.errors import InputError
from kexp.estimators.baselines.grid import MAX_EVALUATIONS, search_grid
from kexp.estimators.baselines.tuning import SearchSpec, TunedRegressor
from kexp.execution.job import execute_job
from tests.harness import write_file

NEIGHBORS = "_target_: sklearn.neighbors.KNeighborsRegressor\n"


@pytest.fixture
def run_job(build_plan):
    def run_only_job(*overrides):
        plan = build_plan(*overrides)
        outcome, fitted = execute_job(*plan.jobs, plan.files)
        assert outcome.row["status"] == "ok", outcome.row["error"]
        return outcome.row, fitted

    return run_only_job


def write_table(scale=300, offset=500, seed=0, row_count=120):
    X = np.random.default_rng(seed).uniform(-2, 2, (row_count, 2))
    y = offset + scale * np.sin(X[:, 0]) * np.cos(X[:, 1])
    np.savetxt("table.csv", np.c_[X, y], delimiter=",", header="a,b,y", comments="")
    return "data=file", "data.path=table.csv"


@pytest.mark.parametrize(
    ("model", "scale"),
    [("svm", 300), ("svm", 1e-6), ("sklearn_krr", 300), ("gaussian_process", 300)],
)
def test_a_baseline_fits_a_smooth_function_of_any_scale(run_job, model, scale):
    row, fitted = run_job(f"model={model}", *write_table(scale, 2 * scale))
    assert r2_score(fitted.dataset.y_test, fitted.predictions.y_pred) > 0.95
    assert any(key.startswith("chosen.") and key != "chosen.split" for key in row)


def test_a_key_that_is_set_is_not_searched_and_chosen_values_reproduce_the_fit(run_job):
    row, fitted = run_job("model=svm", "model.C=3", "data=cubic")
    assert row["model.C"] == fitted.model.estimator_.C == 3
    assert not {"chosen.C", "model.gamma"} & set(row)
    chosen = [f"model.{key}={row[f'chosen.{key}']}" for key in ("gamma", "epsilon")]
    assert run_job("model=svm", "model.C=3", "data=cubic", *chosen)[0]["rmse"] == row["rmse"]


@pytest.mark.parametrize(
    "overrides",
    [
        "model=svm model.C=1",
        "model=gaussian_process",
        "model=gradient_boosting model.max_iter=10 model.max_leaf_nodes=4 model.learning_rate=0.3",
    ],
)
def test_a_classifier_has_informative_probabilities(run_job, overrides):
    _, fitted = run_job(*overrides.split(), "data=moons", "data.n_train=80")
    probabilities = fitted.model.predict_proba(fitted.dataset.X_test)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert probabilities[fitted.dataset.y_test[:, None] == fitted.model.classes_].mean() > 0.7


def test_mean_predicts_the_training_mean(run_job):
    _, fitted = run_job("model=mean", "data=cubic")
    np.testing.assert_allclose(fitted.predictions.y_pred, fitted.dataset.y_train.mean())


@pytest.mark.parametrize("data", ["sine", "moons"])
def test_a_user_file_searches_nested_keys_for_either_task(run_job, data):
    write_file(
        "conf/model/bag.yaml",
        "_target_: sklearn.ensemble.BaggingRegressor\nn_estimators: 2\n"
        "estimator: {_target_: sklearn.neighbors.KNeighborsRegressor}\n"
        "_search_: {estimator.n_neighbors: [3, 70, 10000]}\n",
    )
    assert run_job("model=bag", f"data={data}")[0]["chosen.estimator.n_neighbors"] == 3


class RecordingRegressor(RegressorMixin, BaseEstimator):
    folds: ClassVar[list] = []

    def __init__(self, value=0):
        self.value = value

    def fit(self, X, y):
        self.rows_ = X[:, 0].astype(int)
        return self

    def predict(self, X):
        self.folds.append((self.rows_, X[:, 0].astype(int)))
        return np.full(len(X), self.value)


@pytest.mark.parametrize(("is_ordered", "has_groups"), list(product([False, True], repeat=2)))
def test_folds_are_bounded_and_respect_groups_and_order(is_ordered, has_groups):
    rows = np.arange(600)
    groups = rows // 7 if has_groups else rows
    RecordingRegressor.folds.clear()
    model = TunedRegressor(RecordingRegressor(), SearchSpec({"value": [0, 1, 2]}, max_rows=50))
    model.set_params(is_ordered=is_ordered)
    model.fit(rows[:, None] * 1.0, np.full(600, 2.0), groups if has_groups else None)
    assert model.chosen_ == {"value": 2}
    assert len(model.estimator_.rows_) == 600
    for train, test in RecordingRegressor.folds:
        assert len(train) == len(test) == 50
        assert not set(groups[train]) & set(groups[test])
        assert (train.max() < test.min()) == is_ordered


def test_each_target_is_tuned_on_the_rows_that_have_it():
    y = np.tile([0.0, 2.0], (30, 1))
    y[::3, 1] = np.nan
    model = TunedRegressor(RecordingRegressor(), SearchSpec({"value": [0, 1, 2]}))
    assert model.fit(np.arange(30.0)[:, None], y).chosen_ == {"value": [0, 2]}


@pytest.mark.parametrize("seed", range(5))
def test_a_large_grid_is_searched_along_a_diagonal_valley(seed):
    optimum, visited = np.random.default_rng(seed).integers(1, 8, 2), []

    def evaluate_index(index, _):
        visited.append(index)
        a, b = index - optimum
        return False, 10 * (a + b) ** 2 + (a - b) ** 2

    assert search_grid([9, 9], evaluate_index) == tuple(optimum)
    assert len(set(visited)) == len(visited) <= MAX_EVALUATIONS


def test_the_snapshot_gives_the_same_jobs(build_plan):
    plan = build_plan("model=svm,mean,gradient_boosting", "data=cubic,moons", "model.C=1,2")
    write_file("config.yaml", format_config(plan))
    assert build_plan("experiment=config.yaml").jobs == plan.jobs


@pytest.mark.parametrize(
    ("block", "message"),
    [
        ("[1, 2]", "must map keys to candidates"),
        ("{n_neighbor: [1]}", "Did you mean n_neighbors"),
        ("{n_neighbors: []}", "must be a list"),
        ("{n_neighbors: [1, -1]}", "'n_neighbors' parameter"),
        ("{p: {divided_by_input_variance: [a]}}", "POSITIVE_NUMBERS"),
        ("{p: [1], _max_rows_: 0}", "_max_rows_ must be"),
    ],
)
def test_an_invalid_block_is_rejected(build_plan, block, message):
    write_file("conf/model/custom.yaml", f"{NEIGHBORS}_search_: {block}\n")
    with pytest.raises(InputError, match=message):
        build_plan("model=custom", "data=cubic")
