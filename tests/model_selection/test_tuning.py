"""Leave-one-out, the marginal likelihood, and the search that uses them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime
from sklearn.base import clone

from kexp import KernelCMAC, KernelRidge, LeastSquares, RandomFourierRidge
from kexp.core.training_set import TrainingSet
from kexp.kernels import create_kernel
from kexp.model_selection.folds import split_folds
from kexp.model_selection.likelihood import compute_negative_log_likelihood
from kexp.model_selection.scorers import LeaveOneOutScorer
from kexp.model_selection.space import Candidate
from tests import reference
from tests.estimators.catalog import TUNED_MODELS, create_family, parametrize_models


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("is_weighted", [True, False])
@pytest.mark.parametrize("ridges", [[0.02], [1e-3, 0.3, 10]])
@parametrize_models(
    {
        "krr": KernelRidge(sigma=0.8),
        "cubic": LeastSquares(degree=3),
        "few_features": RandomFourierRidge(sigma=0.8, n_frequencies=4),
        "many_features": RandomFourierRidge(sigma=0.8, n_frequencies=50),
        "kcmac": KernelCMAC(levels=10, width=4, smoothing=0, bounds=[-2, 2]),
        "diagonal": KernelCMAC(levels=10, width=4, smoothing=0, bounds=[-2, 2], overlay="diagonal"),
    }
)
def test_leave_one_out_equals_refitting(model, ridges, is_weighted, fit_intercept):
    X, y, _ = reference.make_smooth_problem(0, 32, 2, target_count=2)
    # The last row duplicates the first, so they are held out together. Two more share only X.
    X[-3:], y[-1] = X[0], y[0]
    weights = np.random.default_rng(0).uniform(0.2, 3, 32) if is_weighted else None
    model = clone(model).set_params(ridge=1.0, fit_intercept=fit_intercept).fit(X, y, weights)
    width = getattr(model, "sigma", getattr(model, "width", None))
    data = TrainingSet(X, y, weights)
    scorer = LeaveOneOutScorer(create_family(model, data), data)
    path = scorer.score_path([Candidate(width, r) for r in ridges])
    refit = clone(model).set_params(ridge=ridges[0])
    for i, x in enumerate(X):
        is_retained = (x != X).any(axis=1) | (y[i] != y).any(axis=1)
        refit.fit(X[is_retained], y[is_retained], weights[is_retained] if is_weighted else None)
        assert_allclose(path[0].predictions[i], refit.predict([x])[0], atol=1e-8)


@pytest.mark.parametrize("name", ["gaussian", "laplace", "matern32", "matern52"])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_the_likelihood_gradient_matches_finite_differences(name, fit_intercept):
    X, y, _ = reference.make_smooth_problem(1, 40, 3, target_count=2)
    arguments = create_kernel(name), TrainingSet(X, y, np.linspace(0.5, 2, 40)), fit_intercept
    log_parameters = np.log([0.7, 1.5, 3, 0.05])
    numeric = approx_fprime(
        log_parameters, lambda point: compute_negative_log_likelihood(point, *arguments)[0], 1e-7
    )
    assert_allclose(
        compute_negative_log_likelihood(log_parameters, *arguments)[1], numeric, atol=1e-5
    )


def test_a_width_per_input_is_used_only_when_it_helps():
    rng = np.random.default_rng(2)
    X = rng.normal(size=(250, 5))
    widths = (
        KernelRidge().fit(X, np.sin(2 * X[:, 0]) + 0.05 * rng.normal(size=250)).chosen_["sigma"]
    )
    assert min(widths[1:]) > 10 * widths[0]
    radial = np.exp(-(X**2).sum(axis=1) / 6) + 0.05 * rng.normal(size=250)
    assert np.ndim(KernelRidge().fit(X, radial).chosen_["sigma"]) == 0
    assert np.ndim(KernelRidge(per_input=True).fit(X, radial).chosen_["sigma"]) == 1


def test_duplicate_rows_do_not_cause_overfitting():
    X, y, _ = reference.make_smooth_problem(3, 100, 2, noise=0.5)
    residual_std = np.std(KernelRidge().fit(X, y).predict(X) - y)
    for validation in ("auto", "folds"):
        duplicated = KernelRidge(validation=validation).fit(np.tile(X, (3, 1)), np.tile(y, 3))
        assert np.std(duplicated.predict(X) - y) == pytest.approx(residual_std, rel=0.15)


@pytest.mark.parametrize("noise", [0, 0.3])
@pytest.mark.parametrize("validation", ["auto", "folds"])
@parametrize_models({name: TUNED_MODELS[name] for name in ("tuned_krr", "tuned_kcmac")})
def test_discrete_inputs_are_learned_level_by_level(model, validation, noise):
    rng = np.random.default_rng(0)
    levels, means = rng.integers(0, 12, 360), rng.normal(0, 2, 12)
    y = means[levels] + noise * rng.normal(size=360)
    model = clone(model).set_params(validation=validation).fit(levels[:, None], y)
    assert_allclose(model.predict(np.arange(12)[:, None]), means, atol=0.2)
    lower, upper = model.predict_interval(levels[:, None])
    assert np.mean(upper - lower) / 2 == pytest.approx(1.645 * noise, abs=0.08)


def test_candidates_that_overflow_are_skipped():
    X, y, _ = reference.make_smooth_problem(4, 60, 1)
    model = KernelRidge(kernel="polynomial", degree=9, sigma_grid=[1e-40, 2]).fit(X, y)
    assert model.chosen_["sigma"] == 2


def test_the_search_extends_beyond_its_initial_range():
    rng = np.random.default_rng(5)
    x = np.r_[rng.uniform(0, 1, 299), 1e4]  # the outlier makes every initial sigma too large
    assert (
        KernelRidge()
        .fit(x[:, None], np.sin(20 * x))
        .score(x[:-1, None] * 0.99, np.sin(19.8 * x[:-1]))
        > 0.99
    )


def test_a_frequency_that_a_subsample_cannot_resolve_is_found_on_all_rows():
    x = np.random.default_rng(6).uniform(0, 1, (9000, 1))
    y = np.sin(700 * x[:, 0])
    assert KernelRidge().fit(x[:8000], y[:8000]).score(x[8000:], y[8000:]) > 0.99


@pytest.mark.parametrize("row_count", [200, 900])
def test_a_given_grid_is_searched_to_its_best_point(row_count):
    X, y, _ = reference.make_smooth_problem(7, row_count, 4, noise=0.3)
    sigmas, ridges = [0.5, 1, 2, 4, 8], np.logspace(-5, 1, 13)
    model = KernelRidge(sigma_grid=sigmas, ridge_grid=ridges).fit(X, y)
    data = TrainingSet(X, y[:, None])
    scorer = LeaveOneOutScorer(create_family(model, data), data)
    trials = [
        t for sigma in sigmas for t in scorer.score_path([Candidate(sigma, r) for r in ridges])
    ]
    best = min(trials, key=lambda trial: trial.error).candidate
    assert model.chosen_ == {"sigma": best.width, "ridge": best.ridge}
    assert sum(record["chosen"] for record in model.search_) == 1


def test_a_series_is_validated_only_on_later_rows():
    for train, test in split_folds(TrainingSet(*np.zeros((2, 100, 1))), is_ordered=True, seed=0):
        assert train.max() < test.min()
    X, y, _ = reference.make_smooth_problem(8, 100, 2)
    (chosen,) = [r for r in KernelRidge(validation="ordered").fit(X, y).search_ if r["chosen"]]
    assert "ordered" in chosen["stage"]


def test_a_high_frequency_input_gets_the_smallest_width():
    rng = np.random.default_rng(13)
    X = rng.uniform(-1, 1, (3500, 4))
    noise_free = X.sum(axis=1) + 0.3 * np.sin(30 * X[:, 1]) * np.cos(2 * X[:, 0])
    model = KernelRidge().fit(X[:2500], noise_free[:2500] + 0.05 * rng.normal(size=2500))
    assert np.argmin(model.chosen_["sigma"]) == 1
    assert (
        np.std(model.predict(X[2500:]) - noise_free[2500:]) < 0.08
    )  # 0.14 without the sin(30·x) term
