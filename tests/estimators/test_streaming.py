"""`partial_fit` gives the batch model, from a state that does not grow."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

from kexp import InputError, KernelCMAC, KernelRidge, LeastSquares, RandomFourierRidge
from tests import reference
from tests.estimators.catalog import parametrize_models

ACCUMULATING_MODELS = {
    "mse": LeastSquares(degree=2),
    "rff": RandomFourierRidge(sigma=1, ridge=0.1, n_frequencies=30),
    "rff_tiny_ridge": RandomFourierRidge(sigma=1, ridge=1e-7, n_frequencies=30),
    "krr": KernelRidge(sigma=0.8, ridge=0.1, bounds=[-2, 2]),
    "kcmac": KernelCMAC(levels=12, width=4, ridge=1, smoothing=0, bounds=[-2, 2]),
    "diagonal": KernelCMAC(
        levels=12, width=4, ridge=1, smoothing=1, bounds=[-2, 2], overlay="diagonal"
    ),
}


def fit_in_chunks(model, X, y, weights, split_indices):
    model = clone(model)
    for chunk in np.split(np.arange(len(X)), split_indices):
        model.partial_fit(X[chunk], y[chunk], None if weights is None else weights[chunk])
    return model


@parametrize_models(ACCUMULATING_MODELS)
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("cost", ["mse", "consecutive", "output_variance", "error_variance"])
def test_chunks_give_the_batch_model(model, fit_intercept, cost):
    X, y, X_test = reference.make_smooth_problem(0, 300, 2, target_count=2)
    model = clone(model).set_params(fit_intercept=fit_intercept)
    if hasattr(model, "cost"):
        model.set_params(cost=cost, lag=3)
    weights = None if cost in ("mse", "consecutive") else np.linspace(0.1, 4, 300)
    stream = fit_in_chunks(model, X, y, weights, [1, 2, 4, 90, 91])
    assert_allclose(stream.predict(X_test), model.fit(X, y, weights).predict(X_test), atol=1e-6)


@parametrize_models(ACCUMULATING_MODELS)
def test_the_state_does_not_grow(model):
    X, y, _ = reference.make_smooth_problem(1, 40_000, 2)
    small_size, large_size = (
        len(pickle.dumps(fit_in_chunks(model, X[:row_count], y[:row_count], None, [100])))
        for row_count in (4000, 40_000)
    )
    assert large_size < small_size + 100


@parametrize_models(ACCUMULATING_MODELS)
def test_partial_fit_continues_from_fit(model):
    X, y, X_test = reference.make_smooth_problem(2, 200, 2)
    updated = clone(model).fit(X[:50], y[:50]).partial_fit(X[50:], y[50:])
    assert_allclose(updated.predict(X_test), clone(model).fit(X, y).predict(X_test), atol=1e-6)


@parametrize_models({"krr": KernelRidge(), "kcmac": KernelCMAC(levels=16)})
def test_a_chunk_outside_the_range_is_rejected_without_changing_the_model(model):
    X, y, X_test = reference.make_smooth_problem(3, 500, 2)
    model = clone(model).partial_fit(X, y)
    chosen, expected = model.chosen_, model.predict(X_test)
    with pytest.raises(InputError, match=r"Input 1 runs from .* not added.*bounds"):
        model.partial_fit(X * [1, 1000], y)
    assert_allclose(model.predict(X_test), expected)
    assert model.partial_fit(X / 2, y).chosen_ == chosen


@parametrize_models(
    {"wide": KernelRidge(sigma=2, ridge=0.1), "robust": LeastSquares(cost="robust")}
)
def test_a_model_that_cannot_accumulate_stores_its_rows_and_reports_it(model):
    X, y, X_test = reference.make_smooth_problem(4, 120, 5)
    stream = fit_in_chunks(model, X, y, None, [30, 70])
    assert stream.solver_.endswith("rows kept")
    assert_allclose(stream.predict(X_test), clone(model).fit(X, y).predict(X_test), atol=1e-6)


@parametrize_models(
    {
        "krr": KernelRidge(bounds=[-2, 2]),
        "rff": RandomFourierRidge(),
        "kcmac": KernelCMAC(bounds=[-2, 2]),
    }
)
def test_a_stream_that_starts_with_a_constant_target_still_learns(model):
    X, y, _ = reference.make_smooth_problem(5, 610, 2)
    model = clone(model).partial_fit(X[:10], np.zeros(10)).partial_fit(X[10:], y[10:])
    assert model.score(X[10:], y[10:]) > 0.8


@pytest.mark.parametrize("rejecting_index", range(3))
@parametrize_models({"krr": KernelRidge(), "kcmac": KernelCMAC(levels=16)})
def test_a_chunk_that_one_target_rejects_changes_no_target(model, rejecting_index):
    X, Y, X_test = reference.make_smooth_problem(6, 580, 1, target_count=3)
    stream, expected = (clone(model).partial_fit(X[:500], Y[:500]) for _ in range(2))
    assert len(stream.chosen_["ridge"]) == 3  # the targets are tuned separately
    # Only one target has values in the rows that are out of range.
    X_invalid, Y_invalid = X[500:].copy(), Y[500:] + 5
    X_invalid[40:] += 1000
    Y_invalid[40:, np.arange(3) != rejecting_index] = np.nan
    with pytest.raises(InputError, match="not added"):
        stream.partial_fit(X_invalid, Y_invalid)
    assert stream.chosen_ == expected.chosen_
    # Both receive another chunk, because a cached solution would hide a changed stream.
    for estimator in (stream, expected):
        estimator.partial_fit(X[500:], Y[500:])
    assert_allclose(stream.predict(X_test), expected.predict(X_test), rtol=0, atol=1e-10)
