"""Nyström's iterative solver gives the model of a QR solve, or declines."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import kexp
from kexp.core.errors import FitError, InputError
from kexp.solvers.primal import cg


def fit_models(seed, row_count=2500, **settings):
    rng = np.random.default_rng(seed)
    input_count = int(rng.integers(2, 7))
    X = rng.standard_t(rng.choice([3, 30]), size=(row_count, input_count))
    y = np.column_stack([np.sin(X.sum(axis=1)), X[:, 0] > 0]) + rng.normal(3, 0.1, (row_count, 2))
    settings = {
        "sigma": input_count**0.5 * rng.uniform(0.4, 1.2),
        "ridge": 10 ** rng.uniform(-3, 1),
        "kernel": ["gaussian", "laplace", "matern52"][seed % 3],
        "cost": ["mse", "output_variance"][seed % 4 == 3],
        "fit_intercept": seed % 5 > 0,
        "n_centers": 60,
    } | settings
    weights = rng.lognormal(size=row_count) if seed % 2 == 0 else None
    models = [kexp.Nystrom(**settings, solver=s).fit(X + 1e4, y, weights) for s in ("cg", "qr")]
    return models, 2 * X[:200] + 1e4, y.std(axis=0).min()


@pytest.mark.parametrize("seed", range(8))
def test_the_solution_matches_qr_inside_and_outside_the_data(seed):
    (actual, expected), test, spread = fit_models(seed)
    assert actual.solver_ == "cg"
    assert_allclose(actual.predict(test), expected.predict(test), rtol=0, atol=1e-6 * spread)


def test_a_tiny_ridge_or_a_coupled_cost_is_rejected():
    for settings in ({"ridge": 1e-14}, {"cost": "consecutive"}):
        with pytest.raises(InputError, match=r"model\.solver=cg needs"):
            fit_models(1, 100, **settings)


def test_auto_falls_back_where_the_iteration_fails(monkeypatch):
    X = np.random.default_rng(0).normal(size=(300, 3))
    model = kexp.Nystrom(sigma=1.0, ridge=0.1, n_centers=30)
    monkeypatch.setattr(cg.NystromConjugateGradientSolver, "estimate_cost", lambda *_: 0.0)
    assert model.fit(X, X[:, 0]).solver_ == "cg"
    monkeypatch.setattr(cg, "MAX_RECOMPUTATIONS", 1)
    assert model.fit(X, X[:, 0]).solver_ == "cholesky"
    with pytest.raises(FitError, match="rounding errors exceed the tolerance"):
        model.set_params(solver="cg").fit(X, X[:, 0])
