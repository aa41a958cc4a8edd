"""The loops of the classical CMAC."""

import numpy as np
from numba import types

from kexp.core.arrays import Array
from kexp.filters.compiled.signatures import BOOLEAN, FLOAT, INDICES, MASK, MATRIX, compile_loop

KEYS = types.uint64[::1]
HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ divided by the golden ratio


@compile_loop(KEYS, KEYS, MASK, INDICES, BOOLEAN)
def find_slots(keys: Array, table: Array, is_occupied: Array, slots: Array, insert: bool) -> int:
    """Probe linearly in a table whose size is a power of two. Return the number of insertions.

    Without `insert`, an absent key gets an empty slot, whose weights are zero.
    """
    mask, inserted_count = len(table) - 1, 0
    for i in range(len(keys)):
        slot = np.int64((keys[i] * HASH_MULTIPLIER) >> np.uint64(24)) & mask
        while is_occupied[slot] and table[slot] != keys[i]:
            slot = (slot + 1) & mask
        slots[i] = slot
        if insert and not is_occupied[slot]:
            table[slot], is_occupied[slot], inserted_count = keys[i], True, inserted_count + 1
    return inserted_count


@compile_loop(types.int64[:, ::1], MATRIX, FLOAT, FLOAT, MATRIX)
def run_cmac(slots: Array, errors: Array, step: float, smoothing: float, weights: Array) -> None:
    """`errors` holds the targets on entry."""
    m = slots.shape[1]
    for i in range(len(slots)):
        for t in range(errors.shape[1]):
            target = errors[i, t]
            for slot in slots[i]:
                errors[i, t] -= weights[slot, t]
            increment = step * (errors[i, t] + smoothing * target) / m
            for slot in slots[i]:
                weights[slot, t] += increment - step * smoothing * weights[slot, t]
