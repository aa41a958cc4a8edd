"""The normal equations of random Fourier features, by nonuniform Fourier transforms."""

import math

import numpy as np

from kexp.backends import nufft
from kexp.core.arrays import Array
from kexp.core.parallel import make_slices
from kexp.core.problem import RidgeProblem
from kexp.core.progress import report_progress
from kexp.core.statistics import compute_column_range, subsample_rows
from kexp.core.training_set import TrainingSet
from kexp.features.random_fourier import RandomFourierFeatures
from kexp.solvers.primal.cholesky import NormalEquationsSolver
from kexp.solvers.primal.gram import NormalEquations
from kexp.solvers.primal.quadrature import estimate_quadrature_seconds, sum_by_quadrature
from kexp.solvers.selection import register_solver

MAX_GRID_POINTS = 3e7


@register_solver("nufft", RandomFourierFeatures)
class NufftEquationsSolver(NormalEquationsSolver[RandomFourierFeatures]):
    label = "nufft"
    fallback = NormalEquationsSolver
    requirements = (
        "at most 3 inputs, frequencies of moderate size, a cost other than consecutive, and for "
        "all but low frequencies the finufft package"
    )

    def is_applicable(self, problem: RidgeProblem[RandomFourierFeatures]) -> bool:
        return self.estimate_cost(problem) < np.inf

    def estimate_cost(self, problem: RidgeProblem[RandomFourierFeatures]) -> float:
        return estimate_nufft_seconds(problem.function_space, problem.data)

    def compute_equations(self, problem: RidgeProblem[RandomFourierFeatures]) -> NormalEquations:
        return compute_nufft_equations(problem.function_space, problem.data)


def estimate_nufft_seconds(feature_map: RandomFourierFeatures, data: TrainingSet) -> float:
    """Return infinity where no transform is applicable."""
    if data.coupling is not None or data.X.shape[1] > nufft.MAX_INPUTS:
        return np.inf
    low, high = compute_column_range(data.X)
    return min(
        estimate_quadrature_seconds(feature_map, data, low, high),
        _estimate_finufft_seconds(feature_map, data, high - low),
    )


def compute_nufft_equations(
    feature_map: RandomFourierFeatures, data: TrainingSet
) -> NormalEquations:
    """Sum the rows by quadrature or by FINUFFT, whichever is estimated to be faster."""
    low, high = compute_column_range(data.X)
    finufft_seconds = _estimate_finufft_seconds(feature_map, data, high - low)
    if estimate_quadrature_seconds(feature_map, data, low, high) < finufft_seconds:
        gram, rhs, totals = sum_by_quadrature(feature_map, data, low, high)
    else:
        gram, rhs, totals = _sum_by_finufft(feature_map, data)
    # The rounding error of a phase uᵀx is proportional to its magnitude.
    distances = np.abs(subsample_rows(data.X) - feature_map.origin).mean(axis=0)
    phase_scale = 1 + float(np.abs(feature_map.frequencies).mean(axis=1) @ distances)
    size = feature_map.feature_count
    scales = np.full(size, (totals[0] / size) ** 0.5)
    return NormalEquations(gram, rhs, totals, nufft.RELATIVE_ERROR * size / 2 * phase_scale, scales)


def _estimate_finufft_seconds(
    feature_map: RandomFourierFeatures, data: TrainingSet, spans: Array
) -> float:
    if not nufft.is_available(input_count := len(spans)):
        return np.inf
    sides = 4 * spans * np.abs(feature_map.frequencies).max(axis=1) / np.pi + 16
    if (grid_points := math.prod((2 * sides).tolist())) > MAX_GRID_POINTS:
        return np.inf
    point_count = (1 + data.targets.shape[1]) * len(data) + 2 * (feature_map.feature_count / 2) ** 2
    point_seconds = point_count * nufft.POINT_SECONDS[input_count]
    return float(5e-3 + point_seconds + grid_points * nufft.GRID_SECONDS)


def _sum_by_finufft(
    feature_map: RandomFourierFeatures, data: TrainingSet
) -> tuple[Array, Array, Array]:
    """A product of two features is a sinusoid at the sum or difference of their frequencies."""
    U, M = feature_map.frequencies.T, feature_map.feature_count // 2
    upper = np.triu(np.ones((M, M), bool))
    frequencies = np.array(
        [
            np.concatenate([np.add.outer(u, u)[upper], np.subtract.outer(u, u)[upper], u])
            for u in U.T
        ]
    ).T
    pair_count, target_count = M * (M + 1) // 2, data.targets.shape[1]
    sums, totals = np.zeros(len(frequencies), complex), np.zeros(1 + target_count)
    complex_rhs = np.zeros((M, 1 + target_count), complex)
    for rows in make_slices(len(data), nufft.CHUNK_ROWS // 2):
        report_progress(f"Fourier sums, row {rows.start:,} of {len(data):,}")
        chunk = data[rows]
        points = chunk.X - feature_map.origin
        strengths = chunk.apply_root_transpose(chunk.build_rhs())
        sums += nufft.sum_exponentials(points, strengths[:, 0], frequencies)
        for k in range(1, 1 + target_count):
            complex_rhs[:, k] += nufft.sum_exponentials(points, strengths[:, k], U)
        totals += np.einsum("ij->j", strengths)
    complex_rhs[:, 0] = sums[2 * pair_count :]
    sums /= 2 * M
    plus, minus = sums[:pair_count], sums[pair_count : 2 * pair_count]
    gram = np.empty((2 * M, 2 * M))
    cos_cos, sin_sin, cos_sin = gram[:M, :M], gram[M:, M:], gram[:M, M:]
    cos_cos[upper] = cos_cos.T[upper] = minus.real + plus.real
    sin_sin[upper] = sin_sin.T[upper] = minus.real - plus.real
    cos_sin[upper], cos_sin.T[upper] = plus.imag - minus.imag, plus.imag + minus.imag
    gram[M:, :M] = cos_sin.T
    return gram, np.vstack([complex_rhs.real, complex_rhs.imag]) / M**0.5, totals
