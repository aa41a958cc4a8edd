"""Solvers for problems whose function space is a `CMACSpace`."""

from kexp.solvers.cmac import cholesky, cg, auto  # noqa: F401  # isort: skip
