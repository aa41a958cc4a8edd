"""Synthetic data. Importing a module here registers its generators."""

from kexp.datasets.generators import classes, functions, lattice, series
from kexp.datasets.generators.base import GENERATORS

__all__ = ["GENERATORS", "classes", "functions", "lattice", "series"]
