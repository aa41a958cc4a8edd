"""Proposes periods from a periodogram, since the likelihood has a local maximum every cycle."""

import numpy as np
from numpy.polynomial.chebyshev import chebvander
lazy from scipy.optimize import minimize_scalar

from kexp.core.arrays import Array

TREND_DEGREES = (1, 5)
PEAK_COUNT = 3
HARMONIC_COUNT = 4  # a high peak may be a harmonic of the period
BINS_PER_CYCLE, OVERSAMPLING = 8, 16
MAX_CYCLES = 2**13
REFINEMENT_ROWS, REFINEMENT_RADIUS = 400, 0.3  # the radius is in cycles


def propose_periods(x: Array, targets: Array) -> list[float]:
    """Return candidate periods of `targets` along the input `x`, for rows in random order."""
    levels = np.unique(x)
    if len(levels) < 4:
        return []
    span = float(levels[-1] - levels[0])
    positions = (x - levels[0]) / span
    # The Nyquist limit: on a regular grid, each higher frequency is an alias of a lower one.
    max_cycles = min(0.5 * span / np.median(np.diff(levels)), MAX_CYCLES)
    cycles: list[float] = []
    rows = slice(REFINEMENT_ROWS)
    for degree in TREND_DEGREES:
        trend = chebvander(2 * positions - 1, degree)
        residuals = targets - trend @ np.linalg.lstsq(trend, targets)[0]
        peaks = _find_peaks(positions, residuals, max_cycles)
        divided = [peak / k for peak in peaks[:1] for k in range(2, HARMONIC_COUNT + 1)]
        for count in filter(lambda count: count >= 0.5, [*peaks, *divided]):
            count = _refine_frequency(positions[rows], trend[rows], residuals[rows], count)
            if all(abs(count - other) > 0.02 for other in cycles):
                cycles.append(count)
    return [span / count for count in cycles]


def _refine_frequency(positions: Array, trend: Array, targets: Array, cycles: float) -> float:
    """Fit the trend and the harmonics together, since over few cycles they bias each peak."""

    def compute_error(count: float) -> float:
        angles = 2 * np.pi * count * positions[:, None] * np.arange(1, HARMONIC_COUNT + 1)
        design = np.hstack([trend, np.cos(angles), np.sin(angles)])
        return float(np.sum((targets - design @ np.linalg.lstsq(design, targets)[0]) ** 2))

    bounds = (cycles - REFINEMENT_RADIUS, cycles + REFINEMENT_RADIUS)
    return float(minimize_scalar(compute_error, bounds=bounds, options={"xatol": 1e-3}).x)


def _find_peaks(positions: Array, residuals: Array, max_cycles: float) -> list[float]:
    """Return the highest peaks' frequencies, in cycles per unit of `positions`."""
    bin_count = 2 ** int(np.ceil(np.log2(BINS_PER_CYCLE * max_cycles)))
    bins = np.rint(positions * bin_count).astype(int)
    power = np.zeros(int(max_cycles * OVERSAMPLING) + 2)
    for column in residuals.T:
        spectrum = np.fft.rfft(np.bincount(bins, column), bin_count * OVERSAMPLING)
        power += np.abs(spectrum[: len(power)]) ** 2
    indices = 1 + np.flatnonzero((power[1:-1] > power[:-2]) & (power[1:-1] >= power[2:]))
    return (indices[np.argsort(-power[indices])[:PEAK_COUNT]] / OVERSAMPLING).tolist()
