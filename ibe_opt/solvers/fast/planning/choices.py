"""The choice among actions, skipping those that cannot have caught up with the best.

An action that trails by g cannot lead before the values have drifted, in span, by g/γ. `due[pair]` is
the total drift at which it must be looked at again.
"""

import numpy as np

from ibe_opt.arrays import Bools, Floats, Ints
from ibe_opt.solvers.fast.compiling import sized_by
from ibe_opt.solvers.fast.planning import kernel, signed, unsigned


@sized_by("due")
@kernel
def list_due(due: Floats, drift: float, begin: int, end: int, pairs: Ints, ends: Ints) -> int:
    """List the due pairs of the states from `begin` to `end`, in the part of `pairs` that all of theirs would fill.

    Each state's part of the list stops at its `ends`. Returns where the last stops.
    """
    actions, one = len(due) // len(ends), unsigned(1)
    count = pair = unsigned(begin * actions)
    for state in range(unsigned(begin), unsigned(end)):
        for _ in range(actions):
            pairs[count] = pair
            count += unsigned(due[pair] <= drift)
            pair += one
        ends[state] = count
    return signed(count)


@sized_by("due")
@kernel
def choose(
    pairs: Ints,
    ends: Ints,
    worth: Floats,
    due: Floats,
    drift: float,
    margin: float,
    begin: int,
    end: int,
    values: Floats,
    residual: Floats,
    chosen: Ints,
    leading: Ints,
) -> tuple[float, float, float]:
    """Choose each state's first pair within `margin` of its best, and note the best itself in `leading`.

    Returns the range of best − values, and the most that a chosen pair trails by.
    """
    loss = 0.0
    low, high, start = np.inf, -np.inf, unsigned(begin * (len(due) // len(ends)))
    for state in range(unsigned(begin), unsigned(end)):
        stop = unsigned(ends[state])
        gain = 0.0
        if start + unsigned(1) == stop:
            due[pairs[start]], chosen[state], gain = drift, pairs[start], worth[start] - values[state]
            leading[state] = pairs[start]
        elif start < stop:
            best = worth[start]
            for at in range(start, stop):
                best = max(best, worth[at])
            first, top = stop, stop - unsigned(1)
            for at in range(start, stop):
                gap = best - worth[at]
                due[pairs[at]] = drift + gap
                first = min(first, at if gap <= margin else stop)
                top = min(top, at if gap <= 0 else stop)
            first = min(first, stop - unsigned(1))
            chosen[state], loss = pairs[first], max(loss, best - worth[first])
            leading[state], gain = pairs[top], best - values[state]
        residual[state] = gain
        low, high, start = min(low, gain), max(high, gain), stop
    return low, high, loss


@sized_by("shares")
@kernel
def mix_rows(pairs: Ints, shares: Floats, indptr: Ints, data: Floats, starts: Ints) -> None:
    """Weigh the rows of `pairs` by their `shares`, in place, and find where each state's rows start."""
    actions, at = len(shares) // (len(starts) - 1), 0
    for state in range(len(starts)):
        starts[state] = indptr[at]
        while at < len(pairs) and pairs[at] < (state + 1) * actions:
            share = shares[pairs[at]]
            if share != 1:
                for entry in range(unsigned(indptr[at]), unsigned(indptr[at + 1])):
                    data[entry] *= share
            at += 1


@sized_by("values")
@kernel
def magnitudes(values: Floats, level: float, terminal: Bools) -> tuple[float, float]:
    """The least and the greatest |value + level| outside the terminal states; 0 if there are no others."""
    least, most = np.inf, 0.0
    for state in range(len(values)):
        size = abs(values[state] + level)
        least, most = min(least, np.inf if terminal[state] else size), max(most, 0.0 if terminal[state] else size)
    return min(least, most), most


@sized_by("values")
@kernel
def shift(values: Floats, step: Floats, centred: bool) -> tuple[float, float, float]:
    """Add `step` to `values`, and centre them if `centred`. Returns its span, the largest |value| and the middle."""
    low, high, least, most = np.inf, -np.inf, np.inf, -np.inf
    for state in range(len(values)):
        values[state] += step[state]
        low, high = min(low, step[state]), max(high, step[state])
        least, most = min(least, values[state]), max(most, values[state])
    middle = (least + most) / 2 if centred else 0.0
    for state in range(len(values)):
        values[state] -= middle
    return high - low, max(most - middle, middle - least), middle
