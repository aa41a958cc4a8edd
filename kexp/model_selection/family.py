"""The interface between a batch estimator and the search."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from kexp.backends.base import Backend
from kexp.backends.devices import CPU, check_device, run_on_device, select_device
from kexp.core.arrays import Array
from kexp.core.constraints import is_auto
from kexp.core.function import FittedFunction
from kexp.core.problem import DEFAULT_TOLERANCE, RidgeProblem, SolverCache
from kexp.core.progress import announce_duration
from kexp.core.training_set import TrainingSet
from kexp.costs import Cost, MSECost, create_cost
from kexp.model_selection.capacity import Capacity
from kexp.model_selection.ridge_path import Design, InterceptMode
from kexp.model_selection.space import Candidate, SearchDimension, SearchSpace
from kexp.solvers import Solution, solve_problem
from kexp.solvers.streams import Stream

# Searched ridges run between these powers of ten times the kernel's trace: from where rounding
# error dominates to where the fit is constant.
RIDGE_DECADES = (-11, 2)
# A search's budget is in rows and feature values, never in estimated time, which would make the
# selected model depend on the solvers' cost constants.
MAX_SEARCH_ROWS, MAX_SEARCH_FEATURE_VALUES = 1_000_000, 20_000_000


def create_configured_cost(params: Mapping[str, Any]) -> Cost:
    """Return the cost that an estimator's parameters name, or the plain one if they name none."""
    return create_cost(params["cost"], **params) if "cost" in params else MSECost()


