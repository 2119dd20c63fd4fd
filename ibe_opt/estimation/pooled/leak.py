"""Mass that goes to successors which the source does not know.

Only those that were observed can be stored, and treating them as all there are would overrate them. So two things
are learnt apart: how much of a row leaks, and over how many successors a leak is spread. A successor with a count
below 1 is that share of a successor seen once.
"""

import numpy as np
from scipy.sparse import csr_array
from scipy.special import betaln, gammaln

from ibe_opt import entries
from ibe_opt.arrays import Floats, Ints
from ibe_opt.estimation.pooled.mixture import mixture_weights, posterior_shares, representatives
from ibe_opt.estimation.pooled.rows import KnownRows

# Beta priors on the share that leaks, by their means. The first, next to no leak, counts fourfold.
_MEANS = np.array([1e-4, 0.003, 0.01, 0.03, 0.07, 0.12, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.97, 0.997])
_STRENGTHS = np.maximum(100, 0.3 / _MEANS)
_LEAKED, _KEPT = _STRENGTHS * _MEANS, _STRENGTHS * (1 - _MEANS)
_BELIEF = np.array([4.0] + [1.0] * (len(_MEANS) - 1))
# Symmetric Dirichlet priors on a leak: its number of successors, and the pseudo-count of each.
_SLOTS, _PSEUDO_COUNTS = np.array(
    [(1, 1), *((slots, each) for slots in (2, 3, 5, 10) for each in (1, 30))]
    + [(1e6, total / 1e6) for total in (1, 4, 16, 64)]
).T


def add_leaks(known: KnownRows, new: Ints, estimate: Floats) -> None:
    """Give mass in `estimate` to the entries at the ascending positions `new`, which were observed."""
    kernel, counts = known.base, known.all_counts[new]
    widths = np.diff(np.searchsorted(new, kernel.indptr))
    rows = np.flatnonzero(widths)
    widths = widths[rows]
    firsts = np.cumsum(widths) - widths
    leaked = np.zeros(len(known.samples))
    leaked[rows] = np.add.reduceat(counts, firsts)
    presence = np.minimum(counts, 1)
    reached = np.add.reduceat(presence, firsts)
    leaks = _leaking_shares(known, leaked, rows)
    per_count, per_entry = leaks * _division(counts, firsts, leaked[rows], reached)
    # What belongs to successors not yet seen goes evenly to those at hand, the known ones by their effective number.
    unplaced = np.maximum(leaks - per_count * leaked[rows] - per_entry * reached, 0)
    effective = 1 / entries.reduce_rows(kernel, np.square(estimate))[rows]
    each = unplaced / (effective + reached)
    scales = np.ones(len(leaked))
    scales[rows] = 1 - leaks + each * effective
    estimate *= entries.spread(kernel, scales)
    estimate[new] = np.repeat(per_count, widths) * counts + np.repeat(per_entry + each, widths) * presence


def _leaking_shares(known: KnownRows, leaked: Floats, rows: Ints) -> Floats:
    """The posterior mean of the share that leaks from each of `rows`."""
    visited = np.flatnonzero(leaked + known.samples)
    sample = visited[representatives(np.pi * leaked[visited] + known.samples[visited], known.groups[visited])]
    evidence = _leak_evidence(leaked[sample], known.samples[sample])
    weights = mixture_weights(
        evidence, leaked[sample] + known.samples[sample], _BELIEF, known.groups[sample], known.n_groups
    )
    distinct, inverse = _distinct(known.groups[rows], leaked[rows], known.samples[rows])
    out, kept, groups = leaked[rows[distinct]], known.samples[rows[distinct]], known.groups[rows[distinct]]
    shares = posterior_shares(_leak_evidence(out, kept), weights[groups])
    return (shares * (_LEAKED + out[:, None]) / (_STRENGTHS + (out + kept)[:, None])).sum(axis=1)[inverse]


def _leak_evidence(leaked: Floats, kept: Floats) -> Floats:
    distinct, inverse = _distinct(leaked, kept)
    return (betaln(_LEAKED + leaked[distinct, None], _KEPT + kept[distinct, None]) - betaln(_LEAKED, _KEPT))[inverse]


def _division(counts: Floats, firsts: Ints, totals: Floats, reached: Floats) -> Floats:
    """(2, rows): a successor seen c times has the share first·c + second of its row's leak."""
    prints = np.add.reduceat(np.sqrt(counts + np.pi), firsts)
    distinct, inverse = _distinct(prints)
    whole = np.maximum(counts, 1)
    values = np.unique(whole)
    tallies = csr_array((np.minimum(counts, 1), np.searchsorted(values, whole), np.append(firsts, len(counts))))
    tallies, totals, strengths = tallies[distinct], totals[distinct, None], _SLOTS * _PSEUDO_COUNTS
    evidence = tallies @ (gammaln(_PSEUDO_COUNTS + values[:, None]) - gammaln(_PSEUDO_COUNTS))
    evidence += gammaln(strengths) - gammaln(strengths + totals)
    # The ways to choose the slots: none, and so −∞, if there are too few.
    evidence += gammaln(_SLOTS + 1) - gammaln(np.maximum(_SLOTS + 1 - reached[distinct, None], 0))
    alike = np.zeros(len(prints), dtype=np.int64)
    sample = representatives(prints, alike)
    weights = mixture_weights(evidence[inverse[sample]], reached[sample], np.ones(len(_SLOTS)), alike[sample], 1)
    # Fractions can overfill the slots by less than one.
    slots = np.maximum(_SLOTS, reached[distinct, None])
    shares = posterior_shares(evidence, weights) / (slots * _PSEUDO_COUNTS + totals)
    return np.array([shares.sum(axis=1), shares @ _PSEUDO_COUNTS])[:, inverse]


def _distinct(*columns: np.ndarray) -> tuple[Ints, Ints]:
    """One position for each distinct combination of values, and each position's combination."""
    codes = np.zeros(len(columns[0]), dtype=np.int64)
    for column in columns:
        values = np.unique(column)
        codes = codes * len(values) + np.searchsorted(values, column)
    combinations, inverse = np.unique(codes, return_inverse=True)
    positions = np.empty(len(combinations), dtype=np.int64)
    positions[inverse] = np.arange(len(codes))
    return positions, inverse
