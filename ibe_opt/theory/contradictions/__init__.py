"""Tests of the side information against the log.

If every block holds, the chance of any finding at all is at most 1 − confidence, at any sample size.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from ibe_opt import entries
from ibe_opt.arrays import Bools, Floats
from ibe_opt.errors import ImpossibleDataError, InfeasibleError
from ibe_opt.estimation import estimate
from ibe_opt.estimation.counts import aligned
from ibe_opt.estimation.impossible import Impossible, possible_counts
from ibe_opt.estimation.problem import bound_to_source
from ibe_opt.mdp import MDP, Support, check_mdp
from ibe_opt.models.box import block_bounds, radii
from ibe_opt.models.side_information import SideInformation, by_name, group_numbers
from ibe_opt.theory.checks import failure_probability
from ibe_opt.theory.contradictions import p_values
from ibe_opt.theory.contradictions.test_statistics import Statistic, is_described, stated_statistics
from ibe_opt.theory.sample import Sample, with_states

# The share of each block's failure probability that tests its pairs together, and the entries that it reads.
_TOGETHER = 0.2
_ENTRIES_TOGETHER = 100_000
# The most entries over which a block that links pairs is fitted with every state as a successor.
_MOST_WIDENED = 20_000


@dataclass(frozen=True)
class Contradiction:
    """The log contradicts the block named `block` at `pair`, a row of the kernel.

    `p_value` allows for every test that was made.
    """

    block: str
    pair: int
    p_value: float
    message: str

    def __str__(self) -> str:
        return self.message


def contradictions(
    source: MDP,
    counts: Any,
    side_information: Any,
    *,
    confidence: float = 0.95,
    support: Support = "possible",
    smoothing: float = 0.0,
    impossible: Impossible = "error",
) -> list[Contradiction]:
    """The blocks and pairs that the log contradicts beyond sampling noise, the clearest first."""
    check_mdp("source", source)
    failure = failure_probability(confidence)
    source, counts = aligned(source, counts)
    blocks = bound_to_source(side_information, source)
    counts, _ = possible_counts(source, counts, blocks, impossible, support=support, smoothing=smoothing)
    return findings(Sample.of(source, counts, blocks, support, smoothing), by_name(blocks), failure)


def findings(
    sample: Sample, blocks: Mapping[str, SideInformation], failure: float, *, refit: bool = True
) -> list[Contradiction]:
    """Without `refit`, the tests that need an estimate are skipped."""
    found: list[Contradiction] = []
    for name, block in blocks.items():
        visited = sample.where(block.applies(sample.center)[sample.pairs] & (sample.samples > 0))
        if len(visited.pairs):
            found += _Tests(name, visited, failure, len(blocks)).of(block, refit)
    return sorted(found, key=lambda finding: finding.p_value)


class _Tests:
    """The tests of one block, at the pairs that it applies to and the log visits."""

    def __init__(self, name: str, sample: Sample, failure: float, n_blocks: int) -> None:
        self.name, self.sample, self.log_failure = name, sample, np.log(failure)
        # Added to a log p-value, these allow for all the other tests.
        self.alone = np.log(n_blocks * len(sample.pairs) / (1 - _TOGETHER))
        self.together = np.log(n_blocks / _TOGETHER)

    def of(self, block: SideInformation, refit: bool) -> list[Contradiction]:
        sample = self.sample
        if is_described(block, sample.center):
            pooled = _best_sampled(sample)
            kept = pooled | self._suspects(block)
            sample = sample.where(kept)
            return self._tested(stated_statistics(block, sample), sample, pooled[kept])
        if (alone := block.relaxed(linked=False)) is not None:
            return self._relaxed(block, alone) if refit else []
        if block.groups(sample.center) is not None:
            return self._linked(block) if refit else []
        from ibe_opt.theory.contradictions.linear_statistics import linear_statistics

        statistics, unread = linear_statistics(block, sample)
        statistics += stated_statistics(block, sample)
        if not unread.any():
            return self._tested(statistics, sample, _best_sampled(sample))
        self.alone += np.log(2)
        found = self._tested(statistics, sample, _best_sampled(sample))
        unread &= ~np.isin(sample.pairs, [finding.pair for finding in found])
        return found + (self._refitted(block, sample.where(unread)) if refit else [])

    def _suspects(self, block: SideInformation) -> Bools:
        """The rows that may refute the block: where it holds the center, those far enough from that."""
        sample = self.sample
        if block.enclosure(sample.center).is_ball:
            gaps = np.abs(sample.counts - sample.spread(sample.samples) * sample.kernel.data)
            return sample.total(gaps) > 2 * sample.samples * radii(sample.center, [block])[sample.pairs]
        with np.errstate(divide="ignore"):
            ratios = np.where(sample.counts > 0, sample.counts, 1.0)
            np.divide(ratios, sample.spread(sample.samples) * sample.kernel.data, out=ratios, where=sample.counts > 0)
        # An exact tail can be a few nats smaller than Chernoff's bound.
        is_far = sample.total(sample.counts * np.log(ratios)) > self.alone - self.log_failure - 3
        return is_far | ~_holds_center(block, sample)

    def _tested(self, statistics: Iterable[Statistic], sample: Sample, pooled: Bools) -> list[Contradiction]:
        n_rows = len(sample.pairs)
        least, means, limits, reason = np.zeros(n_rows), np.zeros(n_rows), np.zeros(n_rows), np.zeros(n_rows, int)
        members = np.zeros(sample.kernel.nnz, dtype=bool)
        subjects: list[tuple[str, bool]] = []
        joint, families = (0.0, 0, ""), set()
        for statistic in statistics:
            totals = sample.total(sample.counts * statistic.scores)
            logs = p_values.by_row(statistic, sample, totals)
            better = logs < least
            least[better], limits[better], reason[better] = logs[better], statistic.limit[better], len(subjects)
            means[better] = totals[better] / sample.samples[better]
            if statistic.scores.dtype == bool:
                np.copyto(members, statistic.scores, where=sample.spread(better))
            clearest = int(np.argmax(np.where(pooled, totals - sample.samples * statistic.limit, -np.inf)))
            joint = min(joint, (p_values.across_rows(statistic, sample, totals, pooled), clearest, statistic.subject))
            families.add(statistic.family)
            subjects.append((statistic.subject, statistic.scores.dtype == bool))
        least += self.alone + np.log(len(families))
        members &= sample.counts > 0
        found = []
        for row in np.flatnonzero(least < self.log_failure).tolist():
            subject, is_set = subjects[reason[row]]
            subject = _named(sample, row, members) if is_set else subject
            found.append(self._finding(sample, row, least[row], _violation(subject, is_set, means[row], limits[row])))
        log_p = joint[0] + self.together + np.log(len(families))
        if not found and log_p < self.log_failure:
            text = f"No pair shows it alone, but {np.count_nonzero(pooled):,} together exceed the limit on {joint[2]}"
            return [self._finding(sample, joint[1], log_p, text)]
        return found

    def _relaxed(self, block: SideInformation, alone: SideInformation) -> list[Contradiction]:
        """Each pair within `alone`, and then those that the block links together."""
        sample, (_, caps) = self.sample, block_bounds(self.sample.center, block)
        impossible = sample.total(sample.counts * (caps is not None and caps[sample.origin] == 0)) > 0
        text = "It cannot reach an observed state to which the source gives 0 (see `smoothing`)"
        found = [self._finding(sample, row, -np.inf, text) for row in np.flatnonzero(impossible).tolist()]
        found += self._refitted(alone, sample.where(self._suspects(block) & ~impossible))
        if found or block.groups(sample.center) is None:
            return found
        surprise = (p_values.log_mixture(sample) - p_values.log_likelihood(sample, sample.kernel.data)).sum()
        return [] if block.holds_center and surprise < self.together - self.log_failure else self._linked(block)

    def _linked(self, block: SideInformation) -> list[Contradiction]:
        """One row may force mass onto a state that another does not list, so a finding must hold over all states."""
        center = self.sample.center
        pairs, keeps_zeros = np.flatnonzero(block.applies(center)), np.any(block.enclosure(center).keeps_zeros)
        if keeps_zeros or entries.is_full(center.kernel) or len(pairs) * center.n_states > _MOST_WIDENED:
            return self._linked_over(block, center)
        with suppress(ImpossibleDataError, InfeasibleError):
            if not self._linked_over(block, center):
                return []
        return self._linked_over(block, with_states(center, pairs, np.arange(center.n_states)))

    def _linked_over(self, block: SideInformation, support: MDP) -> list[Contradiction]:
        """Compare the block's likeliest rows with a mixture of all rows, over the pairs of each group together."""
        sample = self.sample
        logs = _best_log_likelihood(block, sample, support) - p_values.log_mixture(sample)
        _, group = np.unique(np.asarray(group_numbers(block, sample.center))[sample.pairs], return_inverse=True)
        log_p = np.bincount(group, logs) + self.together + np.log(group.max() + 1)
        text = "No rows that the block allows make the pairs that it links likely together"
        return [
            self._finding(sample, int(np.argmin(np.where(group == number, logs, np.inf))), log_p[number], text)
            for number in np.flatnonzero(log_p < self.log_failure).tolist()
        ]

    def _refitted(self, block: SideInformation, sample: Sample) -> list[Contradiction]:
        """Compare the block's likeliest row with a mixture of all rows, unless an allowed center explains the log."""
        if not len(sample.pairs):
            return []
        mixture = p_values.log_mixture(sample)
        suspects = p_values.log_likelihood(sample, sample.kernel.data) - mixture + self.alone < self.log_failure
        suspects |= ~_holds_center(block, sample)
        if not suspects.any():
            return []
        sample = sample.where(suspects)
        logs = _best_log_likelihood(block, sample, sample.center) - mixture[suspects] + self.alone
        text = "No row that the block allows makes them likely"
        return [self._finding(sample, row, logs[row], text) for row in np.flatnonzero(logs < self.log_failure).tolist()]

    def _finding(self, sample: Sample, row: int, log_p: float, reason: str) -> Contradiction:
        pair, p_value = int(sample.pairs[row]), float(np.exp(log_p))
        chance = "p < 1e-12" if p_value < 1e-12 else f"p = {p_value:.2g}"
        message = (
            f"{sample.center.describe(pair)}: the log contradicts {self.name} (n = {sample.samples[row]:,.0f}, "
            f"{chance}). {reason}. Loosen the block, or check the log."
        )
        return Contradiction(self.name, pair, p_value, message)


