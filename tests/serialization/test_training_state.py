"""A loaded filter or streamed model continues as one that was never saved."""

import json
from copy import deepcopy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import kexp
from kexp import load_model
from kexp.filters import RECURSIONS
from kexp.serialization.stream_records import ACCUMULATING_STREAMS, describe_stream
from tests.estimators.online.cases import (
    FILTERS,
    create_explicit_filter,
    create_filter,
    generate_rows,
)
from tests.fixtures.generate_format_1 import FIXTURE_DIRECTORY

X, Y = generate_rows(640)
X_TEST = generate_rows(20, seed=1)[0]
KERNEL = {"sigma": 1.0, "ridge": 0.05}
STREAMED_MODELS = [
    kexp.LeastSquares(degree=2),
    kexp.LeastSquares(cost="consecutive", lag=3),
    kexp.LeastSquares(cost="robust"),
    kexp.LeastSquares(ridge="auto"),
    kexp.KernelRidge(**KERNEL),
    kexp.KernelRidge(kernel="polynomial", sigma=2.0),
    kexp.RandomFourierRidge(n_frequencies=10, **KERNEL),
    kexp.RandomFourierRidge(n_frequencies=10, sigma=1.0, ridge=0),
    kexp.RBFNetwork(n_centers=10, **KERNEL),
    kexp.Nystrom(n_centers=10),
    kexp.KernelCMAC(levels=16, width=5, ridge=0.5, smoothing=1),
]


@pytest.fixture
def kexp_run(kexp):
    def run_and_load(*overrides):
        kexp("run", *overrides, "plot=none", "--out", "run").assert_ok()
        return load_model("run/model.npz")[0]

    return run_and_load


def reload_model(model, directory):
    kexp.save_model(directory / "model.npz", model)
    return kexp.load_model(directory / "model.npz")[0]


def assert_continues(model, directory, y=Y, boundaries=(30, 40, 520)):
    """Reload before each chunk: while buffering, when the buffer fills, and after that."""
    control, model = clone(model), clone(model)
    for rows in np.split(np.arange(len(X)), boundaries):
        control.partial_fit(X[rows], y[rows])
        model = reload_model(model.partial_fit(X[rows], y[rows]), directory)
        method = "decision_function" if hasattr(model, "classes_") else "predict"
        assert_allclose(
            *(getattr(m, method)(X_TEST) for m in (model, deepcopy(control))), atol=1e-9
        )


@pytest.mark.parametrize(
    "model",
    [
        *(create_explicit_filter(name, shuffle=True) for name in FILTERS),
        *map(create_filter, ["NLMS", "QKLMS", "CMAC"]),
        kexp.RLS(n_frequencies=5, sigma=1.0, forgetting="auto"),
        kexp.ConsecutiveRLS(ridge=1, penalty=-0.3, lag=5),
        *STREAMED_MODELS,
    ],
    ids=repr,
)
def test_a_loaded_model_continues(model, tmp_path):
    assert_continues(model, tmp_path)


@pytest.mark.parametrize("model", [kexp.LMS(), *STREAMED_MODELS[::3]], ids=repr)
def test_several_targets_and_classes_continue(model, tmp_path):
    targets = np.column_stack([Y, np.where(np.arange(len(X)) % 7, X[:, 0] ** 2, np.nan)])
    assert_continues(model, tmp_path, targets)
    assert_continues(kexp.Classifier(model), tmp_path, np.digitize(Y, [0, 1]))


def test_the_models_cover_every_kind_of_stream():
    kinds = {
        describe_stream(clone(model).partial_fit(X[:count], Y[:count])).kind
        for model in STREAMED_MODELS
        for count in (30, 520)
    }
    assert kinds == {"buffer", "refitting", *ACCUMULATING_STREAMS}


def test_a_filter_continues_after_fit(tmp_path):
    model = kexp.KLMS(sigma=1.0).fit(X[:100], Y[:100])
    loaded = reload_model(reload_model(model, tmp_path), tmp_path)
    assert_array_equal(*(m.partial_fit(X, Y).predict(X_TEST) for m in (loaded, model)))
    assert loaded.n_updates_ == 100 + len(X)


def test_a_loaded_model_still_rejects_rows_outside_its_range(tmp_path):
    for model in (kexp.CMAC(step=0.5, width=8, smoothing=0), clone(STREAMED_MODELS[-1])):
        with pytest.raises(kexp.InputError, match="Input 1 runs from"):
            reload_model(model.partial_fit(X, Y), tmp_path).partial_fit(X * [1, 3], Y)


def test_the_recursions_stored_names_are_pinned():
    """A new name may be added. Any other change needs a migration."""
    records = [
        create_explicit_filter(n).fit(X[:9], Y[:9])._trainer.recursion_record for n in FILTERS
    ]
    actual = {record.name: " ".join([*record.arguments, "|", *record.state]) for record in records}
    assert actual.keys() == set(RECURSIONS)
    assert actual == json.loads((Path(__file__).parent / "recursion_keys.json").read_text())


@pytest.mark.parametrize("is_series", [False, True])
def test_a_run_model_continues_on_raw_rows(kexp_run, is_series):
    frame = pd.DataFrame({"size": 100 * X[:, 0], "kind": np.where(X[:, 1] > 0, "a", "b"), "y": Y})
    overrides = []
    if is_series:
        frame, overrides = frame[["y"]].cumsum(), ["data.lags=2", "data.difference=true"]
    frame[:100].to_csv("table.csv", index=False)
    model = kexp_run("model=rls", "model.ridge=0.1", "data=file", "data.path=table.csv", *overrides)
    rows = frame[100:-1] if is_series else frame[100:]
    targets = frame["y"][102:] if is_series else rows["y"]
    control, before = deepcopy(model.model), model.predict(rows)
    expected = control.partial_fit(model.transform(rows), targets).predict(model.transform(rows))
    assert_allclose(model.partial_fit(rows, targets).predict(rows), expected)
    assert np.std(expected - targets) < np.std(before - targets)
    with pytest.raises(kexp.InputError, match="one target for each row"):
        model.partial_fit(rows, targets[1:])


@pytest.mark.parametrize("name", ["klms", "krr"])
def test_a_format_1_model_cannot_continue(name):
    model = kexp.load_model(FIXTURE_DIRECTORY / name / "model.npz")[0].model
    with pytest.raises(kexp.InputError, match="Call fit"):
        model.partial_fit(np.zeros((1, model.n_features_in_)), [0.0])
