"""The contract of a cost."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from kexp.core.arrays import Array
from kexp.core.training_set import TrainingSet
from kexp.costs import Cost, ReweightingCost, create_cost
from kexp.costs.reweighting import MAX_STANDARDIZED_RESIDUAL
from kexp.features.polynomial import PolynomialFeatures
from kexp.solvers import solve_problem
from kexp.solvers.streams import QRStream
from kexp.testing.assertions import assert_close, assert_true, convert_errors

type Objective = Callable[[Array, Array], float]

FEATURES = PolynomialFeatures(np.zeros(2), 1)
ROW_COUNT, RIDGE = 40, 0.7


def check_cost(cost: str | Cost | type[Cost], objective: Objective | None = None) -> None:
    """Check a cost's coupling or weights, and that streamed rows give the same fit as a batch.

    Parameters
    ----------
    cost : str or Cost
        Any value of an estimator's `cost`, or a `Cost` subclass with default fields.
    objective : callable, optional
        The quadratic cost's formula, as `objective(errors, outputs)` of two vectors. The fit must
        be a stationary point of it plus the ridge term.
    """
    cost = create_cost(cost() if isinstance(cost, type) else cost)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(ROW_COUNT, 2))
    data = TrainingSet(X, X @ [[1.0], [-2.0]] + 3 + 0.1 * rng.normal(size=(ROW_COUNT, 1)))
    with convert_errors():
        if isinstance(cost, ReweightingCost):
            _check_weights(cost)
        if (coupling := cost.build_coupling(ROW_COUNT)) is not None:
            rank = np.linalg.matrix_rank(sparse.csr_array(coupling).toarray())
            message = f"{type(cost).__name__}.build_coupling has rank {rank}; expected {ROW_COUNT}."
            assert_true(rank == ROW_COUNT, message)
        for fit_intercept in (True, False):
            _check_fit(cost, objective, data, fit_intercept)


def _check_weights(cost: ReweightingCost) -> None:
    name = f"{type(cost).__name__}.update_weights"
    residuals = MAX_STANDARDIZED_RESIDUAL * np.arange(-50, 51)[:, None] / 50
    weights = np.asarray(cost.update_weights(residuals.copy()), float)
    message = f"{name} returned shape {weights.shape}; expected {residuals.shape}."
    assert_true(weights.shape == residuals.shape, message)
    invalid = residuals[~(np.isfinite(weights) & (weights >= 0))]
    assert_true(not invalid.size, f"{name} is negative or not finite at residuals {invalid[:3]}.")
    assert_true(weights.any(), f"{name} is zero at every residual.")


def _check_fit(
    cost: Cost, objective: Objective | None, data: TrainingSet, fit_intercept: bool
) -> None:
    label = f"With fit_intercept={fit_intercept}, {type(cost).__name__}"
    function = solve_problem(cost.build_problem(FEATURES, data, RIDGE, fit_intercept)).function
    theta = np.r_[function.weights[:, 0], function.offset]
    assert_true(np.isfinite(theta).all(), f"{label} gives a fit that is not finite.")
    assert_true(fit_intercept or theta[2] == 0, f"{label} gives the intercept {theta[2]:g}.")
    if objective is not None:

        def compute_total(theta: Array) -> float:
            outputs = data.X @ theta[:2] + theta[2]
            ridge_term = RIDGE * float(theta[:2] @ theta[:2])
            return objective(data.targets[:, 0] - outputs, outputs) + ridge_term

        steps = np.eye(3)[: 2 + fit_intercept]  # central differences are exact for a quadratic
        slopes = [compute_total(theta + step) - compute_total(theta - step) for step in steps]
        message = f"{label} gives no stationary point of the objective."
        assert_close(slopes, np.zeros(len(steps)), 1e-8, message)
    if cost.supports_streaming:
        stream = QRStream(FEATURES, cost, RIDGE, fit_intercept)
        for rows in (slice(0, 2), slice(2, 25), slice(25, None)):
            stream.add_rows(data[rows])
        message = f"{label} gives a different fit on streamed rows."
        assert_close(stream.solve()(data.X), function(data.X), 1e-10, message, rtol=1e-7)