class ModelFamily(ABC):
    """The ridge models that an estimator's parameters allow on one training set.

    A subclass maps a `Candidate` to a function space. The family combines that with the cost and
    the solver, so the search, the intervals and the final fit all solve the same problem.
    """

    # The class of the function spaces, which determines the valid solvers.
    space_class: ClassVar[type]
    # A rigid family cannot fit an outlier, so a reweighting cost may use in-sample residuals.
    is_rigid: ClassVar[bool] = False
    faster_choice: ClassVar[str] = ""  # for the notice of a long fit
    capacity: Capacity | None = None
    stream_row_count = 3_000_000  # assumed, unless a stream's length is known

    def __init__(self, params: Mapping[str, Any], data: TrainingSet, seed: int) -> None:
        self.params, self.seed = params, seed
        self.cost = create_configured_cost(params)
        self.fit_intercept: bool = params["fit_intercept"]
        self.is_ordered = params["validation"] == "ordered"
        self.is_ridge_relative = is_auto(params["ridge"]) and params["ridge_grid"] is None
        self.mean_weight = data.total_weight / len(data)
        self.device: str = params.get("device", CPU)  # as requested, so possibly auto
        self.training_shape = data.X.shape
        check_device(self.device)

    @abstractmethod
    def build_search_space(self, data: TrainingSet) -> SearchSpace: ...

    @abstractmethod
    def build_function_space(self, X: Array, candidate: Candidate, cache: SolverCache) -> Any:
        """Return the kernel, feature map or CMAC for fitting the rows X."""

    @abstractmethod
    def get_max_search_rows(self, input_count: int) -> int:
        """Return the most rows on which the search fits a candidate, or 0 for the default."""

    def compute_tolerance_ratio(self, data: TrainingSet, candidate: Candidate) -> float:
        """Return about how far the solvers' error bounds exceed the error at a typical row."""
        return 1.0

    def gains_from_gpu(self) -> bool:
        """Return whether a GPU saves more time on this training set than loading PyTorch takes."""
        return False

    def estimate_fit_seconds(self, candidate: Candidate) -> float:
        """Return a rough CPU time of a fit to all rows, without reading them."""
        return 0.0

    def announce_long_fit(self, candidate: Candidate) -> None:
        if select_device(self.device, self.gains_from_gpu()) == CPU:
            announce_duration(self.estimate_fit_seconds(candidate), self.faster_choice)

    def check_capacity(self, count: int) -> None:  # noqa: B027
        """Raise `InputError` if this many centers or frequencies exceed the memory budget."""

    def compute_design(self, X: Array, candidate: Candidate) -> Design:
        feature_map = self.build_function_space(X, candidate, SolverCache())
        return Design(feature_map.transform(X), is_kernel=False)

    def compute_mean_diagonal(self, candidate: Candidate) -> float:
        """Return the mean of k(x, x)."""
        return 1.0

    def compute_signal_to_noise(self, candidate: Candidate) -> float:
        """Return the prior variance of f(x) over the noise variance, or 0 to apply no prior."""
        return 0.0

    def compute_width_penalty(self, candidate: Candidate) -> float:
        """Return the negative log prior of a searched width."""
        return 0.0

    def describe_candidate(self, candidate: Candidate) -> dict[str, Any]:
        """Return the candidate as estimator parameters."""
        return {"ridge": self.get_ridge(candidate)}

    def supports_streaming(self, data: TrainingSet, candidate: Candidate) -> bool:
        """Return False if `open_stream` would return None for every tuned value."""
        return self.cost.supports_streaming

    def adapt_to_stream(self, candidate: Candidate) -> Candidate:
        """Return the candidate for all `stream_row_count` rows, given the best one on a sample."""
        return candidate

    def open_stream(self, data: TrainingSet, candidate: Candidate) -> Stream | None:
        """Return an empty stream suited to these first rows, or None if rows must be stored."""
        return None

    def get_min_stream_rows(self, candidate: Candidate) -> int:
        """Return the rows that a stream needs to draw its basis, even at given parameters."""
        return 0

    @property
    def intercept_mode(self) -> InterceptMode:
        return "free" if self.fit_intercept else "none"

    def supports_leave_one_out(self, candidate: Candidate) -> bool:
        return self.params["validation"] == "auto" and self.cost.supports_leave_one_out

    def get_ridge(self, candidate: Candidate) -> float:
        """A searched ridge is relative to the kernel's diagonal. A given one is absolute."""
        if self.is_ridge_relative:
            return candidate.ridge * self.mean_weight * self.compute_mean_diagonal(candidate)
        return candidate.ridge

    def build_ridge_dimension(self, row_count: int, min_scale: float = 1.0) -> SearchDimension:
        if not self.is_ridge_relative:
            ridge = self.params["ridge"]
            return SearchDimension.from_values(
                self.params["ridge_grid"] if is_auto(ridge) else [ridge]
            )
        low, high = (round(2 * (decade + np.log10(row_count))) for decade in RIDGE_DECADES)
        powers = np.arange(low + round(2 * np.log10(min_scale)), high + 1) / 2
        return SearchDimension((10**powers).tolist(), [int(np.abs(powers + 1).argmin())], stride=2)

    def build_problem(
        self,
        data: TrainingSet,
        candidate: Candidate,
        tolerance: float = DEFAULT_TOLERANCE,
        cache: SolverCache | None = None,
    ) -> RidgeProblem[Any]:
        """`cache` carries work between calls that differ only in their ridge."""
        cache = cache or SolverCache()
        space = self.build_function_space(data.X, candidate, cache)
        ridge = self.get_ridge(candidate)
        return self.cost.build_problem(space, data, ridge, self.fit_intercept, tolerance, cache)

    def fit_candidate(
        self,
        data: TrainingSet,
        candidate: Candidate,
        tolerance: float = DEFAULT_TOLERANCE,
        cache: SolverCache | None = None,
    ) -> FittedFunction:
        return self.solve_candidate(data, candidate, tolerance, cache).function

    def predict_fold(self, function: FittedFunction, X: Array) -> Array:
        """Return the predictions of a function that `fit_candidate` has just returned."""
        return function(X)

    def solve_candidate(
        self,
        data: TrainingSet,
        candidate: Candidate,
        tolerance: float = DEFAULT_TOLERANCE,
        cache: SolverCache | None = None,
    ) -> Solution:
        def solve_on_backend(backend: Backend) -> Solution:
            problem = self.build_problem(data, candidate, tolerance, cache)
            return solve_problem(problem, self.params["solver"], backend)

        return run_on_device(solve_on_backend, self.device, self.gains_from_gpu())

    def sample_indices(self, data: TrainingSet, max_rows: int) -> Array:
        """Return at most `max_rows` sorted indices: a series' last rows, or else random ones."""
        row_count = len(data)
        if row_count <= max_rows or self.is_ordered:
            return np.arange(max(row_count - max_rows, 0), row_count)
        return np.sort(np.random.default_rng(self.seed).choice(row_count, max_rows, replace=False))

    def sample_rows(self, data: TrainingSet, max_rows: int) -> TrainingSet:
        return data[self.sample_indices(data, max_rows)]
