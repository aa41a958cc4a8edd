"""Kernel filters whose memory and time per row are bounded by `max_centers`."""

from typing import Any

from kexp.estimators.docstrings import define_estimator
from kexp.estimators.online.base import Filter
from kexp.estimators.online.kernel import get_centers
from kexp.estimators.online.tracking_families import (
    FBKRLSFamily,
    KAPFamily,
    KMCCFamily,
    KRLSTFamily,
    SWKRLSFamily,
)


@define_estimator
class SWKRLS(Filter):
    """Sliding-window KRLS: kernel ridge on the last `max_centers` rows.

    References
    ----------
    Van Vaerenbergh, Vía and Santamaría (2006). A sliding-window kernel RLS algorithm and its
    application to nonlinear channel identification.

    Examples
    --------
    >>> import kexp, numpy as np
    >>> X = np.random.default_rng(0).uniform(-3, 3, (500, 1))
    >>> kexp.SWKRLS().fit(X, np.sin(X[:, 0])).predict([[1.0]]).round(1)
    array([0.8])
    """

    standardize: bool | str = "auto"
    kernel: Any = "gaussian"
    sigma: Any = "auto"
    degree: int = 3
    max_centers: int | None = 100
    ridge: float | str = "auto"

    family_class = SWKRLSFamily
    centers_ = property(get_centers)


@define_estimator
class FBKRLS(Filter):
    """Fixed-budget KRLS: kernel ridge on at most `max_centers` of the rows.

    Each row is added. Then the center with the least |αᵢ|/[(K + ridge·I)⁻¹]ᵢᵢ is deleted.

    References
    ----------
    Van Vaerenbergh, Santamaría, Liu and Príncipe (2010). Fixed-budget kernel recursive
    least-squares.

    Examples
    --------
    >>> import kexp, numpy as np
    >>> X = np.random.default_rng(0).uniform(-3, 3, (500, 1))
    >>> kexp.FBKRLS().fit(X, np.sin(X[:, 0])).predict([[1.0]]).round(1)
    array([0.8])
    """

    standardize: bool | str = "auto"
    kernel: Any = "gaussian"
    sigma: Any = "auto"
    degree: int = 3
    max_centers: int | None = 100
    ridge: float | str = "auto"

    family_class = FBKRLSFamily
    centers_ = property(get_centers)


@define_estimator
class KRLST(Filter):
    """The KRLS tracker: a Gaussian-process posterior at up to `max_centers` centers.

    Before each update, `forgetting` moves it toward the prior. `ridge` is the noise variance.

    References
    ----------
    Van Vaerenbergh, Lázaro-Gredilla and Santamaría (2012). Kernel recursive least-squares tracker
    for time-varying regression.

    Examples
    --------
    >>> import kexp, numpy as np
    >>> X = np.random.default_rng(0).uniform(-3, 3, (500, 1))
    >>> kexp.KRLST().fit(X, np.sin(X[:, 0])).predict([[1.0]]).round(1)
    array([0.8])
    """

    standardize: bool | str = "auto"
    kernel: Any = "gaussian"
    sigma: Any = "auto"
    degree: int = 3
    max_centers: int | None = 100
    ridge: float | str = "auto"
    forgetting: float | str = 1.0

    family_class = KRLSTFamily
    centers_ = property(get_centers)


@define_estimator
class KNLMS(Filter):
    """Kernel NLMS: α += step·e·k/(epsilon + ‖k‖²), where k holds the row's kernel values.

    A row becomes a center if none of its normalized kernel values exceeds `coherence`.

    References
    ----------
    Richard, Bermudez and Honeine (2009). Online prediction of time series data with kernels.

    Examples
    --------
    >>> import kexp, numpy as np
    >>> X = np.random.default_rng(0).uniform(-3, 3, (500, 1))
    >>> kexp.KNLMS().fit(X, np.sin(X[:, 0])).predict([[1.0]]).round(1)
    array([0.8])
    """

    standardize: bool | str = "auto"
    kernel: Any = "gaussian"
    sigma: Any = "auto"
    degree: int = 3
    max_centers: int | None = 1000
    coherence: float | str = "auto"
    step: float | str = "auto"
    epsilon: float | str = "auto"

    family_class = KAPFamily
    centers_ = property(get_centers)


@define_estimator
class KAP(Filter):
    """Kernel affine projection: α += step·Hᵀ(epsilon·I + HHᵀ)⁻¹(d − Hα).

    H holds the kernel values of the last `projection_order` rows. The centers are those of `KNLMS`.

    References
    ----------
    Richard, Bermudez and Honeine (2009). Online prediction of time series data with kernels.

    Examples
    --------
    >>> import kexp, numpy as np
    >>> X = np.random.default_rng(0).uniform(-3, 3, (500, 1))
    >>> kexp.KAP().fit(X, np.sin(X[:, 0])).predict([[1.0]]).round(1)
    array([0.8])
    """

    standardize: bool | str = "auto"
    kernel: Any = "gaussian"
    sigma: Any = "auto"
    degree: int = 3
    max_centers: int | None = 1000
    coherence: float | str = "auto"
    step: float | str = "auto"
    epsilon: float | str = "auto"
    projection_order: int = 8

    family_class = KAPFamily
    centers_ = property(get_centers)


@define_estimator
class KMCC(Filter):
    """Kernel maximum correntropy: KLMS with α = step·e·exp(−e²/2c²), which ignores outliers.

    c is `error_scale`. Once there are `max_centers` centers, a row updates the nearest one.

    References
    ----------
    Zhao, Chen and Príncipe (2011). Kernel adaptive filtering with maximum correntropy criterion.

    Examples
    --------
    >>> import kexp, numpy as np
    >>> X = np.random.default_rng(0).uniform(-3, 3, (500, 1))
    >>> kexp.KMCC().fit(X, np.sin(X[:, 0])).predict([[1.0]]).round(1)
    array([0.8])
    """

    standardize: bool | str = "auto"
    kernel: Any = "gaussian"
    sigma: Any = "auto"
    degree: int = 3
    max_centers: int | None = 1000
    step: float | str = "auto"
    error_scale: float | str = "auto"

    family_class = KMCCFamily
    centers_ = property(get_centers)
