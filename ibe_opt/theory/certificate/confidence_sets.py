"""What the log alone says about the target's rows, all of it true at once with the stated confidence.

Each row gets one more entry, the *rest*, for all the states that it does not store. The failure probability is
split evenly over the pairs, and within a pair over five kinds of statement about sets fixed before its log is seen.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ibe_opt import entries
from ibe_opt.arrays import Bools, Floats, Ints
from ibe_opt.theory.binomial import lower_limit, missing_mass, upper_limit
from ibe_opt.theory.sample import Sample

_MOST_GROUPS = 32


@dataclass(frozen=True, eq=False)
class Limits:
    """Bounds on the rows of a `Sample`.

    Attributes
    ----------
    lower, upper : by entry
    rest : by row
        The most mass on the states that the row does not store.
    group, group_caps : by entry, and (rows, G)
        The entries of groups up to g hold at most `group_caps[row, g]`.
    counts, merged, surprise, n_outcomes
        The bound on every set of outcomes; see `solvers.fast.certificate.Caps`.
    """

    lower: Floats
    upper: Floats
    rest: Floats
    group: Ints
    group_caps: Floats
    counts: Floats
    merged: Bools
    surprise: Floats
    n_outcomes: Floats


def confidence_limits(
    sample: Sample, log_level: float, ranks: Ints, *, sequential: bool, orderings: int | None = None
) -> Limits:
    """Limits that fail in each row with probability at most exp(`log_level`).

    Parameters
    ----------
    ranks
        From `state_ranks`.
    sequential
        Make them hold at every sample size at once.
    orderings
        Bound the sets of worst states in this many unknown orders that the log has no say in, and not every set.
    """
    n, listed = sample.samples, sample.n_listed
    # Averaged over a flat prior, n samples are at most n + 1 times less likely than under any one probability.
    level = np.full(len(n), log_level) - (np.log1p(n) if sequential else 0.0)
    floors, ceilings, subsets, groups, unlisted = level + _log_shares(sample)
    trials, even = sample.spread(n), sample.spread(1 / listed)
    # A floor matters only where there is mass, so the source's larger entries get more of the allowance.
    weights = np.where(sample.listed, even + 0.8 * (1 - even) * (sample.unsmoothed - even), 1.0)
    lower = lower_limit(sample.counts, trials, sample.spread(floors) + np.log(weights))
    upper = upper_limit(sample.counts, trials, sample.spread(ceilings - np.log(listed)))
    unlisted_counts = sample.total(sample.counts * ~sample.listed)
    rest = _bound_unlisted(sample, unlisted_counts, unlisted, lower, upper)
    group, group_caps = _groups(sample, ranks, groups)
    if orderings is None:
        merged, n_outcomes = ~sample.listed, listed + (listed < sample.n_states)
        counts, sets = np.where(merged, sample.spread(unlisted_counts), sample.counts), n_outcomes
    else:
        merged, n_outcomes, counts = np.zeros_like(sample.listed), np.zeros(len(n)), sample.counts
        # Along one order, sets with the same count fail together.
        sets = orderings * np.minimum(np.inf if sequential else n + 1, sample.n_states + np.zeros(len(n)))
    return Limits(lower, upper, rest, group, group_caps, counts, merged, np.log(sets) - subsets, n_outcomes)


def state_ranks(sample: Sample, *, use_log: bool) -> Ints:
    """(2, S): each state's place by its best two-step reward, in the source and then also in the state's own log."""
    mdp = sample.center
    kernel = mdp.kernel

    def best(by_pair: Floats) -> Floats:
        worth = np.where(mdp.active, by_pair, -np.inf).reshape(mdp.available.shape)
        return np.where(mdp.terminal, 0.0, np.maximum.reduce(list(worth.T)))

    # Only the model's own rewards are known before the log is seen.
    stated = mdp.rewards.origin.stated
    rewards = mdp.entry_rewards if stated.cover(mdp.active) else np.nan_to_num(stated.on(kernel), posinf=0, neginf=0)
    first = best(entries.reduce_rows(kernel, sample.unsmoothed * rewards))
    worth = rewards + mdp.discount * first[kernel.indices]

    def ranked(rows: Floats) -> Ints:
        totals = entries.reduce_rows(kernel, rows)
        scores = mdp.discount * best(entries.reduce_rows(kernel, rows * worth) / np.where(totals > 0, totals, 1.0))
        if stated.by_pair is None and stated.by_arrival is not None:
            scores += np.nan_to_num(stated.by_arrival)
        ranks = np.empty(mdp.n_states, dtype=np.int64)
        ranks[np.argsort(scores, kind="stable")] = np.arange(mdp.n_states)
        return ranks

    by_source = ranked(sample.unsmoothed)
    return np.array([by_source, ranked(sample.unsmoothed + sample.counts) if use_log else by_source])


def _log_shares(sample: Sample) -> Floats:
    """(5, rows): each kind of statement's share. One that adds nothing to a row this short gets almost none."""
    leaks = sample.n_listed < sample.n_states
    outcomes = sample.n_listed + leaks
    useful = [outcomes > 0, outcomes > 2, outcomes > 3, sample.n_listed > 5, leaks]
    weights = np.array([[0.35], [0.15], [0.15], [0.2], [0.15]]) * np.where(useful, 1.0, 0.01)
    return np.log(weights / weights.sum(axis=0))


