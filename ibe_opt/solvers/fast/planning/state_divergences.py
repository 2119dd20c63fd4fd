"""A Kullback-Leibler or χ² budget κ that a state's actions share, for a state in each lane.

At a *tilt* β, the row that minimises β·mean + divergence has a closed form, with mean m and divergence d. Any tilts
bound the game from both sides. The policy in proportion to them is worth at least (Σ β·m + Σ d − κ)/Σ β. The rows,
drawn towards their centers until Σ d ≤ κ, hold every policy to the greatest of their means.

Against the best mix, Newton's method looks for the tilts at which the means are level and Σ d = κ. If that has not
ended soon, the level rises only to proven values (Dinkelbach's method), and each tilt is found within a bracket.
Against a given policy, the tilts are one multiple of its probabilities, which is found within a bracket.
"""

from typing import Any

import numpy as np

from ibe_opt.arrays import Floats, Ints
from ibe_opt.solvers.fast.intrinsics import (
    WIDTH,
    aligned,
    in_any_lane,
    least,
    most,
    read_lane,
    root,
    spread,
    vectors,
    where,
    write_lane,
)
from ibe_opt.solvers.fast.planning import inlined, kernel, signed, unsigned
from ibe_opt.solvers.fast.planning.balls import normalise
from ibe_opt.solvers.fast.planning.divergences import tilted
from ibe_opt.solvers.fast.planning.states import Contests, Game, outcome

_TRUSTED_STEPS, _MOST_STEPS = 10, 2000
# The rounding of a state's sums, in units of `tolerance` and of the range of its outcomes.
_ROUNDINGS = 4
# The vectors with one number a state.
_BUDGET, _VALUE, _ERROR, _HEAD = range(4)
# The vectors with one number an action. Values are in the state's unit; `_FALL` is −dm/dβ.
_SIZE, _FLOOR, _RANGE, _CENTER, _TILT, _MEAN, _FALL, _DISTANCE, _LOW, _HIGH, _SHARE, _RADIUS, _FIELDS = range(13)


def scratch(actions: int, longest: int) -> tuple[Floats, Ints, int]:
    """One thread's work space."""
    return aligned(_HEAD + actions * (_FIELDS + 2 * longest)), np.empty(actions, dtype=np.int64), longest


@inlined
def _squared(y: Any, p: Any, size: int, tilt: Any) -> tuple[Any, Any, Any]:
    """Under χ²: the mean, its fall and the divergence. The row is p·(1/kept − tilt·(y − mean)/2) where that is not
    negative, so the successors at which it is are dropped until none is. They are measured from the highest kept."""
    top, level = spread(1.0), spread(0.0)
    while True:
        highest = kept = dropped = first = second = spread(0.0)
        for at in range(size):
            highest = most(where(y[at] - top <= level, y[at], 0.0), highest)
        top = highest
        for at in range(size):
            mass = where(y[at] > top, 0.0, p[at])
            kept, dropped, first = kept + mass, dropped + (p[at] - mass), first + mass * (y[at] - top)
        mean = first / kept
        level = least(mean + 2 / (tilt * kept), 0.0)
        if not in_any_lane(level < 0):
            break
    for at in range(size):
        away = y[at] - top - mean
        second += where(y[at] > top, 0.0, p[at]) * away * away
    return most(top + mean - tilt * second / 2, 0.0), second / 2, dropped / kept + tilt * second * tilt / 4


@inlined
def _apply(own: Any, longest: int, size: int, is_entropy: bool) -> None:
    """An action's mean, fall and divergence at its tilt."""
    y, tilt = own + _FIELDS, own[_TILT] * own[_RANGE]
    if is_entropy:
        logarithm, mean, second, _ = tilted(y, y + longest, size, tilt)
        fall, distance = most(second - mean * mean, 1e-15 * second), most(-logarithm - tilt * mean, 0.0)
    else:
        mean, fall, distance = _squared(y, y + longest, size, tilt)
    own[_MEAN], own[_DISTANCE] = own[_FLOOR] + own[_RANGE] * mean, distance
    own[_FALL] = most(own[_RANGE] * own[_RANGE] * fall, 1e-280)


