"""Equispaced Fourier features of the Gaussian kernel, in up to three inputs.

The trapezoid rule over the kernel's spectrum gives features that reproduce it to rounding error
(Greengard, Rachh and Barnett's EFGP). Their products are trigonometric polynomials, so one
nonuniform FFT transfers any number of rows to a small grid without changing the problem.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kexp.backends import nufft
from kexp.backends.linalg import apply_kronecker
from kexp.core.arrays import Array
from kexp.core.parallel import limit_to_one_thread, make_slices, map_items
from kexp.core.progress import report_progress

MAX_HARMONICS = 2000  # per axis
MAX_DIRECT_ROWS = 2000  # more rows are evaluated faster by a nonuniform FFT


@dataclass(frozen=True)
class FourierGrid:
    """Products over the axes of [1, cos kθ, sin kθ], with θ = 2π(x − center)/(sigma·period)."""

    center: Array
    sigma: Array
    period: Array  # in bandwidths: the training range, plus `radius` on each side
    radius: float  # in bandwidths: the kernel and its spectrum are negligible beyond it

    @classmethod
    def from_range(
        cls, low: Array, high: Array, sigma: Array, max_error: float = 0.0
    ) -> FourierGrid:
        """For training rows between `low` and `high`, with kernel values within `max_error`."""
        radius = float(np.sqrt(-2 * np.log(np.clip(max_error, 1e-16, 1e-6))))
        return cls((low + high) / 2, sigma, (high - low) / sigma + 2 * radius, radius)

    @cached_property
    def harmonic_counts(self) -> list[int]:
        return [int(min(self.radius * period / (2 * np.pi), 1e9)) + 1 for period in self.period]

    @property
    def shape(self) -> tuple[int, ...]:
        """The grid resolves the product of any two features."""
        return tuple(4 * count + 1 for count in self.harmonic_counts)

    @property
    def point_count(self) -> float:
        return float(np.prod(self.shape, dtype=float))

    def estimate_bytes(self, target_count: int) -> float:
        """Return the memory that a fit needs, or infinity above `MAX_HARMONICS`."""
        if max(self.harmonic_counts) > MAX_HARMONICS:
            return np.inf
        return self.point_count * (20 * 2 ** len(self.shape) + 50 * (1 + target_count))

    def compute_axis_factors(self) -> list[Array]:
        """Return each axis's features at its grid points. φ is their Kronecker product."""
        return [
            self._compute_axis_features(axis, 2 * np.pi * np.arange(side) / side)
            for axis, side in enumerate(self.shape)
        ]

    def spread_rows(self, X: Array, values: Array) -> Array:
        """Transfer the rows' `values` to the grid. The result is additive over chunks of rows."""
        sums = np.zeros((*self.shape, values.shape[1]))
        for chunk in make_slices(len(X), nufft.CHUNK_ROWS):
            report_progress(f"Fourier sums, row {chunk.start:,} of {len(X):,}")
            sums += nufft.spread_to_grid(self._compute_angles(X[chunk]), values[chunk], self.shape)
        return sums

    def evaluate(self, X: Array, weights: Array) -> Array:
        out = np.zeros((len(X), weights.shape[1]))
        by_nufft = nufft.is_available(X.shape[1]) and len(X) > MAX_DIRECT_ROWS
        evaluate_series = self._evaluate_by_nufft if by_nufft else self._evaluate_directly
        for chunk in make_slices(len(X), nufft.CHUNK_ROWS):
            angles = self._compute_angles(X[chunk])
            # Outside the period the true function is zero, whereas the series repeats.
            inside = np.flatnonzero((np.abs(angles) <= np.pi).all(axis=1))
            if len(inside):
                out[chunk][inside] = evaluate_series(angles[inside], weights)
        return out

    def _compute_angles(self, X: Array) -> Array:
        scale = 2 * np.pi / (self.sigma * self.period)
        return np.array([(x - c) * s for x, c, s in zip(X.T, self.center, scale, strict=True)]).T

    def _compute_amplitudes(self, axis: int) -> Array:
        step = 2 * np.pi / self.period[axis]
        orders = np.arange(self.harmonic_counts[axis] + 1)
        mass = step / np.sqrt(2 * np.pi) * np.exp(-0.5 * (step * orders) ** 2)
        return np.sqrt(mass * np.where(orders > 0, 2, 1))

    def _compute_axis_features(self, axis: int, angles: Array) -> Array:
        amplitudes = self._compute_amplitudes(axis)
        phases = np.outer(angles, np.arange(len(amplitudes)))
        return np.hstack([amplitudes * np.cos(phases), (amplitudes * np.sin(phases))[:, 1:]])

    def _evaluate_directly(self, angles: Array, weights: Array) -> Array:
        out = np.empty((len(angles), weights.shape[1]))

        def fill_block(rows: slice) -> None:
            axes = [self._compute_axis_features(j, theta) for j, theta in enumerate(angles[rows].T)]
            values = axes[0] @ weights.reshape(axes[0].shape[1], -1)
            for features in axes[1:]:
                values = (features[:, None] @ values.reshape(*features.shape, -1))[:, 0]
            out[rows] = values

        map_items(fill_block, make_slices(len(angles), 256))
        return out

    def _evaluate_by_nufft(self, angles: Array, weights: Array) -> Array:
        conversions = []  # per axis, from cosine and sine weights to complex modes
        for axis, count in enumerate(self.harmonic_counts):
            orders, halves = np.arange(count + 1), self._compute_amplitudes(axis) / 2
            matrix = np.zeros((2 * count + 1,) * 2, complex)
            for sign in (1, -1):
                matrix[count + sign * orders, orders] += halves
                matrix[count + sign * orders[1:], count + orders[1:]] = -1j * sign * halves[1:]
            conversions.append(matrix)
        shape = [len(matrix) for matrix in conversions]
        with limit_to_one_thread():
            modes = apply_kronecker(conversions, weights.T)
        return np.column_stack([nufft.evaluate_modes(angles, row.reshape(shape)) for row in modes])
