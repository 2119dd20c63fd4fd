"""P-values against a test statistic, valid at any sample size.

A set's count has an exact binomial tail. A score's mean is tested by betting: staking the share λ on each
score x/limit multiplies wealth by 1 + λ(x/limit − 1), which cannot grow on average while the block holds. The
best λ in hindsight beats a fair mixture of all of them by at most 2√(n + 1).
"""

import numpy as np
from scipy import special

from ibe_opt.arrays import Bools, Floats, Ints
from ibe_opt.theory.binomial import log_tail
from ibe_opt.theory.contradictions.test_statistics import Statistic
from ibe_opt.theory.sample import Sample

_ROUNDING = 1e-9
_STRENGTHS = (2.0, 16.0, 128.0, 1024.0)


def by_row(statistic: Statistic, sample: Sample, totals: Floats) -> Floats:
    """The log of a p-value for each row. `totals` are the rows' summed scores."""
    limit = _padded(statistic.limit)
    if statistic.scores.dtype == bool:
        logs = log_tail(totals, sample.samples, limit)
    else:
        logs = np.zeros(len(limit))
        if (high := totals > sample.samples * limit).any():
            seen = sample.spread(high) & (sample.counts > 0)
            rows = sample.spread(np.arange(len(limit)))[seen]
            logs = -_log_wealth(statistic.scores[seen] / limit[rows], sample.counts[seen], rows, len(limit))
    return logs if statistic.log_choices is None else logs + statistic.log_choices


def across_rows(statistic: Statistic, sample: Sample, totals: Floats, rows: Bools) -> float:
    """The log of one p-value for all of `rows`, which finds a breach too slight to show in any one of them."""
    limit = _padded(statistic.limit)
    rows = rows & (limit < (1 if statistic.scores.dtype == bool else np.inf))
    if statistic.log_choices is not None or (totals[rows] / limit[rows]).sum() <= sample.samples[rows].sum():
        return 0.0
    seen = sample.spread(rows) & (sample.counts > 0)
    ratios = statistic.scores[seen] / sample.spread(limit)[seen]
    return -float(_log_wealth(ratios, sample.counts[seen], np.zeros(len(ratios), dtype=np.intp), 1)[0])


def log_likelihood(sample: Sample, probabilities: Floats) -> Floats:
    return sample.total(special.xlogy(sample.counts, probabilities))


def log_mixture(sample: Sample) -> Floats:
    """The log-likelihood of each row under Dirichlet priors, one flat and the others about the center."""
    even = sample.spread(1 / np.diff(sample.kernel.indptr))
    seen = sample.counts > 0
    priors = [
        np.full(len(even), 0.5),
        *(strength * (0.99 * sample.kernel.data + 0.01 * even) for strength in _STRENGTHS),
    ]
    logs = []
    for prior in priors:
        terms, weight = np.zeros(len(prior)), sample.total(prior)
        terms[seen] = special.gammaln(prior[seen] + sample.counts[seen]) - special.gammaln(prior[seen])
        logs.append(sample.total(terms) + special.gammaln(weight) - special.gammaln(weight + sample.samples))
    return special.logsumexp(logs, axis=0) - np.log(len(priors))


def _padded(limit: Floats) -> Floats:
    """A bound that holds with equality must not fail by rounding."""
    return np.maximum(limit, 0.0) * (1 + _ROUNDING) + 1e-14


def _log_wealth(ratios: Floats, counts: Floats, bets: Ints, size: int) -> Floats:
    """For each of `size` bets, the log of the wealth that a fair bettor is sure to have reached."""
    gains, logit = ratios - 1, np.full(size, -4.0)
    for step in 8 * 0.5 ** np.arange(11):
        slope = np.bincount(bets, counts * gains / (1 + special.expit(logit)[bets] * gains), size)
        logit += step * np.sign(slope)
    wealth = np.bincount(bets, counts * np.log1p(special.expit(logit)[bets] * gains), size)
    return wealth - np.log(2 * np.sqrt(np.bincount(bets, counts, size) + 1))
