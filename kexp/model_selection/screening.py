"""Finds the inputs on which the targets depend, alone or in pairs, among many irrelevant ones."""

import numpy as np
from scipy.special import chdtri

from kexp.core.arrays import Array

# Each test projects the targets on this many cosines of an input's ranks.
MARGINAL_ORDERS = (1, 3, 12)
PAIR_ORDERS = (1, 3)
MAX_PAIR_OPERATIONS = 4e9
# The expected number of irrelevant inputs, or pairs of them, that each test reports.
FALSE_DISCOVERY_COUNT = 0.05


def compute_ranks(values: Array) -> Array:
    """Return each column's mid-ranks, scaled to (0, 1). Equal values have equal ranks."""
    ranks = np.empty(values.shape[::-1])
    for index, column in enumerate(values.T):
        _, inverse, counts = np.unique(column, return_inverse=True, return_counts=True)
        ranks[index] = (np.cumsum(counts) - counts / 2)[inverse]
    return ranks.T / len(values)


class InputScreen:
    """Chi-squared tests of dependence on ranks, which skewed inputs and outliers do not affect."""

    def __init__(self, X: Array) -> None:
        row_count = len(X)
        order_count = min(max(MARGINAL_ORDERS), max(row_count // 10, 1))
        cosines = np.cos(np.pi * compute_ranks(X).T[:, :, None] * np.arange(1, order_count + 1))
        # Ties make the cosines collinear, so each input's are orthonormalized.
        basis, triangle = np.linalg.qr(cosines - cosines.mean(axis=1, keepdims=True))
        is_independent = np.abs(np.diagonal(triangle, axis1=1, axis2=2)) > 1e-6 * row_count**0.5
        # Shape (rows, inputs, orders), with unit variance.
        self._basis = (basis * (row_count**0.5 * is_independent[:, None])).transpose(1, 0, 2)

    def compute_significance(self, targets: Array) -> Array:
        """Return each input's largest ratio of a test statistic to its critical value."""
        ranks = compute_ranks(targets)
        # An interaction with a zero mean still changes the spread of the targets.
        responses = np.hstack([ranks, np.abs(ranks - 0.5)])
        responses -= responses.mean(axis=0)
        responses /= np.maximum(responses.std(axis=0), 1e-9)
        scores = [self._test_marginals(responses, order) for order in MARGINAL_ORDERS]
        target_count = targets.shape[1]
        scores += [self._test_pairs(responses[:, :target_count], order) for order in PAIR_ORDERS]
        return np.max(scores, axis=0)

    def _test_marginals(self, responses: Array, order: int) -> Array:
        basis = self._basis[:, :, :order]
        row_count, _, order = basis.shape
        statistics = (np.tensordot(responses, basis, (0, 0)) ** 2).sum(axis=2) / row_count
        return statistics.max(axis=0) / chdtri(order, FALSE_DISCOVERY_COUNT / statistics.size)

    def _test_pairs(self, responses: Array, order: int) -> Array:
        basis = self._basis[:, :, :order]
        row_count, input_count, order = basis.shape
        features = basis.reshape(row_count, -1).astype(np.float32)
        statistics = np.zeros((input_count, input_count))
        if responses.shape[1] * row_count * features.shape[1] ** 2 > MAX_PAIR_OPERATIONS:
            return statistics[0]
        for response in responses.T.astype(np.float32):
            weighted = features * response[:, None]
            # Dividing by the observed variance keeps rare levels from passing by chance.
            variances = np.maximum((weighted**2).T @ features**2, row_count)
            squares = (weighted.T @ features) ** 2 / variances
            sums = squares.reshape(input_count, order, input_count, order).sum(axis=(1, 3))
            np.maximum(statistics, sums, out=statistics)
        np.fill_diagonal(statistics, 0)
        test_count = responses.shape[1] * input_count * (input_count - 1) / 2
        return statistics.max(axis=1) / chdtri(order**2, FALSE_DISCOVERY_COUNT / test_count)
