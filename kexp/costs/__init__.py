"""Costs, one per class. Importing this package registers the built-in ones."""

from kexp.costs.base import COSTS, Cost, MSECost, create_cost, register_cost
from kexp.costs.consecutive import ConsecutiveCost
from kexp.costs.variance import ErrorVarianceCost, OutputVarianceCost

# isort: split
from kexp.costs.reweighting import ReweightingCost, RobustCost

__all__ = [
    "COSTS",
    "ConsecutiveCost",
    "Cost",
    "ErrorVarianceCost",
    "MSECost",
    "OutputVarianceCost",
    "ReweightingCost",
    "RobustCost",
    "create_cost",
    "register_cost",
]
