"""Ridge regression on random Fourier features."""

from collections.abc import Mapping
from dataclasses import replace
from math import inf
from typing import Any

from numpy.typing import ArrayLike

from kexp.backends import nufft
from kexp.core.arrays import EPS, Array
from kexp.core.problem import SolverCache
from kexp.core.training_set import TrainingSet
from kexp.estimators.batch import BatchRegressor
from kexp.estimators.docstrings import define_estimator
from kexp.estimators.kernel_family import KernelFamily
from kexp.estimators.parameters import check_spectrum
from kexp.features.random_fourier import RandomFourierFeatures
from kexp.model_selection.capacity import Capacity
from kexp.model_selection.family import MAX_SEARCH_FEATURE_VALUES, MAX_SEARCH_ROWS
from kexp.model_selection.space import Candidate
from kexp.solvers.primal.gram import check_feature_memory, estimate_gram_seconds
from kexp.solvers.streams import GramStream, QRStream, Stream

# A stream cannot refine its normal equations. Down to this ridge per unit of row weight, their
# rounding changes predictions among the rows by under 1e-6 of the targets' spread.
MIN_RELATIVE_GRAM_RIDGE = 3e-10
MAX_EXCESS_ERROR = 0.01  # of the squared error, by a bound that few features reach
INITIAL_FREQUENCY_COUNT = 500


class RandomFourierFamily(KernelFamily):
    space_class = RandomFourierFeatures
    faster_choice = "a lower model.n_frequencies"
    capacity: Capacity

    def __init__(self, params: Mapping[str, Any], data: TrainingSet, seed: int) -> None:
        super().__init__(params, data, seed)
        self.capacity = Capacity.from_params(
            params, "n_frequencies", INITIAL_FREQUENCY_COUNT, len(data), 2
        )
        self._frequency_count = self.capacity.counts[0]
        self.check_capacity(self._frequency_count)

    def check_capacity(self, count: int, is_stream: bool = False) -> None:
        may_solve_dual = self.params["solver"] in ("auto", "qr") and not is_stream
        check_feature_memory(
            2 * count,
            max(self.training_shape) if may_solve_dual else inf,
            f"Fitting {count:g} frequencies",
            "Lower model.n_frequencies, or use model=krr.",
        )

    def estimate_fit_seconds(self, candidate: Candidate) -> float:
        row_count, input_count = self.training_shape
        if nufft.is_available(input_count):
            return 0.0
        order, length = sorted([2 * self.capacity.get_count(candidate), row_count])
        return estimate_gram_seconds(order, length)

    def _draw_features(self, candidate: Candidate) -> RandomFourierFeatures:
        count = self.capacity.get_count(candidate)
        return RandomFourierFeatures.from_kernel(
            self.create_kernel(candidate), self.typical_inputs, count, self.seed
        )

    def build_function_space(
        self, X: Array, candidate: Candidate, cache: SolverCache
    ) -> RandomFourierFeatures:
        return self._draw_features(candidate)

    def get_max_search_rows(self, input_count: int) -> int:
        # In few inputs, a non-uniform FFT sums the rows without computing their features.
        is_gaussian = self.kernel_class.has_gaussian_profile
        if input_count < 3 and is_gaussian and not self.cost.couples_rows:
            return MAX_SEARCH_ROWS
        return MAX_SEARCH_FEATURE_VALUES // (2 * self._frequency_count)

    @property
    def _min_gram_ridge(self) -> float:
        return MIN_RELATIVE_GRAM_RIDGE * self.mean_weight * self.stream_row_count

    def adapt_to_stream(self, candidate: Candidate) -> Candidate:
        """Raise a tuned ridge to where normal equations replace QR, if that hardly adds error."""
        ratio = self._min_gram_ridge / self.get_ridge(candidate) if self.is_ridge_relative else 0
        # Under the prior that the tuned ridge implies, each feature adds at most ratio/4n of the
        # noise variance to the squared error.
        excess_error = 2 * self.capacity.get_count(candidate) * ratio / 4 / self.stream_row_count
        if ratio <= 1 or excess_error > MAX_EXCESS_ERROR or self.params["solver"] == "qr":
            return candidate
        return replace(candidate, ridge=candidate.ridge * ratio * (1 + 4 * EPS))

    def open_stream(self, data: TrainingSet, candidate: Candidate) -> Stream | None:
        if not self.cost.supports_streaming:
            return None
        self.check_capacity(self.capacity.get_count(candidate), is_stream=True)
        ridge = self.get_ridge(candidate)
        is_stable = ridge >= self._min_gram_ridge
        stream_class = GramStream if is_stable and self.params["solver"] != "qr" else QRStream
        return stream_class(self._draw_features(candidate), self.cost, ridge, self.fit_intercept)


@define_estimator
class RandomFourierRidge(BatchRegressor):
    """Ridge regression on φ(x) = [cos uᵀx, sin uᵀx]/√M.

    The M = `n_frequencies` vectors u are drawn from the kernel's spectrum.

    References
    ----------
    Rahimi and Recht (2007). Random features for large-scale kernel machines.

    Examples
    --------
    >>> import kexp, numpy as np
    >>> X = np.linspace(-3, 3, 200)[:, None]
    >>> model = kexp.RandomFourierRidge(n_frequencies=50).fit(X, np.sin(X[:, 0]))
    >>> model.predict([[1.0]]).round(1)
    array([0.8])
    """

    cost: str = "mse"
    penalty: float = 1.0
    lag: int = 1
    sigma: Any = "auto"
    per_input: bool | str = "auto"
    sigma_grid: ArrayLike | None = None
    kernel: str = "gaussian"
    n_frequencies: int | str = "auto"
    device: str = "auto"

    family_class = RandomFourierFamily

    def validate_params(self) -> None:
        super().validate_params()
        check_spectrum(self.kernel, alternative_model="krr")

    def predict(self, X: ArrayLike, return_std: bool = False) -> Any:
        """With `return_std`, also return the standard deviation of a new target at each row."""
        return self._predict_with_std(X) if return_std else super().predict(X)
