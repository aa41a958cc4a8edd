"""Generators that users register in their own modules."""

import sys
from pathlib import Path

import numpy as np
import pytest

from kexp import register_generator
from kexp.config.job import load_data
from kexp.core.errors import InputError
from tests.harness import read_csv, write_file

MODULE = """
import numpy as np
import kexp

@kexp.register_generator
def make_saddle(sample_count, rng, curvature=1.0, order=2, bounds=(-1, 1), link=np.negative):
    assert type(curvature) is float
    X = rng.uniform(*bounds, (sample_count, 2))
    return X, curvature * (X[:, 0] ** order + link(X[:, 1] ** order))

@kexp.register_generator
def make_noisy(sample_count, rng, noise=3.0):
    x = rng.uniform(size=sample_count)
    return x, x + noise

@kexp.register_generator
def make_output(sample_count, rng, expression):
    return eval(expression, {"x": rng.uniform(size=sample_count), "np": np})

def make_unregistered(sample_count, rng):
    open("called", "w").close()
"""


@pytest.fixture(autouse=True)
def write_module(tmp_path, monkeypatch):
    write_file(tmp_path / "own_data.py", MODULE)
    for name in ("saddle", "noisy", "output", "unregistered"):
        write_file(tmp_path / f"conf/data/{name}.yaml", f"_target_: own_data.make_{name}\n")
    monkeypatch.syspath_prepend(tmp_path)
    yield
    sys.modules.pop("own_data", None)


@pytest.fixture
def load(build_plan):
    def load_dataset(*overrides):
        (job,) = build_plan("model=mse", *overrides).jobs
        return load_data(job.data, job.seed, job.fold, {})

    return load_dataset


def test_arguments_are_data_keys_and_noise_is_zero_by_default(load):
    dataset = load("data=saddle", "data.curvature=10", "data.order=4", "data.n_train=30")
    x1, x2 = dataset.X_train.T
    assert len(x1) == 30
    np.testing.assert_allclose(dataset.y_train, 10 * (x1**4 - x2**4))
    noisy = load("data=saddle", "data.noise=0.5")
    assert np.std(noisy.y_test - noisy.y_test_noise_free) == pytest.approx(0.5, rel=0.1)


def test_a_noise_argument_belongs_to_the_function(load):
    dataset = load("data=noisy", "data.noise=2")
    np.testing.assert_allclose(dataset.y_train, dataset.X_train[:, 0] + 2)
    assert dataset.y_test_noise_free is None


@pytest.mark.parametrize(
    ("expression", "task", "target_count"),
    [
        ("x, x > 0.5", "classification", 1),
        ('x, np.array(list("abc"), object)[(3 * x).astype(int)]', "classification", 1),
        ("x, (9 * x[:, None]).astype(int)", "regression", 1),
        ("x, np.c_[x, -x]", "regression", 2),
    ],
)
def test_the_task_follows_from_the_targets(load, expression, task, target_count):
    dataset = load("data=output", f"data.expression='{expression}'")
    assert (dataset.task, len(dataset.target_names)) == (task, target_count)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["data=unregistered"], "is not a registered generator"),
        (["data=saddle", "data.curvatur=1"], "Did you mean data.curvature"),
        (["data=output"], "Set data.expression"),
        (["data=output", "data.expression=x"], "must return a pair"),
        (["data=output", "data.expression='x, x[1:]'"], "expected 200 rows"),
        (["data=output", "data.expression='x, x * np.inf'"], "not a finite real number"),
        (["data=output", "data.expression='x, x > 0.5'", "data.noise=1"], "class labels"),
    ],
)
def test_invalid_input_is_rejected(load, overrides, message):
    with pytest.raises(InputError, match=message):
        load(*overrides)
    assert not Path("called").exists()


def test_an_error_in_the_function_shows_its_file_and_line(load):
    with pytest.raises(InputError, match=r'(?s)own_data\.py", line \d+.*ZeroDivisionError'):
        load("data=output", "data.expression='1 / 0'")


def test_an_argument_may_not_have_the_name_of_a_loading_key():
    with pytest.raises(InputError, match=r"conflicts with the key data\.scale"):
        register_generator(lambda sample_count, rng, scale=1: None)


def test_workers_run_it_and_an_edit_invalidates_stored_jobs(kexp):
    arguments = ["run", "-m", "model=mse", "data=saddle", "data.curvature=1,10", "plot=none"]
    arguments += ["--config-dir", "conf", "--jobs", 2, "--out", "out"]
    kexp(*arguments).assert_ok()
    before = read_csv("out").rmse
    assert before[1] == pytest.approx(10 * before[0])
    assert ", 0 to run" in kexp("run", "experiment=out/config.yaml", "--out", "out").text
    write_file("own_data.py", MODULE.replace("return X, curvature", "return X, 2 * curvature"))
    kexp(*arguments).assert_ok()
    np.testing.assert_allclose(read_csv("out").rmse, 2 * before)
