"""Upper confidence bounds on how far the target is from the source, for all pairs at once.

`counts` is the target's log. Without `source_counts` the source is taken as exact. With that second log, a bound
holds both from the true source and from the model `source`, so a block centred on the model can take it.
"""

from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.special import kl_div

from ibe_opt import entries
from ibe_opt.arrays import Floats
from ibe_opt.data.expected_counts import sampled
from ibe_opt.estimation.counts import as_counts
from ibe_opt.mdp import MDP, check_mdp
from ibe_opt.models.parameters import Listed
from ibe_opt.theory.binomial import lower_limit, missing_mass, upper_limit
from ibe_opt.theory.checks import failure_probability
from ibe_opt.theory.sample import check_whole

_FOR_INTERVALS = 0.9


def total_variation_upper_bound(
    source: MDP, counts: Any, source_counts: Any = None, *, confidence: float = 0.95
) -> Floats:
    """(S, A): a radius for `TotalVariation`. The target may reach any state.

    The distance is attained on one fixed set of states, so Hoeffding's bound on that set pays nothing for S.
    The mass that the rows surely share gives a second bound, which is tighter when they are nearly deterministic.
    """
    logs = _Logs(source, counts, source_counts, confidence)
    surprise = -logs.level + np.log(2 if logs.own is None else 4)

    def deviation(other: Floats, variance: Floats) -> Floats:
        return logs.total(np.abs(logs.frequencies(logs.target) - other)) / 2 + np.sqrt(surprise * variance / 2)

    with np.errstate(divide="ignore"):
        bound = deviation(logs.kernel.data, 1 / logs.total(logs.target))
        if logs.own is not None:
            variance = 1 / logs.total(logs.target) + 1 / logs.total(logs.own)
            bound = np.maximum(bound, deviation(logs.frequencies(logs.own), variance))
    (target_floor, _), (source_floor, _) = logs.intervals(share=0.5)
    return logs.by_pair(np.minimum(bound, 1 - logs.total(np.minimum(target_floor, source_floor))), 0.0)


def density_ratio_upper_bound(
    source: MDP, counts: Any, source_counts: Any = None, *, confidence: float = 0.95, by_transition: bool = False
) -> Floats | Listed:
    """A bound for `DensityRatio`: (S, A), or one for each transition.

    No log can show that the target never makes a transition that neither the model nor a log shows, so that is
    assumed. An observed transition that the source may never make has an infinite bound.
    """
    logs = _Logs(source, counts, source_counts, confidence)
    ratios = logs.ratios()
    if by_transition:
        return Listed(entries.with_data(logs.kernel, ratios), elsewhere=1.0)
    return logs.by_pair(entries.reduce_rows(logs.kernel, ratios, np.maximum), 1.0)


def kl_upper_bound(source: MDP, counts: Any, source_counts: Any = None, *, confidence: float = 0.95) -> Floats:
    """(S, A): a bound on KL(target ‖ source), on the assumption of `density_ratio_upper_bound`."""
    logs = _Logs(source, counts, source_counts, confidence)
    target, own = logs.intervals(_FOR_INTERVALS)
    # q·log(q/p) − q + p is convex in both, so it peaks at a corner of their intervals.
    terms = np.maximum.reduce([kl_div(q, p) for q in target for p in own])
    bound = logs.total(np.where(logs.is_idle, 0.0, terms))
    if logs.own is not None:
        # The sum lacks the terms of the states that only the true source reaches.
        level = logs.level + np.log(1 - _FOR_INTERVALS)
        bound += missing_mass(logs.total(logs.own > 0), source.n_states, logs.total(logs.own), level)
    largest = entries.reduce_rows(logs.kernel, logs.ratios(_FOR_INTERVALS), np.maximum, empty=1.0)
    return logs.by_pair(np.minimum(bound, np.log(np.maximum(largest, 1.0))), 0.0)


def _draws(source: MDP, counts: Any) -> csr_array:
    draws = as_counts(source, sampled(counts))
    check_whole(source, draws)
    return draws


class _Logs:
    """Both logs on the entries of the source and of either of them."""

    def __init__(self, source: MDP, counts: Any, source_counts: Any, confidence: float) -> None:
        check_mdp("source", source)
        self.source = source
        self.level = np.log(failure_probability(confidence) / max(1, int(source.active.sum())))
        target, own = _draws(source, counts), None if source_counts is None else _draws(source, source_counts)
        self.kernel = entries.widened(source.kernel, target)
        if own is not None:
            self.kernel = entries.widened(self.kernel, own)
        self.target = entries.values_on(self.kernel, target)
        self.own = None if own is None else entries.values_on(self.kernel, own)
        # Entries that nothing suggests, such as a listed 0, are assumed not to happen.
        self.is_idle = (self.kernel.data == 0) & (self.target == 0) & (self.own is None or self.own == 0)

    def total(self, by_entry: Any) -> Floats:
        return entries.reduce_rows(self.kernel, by_entry)

    def frequencies(self, counts: Floats) -> Floats:
        totals = self.total(counts)
        return counts / entries.spread(self.kernel, np.where(totals > 0, totals, 1.0))

    def by_pair(self, bound: Floats, elsewhere: float) -> Floats:
        return np.where(self.source.active, np.maximum(bound, elsewhere), elsewhere).reshape(
            self.source.available.shape
        )

    def intervals(self, share: float) -> tuple[tuple[Floats, Floats], tuple[Floats, Floats]]:
        """The target's lower and upper bounds, and the source's, which also hold the model."""
        center = self.kernel.data
        if self.own is None:
            # Only entries with mass in the source are needed, and those are known in advance.
            level = self.level + np.log(share / 2 / np.maximum(self.total(center > 0), 1))
            return self._interval(self.target, level), (center, center)
        # The source's log may have decided which entries there are.
        level = np.full(self.kernel.shape[0], self.level + np.log(share / 4 / self.source.n_states))
        lower, upper = self._interval(self.own, level)
        return self._interval(self.target, level), (np.minimum(lower, center), np.maximum(upper, center))

    def ratios(self, share: float = 1.0) -> Floats:
        (_, upper), (lower, _) = self.intervals(share)
        with np.errstate(divide="ignore"):
            return np.where(self.is_idle, 1.0, upper / lower)

    def _interval(self, counts: Floats, level: Floats) -> tuple[Floats, Floats]:
        arguments = counts, entries.spread(self.kernel, self.total(counts)), entries.spread(self.kernel, level)
        return lower_limit(*arguments), upper_limit(*arguments)
