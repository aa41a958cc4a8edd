"""Nyström's equations without normalization give the model of a QR solve, or are not used."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import kexp
from kexp.solvers.primal import center_equations
from kexp.solvers.primal.center_equations import CenterEquations


@pytest.fixture
def solutions(monkeypatch):
    """The solutions that `CenterEquations` return during a test."""
    recorded, solve = [], CenterEquations.solve

    def record_solution(*arguments):
        recorded.append(solve(*arguments))
        return recorded[-1]

    monkeypatch.setattr(CenterEquations, "solve", record_solution)
    return recorded


def assert_matches_qr(input_count, has_weights=False, **settings):
    rng = np.random.default_rng(input_count)
    X = rng.standard_t(5, size=(2000, input_count))
    y = np.column_stack([np.sin(X.sum(axis=1)), X[:, 0] > 0]) + rng.normal(3, 0.1, (2000, 2))
    weights = rng.lognormal(size=2000) if has_weights else None
    actual, expected = (
        kexp.Nystrom(n_centers=220, solver=solver, **settings).fit(X, y, weights).predict(2 * X)
        for solver in ("cholesky", "qr")
    )
    assert_allclose(actual, expected, rtol=0, atol=1e-6 * y.std(axis=0).min())


@pytest.mark.parametrize(
    "settings",
    [
        {"kernel": "gaussian", "sigma": 3.0, "ridge": 1e-3},
        {"kernel": "laplace", "sigma": 10.0, "ridge": 1e-6, "has_weights": True},
        {"kernel": "laplace_l1", "sigma": 5.0, "ridge": 10.0, "fit_intercept": False},
        {"kernel": "matern52", "sigma": 15.0, "ridge": 1e-3},
        {"kernel": "matern32", "sigma": 3.0, "ridge": 0.1, "cost": "consecutive"},
    ],
    ids=lambda settings: settings["kernel"],
)
def test_the_solution_matches_qr_inside_and_outside_the_data(solutions, settings):
    assert_matches_qr(6, **settings)
    assert len(solutions) == 1


@pytest.mark.parametrize("max_estimate", [center_equations.MAX_ESTIMATED_CONTRACTION, np.inf])
def test_ill_conditioned_centers_are_normalized(monkeypatch, solutions, max_estimate):
    monkeypatch.setattr(center_equations, "MAX_ESTIMATED_CONTRACTION", max_estimate)
    assert_matches_qr(3, sigma=3.0, ridge=1e-3)
    assert not solutions
