"""Passes that find the directions in which rows may shift, and that move rows along them."""

import math
from typing import Any, NamedTuple

import numpy as np

from ibe_opt.arrays import Bools, Floats, Ints
from ibe_opt.solvers.fast.compiling import sized_by
from ibe_opt.solvers.fast.pooled import kernel, step
from ibe_opt.solvers.fast.pooled.means import UNSTATED, normalise

# A direction is stored as a byte: this many to the unit, so that no round number lies halfway, and up to this many.
UNIT, MOST = 31.0159, 122

_LARGEST_EFFECT = 30.0
# What an entry adds to the mass at its level beyond its probability, so that curves follow rare moves too.
_PRESENCE = 0.02


class Effects(NamedTuple):
    """An entry's change in log m is its group's curve at its level, plus its row's slopes times its `directions`.

    Each of `slopes` (groups, columns) is for the direction and the function `of_state` that `columns` names. The first
    `n_common` are the same for all groups.
    """

    levels: Ints
    directions: Ints
    groups: Ints
    of_state: Any
    curves: Floats
    slopes: Floats
    columns: Ints
    n_common: int


def as_bytes(direction: Any) -> Any:
    return np.rint(np.clip(direction * UNIT, -MOST, MOST)).astype(np.int8)


@sized_by("indices")
@kernel
def moments(
    indptr: Ints,
    indices: Ints,
    base: Floats,
    by_state: Floats,
    by_entry: Floats,
    placed: Bools,
    centers: Floats,
    variances: Floats,
    start: int,
    stop: int,
) -> None:
    """Write each row's mean and variance of `_place`, among the successors that are `placed`; NaN and 0 if none is."""
    for row in range(start, stop):
        mass = total = squares = first = 0.0
        for entry in range(indptr[row], indptr[row + 1]):
            if placed[indices[entry]]:
                place = _place(indices, by_state, by_entry, entry)
                first = first if mass else place
                mass += base[entry]
                total += base[entry] * (place - first)
                squares += base[entry] * np.square(place - first)
        centers[row], variances[row] = np.nan, 0.0
        if mass > 0:
            centers[row], variances[row] = first + total / mass, max(squares / mass - np.square(total / mass), 0.0)


@sized_by("indices")
@kernel
def displace(
    indptr: Ints,
    indices: Ints,
    by_state: Floats,
    by_entry: Floats,
    placed: Bools,
    centers: Floats,
    scales: Floats,
    out: Ints,
    start: int,
    stop: int,
) -> None:
    """Write how many of its row's `scales` each entry lies from the center, as a byte."""
    for row in range(start, stop):
        factor, is_placed = UNIT / scales[row], math.isfinite(centers[row])
        for entry in range(indptr[row], indptr[row + 1]):
            out[entry] = 0
            if is_placed and placed[indices[entry]]:
                gap = _place(indices, by_state, by_entry, entry) - centers[row]
                out[entry] = np.rint(min(max(gap * factor, -MOST), MOST))


@sized_by("direction")
@kernel
def scale_rows(indptr: Ints, direction: Ints, factors: Floats, out: Ints, start: int, stop: int) -> None:
    for row in range(start, stop):
        for entry in range(indptr[row], indptr[row + 1]):
            out[entry] = np.rint(direction[entry] * factors[row])


@sized_by("indices")
@kernel
def variance_by_state(
    indptr: Ints, indices: Ints, base: Floats, by_state: Floats, by_entry: Floats, centers: Floats, active: Bools
) -> Floats:
    """(S,): what the moves into each state add to the active rows' variances."""
    totals = np.zeros(len(by_state))
    for row in range(len(active)):
        if active[row]:
            for entry in range(indptr[row], indptr[row + 1]):
                gap = _place(indices, by_state, by_entry, entry) - centers[row]
                totals[indices[entry]] += base[entry] * np.square(gap)
    return totals


@sized_by("base")
@kernel
def mass_by_level(indptr: Ints, base: Floats, levels: Ints, active: Bools) -> Floats:
    totals = np.zeros(UNSTATED + 1)
    for row in range(len(active)):
        if active[row]:
            for entry in range(indptr[row], indptr[row + 1]):
                totals[levels[entry]] += base[entry] + _PRESENCE
    return totals


@sized_by("base")
@kernel
def tilt(indptr: Ints, base: Floats, effects: Effects, mean: Floats, start: int, stop: int) -> None:
    """Write `base` times the exponential of `row_effects`, normalised."""
    own = np.empty((2, effects.directions.shape[1]))
    for row in range(start, stop):
        row_effects(indptr, effects, own, start, row, mean)
        total = 0.0
        for entry in range(indptr[row], indptr[row + 1]):
            mean[entry] = base[entry] * math.exp(min(max(mean[entry], -_LARGEST_EFFECT), _LARGEST_EFFECT))
            total += mean[entry]
        normalise(mean, indptr[row], indptr[row + 1], total)


@step
def row_effects(indptr: Ints, effects: Effects, own: Floats, start: int, row: int, out: Floats) -> None:
    """Write each entry's change in log m. `own[0]` keeps the common slopes' sums between a state's rows."""
    levels, directions, groups, of_state, curves, slopes, columns, n_common = effects
    n_actions = len(groups) // len(of_state)
    group, state = groups[row], row // n_actions
    if row == start or row == state * n_actions:
        for k in range(own.shape[1]):
            own[0, k] = 0.0
        for column in range(n_common):
            own[0, columns[0, column]] += slopes[0, column] * of_state[state, columns[1, column]]
    for k in range(own.shape[1]):
        own[1, k] = own[0, k]
    for column in range(n_common, slopes.shape[1]):
        own[1, columns[0, column]] += slopes[group, column] * of_state[state, columns[1, column]]
    for entry in range(indptr[row], indptr[row + 1]):
        total = curves[group, levels[entry]]
        for k in range(own.shape[1]):
            total += own[1, k] * directions[entry, k]
        out[entry] = total


@step
def _place(indices: Ints, by_state: Floats, by_entry: Floats, entry: int) -> float:
    """A number for the next state, plus one for the entry itself unless `by_entry` is empty."""
    return by_state[indices[entry]] + (by_entry[entry] if len(by_entry) else 0.0)
