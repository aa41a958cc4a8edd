"""Estimators whose fitted states together contain every basis and kernel that has a schema."""

import numpy as np
from sklearn.gaussian_process.kernels import RBF

from kexp.estimators.base import Regressor
from kexp.estimators.centers import Nystrom, RBFNetwork
from kexp.estimators.kernel_cmac import KernelCMAC
from kexp.estimators.kernel_ridge import KernelRidge
from kexp.estimators.least_squares import LeastSquares
from kexp.estimators.online.linear import LMS
from kexp.estimators.random_fourier import RandomFourierRidge
from kexp.kernels import KERNELS
from kexp.serialization.schemas import SCHEMAS

_rng = np.random.default_rng(0)
X, X_TEST = _rng.normal(size=(40, 2)), _rng.normal(size=(10, 2))
Y = np.sin(X) + _rng.normal(0, 0.1, X.shape)

KERNEL = {"sigma": 1.0, "ridge": 0.05}
CELLS = {"levels": 16, "width": 5, "ridge": 0.5}
MODELS = {
    **{s.tag: s.stored_class() for s in SCHEMAS if issubclass(s.stored_class, Regressor)},
    **{f"krr_{name}": KernelRidge(kernel=name, **KERNEL) for name in KERNELS},
    **{
        f"{model.__name__}_{cost}": model(cost=cost, ridge=0.05)
        for model in (LeastSquares, KernelRidge)
        for cost in ("consecutive", "output_variance", "robust")
    },
    "krr_composite": KernelRidge(kernel="gaussian+linear", **KERNEL),
    "krr_sklearn": KernelRidge(kernel=RBF(), ridge=0.05),
    "cubic": LeastSquares(degree=3, ridge="auto"),
    "krr_lowrank": KernelRidge(solver="lowrank", **KERNEL),
    "krr_fourier": KernelRidge(solver="fourier", **KERNEL),
    "random_fourier_ridge": RandomFourierRidge(n_frequencies=20),
    "nystrom_fixed": Nystrom(n_centers=20, **KERNEL),
    "rbf_network_fixed": RBFNetwork(n_centers=20, **KERNEL),
    "kernel_cmac": KernelCMAC(levels=16),
    "kcmac_unsmoothed": KernelCMAC(smoothing=0, **CELLS),
    "kcmac_smoothed": KernelCMAC(smoothing=1, **CELLS),
    "kcmac_diagonal": KernelCMAC(smoothing=1, overlay="diagonal", **CELLS),
    "lms_fourier": LMS(n_frequencies=10),
}
