"""Shifts that belong to one state: to the moves that enter it, or to those that leave it whatever the action.

A row's mean moves by what the other rows show, never by its own counts, which would pass for agreement with it.
"""

import numpy as np
from scipy.special import softmax

from ibe_opt.arrays import Floats
from ibe_opt.estimation.pooled.rows import KnownRows
from ibe_opt.estimation.pooled.shift import log_evidence
from ibe_opt.solvers.fast.pooled import means

_ARRIVAL_VARIANCES = np.array([1e-4, 0.01, 0.03, 0.1, 0.3, 1])
_SIBLING_SHARES = np.linspace(0, 1, 11)
# The first of each stands for no effect, and has this much more log belief than the others.
_DOUBT = 2.0


def favour_arrivals(known: KnownRows, trust: Floats, mean: Floats) -> None:
    """Raise in `mean` the next states that are reached more often than expected, and lower the others."""
    arguments = (known.base.indices, mean, known.counts, known.samples, trust)
    scores = means.arrival_scores(known.base.indptr, *arguments, known.base.shape[1])
    evidence = np.array([log_evidence(scores[:, 0], scores[:, 1], width).sum() for width in _ARRIVAL_VARIANCES])
    known.run(means.favour_arrivals, *arguments, scores, 1 / _averaged(_ARRIVAL_VARIANCES, evidence))


def follow_siblings(known: KnownRows, trust: Floats, mean: Floats) -> None:
    """Add to each row of `mean` a share of the surplus that its state's other actions show, such as a wind's."""
    pairs, states = known.base.shape
    surplus, scores = np.empty(len(mean)), np.empty((states, 2))
    arguments = (known.base.indices, mean, known.all_counts, trust, pairs // states, surplus, scores)
    known.run(means.sibling_surplus, *arguments)
    # Two actions that agree are counted once from each side.
    slope, curvature = scores.sum(axis=0) / 2
    evidence = _SIBLING_SHARES * slope - _SIBLING_SHARES**2 * curvature / 2
    known.run(means.follow_siblings, mean, surplus, _averaged(_SIBLING_SHARES, evidence))


def _averaged(choices: Floats, evidence: Floats) -> float:
    return float(softmax(evidence + _DOUBT * (choices == choices[0])) @ choices)
