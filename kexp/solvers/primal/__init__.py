"""Solvers for problems whose function space is a `FeatureMap`."""

from kexp.solvers.primal import auto, cg  # noqa: F401  (`auto` imports and registers the others)
