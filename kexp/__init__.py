"""Kernel and least-squares learning, as scikit-learn estimators."""

# The imports are lazy, so that `kexp --help` loads no numerical library.
from kexp.core.errors import DivergedError, FitError, InputError
lazy from kexp.costs import Cost, ReweightingCost, register_cost
lazy from kexp.datasets.generators.user import register_generator
lazy from kexp.estimators.auto.classifier import AutoClassifier
lazy from kexp.estimators.auto.regressor import AutoRegressor
lazy from kexp.estimators.centers import Nystrom, RBFNetwork
lazy from kexp.estimators.classifier import Classifier
lazy from kexp.estimators.kernel_cmac import KernelCMAC
lazy from kexp.estimators.kernel_ridge import KernelRidge
lazy from kexp.estimators.least_squares import LeastSquares
lazy from kexp.estimators.online.cmac import CMAC
lazy from kexp.estimators.online.kernel import KLMS, KRLMS, KRLS, QKLMS
lazy from kexp.estimators.online.linear import LMS, NLMS, RLMS, RLS, ConsecutiveRLS
lazy from kexp.estimators.online.tracking import FBKRLS, KAP, KMCC, KNLMS, KRLST, SWKRLS
lazy from kexp.estimators.online.user_filter import define_filter
lazy from kexp.estimators.random_fourier import RandomFourierRidge
lazy from kexp.evaluation.user_metrics import register_metric
lazy from kexp.kernels import Kernel, register_kernel
lazy from kexp.serialization.run_model import load_model, save_model
lazy from kexp.solvers import Solver, build_dual_solution, register_solver

__all__ = [
    "CMAC",
    "FBKRLS",
    "KAP",
    "KLMS",
    "KMCC",
    "KNLMS",
    "KRLMS",
    "KRLS",
    "KRLST",
    "LMS",
    "NLMS",
    "QKLMS",
    "RLMS",
    "RLS",
    "SWKRLS",
    "AutoClassifier",
    "AutoRegressor",
    "Classifier",
    "ConsecutiveRLS",
    "Cost",
    "DivergedError",
    "FitError",
    "InputError",
    "Kernel",
    "KernelCMAC",
    "KernelRidge",
    "LeastSquares",
    "Nystrom",
    "RBFNetwork",
    "RandomFourierRidge",
    "ReweightingCost",
    "Solver",
    "build_dual_solution",
    "define_filter",
    "load_model",
    "register_cost",
    "register_generator",
    "register_kernel",
    "register_metric",
    "register_solver",
    "save_model",
]
