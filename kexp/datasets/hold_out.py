"""The test rows of a random split, for a table in memory and for a file that is read in batches."""

import math
from collections.abc import Callable

import numpy as np

from kexp.core.hashing import hash_indices
from kexp.core.parallel import make_slices

# Up to this many rows, exactly `count_test_rows` of them are drawn, which takes memory per row.
MAX_DRAWN_ROWS = 1_000_000
HASH_BLOCK_ROWS = 2**15  # fits in the CPU cache

# Maps a range of row indices, as start and stop, to the mask of its test rows.
type TestSelector = Callable[[int, int], np.ndarray]


def count_test_rows(row_count: int, test_fraction: float) -> int:
    return math.ceil(round(row_count * test_fraction, 6))  # 100 * 0.07 is a little over 7


def draw_test_selector(
    row_count: int, test_fraction: float, rng: np.random.Generator, max_drawn_rows: int
) -> TestSelector:
    if row_count <= max_drawn_rows:
        test_count = count_test_rows(row_count, test_fraction)
        is_test = np.zeros(row_count, dtype=bool)
        is_test[rng.choice(row_count, test_count, replace=False)] = True
        return lambda start, stop: is_test[start:stop]
    key = int(rng.integers(2**63))

    def select_by_hash(start: int, stop: int) -> np.ndarray:
        mask = np.empty(stop - start, dtype=bool)
        for rows in make_slices(len(mask), HASH_BLOCK_ROWS):
            mask[rows] = hash_indices(start + rows.start, start + rows.stop, key) < test_fraction
        return mask

    return select_by_hash
