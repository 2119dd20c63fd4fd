"""A total-variation budget that a state's actions share.

Moving mass from a successor to its row's worst lowers the action's value at a *slope*, the difference of their
outcomes, and the steepest is used first. Against the best mix, nature lowers the leading actions in step until the
budget is spent, and the mix weighs each by the inverse of its slope (Ho, Petrik and Wiesemann). Against a given
policy, it spends where the slope times the action's probability is greatest.
"""

from typing import Any, NamedTuple

import numpy as np

from ibe_opt.arrays import Floats, Ints
from ibe_opt.solvers.fast.compiling import sized_by
from ibe_opt.solvers.fast.planning import inlined, kernel, signed, unsigned
from ibe_opt.solvers.fast.planning.states import Contests, Game, outcome

_ROUNDING = 2.0**-53
# Rows this short are searched for their steepest slope, and longer ones are kept as heaps.
_SHORT = 12
# A slope under this is no slope: its inverse would overflow.
_FLAT = 1e-290


class Work(NamedTuple):
    """By action: its outcomes with their masses, how many remain, the worst, and the current slope with its mass."""

    outcomes: Floats
    masses: Floats
    sizes: Ints
    floors: Floats
    slope: Floats
    left: Floats
    spent: Floats
    weight: Floats


def scratch(actions: int, longest: int) -> Work:
    outcomes, masses = np.empty((2, actions, longest))
    return Work(outcomes, masses, np.empty(actions, dtype=np.int64), *np.empty((5, actions)))


@inlined
def _sift(work: Work, slot: Any, start: Any, size: Any, slope: float, mass: float) -> None:
    at = signed(start)
    while 2 * at + 1 < size:
        left, right = 2 * at + 1, min(2 * at + 2, size - 1)
        child = right if work.outcomes[slot, unsigned(right)] > work.outcomes[slot, unsigned(left)] else left
        if not work.outcomes[slot, unsigned(child)] > slope:
            break
        work.outcomes[slot, unsigned(at)] = work.outcomes[slot, unsigned(child)]
        work.masses[slot, unsigned(at)] = work.masses[slot, unsigned(child)]
        at = child
    work.outcomes[slot, unsigned(at)], work.masses[slot, unsigned(at)] = slope, mass


@inlined
def _advance(work: Work, slot: Any) -> None:
    """Take the action's next slope, which is 0 once all its mass is on the worst successor."""
    size = work.sizes[slot]
    if size == 0:
        work.slope[slot], work.left[slot] = 0.0, np.inf
        return
    best, top, last = unsigned(0), work.outcomes[slot, 0], unsigned(size - 1)
    if size <= _SHORT:
        for at in range(unsigned(1), unsigned(size)):
            best = at if work.outcomes[slot, at] > top else best
            top = max(top, work.outcomes[slot, at])
    slope = top - work.floors[slot]
    work.slope[slot], work.left[slot] = slope if slope > _FLAT else 0.0, work.masses[slot, best]
    work.sizes[slot] = size - 1
    if size <= _SHORT:
        work.outcomes[slot, best], work.masses[slot, best] = work.outcomes[slot, last], work.masses[slot, last]
    else:
        _sift(work, slot, 0, size - 1, work.outcomes[slot, last], work.masses[slot, last])


