"""Linear and polynomial least squares."""

from collections.abc import Mapping
from math import inf
from typing import Any

from kexp.core.arrays import Array
from kexp.core.problem import DEFAULT_TOLERANCE, RidgeProblem, SolverCache
from kexp.core.statistics import compute_origin, subsample_rows
from kexp.core.training_set import TrainingSet
from kexp.estimators.batch import BatchRegressor
from kexp.estimators.coefficients import get_coefficients, get_intercept
from kexp.estimators.docstrings import define_estimator
from kexp.features.polynomial import PolynomialFeatures
from kexp.model_selection.family import MAX_SEARCH_FEATURE_VALUES, ModelFamily
from kexp.model_selection.space import Candidate, SearchDimension, SearchSpace
from kexp.solvers.primal.gram import check_feature_memory
from kexp.solvers.streams import QRStream, Stream

# Users read the coefficients, so those must be accurate too, not only the predictions.
COEFFICIENT_TOLERANCE = 1e-10


class PolynomialFamily(ModelFamily):
    space_class = PolynomialFeatures
    is_rigid = True

    def __init__(self, params: Mapping[str, Any], data: TrainingSet, seed: int) -> None:
        super().__init__(params, data, seed)
        degree = int(params["degree"])
        # Centering changes only the rounding error, unless a ridge penalizes the raw powers.
        is_centered = self.fit_intercept and (degree == 1 or params["ridge"] == 0)
        self._features = PolynomialFeatures(compute_origin(data.X) * is_centered, degree)
        check_feature_memory(
            self._features.feature_count,
            len(data),
            f"Degree {degree} on {data.X.shape[1]} inputs",
            "Lower model.degree, or use model=krr model.kernel=polynomial.",
        )
        self._mean_diagonal = self._min_ridge_scale = 1.0
        if self.is_ridge_relative:
            squares = (self._features.transform_block(subsample_rows(data.X, 256)) ** 2).mean(
                axis=0
            )
            self._mean_diagonal = total = float(squares.sum()) or 1.0
            # A ridge that is negligible for the largest feature may still suppress the smallest.
            self._min_ridge_scale = max(squares[squares > 0].min(initial=total) / total, 1e-60)

    def build_search_space(self, data: TrainingSet) -> SearchSpace:
        ridges = self.build_ridge_dimension(len(data), self._min_ridge_scale)
        return SearchSpace(SearchDimension([None]), ridges)

    def build_function_space(
        self, X: Array, candidate: Candidate, cache: SolverCache
    ) -> PolynomialFeatures:
        return self._features

    def build_problem(
        self,
        data: TrainingSet,
        candidate: Candidate,
        tolerance: float = DEFAULT_TOLERANCE,
        cache: SolverCache | None = None,
    ) -> RidgeProblem[Any]:
        return super().build_problem(data, candidate, COEFFICIENT_TOLERANCE, cache)

    def compute_mean_diagonal(self, candidate: Candidate) -> float:
        return self._mean_diagonal

    def get_max_search_rows(self, input_count: int) -> int:
        return MAX_SEARCH_FEATURE_VALUES // self._features.feature_count

    def open_stream(self, data: TrainingSet, candidate: Candidate) -> Stream | None:
        if not self.cost.supports_streaming:
            return None
        operation = f"Streaming at degree {self._features.degree}"
        check_feature_memory(self._features.feature_count, inf, operation, "Lower model.degree.")
        return QRStream(self._features, self.cost, self.get_ridge(candidate), self.fit_intercept)


@define_estimator
class LeastSquares(BatchRegressor):
    """f(x) = wᵀφ(x) + b, where φ holds the inputs' monomials up to `degree`.

    `coef_` follows the order of scikit-learn's `PolynomialFeatures`, without the constant.

    References
    ----------
    Hoerl and Kennard (1970). Ridge regression: biased estimation for nonorthogonal problems.

    Examples
    --------
    >>> import kexp
    >>> model = kexp.LeastSquares().fit([[0], [1], [2]], [1, 3, 5])
    >>> model.coef_.round(6)
    array([2.])
    """

    ridge: float | str = 0.0
    cost: str = "mse"
    penalty: float = 1.0
    lag: int = 1
    degree: int = 1

    family_class = PolynomialFamily
    coef_ = property(get_coefficients)
    intercept_ = property(get_intercept)
