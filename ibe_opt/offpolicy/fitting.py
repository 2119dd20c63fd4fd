"""Fits the target's model to any part of the logged episodes."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ibe_opt import entries
from ibe_opt.arrays import Bools, Floats, Ints
from ibe_opt.estimation import Estimate
from ibe_opt.estimation.counts import as_counts
from ibe_opt.mdp import MDP
from ibe_opt.offpolicy.episodes import Episodes
from ibe_opt.parts.rewards import Rewards

# Rewards stored in single precision still count as the model's.
_SAME_REWARD = 1e-6


class Fitter:
    """Estimates from the steps of target episodes, together with any other `counts` of the target.

    Logged rewards fill the model's gaps. Where they differ from the model's, each pair's mean reward is moved by
    the mean difference, so that the critic values what the log measures.
    """

    def __init__(self, source: MDP, episodes: Episodes, counts: Any, estimator: Callable[[MDP, Any], Estimate]) -> None:
        self._estimator, self._episodes = estimator, episodes
        pattern, found = source.kernel, entries.positions(source.kernel, episodes.pairs, episodes.next_states)
        if (new := found < 0).any():
            unlisted = (np.ones(np.count_nonzero(new)), (episodes.pairs[new], episodes.next_states[new]))
            pattern = entries.widened(pattern, entries.as_matrix("episodes", csr_array(unlisted, shape=pattern.shape)))
            found = entries.positions(pattern, episodes.pairs, episodes.next_states)
        self._pattern, self._entries = pattern, found.astype(np.intp)
        stated = source.rewards.at(entries.entry_rows(pattern), pattern.indices)
        self.source, stated = self._with_gaps_filled(source, stated)
        surprise = episodes.rewards - stated[self._entries]
        self.rewards_differ = bool(np.abs(surprise).max() > _SAME_REWARD * np.abs(episodes.rewards).max())
        self._surprise = surprise
        self.surprises = (float(surprise.min()), float(surprise.max())) if self.rewards_differ else (0.0, 0.0)
        self._other, self._logged = as_counts(source, counts), self._tally(~episodes.from_source)
        # A case's `target` may well name the same file as the episodes.
        logged = self._logged[0]
        self._other_holds_episodes = logged.data.any() and (entries.values_on(logged, self._other) >= logged.data).all()

    def whole(self) -> tuple[MDP, Estimate]:
        """The model from all the data, in which `counts` that hold the episodes are not counted twice."""
        logged, surprise = self._logged
        return self._fit(self._other if self._other_holds_episodes else self._other + logged, logged, surprise)

    def without(self, held_out: list[Ints]) -> list[MDP]:
        """For each list of episodes, the model from all the data that are independent of them."""
        in_target = ~self._episodes.from_source
        other = None if self._other_holds_episodes else self._other
        tallies = (self._tally(in_target & (np.bincount(part, minlength=len(in_target)) == 0)) for part in held_out)
        return [self._fit(logged if other is None else other + logged, logged, shift)[0] for logged, shift in tallies]

    def with_unlogged_moves(self, model: MDP) -> Bools:
        """(S·A,): the pairs with a possible move in `model` that no target episode made."""
        return entries.reduce_rows(model.kernel, entries.values_on(model.kernel, self._logged[0]) == 0) > 0

    def _tally(self, chosen: Bools) -> tuple[csr_array, Floats | None]:
        """The counts of some episodes' transitions, and each pair's total of logged less stated rewards."""
        rows = slice(None) if chosen.all() else self._episodes.layout.spread(chosen)
        counts = np.bincount(self._entries[rows], minlength=self._pattern.nnz).astype(np.float64)
        pairs, size = self._episodes.pairs, self._pattern.shape[0]
        surprise = np.bincount(pairs[rows], self._surprise[rows], size).astype(float) if self.rewards_differ else None
        return entries.with_data(self._pattern, counts), surprise

    def _fit(self, counts: csr_array, logged: csr_array, surprise: Floats | None) -> tuple[MDP, Estimate]:
        fit = self._estimator(self.source, counts)
        if surprise is None:
            return fit.mdp, fit
        shift = surprise / np.maximum(entries.reduce_rows(logged, logged.data), 1)
        return replace(fit.mdp, rewards=Rewards(by_pair=fit.mdp.expected_rewards + shift)), fit

    def _with_gaps_filled(self, source: MDP, stated: Floats) -> tuple[MDP, Floats]:
        """A logged reward wins over one that a rule gives to a move for which the model states none."""
        unstated = np.isnan(source.rewards.origin.stated.on(self._pattern))
        if source.rewards.are_absent or not unstated.any():
            return source, stated
        counts = np.bincount(self._entries, minlength=len(stated))
        if not (gaps := np.flatnonzero(unstated & (counts > 0))).size:
            return source, stated
        stated[gaps] = np.bincount(self._entries, self._episodes.rewards, len(stated))[gaps] / counts[gaps]
        places = (entries.entry_rows(self._pattern)[gaps], self._pattern.indices[gaps])
        filled = entries.as_matrix("rewards", csr_array((stated[gaps], places), shape=self._pattern.shape))
        return replace(source, rewards=source.rewards.with_listed(filled)), stated
