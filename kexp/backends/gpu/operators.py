"""Products with kernel matrices that exist only in the GPU's registers."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from kexp.backends.base import Backend, get_fused_profile
from kexp.backends.gpu.fused import FusedKernel, PackedPoints
from kexp.core.arrays import Array
from kexp.core.training_set import TrainingSet

# In float32, a matrix product gives r² to within eps·‖z‖², and subtraction gives r to within
# eps·‖z‖. These limit the mean of ‖z‖² for the first, and its maximum for both.
MAX_PRODUCT_MEAN_SQUARED_NORM, MAX_FLOAT32_SQUARED_NORM = 4.0, 1e4


@dataclass(frozen=True)
class PointPacker:
    """Copies the points of a `RadialKernel` to the device, as `fused` takes them."""

    fused: FusedKernel
    backend: Backend

    @classmethod
    def from_kernel(cls, kernel: Any, backend: Backend) -> PointPacker | None:
        profile = get_fused_profile(kernel)
        return (
            None if profile is None else cls(FusedKernel(profile, kernel.by_subtraction), backend)
        )

    def pack_rows(self, points: Array) -> PackedPoints:
        return self.fused.pack_points(self.backend.copy_to_device(points)[:, :-2], as_columns=False)

    def pack_columns(self, points: Array) -> PackedPoints:
        return self.fused.pack_points(self.backend.copy_to_device(points)[:, :-2], as_columns=True)

    def lower_precision(self, points: Array) -> PointPacker:
        """Return the fastest packer that is accurate to about float32 on these points."""
        squared_norms = -2 * points[:, -2]
        if squared_norms.max() > MAX_FLOAT32_SQUARED_NORM:
            return self
        is_spread = bool(squared_norms.mean() > MAX_PRODUCT_MEAN_SQUARED_NORM)
        by_subtraction = self.fused.by_subtraction or is_spread
        return replace(self, fused=FusedKernel(self.fused.profile, by_subtraction, float32=True))


class FusedKernelOperator:
    """The `KernelOperator` of the GPU back end. Recomputing a value is faster than reading it."""

    def __init__(self, packer: PointPacker, points: Array, float32: bool) -> None:
        self._exact = self._fast = self._pack_points(packer, points)
        if float32:
            self._fast = self._pack_points(packer.lower_precision(points), points)

    def multiply_cached(self, vectors: Array) -> Array:
        return self._multiply_packed(vectors, *self._fast)

    def multiply_float64(self, vectors: Array) -> Array:
        return self._multiply_packed(vectors, *self._exact)

    @staticmethod
    def _pack_points(
        packer: PointPacker, points: Array
    ) -> tuple[PointPacker, PackedPoints, PackedPoints]:
        return packer, packer.pack_rows(points), packer.pack_columns(points)

    @staticmethod
    def _multiply_packed(
        vectors: Array, packer: PointPacker, rows: PackedPoints, columns: PackedPoints
    ) -> Array:
        backend = packer.backend
        product = packer.fused.multiply_vectors(rows, columns, backend.copy_to_device(vectors))
        return backend.copy_to_host(product)


class FusedCenterOperator:
    """The `CenterOperator` of the GPU back end."""

    def __init__(
        self, packer: PointPacker, points: Array, center_points: Array, data: TrainingSet
    ) -> None:
        self._fused, self._backend = packer.fused, packer.backend
        points = self._backend.copy_to_device(points)
        self._forward = packer.pack_rows(points), packer.pack_columns(center_points)
        self._transposed = packer.pack_rows(center_points), packer.pack_columns(points)
        self._targets = self._backend.copy_to_device(data.targets.T)
        self._weights = 1.0 if data.weights is None else self._backend.copy_to_device(data.weights)

    def compute_squared_norms(self, weights: Array, offset: Array) -> Array:
        predictions = self._predict_rows(weights) + self._backend.copy_to_device(offset)[:, None]
        return self._backend.copy_to_host(predictions.square_().sum(0))

    def sum_errors(self, weights: Array, offset: Array, target_scale: float) -> Array:
        errors = -self._backend.copy_to_device(offset)[:, None].repeat(1, self._targets.shape[1])
        if np.any(weights):
            errors -= self._predict_rows(weights)
        if target_scale:
            errors += target_scale * self._targets
        errors *= self._weights
        sums = self._fused.multiply_vectors(*self._transposed, errors)
        return self._backend.copy_to_host(torch.hstack([sums, errors.sum(1, keepdim=True)])).T

    def _predict_rows(self, weights: Array) -> torch.Tensor:
        return self._fused.multiply_vectors(*self._forward, self._backend.copy_to_device(weights.T))
