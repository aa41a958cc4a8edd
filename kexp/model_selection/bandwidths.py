"""Proposes one kernel width per input. The search validates each proposal."""

from dataclasses import dataclass, replace

import numpy as np

from kexp.backends.tiles import compute_kernel_matrix
from kexp.core.arrays import Array
from kexp.core.training_set import TrainingSet
from kexp.kernels import RadialKernel
from kexp.model_selection.likelihood import learn_widths
from kexp.model_selection.ridge_path import Design, InterceptMode, predict_leave_one_out
from kexp.model_selection.screening import InputScreen

MAX_SCREENING_ROUNDS = 3
MIN_ROWS_PER_SELECTED_INPUT = 8
MAX_SELECTED_FRACTION = 0.7  # above this, learning the widths of all inputs does as well
IGNORED_WIDTH = 1e6  # in units of the input's scale
# The widths, in units of the inputs' scales, and the ridges among which a subset's search starts.
START_WIDTHS = (1.0, 0.3, 0.1)
START_RIDGES = np.logspace(-4, 1, 6)
START_ROWS = 300


@dataclass(frozen=True)
class WidthProposal:
    widths: Array
    ridge: float
    parameter_count: float  # the degrees of freedom that were fitted to the rows


def compute_input_scales(X: Array) -> Array:
    """Return each input's standard deviation, or its range if it has only two values.

    A rare indicator has a small deviation, which would put its rows far from all others.
    """
    low, high = X.min(axis=0), X.max(axis=0)
    is_binary = ((low == X) | (high == X)).all(axis=0)
    return np.where(is_binary, high - low, (X - X[0]).std(axis=0))


@dataclass(frozen=True)
class WidthLearner:
    """Maximizes the marginal likelihood of a radial kernel over all inputs, or a screened few."""

    kernel: RadialKernel
    fit_intercept: bool
    scales: Array  # 0 for a constant input
    min_relative_width: float
    is_forced: bool

    @property
    def input_count(self) -> int:
        """The number of inputs that are not constant."""
        return int(np.count_nonzero(self.scales))

    def learn_all(
        self, blocks: list[TrainingSet], relative_width: float, ridge: float
    ) -> WidthProposal:
        """Start from `relative_width` times the data's size, in units of each input's scale."""
        relative_width = float(np.clip(relative_width, self.min_relative_width, 2))
        return self._learn_subset(blocks, np.flatnonzero(self.scales), relative_width, ridge)

    def learn_screened(self, data: TrainingSet, screened_data: TrainingSet) -> WidthProposal | None:
        """Fit `data` on the inputs that pass a test on `screened_data`, then on the residuals."""
        max_count = len(data) // MIN_ROWS_PER_SELECTED_INPUT
        significance = InputScreen(screened_data.X).compute_significance(screened_data.targets)
        selected, proposal = np.empty(0, int), None
        for _ in range(MAX_SCREENING_ROUNDS):
            significance[selected] = 0
            added = np.argsort(-significance)[: np.count_nonzero(significance > 1)]
            if len(selected) + len(added) > MAX_SELECTED_FRACTION * self.input_count:
                break
            if len(added := added[: max_count - len(selected)]) == 0:
                break
            selected = np.sort(np.r_[selected, added])
            proposal = self._learn_subset([data], selected, *self._find_start(data, selected))
            predictions = self._predict_left_out(data, proposal.widths, np.array([proposal.ridge]))
            residuals = np.nan_to_num(data.targets - predictions[0])
            significance = InputScreen(data.X).compute_significance(residuals)
        return proposal

    def _learn_subset(
        self, blocks: list[TrainingSet], inputs: Array, relative_width: float, ridge: float
    ) -> WidthProposal:
        widths = self._expand_widths(inputs, relative_width)
        blocks = [replace(block, X=block.X[:, inputs]) for block in blocks]
        widths[inputs], ridge = learn_widths(
            self.kernel, blocks, widths[inputs], ridge, self.fit_intercept
        )
        # Selecting an input costs as much as the information needed to name it.
        parameter_count = len(inputs) * (1 + np.log(self.input_count / len(inputs))) - 1
        return WidthProposal(widths, ridge, float(parameter_count))

    def _expand_widths(self, inputs: Array, relative_width: float) -> Array:
        widths = IGNORED_WIDTH * np.where(self.scales > 0, self.scales, self.scales.max())
        widths[inputs] = relative_width * len(inputs) ** 0.5 * self.scales[inputs]
        return widths

    def _find_start(self, data: TrainingSet, inputs: Array) -> tuple[float, float]:
        data = data[:: -(-len(data) // START_ROWS)]
        predictions = np.array(
            [
                self._predict_left_out(data, self._expand_widths(inputs, width), START_RIDGES)
                for width in START_WIDTHS
            ]
        )
        errors = np.nan_to_num(np.abs(predictions - data.targets).mean(axis=(2, 3)), nan=np.inf)
        width_index, ridge_index = np.unravel_index(errors.argmin(), errors.shape)
        return START_WIDTHS[width_index], float(START_RIDGES[ridge_index])

    def _predict_left_out(self, data: TrainingSet, widths: Array, ridges: Array) -> Array:
        matrix = compute_kernel_matrix(
            replace(self.kernel, sigma=widths).adapt_to_inputs(data.X), data.X
        )
        mean_weight = data.total_weight / len(data)
        intercept: InterceptMode = "free" if self.fit_intercept else "none"
        design = Design(matrix, is_kernel=True)
        return predict_leave_one_out(
            design, data, np.arange(len(data)), ridges * mean_weight, intercept
        )
