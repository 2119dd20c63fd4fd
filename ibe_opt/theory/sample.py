"""The log beside the source, on some of the pairs."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ibe_opt import entries
from ibe_opt.arrays import Bools, Floats, Ints
from ibe_opt.data.expected_counts import sampled
from ibe_opt.errors import InputError, check_choice
from ibe_opt.estimation.counts import aligned
from ibe_opt.estimation.support import centered
from ibe_opt.mdp import MDP, Support
from ibe_opt.models.parameters import by_pair
from ibe_opt.models.side_information import Blocks
from ibe_opt.parts.rewards import Rewards
from ibe_opt.theory.error_bounds import stated_range


class NoSampleError(InputError):
    """The counts are weights or expectations, for which no bound or test holds."""


def check_whole(mdp: MDP, counts: csr_array) -> None:
    """A pair's draws may be shared out in fractions, as n times a row is, but their number must be whole."""
    totals = entries.reduce_rows(counts, counts.data)
    if (fractional := np.abs(totals - np.rint(totals)) > 1e-7 * np.maximum(totals, 1)).any():
        pair = int(np.argmax(fractional))
        raise NoSampleError(
            f"{mdp.describe(pair)}: the counts total {totals[pair]:.10g}. Bounds and tests hold for numbers of "
            "observed transitions, not for weights or expected counts. Give whole counts, or `case.counts` as it is."
        )


def with_states(mdp: MDP, pairs: Ints, states: Ints, stand_in: float | None = None) -> MDP:
    """`mdp`, also storing `states` in `pairs`; both are sorted. Rewards that it does not give get a `stand_in`."""
    marked = np.bincount(pairs, minlength=mdp.kernel.shape[0])
    added = np.ones(len(pairs) * len(states)), np.tile(states, len(pairs)), np.append(0, marked.cumsum()) * len(states)
    kernel = entries.widened(mdp.kernel, entries.from_parts(*added, mdp.kernel.shape))
    rewards = mdp.rewards.on(kernel)
    if not (unknown := ~np.isfinite(rewards) & entries.spread(kernel, marked > 0)).any():
        return mdp.with_kernel(kernel)
    rewards[unknown] = stated_range(mdp)[0] if stand_in is None else stand_in
    return replace(mdp, kernel=kernel, rewards=Rewards(listed=entries.with_data(kernel, rewards)))


@dataclass(frozen=True, eq=False)
class Sample:
    """Row i is pair `pairs[i]` of `center`, the smoothed source on the listed and the observed successors.

    Attributes
    ----------
    kernel
        The center's rows.
    origin
        Where each entry lies in the center's kernel.
    unsmoothed
        The source's own probabilities. Smoothing depends on what was observed.
    listed
        The entries that were known before the log was seen. A union bound over entries may count these
        as they are; any other is one of S that the log might have shown.
    most_listed
        The most entries that any pair lists, whichever rows are kept.
    assured
        The rewards that a certificate may count on, where they are not the center's. Blocks keep seeing the center's.
    """

    center: MDP
    pairs: Ints
    kernel: csr_array
    origin: Ints
    counts: Floats
    unsmoothed: Floats
    listed: Bools
    most_listed: int
    assured: Rewards | None = None

    @classmethod
    def of(cls, source: MDP, counts: Any, blocks: Blocks, support: Support, smoothing: float) -> Sample:
        """Every pair. States outside the rows are always allowed for, so `support` matters only to smoothing."""
        check_choice("support", support, ("possible", "all"))
        source, counts = aligned(source, counts)
        known = source.on_support(support if smoothing else "possible")
        center, observed = centered(known, sampled(counts), blocks, smoothing=smoothing)
        kernel = center.kernel
        check_whole(center, entries.with_data(kernel, observed))
        own, listed = known.kernel.data, np.ones(kernel.nnz, dtype=bool)
        if kernel.nnz > known.kernel.nnz:
            own = entries.values_on(kernel, known.kernel, -1.0)
            own, listed = np.maximum(own, 0.0), own >= 0
        origin, longest = np.arange(kernel.nnz, dtype=np.int32), int(np.diff(known.kernel.indptr).max())
        return cls(center, np.arange(kernel.shape[0]), kernel, origin, observed, own, listed, longest)

    def where(self, kept: Bools) -> Sample:
        """The rows that the mask marks."""
        if kept.all():
            return self
        chosen = np.flatnonzero(self.spread(kept))
        indptr = np.concatenate([[0], np.cumsum(np.diff(self.kernel.indptr)[kept])])
        shape = (len(indptr) - 1, self.n_states)
        kernel = entries.from_parts(self.kernel.data[chosen], self.kernel.indices[chosen], indptr, shape)
        by_entry = {name: getattr(self, name)[chosen] for name in ("origin", "counts", "unsmoothed", "listed")}
        return replace(self, pairs=self.pairs[kept], kernel=kernel, **by_entry)

    @property
    def n_states(self) -> int:
        return self.center.n_states

    @cached_property
    def samples(self) -> Floats:
        return self.total(self.counts)

    @cached_property
    def n_listed(self) -> Floats:
        return self.total(self.listed)

    @property
    def n_outside(self) -> Ints:
        """How many states each row does not store."""
        return self.n_states - np.diff(self.kernel.indptr)

    @cached_property
    def assured_model(self) -> MDP:
        """The center with the `assured` rewards. The least of them stands in for any that an entry lacks."""
        if self.assured is None:
            return self.center
        kernel, rewards = self.center.kernel, self.assured
        lacking = entries.selected(kernel, np.isnan(rewards.on(kernel)) & entries.spread(kernel, self.center.active))
        if lacking.nnz:
            rewards = rewards.with_listed(entries.with_data(lacking, np.full(lacking.nnz, self.least_reward)))
        return replace(self.center, rewards=rewards)

    @cached_property
    def least_reward(self) -> float:
        return ((self.assured or self.center.rewards).extremes(self.center.active) or (0.0,))[0]

    def assured_rewards(self, pair: int | Ints, states: Ints) -> Floats:
        """What a certificate may count on for moving from `pair` to each of `states`."""
        rewards = (self.assured or self.center.rewards).at(np.full(len(states), pair), states)
        return np.where(np.isfinite(rewards), rewards, self.least_reward)

    def total(self, by_entry: Any) -> Floats:
        return entries.reduce_rows(self.kernel, by_entry)

    def spread(self, by_row: Any) -> Any:
        return entries.spread(self.kernel, by_row)

    def of_pairs(self, parameter: Any) -> Floats:
        """A number or an (S, A) array, for each row."""
        return by_pair(parameter, self.center)[self.pairs]

    def lacks(self, matrix: csr_array) -> Bools:
        """Which entries of a matrix with these rows are not stored here."""
        return entries.positions(self.kernel, entries.entry_rows(matrix), matrix.indices) < 0
