"""A floor and a ceiling on each state's best total reward, one strongly connected component after another.

A state on no cycle is backed up once, rounding outwards. Inside a component, L is a floor if L < r + P·L for one
choice of moves that is sure to leave, and U is a ceiling if U > r + P·U for every move. The optimal values under a
toll and under a bonus, a few roundings a step, are such an L and U. What cannot be bounded gets −∞ or ∞.
"""

from typing import NamedTuple

import numpy as np

from ibe_opt.arrays import Bools, Floats, Ints
from ibe_opt.solvers.fast.compiling import sized_by
from ibe_opt.solvers.fast.total import ONE, inlined, kernel, signed, unsigned
from ibe_opt.solvers.fast.total.elimination import CLOSED, TOO_DENSE, Chain, Factors, solve_chain
from ibe_opt.solvers.fast.total.graphs import Search
from ibe_opt.solvers.fast.total.improvement import Part, head_out, improve, lay_out, take_first_ties

_ROUNDING = float(np.finfo(np.float64).eps) / 2
# The toll and the bonus, in units of a backup's error. Unfinished iteration may use up half.
_BONUS = 4
# A gap within this share of the values is never too wide.
_NARROW = 1e-11
# The most solves of a chain in a row that change no move, and the most sweeps between two solves.
_REFINEMENTS, _SWEEPS, _DENSE_SWEEPS = 10, 4, 60


class Model(NamedTuple):
    """State s has the `usable` moves from `first[s]`; those `favoured` are tried first.

    A move pays its reward to within its doubt, and has a row of the CSR matrix that totals 1 to within `defect`.
    Each step on a cycle may cost the bounds a further `slack`, which spares iterations. A component's ceiling is given
    up once longer policies have multiplied its gap by `growth`; at 0 none is sought.
    """

    first: Ints
    indptr: Ints
    indices: Ints
    data: Floats
    rewards: Floats
    doubts: Floats
    usable: Bools
    favoured: Bools
    defect: float
    slack: float = 0.0
    growth: float = np.inf


class Progress(NamedTuple):
    """Where `bound` stands, so that it can go on once the caller has solved a chain.

    `side` is 0 for the floor and 1 for the ceiling, of one or two `sides`.
    `scale` turns a state's rounding into its bonus.
    """

    component: int = 0
    is_waiting: bool = False
    side: int = 0
    rounds: int = 0
    refinements: int = 0
    sides: int = 0
    scale: float = 0.0
    first_gap: float = 0.0
    lost: float = 0.0
    has_open_ties: bool = False


class Space(NamedTuple):
    """Scratch space for one component. `places` (S,) is 0 outside it, and otherwise 1 + a state's number in it."""

    places: Ints
    part: Part
    chain: Chain
    search: Search
    factors: Factors
    starts: Ints
    entering: Ints
    owners: Ints


@inlined
def _outside(model: Model, bounds: Floats, places: Ints, state: int, move: int) -> tuple[float, float, float, float]:
    """A move's least and most pay with what follows outside `places`, and its chances of that and of moving."""
    reward, start, stop = model.rewards[move], model.indptr[move], model.indptr[move + ONE]
    low, high, low_size, high_size, leak, away = reward, reward, abs(reward), abs(reward), 0.0, 0.0
    for entry in range(start, stop):
        head, chance = model.indices[entry], model.data[entry]
        if head != state and chance > 0:
            away += chance
            if places is None or not places[head]:
                below, above, leak = chance * bounds[head, 0], chance * bounds[head, 1], leak + chance
                low, high, low_size, high_size = (
                    low + below,
                    high + above,
                    low_size + abs(below),
                    high_size + abs(above),
                )
    share = (2 * (stop - start) + 6) * _ROUNDING + model.defect
    return low - (share * low_size + model.doubts[move]), high + (share * high_size + model.doubts[move]), leak, away


