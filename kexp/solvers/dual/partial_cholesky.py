"""A partial Cholesky factor of a kernel matrix, extended by random pivots (Chen et al. 2022)."""

import numpy as np
from scipy.linalg import lapack
from scipy.special import gammainc

from kexp.backends.base import Backend
from kexp.backends.elementwise import exp_inplace
from kexp.backends.fused import select_profile
from kexp.core.arrays import EPS, FLOAT32_EPS, Array, LinearOperator, compute_row_dots
from kexp.core.parallel import limit_to_one_thread
from kexp.core.progress import report_progress
from kexp.core.statistics import compute_column_mean
from kexp.core.training_set import TrainingSet
from kexp.kernels.base import Kernel

# A pivot below this fraction of its block's largest is deferred to a later block: dividing by
# it would amplify the rounding error in rows whose residual is still large.
MIN_RELATIVE_PIVOT = 1e-3
# The Taylor series must leave at most this fraction of the residual of a quarter as many pivots.
MAX_TAYLOR_RESIDUAL = 0.5
ERROR_SAMPLE_ROWS = 256
MIN_THREADED_RANK = 2000  # BLAS's threads busy-wait after a call, for longer than a smaller one


class PartialCholesky:
    """F with FᵀF ⪯ K, which has one row per pivot or Taylor term."""

    def __init__(self, kernel: Kernel, data: TrainingSet, max_rank: int, backend: Backend) -> None:
        self.kernel, self.data, self.backend = kernel, data, backend
        self.points = kernel.embed_inputs(data.X)
        self.residual_diagonal = kernel.compute_embedded_diagonal(self.points)  # of K − FᵀF
        self.max_diagonal = float(self.residual_diagonal.max())
        self.max_rank = max_rank
        self.next_eigenvalue = np.inf  # approximately the largest of K − FᵀF
        self.is_large = backend.is_large_problem(kernel, data.X)
        # The profile, if the CPU's products use the fused loops.
        is_compiled = self.is_large and not backend.is_gpu
        self.fused_profile = select_profile(kernel, self.points) if is_compiled else None
        self.matrix = backend.create_low_rank_matrix(kernel, self.points, self.is_large, max_rank)
        self._rounding = 8 * EPS * self.residual_diagonal
        self._rng = np.random.default_rng(0)
        self._can_use_taylor = kernel.has_gaussian_profile

    @property
    def rank(self) -> int:
        return self.matrix.rank

    @property
    def is_exact(self) -> bool:
        return not self.residual_diagonal.any()

    @property
    def can_grow(self) -> bool:
        return not self.is_exact and self.rank < self.max_rank

    @property
    def is_float32(self) -> bool:
        return self.matrix.is_float32

    def convert_to_float32(self) -> None:
        """Continue in float32, which is twice as fast and suffices for a preconditioner."""
        if not self.is_float32:
            self.matrix.convert_to_float32()
            if self.is_float32:  # a GPU's factor stays in float64
                self._rounding *= FLOAT32_EPS / EPS

    def try_taylor_series(self) -> None:
        """Restart from the Gaussian's Taylor series, if its residual is far below the pivots'.

        In many inputs the leading eigenvectors are polynomials, which pivots approximate poorly.
        """
        input_count = self.data.X.shape[1]
        term_count = (input_count + 1) * (input_count + 2) // 2
        max_terms = min(4 * self.rank, self.max_rank - 1)
        if not (self._can_use_taylor and self.rank < term_count <= max_terms):
            return
        self._can_use_taylor = False
        Z = self.points[:, :input_count] - compute_column_mean(self.points[:, :input_count])
        squared_norms = compute_row_dots(Z, Z)
        remainder = gammainc(3, squared_norms)  # the fraction of exp(‖z‖²) above degree 2
        if remainder.mean() > MAX_TAYLOR_RESIDUAL * self.residual_diagonal.mean():
            return
        powers = np.vstack([np.ones(len(Z)), Z.T])
        envelope = exp_inplace(-squared_norms / 2, compiled=False)
        for index, (i, j) in enumerate(zip(*np.triu_indices(input_count + 1), strict=True)):
            coefficient = 0.5**0.5 if i == j > 0 else 1.0
            self.matrix.set_row(index, coefficient * envelope * powers[i] * powers[j])
        self.matrix.rank = term_count
        self.residual_diagonal = np.where(remainder < self._rounding, 0, remainder)
        if not self.is_exact:
            self.add_pivots()  # updates `next_eigenvalue`

    def add_pivots(self) -> None:
        """Add one block of pivots, sampled in proportion to the residual diagonal."""
        report_progress(f"low-rank factor, rank {self.rank:,}")
        max_block = self.backend.max_pivot_block
        block_size = min(max(max_block // 6, self.rank // 3), max_block, self.max_rank - self.rank)
        probabilities = self.residual_diagonal / self.residual_diagonal.sum()
        sample = np.unique(self._rng.choice(len(probabilities), block_size, p=probabilities))
        columns, points = self.matrix.get_columns(sample), self.points
        with limit_to_one_thread():
            block = self.backend.compute_kernel_tile(self.kernel, points[sample], points[sample])
            block -= self.backend.copy_to_host(columns.T @ columns)
            max_pivot = block.diagonal().max()
            min_pivot = max(MIN_RELATIVE_PIVOT * max_pivot, self._rounding[sample].max())
            factor, order, count, _ = lapack.dpstrf(block, lower=True, tol=min_pivot)
            if count == 0 or max_pivot <= min_pivot:
                self.residual_diagonal[sample] = 0
                return
            selected = order[:count] - 1
            inverse_factor = np.tril(lapack.dtrtri(factor[:count, :count], lower=True)[0])
        captured_trace = self.matrix.append_pivots(
            sample[selected], columns[:, selected], inverse_factor, self.residual_diagonal
        )
        self.residual_diagonal[sample[selected]] = 0
        self.residual_diagonal[self.residual_diagonal < self._rounding] = 0
        self.next_eigenvalue = captured_trace / count

    def estimate_eigenvalue(self, rank: float) -> float:
        """Extrapolate `next_eigenvalue` to `rank`, assuming that the residual decays steadily."""
        if self.is_exact:
            return 0.0
        decay_rate = self.next_eigenvalue / self.residual_diagonal.sum()
        return float(self.next_eigenvalue * np.exp(-decay_rate * (rank - self.rank)))

    def multiply_vectors(self, vectors: Array) -> Array:
        """Return vectors @ R·FᵀF·Rᵀ."""
        return self._expand_coordinates(self._project_vectors(vectors))

    def build_inverse(self, shifts: Array) -> LinearOperator:
        """Return vectors ↦ vectors @ (R·FᵀF·Rᵀ + diag(shifts))⁻¹, by the Woodbury identity."""
        if self.rank == 0:
            return lambda vectors: vectors / shifts
        scales = shifts.max() / shifts
        gram = self.matrix.compute_gram(self.data, scales)
        with limit_to_one_thread(self.rank < MIN_THREADED_RANK):
            factor = self.backend.factor_cholesky(gram, shifts.max())[0]

        def apply_inverse(vectors: Array) -> Array:
            projected = self._project_vectors(vectors * scales)
            coordinates = self.backend.solve_cholesky(factor, projected.T).T
            return (vectors - self._expand_coordinates(coordinates)) / shifts

        return apply_inverse

    def estimate_truncation_error(self, vectors: Array) -> float:
        """Estimate the largest ‖vector @ R(K − FᵀF)Rᵀ‖, by importance sampling of the rows."""
        probabilities = self.residual_diagonal + self.residual_diagonal.mean() + self._rounding
        probabilities /= probabilities.sum()
        sample = self._rng.choice(len(probabilities), ERROR_SAMPLE_ROWS, p=probabilities)
        weights = self.data.apply_root_transpose(vectors.T)
        errors = self.backend.multiply_kernel(
            self.kernel, self.points[sample], self.points, weights, self.is_large
        )
        columns = self.backend.copy_to_host(self.matrix.get_columns(sample))
        with limit_to_one_thread():
            errors -= columns.T @ self._project_vectors(vectors).T
        root = self.data.weight_root
        gains = 1.0 if root is None else abs(root).sum(axis=0)[sample, None]
        squared_norms = ((gains * errors) ** 2 / probabilities[sample, None]).mean(axis=0)
        return float(np.sqrt(squared_norms.max()))

    def _project_vectors(self, vectors: Array) -> Array:
        """Return vectors @ R·Fᵀ."""
        return self.matrix.project_vectors(self.data.apply_root_transpose(vectors.T).T)

    def _expand_coordinates(self, coordinates: Array) -> Array:
        """Return coordinates @ F·Rᵀ."""
        expanded = self.matrix.expand_coordinates(coordinates)
        return np.ascontiguousarray(self.data.apply_root(expanded.T).T)
