"""The normal equations of low-frequency Fourier features, from a quadrature of the rows.

Products of such features are smooth over the inputs' range, so a small grid of weighted nodes can
replace the rows.
"""

import math

import numpy as np

from kexp.backends import chebyshev
from kexp.backends.base import CPU_RATES
from kexp.core.arrays import Array
from kexp.core.training_set import TrainingSet
from kexp.features.random_fourier import RandomFourierFeatures
from kexp.solvers.primal.separable import SeparableExpansion
from kexp.solvers.primal.tiled_grid import TiledGrid

MAX_PHASE = 100.0  # of a feature, from the center of the range to its end
MAX_STORED_VALUES = 2e7


def estimate_quadrature_seconds(
    feature_map: RandomFourierFeatures, data: TrainingSet, low: Array, high: Array
) -> float:
    """Return infinity if the frequencies are too high for inputs from `low` to `high`."""
    phases = (np.abs(feature_map.frequencies).max(axis=1) * (high - low) / 2).tolist()
    if not all(phase <= MAX_PHASE for phase in phases):
        return np.inf
    grid, M = TiledGrid(phases, len(data)), feature_map.feature_count // 2
    shapes = [grid.tile_shape, *[grid.target_shape] * data.targets.shape[1]]
    counts = [chebyshev.count_nodes(phase) for phase in phases]
    rank = 0.65 * math.prod(counts) * 0.75 ** len(counts)  # about the count of significant terms
    node_count = math.prod(grid.tile_counts) * math.prod(grid.tile_shape)
    stored_values = 3 * node_count * len(shapes) + 2 * rank**2
    if stored_values > MAX_STORED_VALUES:
        return np.inf
    row_entries = sum(grid.tile_shape) + sum(math.prod(shape[:-1]) for shape in shapes)
    flops = 2 * len(data) * sum(map(math.prod, shapes)) + 2 * rank * M * (rank + M)
    entries = len(data) * (20 + row_entries / 2) + 3 * stored_values
    entries += 15 * M**2 + 50 * M * sum(counts)
    return 2e-3 + 1.25 * flops / CPU_RATES.flops + entries * CPU_RATES.entry_seconds


def sum_by_quadrature(
    feature_map: RandomFourierFeatures, data: TrainingSet, low: Array, high: Array
) -> tuple[Array, Array, Array]:
    """Return the `gram`, `rhs` and `totals` of `NormalEquations`, for inputs in [low, high]."""
    U, M = feature_map.frequencies, feature_map.feature_count // 2
    center = low / 2 + high / 2
    radii = np.maximum(high - center, center - low)  # the center may be rounded
    offset, scaled_frequencies = center - feature_map.origin, U * radii[:, None]
    grid = TiledGrid(np.abs(scaled_frequencies).max(axis=1).tolist(), len(data))
    weights = grid.compute_weights(data, center, radii)
    factors = np.exp(1j * (offset @ U)) / M**0.5
    expansion = SeparableExpansion(scaled_frequencies, grid.nodes, factors)
    return expansion.sum_products(weights[0]), expansion.sum_features(weights), weights.sum(axis=1)
