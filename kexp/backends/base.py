"""The operations that kernel solvers run on a device.

Arrays with O(n·rank) or O(n²) entries are `DeviceArray`s: the back end creates and consumes them,
and solvers only index, transpose, add and multiply them. Vectors and small blocks cross as NumPy
arrays. A stack of vectors has one vector per row.
"""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any, Protocol

import numpy as np

from kexp.core.arrays import Array
from kexp.core.training_set import TrainingSet

type DeviceArray = Any


class RadialProfile(IntEnum):
    """The profiles that fused loops compute. A Matérn profile's value is its 2ν."""

    GAUSSIAN = 0
    MATERN_12 = 1
    MATERN_32 = 3
    MATERN_52 = 5


class TiledKernel(Protocol):
    """The part of `kexp.kernels.Kernel` that a back end calls."""

    def embed_inputs(self, X: Array) -> Array: ...
    def compute_tile(self, A: Array, B: Array, compiled: bool = False) -> Array: ...
    def compute_embedded_diagonal(self, A: Array) -> Array: ...
    def estimate_entry_work(self, input_count: int) -> float: ...


@dataclass(frozen=True)
class HardwareRates:
    """Approximate speeds. Solver selection compares estimates, so only their ratios matter."""

    flops: float
    entry_seconds: float  # one pass over one matrix entry
    kernel_entry_seconds: float  # computing one kernel value
    cached_byte_seconds: float  # reading one byte of a stored matrix
    float32_speedup: float = 2.0  # of a factorization

    def estimate_cholesky_seconds(self, order: float) -> float:
        """Of computing and factoring a kernel matrix in float64."""
        return order**3 / 3 / self.flops + 4 * order**2 * self.entry_seconds

    def estimate_mixed_seconds(self, order: float) -> float:
        """Of factoring a kernel matrix in float32, and refining in float64."""
        factor_seconds = order**3 / 3 / self.float32_speedup / self.flops
        return factor_seconds + 7.5 * order**2 * self.entry_seconds + 5e-3


CPU_RATES = HardwareRates(  # of a 2-core machine
    flops=8e10, entry_seconds=1e-9, kernel_entry_seconds=1.7e-9, cached_byte_seconds=0.04e-9
)


class KernelOperator(Protocol):
    """Products with a kernel matrix K that is never stored in full."""

    def multiply_cached(self, vectors: Array) -> Array:
        """Return vectors @ K, from cached tiles where they fit, in the operator's precision."""

    def multiply_float64(self, vectors: Array) -> Array:
        """Return vectors @ K, from tiles recomputed in float64."""


class CenterOperator(Protocol):
    """Products with K = k(training rows, centers), which is never stored."""

    def compute_squared_norms(self, weights: Array, offset: Array) -> Array:
        """Return the squared norm of each row of K @ weights + offset."""

    def sum_errors(self, weights: Array, offset: Array, target_scale: float) -> Array:
        """Return [K, 1]ᵀ·diag(row weights)·(target_scale·targets − offset − K @ weights)."""


class LowRankMatrix(Protocol):
    """A matrix F with a column per training row, to which rows are appended."""

    rank: int

    @property
    def is_float32(self) -> bool: ...

    def convert_to_float32(self) -> None: ...

    def get_columns(self, indices: Array) -> DeviceArray:
        """Return F[:, indices]."""

    def set_row(self, index: int, values: Array) -> None:
        """Overwrite one row. The caller updates `rank`."""

    def append_pivots(
        self, pivots: Array, columns: DeviceArray, inverse_factor: Array, residual_diagonal: Array
    ) -> float:
        """Append inverse_factor·(K[pivots] − columnsᵀ·F), where columns is F[:, pivots].

        Subtracts the new rows' squares from `residual_diagonal`, and returns their sum.
        """

    def project_vectors(self, vectors: Array) -> Array:
        """Return vectors @ Fᵀ, accumulated in float64."""

    def expand_coordinates(self, coordinates: Array) -> Array:
        """Return coordinates @ F, accumulated in float64."""

    def compute_gram(self, data: TrainingSet, scales: Array) -> DeviceArray:
        """Return F·Rᵀ·diag(scales)·R·Fᵀ."""


