"""`model=auto`: accuracy beside other models, intervals, storage and the estimator contract."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import log_loss
from sklearn.utils.estimator_checks import check_estimator

import kexp
from kexp.core.parallel import limit_to_one_thread
from kexp.estimators.auto.boosting import fit_trees
from kexp.estimators.auto.recipes import EFFORTS
from tests.model_selection.test_default_search import compute_rmse, make_small_problem


def make_table(seed, row_count, noise=0.2):
    """An oblique smooth term, a step and a skewed input, in uneven units."""
    rng = np.random.default_rng(seed)
    X = np.c_[rng.normal(size=(row_count, 5)), rng.lognormal(0, 1.5, row_count)]
    truth = np.sin(X[:, :3] @ [1, -1, 0.7]) + (X[:, 3] > 0.5) + 0.3 * np.log(X[:, 5])
    return X * [1, 10, 0.01, 1, 1e4, 1], truth + noise * rng.normal(size=row_count), truth


@pytest.fixture(scope="module")
def fitted_model():
    return kexp.AutoRegressor().fit(*make_table(0, 600)[:2])


def test_the_stack_beats_gradient_boosting_and_kernel_ridge(fitted_model):
    (X, y, _), (X_test, _, truth) = make_table(0, 600), make_table(1, 1000)
    scale = X.std(axis=0)
    peer_errors = [
        compute_rmse(peer.fit(X / scale, y).predict(X_test / scale), truth)
        for peer in (HistGradientBoostingRegressor(), kexp.KernelRidge())
    ]
    assert compute_rmse(fitted_model.predict(X_test), truth) < 0.8 * min(peer_errors)
    weights = fitted_model.chosen_["weights"]
    assert len(weights) == len(fitted_model.chosen_["members"])
    assert min(weights) >= 0 and sum(weights) == pytest.approx(1)


def test_intervals_cover_and_widen_far_from_the_rows(fitted_model):
    X, y, _ = make_table(1, 1000)
    lower, upper = fitted_model.predict_interval(X)
    assert 0.86 <= np.mean((lower <= y) & (y <= upper)) <= 0.94
    far_lower, far_upper = fitted_model.predict_interval(30 * X)
    assert np.median(far_upper - far_lower) > 2 * np.median(upper - lower)


def test_small_samples_have_a_bounded_error():
    ratios = []
    for seed in range(12):
        X, y, X_test, y_test = make_small_problem(seed)
        error = compute_rmse(kexp.AutoRegressor().fit(X, y).predict(X_test), y_test)
        ratios.append(error / compute_rmse(y.mean(), y_test))
    assert max(ratios) < 2
    assert np.median(ratios) < 0.85


def test_noise_free_data_is_fitted_beyond_float32():
    X = np.random.default_rng(2).uniform(-2, 2, (800, 2))
    y = np.sin(X[:, 0]) * np.cos(X[:, 1])
    model = kexp.AutoRegressor(effort="fast").fit(X[:600], y[:600])
    assert compute_rmse(model.predict(X[600:]), y[600:]) < 1e-4


def test_groups_are_not_memorized():
    rng = np.random.default_rng(3)
    centers, groups = rng.uniform(-2, 2, (400, 2)), np.repeat(np.arange(50), 6)
    targets = centers[:, 0] + rng.normal(size=400)
    X = centers[groups] + 0.02 * rng.normal(size=(300, 2))
    model = kexp.AutoRegressor(effort="fast").fit(X, targets[groups], groups=groups)
    lower, upper = model.predict_interval(centers[50:])
    assert compute_rmse(model.predict(centers[50:]), targets[50:]) < 1.15  # the offsets give 1
    assert np.mean((lower <= targets[50:]) & (targets[50:] <= upper)) > 0.75


def test_probabilities_are_calibrated_and_stored(tmp_path):
    X, y, _ = make_table(4, 1300, noise=0.5)
    labels = np.digitize(y, [0, 1])
    model = kexp.AutoClassifier(effort="fast").fit(X[:300], labels[:300])
    probabilities = model.predict_proba(X[300:])
    accuracy = np.mean(model.predict(X[300:]) == labels[300:])
    peer = HistGradientBoostingClassifier().fit(X[:300], labels[:300])
    assert accuracy > peer.score(X[300:], labels[300:])
    assert probabilities.max(axis=1).mean() == pytest.approx(accuracy, abs=0.06)
    assert log_loss(labels[300:], probabilities) < np.log(3) - 0.2
    kexp.save_model(tmp_path / "model.npz", model)
    assert_array_equal(
        kexp.load_model(tmp_path / "model.npz")[0].predict_proba(X[300:]), probabilities
    )


def test_a_large_table_gets_approximate_members_and_trees(monkeypatch, tmp_path):
    monkeypatch.setitem(EFFORTS, "fast", replace(EFFORTS["fast"], max_exact_rows=1000))
    (X, y, _), (X_test, _, truth) = make_table(5, 3500), make_table(6, 1000)
    model = kexp.AutoRegressor(effort="fast").fit(X, y)
    assert dict(zip(*model.chosen_.values(), strict=True))["residual_trees"] > 0.3
    assert compute_rmse(model.predict(X_test), truth) < 0.15
    kexp.save_model(tmp_path / "model.npz", model)
    loaded, _ = kexp.load_model(tmp_path / "model.npz")
    assert_array_equal(loaded.predict_interval(X_test), model.predict_interval(X_test))


def test_copied_trees_equal_the_booster(monkeypatch):
    boosters, fit = [], HistGradientBoostingRegressor.fit
    monkeypatch.setattr(
        HistGradientBoostingRegressor,
        "fit",
        lambda self, *args: boosters.append(self) or fit(self, *args),
    )
    X, y, _ = make_table(7, 1000)
    X[:, 0] = X[:, 0].round()
    trees = fit_trees(X, y[:, None], tree_count=20, seed=0)
    assert_allclose(trees(X)[:, 0], y.std() * boosters[0].predict(X), atol=1e-12)


def test_boosting_stops_at_a_gain_relative_to_the_current_error():
    rng = np.random.default_rng(9)
    X = rng.uniform(-1, 1, (5000, 2))
    step, ripple = X[:, :1] > 0, 0.02 * np.sin(9 * X[:, 1:])
    # The ripple has under 0.1% of the variance, so a tolerance relative to that would skip it.
    precise = fit_trees(X, step + ripple, tree_count=60, seed=0)
    assert np.median(np.abs(precise(X) - step - ripple)) < 0.001
    noisy = fit_trees(X, step + rng.normal(size=(5000, 1)), tree_count=60, seed=0)
    assert len(noisy.basis.roots) < 30


def test_concurrent_members_equal_sequential_ones(monkeypatch):
    monkeypatch.setitem(EFFORTS, "fast", replace(EFFORTS["fast"], max_exact_rows=1000))
    X, y, _ = make_table(10, 3500)
    model = kexp.AutoRegressor(effort="fast", members=["linear", "warped_l1", "metric_laplace"])
    actual = model.fit(X, y).predict(X)
    assert model.chosen_["members"] == model.members
    with limit_to_one_thread():
        assert_allclose(actual, model.fit(X, y).predict(X), atol=1e-6)


def test_one_member_can_be_used_alone():
    X, y, _ = make_table(8, 80)
    model = kexp.AutoRegressor(members=["metric_laplace"]).fit(X, y)
    assert model.chosen_ == {"members": ["metric_laplace"], "weights": [1.0]}
    with pytest.raises(kexp.InputError, match=r"model\.members must be"):
        kexp.AutoRegressor(members=["forest"]).fit(X, y)


@pytest.mark.parametrize("estimator_class", [kexp.AutoRegressor, kexp.AutoClassifier])
def test_the_estimator_checks_pass(estimator_class):
    check_estimator(estimator_class(effort="fast", members=["metric_matern32", "linear"]))


def test_a_large_table_of_equal_rows_predicts_the_mean():
    X, y = np.ones((4500, 2)), np.random.default_rng(0).normal(size=4500)
    assert kexp.AutoRegressor(effort="fast").fit(X, y).predict(X[:1]) == pytest.approx(y.mean())
