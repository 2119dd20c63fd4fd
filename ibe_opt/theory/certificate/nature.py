"""Nature, choosing among the rows that the log and the side information leave open."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from ibe_opt.arrays import Bools, Floats, Ints
from ibe_opt.planning.nature import ROUNDING, Nature, Rows
from ibe_opt.solvers.fast.certificate import Caps, worst_rows
from ibe_opt.theory.certificate.confidence_sets import Limits, nested_totals
from ibe_opt.theory.certificate.cut import Conflict, Cut, CutSets
from ibe_opt.theory.certificate.unlisted_rewards import UnlistedRewards

_ENTRIES_PER_THREAD = 50_000
_TOLERATED = 1e-9


class ConfidenceNature(Nature):
    """Each row ends with its rest, which goes to the worst state that the row does not store.

    A row that `programs` also bound takes the greatest of its bounds, since all of them hold.
    """

    def __init__(self, cut: Cut, unlisted: UnlistedRewards, programs: Sequence[CutSets], cores: int) -> None:
        sample, limits, radius = cut.sample, cut.limits, cut.radius
        self.mdp, self.sample, self.programs, self.unlisted = sample.assured_model, sample, programs, unlisted
        kernel, n_rows = sample.kernel, len(sample.pairs)
        self.threads = 1 if programs else max(1, min(cores, kernel.nnz // _ENTRIES_PER_THREAD))
        self.is_costly = bool(programs)
        self.row_of = np.zeros(self.mdp.kernel.shape[0], dtype=np.int32)
        self.row_of[sample.pairs] = np.arange(n_rows)
        indptr = (kernel.indptr + np.arange(n_rows + 1)).astype(np.int32)
        self.rests = indptr[1:] - 1
        self.is_stored = np.ones(indptr[-1], dtype=bool)
        self.is_stored[self.rests] = False
        self.caps = self._caps(indptr, limits, radius)
        self.states = self._extended(kernel.indices, 0)
        self.rest_rewards, self.arrival = np.where(limits.rest > 0, unlisted.by_row, 0.0), unlisted.by_state
        self.rewards = self._extended(self.mdp.entry_rewards[sample.origin], self.rest_rewards)
        self.reward_scale = float(np.abs(self.rewards).max() + np.abs(self.arrival).max())
        self.least_reward = float(
            min(self.rewards.min(), (self.rest_rewards + self.arrival.min() * (limits.rest > 0)).min())
        )
        self.longest = int(np.diff(indptr).max())
        self.order = np.arange(indptr[-1], dtype=np.int32)
        self.masses, self.means = np.empty(indptr[-1]), np.empty(n_rows)
        # By row: 0 for the caps' own bound, or the number, from 1, of the programs that gave a greater one.
        self.winners = np.zeros(n_rows, dtype=np.intp)

    def face(self, values: Floats, discount: float) -> None:
        self.worth = discount * values
        destinations = self.unlisted.worst_outside(self.sample.kernel, self.worth)
        self.states[self.rests] = destinations
        self.rewards[self.rests] = self.rest_rewards + self.arrival[destinations]
        self.outcomes = self.worth.take(self.states)
        self.outcomes += self.rewards

    def back_up(self, pairs: Ints, out: Floats) -> None:
        rows = self.row_of[pairs]
        if (short := worst_rows(self.caps, rows, self.outcomes, self.order, self.masses, self.means)) >= 0:
            raise Conflict(self.sample.pairs[short])
        self.winners[rows] = 0
        for number, programs in enumerate(self.programs, 1):
            bounds = programs.lower_bounds(rows, self.worth)
            greater = bounds > self.means[rows]
            self.means[rows[greater]], self.winners[rows[greater]] = bounds[greater], number
        out[:] = self.means[rows]

    def rows(self, pairs: Ints) -> Rows:
        assert len(pairs) == len(self.means), "Without a horizon the policy uses every row."
        indptr, states, masses = self.caps.indptr, self.states, self.masses
        if self.winners.any():
            own = sparse.csr_array((masses, states, indptr), self.sample.kernel.shape)
            found = sparse.vstack([own, *(programs.masses() for programs in self.programs)], format="csr")
            chosen = found[self.winners * len(pairs) + np.arange(len(pairs))]
            indptr, states, masses = chosen.indptr, chosen.indices, chosen.data
        return Rows(indptr.astype(np.uint32), states.astype(np.uint32), masses.copy())

    def movable(self, pairs: Bools) -> Bools:
        return pairs

    def error(self, size: float) -> float:
        return 8 * (self.longest + 8) * ROUNDING * (size + self.reward_scale)

    def _extended(self, by_entry: Any, rest: Any) -> Any:
        extended = np.empty(len(self.is_stored), dtype=by_entry.dtype)
        extended[self.is_stored], extended[self.rests] = by_entry, rest
        return extended

    def _caps(self, indptr: Ints, limits: Limits, radius: Floats) -> Caps:
        sample, lower, n_sets = self.sample, limits.lower, limits.group_caps.shape[1]
        upper, center = np.maximum(limits.upper, lower), sample.kernel.data
        # Mass that the limits force to move uses up the radius.
        nearest = np.clip(center, lower, upper)
        gained, lost = sample.total(np.maximum(nearest - center, 0)), sample.total(np.maximum(center - nearest, 0))
        slack = limits.group_caps - nested_totals(sample, limits.group, lower, n_sets) if n_sets else limits.group_caps
        overrun = [np.maximum(gained, lost) - radius, sample.total(lower) - 1, sample.total(upper - limits.upper)]
        if (empty := np.maximum.reduce([*overrun, -slack.min(axis=1, initial=0.0)]) > _TOLERATED).any():
            raise Conflict(sample.pairs[np.argmax(empty)])
        is_merged = limits.n_outcomes > 0
        merged_counts = sample.total(sample.counts * limits.merged)
        return Caps(
            indptr=indptr,
            lower=self._extended(lower, 0.0),
            upper=self._extended(upper, limits.rest),
            group=self._extended(limits.group, n_sets),
            center=self._extended(nearest, 0.0),
            counts=self._extended(limits.counts, merged_counts),
            merged=self._extended(limits.merged, is_merged),
            budget=np.where(radius < 1, radius - gained, 1.0),
            slack=np.maximum(slack, 0.0),
            samples=sample.samples,
            surprise=limits.surprise,
            n_outcomes=limits.n_outcomes,
        )
