"""Optimal policies and the values of given ones, plain or against the worst rows in an ambiguity set."""

from ibe_opt.parts.outcome_limits import Limit
from ibe_opt.parts.outcomes import Total
from ibe_opt.planning.backups import action_values, occupancy_model, worst_case, worst_case_model
from ibe_opt.planning.results import Evaluation, Plan
from ibe_opt.planning.solve import evaluate, plan

__all__ = [
    "Evaluation",
    "Limit",
    "Plan",
    "Total",
    "action_values",
    "evaluate",
    "occupancy_model",
    "plan",
    "worst_case",
    "worst_case_model",
]
