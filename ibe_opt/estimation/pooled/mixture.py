"""Learns how common each of several priors is among the rows."""

from functools import cache

import numpy as np
from scipy.special import softmax

from ibe_opt.arrays import Floats, Ints

# Whatever all rows share is learnt from at most this many, so that only single passes grow with the model.
SAMPLE_ROWS = 5000

_SHARES = (0.1, 0.3, 0.5, 0.7, 0.9)
# No prior is ever ruled out, so a row with enough samples always goes its own way.
_FLOOR = 0.002
# How many rows the earlier answer counts for, when all rows and then one group's rows refine it.
_OVERALL_ANCHOR, _GROUP_ANCHOR = 50.0, 30.0
_STEPS = 15


def representatives(prints: Floats, groups: Ints, size: int = SAMPLE_ROWS) -> Ints:
    """Positions of at most `size` rows, evenly spaced in each group's order of `prints`, which are from 0.

    Rows are chosen by what they hold and not by their numbers, so renumbering the states changes nothing.
    """
    if len(prints) <= size:
        return np.arange(len(prints))
    spaced = np.log1p(prints)
    order = np.argsort(groups + spaced / (spaced.max() + 1))
    return order[((np.arange(size) + 0.5) * (len(order) / size)).astype(np.int64)]


def mixture_weights(evidence: Floats, samples: Floats, belief: Floats, groups: Ints, n_groups: int) -> Floats:
    """(groups, priors): each prior's share of each group's rows, from the log-likelihoods (rows, priors).

    It starts from the exact posterior mean over all mixtures of one or two priors, which a few rows can pin
    down. Expectation-maximisation then lets many rows ask for more. A row with less than one sample counts as
    that share of a row.
    """
    likelihoods = np.exp(evidence - evidence.max(axis=1, keepdims=True))
    belief = belief / belief.sum()
    candidates, first, second = _candidates(len(belief))
    paired = belief[first] * belief[second]
    log_belief = np.log(np.concatenate([belief, paired / paired.sum()]))
    start = softmax(log_belief + np.log(likelihoods @ candidates.T + 1e-300).sum(axis=0)) @ candidates
    start = (1 - _FLOOR) * start + _FLOOR * belief
    presence = np.minimum(samples, 1)
    overall = _refined(likelihoods, presence, np.zeros_like(groups), start[None], _OVERALL_ANCHOR)
    if n_groups == 1:
        return overall
    return _refined(likelihoods, presence, groups, overall.repeat(n_groups, 0), _GROUP_ANCHOR)


def posterior_shares(evidence: Floats, weights: Floats) -> Floats:
    """(rows, priors): the probability that each row follows each prior."""
    return softmax(evidence + np.log(weights), axis=1)


@cache
def _candidates(priors: int) -> tuple[Floats, Ints, Ints]:
    """Each prior alone, then each two in several proportions; and which two those are."""
    alone = np.eye(priors)
    first, second = (np.tile(side, len(_SHARES)) for side in np.triu_indices(priors, 1))
    shares = np.repeat(_SHARES, len(first) // len(_SHARES))[:, None]
    return np.vstack([alone, shares * alone[first] + (1 - shares) * alone[second]]), first, second


def _refined(likelihoods: Floats, presence: Floats, groups: Ints, anchor: Floats, strength: float) -> Floats:
    members = (np.arange(len(anchor))[:, None] == groups) * presence
    sizes, weights = members.sum(axis=1, keepdims=True), anchor
    for _ in range(_STEPS):
        totals = np.einsum("rp,rp->r", likelihoods, weights[groups])
        weights = (weights * ((members / totals) @ likelihoods) + strength * anchor) / (sizes + strength)
    return weights
