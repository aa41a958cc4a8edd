"""Default searches on small samples, irrelevant inputs and grouped rows."""

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime
from sklearn.base import clone

from kexp import KernelCMAC, KernelRidge, Nystrom, RandomFourierRidge, RBFNetwork
from kexp.backends import elementwise
from kexp.backends.base import CPU_RATES
from kexp.core.problem import SolverCache
from kexp.core.training_set import TrainingSet
from kexp.datasets import load_dataset
from kexp.model_selection.folds import split_folds
from kexp.model_selection.likelihood import (
    compute_shrinkage_penalty,
    compute_spacing_ratio,
    split_neighborhoods,
)
from kexp.model_selection.scorers import FoldScorer, GroupPathScorer
from kexp.model_selection.screening import InputScreen
from kexp.model_selection.search import MAX_LOCAL_SPACING_RATIO
from kexp.model_selection.space import Candidate
from kexp.solvers import get_solver_class
from tests.estimators.catalog import create_family, parametrize_models

KERNEL_MODELS = {
    "krr": KernelRidge(),
    "krmse": KernelRidge(cost="output_variance"),
    "rff": RandomFourierRidge(),
    "nystrom": Nystrom(),
    "rbf_network": RBFNetwork(),
}


def compute_rmse(predictions, targets):
    return np.sqrt(np.mean((predictions - targets) ** 2))


def make_small_problem(seed):
    rng = np.random.default_rng(seed)
    row_count, shape = rng.integers(14, 61), (260, rng.integers(1, 3))
    X = [rng.uniform(-2, 2, shape), rng.lognormal(0, 1, shape), rng.standard_t(3, shape)][seed % 3]
    signal = [np.tanh, np.sin, np.abs, lambda x: np.log1p(x**2)][seed % 4](X[:, 0])
    y = signal + rng.uniform(0.1, 0.7) * signal.std() * rng.normal(size=len(X))
    return X[:row_count], y[:row_count], X[60:], y[60:]


@parametrize_models(KERNEL_MODELS)
def test_the_test_error_on_small_samples_is_bounded(model):
    ratios = []
    for seed in range(48):
        X, y, X_test, y_test = make_small_problem(seed)
        error = compute_rmse(clone(model).fit(X, y).predict(X_test), y_test)
        ratios.append(error / compute_rmse(y.mean(), y_test))
    assert max(ratios) < 2
    assert np.median(ratios) < 0.85


def test_rows_that_cover_part_of_the_range_do_not_extrapolate_their_trend():
    """The cubic turns upward beyond the last training row of this draw."""
    dataset = load_dataset({"source": "cubic"}, np.random.SeedSequence(13, spawn_key=[0]))
    predictions = KernelRidge().fit(dataset.X_train, dataset.y_train).predict(dataset.X_test)
    mean_error = compute_rmse(dataset.y_train.mean(), dataset.y_test)
    assert compute_rmse(predictions, dataset.y_test) < mean_error


@pytest.mark.parametrize("row_count", [20, 200])
def test_noise_free_data_selects_a_tiny_ridge(row_count):
    X = np.random.default_rng(0).uniform(-3, 3, (row_count, 1))
    model = KernelRidge().fit(X, np.sin(X[:, 0]))
    X_test = np.linspace(X.min(), X.max(), 100)[:, None]
    assert model.chosen_["ridge"] < 1e-6
    assert_allclose(model.predict(X_test), np.sin(X_test[:, 0]), atol=1e-3)


@pytest.mark.parametrize(
    "function",
    [lambda a, b: np.sin(2 * a) + b**2, np.multiply, lambda a, b: np.sin(2 * a * np.cos(2 * b))],
    ids=["sum", "product", "no_marginal_effect"],
)
@parametrize_models(
    {name: KERNEL_MODELS[name] for name in ("krr", "rff", "nystrom", "rbf_network")}
)
def test_two_relevant_inputs_are_found_among_a_hundred(model, function):
    rng = np.random.default_rng(1)
    X = rng.uniform(-1.7, 1.7, (500, 100))
    noise_free = function(X[:, 17], X[:, 62])
    y = noise_free + 0.1 * noise_free.std() * rng.normal(size=500)
    assert clone(model).fit(X[:180], y[:180]).score(X[180:], noise_free[180:]) > 0.95


