"""Class probabilities, and the metadata that `Classifier` takes from its estimator."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import softmax
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.svm import SVR
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

import kexp
from kexp import KLMS, LMS, Classifier, InputError, KernelRidge, LeastSquares
from kexp.uncertainty.probabilities import ProbabilityCalibrator


def make_classes(seed, row_count, class_count=2):
    """Return inputs, labels, and the probabilities that the labels were drawn from."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, 3))
    logits = np.column_stack([2 * np.sin(X[:, 0]), X[:, 1] + X[:, 2], -X[:, 1]])
    probabilities = softmax(logits[:, :class_count], axis=1)
    labels = (rng.random((row_count, 1)) > probabilities.cumsum(axis=1)).sum(axis=1)
    return X, labels, probabilities


def test_probabilities_are_close_to_the_true_ones():
    X, labels, expected = make_classes(0, 2500)
    model = Classifier(KernelRidge(per_input=False)).fit(X[:1500], labels[:1500])
    assert np.abs(model.predict_proba(X[1500:]) - expected[1500:]).mean() < 0.07


@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize(
    "regressor", [LeastSquares(), LMS(), KLMS(), SVR(), KNeighborsRegressor(15)], ids=str
)
def test_the_likeliest_class_is_the_predicted_one(regressor, class_count):
    X, labels, expected = make_classes(1, 600, class_count)
    model = Classifier(regressor).fit(X[:300], labels[:300])
    probabilities = model.predict_proba(X[300:])
    assert_allclose(probabilities.sum(axis=1), 1)
    assert np.abs(probabilities - expected[300:]).mean() < 0.12
    predicted = probabilities[np.arange(300), model.predict(X[300:])]
    assert_allclose(predicted, probabilities.max(axis=1), rtol=1e-12)


@pytest.mark.parametrize(
    "regressor", [KernelRidge(sigma=0.5, ridge=1e-3), KNeighborsRegressor(1)], ids=str
)
def test_a_model_that_memorizes_random_labels_is_not_confident(regressor):
    rng = np.random.default_rng(2)
    X, labels = rng.normal(size=(200, 3)), rng.random(200) < 0.5
    model = Classifier(regressor).fit(np.vstack([X, X]), np.tile(labels, 2))
    assert np.abs(model.predict_proba(X + 0.01) - 0.5).mean() < 0.1


def test_uninformative_scores_give_the_class_frequencies():
    codes = np.where(np.arange(1000) < 100, 1.0, -1.0)[:, None]
    scores = (codes.sum() - codes) / 999
    actual = ProbabilityCalibrator.from_scores(scores, codes).compute_probabilities(scores)
    assert_allclose(actual[:, 1], 0.1, atol=0.005)


def test_sparse_and_precomputed_inputs_give_similar_probabilities():
    X, labels, _ = make_classes(3, 100)
    expected = Classifier(SVR(kernel="linear")).fit(X, labels).predict_proba(X)
    for kernel, inputs in [("linear", sparse.csr_matrix(X)), ("precomputed", X @ X.T)]:
        actual = Classifier(SVR(kernel=kernel)).fit(inputs, labels).predict_proba(inputs)
        assert np.abs(actual - expected).mean() < 0.03  # their folds differ


@pytest.mark.parametrize("regressor", [LeastSquares(), LMS()], ids=str)
def test_probabilities_are_saved(regressor, tmp_path):
    X, labels, _ = make_classes(4, 80, 3)
    kexp.save_model(tmp_path / "model.npz", model := Classifier(regressor).fit(X, labels))
    loaded, _ = kexp.load_model(tmp_path / "model.npz")
    assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))


def test_a_streamed_classifier_has_no_probabilities(tmp_path):
    model = Classifier(LMS()).partial_fit(*make_classes(5, 80)[:2])
    kexp.save_model(tmp_path / "model.npz", model)
    assert not hasattr(model, "predict_proba")
    assert not hasattr(kexp.load_model(tmp_path / "model.npz")[0], "predict_proba")


def test_changed_training_arrays_are_an_error():
    X, labels, _ = make_classes(6, 80)
    model = Classifier(Ridge()).fit(X, labels)
    X *= 2
    with pytest.raises(InputError, match="have changed since the fit"):
        model.predict_proba(X)


@pytest.mark.parametrize(
    "regressor",
    [LeastSquares(), LMS(), Ridge(), KNeighborsRegressor(), HistGradientBoostingRegressor()],
    ids=str,
)
def test_tags_and_weight_support_follow_the_estimator(regressor):
    assert get_tags(Classifier(regressor)).input_tags == get_tags(regressor).input_tags
    expected = has_fit_parameter(regressor, "sample_weight")
    assert has_fit_parameter(Classifier(regressor), "sample_weight") == expected
