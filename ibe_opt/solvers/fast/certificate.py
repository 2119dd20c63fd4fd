"""The least mean outcome of a row, given caps on the mass of its sets.

With outcomes y₁ ≤ y₂ ≤ …, the mean is y_last − Σ (yⱼ₊₁ − yⱼ)·q(the j worst), so a cap on the mass of each
prefix bounds it from below. Each prefix takes the least of the caps that the entries' intervals with nested
groups, a total-variation ball, and its own count give.
"""

import math
from typing import NamedTuple

import numpy as np

from ibe_opt.arrays import Bools, Floats, Ints
from ibe_opt.solvers.fast.compiling import kernels, sized_by, steps


class Caps(NamedTuple):
    """Rows in CSR form. `indptr` and the arrays from `budget` on are by row, the others by entry.

    Attributes
    ----------
    group, slack
        Above their lower bounds, the entries of groups up to g hold at most `slack[row, g]`.
    center, budget
        A set holds at most its center's mass plus `budget`.
    counts, merged, samples, surprise, n_outcomes
        A set of j outcomes with frequency f has n·KL(f ‖ mass) ≤ surprise + log C(n_outcomes, min(j, half)).
        A row's `merged` entries are one outcome, and each holds its whole count.
    """

    indptr: Ints
    lower: Floats
    upper: Floats
    group: Ints
    center: Floats
    counts: Floats
    merged: Bools
    budget: Floats
    slack: Floats
    samples: Floats
    surprise: Floats
    n_outcomes: Floats


@sized_by("outcomes")
@kernels()
def worst_rows(caps: Caps, rows: Ints, outcomes: Floats, order: Ints, masses: Floats, means: Floats) -> int:
    """Fill `masses` and `means` in `rows`. Returns one whose caps total less than 1, or −1.

    `order` holds each row's entries, and is left sorted for the next call.
    """
    indptr, lower, upper, group, center, counts, merged, budget, slack, samples, surprise, n_outcomes = caps
    left, short = np.empty(slack.shape[1]), -1
    for row in rows:
        first, last = indptr[row], indptr[row + 1]
        _sort(order, outcomes, first, last)
        spare = 1.0
        for entry in range(first, last):
            spare -= lower[entry]
        for level in range(len(left)):
            left[level] = slack[row, level]
        floor = extra = placed = count = size = mean = 0.0
        ball, allowed, has_merged = budget[row], surprise[row], False
        for place in range(first, last):
            entry = order[place]
            room = upper[entry] - lower[entry]
            for level in range(group[entry], len(left)):
                room = min(room, left[level])
            for level in range(group[entry], len(left)):
                left[level] -= room
            floor += lower[entry]
            extra += room
            ball += center[entry]
            cap = min(floor + min(extra, spare), ball)
            if not (merged[entry] and has_merged):
                has_merged |= merged[entry]
                count += counts[entry]
                size += 1
                if 2 * size <= n_outcomes[row]:
                    allowed += math.log((n_outcomes[row] - size + 1) / size)
            if count < samples[row] and cap > placed:
                cap = _within_divergence(count / samples[row], cap, allowed / samples[row])
            if place == last - 1:
                if cap < 1 - 1e-9:
                    short = row
                cap = 1.0
            masses[entry] = max(cap - placed, 0.0)
            placed += masses[entry]
            mean += masses[entry] * outcomes[entry]
        means[row] = mean
    return short


@sized_by("indices")
@kernels()
def first_outside(indptr: Ints, indices: Ints, candidates: Ints) -> Ints:
    """For each row, the first of `candidates` that it does not store; the last if it stores them all."""
    found = np.empty(len(indptr) - 1, dtype=np.int32)
    for row in range(len(found)):
        for candidate in candidates:
            found[row] = candidate
            low, high = indptr[row], indptr[row + 1]
            while low < high:
                middle = (low + high) // 2
                if indices[middle] < candidate:
                    low = middle + 1
                else:
                    high = middle
            if low == indptr[row + 1] or indices[low] != candidate:
                break
    return found


@steps()
def _within_divergence(frequency: float, cap: float, divergence: float) -> float:
    """The greatest mass up to `cap` with KL(frequency ‖ mass) ≤ `divergence`."""
    # χ² is at least KL, and needs no logarithm.
    if cap <= frequency or np.square(cap - frequency) <= divergence * cap * (1 - cap):
        return cap
    rest = 1 - frequency
    target = divergence - rest * math.log(rest) - (frequency * math.log(frequency) if frequency > 0 else 0.0)
    # In t = −log(1 − mass) the divergence is convex, so Newton's steps from above stay above.
    t = min(target / rest, -math.log(1 - cap)) if cap < 1 else target / rest
    for _ in range(50):
        mass = 1 - math.exp(-t)
        excess = rest * t - frequency * math.log(mass) - target
        if excess <= 1e-14 * (1 + target):
            return min(mass, cap)
        t -= excess / (1 - frequency / mass)
    return min(1 - math.exp(-t), cap)


@steps()
def _sort(order: Ints, keys: Floats, first: int, last: int) -> None:
    """Shell sort, which is quick on short rows and on those nearly in order."""
    gap = 1
    while 9 * gap < last - first:
        gap = 3 * gap + 1
    while gap:
        for place in range(first + gap, last):
            entry, hole = order[place], place
            while hole >= first + gap and keys[order[hole - gap]] > keys[entry]:
                order[hole] = order[hole - gap]
                hole -= gap
            order[hole] = entry
        gap //= 3
