"""The pooled estimator: each row's posterior, under priors that are learnt from all rows together.

`reach` adds the successors to which the log points. `shift` fits the `terms` that rows have in common, and
`state_effects` what belongs to single states. `spread` learns how far single rows stray from that, and `leak` how much
goes to successors that nothing foresaw. `rare` then takes back changes to rare moves that the log does not support, and
`sampler` draws about the result. docs/mathematics/pooled.md describes the model.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from ibe_opt import entries
from ibe_opt.arrays import Bools, Floats, Ints
from ibe_opt.data.expected_counts import worth_of_a_count
from ibe_opt.estimation.pooled.coordinates import Coordinates
from ibe_opt.estimation.pooled.leak import add_leaks
from ibe_opt.estimation.pooled.rare import bound_rare_moves, tails
from ibe_opt.estimation.pooled.rows import KnownRows
from ibe_opt.estimation.pooled.sampler import Sampler
from ibe_opt.estimation.pooled.shift import Shift
from ibe_opt.estimation.pooled.spread import shrunk_rows
from ibe_opt.estimation.pooled.stakes import Stakes
from ibe_opt.estimation.pooled.start import Forbids, Start
from ibe_opt.estimation.pooled.terms import Terms
from ibe_opt.mdp import MDP

# Among more actions than this, only those with more than their share of the visited pairs have parameters of their own.
_MOST_GROUPS = 32
# More samples of one pair would change nothing, and their squares could overflow.
_MOST_SAMPLES = 1e15

_thread_pools = cache(ThreadpoolController)


@dataclass(frozen=True, eq=False)
class Pooled:
    """`center` also stores the successors that were reached, and `counts` and `mean` are aligned with it.

    `plain` (S·A,) marks the pairs that are estimated from their own counts alone.
    """

    center: MDP
    counts: Floats
    mean: Floats
    plain: Bools
    sampler: Sampler


def pool(
    source: MDP, center: MDP, counts: Floats, plain: Bools, forbids: Forbids, log: Any, features: Any, jobs: int | None
) -> Pooled:
    """Fit the model to `counts`, which are those of `log` on the entries of `center.kernel`.

    `source` is the model before its support was widened and smoothed. It tells the successors that the user listed
    from those that are stored only because they were observed.
    """
    # On matrices this small, BLAS threads only wait for each other: thirty times as long on a busy machine.
    with _thread_pools().limit(limits=1, user_api="blas"):
        where, stakes = Coordinates(source, features), Stakes(source)
        start = Start.of(source, center, counts, ~plain, forbids, where, stakes)
        kernel, counts = start.center.kernel, start.counts
        samples = entries.reduce_rows(kernel, counts)
        if samples.max() > _MOST_SAMPLES:
            counts = counts / entries.spread(kernel, np.maximum(samples / _MOST_SAMPLES, 1))
            samples = np.minimum(samples, _MOST_SAMPLES)
        known = KnownRows.of(start.base(counts, samples), counts, _action_groups(center, samples), jobs)
        terms, added, is_known = Terms(start, known, where, stakes), start.added, known.base.data > 0
        shift = Shift(known, terms)
        mean, doubts = shrunk_rows(known, shift, added & is_known, terms.moves_are_local)
        if len(new := np.flatnonzero(~is_known & (counts > 0))):
            add_leaks(known, new, mean)
            leaking = entries.rows_of(kernel, new)
            # A successor that nothing foresaw is known from its own row's samples alone.
            doubts.unstated[leaking] = 1 / (2 + samples[leaking])
            doubts.shared[leaking[~np.isin(leaking, known.informative)]] = 0.0
    fitted, threads = (shift.theta, shift.curvature, shift.precisions, shift.irrelevance), known.threads
    del known, shift
    stated = entries.with_data(kernel, start.stated)
    bound_rare_moves(stated, is_known & ~tails(stated, where), start.singled_out(source), added, counts, samples, mean)
    if (unmoved := ~center.active | (not samples.any())).any():
        np.copyto(mean, kernel.data, where=entries.spread(kernel, unmoved))
    counts = start.counts
    if kernel is not center.kernel:
        # A stored zero would be a move that a robust plan fears.
        kept = (mean > 0) | ~np.isnan(entries.values_on(kernel, center.kernel, np.nan))
        kernel, counts, mean = entries.selected(kernel, kept), counts[kept], mean[kept]
        terms.levels, terms.directions = terms.levels[kept], terms.directions[kept]
    sampler = Sampler(kernel, mean, samples, terms, *fitted, doubts, worth_of_a_count(log), threads)
    return Pooled(center.with_kernel(kernel), counts, mean, plain, sampler)


def _action_groups(center: MDP, samples: Floats) -> Ints:
    """(S·A,): a group for each action. Among many, those that are uncommon in the log share one."""
    visits = np.minimum(samples, 1).reshape(center.n_states, center.n_actions).sum(axis=0)
    is_own = (_MOST_GROUPS * visits > visits.sum()) | (center.n_actions <= _MOST_GROUPS)
    keys = np.where(is_own, np.arange(center.n_actions), -1)
    return np.tile(np.unique(keys, return_inverse=True)[1].astype(np.int32), center.n_states)
