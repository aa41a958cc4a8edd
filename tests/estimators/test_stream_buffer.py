"""A stream buffers its first rows, so that a small first chunk does not fix what is `auto`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import kexp
from tests.estimators.catalog import parametrize_models

MODELS = {
    "krr": kexp.KernelRidge(),
    "krr_default_range": kexp.KernelRidge(sigma=0.5, ridge=0.01),
    "rff": kexp.RandomFourierRidge(n_frequencies=30),
    "kcmac": kexp.KernelCMAC(),
    "cmac": kexp.CMAC(),
    "klms": kexp.KLMS(),
    "krls": kexp.KRLS(),
    "rls": kexp.RLS(n_frequencies=20),
}


def generate_wave(row_count, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-3, 3, (row_count, 1))
    return X, 10 + np.sin(3 * X[:, 0]) + rng.normal(0, 0.05, row_count)


X_TEST, Y_TEST = generate_wave(200, seed=1)


@parametrize_models(MODELS)
def test_a_small_first_chunk_does_not_reduce_accuracy(model):
    X, y = generate_wave(900)
    model = clone(model)
    for chunk in np.split(np.arange(900), [1, 3, 200, 250, 600]):
        inputs, targets = X[chunk], y[chunk]
        model.partial_fit(inputs, targets)
        inputs[:] = targets[:] = np.nan  # a caller may reuse its arrays
        min_score = 0.85 if chunk[-1] > 100 else -np.inf
        assert model.score(X_TEST, Y_TEST) > min_score
    assert model.score(X_TEST, Y_TEST) > 0.97


@parametrize_models({"krr": kexp.KernelRidge(), "lms": kexp.LMS()})
def test_single_rows_are_tuned_a_logarithmic_number_of_times(model, monkeypatch):
    X, y = generate_wave(600)
    name = "_select_parameters" if isinstance(model, kexp.KernelRidge) else "_create_trainer"
    original, row_counts = getattr(type(model), name), []

    def record_tuning(self, data, *arguments, **options):
        row_counts.append(len(data))
        return original(self, data, *arguments, **options)

    monkeypatch.setattr(type(model), name, record_tuning)
    model = clone(model)
    for i in range(600):
        model.partial_fit(X[i : i + 1], y[i : i + 1])
    assert len(row_counts) < 20
    assert row_counts[-1] == 500


@parametrize_models(
    {
        "kcmac": kexp.KernelCMAC(width=8, ridge=0.1, smoothing=0),
        "cmac": kexp.CMAC(width=8, step=0.5, smoothing=0),
    }
)
def test_the_range_follows_the_buffered_rows(model):
    X, y = generate_wave(120)
    X[100:] += 3
    streamed = clone(model).partial_fit(X[:100], y[:100]).partial_fit(X[100:], y[100:])
    assert_allclose(streamed.predict(X), clone(model).fit(X, y).predict(X), atol=1e-6)


@parametrize_models({"krr": kexp.KernelRidge(), "klms": kexp.KLMS()})
def test_a_chunk_that_fails_during_tuning_loses_nothing(model, monkeypatch):
    X, y = generate_wave(100)
    interrupted, expected = (clone(model).partial_fit(X[:20], y[:20]) for _ in range(2))

    def interrupt(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(type(model), "_draw_seed", interrupt)
        with pytest.raises(KeyboardInterrupt):
            interrupted.partial_fit(X[20:], -y[20:])
    assert_array_equal(interrupted.predict(X), expected.predict(X))
    assert_array_equal(
        *(stream.partial_fit(X[20:], y[20:]).predict(X) for stream in (interrupted, expected))
    )


@parametrize_models({"krr": kexp.KernelRidge(), "klms": kexp.KLMS()})
def test_a_stream_that_starts_with_one_class_is_tuned_on_both(model):
    X, y = generate_wave(1600)
    labels = y > 10
    first = np.flatnonzero(labels[:1200])[:520]
    classifier = kexp.Classifier(model).partial_fit(X[first], labels[first], classes=[False, True])
    assert classifier.partial_fit(X[1200:], labels[1200:]).score(X_TEST, Y_TEST > 10) > 0.9


def test_repeated_chunks_do_not_reward_memorizing():
    X, y = generate_wave(100)
    y += np.random.default_rng(2).normal(0, 0.5, 100)
    model = kexp.KLMS()
    for _ in range(6):
        model.partial_fit(X, y)
    assert model.chosen_["sigma"] > 0.1
