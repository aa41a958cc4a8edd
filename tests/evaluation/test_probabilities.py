import numpy as np
import pytest
from sklearn import metrics as reference
from sklearn.calibration import calibration_curve

from kexp.evaluation.probabilities import Probabilities
from kexp.report.plots.reliability import compute_reliability


@pytest.mark.parametrize(
    ("training_classes", "test_classes"),
    [
        ("ab", "ab"),
        ("abcd", "abcd"),
        ("abc", "ac"),
        ("ac", "abc"),
        ("abd", "bce"),
        ("b", "ab"),
        ("ab", "b"),
    ],
)
def test_scores_equal_scikit_learns(training_classes, test_classes):
    rng = np.random.default_rng(0)
    classes, y = np.array(list(training_classes)), rng.choice(list(test_classes), 200)
    # Few distinct values, so that there are ties, zeros and ones.
    values = rng.multinomial(4, np.full(len(classes), 1 / len(classes)), 200) / 4
    labels = sorted({*training_classes, *test_classes})
    padded = np.zeros((200, len(labels)))
    padded[:, [labels.index(label) for label in training_classes]] = values
    probabilities = Probabilities(classes, values)

    expected = reference.log_loss(y, padded, labels=labels)
    assert probabilities.compute_log_loss(y) == pytest.approx(expected)
    expected = reference.brier_score_loss(y, padded, labels=labels)
    assert probabilities.compute_brier_losses(y).mean() == pytest.approx(expected)
    if len(test_classes) == 1:
        assert probabilities.compute_roc_auc(y) is None
        return
    areas = [reference.roc_auc_score(y == c, padded[:, labels.index(c)]) for c in test_classes]
    assert probabilities.compute_roc_auc(y) == pytest.approx(np.mean(areas))
    if test_classes == "abcd":
        expected = reference.roc_auc_score(y, padded, multi_class="ovr")
        assert probabilities.compute_roc_auc(y) == pytest.approx(expected)


def test_reliability_bins_equal_scikit_learns():
    rng = np.random.default_rng(0)
    predicted = np.r_[rng.uniform(0.3, 1, 300), 0, 1]
    is_observed = rng.random(302) < predicted
    means, frequencies, counts = compute_reliability(predicted, is_observed)
    expected = calibration_curve(is_observed, predicted, n_bins=10, strategy="uniform")
    np.testing.assert_allclose([frequencies, means], expected)
    assert counts.sum() == 302
