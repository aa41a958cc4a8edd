"""Random Fourier features (Rahimi and Recht 2007)."""

from dataclasses import dataclass

import numpy as np

from kexp.backends.base import Backend, DeviceArray
from kexp.backends.elementwise import compute_cos_sin, should_compile
from kexp.core.arrays import Array
from kexp.core.statistics import compute_origin
from kexp.features.base import FeatureMap
from kexp.kernels.base import MAX_MAGNITUDE, Kernel


@dataclass(frozen=True)
class RandomFourierFeatures(FeatureMap):
    """[cos uᵀx, sin uᵀx]/√M over the M columns u of `frequencies`."""

    frequencies: Array
    origin: Array  # changing it only rotates each pair of features

    @classmethod
    def from_kernel(
        cls, kernel: Kernel, X: Array, frequency_count: int, seed: int
    ) -> RandomFourierFeatures:
        rng = np.random.default_rng(seed)
        return cls(kernel.sample_frequencies(X.shape[1], frequency_count, rng), compute_origin(X))

    @property
    def feature_count(self) -> int:
        return 2 * self.frequencies.shape[1]

    def should_compile(self, row_count: int) -> bool:
        return should_compile(4 * row_count * self.feature_count)  # NumPy's cos is slower than exp

    def transform_block(self, X: Array, compiled: bool = False, dtype: type = np.float64) -> Array:
        phases = self._center_inputs(X) @ self.frequencies
        return compute_cos_sin(phases, self._scale, compiled, dtype)

    @property
    def is_fused(self) -> bool:
        return True

    def transform_on_device(self, X: Array, backend: Backend) -> DeviceArray:
        return backend.compute_cos_sin(self._center_inputs(X), self.frequencies, self._scale)

    @property
    def _scale(self) -> float:
        return (self.feature_count / 2) ** -0.5

    def _center_inputs(self, X: Array) -> Array:
        return np.clip(X - self.origin, -MAX_MAGNITUDE, MAX_MAGNITUDE)
