"""Total reward, at discount 1 without a horizon.

A plain model is bounded in one pass over its strongly connected components. If it has loops that do not lose, or
values that are infinite, a search settles those first. Against nature, a discount just below 1 proposes a policy and
nature's rows: it breaks ties towards progress, which a fixed point of the undiscounted operator does not. Every
proposal is then proven from both sides.
"""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from ibe_opt.errors import SolverError
from ibe_opt.planning.accuracy import Absolute, Accuracy, Relative, Size
from ibe_opt.planning.bellman import Operator, Optimising
from ibe_opt.planning.discounted import iterate
from ibe_opt.planning.nature import Nature
from ibe_opt.planning.solution import OutOfReach, Solved, closest
from ibe_opt.planning.total.decimals import solve_in_decimals
from ibe_opt.planning.total.game import Proof, Proposal
from ibe_opt.planning.total.loops import Cancelling, Imprecise
from ibe_opt.planning.total.one_player import best_choice
from ibe_opt.planning.total.plain import in_one_pass
from ibe_opt.planning.total.play import TIE, Play, too_long
from ibe_opt.policy import idle_actions

# 1 − γ of the proposals. The later ones, which are worse conditioned, are for loops that cost very little.
_IMPATIENCE = (1e-7, 1e-9, 1e-13)
# A proposal that has stalled this often changes only by rounding. The proof improves on it where it must.
_STALLS = 40
# An error above this share of the values comes from the length of the process, and not from their size.
_FROM_LENGTH = 1e-8


def solve_total(operator: Operator, accuracy: Accuracy) -> Solved:
    nature, play = operator.nature, Play(operator)
    if nature.mdp.terminal.all():
        return Solved(operator.values, 0.0, None if play.follower else idle_actions(nature.mdp))
    failures: list[Exception] = []
    known = None
    if nature.is_passive:
        nature.face(operator.values, 1.0)
        known = in_one_pass(play, accuracy)
        try:
            if known.error_bound < np.inf:
                return accuracy.check(known)
        except OutOfReach as failure:
            failures.append(failure)
    for proposal in _proposals(operator, play, known):
        try:
            return Proof(play, accuracy, proposal).run()
        except SolverError as failure:
            failures.append(failure)
    closest_yet = getattr(closest(failures or [too_long()]), "solved", None)
    if nature.dtype == np.float64 and not (
        closest_yet and closest_yet.error_bound <= _FROM_LENGTH * Size.of(nature.mdp, closest_yet.values).largest
    ):
        try:
            return accuracy.check(solve_in_decimals(play, accuracy))
        except OutOfReach as failure:
            failures.append(failure)
    raise closest(failures or [too_long()])


def _proposals(operator: Operator, play: Play, known: Solved | None) -> Iterator[Proposal]:
    nature = operator.nature
    if known is not None:
        if play.follower is not None:
            yield Proposal(None, np.where(np.isfinite(known.values), known.values, 0).astype(nature.dtype))
            return
        with suppress(Cancelling, Imprecise):
            policy, values = known.policy, known.values
            if not known.error_bound < np.inf:
                chosen, values = best_choice(play.all_moves(), TIE)
                policy = play.policy(play.pairs[chosen[~nature.mdp.terminal]])
            yield Proposal(policy, values.astype(nature.dtype))
    for impatience in _IMPATIENCE:
        operator = operator.restarted(1 - impatience)
        iterate(operator, _Proposing(nature, 1e-13 * nature.reward_scale / impatience), most_stalls=_STALLS)
        if np.isfinite(operator.values).all():
            yield Proposal(operator.policy() if isinstance(operator, Optimising) else None, operator.values, impatience)


class _Proposing(Absolute):
    """A proposal's ties cost little, since the process ends long before its discount does."""

    def __init__(self, nature: Nature, tolerance: float) -> None:
        super().__init__(tolerance, Relative(nature))

    @property
    def settles_ties(self) -> bool:
        return False

    def least_margin(self, size: Size, steps: float) -> float:
        return super().least_margin(size, 1.0)
