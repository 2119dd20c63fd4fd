"""Nature's worst row in a total-variation ball or a box, and its value.

Both sets are continuous knapsacks. A ball takes `budget` of `mass` from the best successors and gives it to
the worst. A box starts from its lower bounds, `mass`, and adds `budget` to the worst successors, up to `room` each.

Arguments that are None select the set when a kernel is compiled: no `budgets` is the plain model, and no
`room` is a ball. A successor is worth `worth[state]`, plus `bonus[entry]` where rewards differ by transition.
"""

from typing import Any

import numpy as np

from ibe_opt.arrays import Floats, Ints
from ibe_opt.solvers.fast.compiling import sized_by
from ibe_opt.solvers.fast.intrinsics import prefetch
from ibe_opt.solvers.fast.planning import inlined, kernel, signed, unsigned

# A budget this near an entry's mass covers it exactly: at discount 1, a leftover would keep an exit open.
SNAP = 1e-15
_SHORT = 16
_CACHED_STATES = 150_000
_LONG = unsigned(32)
_ONE = unsigned(1)


@inlined
def dot(indices: Ints, mass: Floats, start: Any, stop: Any, worth: Floats) -> float:
    """Σ mass·worth over one row. A row that stores every state needs no indices."""
    total = 0.0
    size = unsigned(stop - start)
    if size == unsigned(len(worth)):
        for state in range(size):
            total += mass[start + state] * worth[state]
        return total
    if size >= _LONG:
        for entry in range(start, stop):
            total += mass[entry] * worth[indices[entry]]
        return total
    # Written in steps of two, the loop stays scalar, which beats vector gathers on short rows.
    entry = unsigned(start)
    while entry + _ONE < stop:
        total += mass[entry] * worth[indices[entry]] + mass[entry + _ONE] * worth[indices[entry + _ONE]]
        entry += _ONE + _ONE
    if entry < stop:
        total += mass[entry] * worth[indices[entry]]
    return total


@inlined
def _copy(source: Any, start: Any, target: Any, offset: Any, size: Any) -> None:
    for at in range(size):
        target[offset + at] = source[start + at]


@inlined
def look_ahead(pairs: Ints, at: int, indptr: Ints, indices: Ints, mass: Floats, worth: Floats) -> None:
    """Start loading both ends of a row that is soon needed, and in a large model a nearer row's successors."""
    pair = unsigned(pairs[min(at + 12, len(pairs) - 1)])
    start, stop = unsigned(indptr[pair]), unsigned(indptr[pair + _ONE]) - _ONE
    prefetch(mass, start)
    prefetch(mass, stop)
    prefetch(indices, start)
    prefetch(indices, stop)
    if len(worth) > _CACHED_STATES:
        pair = unsigned(pairs[min(at + 4, len(pairs) - 1)])
        for entry in range(unsigned(indptr[pair]), unsigned(indptr[pair + _ONE])):
            prefetch(worth, unsigned(indices[entry]))


