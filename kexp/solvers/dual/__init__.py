"""Solvers for problems whose function space is a `Kernel`."""

# Messages list the solvers in this order of registration.
from kexp.solvers.dual import cholesky, mixed, lowrank, cg, fourier, auto  # noqa: F401  # isort: skip
