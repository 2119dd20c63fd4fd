"""Which of one player's values are infinite, by search.

A value is ∞ where the player can reach a loop that gains, and −∞ where it cannot be sure of reaching such a loop, one
that pays nothing, or the end. Where both can happen the total has no mean, and the user's loss decides.
"""

from typing import NamedTuple

import numpy as np

from ibe_opt.arrays import Bools, Floats, Ints
from ibe_opt.planning.moves import Moves, distances_to, end_components, sure_to_reach, with_ways_out
from ibe_opt.planning.total.components import bounds_of
from ibe_opt.planning.total.loops import Cancelling, Imprecise, gaining_moves


class Settled(NamedTuple):
    """What the graph alone shows.

    Attributes
    ----------
    values : (S,)
        ∞, −∞, or 0 where the value is finite.
    chosen : (S,)
        Moves that attain ∞.
    finite
        The moves from and to states of finite value.
    nodes, idle
        A number for each state, shared within a loop that pays nothing, and the finite moves of such loops.
    """

    values: Floats
    chosen: Ints
    finite: Bools
    nodes: Ints
    idle: Bools


def settle(moves: Moves, is_nature: bool) -> Settled:
    """A risk of −∞ outweighs a chance of ∞, unless the player `is_nature`, whose gains are the user's losses."""
    values, chosen = np.zeros(moves.n_states), np.full(moves.n_states, -1)
    safe = np.ones(len(moves.owners), dtype=bool)
    groups, looping = end_components(moves, safe)
    if not looping.any():
        return Settled(values, chosen, safe, groups, looping)
    nodes, idle = (groups, looping) if moves.free[looping].all() else end_components(moves, looping & moves.free)
    prized, harmless, cancelling = _gaining(moves, groups, looping, nodes, idle)
    gains = moves.owning(prized)
    if is_nature:
        gains = np.isfinite(distances_to(moves, safe, gains))
    ends = ~moves.owning(safe) | moves.owning(idle) | gains | cancelling
    is_sure, safe = sure_to_reach(moves, ends)
    values[~is_sure] = -np.inf
    if gains.any():
        chosen, far = with_ways_out(moves, moves.first(prized), harmless, moves.owning(prized))
        chosen, far = with_ways_out(moves, chosen, safe, ~far)
        values[~far | gains] = np.inf
    if (cancelling := cancelling & (values == 0)).any():
        raise Cancelling(int(cancelling.argmax()))
    finite = safe & (values == 0)[moves.owners]
    return Settled(values, chosen, finite, nodes, idle & finite)


def _gaining(moves: Moves, groups: Ints, looping: Bools, nodes: Ints, idle: Bools) -> tuple[Bools, Bools, Bools]:
    """Moves that gain if taken for ever, those that lead back to them at no loss, and the states where rewards cancel.

    Each of the end components `groups` that can gain has some. Only one with rewards of both signs needs arithmetic.
    """
    paying = looping & ~moves.free & (moves.rewards > 0)
    cancelling = np.zeros(moves.n_states, dtype=bool)
    if not paying.any():
        return paying, idle, cancelling
    harmless = end_components(moves, paying | (looping & moves.free))[1]
    prized = paying & harmless
    owned = groups[moves.owners]
    mixed = looping & np.isin(owned, np.setdiff1d(owned[paying], owned[prized]))
    if mixed.any():
        # With leave to stop anywhere, policy iteration closes a loop only if it loses nothing.
        places = np.flatnonzero(mixed & ~idle)
        merged = moves.take(places).merged(nodes)
        owners = np.unique(merged.owners)
        stopping = merged.with_stops(owners, np.zeros(len(owners)))
        found = bounds_of(stopping, np.zeros(len(stopping.owners)), stopping.rewards == 0)
        tried = np.where(found.rival >= 0, found.rival, found.chosen)[np.isinf(found.ceiling)]
        tried = tried[(tried >= 0) & (tried < len(places))]
        gains, closed = gaining_moves(merged.take(tried))
        prized[places[tried[gains]]] = True
        prized |= mixed & paying & moves.stay_within(nodes)
        unproven = np.isinf(found.ceiling[nodes]) & ~np.isin(groups, owned[prized])
        cancelling = unproven & moves.owning(places[tried[closed]])
        if not np.isin(groups[unproven], groups[cancelling]).all():
            raise Imprecise
    return prized, harmless, cancelling
