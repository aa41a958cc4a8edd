"""Kernel ridge regression, which with its intercept is the least-squares SVM."""

from typing import Any

from numpy.typing import ArrayLike

from kexp.backends.base import get_fused_profile
from kexp.backends.devices import CPU, select_device
from kexp.backends.fused import estimate_entry_seconds
from kexp.backends.numpy_backend import NUMPY_BACKEND
from kexp.backends.tiles import compute_kernel_matrix
from kexp.core.arrays import Array
from kexp.core.function import FittedFunction
from kexp.core.memory import get_memory_budget
from kexp.core.problem import SolverCache
from kexp.core.training_set import TrainingSet
from kexp.estimators.batch import BatchRegressor
from kexp.estimators.docstrings import define_estimator
from kexp.estimators.kernel_family import KernelFamily
from kexp.features.bounds import resolve_input_range
from kexp.features.fourier_grid import FourierGrid
from kexp.features.kernel_basis import KernelBasis
from kexp.kernels import Kernel
from kexp.kernels.base import broadcast_sigma
from kexp.model_selection.family import MAX_SEARCH_ROWS
from kexp.model_selection.ridge_path import Design
from kexp.model_selection.space import Candidate
from kexp.solvers.dual.fourier import FourierSolver
from kexp.solvers.streams import FourierStream, Stream

RANGE_MARGIN = 0.25  # of the buffered rows' range, on each side, where no bounds are given
# A typical tuned fit takes as long as this many products. More inputs flatten the spectrum.
TILED_PRODUCT_COUNT, FUSED_PRODUCTS_PER_INPUT, MAX_FUSED_PRODUCT_COUNT = 15, 9, 300
MIN_TOLERANCE_RATIO, MAX_TOLERANCE_RATIO = 25.0, 2000.0
MIN_GPU_ROWS = 100_000


class ExactKernelFamily(KernelFamily):
    space_class = Kernel
    faster_choice = "model=auto, model=nystrom or model=rff"

    def build_function_space(self, X: Array, candidate: Candidate, cache: SolverCache) -> Kernel:
        return self.adapt_kernel(X, candidate)

    def compute_design(self, X: Array, candidate: Candidate) -> Design:
        return Design(compute_kernel_matrix(self.adapt_kernel(X, candidate), X), is_kernel=True)

    def get_max_search_rows(self, input_count: int) -> int:
        # Only the Gaussian kernel in few inputs is fitted in time linear in the rows.
        if not self.kernel_class.has_gaussian_profile or self.cost.couples_rows or input_count > 3:
            return 0
        return MAX_SEARCH_ROWS if input_count < 3 else MAX_SEARCH_ROWS // 10

    @property
    def has_quadratic_time(self) -> bool:
        return not self.get_max_search_rows(self.training_shape[1])

    def compute_tolerance_ratio(self, data: TrainingSet, candidate: Candidate) -> float:
        """The bounds hold at the worst input, far from the rows: about ‖residual‖/√ridge.

        The error at a typical row is near the residual's root mean square.
        """
        if not (self.kernel_class.is_radial and self.has_quadratic_time):
            return MIN_TOLERANCE_RATIO
        ratio = (data.total_weight / max(self.get_ridge(candidate), 1e-300)) ** 0.5
        return min(max(ratio, MIN_TOLERANCE_RATIO), MAX_TOLERANCE_RATIO)

    def predict_fold(self, function: FittedFunction, X: Array) -> Array:
        """Use the compiled loops even for few rows X, if the solve has loaded them."""
        basis, backend = function.basis, NUMPY_BACKEND
        if not (
            isinstance(basis, KernelBasis)
            and basis.is_fused
            and not basis.should_compile(len(X))
            and select_device(self.device, self.gains_from_gpu()) == CPU
            and backend.is_large_problem(basis.kernel, basis.centers)
        ):
            return function(X)
        A, B = map(basis.kernel.embed_inputs, (X, basis.centers))
        return backend.multiply_kernel(basis.kernel, A, B, function.weights, True) + function.offset

    def estimate_fit_seconds(self, candidate: Candidate) -> float:
        row_count, input_count = self.training_shape
        if not (self.kernel_class.is_radial and self.has_quadratic_time):
            return 0.0  # a low rank or a Fourier grid may make the time linear in the rows
        if get_fused_profile(self.create_kernel(candidate)) is None:
            return TILED_PRODUCT_COUNT * NUMPY_BACKEND.estimate_product_seconds(row_count)
        product_count = min(FUSED_PRODUCTS_PER_INPUT * input_count, MAX_FUSED_PRODUCT_COUNT)
        return product_count * row_count**2 / 2 * estimate_entry_seconds(input_count)

    def gains_from_gpu(self) -> bool:
        if self.training_shape[0] < MIN_GPU_ROWS or not self.has_quadratic_time:
            return False
        return get_fused_profile(self.create_kernel(Candidate(1.0, 0.0))) is not None

    def supports_streaming(self, data: TrainingSet, candidate: Candidate) -> bool:
        return (
            self.cost.supports_streaming
            and not self.cost.couples_rows
            and self.params["solver"] in ("auto", "fourier")
            and FourierSolver.supports_kernel(self.create_kernel(candidate), data.X.shape[1])
        )

    def open_stream(self, data: TrainingSet, candidate: Candidate) -> Stream | None:
        if not self.supports_streaming(data, candidate):
            return None
        input_count, cost, bounds = data.X.shape[1], self.cost, self.params["bounds"]
        sigma = broadcast_sigma(candidate.width, input_count)
        low, high = resolve_input_range(data.X, bounds)
        if bounds is None:
            margin = RANGE_MARGIN * (high - low) + sigma
            low, high = low - margin, high + margin
        grid = FourierGrid.from_range(low, high, sigma)
        if grid.estimate_bytes(data.targets.shape[1]) > get_memory_budget() / 2:
            return None
        return FourierStream(grid, cost, self.get_ridge(candidate), self.fit_intercept, (low, high))


@define_estimator
class KernelRidge(BatchRegressor):
    """Kernel ridge regression: f(x) = Σⱼ αⱼ·k(x, xⱼ) + b.

    Under the plain cost, (K + ridge·I)α = d − b.

    References
    ----------
    Saunders, Gammerman and Vovk (1998). Ridge regression learning algorithm in dual variables.

    Examples
    --------
    >>> import kexp, numpy as np
    >>> X = np.linspace(-3, 3, 200)[:, None]
    >>> model = kexp.KernelRidge().fit(X, np.sin(X[:, 0]))
    >>> model.predict([[1.0]]).round(1)
    array([0.8])
    """

    cost: str = "mse"
    penalty: float = 1.0
    lag: int = 1
    sigma: Any = "auto"
    per_input: bool | str = "auto"
    sigma_grid: ArrayLike | None = None
    kernel: str = "gaussian"
    degree: int = 3
    bounds: Any = None
    device: str = "auto"

    family_class = ExactKernelFamily

    def get_ignored_params(self) -> dict[str, str]:
        reason = "it applies only to partial_fit, in Python"
        return super().get_ignored_params() | {"bounds": reason}

    def predict(self, X: ArrayLike, return_std: bool = False) -> Any:
        """With `return_std`, also return the standard deviation of a new target at each row."""
        return self._predict_with_std(X) if return_std else super().predict(X)
