"""Average reward: each state's gain, the long-run mean reward a step.

For any V, with T·V − V between l and h at discount 1, every optimal gain and every gain of the greedy policy lie
between l and h (Odoni), whatever nature does and whatever the period. That settles a model whose gain is the same
everywhere. Any other is split into end components if it is plain, and bounded from both sides if it is robust.
"""

import numpy as np

from ibe_opt import progress
from ibe_opt.planning.accuracy import Accuracy, Size
from ibe_opt.planning.average.gains import Gains, TotalSolver
from ibe_opt.planning.average.multichain import solve_plain
from ibe_opt.planning.average.relative_values import by_discounts, by_sweeps, common_gain
from ibe_opt.planning.average.robust import solve_robust
from ibe_opt.planning.bellman import Operator
from ibe_opt.planning.solution import OutOfReach, Solved

__all__ = ["Gains", "solve_average"]


def solve_average(operator: Operator, accuracy: Accuracy, solve_total: TotalSolver) -> Solved:
    nature = operator.nature
    with progress.task("Finding the long-run means"):
        if nature.is_passive:
            gains = solve_plain(operator, accuracy, solve_total)
        else:
            gains = by_sweeps(operator, accuracy) or common_gain(*by_discounts(operator, accuracy))
            if not gains.error_bound <= accuracy.allowed(Size.of(nature.mdp, gains.values)):
                gains = min(gains, solve_robust(operator, accuracy, solve_total), key=lambda found: found.error_bound)
    if 2 * gains.error_bound <= accuracy.allowed(Size.of(nature.mdp, gains.values)):
        # A gain that may be 0 usually is, and reads better so.
        residues = np.where(np.abs(gains.values) <= gains.error_bound, gains.values, 0.0)
        bound = gains.error_bound + np.abs(residues).max()
        gains = Gains.of(gains.values - residues, bound, gains.policy, gains.bias, gains.span)
    try:
        return accuracy.check(gains)
    except OutOfReach:
        cause = "the process mixes too slowly for floating-point arithmetic"
        cause += "" if nature.is_passive else ", or nature can close its exits in ways that the proof does not cover"
        advice = "Accept that error by stating a `tolerance` above it, or use" if gains.error_bound < np.inf else "Use"
        raise OutOfReach(
            f"The long-run means cannot be proven closely enough: the bound on their error is {gains.error_bound:.2g}, "
            f"because {cause}. {advice} a `discount` in place of `average`.",
            gains,
        ) from None
