"""Nature's worst rows in the balls that have a one-dimensional dual, `WIDTH` rows at a time.

Arguments that are None select the ball when the kernel is compiled. `is_entropy` tells Kullback-Leibler from χ². Under
`is_transport`, one of `line`, `points` and `paths` gives the distances.
"""

from typing import Any, NamedTuple

import numpy as np

from ibe_opt.arrays import Floats, Ints
from ibe_opt.solvers.fast.intrinsics import WIDTH, aligned, least, most, read_lane, spread, vectors, where, write_lane
from ibe_opt.solvers.fast.planning import inlined, kernel, signed, unsigned
from ibe_opt.solvers.fast.planning.divergences import chi_square, kullback_leibler
from ibe_opt.solvers.fast.planning.rows import look_ahead
from ibe_opt.solvers.fast.planning.transport import wasserstein

# The rounding of a row's sums, in units of `tolerance` and of the range of its outcomes.
_ROUNDINGS = 3
# The vectors with one number a row.
_SIZE, _RADIUS, _START, _VALUE, _ERROR, _HEAD = range(6)


class Balls(NamedTuple):
    """A successor is worth `worth[state]`, plus `bonus[entry]` unless that is empty.

    Attributes
    ----------
    radii
        Negative where a pair keeps its row.
    multipliers
        Each pair's last dual solution, from which the next solve starts.
    """

    indptr: Ints
    indices: Ints
    mass: Floats
    radii: Floats
    multipliers: Floats
    rewards: Floats
    bonus: Floats
    worth: Floats


class Line(NamedTuple):
    """For each entry, or once for all rows: the successors' places in their row, along the line, and the gaps."""

    order: Ints
    gaps: Floats


def scratch(longest: int, dimensions: int) -> tuple[Floats, Ints, int]:
    """One thread's work space."""
    return aligned(_HEAD + (8 + dimensions) * longest), np.empty(WIDTH, dtype=np.uint32), longest


@inlined
def _place(line: Any, start: Any, size: Any, at: Any) -> Any:
    """Where in its row the successor lies that comes `at`."""
    if line is not None:
        return unsigned(line.order[at if len(line.order) == signed(size) else start + at])
    return at


@inlined
def _load(balls: Balls, pair: Any, lane: int, head: Any, y: Any, p: Any, places: Any, line: Any, points: Any) -> None:
    start = unsigned(balls.indptr[pair])
    size = unsigned(balls.indptr[pair + 1]) - start
    write_lane(head, _SIZE, lane, float(size))
    write_lane(head, _RADIUS, lane, balls.radii[pair])
    write_lane(head, _START, lane, balls.multipliers[pair])
    for at in range(size):
        entry = start + _place(line, start, size, at)
        outcome = balls.worth[balls.indices[entry]]
        write_lane(y, at, lane, outcome + balls.bonus[entry] if len(balls.bonus) else outcome)
        write_lane(p, at, lane, balls.mass[entry])
        if line is not None:
            write_lane(places, at, lane, line.gaps[at if len(line.order) == signed(size) else start + at])
        if points is not None:
            for axis in range(points.shape[1]):
                write_lane(places, signed(at) * points.shape[1] + axis, lane, points[balls.indices[entry], axis])


@inlined
def normalise(y: Any, p: Any, size: int, sizes: Any, is_free: Any, moves_anywhere: bool) -> tuple[Any, Any, Any]:
    """Scale `y` to [0, 1] and `p` to a total of 1. Returns the least outcome, their range and the mean of `y`."""
    low, high, total, mean = spread(np.inf), spread(-np.inf), spread(0.0), spread(0.0)
    for at in range(size):
        p[at] = where(sizes > at, where(is_free, 1.0, p[at]), 0.0)
        is_used = sizes > at if moves_anywhere else p[at] > 0
        low, high = least(where(is_used, y[at], np.inf), low), most(where(is_used, y[at], -np.inf), high)
        total += p[at]
    span = high - low
    scale, weight = 1 / most(span, 1e-300), 1 / total
    for at in range(size):
        is_used = sizes > at if moves_anywhere else p[at] > 0
        y[at], p[at] = where(is_used, least((y[at] - low) * scale, 1.0), 2.0 * moves_anywhere), p[at] * weight
        mean += p[at] * y[at]
    return low, span, mean


