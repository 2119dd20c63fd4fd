"""Modified policy iteration in one call, for plain models so small that Python's own steps would take the most time."""

import numpy as np

from ibe_opt.arrays import Bools, Floats, Ints
from ibe_opt.solvers.fast.compiling import sized_by
from ibe_opt.solvers.fast.planning import kernel, unsigned
from ibe_opt.solvers.fast.planning.choices import choose, list_due, shift
from ibe_opt.solvers.fast.planning.rows import dot

_ROUNDING = 2.0**-53
_MOST_POLICIES = 20
# Each policy's residual is cut to this share, unless three sweeps leave more than `_CRAWLING` of it.
_SHARE, _CRAWLING = 0.03, 0.85**3


@sized_by("mass")
@kernel
def run_ahead(
    model: tuple[Ints, Ints, Floats, Bools],
    mass: Floats,
    listed: tuple[Ints, Ints, Floats, Floats],
    values: Floats,
    residual: Floats,
    chosen: Ints,
    leading: Ints,
    work: Floats,
    discount: float,
    drift: float,
    errors: tuple[float, float],
    span: float,
    target: float,
    is_centred: bool,
) -> tuple[float, float, float]:
    """Move `values` until the `span` of the last sweep's `residual` is down to `target`, or a chain mixes slowly.

    A backup's error is `errors[0]` times the sum of the largest |value| and `errors[1]`. `work` is (2, S). Returns the
    drift, the largest |value| and what centring has taken.
    """
    (indptr, indices, rewards, terminal), (pairs, ends, worth, due) = model, listed
    step, following, states = work[0], work[1], len(values)
    size = taken = 0.0
    for _ in range(_MOST_POLICIES):
        for state in range(states):
            step[state] = residual[state]
        change, sweeps, before, crawls = span, 0, span, False
        while change > max(_SHARE * span, target) and not crawls:
            low, high = np.inf, -np.inf
            for state in range(states):
                start, stop = unsigned(indptr[leading[state]]), unsigned(indptr[leading[state] + 1])
                mean = 0.0 if terminal[state] else dot(indices, mass, start, stop, step)
                following[state] = residual[state] + discount * mean
                low, high = min(low, following[state] - step[state]), max(high, following[state] - step[state])
            step, following, change, sweeps = following, step, high - low, sweeps + 1
            if sweeps % 3 == 0:
                crawls, before = not change < _CRAWLING * before, change
        moved, size, middle = shift(values, step, is_centred)
        drift, taken = drift + discount * moved + 8 * _ROUNDING * (size + drift + moved), taken + middle
        if crawls:
            break
        for at in range(list_due(due, drift, 0, states, pairs, ends)):
            start, stop = unsigned(indptr[pairs[at]]), unsigned(indptr[pairs[at] + 1])
            worth[at] = rewards[pairs[at]] + discount * dot(indices, mass, start, stop, values)
        low, high, _ = choose(pairs, ends, worth, due, drift, 0.0, 0, states, values, residual, chosen, leading)
        drift, span = drift + 2 * errors[0] * (size + errors[1]), high - low
        if not span > target:
            break
    return drift, size, taken
