"""The analyses that map each packaged experiment's results to tables, figures and claims.

The jobs are defined in conf/experiment. Importing this package registers the analyses.
"""

from kexp.reproductions.experiments import cmac, costs, filters, kernel_ridge, random_features
from kexp.reproductions.experiments.base import EXPERIMENTS

__all__ = ["EXPERIMENTS", "cmac", "costs", "filters", "kernel_ridge", "random_features"]
