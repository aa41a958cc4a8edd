"""Kernel models on a limited number of centers."""

from collections.abc import Mapping
from typing import Any, ClassVar

from numpy.typing import ArrayLike

from kexp.backends.devices import CUDA, get_active_backend, select_device
from kexp.core.arrays import Array
from kexp.core.problem import SolverCache
from kexp.core.training_set import TrainingSet
from kexp.estimators.batch import BatchRegressor
from kexp.estimators.docstrings import define_estimator
from kexp.estimators.kernel_family import KernelFamily
from kexp.features.coverage import create_coverage_budget
from kexp.features.kernel_basis import CANDIDATES_PER_CENTER, KernelBasis, select_centers
from kexp.features.nystrom import NystromFeatures
from kexp.kernels import Kernel
from kexp.model_selection.capacity import Capacity
from kexp.model_selection.family import MAX_SEARCH_FEATURE_VALUES
from kexp.model_selection.space import Candidate
from kexp.solvers.primal.gram import check_feature_memory, estimate_gram_seconds
from kexp.solvers.streams import CenterStream, Stream

type CenterFeatures = KernelBasis | NystromFeatures


def _check_center_memory(center_count: int, row_count: int, on_gpu: bool) -> None:
    count, hint = min(center_count, row_count), "Lower model.n_centers, or use model=krr."
    check_feature_memory(count, row_count, f"Fitting {count:,} centers", hint, on_gpu)


class RBFFamily(KernelFamily):
    space_class: ClassVar[type] = KernelBasis
    faster_choice = "a lower model.n_centers"
    initial_center_count: ClassVar[int] = 100
    capacity: Capacity

    def __init__(self, params: Mapping[str, Any], data: TrainingSet, seed: int) -> None:
        super().__init__(params, data, seed)
        self.capacity = Capacity.from_params(
            params, "n_centers", self.initial_center_count, len(data)
        )
        self._center_count = self.capacity.counts[0]
        self.check_capacity(self._center_count)

    def check_capacity(self, count: int) -> None:
        on_gpu = select_device(self.device, self.gains_from_gpu()) == CUDA
        _check_center_memory(count, self.training_shape[0], on_gpu)

    def estimate_fit_seconds(self, candidate: Candidate) -> float:
        row_count = self.training_shape[0]
        return estimate_gram_seconds(min(self.capacity.get_count(candidate), row_count), row_count)

    def _create_features(self, kernel: Kernel, centers: Array) -> CenterFeatures:
        return KernelBasis(kernel, centers)

    def build_function_space(
        self, X: Array, candidate: Candidate, cache: SolverCache
    ) -> CenterFeatures:
        count = self.capacity.get_count(candidate)

        def build_features() -> CenterFeatures:
            kernel, backend = self.adapt_kernel(X, candidate), get_active_backend()
            _check_center_memory(count, len(X), backend.is_gpu)  # a GPU fit may move to the CPU
            centers = select_centers(kernel, X, count, self.seed, backend)
            return self._create_features(kernel, centers)

        return cache.get_or_compute("basis", count, build_features)

    def get_max_search_rows(self, input_count: int) -> int:
        return MAX_SEARCH_FEATURE_VALUES // self._center_count

    def get_min_stream_rows(self, candidate: Candidate) -> int:
        # As many as a batch fit draws its centers from.
        return CANDIDATES_PER_CENTER * self.capacity.get_count(candidate)

    def open_stream(self, data: TrainingSet, candidate: Candidate) -> Stream | None:
        if not self.cost.supports_streaming:
            return None
        features = self.build_function_space(data.X, candidate, SolverCache())
        if isinstance(features, NystromFeatures):
            basis, normalization = features.basis, features.normalization
        else:
            basis, normalization = features, None
        ridge, budget = self.get_ridge(candidate), create_coverage_budget(basis, data.X)
        return CenterStream(basis, normalization, self.cost, ridge, self.fit_intercept, budget)


class NystromFamily(RBFFamily):
    space_class = NystromFeatures
    initial_center_count = 300

    def _create_features(self, kernel: Kernel, centers: Array) -> CenterFeatures:
        return NystromFeatures.from_centers(kernel, centers, get_active_backend())


@define_estimator
class RBFNetwork(BatchRegressor):
    """Gaussian basis functions at `n_centers` centers, with the ridge on their output weights.

    References
    ----------
    Broomhead and Lowe (1988). Multivariable functional interpolation and adaptive networks.

    Examples
    --------
    >>> import kexp, numpy as np
    >>> X = np.linspace(-3, 3, 200)[:, None]
    >>> model = kexp.RBFNetwork(n_centers=20).fit(X, np.sin(X[:, 0]))
    >>> model.predict([[1.0]]).round(1)
    array([0.8])
    """

    cost: str = "mse"
    penalty: float = 1.0
    lag: int = 1
    sigma: Any = "auto"
    per_input: bool | str = "auto"
    sigma_grid: ArrayLike | None = None
    n_centers: int | str = 100
    device: str = "auto"

    family_class = RBFFamily


@define_estimator
class Nystrom(BatchRegressor):
    """Kernel ridge regression, restricted to the span of the kernel at `n_centers` centers.

    References
    ----------
    Williams and Seeger (2001). Using the Nyström method to speed up kernel machines.

    Examples
    --------
    >>> import kexp, numpy as np
    >>> X = np.linspace(-3, 3, 200)[:, None]
    >>> model = kexp.Nystrom(n_centers=20).fit(X, np.sin(X[:, 0]))
    >>> model.predict([[1.0]]).round(1)
    array([0.8])
    """

    cost: str = "mse"
    penalty: float = 1.0
    lag: int = 1
    sigma: Any = "auto"
    per_input: bool | str = "auto"
    sigma_grid: ArrayLike | None = None
    n_centers: int | str = "auto"
    kernel: str = "gaussian"
    degree: int = 3
    device: str = "auto"

    family_class = NystromFamily
