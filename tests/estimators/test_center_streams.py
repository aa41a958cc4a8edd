"""`Nystrom` and `RBFNetwork` as streams: exact on their centers, which must cover the rows."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import kexp
from tests.estimators.test_streaming import fit_in_chunks
from tests.serialization.test_training_state import reload_model

SETTINGS = {"sigma": 1.0, "ridge": 0.01, "n_centers": 30}
BUFFER_ROWS = 600


def generate_rows(row_count, seed=0, distribution="uniform"):
    rng = np.random.default_rng(seed)
    X = getattr(rng, distribution)(size=(row_count, 2)) * 4
    return X, 100 + np.sin(X[:, 0]) * np.cos(X[:, 1]) + rng.normal(0, 0.05, row_count)


X_TEST, Y_TEST = generate_rows(200, seed=1)


def predict_dense(model, X, Y, weights):
    """Solve for the coefficients of the model's centers and an intercept, in one dense system."""
    centers = model.function_.basis.centers

    def build_design(X):
        values = np.exp(-cdist(X, centers, "sqeuclidean") / (2 * model.sigma**2))
        return np.column_stack([values, np.ones(len(X))])

    penalty_root = np.eye(len(centers))
    if isinstance(model, kexp.Nystrom):
        penalty_root = np.linalg.cholesky(build_design(centers)[:, :-1], upper=True)
    penalty = np.pad(model.ridge**0.5 * penalty_root, [(0, 0), (0, 1)])
    root = np.sqrt(weights)[:, None]
    design = np.vstack([root * build_design(X), penalty])
    targets = np.pad(root * Y, [(0, len(centers)), (0, 0)])
    return build_design(X_TEST) @ np.linalg.lstsq(design, targets)[0]


@pytest.mark.parametrize("model_class", [kexp.Nystrom, kexp.RBFNetwork])
@pytest.mark.parametrize("ridge", [1.0, 1e-8])
@pytest.mark.parametrize(
    ("row_count", "boundaries"),
    [(400, [1, 50]), (2000, []), (2000, [1, 2, 599, 600, 601, 602]), (2000, range(7, 2000, 61))],
)
def test_a_stream_equals_the_dense_solution(model_class, ridge, row_count, boundaries):
    X, y = generate_rows(row_count)
    Y, weights = np.column_stack([y, X[:, 0] ** 2]), np.geomspace(0.01, 50, row_count)
    model = fit_in_chunks(model_class(**SETTINGS | {"ridge": ridge}), X, Y, weights, boundaries)
    assert model.solver_.endswith("rows kept") == (row_count < BUFFER_ROWS)
    errors = model.predict(X_TEST) - predict_dense(model, X, Y, weights)
    assert_allclose(errors / Y.std(axis=0), 0, atol=1e-6)


@pytest.mark.parametrize("cost", ["consecutive", "output_variance", "error_variance", "robust"])
def test_other_costs_give_the_batch_model(cost):
    X, y = generate_rows(900)
    X = np.floor(X)  # every distinct row is a center, in the stream and in the batch fit
    model = kexp.Nystrom(**SETTINGS, cost=cost)
    stream = fit_in_chunks(model, X, y, None, [3, 650, 651])
    assert stream.solver_.endswith("rows kept") == (cost == "robust")
    assert_allclose(stream.predict(X_TEST), model.fit(X, y).predict(X_TEST), rtol=0, atol=1e-6)


@pytest.mark.parametrize("distribution", ["uniform", "normal", "lognormal", "standard_cauchy"])
def test_a_stationary_stream_is_accepted_in_constant_memory(distribution):
    X, y = generate_rows(20_000, distribution=distribution)
    small_size, large_size = (
        len(pickle.dumps(fit_in_chunks(kexp.Nystrom(**SETTINGS), X[:n], y[:n], None, boundaries)))
        for n in (2000, 20_000)
        for boundaries in [range(200, n, 200)]
    )
    assert large_size < small_size + 100


def test_a_small_first_chunk_fixes_neither_centers_nor_auto_parameters():
    X, y = generate_rows(1500)
    model = kexp.Nystrom(n_centers=40)
    stream = fit_in_chunks(model, X, y, None, [2, 550, 800])
    model.fit(X[:800], y[:800])
    assert stream.chosen_ == model.chosen_
    assert_array_equal(stream.function_.basis.centers, model.function_.basis.centers)
    assert stream.score(X_TEST, Y_TEST) > 0.98


def test_a_fit_with_groups_keeps_its_parameters_but_not_its_centers(tmp_path):
    X, y = generate_rows(900)
    model = kexp.Nystrom(n_centers=30).fit(X[:20], y[:20], groups=np.arange(20) // 2)
    chosen = model.chosen_
    model = reload_model(model.partial_fit(X[20:100], y[20:100]), tmp_path)
    model.partial_fit(X[100:], y[100:])
    assert (model.chosen_, model.solver_) == (chosen, "qr")
    assert len(model.function_.basis.centers) > 20


@pytest.mark.parametrize("distribution", ["uniform", "lognormal"])
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("sigma", [1.0, [1e6, 1.0]])
def test_a_sorted_stream_is_rejected(distribution, sign, sigma):
    X, y = generate_rows(6000, distribution=distribution)
    order = np.argsort(sign * X[:, 0])[: 3 * BUFFER_ROWS]
    model = kexp.Nystrom(**SETTINGS | {"sigma": sigma})
    with pytest.raises(kexp.InputError, match=r"Input 0 runs from .* not added.*sorted"):
        fit_in_chunks(model, X[order], y[order], None, range(10, len(order), 10))


def test_a_sorted_stream_is_accepted_after_a_sample_of_it():
    X, y = generate_rows(6000)
    order = np.r_[:BUFFER_ROWS, BUFFER_ROWS + np.argsort(X[BUFFER_ROWS:, 0])]
    model = kexp.Nystrom(**SETTINGS)
    stream = fit_in_chunks(model, X[order], y[order], None, range(BUFFER_ROWS, 6000, 100))
    assert stream.score(X_TEST, Y_TEST) > model.fit(X, y).score(X_TEST, Y_TEST) - 0.002


def test_a_new_cluster_inside_the_range_is_rejected_and_nothing_is_lost(tmp_path):
    X, y = generate_rows(4000)
    is_near = abs(X[:, 0] - X[:, 1]) < 0.5
    is_far = abs(X[:, 0] - X[:, 1]) > 2
    model, control = (
        kexp.Nystrom(**SETTINGS).partial_fit(X[is_near], y[is_near]) for _ in range(2)
    )
    model = reload_model(model, tmp_path)
    with pytest.raises(kexp.InputError, match=r"far from every center.*not added"):
        model.partial_fit(X[is_far], y[is_far])
    assert_array_equal(
        *(m.partial_fit(X[is_near], -y[is_near]).predict(X_TEST) for m in (model, control))
    )


def test_a_chunk_that_one_target_rejects_changes_no_target():
    X, y = generate_rows(800)
    Y = np.column_stack([y, -y])
    Y[0, 0] = np.nan  # the targets are fitted separately
    model, control = (kexp.Nystrom(**SETTINGS).partial_fit(X, Y) for _ in range(2))
    X_invalid, Y_invalid = X.copy(), Y + 5
    X_invalid[400:] += 50
    Y_invalid[400:, 0] = np.nan
    with pytest.raises(kexp.InputError, match="not added"):
        model.partial_fit(X_invalid, Y_invalid)
    assert_array_equal(*(m.partial_fit(X, Y).predict(X_TEST) for m in (model, control)))
