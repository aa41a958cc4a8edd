"""The `Recursion` protocol, for the built-in recursions and for one defined outside the package."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from kexp.core.training_set import TrainingSet
from kexp.estimators.docstrings import define_estimator
from kexp.estimators.online.base import Filter
from kexp.estimators.online.family import FilterFamily
from kexp.filters import RECURSIONS, Recursion, create_recursion, register_recursion
from kexp.model_selection.space import SearchDimension
from kexp.testing import check_recursion
from tests.estimators.online.cases import FILTERS, create_explicit_filter, generate_rows

X, _y = generate_rows(120)
Y = np.column_stack([_y, X[:, 0] ** 2])
X_TEST, Y_TEST = generate_rows(20, seed=1)
VARIANTS = [*((name, {}) for name in FILTERS), ("ConsecutiveRLS", {"penalty": -0.3})]

every_recursion = pytest.mark.parametrize(("name", "overrides"), VARIANTS)
few_examples = settings(max_examples=8, derandomize=True, database=None, deadline=None)


def build_recursion(name, overrides):
    model = create_explicit_filter(name, **overrides)
    family = model.family_class(model.get_params(), TrainingSet(X, Y), seed=0)
    return family.create_recursion(family.resolve_settings({}))


def test_the_variants_cover_every_registered_recursion():
    classes = {type(build_recursion(*variant)) for variant in VARIANTS}
    assert classes == {RECURSIONS[name] for name in RECURSIONS}


@every_recursion
@few_examples
@given(seed=st.integers(0, 1000))
def test_every_recursion_meets_the_contract(name, overrides, seed):
    check_recursion(lambda: build_recursion(name, overrides), X, Y, seed)
    assert build_recursion(name, overrides).get_state()


def test_importing_the_filters_does_not_import_numba():
    modules = ", ".join(f"kexp.estimators.online.{name}" for name in ("linear", "kernel", "cmac"))
    code = f"import sys, {modules}; assert 'numba' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


class PythonLMSRecursion(Recursion):
    def __init__(self, input_count, target_count, step):
        super().__init__(target_count)
        self.weights, self.step = np.zeros((input_count, target_count)), step

    def predict(self, X):
        return X @ self.weights

    def update(self, X, y):
        errors = np.empty_like(y)
        for i, x in enumerate(X):
            errors[i] = y[i] - self.predict(x)
            self.weights += self.step * np.outer(x, errors[i])
        return errors


class PythonLMSFamily(FilterFamily):
    def build_search_dimensions(self, data):
        return {"step": SearchDimension.from_values([1e-5, 0.05, 50])}

    def create_recursion(self, settings):
        return create_recursion("python_lms", self.input_count, self.target_count, settings["step"])


@define_estimator
class PythonLMS(Filter):
    step: float | str = "auto"

    family_class = PythonLMSFamily


def test_a_recursion_with_only_predict_and_update_is_tuned_and_traced(monkeypatch):
    monkeypatch.setattr(RECURSIONS, "entries", dict(RECURSIONS.entries))
    register_recursion("python_lms")(PythonLMSRecursion)
    models = PythonLMS(shuffle=False), create_explicit_filter("LMS", step=0.05, fit_intercept=False)
    actual, expected = (m.learning_curve(X, Y[:, 0], X_TEST, Y_TEST, points=6) for m in models)
    assert models[0].chosen_ == {"step": 0.05}
    assert_allclose(actual.errors, expected.errors, atol=1e-12)
    assert_allclose(actual.test_errors, expected.test_errors)
