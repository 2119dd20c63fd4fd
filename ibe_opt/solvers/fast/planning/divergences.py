"""The least mean of y in a Kullback-Leibler or χ² ball, through the dual, for a row in each lane.

`y` lies in [0, 1] and is 0 at the worst successor, and `p` totals 1. Both are 0 where the row has no mass.
`tolerance` is twice the worst relative rounding of a row's sum. No lane's result depends on the others.
"""

from math import factorial
from math import log as scalar_log
from typing import Any

import numpy as np

from ibe_opt.solvers.fast.intrinsics import as_exponent, in_any_lane, least, log, most, root, spread, where
from ibe_opt.solvers.fast.planning import inlined
from ibe_opt.solvers.fast.planning.rows import SNAP

_LOG_2 = scalar_log(2)
# The Taylor series of (2ᶠ − 1)/f, which is exact to rounding for |f| ≤ ½.
_SERIES = tuple(_LOG_2**degree / factorial(degree) for degree in range(13, 0, -1))
# Exponentials are scaled up by 2⁵⁰⁰, so that they keep their digits beside the smallest probabilities.
_LIFT = 500
_LIFTED = 2.0**_LIFT
# Adding this rounds to a whole number, and leaves its lifted exponent in the lowest bits.
_ROUNDER = 1.5 * 2.0**52 + 1023 + _LIFT
# After these many steps every other one halves the bracket, so the last leaves no room in it.
_TRUSTED_STEPS, _MOST_STEPS = 6, 130
# The most that pushing the rounding one way moves a χ² mean, in units of `tolerance`.
_CAUTION = 9


@inlined
def _decay(exponent: Any) -> tuple[Any, Any]:
    """2ˣ and 2ˣ − 1 for x ≤ 0, lifted, each to full relative precision. The library's exp does not vectorise."""
    exponent = most(exponent, -1200.0)
    rounded = exponent + _ROUNDER
    fraction, power, series = exponent - (rounded - _ROUNDER), as_exponent(rounded), spread(0.0)
    for coefficient in _SERIES:
        series = (series + coefficient) * fraction
    return power * series + power, power * series + (power - _LIFTED)


@inlined
def _log_near_one(number: Any, less_one: Any) -> Any:
    """log(`number`), which above ½ is as exact as `less_one`."""
    rounded = where(number > 0.5, 1 + less_one, number)
    correction = where(number > 0.5, less_one / (rounded - 1), 1.0)
    return where(rounded == 1, less_one, log(rounded) * correction)


@inlined
def tilted(y: Any, p: Any, size: int, tilt: Any) -> tuple[Any, Any, Any, Any]:
    """log Σ p·exp(−tilt·y), and the mean of y, y² and y³ under the row in proportion to those terms."""
    total = lost = first = second = third = spread(0.0)
    rate = tilt * (-1 / _LOG_2)
    for at in range(size):
        decay, less_one = _decay(rate * y[at])
        weight, square = p[at] * decay, y[at] * y[at]
        total, lost = total + weight, lost + p[at] * less_one
        first, second, third = first + weight * y[at], second + weight * square, third + weight * y[at] * square
    logarithm = _log_near_one(where(total > 1, total * (1 / _LIFTED), total), lost * (1 / _LIFTED))
    if in_any_lane(total <= 1):
        logarithm = where(total > 1, logarithm, log(total) - _LIFT * _LOG_2)
    scale = 1 / total
    return logarithm, first * scale, second * scale, third * scale


