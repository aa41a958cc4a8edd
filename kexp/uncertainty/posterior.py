"""The predictive standard deviation of kernel ridge, seen as a Gaussian process."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from kexp.backends.base import Backend
from kexp.backends.devices import get_active_backend, run_prediction
from kexp.core.arrays import Array
from kexp.core.parallel import make_slices
from kexp.core.statistics import compute_column_mean
from kexp.core.training_set import TrainingSet
from kexp.features.base import FeatureMap
from kexp.kernels import Kernel

type Covariance = Callable[[Array, Array], Array]

BLOCK_ROWS = 512
FLOPS_PER_KERNEL_VALUE = 200  # that the CPU does in the same time


@dataclass(frozen=True)
class GaussianProcess:
    """A prior and its observations. It holds no factorization, so it is small to store."""

    space: Kernel | FeatureMap
    X: Array
    targets: Array
    weights: Array | None
    ridge: float
    fit_intercept: bool

    def compute_std(self, X: Array) -> Array:
        data = TrainingSet(self.X, self.targets, self.weights)

        def compute_on_backend(backend: Backend) -> Array:
            covariance = self._build_covariance(backend)
            return compute_predictive_std(covariance, data, self.ridge, self.fit_intercept, X)

        flops = len(data) ** 2 * (len(data) / 3 + len(X))
        return run_prediction(compute_on_backend, flops / FLOPS_PER_KERNEL_VALUE)

    def _build_covariance(self, backend: Backend) -> Covariance:
        if isinstance(space := self.space, Kernel):
            embed = space.embed_inputs
            return lambda A, B: backend.compute_kernel_tile(space, embed(A), embed(B))
        transform = space.transform
        features = transform(self.X)
        return lambda A, B: (features if A is self.X else transform(A)) @ transform(B).T


def compute_predictive_std(
    covariance: Covariance, data: TrainingSet, ridge: float, fit_intercept: bool, X: Array
) -> Array:
    """For a new observation of mean weight, at the maximum-likelihood signal variance."""
    if data.weights is not None:
        ridge /= data.weights.mean()
        data = TrainingSet(data.X, data.targets, data.weights / data.weights.mean())
    backend = get_active_backend()
    matrix = backend.apply_root_to_matrix(covariance(data.X, data.X), data)
    factor, ridge = backend.factor_cholesky(matrix, ridge)

    def whiten_columns(values: Array) -> Array:
        return backend.solve_triangular(factor, data.apply_root(values))

    ones = whiten_columns(np.ones((len(data), 1)))
    mean = compute_column_mean(data.targets, data.weights)
    targets = whiten_columns(data.targets - fit_intercept * mean)
    if fit_intercept:
        targets -= ones * (ones.T @ targets) / (ones.T @ ones)
    signal_variance = (targets**2).sum(axis=0) / max(len(data) - fit_intercept, 1)
    variance = np.empty(len(X))
    for block in make_slices(len(X), BLOCK_ROWS):
        cross = whiten_columns(covariance(data.X, X[block]))
        variance[block] = covariance(X[block], X[block]).diagonal() - (cross**2).sum(axis=0)
        if fit_intercept:
            variance[block] += (1 - ones[:, 0] @ cross) ** 2 / (ones**2).sum()
    return np.sqrt(np.outer(np.maximum(variance, 0) + ridge, signal_variance))
