"""The cost on differences of consecutive errors."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg, sparse

from kexp.core.problem import IndefiniteTerm
from kexp.costs.base import Cost, register_cost

MAX_INDEFINITE_PENALTY = -0.25  # at and below this penalty, the cost has no minimum


@register_cost("consecutive")
@dataclass(frozen=True)
class ConsecutiveCost(Cost):
    """Σe² + penalty·Σ(eᵢ − eᵢ₋lag)²."""

    penalty: float = 1.0
    lag: int = 1

    @property
    def couples_rows(self) -> bool:
        return self.penalty != 0

    @property
    def supports_sample_weight(self) -> bool:
        return False

    @property
    def supports_streaming(self) -> bool:
        return self.penalty >= 0

    @property
    def is_indefinite(self) -> bool:
        return self.penalty <= MAX_INDEFINITE_PENALTY

    @property
    def history_rows(self) -> int:
        return self.lag

    def build_coupling(self, row_count: int) -> Any:
        """Return the Cholesky factor of I + penalty·ΔᵀΔ, which has two nonzero diagonals."""
        n, penalty, lag = row_count, self.penalty, self.lag
        if not self.couples_rows or self.is_indefinite or lag >= n:
            return None
        # Sorting the rows by index modulo lag makes the matrix tridiagonal.
        order = np.argsort(np.arange(n) % lag, kind="stable")
        has_previous, has_next = order >= lag, order < n - lag
        bands = np.array([-penalty * has_previous, 1 + penalty * has_previous + penalty * has_next])
        factor = np.empty((2, n))
        factor[:, order] = linalg.cholesky_banded(bands)
        return sparse.diags_array([factor[1], factor[0, lag:]], offsets=[0, lag], format="csr")

    def build_stream_coupling(self, row_count: int) -> Any:
        return self.penalty**0.5 * self._build_differences(row_count)

    def build_indefinite_term(self, row_count: int) -> IndefiniteTerm | None:
        if not self.is_indefinite:
            return None
        return IndefiniteTerm(self.penalty, self._build_differences(row_count))

    def _build_differences(self, row_count: int) -> Any:
        """Return Δ, whose rows compute eᵢ − eᵢ₋lag."""
        identity = sparse.eye_array(row_count, format="csr")
        return identity[min(self.lag, row_count) :] - identity[: max(row_count - self.lag, 0)]