@inlined
def _alone(model: Model, bounds: Floats, chosen: Ints, state: int, tie: float) -> float:
    """Bound a state that is a component by itself. Returns what a tie lost."""
    floor, top, ceiling, best, stay = -np.inf, -np.inf, -np.inf, -1, -1
    for move in range(unsigned(model.first[state]), unsigned(model.first[state + ONE])):
        if model.usable[move]:
            low, high, _, away = _outside(model, bounds, None, state, move)
            if away == 0:
                stay = signed(move) if stay < 0 and model.rewards[move] == 0 else stay
                ceiling = np.inf if model.rewards[move] > 0 else ceiling
                continue
            if away != 1:
                low, high = low / away, high / away
            if low > floor + tie * abs(low):
                floor, best = low, signed(move)
            top, ceiling = max(top, low), max(ceiling, high)
    lost = top - floor if best >= 0 else 0.0
    if stay >= 0 and (best < 0 or ceiling < 0):
        floor, best = 0.0, stay
    ceiling = max(ceiling, 0.0) if stay >= 0 else ceiling
    bounds[state, 0], bounds[state, 1], chosen[0, state] = floor, ceiling if ceiling > -np.inf else np.inf, best
    return lost


@kernel
def _gather(model: Model, bounds: Floats, members: Ints, places: Ints, part: Part) -> bool:
    """Copy a component into `part`, without the moves that have no floor. False if there can be no ceiling."""
    for at in range(len(members)):
        places[members[at]] = at + 1
    moves = filled = part.first[0] = part.indptr[0] = unsigned(0)
    has_ceiling = model.growth > 0
    for at in range(unsigned(len(members))):
        state, longest = unsigned(members[at]), unsigned(0)
        for move in range(unsigned(model.first[state]), unsigned(model.first[state + ONE])):
            if not model.usable[move]:
                continue
            low, high, leak, away = _outside(model, bounds, places, state, move)
            if away == 0:
                # Staying put for nothing is as good as ending.
                low, high, leak, away = 0.0 if model.rewards[move] == 0 else -np.inf, 0.0, 1.0, 1.0
                has_ceiling &= model.rewards[move] <= 0
            has_ceiling &= high < np.inf
            if low == -np.inf:
                continue
            start, stop = unsigned(model.indptr[move]), unsigned(model.indptr[move + ONE])
            for entry in range(start, stop):
                head, chance = model.indices[entry], model.data[entry]
                if head != state and chance > 0 and places[head]:
                    part.indices[filled], part.data[filled] = places[head] - 1, chance / away
                    filled += ONE
            part.pays[0, moves], part.pays[1, moves], part.leaks[moves] = low / away, high / away, leak / away
            part.origins[moves], part.indptr[moves + ONE] = move, filled
            moves, longest = moves + ONE, max(longest, stop - start)
        part.first[at + ONE], part.roundings[at] = moves, (2 * longest + 4) * _ROUNDING + model.defect
    for state in members:
        places[state] = 0
    return has_ceiling


@inlined
def _largest(values: Floats, size: int) -> float:
    largest, is_finite = 0.0, True
    for state in range(size):
        largest, is_finite = max(largest, abs(values[state])), is_finite & (abs(values[state]) < np.inf)
    return largest if is_finite else np.inf


