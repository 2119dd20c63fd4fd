"""The least mean of y in a Wasserstein ball, through the dual, for a row in each lane.

At a price λ for distance, each successor sends its mass where y + λ·distance is least. That plan's mean, plus
λ·(its cost − radius), is a lower bound; a mixture of a plan over the budget with one within it is an upper bound. The
next price is where the two plans tie, until the bounds meet. `y` lies in [0, 1], and is 2 past a row's end.
"""

from typing import Any

import numpy as np

from ibe_opt.arrays import Ints
from ibe_opt.solvers.fast.intrinsics import (
    WIDTH,
    in_any_lane,
    least,
    most,
    read_lane,
    root,
    spread,
    where,
    write_lane,
)
from ibe_opt.solvers.fast.planning import inlined, signed, unsigned

_MOST_STEPS = 200
# The last sweep's price is bracketed by steps from this share of it, which grow by the second number.
_FIRST_STEP, _GROWTH = 1 / 256, 16


@inlined
def _along_line(y: Any, p: Any, size: int, price: Any, gaps: Any, writes: bool, to: Any, work: Any) -> tuple[Any, Any]:
    """Σ p·min(y + price·distance) and its plan's cost, by a scan each way. `gaps` lead to the next successor."""
    lowest, length, place = y[0], spread(0.0), spread(0.0)
    work[0], work[1], to[0] = lowest, length, place
    for at in range(1, size):
        onward = lowest + price * gaps[at - 1]
        moves, lowest = onward < y[at], least(onward, y[at])
        length, place = where(moves, length + gaps[at - 1], 0.0), where(moves, place, at)
        work[2 * at], work[2 * at + 1] = lowest, length
        if writes:
            to[at] = place
    total = cost = spread(0.0)
    lowest = spread(3.0)
    for at in range(size - 1, -1, -1):
        onward = lowest + price * gaps[at]
        moves, lowest = onward < y[at], least(onward, y[at])
        length, place = where(moves, length + gaps[at], 0.0), where(moves, place, at)
        is_better = lowest < work[2 * at]
        if writes:
            to[at] = where(is_better, place, to[at])
        total += p[at] * least(lowest, work[2 * at])
        cost += p[at] * where(is_better, length, work[2 * at + 1])
    return total, cost


@inlined
def _between_all(
    y: Any, p: Any, size: int, price: Any, places: Any, to: Any, work: Any, points: Any, paths: Any, rows: Ints
) -> tuple[Any, Any]:
    """The same from each origin to each destination. `places` holds their coordinates, if they have any."""
    total = cost = spread(0.0)
    for origin in range(size):
        lowest, length, place = y[origin], spread(0.0), spread(origin)
        if in_any_lane(p[origin] > 0):
            if points is not None:
                _euclidean(places, points.shape[1], size, origin, work)
            if paths is not None:
                _looked_up(paths, rows, p, origin, work)
            for at in range(size):
                onward = y[at] + price * work[at]
                moves, lowest = onward < lowest, least(onward, lowest)
                length, place = where(moves, work[at], length), where(moves, at, place)
            total, cost = total + p[origin] * lowest, cost + where(p[origin] > 0, p[origin] * length, 0.0)
        to[origin] = place
    return total, cost


@inlined
def _euclidean(places: Any, dimensions: int, size: int, origin: int, lengths: Any) -> None:
    for at in range(size):
        square = spread(0.0)
        for axis in range(dimensions):
            gap = places[at * dimensions + axis] - places[origin * dimensions + axis]
            square += gap * gap
        lengths[at] = root(square)


@inlined
def _looked_up(paths: Any, rows: Ints, p: Any, origin: int, lengths: Any) -> None:
    table, firsts, indptr, indices = paths
    for lane in range(WIDTH):
        if read_lane(p, origin, lane) > 0:
            start = unsigned(indptr[rows[lane]])
            size = unsigned(indptr[rows[lane] + 1]) - start
            first = unsigned(firsts[start + unsigned(origin)])
            if firsts[-1]:
                for at in range(size):
                    write_lane(lengths, at, lane, table[first + indices[start + at]])
            else:
                for at in range(size):
                    write_lane(lengths, at, lane, table[first + at])


@inlined
def wasserstein(
    y: Any,
    p: Any,
    size: int,
    radius: Any,
    price: Any,
    tolerance: float,
    writes: bool,
    q: Any,
    places: Any,
    work: Any,
    line: Any,
    points: Any,
    paths: Any,
    rows: Ints,
) -> tuple[Any, Any, Any]:
    """The least mean, its gap, and the best price. `work` has room for five vectors a successor."""
    to, to_over, to_within = work + 2 * size, work + 3 * size, work + 4 * size
    mean_within = cost_within = mean_over = share = total = cost = spread(0.0)
    for at in range(size):
        mean_within += p[at] * y[at]
        to_over[at] = to_within[at] = spread(at)
    cost_over, lower, upper, best = spread(np.inf), spread(-np.inf), mean_within, price
    is_open, step = radius >= 0, where(price > 0, _FIRST_STEP, np.inf)
    for _ in range(_MOST_STEPS):
        if line is not None:
            total, cost = _along_line(y, p, size, price, places, writes, to, work)
        else:
            total, cost = _between_all(y, p, size, price, places, to, work, points, paths, rows)
        # A budget that covers a plan to rounding covers it exactly: at discount 1 a leftover would keep an exit open.
        is_over = where(is_open, cost > radius * (1 + tolerance), 0.0)
        is_within, mean, bound = is_open - is_over, total - price * cost, total - price * radius
        mean_over, cost_over = where(is_over, mean, mean_over), where(is_over, cost, cost_over)
        mean_within, cost_within = where(is_within, mean, mean_within), where(is_within, cost, cost_within)
        if writes:
            for at in range(size):
                to_over[at] = where(is_over, to[at], to_over[at])
                to_within[at] = where(is_within, to[at], to_within[at])
        is_better = where(is_open, bound > lower, 0.0)
        lower, best = where(is_better, bound, lower), where(is_better, price, best)
        is_bracketed, gain = cost_over < np.inf, mean_within - mean_over
        share = where(cost_within < radius * (1 - tolerance), (radius - cost_within) / (cost_over - cost_within), 0.0)
        upper = mean_within - share * gain
        is_open = where(upper - lower > 2 * tolerance, is_open, 0.0)
        if not in_any_lane(is_open):
            break
        tie = most(gain, 0.0) / (cost_over - cost_within)
        tie = where((cost_within == 0) * (step < 1), least(price * (1 + step), tie), tie)
        price, step = where(is_bracketed, tie, where(step < 1, price * (1 - step), 0.0)), step * _GROWTH
    if writes:
        for at in range(size):
            work[at], work[size + at], q[at] = p[at] * share, p[at] * (1 - share), 0.0
        for at in range(size):
            for plan in range(2):
                for lane in range(WIDTH):
                    place = signed(read_lane(to_over, plan * size + at, lane))
                    write_lane(q, place, lane, read_lane(q, place, lane) + read_lane(work, plan * size + at, lane))
    return upper, most(upper - lower, 0.0), best
