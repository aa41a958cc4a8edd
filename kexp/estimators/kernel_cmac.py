"""The kernel CMAC with weight smoothing."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from kexp.backends.tiles import compute_kernel_matrix
from kexp.core.arrays import Array
from kexp.core.constraints import is_auto
from kexp.core.errors import InputError
from kexp.core.problem import SolverCache
from kexp.core.training_set import TrainingSet
from kexp.estimators.batch import BatchRegressor
from kexp.estimators.docstrings import define_estimator
from kexp.features.cmac import CMACSpace, OverlayLayout
from kexp.features.quantizer import Quantizer
from kexp.kernels import TriangleKernel
from kexp.model_selection.family import MAX_SEARCH_ROWS, ModelFamily
from kexp.model_selection.ridge_path import Design, InterceptMode
from kexp.model_selection.space import Candidate, SearchDimension, SearchSpace
from kexp.solvers.cmac.association import SparseAssociation
from kexp.solvers.streams import CMACStream, Stream

SMOOTHINGS = (0.0, 1.0, 100.0)
MAX_DIAGONAL_WIDTH = 2048  # a diagonal overlay enumerates this many cells for every row
MAX_MERGED_POINTS = 10**5


class CMACFamily(ModelFamily):
    space_class = CMACSpace

    def __init__(self, params: Mapping[str, Any], data: TrainingSet, seed: int) -> None:
        super().__init__(params, data, seed)
        self._quantizer = Quantizer.from_inputs(
            data.X, params["bounds"], int(params["levels"]), bool(params["quantize"])
        )

    def build_search_space(self, data: TrainingSet) -> SearchSpace:
        smoothings: tuple[float, ...] = SMOOTHINGS if self._quantizer.floored else (0.0,)
        if not is_auto(self.params["smoothing"]):
            smoothings = (float(self.params["smoothing"]),)
        ridges = self.build_ridge_dimension(len(data))
        return SearchSpace(self._build_width_dimension(), ridges, smoothings)

    def _build_width_dimension(self) -> SearchDimension:
        if not is_auto(self.params["width"]):
            return SearchDimension([int(self.params["width"])])
        typical = self._quantizer.typical_width
        max_width = 256 * typical
        if self.params["overlay"] == "diagonal":
            max_width = min(8 * self._quantizer.levels, MAX_DIAGONAL_WIDTH)
        widths = sorted({math.ceil(2 ** (k / 4)) for k in range(int(4 * math.log2(max_width)) + 1)})
        initial_indices = {
            int(np.abs(np.log(widths) - np.log(typical * 3.0**k)).argmin()) for k in range(-2, 3)
        }
        return SearchDimension(widths, sorted(initial_indices), stride=3)

    def _build_layout(self, candidate: Candidate) -> OverlayLayout:
        overlay, count = self.params["overlay"], int(self.params["n_overlays"])
        layout = OverlayLayout(self._quantizer, overlay, candidate.width, count, self.seed)
        return layout.resolve_overlay(needs_cells=candidate.smoothing > 0)

    def build_function_space(self, X: Array, candidate: Candidate, cache: SolverCache) -> CMACSpace:
        return CMACSpace(self._build_layout(candidate), candidate.smoothing)

    def compute_design(self, X: Array, candidate: Candidate) -> Design:
        """Ignores the smoothing, with which leave-one-out gives only a starting point."""
        layout, points = self._build_layout(candidate), self._quantizer(X)
        if layout.is_full:
            matrix = compute_kernel_matrix(TriangleKernel(layout.width), points)
        else:
            association = SparseAssociation(layout, points)
            scales = np.full(association.cell_count, 1 / layout.overlay_count)
            matrix = association.compute_dual_matrix(scales)
        return Design(matrix, is_kernel=True)

    @property
    def intercept_mode(self) -> InterceptMode:
        return "mean" if self.fit_intercept else "none"

    def get_ridge(self, candidate: Candidate) -> float:
        """Return the ridge per overlay, because the number of overlays can overflow a float."""
        ridge = super().get_ridge(candidate)
        if self.is_ridge_relative:
            return ridge
        return ridge * (1 / self._build_layout(candidate).overlay_count)

    def describe_candidate(self, candidate: Candidate) -> dict[str, Any]:
        layout, ridge = self._build_layout(candidate), candidate.ridge
        if self.is_ridge_relative:
            ridge = self.get_ridge(candidate) * min(layout.overlay_count, 10**300)
        described = {"width": candidate.width, "smoothing": candidate.smoothing, "ridge": ridge}
        return described | {"overlay": layout.overlay}

    def supports_leave_one_out(self, candidate: Candidate) -> bool:
        return super().supports_leave_one_out(candidate) and candidate.smoothing == 0

    def get_max_search_rows(self, input_count: int) -> int:
        # In few inputs, the rows merge into a small number of quantized points.
        has_few_points = self._quantizer.levels**input_count <= MAX_MERGED_POINTS
        return MAX_SEARCH_ROWS if self._quantizer.floored and has_few_points else 0

    def open_stream(self, data: TrainingSet, candidate: Candidate) -> Stream:
        # Clipping to given bounds is what the user asked for. Clipping a drifting stream is not.
        is_inferred = self.params["bounds"] is None
        return CMACStream(
            CMACSpace(self._build_layout(candidate), candidate.smoothing),
            self.params["solver"],
            self.get_ridge(candidate),
            self.fit_intercept,
            (self._quantizer.low, self._quantizer.high) if is_inferred else None,
        )


@define_estimator
class KernelCMAC(BatchRegressor):
    """The kernel CMAC: minimizes Σe² + ridge·(‖w‖² + smoothing·Σⱼ Σ over active i of (dⱼ/m − wᵢ)²).

    Each of the m overlays has one active cell. Sample weights multiply the squared errors only.

    References
    ----------
    Horváth and Szabó (2007). Kernel CMAC with improved capability.

    Examples
    --------
    >>> import kexp, numpy as np
    >>> X = np.linspace(-3, 3, 200)[:, None]
    >>> model = kexp.KernelCMAC().fit(X, np.sin(X[:, 0]))
    >>> model.predict([[1.0]]).round(1)
    array([0.8])
    """

    levels: int = 128
    width: int | str = "auto"
    smoothing: float | str = "auto"
    overlay: str = "auto"
    n_overlays: int = 64
    quantize: bool = True
    bounds: Any = None

    family_class = CMACFamily

    def validate_params(self) -> None:
        super().validate_params()
        is_smoothed = not is_auto(self.smoothing) and self.smoothing != 0
        if not self.quantize and (is_smoothed or self.overlay not in ("auto", "full")):
            raise InputError(
                "model.quantize=false has no cells, so it needs model.overlay=full and "
                "model.smoothing=0."
            )

    def get_ignored_params(self) -> dict[str, str]:
        ignored = super().get_ignored_params()
        is_always_full = self.smoothing == 0 or not self.quantize
        if self.overlay in ("diagonal", "full") or (self.overlay == "auto" and is_always_full):
            ignored["n_overlays"] = "it applies only with overlay=random"
        return ignored
