"""The normal equations of random Fourier features in float32, refined in float64."""

from dataclasses import replace

from kexp.core.arrays import FLOAT32_EPS
from kexp.core.problem import RidgeProblem
from kexp.features.random_fourier import RandomFourierFeatures
from kexp.solvers.primal.cholesky import NormalEquationsSolver
from kexp.solvers.primal.gram import FactoredEquations, NormalEquations, accumulate_equations
from kexp.solvers.selection import register_solver

MIN_FEATURES = 400  # with fewer, refinement costs more than float32 saves


@register_solver("mixed", RandomFourierFeatures)
class Float32EquationsSolver(NormalEquationsSolver[RandomFourierFeatures]):
    label = "mixed"
    fallback = NormalEquationsSolver

    def estimate_cost(self, problem: RidgeProblem[RandomFourierFeatures]) -> float:
        """Half the float64 cost if refinement is expected to converge, and otherwise both."""
        return super().estimate_cost(problem) * (0.5 if self._is_float32_enough(problem) else 1.5)

    def compute_equations(self, problem: RidgeProblem[RandomFourierFeatures]) -> NormalEquations:
        float32 = not self.backend.is_gpu  # a GPU's float64 products are as fast
        return accumulate_equations(problem.function_space, problem.data, float32, self.backend)

    def _is_float32_enough(self, problem: RidgeProblem[RandomFourierFeatures]) -> bool:
        """Test the conditioning on a subsample, where it is worse than on all rows."""
        feature_map, data, ridge = problem.function_space, problem.data, problem.parameters.ridge
        size = feature_map.feature_count
        if self.backend.is_gpu or size < MIN_FEATURES or not feature_map.should_compile(len(data)):
            return False
        if FLOAT32_EPS * len(data) / size**0.5 < 0.05 * ridge:  # even for a singular Gram matrix
            return True
        if (step := len(data) // (2 * size)) < 8:
            return False
        sample = problem.cache.get_or_compute(
            "sample", size, lambda: accumulate_equations(feature_map, data[::step], float32=True)
        )
        parameters = replace(problem.parameters, ridge=ridge / step)
        return FactoredEquations(sample, parameters).contraction < 0.2
