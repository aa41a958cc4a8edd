"""Sums of complex exponentials over nonuniform points, by FINUFFT."""

from functools import cache
from importlib.util import find_spec
from typing import Any

import numpy as np
lazy import finufft
lazy from scipy.fft import ifftn

from kexp.core.arrays import Array
from kexp.core.parallel import get_thread_count

MAX_INPUTS = 3
CHUNK_ROWS = 2**21  # points per transform, which bounds the memory
POINT_SECONDS = {1: 3e-8, 2: 1e-7, 3: 1e-6}  # by the number of inputs
GRID_SECONDS = 2.5e-8  # per point of the oversampled grid
# With FINUFFT's widest spreading kernel, the error of a sum relative to the total strength.
RELATIVE_ERROR = 5e-16


@cache
def _is_installed() -> bool:
    return find_spec("finufft") is not None


def is_available(input_count: int) -> bool:
    return input_count <= MAX_INPUTS and _is_installed()


def _run_transform(transform_type: int, points: Array, *arguments: Any, sign: int) -> Array:
    transform = getattr(finufft, f"nufft{points.shape[1]}d{transform_type}")
    return transform(
        *_split_axes(points),
        *arguments,
        isign=sign,
        eps=1e-15,
        upsampfac=2.0,
        allow_tol_too_small=1,
        showwarn=0,
        # Type 3 has small grids, on which sorting costs more than it saves.
        spread_sort=0 if transform_type == 3 else 2,
        # OpenMP's and BLAS's threads busy-wait against each other for longer than a small job.
        nthreads=get_thread_count() if max(len(points), np.size(arguments[-1])) > 50_000 else 1,
    )


def _split_axes(points: Array) -> list[Array]:
    return [np.ascontiguousarray(axis) for axis in points.T]


def spread_to_grid(angles: Array, values: Array, shape: tuple[int, ...]) -> Array:
    """Transfer each column of `values` from nonuniform points to a periodic grid of odd sides.

    This preserves the weighted sum of every trigonometric polynomial that the grid resolves.
    """
    grids = []
    for first in range(0, values.shape[1], 2):  # two real columns share one complex transform
        pair = np.zeros((len(values), 2))
        pair[:, : values.shape[1] - first] = values[:, first : first + 2]
        modes = _run_transform(1, angles, pair.view(complex)[:, 0], shape, sign=-1)
        grid = ifftn(np.fft.ifftshift(modes))
        grids += [grid.real, grid.imag]
    return np.stack(grids[: values.shape[1]], axis=-1)


def evaluate_modes(angles: Array, modes: Array) -> Array:
    """Return the real part of Σₖ modes[k]·exp(i·kᵀangle), with k centered on zero."""
    return _run_transform(2, angles, np.ascontiguousarray(modes), sign=1).real


def sum_exponentials(points: Array, strengths: Array, frequencies: Array) -> Array:
    """Return Σₙ strengths[n]·exp(i·uᵀpoints[n]) for each row u of `frequencies`."""
    return _run_transform(3, points, strengths.astype(complex), *_split_axes(frequencies), sign=1)
