"""Pseudorandom numbers that depend only on a key and an index, whatever the batch size."""

import numpy as np


def hash_indices(start: int, stop: int, key: int) -> np.ndarray:
    """Return a uniform number in [0, 1) for each index: the outputs of SplitMix64 from `key`."""
    state = np.arange(start + 1, stop + 1, dtype=np.uint64)
    state *= np.uint64(0x9E3779B97F4A7C15)
    state += np.uint64(key)
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        state ^= state >> np.uint64(shift)
        state *= np.uint64(multiplier)
    state ^= state >> np.uint64(31)
    return (state >> np.uint64(11)).view(np.int64) * 2.0**-53
