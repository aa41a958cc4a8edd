"""The contract checks that the built-in components pass. Each raises `AssertionError` or passes."""

from kexp.testing.costs import check_cost
from kexp.testing.kernels import check_kernel
from kexp.testing.recursions import check_recursion
from kexp.testing.solvers import check_solver

__all__ = ["check_cost", "check_kernel", "check_recursion", "check_solver"]
