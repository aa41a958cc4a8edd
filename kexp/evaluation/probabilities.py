"""Predicted class probabilities, and their scores. The scores equal scikit-learn's."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Probabilities:
    classes: np.ndarray  # those of the training rows
    values: np.ndarray  # shape (rows, classes)

    def get_membership(self, y_true: np.ndarray) -> np.ndarray:
        """Return a mask of each row's class. A class that is not in `classes` sets no entry."""
        return y_true[:, None] == self.classes

    def expand_classes(self, classes: np.ndarray) -> np.ndarray:
        """Return a column for each of `classes`, a superset. The added columns are 0."""
        return self.values @ (self.classes[:, None] == classes)

    def compute_log_loss(self, y_true: np.ndarray) -> float:
        assigned = self.values.sum(axis=1, where=self.get_membership(y_true))
        epsilon = np.finfo(float).eps
        return -np.log(np.clip(assigned, epsilon, 1 - epsilon)).mean()

    def compute_brier_losses(self, y_true: np.ndarray) -> np.ndarray:
        """Return each row's squared error, summed over classes, and halved for two classes."""
        is_member = self.get_membership(y_true)
        is_unseen = ~is_member.any(axis=1)
        losses = np.square(self.values - is_member).sum(axis=1) + is_unseen
        class_count = len(self.classes) + len(np.unique(y_true[is_unseen]))
        return losses / 2 if class_count <= 2 else losses

    def compute_roc_auc(self, y_true: np.ndarray) -> float | None:
        """Return the mean one-against-the-rest area over the classes that occur in `y_true`."""
        test_classes = np.unique(y_true)
        if len(test_classes) < 2:
            return None
        classes = np.union1d(self.classes, test_classes)
        values = self.expand_classes(classes)
        # With two classes the areas are equal, except where 1 - p rounds to a tie.
        scored = np.flatnonzero(np.isin(classes, test_classes)) if len(classes) > 2 else [1]
        return float(np.mean([_compute_area(values[:, j], y_true == classes[j]) for j in scored]))


def _compute_area(scores: np.ndarray, is_positive: np.ndarray) -> float:
    """Return the fraction of (positive, negative) pairs in the right order. A tie counts half."""
    negatives, positives = np.sort(scores[~is_positive]), scores[is_positive]
    ranks = negatives.searchsorted(positives, "left") + negatives.searchsorted(positives, "right")
    return ranks.mean() / (2 * len(negatives))