def _named(sample: Sample, row: int, members: Bools) -> str:
    part = slice(sample.kernel.indptr[row], sample.kernel.indptr[row + 1])
    states = sample.kernel.indices[part][members[part]].tolist()
    names = ", ".join(sample.center.states[state] for state in states[:4])
    return f"state{'s' * (len(states) > 1)} {names}" + (f" and {len(states) - 4} more" if len(states) > 4 else "")


def _violation(subject: str, is_set: bool, mean: float, limit: float) -> str:
    if is_set:
        return f"A share of {mean:.3g} went to {subject}, where the block allows {max(limit, 0.0):.3g}"
    if mean > 1e20:
        return "No path leads to a state that was observed"
    return f"On average, {subject} is {mean - limit:.3g} more than the block allows"


def _best_sampled(sample: Sample) -> Bools:
    """The rows that are tested together: all, or on a large model those with the most data."""
    if sample.kernel.nnz <= _ENTRIES_TOGETHER:
        return np.ones(len(sample.pairs), dtype=bool)
    count = max(1, len(sample.pairs) * _ENTRIES_TOGETHER // int(sample.n_listed.sum() + _ENTRIES_TOGETHER))
    chosen = np.zeros(len(sample.pairs), dtype=bool)
    chosen[np.argpartition(-sample.samples, count - 1)[:count]] = True
    return chosen


def _holds_center(block: SideInformation, sample: Sample) -> Bools:
    """The rows at which the block is known to hold its center."""
    if block.holds_center or not block.enclosure(sample.center).is_exact:
        return np.full(len(sample.pairs), block.holds_center)
    floor, cap = block_bounds(sample.center, block)
    center = sample.center.kernel.data
    outside = (center > (1.0 if cap is None else cap)) | (floor is not None and center < floor)
    return sample.total(outside[sample.origin]) == 0


@dataclass(frozen=True, eq=False)
class _Unpenalised(SideInformation):
    """A block's set alone. Its penalty would keep the fit from the likeliest rows, and so make a test unfair."""

    block: SideInformation

    @classmethod
    def of(cls, block: SideInformation) -> SideInformation:
        return block.relaxed(linked=True) or cls(block, where=block.where)

    def block_name(self) -> str:  # type: ignore[override]
        return self.block.block_name()

    def groups(self, mdp: MDP) -> Any:
        return self.block.groups(mdp)

    def build(self, block: Any, q: Any, row: Any) -> None:
        from ibe_opt.models.declarations import special

        self.block.build(block, q, row)
        for penalty in list(special(block, "penalty")):
            penalty.parent_block().del_component(penalty)


def _best_log_likelihood(block: SideInformation, sample: Sample, support: MDP) -> Floats:
    """The greatest log-likelihood of each row within the block, over `support`, padded for the solver's error."""
    center = sample.center
    tested, counts = np.zeros(center.available.shape, dtype=bool), np.zeros(center.kernel.nnz)
    tested.flat[sample.pairs], counts[sample.origin] = True, sample.counts
    # Linked pairs without data still carry constraints between those with it.
    if block.groups(center) is None:
        block = block._with(where=tested)
    fit = estimate(support, entries.with_data(center.kernel, counts), [_Unpenalised.of(block)], method="mle")
    fitted = entries.values_on(center.kernel, fit.mdp.kernel)[sample.origin]
    return p_values.log_likelihood(sample, fitted) + 1e-5 * sample.samples
