"""The pooled estimator: each row's posterior mean, under priors that are learnt from all rows together.

`shift` and `places` find what changed in common, `spread` how far single rows stray from that, and `leak` how much
goes to successors that the source does not know. `rare` then takes back changes to rare moves that the log does not
support. docs/pooled.md describes the model.
"""

from functools import cache

import numpy as np
from scipy.sparse import csr_array
from threadpoolctl import ThreadpoolController

from ibe_opt import entries
from ibe_opt.arrays import Bools, Floats, Ints
from ibe_opt.estimation.pooled.leak import add_leaks
from ibe_opt.estimation.pooled.rare import bound_rare_moves
from ibe_opt.estimation.pooled.rows import KnownRows
from ibe_opt.estimation.pooled.spread import shrunk_rows
from ibe_opt.mdp import MDP

# An action with a smaller share of the visited pairs has no parameters of its own.
_LEAST_ACTION_SHARE = 1 / 32
# More samples of one pair would change nothing, and their squares could overflow.
_MOST_SAMPLES = 1e15
# Keeps products of probabilities and multipliers away from underflow.
_LEAST_PROBABILITY = 1e-200

_thread_pools = cache(ThreadpoolController)


def pooled_frequencies(center: MDP, counts: Floats, jobs: int | None, source: MDP) -> Floats:
    """The pooled estimate on the entries of `center.kernel`, with which `counts` is aligned.

    `source` is the model before its support was widened and smoothed. It tells the successors that the user listed
    from those that are stored only because they were observed.
    """
    kernel = center.kernel
    samples = entries.reduce_rows(kernel, counts)
    if not samples.any():
        return kernel.data.copy()
    if samples.max() > _MOST_SAMPLES:
        counts = counts / entries.spread(kernel, np.maximum(samples / _MOST_SAMPLES, 1))
        samples = np.minimum(samples, _MOST_SAMPLES)
    stated, listed = _stated_probabilities(center, source, counts)
    base = _with_listed_zeros(kernel, stated, listed, counts, samples)
    if (tiny := (base > 0) & (base < _LEAST_PROBABILITY)).any():
        base = np.where(tiny, _LEAST_PROBABILITY, base)
    estimate = _posterior_means(entries.with_data(kernel, base), counts, _action_groups(center, samples), jobs)
    # A row that lists most states does not say where the target may go.
    listed &= entries.spread(kernel, 2 * np.diff(source.kernel.indptr) <= source.n_states)
    bound_rare_moves(entries.with_data(kernel, stated), base > 0, listed, counts, samples, estimate)
    if not center.active.all():
        np.copyto(estimate, kernel.data, where=entries.spread(kernel, ~center.active))
    return estimate


def _posterior_means(base: csr_array, counts: Floats, groups: Ints, jobs: int | None) -> Floats:
    new = np.flatnonzero((base.data == 0) & (counts > 0))
    known = KnownRows.of(base, counts, groups, jobs)
    # On matrices this small, BLAS threads only wait for each other: thirty times as long on a busy machine.
    with _thread_pools().limit(limits=1, user_api="blas"):
        estimate = shrunk_rows(known)
        if len(new):
            add_leaks(known, new, estimate)
    return estimate


def _stated_probabilities(center: MDP, source: MDP, counts: Floats) -> tuple[Floats, Bools]:
    """The center on the successors that were fixed before the log was seen, else 0; and which ones the source lists."""
    kernel = center.kernel
    if source.kernel.data.all() and np.count_nonzero(kernel.data) == source.kernel.nnz:
        return kernel.data, kernel.data > 0
    listed = ~np.isnan(entries.values_on(kernel, source.kernel, np.nan))
    # Smoothing gives mass to observed successors too, which is no prior knowledge unless every state has it.
    partial_rows = entries.spread(kernel, np.diff(kernel.indptr) < center.n_states)
    return _normalised(kernel, np.where(~listed & (counts > 0) & partial_rows, 0.0, kernel.data)), listed


def _with_listed_zeros(kernel: csr_array, stated: Floats, listed: Bools, counts: Floats, samples: Floats) -> Floats:
    """Successors listed with probability 0 all start from the frequency with which the log reaches such successors."""
    zeros = listed & (stated == 0)
    if not counts[zeros].any():
        return stated
    frequency = counts[zeros].sum() / entries.spread(kernel, samples)[zeros].sum()
    return _normalised(kernel, np.where(zeros, frequency, stated))


def _normalised(kernel: csr_array, weights: Floats) -> Floats:
    totals = entries.reduce_rows(kernel, weights)
    return weights / entries.spread(kernel, np.where(totals > 0, totals, 1.0))


def _action_groups(center: MDP, samples: Floats) -> Ints:
    """(S·A,): a group for each action that is common in the log, and one for all the others."""
    visits = np.minimum(samples, 1).reshape(center.n_states, center.n_actions).sum(axis=0)
    keys = np.where(visits >= _LEAST_ACTION_SHARE * visits.sum(), np.arange(center.n_actions), -1)
    return np.tile(np.unique(keys, return_inverse=True)[1].astype(np.int32), center.n_states)