@inlined
def _load(game: Game, pair: Any, order: Ints, outside: float, work: Work, slot: Any) -> None:
    start = unsigned(game.indptr[pair])
    size, least = unsigned(game.indptr[pair + 1]) - start if game.moves[pair] else unsigned(0), outside
    is_ranked = unsigned(len(order)) == size
    for at in range(size):
        entry = start + (unsigned(order[at]) if is_ranked else at)
        work.outcomes[slot, at], work.masses[slot, at] = outcome(game, entry), game.mass[entry]
        least = min(least, work.outcomes[slot, at])
    if size > _SHORT and not is_ranked:
        for parent in range(signed(size) // 2 - 1, -1, -1):
            _sift(work, slot, parent, signed(size), work.outcomes[slot, parent], work.masses[slot, parent])
    work.sizes[slot], work.floors[slot] = size, least
    _advance(work, slot)


@inlined
def _level(game: Game, pairs: Ints, places: Ints, out: Floats, order: Ints, outside: float, work: Work) -> Any:
    """The value of the best mix, and the number of steps taken. An action's slope is negative until it leads."""
    count, level, steps = unsigned(len(places)), -np.inf, 0
    budget = game.budgets[pairs[places[0]] // np.uint32(len(work.sizes))]
    for slot in range(count):
        level, work.slope[slot], work.spent[slot] = max(level, out[places[slot]]), -1.0, 0.0
    while True:
        rate, drop, ending, waiting, steps = 0.0, np.inf, count, -np.inf, steps + 1
        for slot in range(count):
            if work.slope[slot] < 0:
                if out[places[slot]] < level:
                    waiting = max(waiting, out[places[slot]])
                    continue
                _load(game, pairs[places[slot]], order, outside, work, slot)
            if work.slope[slot] == 0:
                # This action can go no lower, so it is enough alone.
                game.shares[pairs[places[slot]]] = 1.0
                return level, steps
            work.weight[slot] = 1 / work.slope[slot]
            rate, room = rate + work.weight[slot], work.left[slot] * work.slope[slot]
            ending, drop = slot if room < drop else ending, min(drop, room)
        joins = level - waiting < drop
        drop = min(drop, level - waiting)
        is_last = not drop * rate < budget
        drop = budget / rate if is_last else drop
        for slot in range(count):
            if work.slope[slot] > 0:
                moved = drop * work.weight[slot]
                work.spent[slot], work.left[slot] = work.spent[slot] + moved, max(work.left[slot] - moved, 0.0)
                if is_last:
                    game.shares[pairs[places[slot]]] = work.weight[slot] / rate
        if is_last:
            return level - drop, steps
        budget, level = budget - drop * rate, waiting if joins else level - drop
        if not joins:
            _advance(work, ending)


@inlined
def _reply(game: Game, pairs: Ints, places: Ints, out: Floats, order: Ints, outside: float, work: Work) -> Any:
    """The value of the policy in `game.shares`, and the number of steps taken."""
    count, value, steps = unsigned(len(places)), 0.0, 0
    budget = game.budgets[pairs[places[0]] // np.uint32(len(work.sizes))]
    for slot in range(count):
        _load(game, pairs[places[slot]], order, outside, work, slot)
        work.spent[slot], work.weight[slot] = 0.0, game.shares[pairs[places[slot]]]
        value += work.weight[slot] * out[places[slot]]
    while budget > 0:
        best, steepest, steps = count, 0.0, steps + 1
        for slot in range(count):
            slope = work.weight[slot] * work.slope[slot]
            best, steepest = slot if slope > steepest else best, max(steepest, slope)
        if best == count:
            break
        moved = min(budget, work.left[best])
        budget, value, work.spent[best] = budget - moved, value - moved * steepest, work.spent[best] + moved
        _advance(work, best)
    return value, steps


@sized_by("game.mass")
@kernel
def contest(
    game: Game, pairs: Ints, is_following: bool, out: Floats, found: Contests, order: Ints, outside: float, work: Work
) -> float:
    """Solve the contested states, whose centers' values are in `out`. Returns a bound on the rounding.

    `order` and `outside` are as for a ball by pair.
    """
    error = 0.0
    for number in range(len(found.starts) - 1):
        places = found.places[found.starts[number] : found.starts[number + 1]]
        if is_following:
            value, steps = _reply(game, pairs, places, out, order, outside, work)
        else:
            value, steps = _level(game, pairs, places, out, order, outside, work)
        size = abs(value)
        for slot in range(len(places)):
            at = places[slot]
            size, game.radii[pairs[at]] = max(size, abs(out[at])), work.spent[slot]
            out[at] = value if is_following else min(out[at], value)
        error = max(error, (4 * steps + 2 * len(places)) * _ROUNDING * size)
    return error
