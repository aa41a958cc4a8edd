"""External baseline estimators."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.svm import SVC, SVR

from kexp import LeastSquares
from kexp.config import estimators
from kexp.core.errors import InputError
from kexp.execution.job import execute_job
from tests.harness import write_file


def run_only_job(plan):
    (job,) = plan.jobs
    outcome, fitted = execute_job(job, plan.files)
    assert outcome.row["status"] == "ok", outcome.row["error"]
    return fitted


@pytest.mark.parametrize(("data", "reference_class"), [("xsinx", SVR), ("moons", SVC)])
def test_svm_matches_scikit_learn(build_plan, data, reference_class):
    untuned = ("model._search_=null", "model._scale_target_=false")
    fitted = run_only_job(build_plan("model=svm", "model.C=3", f"data={data}", *untuned))
    dataset = fitted.dataset
    expected = reference_class(C=3).fit(dataset.X_train, dataset.y_train).predict(dataset.X_test)
    np.testing.assert_array_equal(fitted.predictions.y_pred, expected)


@pytest.mark.parametrize(
    ("data", "reference_class"),
    [("xsinx", RandomForestRegressor), ("moons", RandomForestClassifier)],
)
def test_random_state_is_derived_from_the_seed(build_plan, data, reference_class):
    overrides = ("model=random_forest", "model.n_estimators=1e1", "~model._search_", f"data={data}")
    first, repeated, other = (
        run_only_job(build_plan(*overrides, f"seed={seed}")) for seed in (0, 0, 1)
    )
    assert type(first.model) is reference_class
    assert first.model.random_state == repeated.model.random_state != other.model.random_state


def test_a_regressor_of_one_target_takes_several_targets_or_classes(build_plan):
    rows = "".join(f"{x},{x / 10},{-x / 5},{'abc'[x // 20]}\n" for x in range(60))
    write_file("table.csv", f"x,u,v,kind\n{rows}")
    write_file("conf/model/custom.yaml", "_target_: sklearn.svm.SVR\nC: 100\n")
    overrides = ("model=custom", "data=file", "data.path=table.csv", "data.features=x")
    multi_target = run_only_job(build_plan(*overrides, "data.target=[u,v]"))
    np.testing.assert_allclose(
        multi_target.predictions.y_pred, multi_target.dataset.y_test, atol=0.3
    )
    classes = run_only_job(build_plan(*overrides, "data.target=kind"))
    assert np.mean(classes.predictions.y_pred == classes.dataset.y_test) > 0.8


def test_estimators_nest(build_plan):
    write_file(
        "conf/model/bag.yaml",
        "_target_: sklearn.ensemble.BaggingRegressor\nestimator: {_target_: sklearn.svm.SVR}\n",
    )
    fitted = run_only_job(build_plan("model=bag", "model.estimator.C=7", "data=cubic"))
    assert fitted.model.estimators_[0].C == 7


def test_a_baseline_that_does_not_converge_fails(build_plan):
    (job,) = build_plan("model=svm", "model.max_iter=1", "data=xsinx").jobs
    row = execute_job(job, {})[0].row
    assert row["status"] == "failed"
    assert "did not converge" in row["error"]


@pytest.mark.parametrize(
    "text",
    [
        "_target_: numpy.savetxt\nfname: called\nX: [1]",
        "_target_: logging.FileHandler\nfilename: called",
        "_target_: sklearn.preprocessing.StandardScaler",
        "_target_: sklearn.svm.SVR\n_classifier_: numpy.savetxt",
        "_target_: sklearn.ensemble.BaggingRegressor\n"
        "estimator: {_target_: numpy.savetxt, fname: called, X: [1]}",
    ],
)
def test_only_an_estimator_class_is_ever_called(build_plan, text):
    write_file("conf/model/custom.yaml", text)
    with pytest.raises(InputError, match="must name a scikit-learn estimator class"):
        build_plan("model=custom")
    assert not Path("called").exists()


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("model._target_=sklearn.svm.SVRR", "Did you mean SVR?"),
        ("model._target_=no_such_package.Model", "Install its package"),
        ("model._target_=sklearn.svm.SVC", "is a classifier"),
        ("model.C=-1", "'C' parameter"),
        ("model.epsilon=1 data=moons", "does not apply to classification"),
    ],
)
def test_invalid_input_is_rejected(build_plan, overrides, message):
    with pytest.raises(InputError) as raised:
        build_plan("model=svm", *overrides.split())
    assert message in str(raised.value)


def test_a_baseline_fits_each_target_on_the_rows_that_have_it(build_plan):
    dataset = run_only_job(build_plan("model=mse", "data=xsinx")).dataset
    X, y = dataset.X_train, np.column_stack([dataset.y_train, -dataset.y_train])
    y[::3, 1] = np.nan
    model = estimators.build_estimator(
        {"_target_": "sklearn.linear_model.Ridge"}, replace(dataset, y_train=y), 0
    )
    for values, predictions in zip(y.T, model.fit(X, y).predict(X).T, strict=True):
        is_present = ~np.isnan(values)
        expected = Ridge().fit(X[is_present], values[is_present]).predict(X)
        np.testing.assert_allclose(predictions, expected)


def test_external_estimators_do_not_receive_groups(build_plan, monkeypatch):
    write_file("table.csv", "site,x,y\n" + "".join(f"{x // 5},{x},{x * x}\n" for x in range(50)))
    overrides = ("data=file", "data.path=table.csv", "data.groups=site")
    fit, received = LeastSquares.fit, []

    def record_groups(self, X, y, groups=None):
        received.append(groups)
        return fit(self, X, y, groups=groups)

    monkeypatch.setattr(LeastSquares, "fit", record_groups)
    dataset = run_only_job(build_plan("model=mse", *overrides)).dataset
    np.testing.assert_array_equal(received, [dataset.train_groups])
    run_only_job(build_plan("model=mean", *overrides))
