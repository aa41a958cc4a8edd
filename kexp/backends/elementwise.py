"""exp, cos and sin on blocks: by NumPy for small jobs, and by compiled loops for large ones."""

import numpy as np

from kexp.core.arrays import Array
lazy from kexp.backends import compiled as compiled_loops

# Below this many values, importing Numba takes far longer than it saves.
MIN_COMPILED_VALUES = 2e7
# Kernel values are clipped at 4e-44: products of smaller ones are subnormal, and very slow.
MIN_EXPONENT = -100.0
MIN_FLOAT32_VALUE = 1e-15  # the same limit for float32


def should_compile(value_count: float) -> bool:
    """Return whether a job uses the compiled loops, and if so import them."""
    if value_count >= MIN_COMPILED_VALUES:
        _ = compiled_loops  # resolves the lazy import before any worker thread needs it
    return value_count >= MIN_COMPILED_VALUES


def exp_inplace(exponents: Array, compiled: bool) -> Array:
    """Apply exp to a contiguous array of non-positive values."""
    if compiled:
        compiled_loops.exp_inplace(exponents.reshape(-1))
        return exponents
    return np.exp(np.maximum(exponents, MIN_EXPONENT, out=exponents), out=exponents)


def is_in_float32_range(kernel_diagonal: float) -> bool:
    """Return whether k(x, x) is far from both `MIN_FLOAT32_VALUE` and overflow."""
    return 1e-3 < kernel_diagonal < 1e6


def as_float32(kernel_values: Array) -> Array:
    return np.add(kernel_values, MIN_FLOAT32_VALUE, dtype=np.float32)


def compute_cos_sin(phases: Array, scale: float, compiled: bool, dtype: type) -> Array:
    """Return scale·[cos(phases), sin(phases)], concatenated along the columns."""
    height, width = phases.shape
    out: Array = np.empty((height, 2 * width), dtype)
    if compiled:
        compiled_loops.compute_cos_sin(phases, scale, out)
    else:
        np.cos(phases, out=out[:, :width])
        np.sin(phases, out=out[:, width:])
        out *= scale
    return out
