"""Detects that a stream's rows have left the region that its centers were drawn from.

Each row is measured by its inputs and by its distance to the nearest center. The distance alone
would miss a sorted input, whose narrow first range can give it a very large width. The inputs
alone would miss a new cluster inside their ranges.
"""

import numpy as np
from scipy.spatial.distance import cdist

from kexp.core.arrays import Array
from kexp.core.errors import InputError
from kexp.core.parallel import make_slices
from kexp.features.bounds import MAX_EXCEEDANCES, ClippingBudget, compute_inlier_range
from kexp.features.kernel_basis import KernelBasis

# In interquartile ranges. A fraction of the whole range could span the bulk of a skewed input.
RANGE_MARGIN = 0.25


def create_coverage_budget(basis: KernelBasis, X: Array) -> ClippingBudget:
    """Return the budget of uncovered rows, given the rows X that the centers were drawn from."""
    # The second nearest center, because the most isolated rows of X have become centers.
    measures = _append_center_distance(basis, X, rank=min(1, basis.feature_count - 1))
    low, high = compute_inlier_range(measures)
    margin = RANGE_MARGIN * np.ptp(np.quantile(measures, [0.25, 0.75], axis=0), axis=0)
    low[-1] = 0.0
    budget = ClippingBudget(low - margin, high + margin, remaining=MAX_EXCEEDANCES)
    return budget.charge_rows(measures)


def charge_uncovered_rows(budget: ClippingBudget, basis: KernelBasis, X: Array) -> ClippingBudget:
    """Return the budget after this chunk, or raise `InputError`."""
    return budget.charge_rows(_append_center_distance(basis, X, rank=0), _build_coverage_error)


def _append_center_distance(basis: KernelBasis, X: Array, rank: int) -> Array:
    # One call, because a kernel may scale relative to the first row that it is given.
    scaled = basis.kernel.scale_inputs(np.vstack([basis.centers, X]))
    centers, points = np.split(scaled, [basis.feature_count])
    distances = np.empty(len(X))
    for rows in make_slices(len(X), basis.block_rows):
        block = cdist(points[rows], centers)
        distances[rows] = np.partition(block, rank)[:, rank] if rank else block.min(axis=1)
    return np.column_stack([X, distances])


def _build_coverage_error(measures: Array, low: Array, high: Array, j: int) -> InputError:
    values = measures[:, j]
    cause = (
        f"Input {j} runs from {values.min():g} to {values.max():g} in this chunk, but the centers "
        f"cover {low[j]:g} to {high[j]:g}"
        if j < len(low) - 1
        else f"{np.count_nonzero(values > high[j]):,} of this chunk's {len(values):,} rows are far "
        "from every center"
    )
    return InputError(
        f"{cause}, so the chunk was not added. The centers were drawn from the first rows, and the "
        "stream is sorted or has drifted. Shuffle the rows, or start a new model with a first "
        "chunk that is drawn from the whole stream and includes its extremes."
    )