def test_screening_seldom_reports_an_irrelevant_input():
    counts = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        X = np.hstack([rng.lognormal(size=(200, 20)), rng.random((200, 20)) < 0.03])
        significance = InputScreen(X).compute_significance(rng.standard_t(2, (200, 1)))
        counts.append(np.count_nonzero(significance > 1))
    assert np.mean(counts) < 0.5


@given(log_widths=arrays(float, st.integers(2, 8), elements=st.floats(-3, 3)))
@example(log_widths=np.random.default_rng(2).normal(size=6))
def test_shrinkage_gradient_matches_finite_differences(log_widths):
    expected = approx_fprime(
        log_widths, lambda point: compute_shrinkage_penalty(point, 0.5)[0], 1e-7
    )
    assert_allclose(compute_shrinkage_penalty(log_widths, 0.5)[1], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("model", "row_count"),
    [(Nystrom(n_centers=60, per_input=False), 30_000), (KernelRidge(per_input=False), 2500)],
    ids=["nystrom", "krr"],
)
def test_solver_cost_constants_do_not_change_the_model(model, row_count, monkeypatch):
    rng = np.random.default_rng(3)
    X = rng.normal(size=(row_count, 4))
    y = np.sin(X[:, 0] * X[:, 1]) + X[:, 2] + 0.2 * rng.normal(size=row_count)
    expected = clone(model).fit(X, y)
    data = TrainingSet(X, y[:, None])
    problem = create_family(expected, data).build_problem(data, Candidate(1.0, 0.1))
    solver = get_solver_class("cholesky", type(problem.function_space))()
    original_cost = solver.estimate_cost(problem)
    # All solvers share this frozen instance, so it is modified in place.
    monkeypatch.setitem(vars(CPU_RATES), "flops", CPU_RATES.flops / 100)
    assert solver.estimate_cost(problem) > 10 * original_cost
    actual = clone(model).fit(X, y)
    assert actual.chosen_ == expected.chosen_
    assert_allclose(actual.predict(X[:200]), expected.predict(X[:200]), atol=2e-6 * y.std())


@pytest.mark.parametrize("ridge", [1e-5, 1e-3, 1e-1, 10.0])
@pytest.mark.parametrize("sigma", [1.0, 3.0])
def test_a_trial_has_the_error_of_the_exact_fit(sigma, ridge, monkeypatch):
    monkeypatch.setattr(elementwise, "MIN_COMPILED_VALUES", 2e6)  # the fit, but not its predictions
    rng = np.random.default_rng(3)
    X = rng.normal(size=(2400, 6))
    y = np.sin(X[:, 0] * X[:, 1]) + X[:, 2] + 0.2 * rng.normal(size=len(X))
    data = TrainingSet(X, y[:, None])
    errors = {}
    for solver in ("cholesky", "cg"):
        family = KernelRidge.family_class(KernelRidge(solver=solver).get_params(), data, 0)
        scorer = FoldScorer(family, data, 2, len(X), tolerance=0.002)
        errors[solver] = scorer.score_candidate(Candidate(sigma, ridge)).error
    assert errors["cg"] == pytest.approx(errors["cholesky"], rel=2e-3)


def make_grouped_problem(seed, group_count, group_size):
    """Each group has its own offset, and inputs that identify it."""
    rng = np.random.default_rng(seed)
    groups = np.repeat(np.arange(group_count), group_size)
    X = rng.uniform(-2, 2, (group_count, 2))[groups] + 0.02 * rng.normal(size=(len(groups), 2))
    y = X[:, 0] + rng.normal(size=group_count)[groups] + 0.05 * rng.normal(size=len(groups))
    return X, y, groups


