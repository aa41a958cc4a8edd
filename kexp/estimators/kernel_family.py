"""The family of the models that have a kernel: its widths and ridge prior."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from kexp.core.arrays import Array
from kexp.core.constraints import is_auto
from kexp.core.statistics import compute_neighbor_distance, subsample_rows
from kexp.core.training_set import TrainingSet
from kexp.kernels import Kernel, RadialKernel, resolve_kernel
from kexp.kernels.base import broadcast_sigma
from kexp.model_selection.bandwidths import WidthLearner, compute_input_scales
from kexp.model_selection.family import ModelFamily
from kexp.model_selection.hyperparameters import tune_hyperparameters
from kexp.model_selection.space import Candidate, SearchDimension, SearchSpace

# The prior on a width is log-normal, one-sided above the distance between neighboring rows.
LOG_WIDTH_STD, WIDTH_PRIOR_ROWS = 2.0, 64
TYPICAL_ROWS = 256
MAX_RANGE_ROWS = 20_000
OCTAVES_PER_SURVEYED_WIDTH = 1.5


class KernelFamily(ModelFamily):
    def __init__(self, params: Mapping[str, Any], data: TrainingSet, seed: int) -> None:
        super().__init__(params, data, seed)
        self.kernel_class = resolve_kernel(params.get("kernel", "gaussian"))
        self.typical_inputs = subsample_rows(data.X, TYPICAL_ROWS).copy()
        self.hyperparameters = tune_hyperparameters(self.kernel_class, params, data, seed)
        self._noise_variance = 0.0
        if not self.kernel_class.searches_bandwidth:
            kernel = self.create_kernel(Candidate(None, 0.0))
            self._noise_variance = kernel.compute_noise_variance(self.typical_inputs)

    def create_kernel(self, candidate: Candidate) -> Kernel:
        width = {"sigma": candidate.width} if self.kernel_class.searches_bandwidth else {}
        return self.kernel_class.from_settings({**self.params, **self.hyperparameters, **width})

    def get_ridge(self, candidate: Candidate) -> float:
        return super().get_ridge(candidate) + self._noise_variance

    def adapt_kernel(self, X: Array, candidate: Candidate) -> Kernel:
        return self.create_kernel(candidate).adapt_to_inputs(X, self.fit_intercept)

    def compute_mean_diagonal(self, candidate: Candidate) -> float:
        if self.kernel_class.is_radial:
            return 1.0
        kernel = self.adapt_kernel(self.typical_inputs, candidate)
        return float(kernel.compute_diagonal(self.typical_inputs).mean()) or 1.0

    def compute_signal_to_noise(self, candidate: Candidate) -> float:
        has_prior = self.is_ridge_relative and self.kernel_class.searches_bandwidth
        return 1 / candidate.ridge if has_prior else 0.0

    def compute_width_penalty(self, candidate: Candidate) -> float:
        """Among widths that few rows cannot tell apart, prefer the one that extrapolates least."""
        is_searched = is_auto(self.params["sigma"]) and self.params["sigma_grid"] is None
        if not (is_searched and self.kernel_class.is_radial):
            return 0.0
        points = subsample_rows(self.typical_inputs, WIDTH_PRIOR_ROWS) / candidate.width
        excess = max(-np.log(compute_neighbor_distance(points)), 0.0)
        return float(excess / LOG_WIDTH_STD) ** 2 / 2

    def describe_candidate(self, candidate: Candidate) -> dict[str, Any]:
        described = self.hyperparameters | {"ridge": super().get_ridge(candidate)}
        if self.capacity:
            described |= self.capacity.describe_candidate(candidate)
        if not self.kernel_class.searches_bandwidth:
            return described
        return {"sigma": np.array(candidate.width).tolist()} | described

    def build_search_space(self, data: TrainingSet) -> SearchSpace:
        ridges, sigma = self.build_ridge_dimension(len(data)), self.params["sigma"]
        if not self.kernel_class.searches_bandwidth:
            # A stream on a Fourier grid reads a Gaussian kernel object's width from the candidate.
            kernel = self.create_kernel(Candidate(None, 0.0))
            width = kernel.sigma if isinstance(kernel, RadialKernel) else 1.0
            return SearchSpace(SearchDimension([width]), ridges)
        if not is_auto(sigma):
            widths = broadcast_sigma(sigma, data.X.shape[1])
            return SearchSpace(
                SearchDimension([widths if np.ndim(sigma) else float(sigma)]), ridges
            )
        if self.params["sigma_grid"] is not None:
            return SearchSpace(SearchDimension.from_values(self.params["sigma_grid"]), ridges)
        X = data.X[self.sample_indices(data, MAX_RANGE_ROWS)]
        limits = self.create_kernel(Candidate(1.0, 0.0)).compute_search_ranges(X)["sigma"]
        count = round(-limits.min_octave / OCTAVES_PER_SURVEYED_WIDTH) + 3
        octaves = np.linspace(limits.min_octave, limits.max_octave, count).tolist()
        return SearchSpace(
            SearchDimension.from_reference(limits.reference, octaves),
            ridges,
            width_learner=self._create_width_learner(X, 2.0**limits.min_octave),
        )

    def _create_width_learner(self, X: Array, min_relative_width: float) -> WidthLearner | None:
        kernel, per_input = self.create_kernel(Candidate(1.0, 0.0)), self.params["per_input"]
        if not (per_input and isinstance(kernel, RadialKernel) and kernel.has_gradient()):
            return None
        if np.count_nonzero(scales := compute_input_scales(X)) < 2:
            return None
        is_forced = not is_auto(per_input)
        return WidthLearner(kernel, self.fit_intercept, scales, min_relative_width, is_forced)
