"""The most that one player can collect with a finite set of moves: a proven ceiling, and a choice that nears it.

A ceiling charges a small bonus for every step. A loop that pays nothing would collect it for ever, so each such end
component is first collapsed into one node, on which the ceiling is constant, and which may stop.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ibe_opt.arrays import Bools, Floats, Ints
from ibe_opt.planning.moves import Moves, end_components
from ibe_opt.planning.total.components import bounds_of
from ibe_opt.planning.total.infinite import settle
from ibe_opt.planning.total.loops import Imprecise

# The least by which a ceiling exceeds each move's worth, in units of a backup's error.
BONUS = 4
# A guess that is off by more than this share of the values leaves its own rounding in the result.
_NEAR = 1e-3
_ROUNDS = 4


class Ceiling(NamedTuple):
    """`values` bound the total reward. `nodes` numbers the merged groups; `looped` marks the states in free loops."""

    values: Floats
    nodes: Ints
    looped: Bools


def ceiling(
    moves: Moves,
    guess: Floats,
    error: Callable[[float], float],
    stops: Callable[[Moves, Ints], Floats],
    is_too_wide: Callable[[float, float], bool],
    *,
    is_nature: bool,
    plateau: float = 0.0,
) -> Ceiling:
    """Bound each state's total reward from above. States without moves are worth 0.

    Only the correction to `guess` is solved for, so the result has the precision of its type.

    Parameters
    ----------
    error
        The error of a backup, given the values' magnitude.
    stops
        The most that staying for ever is worth in each group, given the moves inside free loops and the groups.
    is_too_wide
        Whether to give up, given the most that the bonus adds and the values' magnitude.
    plateau
        Neighbours whose guesses differ by less than this are merged too. That only helps the player, and it
        keeps the bonus from adding up over very long stays among states of equal value.
    """
    settled = settle(moves, is_nature)
    moves, inside, nodes = moves.take(settled.finite), settled.idle[settled.finite], settled.nodes
    looped, ended = moves.owning(inside), ~moves.owning(slice(None))
    guess = np.where(ended | np.isinf(guess), 0.0, guess)
    stop_values = stops(moves.take(inside), nodes)[nodes[looped]] if looped.any() else np.empty(0)
    if plateau:
        heads = moves.matrix.indices
        level = moves.free & moves.everywhere((np.abs(guess[heads] - guess[moves.tails()]) <= plateau) & ~ended[heads])
        if (level & ~inside).any():
            nodes = moves.components(level | inside, "weak")
            nodes = end_components(moves.merged(nodes), moves.free)[0][nodes]
    within = moves.stay_within(nodes)
    if (within & ~moves.free & (moves.rewards > 0)).any():
        raise Imprecise
    merged = moves.take(~within).merged(nodes).with_stops(nodes[looped], stop_values)
    values = np.zeros(merged.n_states, dtype=guess.dtype)
    values[nodes] = guess
    for _ in range(_ROUNDS):
        size = float(np.abs(values).max())
        advantages = merged.rewards + merged.matrix @ values - values[merged.owners]
        doubts = np.full(len(advantages), BONUS * error(size))
        near = advantages >= merged.best(advantages)[0][merged.owners] - doubts
        found = bounds_of(replace(merged, rewards=advantages), doubts, near, slack=float(error(size)) * 2)
        if not (gap := float((found.ceiling - found.floor).max())) < np.inf:
            raise Imprecise
        values, step = values + found.ceiling, float(np.abs(found.ceiling).max())
        # A correction that is mostly bonus would come out the same again.
        if step <= max(_NEAR * size, 2 * gap):
            break
    largest = float(np.abs(values).max())
    if is_too_wide(gap, min(size, largest)) or error(largest) > 1.25 * error(size):
        raise Imprecise
    return Ceiling(values[nodes] + settled.values, nodes, looped)


def best_choice(moves: Moves, tie: float) -> tuple[Ints, Floats]:
    """A good move for each state, −1 if it has none, and a guess at the values. Nothing here is relied on."""
    moves = replace(moves, rewards=np.where(moves.free, 0.0, moves.rewards))
    settled = settle(moves, False)
    places, idlers = np.flatnonzero(settled.finite), np.flatnonzero(moves.owning(settled.idle))
    stopping = moves.take(places).with_stops(idlers, np.zeros(len(idlers)))
    goes_on = np.arange(len(stopping.owners)) < len(places)
    found = bounds_of(stopping, np.zeros(len(goes_on)), goes_on, tie, growth=0.0)
    if not np.isfinite(found.floor).all():
        raise Imprecise
    chosen = np.concatenate([places, moves.first(settled.idle)[idlers], [-1]])[found.chosen[:-1]]
    chosen = np.where(settled.values > 0, settled.chosen, chosen)
    firsts = moves.first(np.ones(len(moves.owners), dtype=bool))
    return np.where(chosen < 0, firsts, chosen), found.floor[:-1] + settled.values