class Backend(Protocol):
    """`points` are rows that `kernel.embed_inputs` has transformed."""

    device: str  # the value of an estimator's `device_`
    is_gpu: bool
    rates: HardwareRates
    max_pivot_block: int  # the rows that a low-rank factor gains at a time

    def adapt_to_kernel(self, kernel: TiledKernel) -> Backend:
        """Return this back end, with time estimates that hold for `kernel`."""

    def get_max_rank(self, row_count: int) -> float:
        """Return the largest rank of a `LowRankMatrix`."""

    def get_block_rows(self, column_count: int, cpu_rows: int = 0) -> int:
        """Return the height of a temporary block. On the CPU, that is `cpu_rows`."""

    def copy_to_device(self, array: Array) -> DeviceArray:
        """The result may share the memory of `array`, as may that of `copy_to_host`."""

    def copy_to_host(self, array: DeviceArray) -> Array: ...

    def get_memory_budget(self) -> float:
        """Return the bytes of device memory that a solver may allocate."""

    def is_large_problem(self, kernel: TiledKernel, X: Array) -> bool:
        """Return whether an iterative solve gains from compiled loops and float32 storage."""

    def estimate_product_seconds(self, row_count: int, float32: bool = False) -> float:
        """Estimate the time of one `KernelOperator.multiply_cached` call."""

    def compute_kernel_tile(self, kernel: TiledKernel, A: Array, B: Array) -> Array:
        """Return the kernel between two small sets of points."""

    def compute_cross_matrix(self, kernel: TiledKernel, A: Array, B: Array) -> DeviceArray:
        """Return the kernel between two sets of points of any size."""

    def compute_cos_sin(self, X: Array, frequencies: Array, scale: float) -> DeviceArray:
        """Return scale·[cos(X @ frequencies), sin(X @ frequencies)]."""

    def compute_kernel_matrix(
        self, kernel: TiledKernel, X: Array, dtype: type = np.float64
    ) -> DeviceArray: ...

    def multiply_kernel(
        self, kernel: TiledKernel, A: Array, B: Array, weights: Array, is_large: bool
    ) -> Array:
        """Return k(A, B) @ weights, for any number of points B, and on the CPU a few points A."""

    def create_kernel_operator(
        self, kernel: TiledKernel, points: Array, is_large: bool, float32: bool
    ) -> KernelOperator: ...

    def create_low_rank_matrix(
        self, kernel: TiledKernel, points: Array, is_large: bool, max_rank: int
    ) -> LowRankMatrix: ...

    def create_center_operator(
        self, kernel: TiledKernel, centers: Array, data: TrainingSet
    ) -> CenterOperator:
        """`centers` are inputs, not points, and `data` has no coupling."""

    def sample_spread_points(self, points: Array, count: int, seed: int) -> Array:
        """Return the indices that k-means++ draws, which are the same on every device."""

    def invert_pivoted_factor(
        self, kernel: TiledKernel, points: Array, min_pivot: float
    ) -> tuple[Array, DeviceArray]:
        """Return the indices with a pivot above `min_pivot`, and U⁻¹ with UᵀU = K among those."""

    def compute_gram(self, matrix: DeviceArray) -> DeviceArray:
        """Return matrixᵀ·matrix."""

    def multiply_triangular(self, matrix: DeviceArray, upper: DeviceArray) -> DeviceArray:
        """Return matrix @ upper."""

    def multiply_sparse(self, root: Any, matrix: DeviceArray) -> DeviceArray:
        """Return root @ matrix in the precision of `matrix`, for a block of R."""

    def compute_trace(self, matrix: DeviceArray) -> float: ...

    def apply_root_to_matrix(self, matrix: DeviceArray, data: TrainingSet) -> DeviceArray:
        """Return R·matrix·Rᵀ in the same precision. May overwrite `matrix`."""

    def try_cholesky(self, matrix: DeviceArray, ridge: float) -> DeviceArray | None:
        """Factor matrix + ridge·I in place. Return None if that is not positive definite."""

    def factor_cholesky(self, matrix: DeviceArray, ridge: float) -> tuple[DeviceArray, float]:
        """Factor matrix + ridge·I in place, raising the ridge if needed. Return the ridge too."""

    def solve_cholesky(self, factor: DeviceArray, rhs: Array) -> Array:
        """Return (L·Lᵀ)⁻¹·rhs in float64, computed in the factor's precision."""

    def solve_triangular(self, factor: DeviceArray, rhs: Array, transpose: bool = False) -> Array:
        """Return L⁻¹·rhs, or with `transpose` L⁻ᵀ·rhs."""


def get_fused_profile(kernel: object) -> RadialProfile | None:
    """Return the `fused_profile` that the kernel's own class declares, if any.

    It is not inherited, since a subclass may redefine the kernel. A class that declares one has
    the points and the `by_subtraction` attribute of `RadialKernel`.
    """
    return vars(type(kernel)).get("fused_profile")
