"""The block gradient against finite differences of a literal loss, and what it learns."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime, minimize

from kexp.core.training_set import TrainingSet
from kexp.features.input_maps import InputWarp
from kexp.kernels import create_kernel
from kexp.model_selection import metric_learning
from kexp.model_selection.metric_learning import (
    MetricSettings,
    compute_block_gradient,
    learn_metric,
)
from kexp.model_selection.scorers import compute_prior_penalty
from kexp.model_selection.stacking import PRIOR_ROWS, fit_convex_weights


def compute_literal_loss(kernel, Z, targets, ridge, leave_one_out_fraction):
    row_count = len(Z)
    matrix = kernel(Z, Z) + ridge * np.eye(row_count)
    bordered = np.block([[matrix, np.ones((row_count, 1))], [np.ones(row_count), 0]])
    padded = np.vstack([targets, np.zeros(targets.shape[1])])
    quadratic_form = (padded * np.linalg.solve(bordered, padded)).sum()
    likelihood = row_count / 2 * np.log(quadratic_form) + np.linalg.slogdet(bordered)[1] / 2
    squares = 0
    for index in range(row_count):
        others = np.arange(row_count + 1) != index
        weights = np.linalg.solve(bordered[np.ix_(others, others)], padded[others])
        squares += ((targets[index] - bordered[index, others] @ weights) ** 2).sum()
    return (
        (1 - leave_one_out_fraction) * likelihood
        + leave_one_out_fraction * row_count / 2 * np.log(squares)
        + compute_prior_penalty(quadratic_form / targets.size)
    )


@pytest.mark.parametrize("fraction", [0, 0.5, 1])
@pytest.mark.parametrize("name", ["laplace_l1", "gaussian", "laplace", "matern32", "matern52"])
def test_the_block_gradient_matches_finite_differences(monkeypatch, name, fraction):
    monkeypatch.setattr(metric_learning, "MAX_LAPACK_INVERSE_ORDER", 2)
    rng = np.random.default_rng(0)
    Z, targets = 0.5 * rng.normal(size=(12, 3)), rng.normal(size=(12, 2))
    kernel = create_kernel(name)
    expected = approx_fprime(
        np.r_[Z.ravel(), np.log(0.2)],
        lambda at: compute_literal_loss(
            kernel, at[:-1].reshape(Z.shape), targets, np.exp(at[-1]), fraction
        ),
        1e-7,
    )
    by_points, by_ridge = compute_block_gradient(kernel, Z, np.float32(targets), 0.2, fraction)
    assert_allclose(np.r_[by_points.ravel(), by_ridge], expected, atol=2e-3)


def test_the_mixing_finds_an_oblique_direction():
    rng = np.random.default_rng(1)
    X, direction = rng.uniform(-1, 1, (300, 5)), np.array([1, -1, 1, 0, 0]) / 3**0.5
    targets = (np.sin(4 * X @ direction) + 0.05 * rng.normal(size=300))[:, None]
    settings = MetricSettings(mixing_prior=1.0)
    warp, _ = learn_metric(create_kernel("matern32"), TrainingSet(X, targets), settings, seed=0)
    jacobian = np.linalg.lstsq(X - X.mean(axis=0), warp.transform(X))[0]
    assert abs(np.linalg.svd(jacobian)[0][:, 0] @ direction) > 0.98


def test_a_segment_steepens_at_a_step():
    rng = np.random.default_rng(2)
    X = rng.uniform(0, 8, (300, 1))
    targets = (X > 5.5) + 0.05 * rng.normal(size=(300, 1))
    settings = MetricSettings(segment_prior=0.7)
    warp, _ = learn_metric(create_kernel("laplace_l1"), TrainingSet(X, targets), settings, seed=0)
    below, at_step = np.diff(warp.transform(np.array([[1.0], [2], [5], [6]]))[:, 0])[::2]
    assert at_step > 5 * below


@pytest.mark.parametrize("rank_fraction", [0, 0.5])
def test_a_warp_is_monotone_and_ignores_units(rank_fraction):
    rng = np.random.default_rng(3)
    X = np.c_[rng.lognormal(size=200), rng.poisson(0.3, 200), rng.random(200) < 0.1, np.ones(200)]
    grid = np.linspace(-5, 60, 400)[:, None] * np.ones(4)
    warped = InputWarp.from_inputs(X, 8, rank_fraction).transform(grid)
    assert (np.diff(warped[:, :3], axis=0) > 0).all()
    assert not warped[:, 3].any()
    rescaled = InputWarp.from_inputs(1e3 * X + 7, 8, rank_fraction).transform(1e3 * grid + 7)
    assert_allclose(rescaled, warped, atol=1e-9)


def test_convex_weights_match_a_constrained_optimizer():
    rng = np.random.default_rng(4)
    errors = rng.normal(size=(200, 1)) * [1, 1.2, 3] + rng.normal(size=(200, 3)) * [0.5, 0.4, 1]
    matrix = errors.T @ errors + PRIOR_ROWS * np.diag(np.mean(errors**2, axis=0))
    expected = minimize(
        lambda w: w @ matrix @ w / 200,
        np.full(3, 1 / 3),
        bounds=[(0, 1)] * 3,
        constraints={"type": "eq", "fun": lambda w: w.sum() - 1},
        tol=1e-12,
    ).x
    assert_allclose(fit_convex_weights(errors), expected, atol=1e-4)