@kernel
def respond(
    balls: Balls,
    pairs: Ints,
    out: Floats,
    written: tuple[Ints, Ints, Floats],
    relaxed: tuple[Floats, float],
    tolerance: float,
    room: Floats,
    rows: Ints,
    longest: int,
    is_entropy: Any,
    is_transport: Any,
    line: Any,
    points: Any,
    paths: Any,
) -> float:
    """Write the worst-case action value of each of `pairs` to `out`, and return a bound on their errors.

    Parameters
    ----------
    written
        Unless empty: where each row starts, and room for the successors and the worst rows.
    relaxed
        Unless empty: values, and the discount. Each state then takes its best pair's value at once (Gauss-Seidel).
    """
    (starts, successors, data), (values, discount), head = written, relaxed, vectors(room)
    y = head + _HEAD
    p, q, work, places = y + longest, y + 2 * longest, y + 3 * longest, y + 8 * longest
    writes, error, best = len(data) > 0, 0.0, -np.inf
    actions = len(balls.radii) // len(balls.worth)
    for first in range(0, len(pairs), WIDTH):
        size = 0
        for lane in range(WIDTH):
            at = min(first + lane, len(pairs) - 1)
            look_ahead(pairs, at, balls.indptr, balls.indices, balls.mass, balls.worth)
            rows[lane] = pairs[at]
            size = max(size, signed(balls.indptr[pairs[at] + 1]) - signed(balls.indptr[pairs[at]]))
        for lane in range(WIDTH):
            _load(balls, rows[lane], lane, head, y, p, places, line, points)
        radius, start = head[_RADIUS], head[_START]
        low = span = mean = value = gap = spread(0.0)
        if is_entropy is not None:
            # Without a bound, every stored successor is within reach.
            is_free = radius == np.inf
            low, span, mean = normalise(y, p, size, head[_SIZE], is_free, False)
            limit = where(is_free, head[_SIZE], most(radius, 0.0))
            if is_entropy:
                value, gap, start = kullback_leibler(y, p, size, limit, start, tolerance, writes, q)
            else:
                value, gap = chi_square(y, p, size, limit, tolerance, writes, q)
        if is_transport is not None:
            low, span, mean = normalise(y, p, size, head[_SIZE], spread(0.0), True)
            limit, price = least(radius, 1e300), where(start < 1e200 * span, start / span, 0.0)
            value, gap, price = wasserstein(
                y, p, size, limit, price, tolerance, writes, q, places, work, line, points, paths, rows
            )
            start = price * span
        head[_START], head[_VALUE] = start, low + span * where(radius < 0, mean, value)
        head[_ERROR] = span * (where(radius < 0, 0.0, gap) + _ROUNDINGS * tolerance)
        for lane in range(min(WIDTH, len(pairs) - first)):
            at, pair = first + lane, rows[lane]
            out[at] = balls.rewards[pair] + read_lane(head, _VALUE, lane)
            balls.multipliers[pair], error = read_lane(head, _START, lane), max(error, read_lane(head, _ERROR, lane))
            if writes:
                begin, offset, found = unsigned(balls.indptr[pair]), starts[at], p if balls.radii[pair] < 0 else q
                length = unsigned(balls.indptr[pair + 1]) - begin
                for entry in range(length):
                    successors[offset + entry] = balls.indices[begin + entry]
                    data[offset + _place(line, begin, length, entry)] = read_lane(found, entry, lane)
            if len(values):
                state, best = pair // actions, max(best, out[at])
                if at + 1 == len(pairs) or pairs[at + 1] // actions != state:
                    balls.worth[state] += discount * (best - values[state])
                    values[state], best = best, -np.inf
    return error