@pytest.mark.parametrize("is_ordered", [False, True])
@given(group_count=st.integers(6, 40), group_size=st.integers(1, 9), seed=st.integers(0, 1000))
@example(group_count=23, group_size=7, seed=0)
def test_folds_do_not_split_a_group(is_ordered, group_count, group_size, seed):
    X, y, groups = make_grouped_problem(4, group_count, group_size)
    for train, test in split_folds(TrainingSet(X, y[:, None], groups=groups), is_ordered, seed):
        assert len(train) and not np.isin(groups[train], groups[test]).any()
        assert not is_ordered or train.max() < test.min()


@pytest.mark.parametrize("fit_intercept", [True, False])
@parametrize_models(
    {
        "krr": KernelRidge(sigma=0.8),
        "rff": RandomFourierRidge(sigma=0.8, n_frequencies=6),
        "kcmac": KernelCMAC(levels=10, width=4, smoothing=0, bounds=[-3, 3]),
    }
)
def test_fold_paths_equal_refitting(model, fit_intercept):
    X, y, groups = make_grouped_problem(5, 10, 4)
    weights = np.random.default_rng(5).uniform(0.2, 3, len(y))
    model = clone(model).set_params(ridge=0.3, fit_intercept=fit_intercept).fit(X, y, weights)
    data = TrainingSet(X, y[:, None], weights, groups=groups)
    width = getattr(model, "sigma", getattr(model, "width", None))
    scorer = GroupPathScorer(create_family(model, data), data, loss_power=2, max_rows=len(y))
    trial = scorer.score_candidate(Candidate(width, 0.3))
    expected = [
        clone(model).fit(X[train], y[train], weights[train]).predict(X[test])
        for train, test in split_folds(data, False, model.seed_)
    ]
    assert_allclose(trial.predictions[:, 0], np.concatenate(expected), atol=1e-8)


@pytest.mark.parametrize("group_size", [6, 15])
@parametrize_models({"krr": KernelRidge(), "kcmac": KernelCMAC()})
def test_tuning_and_intervals_hold_for_new_groups(model, group_size):
    X, y, groups = make_grouped_problem(6, 50, group_size)
    X_test, y_test, _ = make_grouped_problem(7, 400, 1)
    model = clone(model).fit(X, y, groups=[f"patient {group}" for group in groups])
    lower, upper = model.predict_interval(X_test)
    assert compute_rmse(model.predict(X_test), y_test) < 1.2  # the offsets alone give 1
    assert np.mean((lower <= y_test) & (y_test <= upper)) > 0.75


@pytest.mark.parametrize(("input_count", "is_denser"), [(3, True), (16, False)])
def test_neighborhoods_are_denser_than_a_sample_only_in_few_inputs(input_count, is_denser):
    rng = np.random.default_rng(0)
    data = TrainingSet(rng.normal(size=(6400, input_count)), rng.normal(size=(6400, 1)))
    ratio = compute_spacing_ratio(split_neighborhoods(data, seed=0), data)
    assert (ratio < MAX_LOCAL_SPACING_RATIO) == is_denser


@pytest.mark.parametrize("input_count", [4, 8])
def test_fits_that_share_a_factor_equal_separate_ones(input_count, monkeypatch):
    monkeypatch.setattr("kexp.backends.elementwise.MIN_COMPILED_VALUES", 0)  # allows float32
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1200, input_count))
    data = TrainingSet(X, np.sin(X.sum(axis=1, keepdims=True)))
    model = KernelRidge(sigma=3.0, ridge=1.0, solver="cg").fit(X, data.targets)
    family, cache = create_family(model, data), SolverCache()
    for ridge in (0.01, 1.0, 1e-6, 0.1):
        expected = clone(model).set_params(ridge=ridge, solver="cholesky").fit(X, data.targets)
        actual = family.fit_candidate(data, Candidate(3.0, ridge), cache=cache)
        assert_allclose(actual(1.5 * X[:100]), expected.predict(1.5 * X[:100]), atol=1e-6)
    assert sum(key.startswith("factor") for key in cache._entries) == 1
