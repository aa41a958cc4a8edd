"""The classical CMAC, with weight smoothing."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from kexp.core.constraints import is_auto
from kexp.core.training_set import TrainingSet
from kexp.estimators.docstrings import define_estimator
from kexp.estimators.online.base import Filter
from kexp.estimators.online.family import RELATIVE_STEPS, FilterFamily
from kexp.features.bounds import ClippingBudget
from kexp.features.cmac import MAX_ENUMERATED_OVERLAYS, OverlayLayout
from kexp.features.quantizer import Quantizer
from kexp.filters import Recursion, create_recursion
from kexp.model_selection.filter_search import SearchDimensions, Settings
from kexp.model_selection.space import SearchDimension

SMOOTHINGS = SearchDimension.from_values((0, 0.01, 0.1, 1))


class CMACFilterFamily(FilterFamily):
    def __init__(self, params: Mapping[str, Any], data: TrainingSet, seed: int) -> None:
        super().__init__(params, data, seed)
        self._quantizer = Quantizer.from_inputs(data.X, params["bounds"], int(params["levels"]))
        self._is_range_inferred = params["bounds"] is None

    @classmethod
    def find_ignored_params(cls, params: Mapping[str, Any]) -> dict[str, str]:
        if params["overlay"] in ("diagonal", "full"):
            return {"n_overlays": "it applies only with overlay=random"}
        return {}

    def build_search_dimensions(self, data: TrainingSet) -> SearchDimensions:
        typical, input_count = self._quantizer.typical_width, self.input_count
        widths = np.unique(np.ceil(typical * 2.0 ** np.arange(-4, 3.1, 0.25)).astype(int)).tolist()
        if self.params["overlay"] == "full" and input_count > 1:  # a row updates width^N cells
            widths = [w for w in range(1, 33) if w**input_count <= MAX_ENUMERATED_OVERLAYS]
        start = int(np.abs(np.log(widths) - np.log(typical)).argmin())
        dimension = SearchDimension(widths, [start, *range(0, len(widths), 4)], stride=2)
        return {"width": dimension, "step": RELATIVE_STEPS, "smoothing": SMOOTHINGS}

    def resolve_settings(self, candidate: Settings) -> Settings:
        settings = super().resolve_settings(candidate)
        if is_auto(settings["overlay"]):
            full = replace(self._build_layout(settings), overlay="full")
            is_small = full.overlay_count <= MAX_ENUMERATED_OVERLAYS
            settings["overlay"] = "full" if is_small else "random"
        if "step" in candidate:
            settings["step"] /= 1 + settings["smoothing"]
        return settings

    def _build_layout(self, settings: Settings) -> OverlayLayout:
        width, count = int(settings["width"]), int(settings["n_overlays"])
        return OverlayLayout(self._quantizer, settings["overlay"], width, count, self.seed)

    def create_recursion(self, settings: Settings) -> Recursion:
        arguments = self._build_layout(settings), self.target_count, self.fit_intercept
        step, smoothing = float(settings["step"]), float(settings["smoothing"])
        return create_recursion("cmac", *arguments, step, smoothing)

    @property
    def centers_targets(self) -> bool:
        return self.fit_intercept

    @property
    def depends_on_first_rows(self) -> bool:
        return self._is_range_inferred

    def create_clipping_budget(self) -> ClippingBudget | None:
        # Clipping to given bounds is what the user asked for. Clipping a drifting stream is not.
        if not self._is_range_inferred:
            return None
        return ClippingBudget(self._quantizer.low, self._quantizer.high)

    def get_divergence_hint(self, settings: Settings) -> str:
        hint = super().get_divergence_hint(settings)
        return f"It is stable while step·(1 + smoothing) is under 2. {hint}"


@define_estimator
class CMAC(Filter):
    """The classical CMAC: each of the m active cells gets w += step·(e/m + smoothing·(d/m − w)).

    With an intercept, the targets d are centered by their mean, as in `KernelCMAC`.

    References
    ----------
    Albus (1975). A new approach to manipulator control: the cerebellar model articulation
    controller (CMAC).

    Horváth and Szabó (2007). Kernel CMAC with improved capability.

    Examples
    --------
    >>> import kexp, numpy as np
    >>> X = np.random.default_rng(0).uniform(-3, 3, (500, 1))
    >>> kexp.CMAC().fit(X, np.sin(X[:, 0])).predict([[1.0]]).round(1)
    array([0.8])
    """

    step: float | str = "auto"
    levels: int = 128
    width: int | str = "auto"
    smoothing: float | str = "auto"
    overlay: str = "auto"
    n_overlays: int = 64
    bounds: Any = None

    family_class = CMACFilterFamily
