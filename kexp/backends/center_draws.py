"""The random numbers of k-means++, which every implementation shares to select the same centers."""

import numpy as np

from kexp.core.arrays import Array


def draw_sampling_numbers(point_count: int, count: int, seed: int) -> tuple[int, Array]:
    """Return the first index and a uniform draw per later one, as `kmeans_plusplus` draws them."""
    state = np.random.RandomState(seed)
    first_index = state.choice(point_count, p=np.full(point_count, 1 / point_count))
    return int(first_index), state.uniform(size=count - 1)
