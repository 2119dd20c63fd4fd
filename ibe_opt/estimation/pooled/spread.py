"""How far each row lies from the common shift."""

from typing import NamedTuple

import numpy as np

from ibe_opt import entries
from ibe_opt.arrays import Bools, Floats
from ibe_opt.estimation.pooled.mixture import mixture_weights
from ibe_opt.estimation.pooled.rows import KnownRows
from ibe_opt.estimation.pooled.shift import Shift
from ibe_opt.estimation.pooled.state_effects import favour_arrivals, follow_siblings
from ibe_opt.solvers.fast.pooled import spreads
from ibe_opt.solvers.fast.threads import in_threads

# In the order of `spreads.STRENGTHS` and `spreads.SHAPES`. The first is that a row follows the common shift exactly.
_BELIEF = np.array([9, 2.5, 1, 0.6, 0.6, 1.7, 1, 0.6, 0.6])
# A model whose moves are local was built from a few parameters, so its rows seldom stray far on their own.
_LOCAL_BELIEF = _BELIEF * [2, 1, 1, 0.2, 0.2, 1, 1, 0.2, 0.2]
# Between two samples of a row. No shift fits exactly, so no row is worth endless samples.
_FIRST_CORRELATION, _LEAST_CORRELATION = 0.1, 0.003
_NOT_WANTED = np.empty((0, spreads.PRIORS))


class Doubts(NamedTuple):
    """(S·A,) each: the posterior's variance as a share of one sample's, for the successors that the source gives some
    probability and for the others; and the weight that its mean leaves to the common shift."""

    stated: Floats
    unstated: Floats
    shared: Floats


def shrunk_rows(known: KnownRows, shift: Shift, added: Bools, moves_are_local: bool) -> tuple[Floats, Doubts]:
    """The posterior mean of each entry, given that the next state is one that the source knows or was `added`."""
    base, mean, belief = known.base, known.base.data.copy(), _LOCAL_BELIEF if moves_are_local else _BELIEF
    if len(known.informative):
        # A rough first fit tells how far rows stray, and so how much each says about the others.
        shift.write_mean(_trust(known, _FIRST_CORRELATION), mean)
        trust = _trust(known, _spread(known, mean, belief)[1] + _LEAST_CORRELATION)
        shift.write_mean(trust, mean)
        favour_arrivals(known, trust, mean)
        follow_siblings(known, trust, mean)
    if not added.any():
        variances, shared = _shrink(known, mean, belief)
        return mean, Doubts(variances, variances.copy(), shared)
    # A row may keep its proportions and yet differ from the others in how much it sends to the added successors.
    parts, pairs = (~added, added), len(known.samples)
    shares, counts = (
        np.column_stack([entries.reduce_rows(base, x * part) for part in parts]) for x in (mean, known.counts)
    )
    within = [mean * part / entries.spread(base, np.maximum(shares[:, k], 1e-300)) for k, part in enumerate(parts)]
    (variances, shared), _ = (
        _shrink(known.like(entries.with_data(base, rows), known.counts), rows, belief) for rows in within
    )
    split = entries.from_parts(shares.ravel(), np.tile([0, 1], pairs), 2 * np.arange(pairs + 1), base.shape)
    between, follows = _shrink(known.like(split, counts.ravel()), split.data, belief)
    np.copyto(shared, follows, where=entries.reduce_rows(base, within[0] > 0) <= 1)
    stated, unstated = (rows * entries.spread(base, split.data[k::2]) for k, rows in enumerate(within))
    return stated + unstated, Doubts(variances, np.maximum(between, variances), shared)


def _shrink(known: KnownRows, mean: Floats, belief: Floats) -> Floats:
    """Replace `mean` by the posterior's. Returns (2, S·A): its variance and the weight of m; see `Doubts`."""
    weights = np.tile(belief / belief.sum(), (known.n_groups, 1))
    if len(known.informative):
        weights = _spread(known, mean, belief)[0]
    doubts, log_weights = np.empty((2, len(known.samples))), np.log(weights)
    known.run(spreads.prior_doubts, mean, known.groups, weights, doubts)

    def shrink(start: int, stop: int) -> None:
        rows = known.informative[start:stop]
        spreads.shrink(known.base.indptr, mean, known.counts, rows, known.groups, log_weights, _NOT_WANTED, doubts)

    in_threads(shrink, len(known.informative), known.threads)
    return doubts


def _trust(known: KnownRows, correlation: float) -> Floats:
    """(S·A,): what each sample is worth to other rows, given that a row's samples share its own deviation."""
    trust = np.zeros(len(known.samples))
    trust[known.informative] = 1 / (1 + correlation * np.maximum(known.samples[known.informative] - 1, 0))
    return trust


def _spread(known: KnownRows, mean: Floats, belief: Floats) -> tuple[Floats, float]:
    """Each group's weights on the priors, and the mean correlation between two samples of a row."""
    rows = known.sample(mean)
    evidence = np.empty((len(rows), spreads.PRIORS))
    spreads.shrink(known.base.indptr, mean, known.counts, rows, known.groups, _NOT_WANTED, evidence, _NOT_WANTED)
    weights = mixture_weights(evidence, known.samples[rows], belief, known.groups[rows], known.n_groups)
    presence, (positions, places) = np.minimum(known.samples[rows], 1), known.entries_of(rows)
    presence /= presence.sum()
    successors = 1 / (presence[places] @ np.square(mean[positions]))
    strengths = np.concatenate([spreads.STRENGTHS, successors * np.array(spreads.SHAPES)])
    return weights, float(presence @ weights[known.groups[rows]] @ (1 / (1 + strengths)))
