"""The array type and floating-point constants."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
type LinearOperator = Callable[[Array], Array]

EPS = float(np.finfo(np.float64).eps)
FLOAT32_EPS = float(np.finfo(np.float32).eps)


def compute_row_dots(A: Array, B: Array) -> Array:
    """Return the dot product of each row of A with the same row of B."""
    return np.einsum("ij,ij->i", A, B)