@inlined
def _newton(slots: Any, stride: int, count: int, budget: Any, level: Any, aim: Any) -> Any:
    """The level at which the budget would be spent if each mean fell in a straight line, from one below it."""
    room = budget
    for slot in range(count):
        own = slots + slot * stride
        room -= own[_DISTANCE] - own[_FALL] * own[_TILT] * own[_TILT] / 2
    reach = root(most(room, 0.0))
    for slot in range(count):
        own = slots + slot * stride
        level = most(own[_MEAN] + own[_TILT] * own[_FALL] - root(2 * own[_FALL]) * reach, level)
    for _ in range(2):
        excess, total = -budget, spread(0.0)
        for slot in range(count):
            own = slots + slot * stride
            step = most((own[_MEAN] - level) / own[_FALL], -own[_TILT])
            excess += own[_DISTANCE] + own[_FALL] * step * (own[_TILT] + step / 2)
            total += own[_TILT] + step
        # The root of what is spent is nearly linear in the level.
        spent = root(most(excess + room, 0.0))
        level += where(total * excess > 0, excess / total * 2 * spent / (spent + reach), 0.0)
    return level + aim


@inlined
def _mix(slots: Any, stride: int, sizes: Ints, longest: int, budget: Any, aim: Any, is_entropy: bool) -> Any:
    """Bounds on the value of the best mix, which is at least 0, the highest floor."""
    count, lower, upper = len(sizes), spread(0.0), spread(np.inf)
    is_open, level, steepest = spread(1.0), spread(-np.inf), 8 * budget / aim
    taken = spread(0.0)
    for slot in range(count):
        own = slots + slot * stride
        own[_SHARE] = (own[_FLOOR] == 0) * (1 - taken)
        taken += own[_SHARE]
    for steps in range(_MOST_STEPS):
        total = weighted = spent = spread(0.0)
        for slot in range(count):
            own = slots + slot * stride
            _apply(own, longest, sizes[slot], is_entropy)
            total, weighted, spent = total + own[_TILT], weighted + own[_TILT] * own[_MEAN], spent + own[_DISTANCE]
        kept, highest, astray = least(budget / spent, 1.0), spread(-np.inf), spread(0.0)
        for slot in range(count):
            own = slots + slot * stride
            highest = most(own[_MEAN] + (1 - kept) * (own[_CENTER] - own[_MEAN]), highest)
            astray = most(where(own[_TILT] > 0, abs(own[_MEAN] - level), own[_MEAN] - level), astray)
        proven = (weighted + (spent - budget)) / total
        rises, falls = where(is_open, proven > lower, 0.0), where(is_open, highest < upper, 0.0)
        lower, upper = where(rises, proven, lower), where(falls, highest, upper)
        for slot in range(count):
            own = slots + slot * stride
            own[_SHARE] = where(rises, own[_TILT] / total, own[_SHARE])
            own[_RADIUS] = where(falls, kept * own[_DISTANCE], own[_RADIUS])
        is_open = where(upper - lower > 3 * aim, is_open, 0.0)
        if not in_any_lane(is_open):
            break
        # The aim is just above the value, where the rows are within the budget.
        is_new = (lower + aim - level > astray / 2) if steps > _TRUSTED_STEPS else spread(1.0)
        if steps < _TRUSTED_STEPS:
            level = _newton(slots, stride, count, budget, lower, aim)
        else:
            level = where(is_new, lower + aim, level)
        for slot in range(count):
            own = slots + slot * stride
            tilt, above = own[_TILT], own[_MEAN] - level
            guess = least(most(tilt + above / own[_FALL], 0.0), steepest)
            if steps >= _TRUSTED_STEPS:
                # No mean falls faster than a quarter of the squared range.
                gentlest = least(3 * (own[_CENTER] - level) / (own[_RANGE] * own[_RANGE]), steepest)
                low, high = where(is_new, gentlest, own[_LOW]), where(is_new, steepest, own[_HIGH])
                low, high = where(above > 0, most(tilt, low), low), where(above > 0, high, least(tilt, high))
                is_trusted = (guess >= low) * (guess <= high) * most(abs(guess - tilt) < tilt / 16, steps % 2)
                guess = where(own[_CENTER] > level, where(is_trusted, guess, root(low) * root(high)), 0.0)
                own[_LOW], own[_HIGH] = low, high
            own[_TILT] = where(is_open, guess, tilt)
    return lower, upper


