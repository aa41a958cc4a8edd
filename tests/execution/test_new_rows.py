"""The layouts of new rows that a run's saved model accepts."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.io import savemat
from scipy.signal import lfilter
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

from kexp import load_model
from kexp.execution.artifacts import _save_model
from kexp.execution.job import execute_job
from kexp.execution.predict import predict_file


@pytest.fixture
def fit_file(build_plan):
    def fit_file(path, *overrides):
        planned = build_plan("model=mse", "data=file", f"data.path={path}", *overrides)
        _save_model(planned.jobs[0], execute_job(planned.jobs[0], planned.files)[1], Path())

    return fit_file


def predict_rows(path, *overrides, step_count=None):
    return pd.concat(predict_file(Path("model.npz"), Path(path), overrides, print, step_count))


def test_steps_start_from_the_outputs_of_matlab_variables_with_other_names(fit_file):
    u = np.random.default_rng(0).normal(size=100)
    y = lfilter([1], [1, -0.8], u)
    savemat("t.mat", {"uEst": u[:60], "yEst": y[:60], "uVal": u[80:], "yVal": y[80:]})
    fit_file("t.mat", "data.variables=[uEst,yEst]", "data.exogenous=uEst", "data.lags=1")
    forecast = predict_rows("t.mat", "data.variables=[uVal,yVal]", step_count=3)
    assert_allclose(forecast.y_pred, y[81:84], atol=1e-8)


@pytest.mark.parametrize(
    ("row_count", "is_transposed"), [(1, False), (2, True), (9, True), (9, False)]
)
def test_a_matlab_matrix_has_its_examples_as_rows_or_as_columns(fit_file, row_count, is_transposed):
    X = np.random.default_rng(0).normal(size=(40, 3))
    y = X @ [1, 2, 3]
    savemat("t.mat", {"X": X, "y": y})
    fit_file("t.mat")
    savemat("new.mat", {"X": X[:row_count].T if is_transposed else X[:row_count]})
    assert_allclose(predict_rows("new.mat").y_pred, y[:row_count])


def test_predictions_have_the_group_of_each_row(fit_file):
    x = np.random.default_rng(0).normal(size=40)
    frame = pd.DataFrame({"patient": list("abcde") * 8, "x": x, "y": 2 * x})
    frame.to_csv("t.csv", index=False)
    fit_file("t.csv", "data.groups=patient")
    assert predict_rows("t.csv").patient.tolist() == frame.patient.tolist()


def test_a_loaded_model_takes_the_sparse_matrix_of_its_libsvm_file(fit_file):
    X = np.random.default_rng(0).normal(size=(40, 3)).clip(min=0)
    dump_svmlight_file(X, X @ [1, 2, 3], "t.svm")
    fit_file("t.svm")
    sparse_X, y = load_svmlight_file("t.svm")
    assert_allclose(load_model("model.npz")[0].predict(sparse_X), y, atol=1e-9)