def _bound_unlisted(sample: Sample, unlisted_counts: Floats, level: Floats, lower: Floats, upper: Floats) -> Floats:
    """Correct the limits of the unlisted entries in place, and return the rest's."""
    n, others = sample.samples, sample.n_states - sample.n_listed
    together = upper_limit(unlisted_counts, n, level + np.log(0.3))
    if not sample.listed.all():
        unlisted = ~sample.listed
        counts, trials = sample.counts[unlisted], sample.spread(n)[unlisted]
        each = sample.spread(level + np.log(0.1) - np.log(np.maximum(others, 1)))[unlisted]
        lower[unlisted] = lower_limit(counts, trials, each)
        together -= sample.total(lower * unlisted)
        spare = sample.spread(together)[unlisted]
        upper[unlisted] = np.minimum(upper_limit(counts, trials, each), lower[unlisted] + spare)
    missing = missing_mass(sample.total(~sample.listed & (sample.counts > 0)), others, n, level + np.log(0.5))
    return np.where(sample.n_outside > 0, np.minimum(together, missing), 0.0)


def _groups(sample: Sample, ranks: Ints, level: Floats) -> tuple[Ints, Floats]:
    """Nested sets of the states that look worst. Nature would fill these first, and few sets cost little."""
    n_rows, states = len(sample.pairs), sample.kernel.indices
    n_groups = int(min(_MOST_GROUPS, sample.most_listed // 2))
    if n_groups < 2:
        return np.zeros(len(states), dtype=np.int32), np.empty((n_rows, 0))
    # A row's own data move its own state, so that is placed by the source alone and the others are ranked without it.
    by_source, by_log = ranks
    own = sample.spread(sample.pairs // sample.center.n_actions)
    places = np.where(states == own, by_source[own], by_log[states] - (by_log[states] > by_log[own]))
    group = (places * n_groups // sample.n_states).astype(np.int32)
    counts = nested_totals(sample, group, sample.counts, n_groups - 1)
    return group, upper_limit(counts, sample.samples[:, None], level[:, None] - np.log(n_groups - 1))


def nested_totals(sample: Sample, group: Ints, by_entry: Floats, n_sets: int) -> Floats:
    """(rows, n_sets): the total over the entries of groups up to each."""
    cells = entries.entry_rows(sample.kernel).astype(np.int64) * (n_sets + 1) + group
    totals = np.bincount(cells, by_entry, len(sample.pairs) * (n_sets + 1)).reshape(-1, n_sets + 1)
    return np.cumsum(totals[:, :-1], axis=1)
