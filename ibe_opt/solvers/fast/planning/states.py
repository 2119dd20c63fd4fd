"""Sets by state: finding the states at which the budget must be shared.

Nature can hold the action with the best center to some value by spending the whole budget on it. If no other action's
center is worth more than that, the state is solved as if the set were by pair. Otherwise it is *contested*.
"""

from typing import Any, NamedTuple

import numpy as np

from ibe_opt.arrays import Bools, Floats, Ints
from ibe_opt.solvers.fast.compiling import sized_by
from ibe_opt.solvers.fast.planning import inlined, kernel, signed, unsigned
from ibe_opt.solvers.fast.planning.rows import dot, look_ahead


class Game(NamedTuple):
    """A successor is worth the pair's `rewards`, plus `worth[state]`, plus `bonus[entry]` unless that is empty.

    Attributes
    ----------
    means
        Each pair's mean of `rewards` and `bonus` at its center.
    budgets
        By state.
    moves
        The pairs that the set applies to.
    radii, shares
        By pair: the part of the budget that nature spends on it, and the probability that the policy gives it.
    """

    indptr: Ints
    indices: Ints
    mass: Floats
    bonus: Floats
    worth: Floats
    rewards: Floats
    means: Floats
    budgets: Floats
    moves: Bools
    radii: Floats
    shares: Floats


class Contests(NamedTuple):
    """`places[starts[i]:starts[i + 1]]` are those of contest i's actions in the list of pairs."""

    starts: Ints
    places: Ints


@inlined
def outcome(game: Game, entry: Any) -> float:
    worth = game.worth[game.indices[entry]]
    return worth + game.bonus[entry] if len(game.bonus) else worth


@sized_by("game.mass")
@kernel
def lead(game: Game, pairs: Ints, out: Floats, leaders: Ints, ends: Ints) -> int:
    """Give each state's whole budget to its leader, and write the centers' values where it has other pairs.

    Each state's part of `pairs` stops at its `ends`. Returns the number of states.
    """
    actions, count, start = len(game.radii) // len(game.budgets), 0, 0
    while start < len(pairs):
        leader, stop = pairs[start], start + 1
        state = leader // np.uint32(actions)
        while stop < len(pairs) and pairs[stop] < (state + 1) * actions:
            stop += 1
        if stop > start + 1:
            best = -np.inf
            for at in range(start, stop):
                look_ahead(pairs, at, game.indptr, game.indices, game.mass, game.worth)
                pair = pairs[at]
                first, last = unsigned(game.indptr[pair]), unsigned(game.indptr[pair + 1])
                out[at] = mean = game.means[pair] + dot(game.indices, game.mass, first, last, game.worth)
                game.radii[pair], leader, best = -1.0, pair if mean > best else leader, max(best, mean)
        game.radii[leader] = game.budgets[state] if game.moves[leader] and game.budgets[state] > 0 else -1.0
        leaders[count], ends[count], count, start = leader, stop, count + 1, stop
    return count


@sized_by("game.mass")
@kernel
def settle(
    game: Game, pairs: Ints, is_following: bool, out: Floats, leaders: Ints, ends: Ints, held: Floats, found: Contests
) -> int:
    """Finish the states at which no other action beats the value to which the leader is `held`, and list the rest."""
    count = listed = start = 0
    found.starts[0] = 0
    for number in range(len(leaders)):
        stop, first, own = signed(ends[number]), listed, start
        if stop > start + 1:
            own = -1
            is_fixed = game.radii[leaders[number]] < 0
            for at in range(start, stop):
                own = at if pairs[at] == leaders[number] else own
                found.places[listed] = at
                listed += is_following or at == own or (out[at] > held[number] and not is_fixed)
        if listed > first + 1:
            count += 1
            found.starts[count] = listed
        else:
            listed, out[own], game.shares[leaders[number]] = first, held[number], 1.0
        start = stop
    return count
