"""Confidence intervals for the mean of independent episodes' estimates."""

import numpy as np
from scipy.special import ndtri, stdtrit

from ibe_opt.arrays import Floats, Ints
from ibe_opt.offpolicy.recursion import Steps

_RESAMPLES = 2_000
# Beyond this many episodes, equal groups of them are resampled. The mean's distribution is the same.
_RESAMPLED_UNITS = 4_000


def shortfall_error(steps: Steps, weights: Floats, residual: Floats) -> float:
    """The error that episodes too rare to have been logged may hide, which no spread of the logged ones shows.

    Each step's cumulative `weights` have mean 1. What their sample mean lacks of that, beyond its own standard error,
    lies on such episodes. Their Bellman residuals are taken to have the mean and the size of the logged ones.
    """
    layout = steps.layout
    mean, square = (layout.means_by_step(power) for power in (weights, weights**2))
    lacking = np.maximum(1 - mean - np.sqrt(np.maximum(square - mean**2, 0) / len(layout)), 0)
    if not lacking.any():
        return 0.0
    ratio = steps.policy_ratio
    ended = len(layout) - np.bincount(layout.step)
    shares = lacking * steps.discount ** np.arange(len(mean))
    total = np.maximum(np.bincount(layout.step, ratio) + ended, np.finfo(float).tiny)
    shift, size = (np.bincount(layout.step, ratio * power) / total for power in (residual, residual**2))
    return float(np.sqrt(shares**2 @ size + (shares @ shift) ** 2))


def weighted_error(steps: Steps, pairs: Ints, weights: Floats, residual: Floats) -> float:
    """The estimate's standard error, if each step's residual were drawn from all the logged ones of its pair."""
    layout = steps.layout
    discounted = weights * (steps.discount ** np.arange(layout.lengths.max()))[layout.step]
    variances = np.bincount(pairs, residual**2) / np.maximum(np.bincount(pairs), 1)
    starts = np.broadcast_to(steps.value, pairs.shape)[layout.first]
    return float(np.sqrt(np.bincount(pairs, discounted**2) @ variances + len(layout) * starts.var()) / len(layout))


def sampled_margins(
    kind: str, estimates: Floats, confidence: float, rng: np.random.Generator, shortfall: float
) -> Floats:
    """(2,): how far the interval reaches below and above the mean. `shortfall` is a further standard error."""
    count, tail = len(estimates), (1 - confidence) / 2
    error = float(estimates.std(ddof=1)) / np.sqrt(count)
    margins = np.full(2, stdtrit(count - 1, 1 - tail) * error)
    if kind == "bootstrap":
        # Percentiles of few episodes are too near their mean, so they may only lengthen Student's margins.
        margins = np.maximum(margins, _bootstrap(estimates, tail, rng))
    elif kind == "bernstein":
        # Maurer and Pontil's empirical Bernstein bound on each side, with the observed range for the true one.
        level = np.log(2 / tail)
        margins[:] = np.sqrt(2 * level) * error + 7 * np.ptp(estimates) * level / (3 * (count - 1))
    return np.hypot(margins, ndtri(1 - tail) * shortfall)


def _bootstrap(estimates: Floats, tail: float, rng: np.random.Generator) -> Floats:
    """The margins of the percentile interval."""
    units = min(len(estimates), _RESAMPLED_UNITS)
    group = rng.permutation(len(estimates)) % units
    centred = np.bincount(group, estimates - estimates.mean()) * (units / len(estimates))
    batches = (rng.integers(units, size=(100, units), dtype=np.int32) for _ in range(_RESAMPLES // 100))
    means = np.concatenate([centred[drawn].mean(axis=1) for drawn in batches])
    return np.quantile(means, [tail, 1 - tail]) * (-1, 1)
