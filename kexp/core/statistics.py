"""Column statistics of tall arrays."""

import math

import numpy as np
lazy from scipy.spatial.distance import cdist

from kexp.core.arrays import Array
from kexp.core.parallel import get_thread_count, make_slices, map_items

MAX_RESHAPED_WIDTH = 8192
MIN_PARALLEL_SIZE = 2**18  # a pass over fewer values is no faster on several threads


def _split_for_threads(X: Array) -> list[Array]:
    part_count = min(get_thread_count(), X.size // MIN_PARALLEL_SIZE, len(X))
    return np.array_split(X, part_count) if part_count > 1 else [X]


def is_finite(X: Array) -> bool:
    """Return whether all values are finite. Also False if their sum overflows."""
    sums = map_items(lambda part: float(np.einsum(part, range(X.ndim), [])), _split_for_threads(X))
    return math.isfinite(sum(sums))


def compute_column_range(X: Array) -> tuple[Array, Array]:
    extremes = np.vstack(map_items(_compute_extremes, _split_for_threads(X)))
    return extremes.min(axis=0), extremes.max(axis=0)


def _compute_extremes(X: Array) -> Array:
    """Return the column minima and maxima as two rows."""
    row_count, width = X.shape
    group_size = min(MAX_RESHAPED_WIDTH // width, math.isqrt(64 * row_count // width))
    if group_size < 2 or row_count < 4 * group_size or not X.flags.c_contiguous:
        return np.array([X.min(axis=0), X.max(axis=0)])
    # NumPy reduces long rows many times faster than short ones, so rows are concatenated.
    wide = X[: row_count - row_count % group_size].reshape(-1, group_size * width)
    candidates = np.concatenate([wide.min(axis=0), wide.max(axis=0), X[-group_size:].ravel()])
    columns = candidates.reshape(-1, width).T.copy()
    return np.array([columns.min(axis=1), columns.max(axis=1)])


def compute_column_mean(X: Array, weights: Array | None = None) -> Array:
    """Return the mean: exact for a constant column, and accurate for one with a large offset."""

    def sum_block(rows: slice) -> Array:
        shifted = X[rows] - X[0]
        return np.einsum("ij->j", shifted if weights is None else shifted * weights[rows, None])

    sums = map_items(sum_block, make_slices(len(X), 2**16), X.size > MIN_PARALLEL_SIZE)
    return X[0] + sum(sums) / (len(X) if weights is None else weights.sum())


def round_to_power_of_two(magnitude: Array) -> Array:
    """Round down to a power of two. Dividing by it is exact, and prevents overflow in squares."""
    return np.ldexp(0.5, np.frexp(magnitude)[1])


def compute_column_rms(X: Array) -> Array:
    scales = round_to_power_of_two(np.abs(X).max(axis=0))
    scaled = X / scales
    return scales * np.sqrt(np.einsum("ij,ij->j", scaled, scaled) / len(X))


def subsample_rows(X: Array, max_rows: int = 4096) -> Array:
    """Return evenly spaced rows, for approximate statistics."""
    return X[:: -(-len(X) // max_rows)]


def compute_origin(X: Array) -> Array:
    """Return a subsample's column medians. Centering on them prevents cancellation errors."""
    sample = np.sort(subsample_rows(X, 256), axis=0)
    return sample[len(sample) // 2].copy()


def compute_neighbor_distance(X: Array) -> float:
    """Return the median distance from a row to its nearest distinct row."""
    distances = cdist(X, X)
    distances[distances == 0] = np.inf
    return float(min(np.median(distances.min(axis=1)), 1e300))
