"""Backward induction over a finite horizon. The only errors are the backups' own, and they add up."""

from typing import Any

import numpy as np

from ibe_opt import progress
from ibe_opt.planning.accuracy import Accuracy, Size
from ibe_opt.planning.bellman import Following, Operator, Optimising
from ibe_opt.planning.nature import ROUNDING
from ibe_opt.planning.solution import Solved


def solve_finite(operator: Operator, horizon: int, accuracy: Accuracy, steps: Any = None) -> Solved:
    """The first step's values. `steps` holds a policy for each step, for a `Following` operator."""
    nature, discount = operator.nature, operator.discount
    shape, kind = (nature.mdp.available.shape, np.float64) if nature.is_by_state else (operator.values.shape, np.int32)
    policy: Any = np.empty((horizon, *shape), dtype=kind) if isinstance(operator, Optimising) else None
    # The true values are the operator's, which it keeps centred, plus `level`.
    level: Any = 0.0
    bound = margin = 0.0
    with progress.task("Planning" if policy is not None else "Evaluating", horizon) as advance:
        for step in reversed(range(horizon)):
            if steps is not None and isinstance(operator, Following):
                operator.follow(steps[step])
            if policy is not None:
                # Values of 0, as at the last step, say nothing of how large the rewards to be compared are.
                size = Size.of(
                    nature.mdp, operator.values if operator.size or level else operator.sweep().residual, level
                )
                margin = accuracy.tie_margin(size, operator.size + nature.reward_scale, horizon)
            sweep = operator.sweep(margin)
            if policy is not None and isinstance(operator, Optimising):
                policy[step] = operator.policy()
            first = operator.values[0] + sweep.residual[0]
            operator.move(sweep.residual)
            level = discount * level + (first - operator.values[0])
            rounding = nature.rounding * (2 * abs(level) + 6 * (operator.size + abs(first)))
            bound = discount * bound + sweep.error + sweep.loss + float(rounding)
            advance(1)
    values = operator.values + level
    bound += 2 * ROUNDING * float(np.abs(values).max())
    return Solved(values, bound, policy)
