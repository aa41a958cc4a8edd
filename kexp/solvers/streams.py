"""Fits to rows that arrive in chunks, from sums whose size is independent of the row count."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from kexp.core.arrays import Array
from kexp.core.errors import ConvergenceError, FitError, InputError
from kexp.core.function import FittedFunction
from kexp.core.problem import DEFAULT_TOLERANCE, RidgeParameters
from kexp.core.statistics import compute_column_mean
from kexp.core.training_set import TrainingSet, concatenate_rows
from kexp.costs.base import Cost, MSECost
from kexp.features.base import FeatureMap
from kexp.features.bounds import ClippingBudget, check_input_range
from kexp.features.cmac import CMACSpace
from kexp.features.coverage import charge_uncovered_rows
from kexp.features.fourier_grid import FourierGrid
from kexp.features.kernel_basis import KernelBasis
from kexp.features.nystrom import NystromFeatures
from kexp.features.random_fourier import RandomFourierFeatures
from kexp.solvers.base import MIN_RELATIVE_RIDGE, Solution
from kexp.solvers.cmac.base import CMACSolver
from kexp.solvers.cmac.points import PointSums
from kexp.solvers.dual.fourier import solve_grid_sums
from kexp.solvers.primal.gram import FactoredEquations, accumulate_equations, estimate_gram_seconds
from kexp.solvers.primal.nufft import compute_nufft_equations, estimate_nufft_seconds
from kexp.solvers.primal.qr import compute_qr_factor, solve_qr_factor
from kexp.solvers.selection import get_solver_class

type InputRange = tuple[Array, Array]


class Stream(Protocol):
    def check_rows(self, data: TrainingSet) -> None:
        """Raise `InputError` if the chunk is outside the stream's input range."""
        return

    def suspend_drift_check(self) -> AbstractContextManager[None]:
        """For the rows of which the stream was opened on a sample: their order is no drift."""
        return nullcontext()

    def add_rows(self, data: TrainingSet) -> None:
        """Add a chunk. If this raises, the stream is unchanged."""

    def solve(self) -> FittedFunction:
        """Return the fit to all rows so far."""


class RefittingStream(Stream):
    """For a problem that has no summary of fixed size: stores the rows, and fits them all."""

    def __init__(self, fit: Callable[[TrainingSet], FittedFunction]) -> None:
        self._fit = fit
        self._chunks: list[TrainingSet] = []

    def add_rows(self, data: TrainingSet) -> None:
        self._chunks.append(concatenate_rows([data]))  # a copy, since callers reuse their arrays

    def solve(self) -> FittedFunction:
        self._chunks = [concatenate_rows(self._chunks)]
        function = self._fit(self._chunks[0])
        return replace(function, solver=f"{function.solver}, rows kept")


class AccumulatingStream(Stream, ABC):
    """For a cost that `supports_streaming`. A subclass defines its sums and their solution."""

    def __init__(self, cost: Cost, ridge: float, fit_intercept: bool) -> None:
        self._cost, self._ridge, self._fit_intercept = cost, ridge, fit_intercept
        self._sums: Any = None
        self._history: list[TrainingSet] = []
        self._center: Any = None
        self._moments: Any = 0.0  # the weighted sums of 1, the targets and their squares

    def add_rows(self, data: TrainingSet) -> None:
        if self._center is None:
            self._center = compute_column_mean(data.targets, data.weights) * self._fit_intercept
        data = TrainingSet(data.X, data.targets - self._center, data.weights)
        sums, history = self._accumulate_sums(self._sums, data), self._history
        if self._cost.couples_rows:
            extended, history_rows = concatenate_rows([*history, data]), self._cost.history_rows
            if len(extended) > history_rows:
                coupling = self._cost.build_stream_coupling(len(extended))
                sums = self._accumulate_sums(sums, replace(extended, coupling=coupling))
            history = [concatenate_rows([extended[-history_rows:]])]
        weights = np.ones(len(data)) if data.weights is None else data.weights
        powers = [np.ones((1, data.targets.shape[1])), data.targets, data.targets**2]
        # The state changes last, so that a chunk that fails leaves it intact.
        self._moments = self._moments + np.array([(weights[:, None] * p).sum(0) for p in powers])
        self._sums, self._history = sums, history

    def solve(self) -> FittedFunction:
        mean, mean_square = self._moments[1:] / self._moments[0]
        spread = np.sqrt(np.maximum(mean_square - mean**2, 1e-6 * mean_square))
        tolerance = DEFAULT_TOLERANCE * spread[spread > 0].min(initial=spread.max())
        parameters = self._cost.build_parameters(self._ridge, self._fit_intercept, tolerance)
        try:
            function = self._solve_sums(parameters, mean).function
        except ConvergenceError as error:
            raise FitError(f"With these rows, {error}. Raise model.ridge.") from None
        return replace(function, offset=function.offset + self._center)

    def _shrink_rhs(self, rhs: Array, mean: Array) -> Array:
        """Apply the cost's `shrink_targets` to sums of [1, targets]."""
        targets = self._cost.shrink_targets(rhs[..., 1:], rhs[..., 0], mean)
        return np.concatenate([rhs[..., :1], targets], axis=-1)

    @abstractmethod
    def _accumulate_sums(self, sums: Any, data: TrainingSet) -> Any:
        """Return new sums that include `data`. `sums` is None for the first chunk."""

    @abstractmethod
    def _solve_sums(self, parameters: RidgeParameters, mean: Array) -> Solution: ...


