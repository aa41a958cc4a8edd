"""What distinguishes one filter from another: its search space, settings and recursion."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from kexp.core.arrays import Array
from kexp.core.constraints import ParameterSpec, is_auto
from kexp.core.statistics import compute_column_mean
from kexp.core.training_set import TrainingSet
from kexp.estimators.parameters import PARAMETERS, TUNED_PARAMETERS
from kexp.features.bounds import ClippingBudget
from kexp.filters import Recursion
from kexp.filters.step_size import StepSizeSchedule
from kexp.model_selection.filter_search import SearchDimensions, Settings
from kexp.model_selection.space import SearchDimension

# Fractions of the largest step with which no update overshoots its row's target.
RELATIVE_STEPS = SearchDimension(
    (2 ** (np.arange(-48, 1) / 4)).tolist(), [44, *range(0, 49, 6)], stride=2
)
# Memories from about 3 to 100,000 rows. The search starts without forgetting.
FORGETTINGS = SearchDimension(
    [*(1 - 10 ** (-np.arange(4, 41) / 8)).tolist(), 1.0], [37, *range(36, -1, -4)], stride=2
)


class FilterFamily(ABC):
    """The recursions that a filter's parameters describe, given the rows that it starts from.

    A subclass defines `build_search_dimensions` and `create_recursion`. Instances are immutable.
    """

    # The parameter that sets the learning rate: "step" for a gradient filter.
    rate_parameter: ClassVar[str] = "step"
    keeps_row_order: ClassVar[bool] = False  # even with a tuned step, under shuffle="auto"
    couples_targets: ClassVar[bool] = False  # in one recursion, each target affects the others
    error_power: int = 2  # trial runs minimize the mean of |error| to this power

    def __init__(self, params: Mapping[str, Any], data: TrainingSet, seed: int) -> None:
        self.params, self.seed, self.fit_intercept = params, seed, bool(params["fit_intercept"])
        self.input_count, self.target_count = data.X.shape[1], data.targets.shape[1]
        self.hyperparameters: Settings = {}  # of the kernel, tuned before the trial runs

    @classmethod
    def get_parameter_specs(cls) -> Mapping[str, ParameterSpec]:
        """Return the constraints on the parameters. A parameter without one takes any value."""
        return PARAMETERS

    @classmethod
    def get_tuned_parameters(cls) -> tuple[str, ...]:
        return TUNED_PARAMETERS

    @classmethod  # noqa: B027
    def validate_params(cls, params: Mapping[str, Any]) -> None:
        """Raise `InputError` for an invalid combination of individually valid parameters."""

    @classmethod
    def find_ignored_params(cls, params: Mapping[str, Any]) -> dict[str, str]:
        if params["fit_intercept"] or "standardize" not in params:
            return {}
        return {"standardize": "it applies only with fit_intercept=true"}

    @classmethod
    def is_standardized(cls, params: Mapping[str, Any]) -> bool:
        """A filter starts from zero, so it converges slowly on offset or unevenly scaled data."""
        standardize = params.get("standardize", False)
        return is_auto(params[cls.rate_parameter]) if is_auto(standardize) else bool(standardize)

    @classmethod
    def propagates_nonfinite_inputs(cls, params: Mapping[str, Any]) -> bool:
        """Return whether NaN or infinity in the data always raises `DivergedError`."""
        return False

    @abstractmethod
    def build_search_dimensions(self, data: TrainingSet) -> SearchDimensions:
        """Return the candidate values of parameters. Only those that are `auto` are searched."""

    def resolve_settings(self, candidate: Settings) -> Settings:
        """Return all parameters, with `auto` resolved. `candidate` may hold relative values."""
        return {**self.params, **self.hyperparameters, **candidate}

    @abstractmethod
    def create_recursion(self, settings: Settings) -> Recursion: ...

    @property
    def max_trial_rows(self) -> int:
        return 2000

    @property
    def forgets_rows(self) -> bool:
        """Whether the filter tracks, so that trial runs must take consecutive rows."""
        return self.params.get("forgetting", 1) != 1

    def compute_target_center(self, targets: Array) -> Array:
        return compute_column_mean(targets)

    @property
    def centers_targets(self) -> bool:
        return self.is_standardized(self.params) and self.fit_intercept

    @property
    def depends_on_first_rows(self) -> bool:
        """Whether the recursion uses statistics of the first rows, even without a search."""
        return self.is_standardized(self.params) or bool(self.hyperparameters)

    def create_clipping_budget(self) -> ClippingBudget | None:
        return None

    def get_divergence_hint(self, settings: Settings) -> str:
        return f"Lower model.step, which is {settings['step']:.3g}, or use model.step=auto."


def compute_max_normalized_step(params: Mapping[str, Any]) -> float:
    """Return the largest step·‖φ(x)‖² that does not overshoot, given any variance penalty."""
    return 1 / (1 + abs(params.get("penalty", 0.0)))


def create_step_schedule(params: Mapping[str, Any], step: float) -> StepSizeSchedule:
    """Only a tuned step is reduced for rows that it would overshoot."""
    limit = compute_max_normalized_step(params) if is_auto(params["step"]) else None
    return StepSizeSchedule(float(step), limit)
