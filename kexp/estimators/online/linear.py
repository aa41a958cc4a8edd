"""Linear filters, on the inputs or on their random Fourier features."""

from typing import Any

from kexp.estimators.coefficients import get_coefficients, get_intercept
from kexp.estimators.docstrings import define_estimator
from kexp.estimators.online.base import Filter
from kexp.estimators.online.linear_families import (
    ConsecutiveRLSFamily,
    LMSFamily,
    NLMSFamily,
    RLMSFamily,
    RLSFamily,
)


@define_estimator
class LMS(Filter):
    """Least mean squares: w += step·e·x, where e is the error before the update.

    With `n_frequencies`, x is replaced by its random Fourier features.

    References
    ----------
    Widrow and Hoff (1960). Adaptive switching circuits.

    Examples
    --------
    >>> import kexp, numpy as np
    >>> X = np.random.default_rng(0).uniform(-3, 3, (500, 1))
    >>> kexp.LMS().fit(X, 2 * X[:, 0] + 1).coef_.round(1)
    array([2.])
    """

    standardize: bool | str = "auto"
    n_frequencies: int | None = None
    kernel: Any = "gaussian"
    sigma: Any = "auto"
    step: float | str = "auto"

    family_class = LMSFamily
    coef_ = property(get_coefficients)
    intercept_ = property(get_intercept)


@define_estimator
class NLMS(Filter):
    """Normalized LMS: w += step·e·x/(epsilon + ‖x‖²).

    With `n_frequencies`, x is replaced by its random Fourier features.

    References
    ----------
    Nagumo and Noda (1967). A learning method for system identification.

    Examples
    --------
    >>> import kexp, numpy as np
    >>> X = np.random.default_rng(0).uniform(-3, 3, (500, 1))
    >>> kexp.NLMS().fit(X, 2 * X[:, 0] + 1).coef_.round(1)
    array([2.])
    """

    standardize: bool | str = "auto"
    n_frequencies: int | None = None
    kernel: Any = "gaussian"
    sigma: Any = "auto"
    step: float | str = "auto"
    epsilon: float | str = "auto"

    family_class = NLMSFamily
    coef_ = property(get_coefficients)
    intercept_ = property(get_intercept)


@define_estimator
class RLMS(Filter):
    """LMS with a variance term: w += step·(e·x + penalty·c·(x − x̄)).

    c is e − ē for `cost="error_variance"`, and −wᵀ(x − x̄) for `cost="output_variance"`.
    With `n_frequencies`, x is replaced by its random Fourier features.

    References
    ----------
    Widrow and Hoff (1960). Adaptive switching circuits.

    Examples
    --------
    >>> import kexp, numpy as np
    >>> X = np.random.default_rng(0).uniform(-3, 3, (500, 1))
    >>> kexp.RLMS(epochs=5).fit(X, 2 * X[:, 0] + 1).coef_.round(1)
    array([2.])
    """

    standardize: bool | str = "auto"
    n_frequencies: int | None = None
    kernel: Any = "gaussian"
    sigma: Any = "auto"
    step: float | str = "auto"
    cost: str = "error_variance"
    penalty: float = 1.0

    family_class = RLMSFamily
    coef_ = property(get_coefficients)
    intercept_ = property(get_intercept)


@define_estimator
class RLS(Filter):
    """Recursive least squares: w += Z·x·e, with Z⁻¹ = forgetting·Z⁻¹ + xxᵀ from Z⁻¹ = ridge·I.

    With `n_frequencies`, x is replaced by its random Fourier features.

    References
    ----------
    Haykin (2014). Adaptive Filter Theory, 5th edition.

    Gentleman (1973). Least squares computations by Givens transformations without square roots.

    Examples
    --------
    >>> import kexp, numpy as np
    >>> X = np.random.default_rng(0).uniform(-3, 3, (500, 1))
    >>> kexp.RLS().fit(X, 2 * X[:, 0] + 1).coef_.round(1)
    array([2.])
    """

    standardize: bool | str = "auto"
    n_frequencies: int | None = None
    kernel: Any = "gaussian"
    sigma: Any = "auto"
    ridge: float | str = "auto"
    forgetting: float | str = 1.0

    family_class = RLSFamily
    coef_ = property(get_coefficients)
    intercept_ = property(get_intercept)


@define_estimator
class ConsecutiveRLS(Filter):
    """Recursive least squares on Σe² + penalty·Σ(eᵢ − eᵢ₋lag)² + ridge·‖w‖².

    `penalty=-0.5` is error whitening, which removes the bias from white input noise.
    With `n_frequencies`, x is replaced by its random Fourier features.

    References
    ----------
    Rao, Erdogmus and Príncipe (2005). Error whitening criterion for adaptive filtering.

    Examples
    --------
    >>> import kexp, numpy as np
    >>> X = np.random.default_rng(0).uniform(-3, 3, (500, 1))
    >>> kexp.ConsecutiveRLS().fit(X, 2 * X[:, 0] + 1).coef_.round(1)
    array([2.])
    """

    standardize: bool | str = "auto"
    n_frequencies: int | None = None
    kernel: Any = "gaussian"
    sigma: Any = "auto"
    ridge: float | str = "auto"
    penalty: float = 1.0
    lag: int = 1

    family_class = ConsecutiveRLSFamily
    coef_ = property(get_coefficients)
    intercept_ = property(get_intercept)
