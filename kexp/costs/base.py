"""The `Cost` protocol and its registry."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

from scipy import sparse

from kexp.core.arrays import Array
from kexp.core.components import Component
from kexp.core.errors import InputError
from kexp.core.problem import (
    DEFAULT_TOLERANCE,
    IndefiniteTerm,
    RidgeParameters,
    RidgeProblem,
    SolverCache,
    TargetScaling,
)
from kexp.core.registry import Registry
from kexp.core.statistics import compute_column_mean
from kexp.core.training_set import TrainingSet


class Cost(Component):
    """A cost that reduces to a `RidgeProblem`. The base class is the sum of squared errors.

    A quadratic cost ‖R·e‖² defines `build_coupling`, and the capabilities follow from that::

        @register_cost("ar1")
        @dataclass(frozen=True)
        class AutoregressiveCost(Cost):
            correlation: float = 0.5

            def build_coupling(self, row_count):
                return eye_array(row_count) - self.correlation * eye_array(row_count, k=-1)

    A cost that is not quadratic subclasses `ReweightingCost`.
    """

    # The fit alternates between solving and `update_weights`.
    is_reweighted: ClassVar[bool] = False

    @property
    def couples_rows(self) -> bool:
        """Whether R is not diagonal, so that the order of the rows matters."""
        return type(self).build_coupling is not Cost.build_coupling

    @property
    def is_weighted_mse(self) -> bool:
        """Whether each solve minimizes a weighted sum of squared errors, as a Gaussian process."""
        return not self.couples_rows and self.variance_scale == 1

    @property
    def supports_leave_one_out(self) -> bool:
        """Whether the closed form for leave-one-out errors holds."""
        return self.is_weighted_mse

    @property
    def supports_sample_weight(self) -> bool:
        return not self.couples_rows

    @property
    def supports_streaming(self) -> bool:
        """Whether the cost is a sum of squares that can be accumulated over chunks of rows."""
        return not self.couples_rows and not self.is_reweighted

    @property
    def is_indefinite(self) -> bool:
        """Whether the cost has only a stationary point, which needs explicit features."""
        return False

    @property
    def variance_scale(self) -> float:
        """The factor on Σ(e − ē)², relative to the factor on s·ē²."""
        return 1.0

    @property
    def shrinks_targets(self) -> bool:
        return type(self).shrink_targets is not Cost.shrink_targets

    @property
    def history_rows(self) -> int:
        """The number of earlier rows that `build_stream_coupling` needs before each chunk."""
        return 0

    def build_coupling(self, row_count: int) -> Any:
        """Return R as an invertible `row_count` × `row_count` matrix, or None for the identity."""
        return None

    def build_stream_coupling(self, row_count: int) -> Any:
        """Return the S in RᵀR = I + SᵀS, if the cost both couples rows and supports streaming."""
        raise NotImplementedError

    def build_indefinite_term(self, row_count: int) -> IndefiniteTerm | None:
        return None

    def shrink_targets(self, targets: Array, ones: Array | float, mean: Array) -> Array:
        """Return the targets to fit. This is linear in `targets` and `ones`, which may be sums."""
        return targets

    def build_parameters(
        self, ridge: float, fit_intercept: bool, tolerance: float = DEFAULT_TOLERANCE
    ) -> RidgeParameters:
        scale = self.variance_scale
        return RidgeParameters(ridge / scale, 0.0 if fit_intercept else 1 / scale, tolerance)

    def build_problem[Space](
        self,
        function_space: Space,
        data: TrainingSet,
        ridge: float,
        fit_intercept: bool = True,
        tolerance: float = DEFAULT_TOLERANCE,
        cache: SolverCache | None = None,
    ) -> RidgeProblem[Space]:
        """Return the ridge problem with this cost's minimizer, at unit spread and mean weight."""
        scaling = TargetScaling.from_data(data, fit_intercept)
        targets, weights = scaling.scale_targets(data.targets), data.weights
        if self.shrinks_targets:
            targets = self.shrink_targets(targets, 1.0, compute_column_mean(targets, weights))
        if weights is not None:
            self.check_sample_weight()
            weights, ridge = weights / weights.mean(), ridge / weights.mean()
        return RidgeProblem(
            function_space,
            TrainingSet(data.X, targets, weights, self._build_sparse_coupling(len(data))),
            self.build_parameters(ridge, fit_intercept, tolerance),
            scaling,
            self.build_indefinite_term(len(data)),
            cache or SolverCache(),
        )

    def check_sample_weight(self) -> None:
        """Raise `InputError` unless the cost supports sample weights."""
        if not self.supports_sample_weight:
            names = COSTS.list_names(lambda cost_class: cost_class is type(self))
            name = names[0] if names else type(self).__name__
            raise InputError(f"The {name} cost couples rows, so it takes no sample weights.")

    def _build_sparse_coupling(self, row_count: int) -> Any:
        if (coupling := self.build_coupling(row_count)) is None:
            return None
        if coupling.shape != (row_count, row_count):
            raise InputError(
                f"{type(self).__name__}.build_coupling returned shape {coupling.shape}; expected "
                f"{(row_count, row_count)}."
            )
        return sparse.csr_array(coupling, dtype=float)


COSTS: Registry[type[Cost]] = Registry("cost")


def register_cost(name: str) -> Callable[[type[Cost]], type[Cost]]:
    """Return a decorator that registers a `Cost` subclass.

    Parameters
    ----------
    name : str
        The value of `cost` that selects it.

    References
    ----------
    Holland and Welsch (1977). Robust regression using iteratively reweighted least-squares.

    Examples
    --------
    >>> import kexp, numpy as np
    >>> @kexp.register_cost("huber")
    ... class HuberCost(kexp.ReweightingCost):
    ...     def update_weights(self, residuals):
    ...         return 1 / np.maximum(np.abs(residuals), 1)
    >>> X = np.linspace(-3, 3, 100)[:, None]
    >>> kexp.KernelRidge(cost="huber").fit(X, np.sin(X[:, 0])).predict([[1.0]]).round(1)
    array([0.8])
    """
    return COSTS.register(name)


def create_cost(value: str | Cost, /, **settings: Any) -> Cost:
    """Return a cost object unchanged, or construct a named one from the `settings` that it uses."""
    return value if isinstance(value, Cost) else COSTS[value].from_settings(settings)


@register_cost("mse")
@dataclass(frozen=True)
class MSECost(Cost):
    """Σe²."""
