"""Weights for the members of an ensemble, from their out-of-sample predictions."""

import numpy as np
lazy from scipy.optimize import nnls

from kexp.core.arrays import Array

# Acts as this many rows on which the members' errors are uncorrelated, which spreads the weight
# where few rows cannot tell the members apart.
PRIOR_ROWS = 2.0
MIN_WEIGHT = 0.005  # a member below this is not worth its prediction time


def fit_convex_weights(errors: Array) -> Array:
    """Return convex weights that minimize the squared `errors`, which have a column per member."""
    sizes = np.sqrt(np.mean(errors**2, axis=0))
    if not sizes.all():
        return np.eye(len(sizes))[sizes.argmin()]
    # With w = v/sizes, the minimizer under Σw = 1 is proportional to that of ‖Ew‖² + (Σw − 1)².
    system = np.vstack(
        [errors / sizes, PRIOR_ROWS**0.5 * np.eye(len(sizes)), sizes.min() / sizes[None]]
    )
    weights = nnls(system, np.r_[np.zeros(len(system) - 1), 1.0])[0] / sizes
    weights[weights < MIN_WEIGHT * weights.sum()] = 0
    return weights / weights.sum()