@inlined
def _reply(slots: Any, stride: int, sizes: Ints, longest: int, budget: Any, aim: Any, is_entropy: bool) -> Any:
    """Bounds on the value of the policy in `_SHARE`."""
    count, lower, upper, is_open = len(sizes), spread(0.0), spread(np.inf), spread(1.0)
    center = multiple = widest = spread(0.0)
    for slot in range(count):
        own = slots + slot * stride
        lower, center = lower + own[_SHARE] * own[_FLOOR], center + own[_SHARE] * own[_CENTER]
        multiple, widest = multiple + own[_TILT], widest + (own[_SHARE] * own[_RANGE]) * (own[_SHARE] * own[_RANGE])
    high = 8 * budget / aim
    low = least(root(7.9 * budget / widest), high)
    multiple = least(most(multiple, low), high)
    for steps in range(_MOST_STEPS):
        mean = spent = fall = spread(0.0)
        for slot in range(count):
            own = slots + slot * stride
            own[_TILT] = multiple * own[_SHARE]
            _apply(own, longest, sizes[slot], is_entropy)
            mean, spent = mean + own[_SHARE] * own[_MEAN], spent + own[_DISTANCE]
            fall += own[_SHARE] * own[_SHARE] * own[_FALL]
        kept = least(budget / spent, 1.0)
        held, proven = mean + (1 - kept) * (center - mean), mean + (spent - budget) / multiple
        falls = where(is_open, held < upper, 0.0)
        lower, upper = where(is_open * (proven > lower), proven, lower), where(falls, held, upper)
        for slot in range(count):
            own = slots + slot * stride
            own[_RADIUS] = where(falls, kept * own[_DISTANCE], own[_RADIUS])
        low, high = where(spent > budget, low, multiple), where(spent > budget, multiple, high)
        is_open = where(upper - lower > 3 * aim, is_open, 0.0) * (high > low * (1 + 4e-16))
        if not in_any_lane(is_open):
            break
        # The root of what is spent is nearly linear in the multiple. The aim is just inside the budget.
        distance = root(spent)
        guess = multiple + (root(most(budget - multiple * aim, budget / 2)) - distance) * 2 * distance / (
            multiple * fall
        )
        is_trusted = (guess > low) * (guess < high) * (1 if steps < _TRUSTED_STEPS else steps % 2)
        multiple = where(is_open, where(is_trusted, guess, root(low) * root(high)), multiple)
    return lower, upper


@inlined
def _load(game: Game, pair: Any, center: float, own: Any, longest: int, lane: int) -> int:
    """A pair that the set leaves out becomes one certain outcome. Returns how many there are."""
    start, y = unsigned(game.indptr[pair]), own + _FIELDS
    size = unsigned(game.indptr[pair + 1]) - start
    if game.moves[pair]:
        for at in range(size):
            write_lane(y, at, lane, outcome(game, start + at))
            write_lane(y + longest, at, lane, game.mass[start + at])
        write_lane(own, _FLOOR, lane, game.rewards[pair])
    else:
        size = unsigned(1)
        write_lane(y, 0, lane, 0.0)
        write_lane(y + longest, 0, lane, 1.0)
        write_lane(own, _FLOOR, lane, center)
    return signed(size)


