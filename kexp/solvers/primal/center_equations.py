"""The Nyström normal equations on the kernel values themselves, without their normalization.

With K the kernel between rows and centers, and P that among the centers, the matrix is
KᵀK + ridge·P. This halves the cost of a row, but squares the condition number of P.
"""

from dataclasses import replace

import numpy as np

from kexp.core.arrays import EPS, Array
from kexp.core.problem import RidgeParameters, RidgeProblem
from kexp.features.nystrom import NystromFeatures
from kexp.solvers.primal.gram import FactoredEquations, NormalEquations

# With fewer, a refinement costs more than the normalization.
MIN_CENTERS, MIN_ROWS_PER_CENTER = 200, 8
MAX_ESTIMATED_CONTRACTION = 0.1


def should_skip_normalization(problem: RidgeProblem[NystromFeatures]) -> bool:
    """Return whether `CenterEquations` are expected to be faster, and to refine."""
    features, data, ridge = problem.function_space, problem.data, problem.parameters.ridge
    size = features.feature_count
    if size < MIN_CENTERS or len(data) < MIN_ROWS_PER_CENTER * size or ridge <= 0:
        return False
    return estimate_contraction(features, data.total_weight, ridge) < MAX_ESTIMATED_CONTRACTION


def estimate_contraction(features: NystromFeatures, total_weight: float, ridge: float) -> float:
    """Take the centers as a sample of the rows, so that KᵀK is a multiple of P²."""
    size, normalization = features.feature_count, features.normalization
    vector = np.random.default_rng(0).standard_normal(size)
    for _ in range(3):  # power iteration on the inverse of P
        vector = normalization @ (vector / np.linalg.norm(vector) @ normalization)
    eigenvalue = 1 / float(np.linalg.norm(vector))
    min_eigenvalue = eigenvalue * (total_weight / size * eigenvalue + ridge)
    max_diagonal = total_weight * float(np.mean(features.center_matrix**2, axis=0).max())
    return 2 * EPS * size**0.5 * max_diagonal / min_eigenvalue


class CenterEquations(FactoredEquations):
    """The factored equations of a kernel basis, with the ridge on the function's kernel norm."""

    def __init__(
        self, equations: NormalEquations, parameters: RidgeParameters, center_matrix: Array
    ) -> None:
        self._penalty = parameters.ridge * center_matrix
        self._max_leverage = center_matrix.diagonal().max() / parameters.ridge
        gram = equations.gram + self._penalty
        penalized = replace(equations, gram=gram, scales=np.sqrt(gram.diagonal()))
        super().__init__(penalized, replace(parameters, ridge=0.0))

    def _apply_penalty(self, weights: Array) -> Array:
        return self._penalty @ weights

    def _compute_norm(self, weights: Array) -> float:
        """Return the bound on a prediction's error after a solve, divided by `contraction`.

        With A the matrix, the error of `weights` is √(rounding·contraction)·‖scales∘weights‖ in the
        norm of A, and a row's kernel values have at most √max_leverage in that of A⁻¹.
        """
        norm = np.linalg.norm(weights * self._scales[:, None], axis=0).max()
        return float(
            norm * np.sqrt(self._max_leverage * self._equations.rounding / self.contraction)
        )
