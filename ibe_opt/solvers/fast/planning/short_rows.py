"""Total-variation balls on short rows, `WIDTH` at a time. One by one, they spend most of their time on branches."""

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
    spread,
    vectors,
    where,
    write_lane,
)
from ibe_opt.solvers.fast.planning import kernel, signed, unsigned
from ibe_opt.solvers.fast.planning.rows import SNAP, look_ahead

# Shorter rows do not repay their copying. Each successor that gives mass takes a pass, so longer ones need a selection.
SHORTEST, LONGEST = 6, 80


def scratch(longest: int) -> Floats:
    """One thread's work space."""
    return aligned(1 + 2 * longest)


@kernel
def respond(
    pairs: Ints,
    out: Floats,
    written: tuple[Ints, Ints, Floats],
    rewards: Floats,
    indptr: Ints,
    indices: Ints,
    mass: Floats,
    budgets: Floats,
    bonus: Any,
    worth: Floats,
    room: Floats,
) -> None:
    """Write the worst-case action values of `pairs` to `out`, or, unless `written` is empty, their rows to that."""
    (starts, successors, data), head = written, vectors(room)
    for first in range(0, len(pairs), WIDTH):
        size, lanes = 0, min(WIDTH, len(pairs) - first)
        for lane in range(lanes):
            size = max(size, signed(indptr[pairs[first + lane] + 1]) - signed(indptr[pairs[first + lane]]))
        y, p = head + 1, head + 1 + size
        for lane in range(WIDTH):
            look_ahead(pairs, first + lane, indptr, indices, mass, worth)
            pair, outcome = pairs[first + min(lane, lanes - 1)], 0.0
            start = unsigned(indptr[pair])
            length = unsigned(indptr[pair + 1]) - start
            write_lane(head, 0, lane, budgets[pair])
            for at in range(length):
                outcome = worth[indices[start + at]]
                if bonus is not None:
                    outcome += bonus[start + at]
                write_lane(y, at, lane, outcome)
                write_lane(p, at, lane, mass[start + at])
            for at in range(length, unsigned(size)):
                write_lane(y, at, lane, outcome)
                write_lane(p, at, lane, 0.0)
        value, floor, top = spread(0.0), spread(np.inf), spread(-np.inf)
        for at in range(size):
            value, floor, top = value + p[at] * y[at], least(y[at], floor), most(y[at], top)
        # All the mass above `edge` moves, and all but the share `kept` of that at it.
        left, moved, edge, kept = where(top > floor, head[0], 0.0), spread(0.0), spread(np.inf), spread(1.0)
        while in_any_lane(left > 0):
            held, below = spread(0.0), spread(-np.inf)
            for at in range(size):
                held, below = held + where(y[at] == top, p[at], 0.0), most(where(y[at] < top, y[at], -np.inf), below)
            share = where(left > 0, where(held <= left + SNAP, held, left), 0.0)
            value, moved = value - where(share > 0, share * (top - floor), 0.0), moved + share
            edge, kept = (
                where(left > 0, top, edge),
                where(left > 0, where(share < held, (held - share) / held, 0.0), kept),
            )
            left, top = where((below > floor) * (left - share > SNAP), left - share, 0.0), below
        head[0] = value
        if len(data) == 0:
            for lane in range(lanes):
                out[first + lane] = rewards[pairs[first + lane]] + read_lane(head, 0, lane)
            continue
        for at in range(size):
            gained = where(y[at] == floor, moved, 0.0)
            p[at], moved = where(y[at] < edge, p[at], where(y[at] > edge, 0.0, p[at] * kept)) + gained, moved - gained
        for lane in range(lanes):
            start, offset = unsigned(indptr[pairs[first + lane]]), unsigned(starts[first + lane])
            for at in range(unsigned(indptr[pairs[first + lane] + 1]) - start):
                successors[offset + at], data[offset + at] = indices[start + at], read_lane(p, at, lane)