class QRStream(AccumulatingStream):
    def __init__(
        self, feature_map: FeatureMap, cost: Cost, ridge: float, fit_intercept: bool
    ) -> None:
        super().__init__(cost, ridge, fit_intercept)
        self._feature_map = feature_map

    def _accumulate_sums(self, sums: Any, data: TrainingSet) -> Any:
        return compute_qr_factor(self._feature_map, data, sums)

    def _solve_sums(self, parameters: RidgeParameters, mean: Array) -> Solution:
        factor, split = self._sums.copy(), 1 + self._feature_map.feature_count
        factor[:, split:] = self._cost.shrink_targets(factor[:, split:], factor[:, 0], mean)
        return solve_qr_factor(self._feature_map, factor, parameters)


class CenterStream(QRStream):
    """A kernel at fixed centers. Rejects a chunk that has too many rows outside their region."""

    def __init__(
        self,
        basis: KernelBasis,
        normalization: Array | None,
        cost: Cost,
        ridge: float,
        fit_intercept: bool,
        coverage_budget: ClippingBudget | None,
    ) -> None:
        features = basis if normalization is None else NystromFeatures(basis, normalization)
        super().__init__(features, cost, ridge, fit_intercept)
        self._basis, self._normalization = basis, normalization
        self._coverage_budget = coverage_budget

    def _charge_rows(self, data: TrainingSet) -> ClippingBudget | None:
        budget = self._coverage_budget
        return budget and charge_uncovered_rows(budget, self._basis, data.X)

    def check_rows(self, data: TrainingSet) -> None:
        self._charge_rows(data)

    @contextmanager
    def suspend_drift_check(self) -> Iterator[None]:
        budget, self._coverage_budget = self._coverage_budget, None
        try:
            yield
        finally:
            self._coverage_budget = budget

    def add_rows(self, data: TrainingSet) -> None:
        budget = self._charge_rows(data)
        super().add_rows(data)
        self._coverage_budget = budget


class GramStream(AccumulatingStream):
    def __init__(
        self, feature_map: RandomFourierFeatures, cost: Cost, ridge: float, fit_intercept: bool
    ) -> None:
        super().__init__(cost, ridge, fit_intercept)
        self._feature_map = feature_map

    def _accumulate_sums(self, sums: Any, data: TrainingSet) -> Any:
        feature_map = self._feature_map
        gram_seconds = estimate_gram_seconds(feature_map.feature_count, len(data))
        if estimate_nufft_seconds(feature_map, data) < gram_seconds:
            equations = compute_nufft_equations(feature_map, data)
        else:
            equations = accumulate_equations(feature_map, data)
        return equations if sums is None else sums + equations

    def _solve_sums(self, parameters: RidgeParameters, mean: Array) -> Solution:
        equations = replace(self._sums, rhs=self._shrink_rhs(self._sums.rhs, mean))
        return FactoredEquations(equations, parameters).solve(self._feature_map, "cholesky")


class FourierStream(AccumulatingStream):
    def __init__(
        self,
        grid: FourierGrid,
        cost: Cost,
        ridge: float,
        fit_intercept: bool,
        input_range: InputRange,
    ) -> None:
        super().__init__(cost, ridge, fit_intercept)
        self._grid, self._input_range = grid, input_range

    def check_rows(self, data: TrainingSet) -> None:
        check_input_range(data.X, *self._input_range)

    def add_rows(self, data: TrainingSet) -> None:
        self.check_rows(data)
        super().add_rows(data)

    def _accumulate_sums(self, sums: Any, data: TrainingSet) -> Any:
        chunk_sums = self._grid.spread_rows(data.X, data.apply_root_transpose(data.build_rhs()))
        return chunk_sums if sums is None else sums + chunk_sums

    def _solve_sums(self, parameters: RidgeParameters, mean: Array) -> Solution:
        ridge = max(parameters.ridge, MIN_RELATIVE_RIDGE * self._moments[0, 0])
        sums = self._shrink_rhs(self._sums, mean)
        solution = solve_grid_sums(self._grid, sums, replace(parameters, ridge=ridge))
        return solution.note_ridge(parameters.ridge, ridge)


class CMACStream(AccumulatingStream):
    def __init__(
        self,
        space: CMACSpace,
        solver: str,
        ridge: float,
        fit_intercept: bool,
        input_range: InputRange | None,
    ) -> None:
        """With an `input_range`, a chunk that would have too many values clipped is rejected."""
        super().__init__(MSECost(), ridge, fit_intercept)
        solver_class = get_solver_class(solver, CMACSpace)
        if not issubclass(solver_class, CMACSolver):
            raise InputError(f"model.solver={solver} cannot stream. Use model.solver=auto.")
        self._space, self._solver = space, solver_class()
        self._clipping_budget = ClippingBudget(*input_range) if input_range else None

    def check_rows(self, data: TrainingSet) -> None:
        if self._clipping_budget:
            self._clipping_budget.charge_rows(data.X)

    def add_rows(self, data: TrainingSet) -> None:
        budget = self._clipping_budget and self._clipping_budget.charge_rows(data.X)
        super().add_rows(data)
        self._clipping_budget = budget

    def _accumulate_sums(self, sums: Any, data: TrainingSet) -> Any:
        points = PointSums.from_data(self._space.layout.quantizer, data)
        return points if sums is None else sums + points

    def _solve_sums(self, parameters: RidgeParameters, mean: Array) -> Solution:
        mean, points = mean * self._fit_intercept, self._sums
        shift = np.r_[0.0, mean]
        centered = (sums - sums[:, :1] * shift for sums in (points.unweighted, points.weighted))
        solution = self._solver.solve_points(
            self._space, PointSums(points.q, *centered), parameters
        )
        return solution.replace_function(offset=solution.function.offset + mean)
