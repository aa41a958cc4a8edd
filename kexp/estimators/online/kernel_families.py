"""The families of the filters that keep a dictionary of kernel centers."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from kexp.core.arrays import Array
from kexp.core.constraints import is_auto
from kexp.core.errors import InputError
from kexp.core.statistics import compute_column_rms, subsample_rows
from kexp.core.training_set import TrainingSet
from kexp.estimators.online.family import (
    RELATIVE_STEPS,
    FilterFamily,
    compute_max_normalized_step,
    create_step_schedule,
)
from kexp.estimators.parameters import find_ignored_kernel_parameters
from kexp.filters import Recursion, create_recursion
from kexp.kernels import Kernel, resolve_kernel
from kexp.model_selection.filter_search import (
    SearchDimensions,
    Settings,
    build_bandwidth_dimension,
)
from kexp.model_selection.hyperparameters import tune_hyperparameters
from kexp.model_selection.space import SearchDimension

RELATIVE_RADIUS = 0.1  # of sigma: moving a center this far changes a Gaussian by up to 0.06
# Multiples of the mean of k(x, x).
RELATIVE_THRESHOLDS = SearchDimension(
    (10 ** (np.arange(-28, -1) / 4)).tolist(), [20, *range(0, 27, 4)], stride=2
)


class KernelFilterFamily(FilterFamily):
    """f(x) = Σⱼ αⱼ·k(x, cⱼ). With an intercept, 1 is added to the kernel."""

    def __init__(self, params: Mapping[str, Any], data: TrainingSet, seed: int) -> None:
        super().__init__(params, data, seed)
        self.input_sample = subsample_rows(data.X).copy()
        self.kernel_spec = resolve_kernel(params["kernel"])
        self.is_radial = self.kernel_spec.is_radial
        self.hyperparameters = tune_hyperparameters(self.kernel_spec, params, data, seed)

    @classmethod
    def find_ignored_params(cls, params: Mapping[str, Any]) -> dict[str, str]:
        return super().find_ignored_params(params) | find_ignored_kernel_parameters(params)

    def build_search_dimensions(self, data: TrainingSet) -> SearchDimensions:
        if self.kernel_spec.searches_bandwidth and is_auto(self.params["sigma"]):
            return {"sigma": build_bandwidth_dimension(data.X, self.is_radial)}
        return {}

    def build_kernel(self, settings: Settings) -> Kernel:
        return self.kernel_spec.from_settings(settings).adapt_to_inputs(self.input_sample)

    def compute_sample_diagonal(self, settings: Settings) -> Array:
        """Return k(x, x) on a sample of the rows, or 1 if that is zero everywhere."""
        diagonal = self.build_kernel(settings).compute_diagonal(self.input_sample)
        return diagonal if diagonal.any() else np.ones(1)

    def build_recursion_arguments(self, settings: Settings) -> tuple[Kernel, int, int, bool]:
        """Return the leading arguments of every kernel recursion."""
        return self.build_kernel(settings), self.input_count, self.target_count, self.fit_intercept


class KLMSFamily(KernelFilterFamily):
    """KLMS, and KRLMS if the parameters include `penalty`."""

    def build_search_dimensions(self, data: TrainingSet) -> SearchDimensions:
        return super().build_search_dimensions(data) | {"step": RELATIVE_STEPS}

    def resolve_settings(self, candidate: Settings) -> Settings:
        settings = super().resolve_settings(candidate)
        if "step" in candidate:
            normalized_step = candidate["step"] * compute_max_normalized_step(self.params)
            max_squared_norm = self.compute_sample_diagonal(settings).max() + self.fit_intercept
            settings["step"] = normalized_step / max_squared_norm
        return settings

    def create_recursion(self, settings: Settings) -> Recursion:
        schedule = create_step_schedule(self.params, settings["step"])
        arguments = self.build_recursion_arguments(settings)
        return create_recursion("klms", *arguments, schedule, float(settings.get("penalty", 0)))


class QKLMSFamily(KLMSFamily):
    @property
    def depends_on_first_rows(self) -> bool:
        uses_spread = is_auto(self.params["radius"]) and not self.is_radial
        return uses_spread or super().depends_on_first_rows

    def resolve_settings(self, candidate: Settings) -> Settings:
        settings = super().resolve_settings(candidate)
        if not is_auto(self.params["radius"]):
            return settings
        if self.is_radial:
            scale = np.array(settings["sigma"], float)
        else:
            scale = compute_column_rms(self.input_sample - self.input_sample.mean(axis=0))
            scale[scale == 0] = scale.max() or 1.0
        return settings | {"radius": RELATIVE_RADIUS * scale}

    def create_recursion(self, settings: Settings) -> Recursion:
        arguments = self.build_recursion_arguments(settings)
        radius = np.array(settings["radius"], float).squeeze()
        if radius.size not in (1, self.input_count):
            raise InputError(
                f"model.radius has {radius.size} values, but the data has {self.input_count} "
                "inputs. Give one radius, or one for each input."
            )
        schedule = create_step_schedule(self.params, settings["step"])
        return create_recursion("qklms", *arguments, schedule, radius)


class KRLSFamily(KernelFilterFamily):
    rate_parameter = "threshold"

    def build_search_dimensions(self, data: TrainingSet) -> SearchDimensions:
        return super().build_search_dimensions(data) | {"threshold": RELATIVE_THRESHOLDS}

    def resolve_settings(self, candidate: Settings) -> Settings:
        settings = super().resolve_settings(candidate)
        if "threshold" in candidate:
            settings["threshold"] *= self.compute_sample_diagonal(settings).mean()
        return settings

    def create_recursion(self, settings: Settings) -> Recursion:
        arguments = self.build_recursion_arguments(settings)
        return create_recursion("krls", *arguments, float(settings["threshold"]))

    @property
    def max_trial_rows(self) -> int:
        return 800

    def get_divergence_hint(self, settings: Settings) -> str:
        return "Scale the data, or raise model.threshold."
