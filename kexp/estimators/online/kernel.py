"""Filters that keep a dictionary of centers. With an intercept, they add 1 to the kernel."""

from typing import Any

import numpy as np

from kexp.core.arrays import Array
from kexp.estimators.docstrings import define_estimator
from kexp.estimators.multi_target import unstack_function
from kexp.estimators.online.base import Filter
from kexp.estimators.online.kernel_families import KLMSFamily, KRLSFamily, QKLMSFamily


def get_centers(estimator: Filter) -> Array:
    """The dictionary. For separately fitted targets, the union of their dictionaries."""
    bases: list[Any] = [function.basis for function in unstack_function(estimator.function_)]
    centers = [basis.centers for basis in bases]
    return centers[0] if len(centers) == 1 else np.unique(np.vstack(centers), axis=0)


@define_estimator
class KLMS(Filter):
    """Kernel LMS: each row becomes a center, with the coefficient α = step·e.

    References
    ----------
    Liu, Pokharel and Príncipe (2008). The kernel least-mean-square algorithm.

    Examples
    --------
    >>> import kexp, numpy as np
    >>> X = np.random.default_rng(0).uniform(-3, 3, (500, 1))
    >>> kexp.KLMS().fit(X, np.sin(X[:, 0])).predict([[1.0]]).round(1)
    array([0.8])
    """

    standardize: bool | str = "auto"
    kernel: Any = "gaussian"
    sigma: Any = "auto"
    degree: int = 3
    step: float | str = "auto"

    family_class = KLMSFamily
    centers_ = property(get_centers)


@define_estimator
class KRLMS(Filter):
    """KLMS with an error-variance term: row k gets α = step·(e + penalty·c), with c = e − ē.

    Then step·penalty·c/k is subtracted from each of the k coefficients.

    References
    ----------
    Liu, Pokharel and Príncipe (2008). The kernel least-mean-square algorithm.

    Examples
    --------
    >>> import kexp, numpy as np
    >>> X = np.random.default_rng(0).uniform(-3, 3, (500, 1))
    >>> kexp.KRLMS().fit(X, np.sin(X[:, 0])).predict([[1.0]]).round(1)
    array([0.8])
    """

    standardize: bool | str = "auto"
    kernel: Any = "gaussian"
    sigma: Any = "auto"
    degree: int = 3
    step: float | str = "auto"
    penalty: float = 1.0

    family_class = KLMSFamily
    centers_ = property(get_centers)


@define_estimator
class QKLMS(Filter):
    """Quantized KLMS: a row within `radius` of a center adds step·e to the nearest one's α.

    Any other row becomes a center, with α = step·e.

    References
    ----------
    Chen, Zhao, Zhu and Príncipe (2012). Quantized kernel least mean square algorithm.

    Examples
    --------
    >>> import kexp, numpy as np
    >>> X = np.random.default_rng(0).uniform(-3, 3, (500, 1))
    >>> kexp.QKLMS().fit(X, np.sin(X[:, 0])).predict([[1.0]]).round(1)
    array([0.8])
    """

    standardize: bool | str = "auto"
    kernel: Any = "gaussian"
    sigma: Any = "auto"
    degree: int = 3
    step: float | str = "auto"
    radius: Any = "auto"

    family_class = QKLMSFamily
    centers_ = property(get_centers)


@define_estimator
class KRLS(Filter):
    """Kernel RLS: recursive least squares on a sparse dictionary of centers.

    A row becomes a center if its squared distance from the centers' span exceeds `threshold`.

    References
    ----------
    Engel, Mannor and Meir (2004). The kernel recursive least-squares algorithm.

    Examples
    --------
    >>> import kexp, numpy as np
    >>> X = np.random.default_rng(0).uniform(-3, 3, (500, 1))
    >>> kexp.KRLS().fit(X, np.sin(X[:, 0])).predict([[1.0]]).round(1)
    array([0.8])
    """

    standardize: bool | str = "auto"
    kernel: Any = "gaussian"
    sigma: Any = "auto"
    degree: int = 3
    threshold: float | str = "auto"

    family_class = KRLSFamily
    centers_ = property(get_centers)
