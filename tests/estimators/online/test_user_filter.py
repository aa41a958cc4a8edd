"""A user's update rule gets the behavior of a built-in filter."""

import pickle

import numpy as np
import pytest
from sklearn.base import clone

import kexp
from kexp.estimators.online.user_filter import define_filter

_rng = np.random.default_rng(0)
X, X_TEST = _rng.uniform(-3, 3, (200, 2)), _rng.uniform(-3, 3, (50, 2))
Y, Y_TEST = np.sin(X), np.sin(X_TEST)


@define_filter
class LiteralKLMS:
    kernel: str = "gaussian"
    step: float | str = "auto"
    search_ranges = {"step": (0.001, 1)}  # noqa: RUF012

    def initialize_state(self, input_count):
        self.centers, self.weights = np.empty((0, input_count)), np.empty(0)

    def predict(self, X):
        return self.kernel(X, self.centers) @ self.weights

    def update(self, x, y, error):
        self.centers = np.vstack([self.centers, x])
        self.weights = np.append(self.weights, self.step * error)


@define_filter
class LiteralLMS:
    gain: float | str = "auto"
    radius: str = "a built-in name with another meaning"
    search_ranges = {"gain": (1e-5, 100)}  # noqa: RUF012

    def initialize_state(self, input_count):
        self.weights = np.zeros(input_count)

    def predict(self, X):
        return X @ self.weights

    def update(self, x, y, error):
        x *= self.gain * error
        self.weights += x


def test_a_rule_and_its_learning_curve_equal_the_built_in_filter():
    settings = {"step": 0.3, "sigma": 1.0, "kernel": "matern52", "fit_intercept": False}
    models = LiteralKLMS(**settings), kexp.KLMS(**settings)
    actual, expected = (model.learning_curve(X, Y, X_TEST, Y_TEST, 5) for model in models)
    np.testing.assert_allclose(actual.errors, expected.errors, atol=1e-9)
    np.testing.assert_allclose(actual.test_errors, expected.test_errors, atol=1e-9)
    np.testing.assert_allclose(*(model.predict(X_TEST) for model in models), atol=1e-9)


def test_auto_parameters_are_tuned_past_diverging_candidates():
    inputs = X - X.mean(axis=0)
    model = LiteralLMS().fit(inputs, inputs @ [1, -2] + 100)
    assert 0.01 < model.chosen_["gain"] < 0.5
    np.testing.assert_allclose(model.predict(X_TEST), X_TEST @ [1, -2] + 100, atol=1e-2)
    np.testing.assert_array_equal(inputs, X - X.mean(axis=0))


def test_a_kernel_rule_tunes_sigma_and_survives_clone_and_pickle():
    model = clone(LiteralKLMS()).fit(X, Y[:, 0])
    assert {"sigma", "step"} <= model.chosen_.keys()
    assert pickle.loads(pickle.dumps(model)).score(X_TEST, Y_TEST[:, 0]) > 0.9


def test_chunks_give_the_model_of_fit():
    model = LiteralLMS(gain=0.01)
    for rows in np.array_split(np.arange(len(X)), 7):
        model.partial_fit(X[rows], Y[rows])
    np.testing.assert_allclose(model.predict(X_TEST), clone(model).fit(X, Y).predict(X_TEST))


def test_divergence_names_the_rule_and_its_parameters():
    with pytest.raises(kexp.DivergedError, match=r"LiteralLMS.update.*gain=50"):
        LiteralLMS(gain=50).fit(X, Y)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"update": None}, "lacks update"),
        ({"search_ranges": {"other": (1, 2)}}, "'other', which is not a parameter"),
        ({"search_ranges": {"gain": (0, 2)}}, "0 < low < high"),
        ({"search_ranges": {}}, "gain=auto needs a range"),
        ({"__annotations__": {"gain": float, "size": int}}, "'size' of Rule needs"),
        ({"__annotations__": {"gain": float, "epochs": int}, "epochs": 2}, "cannot declare"),
        ({"predict": lambda self, X: np.zeros(3)}, r"predict returned shape \(3,\)"),
    ],
)
def test_an_invalid_rule_names_its_fault(changes, message):
    names = "initialize_state", "predict", "update", "search_ranges", "gain"
    namespace = {name: getattr(LiteralLMS.rule_class, name) for name in names}
    rule_class = type("Rule", (), namespace | {"__annotations__": {"gain": float}} | changes)
    with pytest.raises(kexp.InputError, match=message):
        define_filter(rule_class)().fit(X, Y[:, 0])
