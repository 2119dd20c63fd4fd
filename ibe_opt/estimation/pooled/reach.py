"""Successors that the source lacks, and to which the log points.

There are three kinds: where the state's other actions lead, the state itself, and the neighbours of the row's own
successors. In that order, a kind is admitted only if the unlisted moves that are still unexplained are of that kind far
more often than by chance.
"""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.sparse import csr_array, eye_array
from scipy.special import xlogy

from ibe_opt import entries
from ibe_opt.arrays import Bools, Ints
from ibe_opt.estimation.pooled.coordinates import Coordinates
from ibe_opt.estimation.pooled.mixture import representatives
from ibe_opt.estimation.pooled.stakes import Stakes
from ibe_opt.mdp import MDP
from ibe_opt.policy import uniform_policy

# A kind needs more moves than this, this many times as many as by chance, and this log-likelihood ratio.
_FEW_MOVES, _EXCESS, _CONVINCING = 2.0, 1.5, 4.0
# Just over a round number, so that rounding never decides.
_LEAST_WEIGHT = 0.0100001
_WEIGHT_OF_STAYING = 0.2
# No move is added whose stakes are more than this many times those of every unlisted move that was seen.
_BOLDEST = 2.0
# A state that this many times the usual number of moves enter is a place apart, such as a failure.
_HUB = 4


def reached(source: MDP, unlisted: csr_array, open_rows: Bools, where: Coordinates, stakes: Stakes) -> list[csr_array]:
    """For each kind that the counts of `unlisted` moves admit, the weights of its successors in the `open_rows`."""
    kernel, seen = source.kernel, entries.with_data(unlisted, np.minimum(unlisted.data, 1))
    if seen.data.sum() <= _FEW_MOVES:
        return []
    moves, rows = entries.reduce_rows(seen, seen.data), np.flatnonzero(np.diff(seen.indptr))
    rows = rows[representatives(moves[rows], rows % source.n_actions)]
    found, unexplained, explained = [], seen[rows], kernel[rows]
    for kind in _kinds(source, where):
        sample, moves = _beyond(kind(rows), explained), unexplained.sum(axis=1)
        lacking = np.maximum(source.n_states - np.diff(explained.indptr), 1)
        matches = entries.values_on(unexplained, sample) > 0
        hits, misses = unexplained.data[matches].sum(), unexplained.data[~matches].sum()
        if _beats_chance(hits, misses, moves @ (np.diff(sample.indptr) / lacking)):
            found.append(_beyond(kind(np.arange(kernel.shape[0])), kernel))
            unexplained, explained = entries.selected(unexplained, ~matches), entries.widened(explained, sample)
        if unexplained.data.sum() <= _FEW_MOVES:
            break
    if not found:
        return []
    open_rows = open_rows & ~_absorbing(source).repeat(source.n_actions)
    usual = entries.reduce_rows(kernel, kernel.data * np.nan_to_num(stakes.of(kernel)))
    gaps = [np.abs(stakes.of(matrix) - entries.spread(matrix, usual)) for matrix in (seen, *found)]
    # An unknown reward, NaN, is not within the limit either.
    limit = _BOLDEST * (gaps.pop(0) * seen.data).max() + 1e-9
    kept = [(gap <= limit) & entries.spread(matrix, open_rows) for matrix, gap in zip(found, gaps, strict=True)]
    for outcome in source.outcomes.values():
        kept = [mask & np.isfinite(outcome.on(matrix)) for matrix, mask in zip(found, kept, strict=True)]
    return list(map(entries.selected, found, kept))


def ordinary_states(source: MDP) -> Bools:
    """(S,): the states whose new arrivals may be inferred from those of other states."""
    entered = np.bincount(source.kernel.indices, minlength=source.n_states)
    return ~source.terminal & (entered <= _HUB * np.median(entered[entered > 0]))


def _beats_chance(hits: float, misses: float, expected: float) -> bool:
    if hits <= max(_FEW_MOVES, _EXCESS * expected):
        return False
    return bool(xlogy(hits, hits / expected) + xlogy(misses, misses / (hits + misses - expected)) > _CONVINCING)


def _absorbing(source: MDP) -> Bools:
    """(S,): the states that no action leaves. What other states show is no evidence of a way out."""
    kernel = source.kernel
    leaving = (kernel.indices != entries.entry_rows(kernel) // source.n_actions) & (kernel.data > 0)
    return entries.reduce_rows(kernel, leaving).reshape(source.available.shape).sum(axis=1) == 0


def _kinds(source: MDP, where: Coordinates) -> Iterator[Callable[[Ints], csr_array]]:
    """Each gives the weights of its successors for some rows."""
    kernel, (states, actions) = source.kernel, source.available.shape
    shares = uniform_policy(source)
    choices = csr_array((shares.ravel(), np.arange(shares.size), actions * np.arange(states + 1)))
    yield lambda rows: choices[rows // actions] @ kernel
    yield lambda rows: _WEIGHT_OF_STAYING * eye_array(states, format="csr")[rows // actions]
    if where.points.shape[1]:
        yield lambda rows: kernel[rows] @ where.neighbours


def _beyond(weights: csr_array, listed: csr_array) -> csr_array:
    """The weights that are not slight, of successors that are not listed."""
    weights.sum_duplicates()
    weights = entries.selected(weights, weights.data >= _LEAST_WEIGHT)
    return entries.selected(weights, np.isnan(entries.values_on(weights, listed, np.nan)))