@inlined
def _narrow(keys: Floats, places: Ints, room: Floats, size: int, budget: float) -> tuple[int, int]:
    """Weighted quickselect: `budget` covers the keys before the first result, and none from the second on.

    A negative second result is the end of a run of equal keys in which the budget runs out.
    """
    low, high = 0, size
    while high - low > _SHORT:
        first, middle, last = keys[low], keys[(low + high) // 2], keys[high - 1]
        pivot = max(min(first, middle), min(max(first, middle), last))
        split, above = low, 0.0
        for ties in range(2):
            for at in range(split, high):
                key, place = keys[unsigned(at)], places[unsigned(at)]
                ahead = key >= pivot if ties else key > pivot
                keys[unsigned(at)], places[unsigned(at)] = keys[unsigned(split)], places[unsigned(split)]
                keys[unsigned(split)], places[unsigned(split)] = key, place
                above += room[place] * ahead
                split += ahead
            if split > low:
                break
        if above <= budget:
            low, budget = split, budget - above
        elif keys[low] == pivot:
            return low, -split
        else:
            high = split
    return low, high


@inlined
def worst_value(
    pair: Any,
    indptr: Ints,
    indices: Ints,
    mass: Floats,
    room: Any,
    budgets: Any,
    bonus: Any,
    worth: Floats,
    order: Ints,
    outside: float,
    keys: Floats,
    places: Ints,
    writes: bool,
    row: Floats,
    offset: Any,
) -> float:
    """The least mean worth of `pair`'s successors. If `writes`, the minimiser goes to `row[offset:]`.

    `order`, unless empty, ranks all states as the budget meets them. `outside` is the worth of the worst state
    that the row does not store, if a ball may use it; its mass goes after the row's own.
    """
    start, stop = unsigned(indptr[pair]), unsigned(indptr[pair + _ONE])
    size = stop - start
    if writes:
        _copy(mass, start, row, offset, size)
    if budgets is None:
        return dot(indices, mass, start, stop, worth)
    else:
        limits = mass
        sign = 1.0
        if room is not None:
            limits = room
            sign = -1.0
        budget = budgets[pair]
        ranked = unsigned(len(order)) == size
        total, least, sink, top, best = 0.0, np.inf, size, -np.inf, unsigned(0)
        if ranked:
            total = dot(indices, mass, start, stop, worth)
            sink = unsigned(order[size - _ONE])
            least = worth[sink]
        else:
            for at in range(size):
                outcome = worth[indices[start + at]]
                if bonus is not None:
                    outcome += bonus[start + at]
                total += mass[start + at] * outcome
                keys[at], places[at] = sign * outcome, start + at
                sink = at if outcome < least else sink
                least = min(least, outcome)
                best = at if sign * outcome > top else best
                top = max(top, sign * outcome)
        if outside < least:
            least, sink = outside, size
        # Moving mass between equals is pointless in a ball; a box must place all of its budget.
        floor = least if room is None else -np.inf
        covered, end = 0, signed(size)
        if ranked:
            covered = end
        elif size > _SHORT:
            covered, end = _narrow(keys, places, limits, end, budget)
            if end < 0:
                covered = end = -end
        moved, at = 0.0, unsigned(0)
        known = size <= _SHORT
        while budget > moved:
            if signed(at) < covered:
                if ranked:
                    top, place = sign * worth[order[at]], start + order[at]
                else:
                    top, place = keys[at], unsigned(places[at])
                at += _ONE
                if top <= floor:
                    continue
            else:
                if not known or ranked:
                    top = -np.inf
                    for other in range(at, unsigned(end)):
                        best = other if keys[other] > top else best
                        top = max(top, keys[other])
                if top <= floor:
                    break
                known, place, keys[best] = False, unsigned(places[best]), -np.inf
            left = budget - moved
            share = limits[place] if limits[place] <= left + SNAP else left
            moved = budget if share >= left - SNAP else moved + share
            total -= share * top
            if writes:
                row[offset + place - start] -= sign * share
        if room is None:
            total += moved * least
            if writes:
                row[offset + sink] += moved
        return total


@sized_by("mass")
@kernel
def back_up(
    pairs: Ints,
    out: Floats,
    rewards: Floats,
    indptr: Ints,
    indices: Ints,
    mass: Floats,
    room: Any,
    budgets: Any,
    bonus: Any,
    worth: Floats,
    order: Ints,
    outside: float,
    keys: Floats,
    places: Ints,
) -> None:
    """The worst-case action value of each of `pairs`."""
    for at in range(len(pairs)):
        look_ahead(pairs, at, indptr, indices, mass, worth)
        pair = unsigned(pairs[at])
        out[at] = rewards[pair] + worst_value(
            pair, indptr, indices, mass, room, budgets, bonus, worth, order, outside, keys, places, False, keys, _ONE
        )


@sized_by("mass")
@kernel
def relax(
    values: Floats,
    due: Floats,
    drift: float,
    discount: float,
    rounds: int,
    rewards: Floats,
    indptr: Ints,
    indices: Ints,
    mass: Floats,
    room: Any,
    budgets: Any,
    bonus: Any,
    worth: Floats,
    order: Ints,
    outside: float,
    keys: Floats,
    places: Ints,
) -> None:
    """Gauss-Seidel value iteration over the pairs that are `due`, down the states and up again, in place."""
    size = len(values)
    actions = unsigned(len(due) // size)
    for sweep in range(2 * rounds):
        for step in range(size):
            state = unsigned(step if sweep & 1 else size - 1 - step)
            best = -np.inf
            for pair in range(state * actions, (state + _ONE) * actions):
                if due[pair] <= drift:
                    mean = worst_value(
                        pair,
                        indptr,
                        indices,
                        mass,
                        room,
                        budgets,
                        bonus,
                        worth,
                        order,
                        outside,
                        keys,
                        places,
                        False,
                        keys,
                        _ONE,
                    )
                    best = max(best, rewards[pair] + mean)
            if best > -np.inf:
                worth[state] += discount * (best - values[state])
                values[state] = best


@sized_by("indptr")
@kernel
def lay_out(pairs: Ints, indptr: Ints, spare: int, starts: Ints) -> None:
    """Where the rows of `pairs` start when copied end to end, each with `spare` more entries."""
    total = 0
    starts[0] = 0
    for at in range(len(pairs)):
        total += indptr[pairs[at] + _ONE] - indptr[pairs[at]] + spare
        starts[at + 1] = total


@sized_by("mass")
@kernel
def write_rows(
    pairs: Ints,
    starts: Ints,
    successors: Ints,
    row: Floats,
    sink: int,
    indptr: Ints,
    indices: Ints,
    mass: Floats,
    room: Any,
    budgets: Any,
    bonus: Any,
    worth: Floats,
    order: Ints,
    outside: float,
    keys: Floats,
    places: Ints,
) -> None:
    """Nature's rows for `pairs`. Unless `sink` is negative, each ends with an entry for that state."""
    for at in range(len(pairs)):
        look_ahead(pairs, at, indptr, indices, mass, worth)
        pair, offset = unsigned(pairs[at]), unsigned(starts[at])
        start = unsigned(indptr[pair])
        size = unsigned(indptr[pair + _ONE]) - start
        _copy(indices, start, successors, offset, size)
        if sink >= 0:
            successors[offset + size], row[offset + size] = sink, 0.0
        worst_value(
            pair, indptr, indices, mass, room, budgets, bonus, worth, order, outside, keys, places, True, row, offset
        )
