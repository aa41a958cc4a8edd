"""The families of the kernel filters with a fixed budget."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from kexp.core.arrays import Array
from kexp.core.constraints import is_auto
from kexp.core.training_set import TrainingSet
from kexp.estimators.online.family import FORGETTINGS, RELATIVE_STEPS, create_step_schedule
from kexp.estimators.online.kernel_families import KernelFilterFamily, KLMSFamily
from kexp.filters import Recursion, create_recursion
from kexp.model_selection.filter_search import SearchDimensions, Settings
from kexp.model_selection.space import SearchDimension

TRIAL_OPERATIONS = 2e7  # rows × centers² of one trial run
MIN_TRIAL_WINDOWS = 3  # a trial run is long enough to fill the dictionary this many times
MAX_INLIER_DEVIATIONS = 6  # about four standard deviations of normal targets
MIN_ROBUST_TRIAL_ROWS = 100
DEFAULT_EPSILON = 0.01
# Multiples of the mean of k(x, x), and for epsilon of its square.
RELATIVE_RIDGES = SearchDimension(
    (10 ** (np.arange(-32, 9) / 4)).tolist(), [24, *range(0, 41, 4)], stride=2
)
RELATIVE_EPSILONS = SearchDimension((10.0 ** np.arange(-8, 4)).tolist(), [7, 1, 3, 5, 9], stride=1)
COHERENCES = SearchDimension(
    (1 - 0.9 * 2 ** (-np.arange(25) / 2)).tolist(), [6, *range(0, 25, 4)], stride=2
)
# Multiples of the targets' median absolute deviation.
RELATIVE_ERROR_SCALES = SearchDimension(
    (2 ** (np.arange(-12, 41) / 4)).tolist(), [20, *range(0, 53, 6)], stride=2
)


class BudgetKRLSFamily(KernelFilterFamily):
    rate_parameter = "ridge"

    def build_search_dimensions(self, data: TrainingSet) -> SearchDimensions:
        dimensions = {"ridge": RELATIVE_RIDGES, "forgetting": FORGETTINGS}
        return super().build_search_dimensions(data) | dimensions

    def resolve_settings(self, candidate: Settings) -> Settings:
        settings = super().resolve_settings(candidate)
        if "ridge" in candidate:
            settings["ridge"] *= self.compute_sample_diagonal(settings).mean()
        return settings

    def build_ridge_arguments(self, settings: Settings) -> tuple[Any, ...]:
        arguments = self.build_recursion_arguments(settings)
        return *arguments, settings["max_centers"], float(settings["ridge"])

    @property
    def max_trial_rows(self) -> int:
        if (size := self.params["max_centers"]) is None:
            return 500
        return int(max(min(TRIAL_OPERATIONS / size**2, 2000), MIN_TRIAL_WINDOWS * min(size, 500)))

    def get_divergence_hint(self, settings: Settings) -> str:
        return "Scale the data, or raise model.ridge."


class SWKRLSFamily(BudgetKRLSFamily):
    @property
    def forgets_rows(self) -> bool:
        return self.params["max_centers"] is not None

    def create_recursion(self, settings: Settings) -> Recursion:
        return create_recursion("sw_krls", *self.build_ridge_arguments(settings))


class FBKRLSFamily(BudgetKRLSFamily):
    couples_targets = True

    def create_recursion(self, settings: Settings) -> Recursion:
        return create_recursion("fb_krls", *self.build_ridge_arguments(settings))


class KRLSTFamily(BudgetKRLSFamily):
    couples_targets = True

    def create_recursion(self, settings: Settings) -> Recursion:
        arguments = self.build_ridge_arguments(settings)
        return create_recursion("krls_t", *arguments, float(settings["forgetting"]))


class KAPFamily(KernelFilterFamily):
    """KAP, and KNLMS if the parameters lack `projection_order`."""

    keeps_row_order = True

    def build_search_dimensions(self, data: TrainingSet) -> SearchDimensions:
        dimensions = {"step": RELATIVE_STEPS, "coherence": COHERENCES}
        if is_auto(self.params["step"]):
            dimensions["epsilon"] = RELATIVE_EPSILONS
        return super().build_search_dimensions(data) | dimensions

    def resolve_settings(self, candidate: Settings) -> Settings:
        settings = super().resolve_settings(candidate)
        if "epsilon" in candidate:
            settings["epsilon"] *= self.compute_sample_diagonal(settings).mean() ** 2
        elif is_auto(settings["epsilon"]):  # with a given step, the first chunk must not matter
            settings["epsilon"] = DEFAULT_EPSILON
        return settings

    def create_recursion(self, settings: Settings) -> Recursion:
        kernel, *counts, adds_constant = self.build_recursion_arguments(settings)
        # A constant in every entry of k dominates ‖k‖², which slows convergence severalfold.
        if self.centers_targets and self.is_radial:
            adds_constant = False
        arguments = kernel, *counts, adds_constant, settings["max_centers"]
        values = (float(settings[name]) for name in ("coherence", "step", "epsilon"))
        order = int(settings.get("projection_order", 1))
        return create_recursion("kap", *arguments, *values, order)


class KMCCFamily(KLMSFamily):
    """Outliers affect neither the targets' center, nor their scale, nor the trial error much."""

    keeps_row_order = True

    def __init__(self, params: Mapping[str, Any], data: TrainingSet, seed: int) -> None:
        super().__init__(params, data, seed)
        self._target_scale = _compute_median_deviation(data.targets)
        # Squared errors select better on few rows, unless some targets are evidently outliers.
        if len(data) >= MIN_ROBUST_TRIAL_ROWS or not _find_inliers(data.targets).all():
            self.error_power = 1

    def compute_target_center(self, targets: Array) -> Array:
        return np.mean(targets, axis=0, where=_find_inliers(targets))

    def build_search_dimensions(self, data: TrainingSet) -> SearchDimensions:
        return super().build_search_dimensions(data) | {"error_scale": RELATIVE_ERROR_SCALES}

    def resolve_settings(self, candidate: Settings) -> Settings:
        settings = super().resolve_settings(candidate)
        if "error_scale" in candidate:
            settings["error_scale"] *= self._target_scale
        return settings

    def create_recursion(self, settings: Settings) -> Recursion:
        arguments = *self.build_recursion_arguments(settings), settings["max_centers"]
        schedule = create_step_schedule(self.params, settings["step"])
        return create_recursion("kmcc", *arguments, schedule, float(settings["error_scale"]))


def _compute_median_deviation(targets: Array) -> float:
    """Return the median of the nonzero absolute deviations from the median, or else 1."""
    deviations = np.abs(targets - np.median(targets, axis=0))
    return float(np.median(deviations[deviations > 0])) if deviations.any() else 1.0


def _find_inliers(targets: Array) -> Array:
    limits = [MAX_INLIER_DEVIATIONS * _compute_median_deviation(column) for column in targets.T]
    return np.abs(targets - np.median(targets, axis=0)) <= limits