@sized_by("model.data")
@kernel
def bound(
    model: Model, search: Search, count: int, tie: float, bounds: Floats, chosen: Ints, space: Space, progress: Progress
) -> Progress:
    """Fill `bounds` (S, 2) and the moves `chosen` (2, S) for the floor and, in a component, for the ceiling.

    If the result `is_waiting`, add the solution of `space.chain` to `space.part.values`, and call again with it.
    """
    start, is_waiting, side, rounds, refinements, sides, scale, first_gap, lost, has_open_ties = progress
    part, chain = space.part, space.chain
    for component in range(start, count):
        begin, end = search.ends[unsigned(component)], search.ends[unsigned(component) + ONE]
        if begin + 1 == end:
            loss = _alone(model, bounds, chosen, unsigned(search.order[begin]), tie)
            lost = max(lost, loss)
            continue
        members, size, is_dense = search.order[begin:end], signed(end - begin), is_waiting
        if not is_waiting:
            sides, side, rounds, refinements = 1 + _gather(model, bounds, members, space.places, part), 0, 0, 0
            has_open_ties, first_gap = tie > 0, 0.0
            for state in members:
                bounds[state, 0], bounds[state, 1], chosen[0, state], chosen[1, state] = -np.inf, np.inf, -1, -1
            scratch = (space.starts, space.entering, space.owners, space.search.order)
            if not head_out(part, size, model.favoured, *scratch):
                continue
            for at in range(size):
                part.values[at] = 0.0
        is_waiting = False
        while side < sides:
            pays, largest = part.pays[side], _largest(part.values, size)
            scale, slack = (2 * side - 1) * _BONUS * largest, (2 * side - 1) * model.slack
            is_solved, status, switched = False, CLOSED, 0
            if side:
                gap = 0.0
                for at in range(size):
                    gap = max(gap, part.values[at] - bounds[members[at], 0])
                first_gap = first_gap if first_gap > 0 else gap
                largest = np.inf if gap > max(model.growth * first_gap, _NARROW * largest) else largest
            if rounds and largest < np.inf:
                for sweep in range(_DENSE_SWEEPS if is_dense else _SWEEPS):
                    changed, is_off, loss = improve(
                        part, size, pays, scale, slack, 0.0 if side else tie, sweep % 2 == 1
                    )
                    is_solved, switched = not (changed or is_off or sweep), switched + changed
                    if not changed:
                        break
                refinements = 0 if switched else refinements + 1
                if is_solved and has_open_ties:
                    is_solved, has_open_ties = not take_first_ties(part, size, model.rewards, tie), False
            if not is_solved and largest < np.inf and refinements <= _REFINEMENTS and rounds <= 200 + 2 * size:
                rounds, status = rounds + 1, TOO_DENSE
                if refinements == _REFINEMENTS // 2:
                    # Corrections only approach values that are all 0.
                    scale = 0.0
                    for at in range(size):
                        part.values[at] = 0.0
                for eliminates in range(0 if is_dense else 1, -1, -1):
                    if status == TOO_DENSE:
                        lay_out(part, size, pays, scale, slack, chain)
                        status = solve_chain(chain, size, space.search, space.factors, eliminates > 0)
            if is_solved or status == CLOSED:
                for at in range(size):
                    state, move = members[at], part.choice[at]
                    chosen[side, state] = part.origins[move]
                    if is_solved:
                        bounds[state, side] = part.values[at]
                if not is_solved:
                    break
                lost, side, refinements = lost if side else max(lost, loss), side + 1, 0
            elif status == TOO_DENSE:
                return Progress(
                    component, True, side, rounds, refinements, sides, scale, first_gap, lost, has_open_ties
                )
            else:
                for at in range(size):
                    part.values[at] += chain.x[at]
    return Progress(count, False, side, rounds, refinements, sides, scale, first_gap, lost, has_open_ties)


@sized_by("model.data")
@kernel
def mark_idle(model: Model, chosen: Ints, marks: Ints, stack: Ints) -> None:
    """Follow the `chosen` moves from the states marked 1, and mark 2 those reached that stay put for ever."""
    size = 0
    for state in range(len(marks)):
        stack[size] = state
        size += marks[state]
    while size:
        size -= 1
        state, stays = stack[size], True
        if chosen[state] >= 0:
            for entry in range(model.indptr[unsigned(chosen[state])], model.indptr[unsigned(chosen[state] + 1)]):
                head = model.indices[entry]
                if model.data[entry] > 0 and head != state:
                    stays, stack[size] = False, head
                    size += not marks[head]
                    marks[head] = max(marks[head], 1)
            marks[state] += stays
