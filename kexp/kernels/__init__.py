"""Kernels, one per class. Importing this package registers the built-in ones."""

from kexp.kernels.base import KERNELS, Kernel, SearchRange, register_kernel
from kexp.kernels.radial import (
    GaussianKernel,
    LaplaceKernel,
    Matern32Kernel,
    Matern52Kernel,
    RadialKernel,
)

# isort: split
from kexp.kernels.dot_product import LinearKernel, PolynomialKernel
from kexp.kernels.laplace_l1 import LaplaceL1Kernel
from kexp.kernels.periodic import PeriodicKernel
from kexp.kernels.rational_quadratic import RationalQuadraticKernel
from kexp.kernels.specs import KernelSpec, create_kernel, resolve_kernel
from kexp.kernels.triangle import TriangleKernel

__all__ = [
    "KERNELS",
    "GaussianKernel",
    "Kernel",
    "KernelSpec",
    "LaplaceKernel",
    "LaplaceL1Kernel",
    "LinearKernel",
    "Matern32Kernel",
    "Matern52Kernel",
    "PeriodicKernel",
    "PolynomialKernel",
    "RadialKernel",
    "RationalQuadraticKernel",
    "SearchRange",
    "TriangleKernel",
    "create_kernel",
    "register_kernel",
    "resolve_kernel",
]
