"""A plain model, read in place and bounded in one pass. That is all it takes unless a loop loses nothing."""

import numpy as np

from ibe_opt import entries
from ibe_opt.planning.accuracy import Accuracy, Size
from ibe_opt.planning.nature import ROUNDING
from ibe_opt.planning.solution import Solved
from ibe_opt.planning.total.components import first_moves, idle_states, in_order, model_of
from ibe_opt.planning.total.play import TIE, Play
from ibe_opt.solvers.fast.total.bounds import Model

# Policies that last this many times longer than the best, and tie with it, are quicker merged than bounded.
_GROWTH = 16.0


def in_one_pass(play: Play, accuracy: Accuracy) -> Solved:
    """Where the pass does not suffice, the bound is infinite and the values are only a floor."""
    mdp, model = play.mdp, _model(play)._replace(growth=_GROWTH)
    for tie in (TIE, 0.0):
        found = in_order(model, mdp.terminal, tie)
        gaps, size = found.ceiling - found.floor, Size.of(mdp, found.floor)
        # Ties are kept unless they cost too much.
        if not accuracy.aim(size) < (bound := float(gaps.max()) / 2) < np.inf or found.lost < accuracy.aim(size) / 16:
            break
    policy = None
    if play.follower is None:
        policy = np.subtract(found.chosen, model.first[:-1], dtype=np.int64)
        policy[mdp.terminal] = mdp.available[mdp.terminal].argmax(axis=1)
    if not bound < np.inf:
        return Solved(found.floor, np.inf, policy)
    notes: tuple[str, ...] = ()
    # A state that stays put for ever is worth 0.
    if size.smallest <= 2 * bound:
        idle = idle_states(model, found.chosen, np.abs(found.floor) <= 2 * bound)
        if (idle & (found.rival >= 0)).any():
            # On a cycle, a way out may have come to tie with staying.
            return Solved(found.floor, np.inf, policy)
        if idle.any():
            notes = play.endless_notes(idle_states(model, found.chosen, mdp.initial > 0))
    return Solved(found.floor + gaps / 2, bound + 4 * ROUNDING * (size.largest + bound), policy, notes)


def _model(play: Play) -> Model:
    mdp, kernel, follower = play.mdp, play.mdp.kernel, play.follower
    defect, doubts = mdp.row_extremes[1], np.zeros(len(mdp.active))
    if not mdp.rewards.depend_on_pair_alone:
        share = (mdp.row_extremes[0] + 2) * ROUNDING + defect
        doubts = share * entries.reduce_rows(kernel, kernel.data * np.abs(mdp.entry_rewards))
    if follower is None:
        first = np.arange(0, len(doubts) + 1, mdp.n_actions, dtype=np.int32)
        return model_of(first, kernel, mdp.expected_rewards, doubts, play.candidates, defect)
    if follower.weights is not None:
        mixing = (2 * mdp.n_actions + 2) * ROUNDING
        defect, doubts = defect + mixing, doubts + mixing * np.abs(mdp.expected_rewards)
    chain = play.followed(follower)
    doubts, usable = follower.mean(doubts[follower.pairs])[chain.owners], np.ones(len(chain.owners), dtype=bool)
    return model_of(first_moves(chain), chain.matrix, chain.rewards, doubts, usable, defect)
