"""Should the user switch: the verdict in words, and the gain's distribution as a picture."""

import math
from dataclasses import dataclass

import numpy as np

from ibe_opt.decisions import Decision
from ibe_opt.report.decisions import Changes
from ibe_opt.report.figures import chance, counted, number
from ibe_opt.report.summary import baseline_name

_PROBABLE = 0.75
# The plot's size, in the units of histogram.html.
_WIDTH, _HEIGHT = 640, 130


def verdict(changes: Changes) -> tuple[str, str]:
    """A short answer, and its reason."""
    solution, decision = changes.solution, changes.solution.decision
    assert decision is not None
    baseline = baseline_name(solution.case)
    if not decision.switches:
        return "No.", f"Keep {baseline}: the log supports no change."
    deciding = counted(int(np.count_nonzero(~solution.mdp.terminal)), "state")
    change = f"The policy changes in {len(changes.states):,} of {deciding}"
    if math.isnan(decision.chance_of_gain):
        return "It makes no difference.", f"{change}, but from `initial` it is worth the same as {baseline}."
    reason = f"{change}; the chance that it beats {baseline} is {chance(decision.chance_of_gain)}."
    if decision.gain_interval.low > 0:
        return "Yes.", reason
    if decision.gain <= 0:
        return "Only as a hedge." if solution.case.ambiguity else "Not on this evidence.", reason
    return "Probably." if decision.chance_of_gain >= _PROBABLE else "It is a close call.", reason


@dataclass(frozen=True)
class Bar:
    left: float
    width: float
    height: float
    draws: int
    is_loss: bool


@dataclass(frozen=True)
class Histogram:
    """`marks` are the places of the interval's low end, the estimate and the high end."""

    of_gain: bool
    bars: list[Bar]
    ticks: list[tuple[float, str]]
    marks: list[float]
    beyond: int


def histogram(decision: Decision) -> Histogram | None:
    """Of the gain, or of the value if nothing changes. None if the draws agree."""
    of_gain = not math.isnan(decision.chance_of_gain)
    draws = decision.gain_draws if of_gain else decision.value_draws
    middle, ends = (decision.gain, decision.gain_interval) if of_gain else (decision.value, decision.value_interval)
    if not len(finite := draws[np.isfinite(draws)]):
        return None
    shown = np.array([*np.quantile(finite, [0.005, 0.995], method="nearest"), *ends, *[0.0] * of_gain])
    low, high = shown[np.isfinite(shown)].min(), shown[np.isfinite(shown)].max()
    if high - low <= 1e-6 * max(abs(low), abs(high)):
        return None
    # Bins start at multiples of their width, so none holds both a gain and a loss.
    width = _round_step((high - low) / 40)
    edges = width * np.arange(math.floor(low / width), math.floor(high / width) + 2)
    counts = np.histogram(finite, edges)[0]

    def place(value: float) -> float:
        return round(float(np.clip((value - edges[0]) / (edges[-1] - edges[0]), 0, 1)) * _WIDTH, 1)

    bar_width = round(_WIDTH / len(counts) - 1, 1)
    bars = [
        Bar(place(left), bar_width, round(_HEIGHT * count / counts.max(), 1), count, bool(of_gain and left < 0))
        for left, count in zip(edges[:-1].tolist(), counts.tolist(), strict=True)
        if count
    ]
    step = _round_step((high - low) / 7)
    ticks = step * np.arange(math.ceil(edges[0] / step), math.floor(edges[-1] / step) + 1)
    marks = [place(value) for value in (ends.low, middle, ends.high)]
    return Histogram(
        of_gain, bars, [(place(tick), number(tick, 8)) for tick in ticks], marks, len(draws) - counts.sum()
    )


def _round_step(least: float) -> float:
    """The first of 1, 2 or 5 times a power of ten that is at least `least`."""
    power = 10.0 ** math.floor(math.log10(least))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least)
