"""Nyström features."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kexp.backends.base import Backend, DeviceArray
from kexp.backends.numpy_backend import NUMPY_BACKEND
from kexp.core.arrays import Array
from kexp.core.function import FittedFunction
from kexp.features.base import FeatureMap
from kexp.features.kernel_basis import KernelBasis
from kexp.kernels.base import Kernel


@dataclass(frozen=True)
class NystromFeatures(FeatureMap):
    """A kernel basis times `normalization`, so that ‖w‖ is the function's kernel norm."""

    basis: KernelBasis
    normalization: DeviceArray  # upper triangular, and an array of `backend`
    backend: Backend = NUMPY_BACKEND

    @classmethod
    def from_centers(
        cls, kernel: Kernel, centers: Array, backend: Backend = NUMPY_BACKEND
    ) -> NystromFeatures:
        points = kernel.embed_inputs(centers)
        # Centers that the others span to within rounding error would add only noise.
        min_pivot = 1e-13 * kernel.compute_embedded_diagonal(points).max()
        indices, normalization = backend.invert_pivoted_factor(kernel, points, min_pivot)
        if len(indices) == 0:
            return cls(KernelBasis(kernel, centers[:1]), np.zeros((1, 1)))
        return cls(KernelBasis(kernel, centers[indices]), normalization, backend)

    @property
    def feature_count(self) -> int:
        return self.basis.feature_count

    @cached_property
    def center_matrix(self) -> Array:
        """The kernel among the centers."""
        return self.basis.transform_block(self.basis.centers)

    @cached_property
    def _host_normalization(self) -> Array:
        return self.backend.copy_to_host(self.normalization)

    def get_normalization(self, backend: Backend) -> DeviceArray:
        return backend.copy_to_device(
            self.normalization if backend.is_gpu else self._host_normalization
        )

    def transform_block(self, X: Array, compiled: bool = False) -> Array:
        values = self.basis.transform_block(X, compiled)
        return NUMPY_BACKEND.multiply_triangular(values, self._host_normalization)

    def transform_on_device(self, X: Array, backend: Backend) -> DeviceArray:
        values = self.basis.transform_on_device(X, backend)
        return backend.multiply_triangular(values, self.get_normalization(backend))

    def build_function(self, weights: Array, offset: Array, label: str) -> FittedFunction:
        weights = self.normalization @ self.backend.copy_to_device(weights)
        return FittedFunction(self.basis, self.backend.copy_to_host(weights), offset, label)
