"""How far each row lies from the common shift."""

import numpy as np

from ibe_opt.arrays import Floats
from ibe_opt.estimation.pooled.mixture import mixture_weights
from ibe_opt.estimation.pooled.places import favour_arrivals, follow_siblings
from ibe_opt.estimation.pooled.rows import KnownRows
from ibe_opt.estimation.pooled.shift import Shift
from ibe_opt.solvers.fast.pooled import spreads
from ibe_opt.solvers.fast.threads import in_threads

# The first prior, that a row follows the common shift exactly, counts threefold.
_BELIEF = np.array([3.0] + [1.0] * (spreads.PRIORS - 1))
_FIRST_CORRELATION = 0.1
_NO_EVIDENCE = np.empty((0, spreads.PRIORS))


def shrunk_rows(known: KnownRows) -> Floats:
    """The posterior mean of each entry, given that the next state is one that the source knows."""
    mean = known.base.data.copy()
    if not len(known.informative):
        return mean
    # A rough first fit tells how far rows stray, and so how much each says about the others.
    shift = Shift(known)
    shift.write_mean(_trust(known, _FIRST_CORRELATION), mean)
    trust = _trust(known, _spread(known, mean)[1])
    shift.write_mean(trust, mean)
    favour_arrivals(known, trust, mean)
    follow_siblings(known, trust, mean)
    log_weights = np.log(_spread(known, mean)[0])

    def shrink(start: int, stop: int) -> None:
        rows = known.informative[start:stop]
        spreads.shrink(known.base.indptr, mean, known.counts, rows, known.groups, log_weights, _NO_EVIDENCE)

    in_threads(shrink, len(known.informative), known.threads)
    return mean


def _trust(known: KnownRows, correlation: float) -> Floats:
    """(S·A,): what each sample is worth to other rows, given that a row's samples share its own deviation."""
    trust = np.zeros(len(known.samples))
    trust[known.informative] = 1 / (1 + correlation * np.maximum(known.samples[known.informative] - 1, 0))
    return trust


def _spread(known: KnownRows, mean: Floats) -> tuple[Floats, float]:
    """Each group's weights on the priors, and the mean correlation between two samples of a row."""
    rows = known.sample(mean)
    evidence = np.empty((len(rows), spreads.PRIORS))
    spreads.shrink(known.base.indptr, mean, known.counts, rows, known.groups, _NO_EVIDENCE, evidence)
    weights = mixture_weights(evidence, known.samples[rows], _BELIEF, known.groups[rows], known.n_groups)
    presence, (positions, places) = np.minimum(known.samples[rows], 1), known.entries_of(rows)
    presence /= presence.sum()
    successors = 1 / (presence[places] @ np.square(mean[positions]))
    strengths = np.concatenate([spreads.STRENGTHS, successors * np.array(spreads.SHAPES)])
    return weights, float(presence @ weights[known.groups[rows]] @ (1 / (1 + strengths)))
