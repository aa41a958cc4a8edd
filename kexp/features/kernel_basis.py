"""A kernel at fixed centers, and the selection of those centers."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kexp.backends import fused
from kexp.backends.base import Backend, DeviceArray, get_fused_profile
from kexp.backends.elementwise import should_compile
from kexp.backends.numpy_backend import NUMPY_BACKEND
from kexp.backends.tiles import TILE_SIZE
from kexp.core.arrays import Array
from kexp.core.grouping import group_equal_rows
from kexp.core.parallel import make_balanced_slices, make_slices, map_items
from kexp.features.base import BLOCK_VALUES, FeatureMap
from kexp.kernels.base import Kernel

CANDIDATES_PER_CENTER = 20
MAX_FUSED_TARGETS, MAX_FUSED_INPUTS = 12, 48  # with more, matrix products of tiles are as fast
FUSED_BLOCK_ROWS = 8192


@dataclass(frozen=True)
class KernelBasis(FeatureMap):
    """k(x, c) for each center c."""

    kernel: Kernel
    centers: Array

    @property
    def feature_count(self) -> int:
        return len(self.centers)

    def should_compile(self, row_count: int) -> bool:
        entry_work = self.kernel.estimate_entry_work(self.centers.shape[1])
        return should_compile(entry_work * row_count * self.feature_count)

    @property
    def block_rows(self) -> int:
        return max(TILE_SIZE // 2, super().block_rows)

    @cached_property
    def _center_points(self) -> Array:
        return self.kernel.embed_inputs(self.centers)

    def transform_block(self, X: Array, compiled: bool = False) -> Array:
        return self.kernel.compute_tile(self.kernel.embed_inputs(X), self._center_points, compiled)

    @property
    def is_fused(self) -> bool:
        return get_fused_profile(self.kernel) is not None

    def transform_on_device(self, X: Array, backend: Backend) -> DeviceArray:
        points = self.kernel.embed_inputs(X)
        return backend.compute_cross_matrix(self.kernel, points, self._center_points)

    def _evaluate_on_device(self, X: Array, weights: Array, backend: Backend) -> Array:
        points = self.kernel.embed_inputs(X)
        return backend.multiply_kernel(self.kernel, points, self._center_points, weights, True)

    def _evaluate_on_host(self, X: Array, weights: Array) -> Array:
        profile, kernel = get_fused_profile(self.kernel), self.kernel
        is_fused = weights.shape[1] <= MAX_FUSED_TARGETS and X.shape[1] <= MAX_FUSED_INPUTS
        if profile is None or not (is_fused and self.should_compile(len(X))):
            return super()._evaluate_on_host(X, weights)
        fused.import_loops()
        centers = self._center_points

        def evaluate_rows(rows: slice) -> Array:
            matrix = fused.FusedMatrix(profile, kernel.embed_inputs(X[rows]), centers, np.float64)
            return matrix.multiply_weights(weights)

        return np.vstack(map_items(evaluate_rows, make_balanced_slices(len(X), FUSED_BLOCK_ROWS)))

    def _evaluate_block(self, X: Array, weights: Array, compiled: bool) -> Array:
        points, out = self.kernel.embed_inputs(X), np.zeros((len(X), weights.shape[1]))
        for span in make_slices(self.feature_count, BLOCK_VALUES // len(X) + 1):
            tile = self.kernel.compute_tile(points, self._center_points[span], compiled)
            out += tile @ weights[span]
        return out


def select_centers(
    kernel: Kernel, X: Array, center_count: int, seed: int, backend: Backend = NUMPY_BACKEND
) -> Array:
    """Return rows of X, drawn by k-means++ in the kernel's scaling of the inputs."""
    if center_count >= len(X):
        return X.copy()
    rng = np.random.default_rng(seed)
    X = X[rng.choice(len(X), min(len(X), CANDIDATES_PER_CENTER * center_count), replace=False)]
    X = X[group_equal_rows(X)[0]]
    if center_count >= len(X):
        return X
    return X[np.unique(backend.sample_spread_points(kernel.scale_inputs(X), center_count, seed))]
