"""The `FeatureMap` protocol."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial

import numpy as np

from kexp.backends.base import Backend, DeviceArray
from kexp.backends.devices import run_prediction
from kexp.backends.elementwise import should_compile
from kexp.backends.tiles import TILE_SIZE
from kexp.core.arrays import Array
from kexp.core.function import FittedFunction
from kexp.core.parallel import make_slices, map_items

BLOCK_VALUES = TILE_SIZE * TILE_SIZE  # a block of this many values stays in the CPU cache


class FeatureMap(ABC):
    """Explicit features φ(x). A subclass defines `feature_count` and `transform_block`.

    Instances are immutable, so a map that depends on the data has a constructor that takes X.
    """

    @property
    @abstractmethod
    def feature_count(self) -> int: ...

    @abstractmethod
    def transform_block(self, X: Array, compiled: bool = False) -> Array:
        """Return φ(X) for one block of rows, on the calling thread."""

    def transform(self, X: Array) -> Array:
        """Return φ(X), computed in parallel blocks."""
        return self._map_blocks(X, self.feature_count, self.transform_block)

    @property
    def is_fused(self) -> bool:
        """Whether a back end computes the features in its own loops."""
        return False

    def transform_on_device(self, X: Array, backend: Backend) -> DeviceArray:
        """Return φ(X) for one block of rows, as an array of `backend`."""
        return backend.copy_to_device(self.transform(X))

    def evaluate(self, X: Array, weights: Array) -> Array:
        """Return φ(X) @ weights, in bounded memory."""

        def evaluate_rows(backend: Backend) -> Array:
            if backend.is_gpu:
                return self._evaluate_on_device(X, weights, backend)
            return self._evaluate_on_host(X, weights)

        return run_prediction(evaluate_rows, self.is_fused * len(X) * self.feature_count)

    def build_function(self, weights: Array, offset: Array, label: str) -> FittedFunction:
        """Return the function with these feature weights, in the form that predicts fastest."""
        return FittedFunction(self, weights, offset, label)

    def should_compile(self, row_count: int) -> bool:
        return should_compile(row_count * self.feature_count)

    def estimate_input_rounding(self, norms: Array, total_weight: float) -> float:
        """Return the largest fraction of a feature's norm that may be the inputs' rounding."""
        return 0.0

    @property
    def block_rows(self) -> int:
        return max(16, BLOCK_VALUES // self.feature_count)

    def _map_blocks(self, X: Array, column_count: int, compute: Callable[..., Array]) -> Array:
        out, compiled = np.empty((len(X), column_count)), self.should_compile(len(X))

        def fill_block(rows: slice) -> None:
            out[rows] = compute(X[rows], compiled=compiled)

        map_items(fill_block, make_slices(len(X), self.block_rows))
        return out

    def _evaluate_on_host(self, X: Array, weights: Array) -> Array:
        return self._map_blocks(X, weights.shape[1], partial(self._evaluate_block, weights=weights))

    def _evaluate_block(self, X: Array, weights: Array, compiled: bool) -> Array:
        return self.transform_block(X, compiled) @ weights

    def _evaluate_on_device(self, X: Array, weights: Array, backend: Backend) -> Array:
        weights = backend.copy_to_device(weights)
        spans = make_slices(len(X), backend.get_block_rows(self.feature_count + X.shape[1]))
        products = (self.transform_on_device(X[rows], backend) @ weights for rows in spans)
        return np.vstack([backend.copy_to_host(product) for product in products])
