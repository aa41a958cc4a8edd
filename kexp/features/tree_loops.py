"""The compiled traversal of regression trees."""

import numba
import numpy as np

from kexp.core.arrays import Array
from kexp.core.numba_cache import is_cacheable


# The arrays may come from a file, so indices are checked, and a child must follow its parent.
@numba.njit(
    "f8[::1](f8[:, ::1], i4[::1], i4[::1], i4[:, ::1], f8[::1])",
    cache=is_cacheable(lambda: None),
    nogil=True,
    boundscheck=True,
)
def sum_trees(X: Array, roots: Array, features: Array, children: Array, values: Array) -> Array:
    sums = np.zeros(len(X))
    for root in roots:
        for i in range(len(X)):
            node = root
            while children[node, 0] > node and children[node, 1] > node:
                node = children[node, int(X[i, features[node]] > values[node])]
            sums[i] += values[node]
    return sums
