"""One outcome paid for another, such as cost for QALYs: the ratio of two policies' differences, and dominance.

A ratio's interval is Fieller's: the prices λ at which the interval of Δpaid − λ·Δgained holds 0. That set is bounded
only if the interval of Δgained does not hold 0, and otherwise there is none.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from ibe_opt.arrays import Floats
from ibe_opt.decisions import intervals
from ibe_opt.decisions.intervals import Interval
from ibe_opt.errors import InputError
from ibe_opt.parts.outcomes import check_outcome
from ibe_opt.planning import Total

Verdict = Literal["dominant", "dominated", "trade-off", "same", "undefined"]


@dataclass(frozen=True)
class Ratio:
    """The difference in one outcome over that in another, `against` a named policy.

    Attributes
    ----------
    value
        In the estimate; NaN if the denominator is 0. It is a price only if the verdict is `trade-off`.
    interval
        None without draws, and where the denominator may be 0.
    verdict
        `dominant` if the policy is worse in neither outcome and better in one, and `dominated` for the reverse.
        `undefined` where a total is infinite.
    chance_dominant, chance_dominated
        The shares of the draws with those verdicts.
    """

    against: str
    value: float
    interval: Interval | None
    verdict: Verdict
    chance_dominant: float | None = None
    chance_dominated: float | None = None

    @classmethod
    def of(cls, against: str, above: Total, below: Total, better: Sequence[float], confidence: float) -> Ratio:
        """From two differences. `better` is 1 for each of them of which more is better, and otherwise −1."""
        if not np.isfinite([above.value, below.value]).all():
            return cls(against, np.nan, None, "undefined")
        value = above.value / below.value + 0.0 if below.value else np.nan
        gains = np.multiply(better, [above.value, below.value])
        verdict: Verdict = "dominant" if dominates(gains) else "dominated" if dominates(-gains) else "trade-off"
        verdict = verdict if gains.any() else "same"
        if above.draws is None or below.draws is None:
            return cls(against, value, None, verdict)
        gains = np.column_stack([above.draws, below.draws]) * better
        ends = _fieller(above.draws, below.draws, value, confidence) if np.isfinite(gains).all() else None
        return cls(against, value, ends, verdict, float(dominates(gains).mean()), float(dominates(-gains).mean()))


def outcomes_of(ratio: Any, outcomes: Mapping[str, Any]) -> tuple[str, str]:
    """The numerator and the denominator of `a/b`, in which a name may itself hold a slash."""
    if isinstance(ratio, str):
        splits = [(ratio[:at].strip(), ratio[at + 1 :].strip()) for at, mark in enumerate(ratio) if mark == "/"]
        ratio = max(splits, key=lambda names: sum(name in outcomes for name in names), default=ratio)
    if not isinstance(ratio, tuple | list) or len(ratio) != 2 or ratio[0] == ratio[1]:
        raise InputError(f"`ratio` is {ratio!r}. Give two different outcomes, as in cost/qaly.")
    for name in ratio:
        check_outcome("ratio", name, outcomes)
    return ratio[0], ratio[1]


def dominates(gains: Floats) -> Any:
    """Whether gains, along the last axis, hold no loss and are not all 0."""
    return (gains >= 0).all(axis=-1) & (gains > 0).any(axis=-1)


def frontier(gains: Floats) -> tuple[list[int], dict[int, list[int]]]:
    """The efficient policies by rising denominator, and for each other one what beats it: a policy, or a mix of two.

    `gains[i, j]` is (2,): how much better policy i is than j in the numerator and in the denominator. Of policies that
    are the same, only the first is listed.
    """
    beats, same = dominates(gains), np.asarray(~gains.any(axis=-1))
    unbeaten = ~beats.any(axis=0)
    candidates = np.flatnonzero(unbeaten & ~np.tril(same, -1).any(axis=1)).tolist()
    ordered = sorted(candidates, key=lambda at: gains[at, candidates[0], 1])

    def price(upper: int, lower: int) -> float:
        return float(-gains[upper, lower, 0] / gains[upper, lower, 1])

    hull: list[int] = []
    for at in ordered:
        while len(hull) > 1 and price(hull[-1], hull[-2]) > price(at, hull[-1]) * (1 + 1e-9):
            hull.pop()
        hull.append(at)
    # A winner is named from the frontier if one there will do.
    winners = [*hull, *candidates]
    beaten = {at: [winners[beats[winners, at].argmax()]] for at in np.flatnonzero(~unbeaten).tolist()}
    for at in np.flatnonzero(unbeaten & ~same[hull].any(axis=0)).tolist():
        place = int((gains[at, hull, 1] > 0).sum())
        beaten[at] = hull[place - 1 : place + 1]
    return hull, beaten


def _fieller(above: Floats, below: Floats, value: float, confidence: float) -> Interval | None:
    from scipy.optimize import brentq

    def ends(sample: Floats) -> Interval:
        return intervals.expected_gain(sample, confidence)[1]

    if np.isnan(value) or min(ends(below)) <= 0 <= max(ends(below)):
        return None
    above, below = np.sign(np.median(below)) * np.array([above, below])
    unit = float(np.abs(above).max() / np.abs(below).max())
    if not unit:
        return Interval(min(value, 0.0), max(value, 0.0))
    # As an angle, every price lies in a bounded range, at whose ends the denominator's interval settles the sign.
    angles = (
        brentq(lambda a, side: ends(np.cos(a) * above - np.sin(a) * unit * below)[side], -np.pi / 2, np.pi / 2, (side,))
        for side in (0, 1)
    )
    low, high = (unit * float(np.tan(angle)) for angle in angles)
    return Interval(min(low, value), max(high, value))
