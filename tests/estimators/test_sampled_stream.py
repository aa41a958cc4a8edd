import numpy as np
import pytest

import kexp
from kexp.estimators.sampled_stream import open_sampled_stream


def fit_stream(noise, row_count, **params):
    """Return the model, and its ridge when it is tuned on the same sample without a stream."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 2))
    y = np.sin(X.sum(axis=1)) + noise * rng.normal(size=len(X))
    model = kexp.RandomFourierRidge(n_frequencies=40, random_state=0, **params)
    tuned_ridge = model.fit(X, y).chosen_.get("ridge")
    with open_sampled_stream(model, X, y, row_count):
        model.partial_fit(X, y).predict(X)
    return model, tuned_ridge


def test_a_tuned_ridge_rises_to_where_normal_equations_are_accurate():
    model, tuned_ridge = fit_stream(0.1, 10**10)
    assert tuned_ridge < model.chosen_["ridge"] == pytest.approx(3.0)
    assert model.solver_ == "cholesky"


@pytest.mark.parametrize(
    ("noise", "row_count", "solver"), [(0.1, 10**5, "cholesky"), (0, 10**11, "qr")]
)
def test_a_ridge_that_suffices_or_that_precise_data_needs_is_kept(noise, row_count, solver):
    model, tuned_ridge = fit_stream(noise, row_count)
    assert model.chosen_["ridge"] == tuned_ridge
    assert model.solver_.startswith(solver)


def test_a_given_ridge_is_kept():
    model, _ = fit_stream(0.1, 10**11, ridge=0.01)
    assert "ridge" not in model.chosen_
    assert model.solver_.startswith("qr")