@inlined
def kullback_leibler(
    y: Any, p: Any, size: int, radius: Any, start: Any, tolerance: float, writes: bool, q: Any
) -> tuple[Any, Any, Any]:
    """The least mean, its gap, and the next `start`: the best tilt, as a multiple of a small ball's.

    Every tilt β gives the lower bound −(radius + log Σ p·exp(−βy))/β. It is attained where the tilted row's divergence
    equals the radius, which Halley's method finds within a bracket.
    """
    worst = rest = mean = second = spread(0.0)
    for at in range(size):
        worst, rest = worst + where(y[at] > 0, 0.0, p[at]), rest + where(y[at] > 0, p[at], 0.0)
        mean, second = mean + p[at] * y[at], second + p[at] * y[at] * y[at]
    # A radius that reaches the worst successors, to rounding, leaves the others nothing: at discount 1 that matters.
    reaches = radius >= -_log_near_one(worst, -rest) * (1 - least(SNAP / rest, 1e-12))
    is_open = where(reaches, 0.0, radius > 0)
    # The divergence is at most β²/8, and a feasible row's gap at most radius/β.
    low = root(7.9 * radius)
    high = most(4 * radius / tolerance, low)
    usual = root(2 * radius / most(second - mean * mean, tolerance * second))
    best = tilt = where(is_open, least(most(start * usual, low), high), 1.0)
    value, gap = spread(0.0), where(is_open, np.inf, 0.0)
    for steps in range(_MOST_STEPS):
        if not in_any_lane(is_open):
            break
        logarithm, mean, second, third = tilted(y, p, size, tilt)
        divergence, variance = -logarithm - tilt * mean, second - mean * mean
        excess = divergence - radius
        # A row beyond the ball is this near one inside, by convexity and Pinsker's inequality.
        found = where(excess > 0, excess / root(2 * divergence), -excess / tilt)
        if not writes:
            # The divergence has slope β·variance, and the variance changes by at most exp(|Δβ|), so the root is near.
            away = abs(excess) / (tilt * most(variance - 3 * tolerance * second, 0.0))
            found = where(away <= 0.05 * least(tilt, 1.0), least(2 * abs(excess) * away / (tilt * tilt), found), found)
        is_better = where(is_open, found < gap, 0.0)
        value = where(is_better, -(radius + logarithm) / tilt, value)
        gap, best = where(is_better, found, gap), where(is_better, tilt, best)
        low, high = where(excess > 0, low, tilt), where(excess > 0, tilt, high)
        is_open = where(gap > tolerance, is_open, 0.0) * (high > low * (1 + 4e-16))
        # The divergence's square root is nearly linear in β. The aim is just inside the ball.
        aim, distance = root(most(radius - tilt * tolerance / 4, radius / 2)), root(divergence)
        slope, skew = tilt * variance / (2 * distance), third - mean * (3 * variance + mean * mean)
        step = (aim - distance) / slope
        guess = tilt + step / least(most(1 + step * (1 / tilt - skew / variance - slope / distance) / 2, 0.25), 2.0)
        is_trusted = (guess > low) * (guess < high) * (1 if steps < _TRUSTED_STEPS else steps % 2)
        tilt = where(is_trusted, guess, root(low) * root(high))
        tilt = where(is_open, tilt, best)
    if writes:
        rate, total = best * (-1 / _LOG_2), spread(0.0)
        for at in range(size):
            q[at] = where(reaches, y[at] == 0, _decay(rate * y[at])[0])
            total += p[at] * q[at]
        for at in range(size):
            q[at] = where(q[at] > 1e-18 * total, p[at] * q[at] / total, 0.0)
    return value, gap, where(reaches, 1.0, best / usual)


@inlined
def chi_square(y: Any, p: Any, size: int, radius: Any, tolerance: float, writes: bool, q: Any) -> tuple[Any, Any]:
    """The least mean, and its gap.

    The dual is the greatest η − √((1 + radius)·Σ p·(η − y)₊²), and the row is in proportion to p·(η − y)₊. Over a given
    set of successors η has a closed form, and is too high; so those above it are dropped until none is. Outcomes are
    measured from the highest that is kept, and rounding is pushed towards keeping, so that no sum cancels.
    """
    top, level = spread(1.0), spread(0.0)
    while True:
        highest = kept = dropped = first = second = spread(0.0)
        for at in range(size):
            highest = most(where(y[at] - top <= level, y[at], 0.0), highest)
        top = highest
        for at in range(size):
            below = y[at] - top
            mass = where(below > 0, 0.0, p[at])
            kept, dropped = kept + mass, dropped + (p[at] - mass)
            first, second = first + mass * below, second + mass * below * below
        mean, second = first / kept, second / kept
        deviation = root(most(second * (1 + 3 * tolerance) - mean * mean, 0.0))
        spare = root(most(radius * kept * (1 - tolerance) - dropped, 0.0))
        reach = where(deviation > 0, deviation / spare, 1.0)
        level = least(mean * (1 - tolerance) + reach, 0.0)
        if not in_any_lane(level < 0):
            break
    gap = total = spread(0.0)
    if writes:
        for at in range(size):
            share = where(y[at] > top, 0.0, most(1 - (y[at] - top - mean) / reach, 0.0))
            mass = p[at] * share / kept
            # What only rounding has left is cleared: at discount 1 it would keep an exit open.
            q[at] = where((share < 1e-6) * (mass < 8 * tolerance), 0.0, mass)
            total, gap = total + q[at], gap + (mass - q[at])
        for at in range(size):
            q[at] = q[at] / total
    return top + mean - deviation * spare, gap + _CAUTION * tolerance
