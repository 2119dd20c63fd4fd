"""Exact binomial (Clopper-Pearson) bounds, each wrong with probability at most `level`."""

from typing import Any

import numpy as np
from scipy import special

from ibe_opt.arrays import Floats

# Levels are rounded down to a grid, so that a million entries need only a few hundred beta quantiles.
_STEPS_PER_NAT = 8
_LEAST_LOG_LEVEL = -250.0


def lower_limit(successes: Any, trials: Any, log_level: Any) -> Floats:
    """The probability below which as many successes are rarer than exp(`log_level`)."""
    steps = np.ceil(-np.asarray(log_level) * _STEPS_PER_NAT)
    successes, trials, steps = np.broadcast_arrays(successes, trials, steps)
    limits = np.zeros(successes.shape)
    seen = successes > 0
    if seen.any():
        (count, total, step), back = _distinct(successes[seen], trials[seen], steps[seen])
        limits[seen] = _quantile(count, total, -step / _STEPS_PER_NAT)[back]
    return limits


def upper_limit(successes: Any, trials: Any, log_level: Any) -> Floats:
    return 1 - lower_limit(trials - successes, trials, log_level)


def log_tail(successes: Floats, trials: Floats, probability: Floats) -> Floats:
    """The log of the chance of at least `successes`; 0 where that many are expected anyway."""
    logs = np.zeros(len(successes))
    high = successes > trials * probability
    count, total, chance = successes[high], trials[high], probability[high]
    with np.errstate(divide="ignore"):
        exact = np.log(special.betainc(count, total - count + 1, chance))
    # Chernoff's bound takes over where the exact tail underflows.
    logs[high] = np.where(np.isfinite(exact), exact, -total * divergence(count / total, chance))
    return logs


def missing_mass(seen: Any, candidates: Any, trials: Any, log_level: Any) -> Floats:
    """The most mass on the `candidates` outcomes that no trial showed, when `seen` of them were shown.

    All trials missed the others, which is unlikely for any choice of `seen` outcomes if much mass lies there.
    """
    surprise = log_choose(candidates, seen) - log_share(seen) - log_level
    with np.errstate(divide="ignore"):
        return np.where(seen < candidates, -np.expm1(-surprise / trials), 0.0)


def log_choose(total: Any, chosen: Any) -> Floats:
    return special.gammaln(total + 1) - special.gammaln(chosen + 1) - special.gammaln(total - chosen + 1)


def log_share(rank: Any) -> Floats:
    """Shares 1/2, 1/6, 1/12, … of a failure probability, for ranks 0, 1, 2, …. They total 1."""
    return -np.log((rank + 1.0) * (rank + 2.0))


def divergence(frequency: Floats, probability: Floats) -> Floats:
    """KL(frequency ‖ probability), between two coins."""
    return special.rel_entr(frequency, probability) + special.rel_entr(1 - frequency, 1 - probability)


def _quantile(successes: Floats, trials: Floats, log_level: Floats) -> Floats:
    limits = special.betaincinv(successes, trials - successes + 1, np.exp(np.maximum(log_level, _LEAST_LOG_LEVEL)))
    # Past the reach of the beta quantile, Hoeffding's bound is the simplest sound one.
    extreme = (log_level < _LEAST_LOG_LEVEL) | np.isnan(limits)
    return np.where(extreme, np.maximum(successes / trials - np.sqrt(-log_level / (2 * trials)), 0.0), limits)


def _distinct(*columns: Floats) -> tuple[tuple[Floats, ...], Any]:
    """The distinct rows of some columns of whole numbers, and the way back. Other columns come back whole."""
    sizes = [int(column.max()) + 1 for column in columns]
    whole = [column.astype(np.int64) for column in columns]
    if np.prod(sizes, dtype=np.float64) > 2.0**62 or not all(map(np.array_equal, whole, columns)):
        return columns, slice(None)
    keys = np.ravel_multi_index(whole, sizes)
    if (cells := int(np.prod(sizes))) <= 8 * len(keys):
        present = np.zeros(cells, dtype=bool)
        present[keys] = True
        distinct, back = np.flatnonzero(present), (np.cumsum(present) - 1)[keys]
    else:
        distinct, back = np.unique(keys, return_inverse=True)
    return tuple(part.astype(np.float64) for part in np.unravel_index(distinct, sizes)), back
