import numpy as np
import pytest

import kexp
from kexp.core.progress import Notice, use_progress_callback
from kexp.estimators import centers, random_fourier
from kexp.model_selection.capacity import Capacity


@pytest.fixture(autouse=True)
def use_small_initial_counts(monkeypatch):
    monkeypatch.setattr(centers.NystromFamily, "initial_center_count", 10)
    monkeypatch.setattr(random_fourier, "INITIAL_FREQUENCY_COUNT", 16)


def draw_rows(row_count, seed, is_linear=False):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (row_count, 2))
    y = X[:, 0] if is_linear else np.sin(5 * X[:, 0]) * np.cos(4 * X[:, 1])
    return X, y + 0.1 * rng.normal(size=row_count)


@pytest.mark.parametrize(
    ("row_count", "expected"),
    [(17_999, [300]), (18_000, [300, 600]), (143_999, [300, 600]), (144_000, [300, 600, 1200])],
)
def test_the_rows_bound_the_count(row_count, expected):
    assert Capacity.from_params({"count": "auto"}, "count", 300, row_count).counts == expected
    assert Capacity.from_params({"count": 7.0}, "count", 300, row_count).counts == [7]


@pytest.mark.parametrize(
    ("estimator_class", "name", "initial_count", "max_count"),
    [(kexp.Nystrom, "n_centers", 10, 40), (kexp.RandomFourierRidge, "n_frequencies", 16, 32)],
)
def test_the_count_grows_where_that_lowers_the_error(
    estimator_class, name, initial_count, max_count
):
    (X, y), test_rows = draw_rows(5000, 0), draw_rows(1000, 1)
    model = estimator_class().fit(X, y)
    fixed = estimator_class(**{name: initial_count}).fit(X, y)
    assert model.chosen_[name] == max_count and name not in fixed.chosen_
    assert 1 - model.score(*test_rows) < 0.7 * (1 - fixed.score(*test_rows))
    repeated = estimator_class(**model.chosen_).fit(X, y)
    np.testing.assert_allclose(repeated.predict(X), model.predict(X), atol=1e-6)


def test_the_count_stays_where_it_suffices():
    assert "n_centers" not in kexp.Nystrom().fit(*draw_rows(5000, 0, is_linear=True)).chosen_


@pytest.mark.parametrize("cost", ["mse", "robust"])
def test_a_saved_stream_keeps_its_count(cost, tmp_path):
    X, y = draw_rows(2200, 0)
    model = kexp.RandomFourierRidge(cost=cost).partial_fit(X[:2100], y[:2100])
    assert model.chosen_["n_frequencies"] == 32
    kexp.save_model(tmp_path / "model.npz", model)
    loaded = kexp.load_model(tmp_path / "model.npz")[0].partial_fit(X[2100:], y[2100:])
    assert loaded.function_.basis.feature_count == 64


def test_a_filter_needs_a_number_of_frequencies():
    with pytest.raises(kexp.InputError, match="n_frequencies must be a number or null"):
        kexp.LMS(n_frequencies="auto").fit(*draw_rows(50, 0))


@pytest.mark.parametrize("estimator_class", [kexp.KernelRidge, kexp.Nystrom, kexp.KernelCMAC])
def test_an_expired_time_limit_leaves_one_trial_after_the_survey(estimator_class):
    X, y = draw_rows(2500, 0)
    model = estimator_class(time_limit=1e-9).fit(X, y)
    survey_stage = model.search_[0]["stage"]
    assert sum(record["stage"] != survey_stage for record in model.search_) == 1
    assert sum(record["chosen"] for record in model.search_) == 1
    assert model.score(X, y) > 0.1


def test_an_expired_time_limit_leaves_one_member():
    model = kexp.AutoRegressor(time_limit=1e-9).fit(*draw_rows(100, 0))
    assert model.chosen_ == {"members": ["warped_l1"], "weights": [1.0]}


@pytest.mark.parametrize(
    ("estimator", "input_count", "faster_choice"),
    [
        (kexp.KernelRidge(device="cpu"), 8, "model=nystrom"),
        (kexp.Nystrom(n_centers=5000, device="cpu"), 8, "a lower model.n_centers"),
        (kexp.KernelRidge(device="cpu"), 2, None),
    ],
)
def test_a_long_fit_is_announced_before_tuning(estimator, input_count, faster_choice):
    def interrupt_fit(message):
        raise KeyboardInterrupt(message)

    X = np.random.default_rng(0).normal(size=(400_000, input_count))
    with use_progress_callback(interrupt_fit), pytest.raises(KeyboardInterrupt) as raised:
        estimator.fit(X, X[:, 0])
    [message] = raised.value.args
    assert isinstance(message, Notice) == (faster_choice is not None)
    assert (faster_choice or "tuning") in message
