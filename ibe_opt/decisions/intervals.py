"""From a figure's draws to its estimate, its interval and the chance that it is positive.

The policy was chosen on the same log, which flatters it wherever the estimator's model is wrong (the winner's curse).
That matters most where the evidence is weak. So a gain that lies z standard deviations from 0 is multiplied by
1 − 0.6/(1 + z²), and intervals are widened. These numbers were fitted on the tuned transfers of docs/measurements.md.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri, stdtr, stdtrit

from ibe_opt import entries
from ibe_opt.arrays import Floats
from ibe_opt.decisions.draws import Draws
from ibe_opt.mdp import MDP

_SELECTION, _GAIN_WIDENING, _VALUE_WIDENING = 0.6, 1.25, 1.1
# How much more a clear gain's interval is widened towards 0, and how much less away from it.
_LEAN = 0.25
# No model earns more certainty than this.
_SLIGHTEST = 1e-3


class Interval(NamedTuple):
    low: float
    high: float


def center(sample: Floats, confidence: float = 0.95) -> float:
    """The mean; the median where a few extreme draws would put the mean outside the interval."""
    low, high = _ends(sample, confidence)
    if np.isfinite(sample).all() and low <= (mean := float(sample.mean())) <= high:
        return mean
    return float(np.quantile(sample, 0.5, method="nearest"))


def interval(
    sample: Floats, confidence: float = 0.95, widening: float = _VALUE_WIDENING, lean: float = 0.0
) -> Interval:
    """Widened about the median, by `lean` more below it and less above."""
    middle = np.median(sample) if np.isfinite(sample).all() else np.quantile(sample, 0.5, method="nearest")
    low, high = _ends(sample, confidence)
    if not np.isfinite(middle):
        return Interval(low, high)
    return Interval(
        float(middle - (widening + lean) * (middle - low)), float(middle + (widening - lean) * (high - middle))
    )


def chance(wins: Any, count: int) -> Any:
    """From the number of draws in which something holds. It never reaches 0 or 1."""
    return (wins + 0.5) / (count + 1)


def expected_gain(gains: Floats, confidence: float) -> tuple[float, Interval, float]:
    """The gain, its interval, and the chance that it is positive: NaN if it is always 0."""
    middle, z = center(gains, confidence), score(gains)
    ends = interval(gains, confidence, _GAIN_WIDENING, _LEAN * np.tanh(z))
    if not gains.any():
        return middle, ends, np.nan
    kept = 1 - _SELECTION / (1 + z**2)
    return float(np.clip(kept * middle, *ends)), ends, float(ndtr(kept * _probit(spread_out(gains))))


def spread_out(draws: Floats) -> Floats:
    """Finite draws, along the last axis, as wide as a gain's interval on its side towards 0.

    A chance that is counted in these cannot be surer than the interval beside it.
    """
    if not np.isfinite(draws).all():
        return draws
    middle = np.median(draws, axis=-1, keepdims=True)
    return np.asarray(middle + (_GAIN_WIDENING + _LEAN) * (draws - middle))


def score(gains: Floats) -> float:
    """z: the mean in standard deviations. Where some draws are infinite, it is read from the share above 0."""
    if not np.isfinite(gains).all():
        return -np.inf if _ends(gains, 0.95)[0] == -np.inf else _probit(gains)
    scaled = gains / (np.abs(gains).max() or 1.0)
    return float(scaled.mean() / max(scaled.std(ddof=1), 1e-15))


def _probit(gains: Floats) -> float:
    """Of the chance that one more draw is positive. Too few draws cannot show a small chance, so Student's is used."""
    count = len(gains)
    if np.isfinite(gains).all() and not _has_tails(count, 0.95):
        share = stdtr(count - 1, score(gains) / np.sqrt(1 + 1 / count))
        return float(ndtri(np.clip(share, _SLIGHTEST, 1 - _SLIGHTEST)))
    return float(ndtri(chance((np.sign(gains) + 1).sum() / 2, len(gains))))


def attainable(mdp: MDP) -> Interval:
    """Values, in rewards, that no policy exceeds under any probabilities for the model's transitions."""
    if not mdp.active.any():
        return Interval(0.0, 0.0)
    if mdp.average:
        each = np.append(mdp.entry_rewards[entries.spread(mdp.kernel, mdp.active)], [0.0] * bool(mdp.terminal.any()))
        return Interval(float(each.min()), float(each.max()))
    if mdp.rewards.depend_on_pair_alone:
        going_on, last = mdp.expected_rewards[mdp.active], np.zeros(1)
    else:
        active, ends = entries.spread(mdp.kernel, mdp.active), mdp.terminal[mdp.kernel.indices]
        going_on, last = mdp.entry_rewards[active & ~ends], mdp.entry_rewards[active & ends]
    least = 0.0 if mdp.terminal.any() else -np.inf

    def most(sign: float) -> float:
        each = (sign * going_on).max(initial=least)
        return float((mdp.discounted_steps() * each if each else 0.0) + (sign * last).max(initial=0.0))

    return Interval(-most(-1.0), most(1.0))


def transition_intervals(draws: Draws, confidence: float) -> tuple[Floats, Floats]:
    """The ends for each entry of the estimate's kernel."""
    kernel, count = draws.fit.mdp.kernel, draws.count
    rows = (entries.values_on(kernel, model.kernel) for model, _ in draws.each("Bounding each transition"))
    return share_intervals(kernel.data, rows, count, confidence, draws.are_kept)


def share_intervals(
    shares: Floats, rows: Iterable[Floats], count: int, confidence: float, can_keep: bool
) -> tuple[Floats, Floats]:
    """The ends for each of `shares`, from `count` draws of them all. Unless it `can_keep` those, it holds one."""
    if _has_tails(count, confidence) and can_keep:
        low, high = _ends(np.array(list(rows)), confidence)
    else:
        # On this scale a share's spread hardly depends on its size.
        middle, squares = np.arcsin(np.sqrt(shares.clip(0, 1))), np.zeros(shares.shape)
        for row in rows:
            squares += (np.arcsin(np.sqrt(row.clip(0, 1))) - middle) ** 2
        reach = stdtrit(count, (1 + confidence) / 2) * np.sqrt(squares / count)
        low, high = (np.sin(np.clip(middle + side * reach, 0, np.pi / 2)) ** 2 for side in (-1, 1))
    return np.minimum(low, shares), np.maximum(high, shares)


def _has_tails(count: int, confidence: float) -> bool:
    """Whether two draws would lie beyond each end."""
    return (count + 1) * (1 - confidence) >= 4


def _ends(sample: Floats, confidence: float) -> Any:
    """Where one more draw would fall: quantiles, or Student's interval if there are too few draws for those."""
    count, tail = len(sample), (1 - confidence) / 2
    if not np.isfinite(sample).all():
        ordered, outside = np.sort(sample), max(int((count + 1) * tail) - 1, 0)
        return float(ordered[outside]), float(ordered[-1 - outside])
    if _has_tails(count, confidence):
        return np.quantile(sample, [tail, 1 - tail], axis=0, method="weibull")
    quantiles = np.quantile(sample, [tail, 1 - tail])
    unit = np.abs(sample).max() or 1.0
    reach = stdtrit(count - 1, 1 - tail) * unit * (sample / unit).std(ddof=1) * np.sqrt(1 + 1 / count)
    return min(sample.mean() - reach, quantiles[0]), max(sample.mean() + reach, quantiles[1])
