"""The likeliest row between entrywise bounds: clip(t·f, lower, upper), with t making it total 1.

Mass that the observed successors cannot hold is spread in the same way like p, and what is still left, evenly.
"""

import numpy as np

from ibe_opt.arrays import Floats, Ints
from ibe_opt.solvers.fast.compiling import sized_by
from ibe_opt.solvers.fast.estimation.rows import (
    ROUNDING,
    copy,
    kernel,
    longest_row,
    solve_rows,
    step,
    summing_step,
)
from ibe_opt.solvers.fast.threads import SOLVED
from ibe_opt.solvers.likelihood import Likelihood


def solve(problem: Likelihood, out: Floats, jobs: int | None) -> None:
    mdp, lower = problem.mdp, np.empty(0) if problem.lower is None else problem.lower
    arguments = (mdp.kernel.data, problem.weights, lower, problem.upper, out)
    solve_rows(_rows, mdp, problem.pairs, *arguments, jobs=jobs, entry_cost=3)


@sized_by("center")
@kernel
def _rows(pairs: Ints, indptr: Ints, center: Floats, weights: Floats, lower: Floats, upper: Floats, out: Floats) -> int:
    """`lower` is empty where there are no lower bounds."""
    longest = longest_row(pairs, indptr)
    zeros, shares = np.zeros(longest), np.zeros(longest)
    for pair in pairs:
        start, stop = indptr[pair], indptr[pair + 1]
        floor = lower[start:stop] if len(lower) else zeros[: stop - start]
        _row(center[start:stop], weights[start:stop], floor, upper[start:stop], out[start:stop], shares)
    return SOLVED


@step
def _row(p: Floats, f: Floats, lower: Floats, upper: Floats, q: Floats, shares: Floats) -> None:
    broken = 0
    for j in range(len(p)):
        broken += (f[j] > upper[j] * (1 + ROUNDING)) | (f[j] < lower[j] * (1 - ROUNDING))
    if not broken:
        copy(f, q)
        return
    copy(lower, q)
    copy(f, shares)
    for turn in range(3):
        if _pour(shares, lower, upper, q):
            break
        for j in range(len(p)):
            shares[j] = 0.0 if f[j] > 0 else p[j] if turn == 0 else 0.0 if p[j] > 0 else 1.0
    _close_total(q)


@summing_step
def _close_total(q: Floats) -> None:
    """Rounded bounds may total a little less than 1, or more, and a discount near 1 would magnify that."""
    total = 0.0
    for j in range(len(q)):
        total += q[j]
    if abs(total - 1) > ROUNDING:
        for j in range(len(q)):
            q[j] /= total


@summing_step
def _pour(shares: Floats, lower: Floats, upper: Floats, q: Floats) -> bool:
    """Raise the entries that have a share from their lower bounds until `q` totals 1; False if they fill first."""
    wanted, room = 1.0, 0.0
    for j in range(len(q)):
        wanted -= 0.0 if shares[j] > 0 else q[j]
        room += upper[j] if shares[j] > 0 else 0.0
    level = _level(shares, lower, upper, len(q), wanted) if room > wanted else np.inf
    for j in range(len(q)):
        q[j] = min(upper[j], max(lower[j], level * shares[j])) if shares[j] > 0 else q[j]
    return room >= wanted - ROUNDING


@summing_step
def _level(shares: Floats, lower: Floats, upper: Floats, size: int, wanted: float) -> float:
    """The t at which clip(t·shares, lower, upper) totals `wanted`, by Bitran and Hax's variable fixing.

    t lies in [least, most]. An entry is fixed if it is at one bound over that whole range; each round solves
    for the others as if they had no bounds, and the sign of the error then fixes at least one more.
    """
    least, most, before = 0.0, np.inf, size + 1
    while True:
        fixed, weight, count = 0.0, 0.0, 0
        for j in range(size):
            listed = shares[j] > 0
            full = listed & (least * shares[j] >= upper[j])
            empty = listed & (most * shares[j] <= lower[j])
            free = listed & (not full) & (not empty)
            fixed += upper[j] if full else lower[j] if empty else 0.0
            weight += shares[j] if free else 0.0
            count += free
        if count == 0:
            return least
        level = min(most, max(least, (wanted - fixed) / weight))
        if count >= before:
            return level
        total, before = 0.0, count
        for j in range(size):
            total += min(upper[j], max(lower[j], level * shares[j])) if shares[j] > 0 else 0.0
        if abs(total - wanted) <= 1e-15:
            return level
        if total < wanted:
            least = level
        else:
            most = level