@kernel
def contest(
    game: Game,
    pairs: Ints,
    is_following: bool,
    out: Floats,
    found: Contests,
    turns: Ints,
    tilts: Floats,
    is_entropy: bool,
    tolerance: float,
    slack: float,
    room: Floats,
    sizes: Ints,
    longest: int,
) -> float:
    """Solve the contested states, whose centers' values are in `out`, and return a bound on their errors.

    Parameters
    ----------
    turns
        The contests, with those of equal size together.
    tilts
        Each pair's last tilt, from which the next solve starts.
    slack
        An error that is acceptable, beside `tolerance` times the range of the outcomes.
    """
    head, stride, error = vectors(room), _FIELDS + 2 * longest, 0.0
    slots, first = head + _HEAD, 0
    while first < len(turns):
        count, lanes = signed(found.starts[turns[first] + 1] - found.starts[turns[first]]), 1
        while lanes < min(WIDTH, len(turns) - first):
            if found.starts[turns[first + lanes] + 1] - found.starts[turns[first + lanes]] != count:
                break
            lanes += 1
        origin, unit = spread(-np.inf), spread(1e-280)
        for slot in range(count):
            own, sizes[slot] = slots + slot * stride, 0
            for lane in range(WIDTH):
                at = found.places[found.starts[turns[first + min(lane, lanes - 1)]] + slot]
                size = _load(game, pairs[at], out[at], own, longest, lane)
                sizes[slot] = max(sizes[slot], size)
                write_lane(own, _SIZE, lane, float(size))
                write_lane(own, _TILT, lane, tilts[pairs[at]])
                write_lane(own, _SHARE, lane, game.shares[pairs[at]])
                if slot == 0:
                    write_lane(head, _BUDGET, lane, game.budgets[pairs[at] // np.uint32(len(sizes))])
            y = own + _FIELDS
            low, span, mean = normalise(y, y + longest, sizes[slot], own[_SIZE], head[_BUDGET] == np.inf, False)
            own[_FLOOR], own[_RANGE], own[_CENTER] = own[_FLOOR] + low, span, mean
            origin, unit = most(own[_FLOOR], origin), most(span, unit)
        # Without a bound, every action falls to its floor.
        is_free = head[_BUDGET] == np.inf
        budget = where(is_free, 1.0, least(head[_BUDGET], 1e100))
        for slot in range(count):
            own = slots + slot * stride
            unit = most((origin - own[_FLOOR]) * 1e-100, unit)
        aim = tolerance + least(slack / unit, 1.0)
        for slot in range(count):
            own = slots + slot * stride
            own[_FLOOR], own[_RANGE] = (own[_FLOOR] - origin) / unit, where(is_free, 0.0, own[_RANGE] / unit)
            own[_CENTER] = own[_FLOOR] + own[_RANGE] * own[_CENTER]
            own[_TILT] = least(own[_TILT], 8 * budget / aim)
        if is_following:
            lower, upper = _reply(slots, stride, sizes[:count], longest, budget, aim, is_entropy)
        else:
            lower, upper = _mix(slots, stride, sizes[:count], longest, budget, aim, is_entropy)
        head[_VALUE], head[_ERROR] = origin + unit * lower, unit * (most(upper - lower, 0.0) + _ROUNDINGS * tolerance)
        for lane in range(lanes):
            value, error = read_lane(head, _VALUE, lane), max(error, read_lane(head, _ERROR, lane))
            for slot in range(count):
                at, own = found.places[found.starts[turns[first + lane]] + slot], slots + slot * stride
                pair, share, radius = pairs[at], read_lane(own, _SHARE, lane), read_lane(own, _RADIUS, lane)
                radius = np.inf if read_lane(head, _BUDGET, lane) == np.inf else radius
                game.radii[pair] = radius if radius > 1e-30 and game.moves[pair] else -1.0
                game.shares[pair], tilts[pair] = share, read_lane(own, _TILT, lane)
                out[at] = value if share > 0 else min(out[at], value)
        first += lanes
    return error
