"""The families of the linear filters, on the inputs or on their random Fourier features."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from kexp.core.arrays import compute_row_dots
from kexp.core.constraints import is_auto
from kexp.core.errors import InputError
from kexp.core.memory import check_memory
from kexp.core.statistics import subsample_rows
from kexp.core.training_set import TrainingSet
from kexp.costs import COSTS, ConsecutiveCost, create_cost
from kexp.costs.variance import VarianceCost
from kexp.estimators.online.family import (
    FORGETTINGS,
    RELATIVE_STEPS,
    FilterFamily,
    compute_max_normalized_step,
    create_step_schedule,
)
from kexp.estimators.parameters import check_spectrum, find_ignored_kernel_parameters
from kexp.features.random_fourier import RandomFourierFeatures
from kexp.filters import Recursion, create_recursion
from kexp.filters.inputs import ScaledFeatures
from kexp.filters.step_size import StepSizeSchedule
from kexp.kernels import resolve_kernel
from kexp.model_selection.filter_search import (
    SearchDimensions,
    Settings,
    build_bandwidth_dimension,
)
from kexp.model_selection.hyperparameters import tune_hyperparameters
from kexp.model_selection.space import SearchDimension

TRIAL_OPERATIONS = 2e7  # the arithmetic budget of one trial run
DEFAULT_EPSILON = 1e-6
# Multiples of the mean of ‖φ(x)‖².
RELATIVE_RIDGES = SearchDimension(
    (10 ** (np.arange(-16, 5) / 2)).tolist(), [4, *range(0, 21, 4)], stride=2
)
# Error whitening aims at unbiased weights, and the ridge that predicts best would bias them.
WHITENING_RIDGES = SearchDimension([1e-4])


class LinearFilterFamily(FilterFamily):
    """f(x) = wᵀφ(x) + b, where φ(x) is x or, with `n_frequencies`, its random Fourier features."""

    memory_hint = "Use fewer inputs or frequencies."

    def __init__(self, params: Mapping[str, Any], data: TrainingSet, seed: int) -> None:
        super().__init__(params, data, seed)
        self.frequency_count = int(params["n_frequencies"] or 0)
        self.weight_count = (2 * self.frequency_count or self.input_count) + self.fit_intercept
        operation = f"A filter of {self.weight_count:,} weights"
        check_memory(8 * self.count_stored_values(), operation, self.memory_hint)
        # Of φ(x) with the intercept's 1. Random Fourier features have unit norm.
        self.mean_squared_norm = self.max_squared_norm = 1.0 + self.fit_intercept
        if self.frequency_count:
            self._input_sample = subsample_rows(data.X, 256).copy()
            self._kernel_spec = resolve_kernel(params["kernel"])
            self.hyperparameters = tune_hyperparameters(self._kernel_spec, params, data, seed)
            return
        self._input_features = ScaledFeatures.create_identity(self.input_count)
        if self.is_standardized(params):
            self._input_features = ScaledFeatures.create_standardized(data.X, self.fit_intercept)
        if is_auto(params[self.rate_parameter]):
            features = self._input_features.transform(data.X)
            squares = compute_row_dots(features, features) + self.fit_intercept
            if squares.any():
                self.mean_squared_norm, self.max_squared_norm = squares.mean(), squares.max()

    @classmethod
    def validate_params(cls, params: Mapping[str, Any]) -> None:
        if is_auto(params["n_frequencies"]):
            raise InputError(
                "model.n_frequencies must be a number or null for a filter; got 'auto'."
            )
        if params["n_frequencies"] is not None:
            check_spectrum(params["kernel"], "klms")

    @classmethod
    def find_ignored_params(cls, params: Mapping[str, Any]) -> dict[str, str]:
        if params["n_frequencies"] is None:
            return dict.fromkeys(["kernel", "sigma"], "it applies only with n_frequencies")
        return super().find_ignored_params(params) | find_ignored_kernel_parameters(params)

    def build_search_dimensions(self, data: TrainingSet) -> SearchDimensions:
        if (
            self.frequency_count
            and self._kernel_spec.searches_bandwidth
            and is_auto(self.params["sigma"])
        ):
            return {"sigma": build_bandwidth_dimension(data.X, is_radial=True)}
        return {}

    def build_recursion_arguments(self, settings: Settings) -> tuple[ScaledFeatures, int, bool]:
        """Return the leading arguments of every linear recursion."""
        if not self.frequency_count:
            return self._input_features, self.target_count, self.fit_intercept
        kernel = self._kernel_spec.from_settings(settings)
        feature_map = RandomFourierFeatures.from_kernel(
            kernel, self._input_sample, self.frequency_count, self.seed
        )
        return ScaledFeatures(feature_map, np.ones(1)), self.target_count, self.fit_intercept

    def count_stored_values(self) -> int:
        """Return the size of the weights, the frequencies and a block of features."""
        frequency_values = 2 * self.input_count * self.frequency_count
        return self.weight_count * (64 + 4 * self.target_count) + frequency_values

    def estimate_row_operations(self) -> float:
        return 10 * self.weight_count

    @property
    def max_trial_rows(self) -> int:
        return int(np.clip(TRIAL_OPERATIONS / self.estimate_row_operations(), 500, 20_000))


class LMSFamily(LinearFilterFamily):
    @classmethod
    def propagates_nonfinite_inputs(cls, params: Mapping[str, Any]) -> bool:
        uses_statistics = is_auto(params["step"]) or cls.is_standardized(params)
        return not uses_statistics and params["n_frequencies"] is None

    def build_search_dimensions(self, data: TrainingSet) -> SearchDimensions:
        return super().build_search_dimensions(data) | {"step": RELATIVE_STEPS}

    def resolve_settings(self, candidate: Settings) -> Settings:
        settings = super().resolve_settings(candidate)
        if "step" in candidate:
            normalized_step = candidate["step"] * compute_max_normalized_step(self.params)
            settings["step"] = normalized_step / self.max_squared_norm
        return settings

    def create_recursion(self, settings: Settings) -> Recursion:
        schedule = create_step_schedule(self.params, settings["step"])
        return create_recursion("lms", *self.build_recursion_arguments(settings), schedule)


class NLMSFamily(LMSFamily):
    def resolve_settings(self, candidate: Settings) -> Settings:
        settings = FilterFamily.resolve_settings(self, candidate)  # the step is already normalized
        if is_auto(self.params["epsilon"]):
            # With a given step, the filter must not depend on the first chunk.
            is_tuned = "step" in candidate
            settings["epsilon"] = self.mean_squared_norm / 10 if is_tuned else DEFAULT_EPSILON
        return settings

    def create_recursion(self, settings: Settings) -> Recursion:
        schedule = StepSizeSchedule(float(settings["step"]), epsilon=float(settings["epsilon"]))
        return create_recursion("lms", *self.build_recursion_arguments(settings), schedule)


class RLMSFamily(LMSFamily):
    @classmethod
    def validate_params(cls, params: Mapping[str, Any]) -> None:
        super().validate_params(params)
        if not isinstance(create_cost(params["cost"]), VarianceCost):
            names = COSTS.list_names(lambda cost_class: issubclass(cost_class, VarianceCost))
            raise InputError(
                f"model.cost must be {' or '.join(names)} for this filter; got "
                f"{params['cost']!r}. For the plain cost use model=lms."
            )

    def create_recursion(self, settings: Settings) -> Recursion:
        schedule = create_step_schedule(self.params, settings["step"])
        cost: Any = create_cost(settings["cost"], penalty=settings["penalty"])
        arguments = *self.build_recursion_arguments(settings), schedule
        return create_recursion("rlms", *arguments, float(cost.penalty), cost.shrinks_targets)


class RLSFamily(LinearFilterFamily):
    rate_parameter = "ridge"
    memory_hint = "Use fewer inputs or frequencies, or model=nlms."

    def build_search_dimensions(self, data: TrainingSet) -> SearchDimensions:
        dimensions = {"ridge": RELATIVE_RIDGES, "forgetting": FORGETTINGS}
        return super().build_search_dimensions(data) | dimensions

    def resolve_settings(self, candidate: Settings) -> Settings:
        settings = super().resolve_settings(candidate)
        if "ridge" in candidate:
            settings["ridge"] = candidate["ridge"] * self.mean_squared_norm
        return settings

    def create_recursion(self, settings: Settings) -> Recursion:
        ridge, forgetting = float(settings["ridge"]), float(settings["forgetting"])
        return create_recursion("rls", *self.build_recursion_arguments(settings), ridge, forgetting)

    def count_stored_values(self) -> int:
        return super().count_stored_values() + 2 * self.weight_count**2

    def estimate_row_operations(self) -> float:
        return self.weight_count**2 / 2

    def get_divergence_hint(self, settings: Settings) -> str:
        return "Scale the data, or use another model.ridge."


class ConsecutiveRLSFamily(RLSFamily):
    @classmethod
    def validate_params(cls, params: Mapping[str, Any]) -> None:
        super().validate_params(params)
        is_indefinite = ConsecutiveCost.from_settings(params).is_indefinite
        if is_indefinite and (params["n_frequencies"] or params["ridge"] == 0):
            raise InputError(
                f"At model.penalty={params['penalty']:g} the consecutive cost has no minimum, so "
                "it needs model.n_frequencies=null and a model.ridge above 0."
            )

    def build_search_dimensions(self, data: TrainingSet) -> SearchDimensions:
        dimensions = super().build_search_dimensions(data)
        if ConsecutiveCost.from_settings(self.params).is_indefinite:
            dimensions["ridge"] = WHITENING_RIDGES
        return dimensions

    def create_recursion(self, settings: Settings) -> Recursion:
        arguments = *self.build_recursion_arguments(settings), float(settings["ridge"])
        penalty, lag = float(settings["penalty"]), int(settings["lag"])
        return create_recursion("consecutive_rls", *arguments, penalty, lag)
