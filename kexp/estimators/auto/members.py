"""Fits one member of the stack, and predicts the validation rows without having seen them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kexp.backends.devices import CUDA
from kexp.core.arrays import Array
from kexp.core.duplicates import group_duplicate_rows
from kexp.core.function import FittedFunction
from kexp.core.grouping import has_distinct_rows
from kexp.core.training_set import TrainingSet
from kexp.estimators.auto.recipes import Effort, Recipe
from kexp.estimators.batch import BatchRegressor
from kexp.estimators.centers import Nystrom
from kexp.estimators.kernel_ridge import KernelRidge
from kexp.estimators.least_squares import LeastSquares
from kexp.features.input_maps import InputMap, MappedBasis, Standardizer
from kexp.kernels import create_kernel
from kexp.model_selection.family import ModelFamily
from kexp.model_selection.folds import Fold, split_folds
from kexp.model_selection.metric_learning import SEGMENT_COUNT, learn_metric
from kexp.model_selection.scorers import LeaveOneOutScorer
from kexp.model_selection.selection import RESIDUAL_TOLERANCE, select_parameters
from kexp.model_selection.space import Candidate

MAX_LEAVE_ONE_OUT_ROWS = 3000
MAX_METRIC_ROWS, MAX_METRIC_VALUES = 20_000, 3_000_000
MAX_HELD_OUT_ROWS = 5000
# Above this many rows, smaller fits decide which members to fit on more rows.
MAX_UNSCREENED_ROWS, SCREENING_ROWS_PER_CENTER = 20_000, 20
# A learned metric fits its own rows too well, so each row is scored by a metric learned from the
# other parts, and the parts' models are averaged. On many rows of a quantity, one metric is better.
MAX_SMALL_ROWS, SMALL_PART_COUNT, CLASS_PART_COUNT = 500, 4, 2
PART_STEP_FRACTION = 0.6
MAX_METRIC_PARAMETERS = 60  # an empirical cap, since the priors constrain the parameters


@dataclass(frozen=True)
class Component:
    """A kernel or linear model on mapped inputs, with all its parameters selected."""

    input_map: InputMap
    family: ModelFamily
    candidate: Candidate
    devices: set[str]  # that solved its fits; shared by a trainer's components

    def map_rows(self, data: TrainingSet) -> TrainingSet:
        return replace(data, X=self.input_map.transform(data.X))

    def fit_rows(self, data: TrainingSet) -> FittedFunction:
        mapped = self.map_rows(data)
        if self.family.is_ridge_relative:
            solution = self.family.solve_candidate(mapped, self.candidate)
        else:  # a learned ridge is far above the level at which more digits would show
            solution = self.family.solve_candidate(mapped, self.candidate, RESIDUAL_TOLERANCE)
        self.devices.add(solution.device)
        function = solution.function
        return replace(function, basis=MappedBasis(self.input_map, function.basis))


@dataclass(frozen=True)
class Member:
    components: list[Component]  # whose predictions are averaged
    predictions: Array  # out of sample, for `MemberTrainer.validation_indices`
    fold_function: FittedFunction | None = None  # fitted to the first fold, if there are folds


class MemberTrainer:
    """Validates all members on the same rows: by leave-one-out where that is valid, else folds."""

    def __init__(
        self,
        data: TrainingSet,
        effort: Effort,
        shared_params: Mapping[str, Any],
        seed: int,
        has_classes: bool,
    ) -> None:
        self.data, self.effort, self._params = data, effort, shared_params
        self.seed, self.has_classes = seed, has_classes
        self.devices: set[str] = set()
        self._folds: list[Fold] = []
        self.validation_indices = np.arange(len(data))
        validation = shared_params["validation"]
        allows_leave_one_out = validation == "auto" and data.groups is None
        is_small = len(data) <= MAX_LEAVE_ONE_OUT_ROWS
        if not (allows_leave_one_out and is_small) and has_distinct_rows(data.X, 2):
            self._folds = split_folds(data, validation == "ordered", seed)
            if allows_leave_one_out:
                self._folds = [self._limit_held_out_rows(*self._folds[0])]
            self.validation_indices = np.concatenate([test for _, test in self._folds])
        # Rows that the metric may see. A single fold's held-out rows stay unseen.
        rows = data[self._folds[0][0]] if len(self._folds) == 1 else data
        max_rows = min(MAX_METRIC_ROWS, max(MAX_METRIC_VALUES // data.X.shape[1], 1000))
        order = np.random.default_rng(seed).permutation(len(rows))
        self._metric_indices = np.sort(order[:max_rows])
        self._metric_data = rows[self._metric_indices]
        self._units = group_duplicate_rows(self._metric_data)

    @property
    def has_dependent_rows(self) -> bool:
        """Whether rows share a group or a time order, which a learned metric may exploit."""
        return self.data.groups is not None or self._params["validation"] == "ordered"

    @property
    def is_approximate(self) -> bool:
        return len(self.data) > self.effort.max_exact_rows

    @property
    def has_approximate_folds(self) -> bool:
        """False also for a large table whose rows are all equal, since none can be held out."""
        return self.is_approximate and bool(self._folds)

    @property
    def is_screening(self) -> bool:
        """Whether `train_member` fits a sample, so that the leading members need another fit."""
        return self.has_approximate_folds and len(self.training_indices) > MAX_UNSCREENED_ROWS

    @property
    def training_indices(self) -> Array:
        """The rows of the first fold, for a trainer that validates on folds."""
        return self._folds[0][0]

    def can_train_concurrently(self, recipe: Recipe) -> bool:
        """Learning a metric uses one thread, and a Nyström fit on the CPU needs little memory."""
        return self.is_approximate and recipe.metric is not None and self._params["device"] != CUDA

    def _limit_held_out_rows(self, train: Array, test: Array) -> Fold:
        if len(test) <= MAX_HELD_OUT_ROWS:
            return train, test
        units = group_duplicate_rows(self.data[test])
        shuffled = np.random.default_rng(self.seed).permutation(units.max() + 1)
        is_held_out = shuffled[units] < MAX_HELD_OUT_ROWS
        return np.sort(np.r_[train, test[~is_held_out]]), test[is_held_out]

    def train_member(self, recipe: Recipe) -> Member:
        recipe = recipe.adapt_to_classes() if self.has_classes else recipe
        part_count = self._count_parts(recipe)
        parts = np.random.default_rng(self.seed).permutation(self._units.max() + 1) % part_count
        parts = parts[self._units]
        components = [
            self._select_component(recipe, (parts != part) | (part_count == 1), part_count, part)
            for part in range(part_count)
        ]
        if self._folds:
            max_rows = MAX_UNSCREENED_ROWS
            if self.is_screening:
                max_rows = min(max_rows, SCREENING_ROWS_PER_CENTER * self.effort.center_count)
            return self.validate_on_folds(components[0], max_rows)
        predictions = [self._predict_left_out(component) for component in components]
        if part_count == 1:
            return Member(components, predictions[0])
        return Member(components, np.array(predictions)[parts, np.arange(len(parts))])

    def estimate_optimism(self, recipe: Recipe) -> float:
        """Return Akaike's factor on a squared error, where the metric has seen the scored rows."""
        if self._folds or recipe.metric is None or self._count_parts(recipe) > 1:
            return 1.0
        row_count, input_count = self.data.X.shape
        learned_count = SEGMENT_COUNT * input_count if recipe.metric.input_prior else 0
        return 1 + 2 * min(learned_count, MAX_METRIC_PARAMETERS) / row_count

    def _count_parts(self, recipe: Recipe) -> int:
        is_complete = len(self._metric_data) == len(self.data)
        if self._folds or not (is_complete and recipe.metric and recipe.metric.input_prior):
            return 1
        if len(self.data) <= MAX_SMALL_ROWS:
            return SMALL_PART_COUNT if self._units.max() >= 2 * SMALL_PART_COUNT else 1
        return CLASS_PART_COUNT if self.has_classes else 1

    def _select_component(
        self, recipe: Recipe, mask: Array, part_count: int, part: int
    ) -> Component:
        input_map: InputMap
        if recipe.metric is None:
            input_map = Standardizer.from_inputs(self._metric_data.X)
            estimator = self._create_estimator(recipe, per_input=False)
        else:
            # Duplicates would reward a metric that memorizes them.
            indices = np.flatnonzero(mask)[np.unique(self._units[mask], return_index=True)[1]]
            settings = self.effort.apply_to(
                recipe.metric, PART_STEP_FRACTION if part_count > 1 else 1
            )
            kernel: Any = create_kernel(str(recipe.kernel))
            rows = self._metric_data[indices]
            input_map, ridge = learn_metric(kernel, rows, settings, self.seed + part)
            estimator = self._create_estimator(recipe, sigma=1.0, ridge=ridge)
        # Only the search for a kernel's width needs more rows than a metric does.
        searches_width = recipe.kernel is not None and recipe.metric is None
        is_sampled = recipe.kernel is None or (self.is_approximate and not searches_width)
        rows = self._metric_data if is_sampled else self.data
        mapped = replace(rows, X=input_map.transform(rows.X))
        family = estimator.family_class(estimator.get_params(), mapped, self.seed)
        selection = select_parameters(family, mapped, family.build_search_space(mapped))
        return Component(input_map, family, selection.candidate, self.devices)

    def _create_estimator(self, recipe: Recipe, **params: Any) -> BatchRegressor:
        if recipe.kernel is None:
            return LeastSquares(ridge="auto", validation=self._params["validation"])
        params |= {"kernel": recipe.kernel, **self._params}
        if not self.is_approximate:
            return KernelRidge(**params)
        return Nystrom(n_centers=self.effort.center_count, **params)

    def _predict_left_out(self, component: Component) -> Array:
        data = component.map_rows(self.data)
        scorer = LeaveOneOutScorer(component.family, data, 2, len(data), allow_float32=True)
        return scorer.score_candidate(component.candidate).predictions

    def validate_on_folds(self, component: Component, max_rows: int) -> Member:
        """Fit each fold on at most `max_rows` of its rows, and predict its held-out rows."""
        folds = (self.data[train] for train, _ in self._folds)
        functions = [component.fit_rows(component.family.sample_rows(f, max_rows)) for f in folds]
        predictions = [
            function(self.data.X[test])
            for function, (_, test) in zip(functions, self._folds, strict=True)
        ]
        return Member([component], np.vstack(predictions), functions[0])
