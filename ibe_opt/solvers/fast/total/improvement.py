"""Policy iteration inside one strongly connected component, with a toll or a bonus on every step."""

from typing import NamedTuple

import numpy as np

from ibe_opt.arrays import Bools, Floats, Ints
from ibe_opt.solvers.fast.total import ONE, inlined, kernel, unsigned
from ibe_opt.solvers.fast.total.elimination import Chain

_UNREACHED = np.uint32(2**32 - 1)


class Part(NamedTuple):
    """A component, its states numbered from 0, with the values and the choice of moves so far.

    State s has the moves from `first[s]`, which were the model's `origins`. A move's row is given that it leaves its
    state. It `leaks` out of the component with some chance, and `pays[0]` to `pays[1]`, with all that follows a leak.
    `roundings` holds the relative error of each state's backup.
    """

    first: Ints
    origins: Ints
    indptr: Ints
    indices: Ints
    data: Floats
    leaks: Floats
    pays: Floats
    roundings: Floats
    values: Floats
    choice: Ints


@kernel
def head_out(part: Part, size: int, favoured: Bools, starts: Ints, entering: Ints, owners: Ints, queue: Ints) -> bool:
    """Choose moves that are sure to leak, by a search back from the leaks. False if some state has none.

    Moves that are `favoured` are tried first. Of those that may come nearer, each state takes the nearest on average.
    """
    first, origins, indptr, indices, data, leaks, _, _, _, choice = part
    for state in range(size + 2):
        starts[state] = 0
    for entry in range(indptr[first[size]]):
        starts[indices[entry] + 2] += 1
    for state in range(size):
        starts[state + 2] += starts[state + 1]
    for state in range(unsigned(size)):
        choice[state] = _UNREACHED
        for move in range(first[state], first[state + ONE]):
            owners[move] = state
            for entry in range(indptr[move], indptr[move + ONE]):
                entering[starts[indices[entry] + ONE]] = move
                starts[indices[entry] + ONE] += 1
    distances, reached = part.values, unsigned(0)
    for anyhow in range(2):
        before = reached
        for move in range(first[size]):
            if leaks[move] > 0 and choice[owners[move]] == _UNREACHED and (anyhow or favoured[origins[move]]):
                choice[owners[move]], distances[owners[move]], queue[reached] = move, 1.0, owners[move]
                reached += ONE
        at = unsigned(0)
        while at < reached < size:
            state, at = unsigned(queue[at]), at + ONE
            for entry in range(starts[state], starts[state + ONE]):
                move = entering[entry]
                if choice[owners[move]] == _UNREACHED and (anyhow or favoured[origins[move]]):
                    choice[owners[move]], queue[reached] = move, owners[move]
                    distances[owners[move]] = distances[state] + 1
                    reached += ONE
        for at in range(before, reached):
            state, least = unsigned(queue[at]), np.inf
            for move in range(first[state], first[state + ONE]):
                mean, nears = 0.0, leaks[move] > 0
                for entry in range(indptr[move], indptr[move + ONE]):
                    distance = size if choice[indices[entry]] == _UNREACHED else distances[indices[entry]]
                    mean, nears = mean + data[entry] * distance, nears | (distance < distances[state])
                if nears and mean < least * (1 - 1e-9) and (anyhow or favoured[origins[move]]):
                    choice[state], least = move, mean
        if reached == size:
            return True
    return False


@inlined
def _worth(part: Part, pays: Floats, move: int) -> float:
    total = pays[move]
    for entry in range(part.indptr[move], part.indptr[move + ONE]):
        total += part.data[entry] * part.values[part.indices[entry]]
    return float(total)


@kernel
def improve(
    part: Part, size: int, pays: Floats, scale: float, slack: float, tie: float, backwards: bool
) -> tuple[int, bool, float]:
    """A Gauss-Seidel sweep, which only raises values. A state's bonus is `scale` times its rounding, plus `slack`.

    A move must win by a quarter of that, and by `tie` of its worth. Returns how many moves changed, whether any value
    was off by over that quarter, and the most lost to a tie.
    """
    first, values, choice = part.first, part.values, part.choice
    switched, is_off, lost = 0, False, 0.0
    for step in range(size):
        state = unsigned(size - 1 - step if backwards else step)
        bonus = scale * part.roundings[state] + slack
        noise = abs(bonus) / 4
        kept = chosen = unsigned(choice[state])
        best = top = _worth(part, pays, kept)
        for move in range(unsigned(first[state]), unsigned(first[state + ONE])):
            if move != kept:
                worth = _worth(part, pays, move)
                top = max(top, worth)
                if worth > best + max(noise, tie * abs(worth)):
                    best, chosen = worth, move
        lost, change = max(lost, top - best), best + bonus - values[state]
        is_off |= not abs(change) <= noise
        if chosen != kept or change > noise:
            switched, choice[state], values[state] = switched + (chosen != kept), chosen, best + bonus
    return switched, is_off, lost


@kernel
def take_first_ties(part: Part, size: int, rewards: Floats, tie: float) -> bool:
    """Of the moves that tie, choose the first, unless it pays nothing: such moves may tie by going in circles."""
    pays, has_changed = part.pays[0], False
    for state in range(unsigned(size)):
        kept = unsigned(part.choice[state])
        if part.first[state] < kept:
            best = _worth(part, pays, kept)
            for move in range(unsigned(part.first[state]), kept):
                if rewards[part.origins[move]] != 0 and _worth(part, pays, move) > best - tie * abs(best) / 2:
                    part.choice[state], has_changed = move, True
                    break
    return has_changed


@kernel
def lay_out(part: Part, size: int, pays: Floats, scale: float, slack: float, chain: Chain) -> None:
    """The chosen moves as a chain whose solution is the correction to the values."""
    filled = chain.indptr[0] = unsigned(0)
    for state in range(unsigned(size)):
        move = unsigned(part.choice[state])
        for entry in range(part.indptr[move], part.indptr[move + ONE]):
            chain.indices[filled], chain.data[filled] = part.indices[entry], part.data[entry]
            filled += ONE
        chain.indptr[state + ONE], chain.leaks[state] = filled, part.leaks[move]
        chain.x[state] = _worth(part, pays, move) - part.values[state] + (scale * part.roundings[state] + slack)
