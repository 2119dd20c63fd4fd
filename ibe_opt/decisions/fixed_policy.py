"""One policy's values and visits in many similar models, quickly and to a few more digits than an interval needs.

Each solve starts from the values in the estimate. Values are in rewards, and at discount 1 they may be infinite.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ibe_opt import entries, planning
from ibe_opt.arrays import Floats
from ibe_opt.errors import SolverError
from ibe_opt.mdp import MDP
from ibe_opt.parts.rewards import Rewards
from ibe_opt.planning import chains
from ibe_opt.planning.nature import LOPSIDED
from ibe_opt.policy import chosen, has_steps, is_random, pairs_used, rule_at

# Under `average`: the error allowed, as a share of the rewards, and the rarest move that is kept if that fails.
_LONG_RUN_ERROR, _RAREST = 1e-7, 1e-8


def bounded(values: Floats, rewards: Floats) -> Floats:
    """Infinite values as huge ones, so that a move of probability 0 adds nothing."""
    if np.isfinite(values).all():
        return values
    endless = chains.ENDLESS * np.abs(rewards).max()
    return np.nan_to_num(values, posinf=endless, neginf=-endless)


def at_initial(mdp: MDP, values: Floats) -> float:
    """A risk of endless loss outweighs any gain."""
    reached = values[mdp.initial > 0]
    return -np.inf if np.isneginf(reached).any() else float(np.sum(mdp.initial[mdp.initial > 0] * reached))


class FixedPolicy:
    """A checked policy, to be followed in the estimate `mdp` and in draws from it."""

    def __init__(self, mdp: MDP, policy: Any) -> None:
        self.mdp, self.policy = mdp, policy
        self._pattern: csr_array | None = None
        # The pairs that it may take, and at the first step the chance of each.
        self.pairs = np.flatnonzero(pairs_used(mdp, policy))
        self._states, self._actions = np.divmod(self.pairs, mdp.n_actions)
        self._weights = self._weights_at(0)

    def values(self, model: MDP, rewards: Floats) -> Floats:
        """(S,), at the first step. `rewards` are the pairs' means in `model`."""
        mdp = self.mdp
        if mdp.average:
            return self._long_run(model, rewards)[0]
        if mdp.horizon is not None:
            return next(values for step, _, values in self.backups(model, rewards) if step == 0)
        return self._solved(model, rewards, self._start)

    def backups(self, model: MDP, rewards: Floats) -> Iterator[tuple[int, Floats, Floats]]:
        """From the last step to the first: the step, (S, A) action values, which are finite, and (S,) values."""
        mdp = self.mdp

        def action_values(values: Floats) -> Floats:
            worth = rewards + mdp.discount * (model.kernel @ values)
            return np.asarray(worth * mdp.active).reshape(mdp.available.shape)

        if mdp.average:
            means, relative = self._long_run(model, rewards)
            yield 0, action_values(relative), means
            return
        if mdp.horizon is None:
            values = self.values(model, rewards)
            endless = chains.ENDLESS * np.abs(rewards).max()
            yield 0, action_values(np.clip(values, -endless, endless) if mdp.discount == 1 else values), values
            return
        values = np.zeros(mdp.n_states)
        for step in reversed(range(mdp.horizon)):
            worth = action_values(values)
            values = chosen(rule_at(self.policy, step), worth)
            yield step, worth, values

    def visits(self, model: MDP) -> Floats:
        """(S·A,): the discounted number of times that each pair is taken."""
        mdp = self.mdp
        visits = np.zeros(len(mdp.active))
        if mdp.horizon is None:
            by_state = chains.visits(
                self._chain(model.kernel), mdp.initial, min(mdp.discount, chains.ROUGHLY_ONE), 1e-4
            )
            visits[self.pairs] = by_state[self._states] * self._weights
            return visits
        for step, (taken, _) in enumerate(self.flows(model, mdp.horizon)):
            visits[self.pairs] += mdp.discount**step * taken
        return visits

    def flows(self, model: MDP, steps: int) -> Iterator[tuple[Floats, Floats]]:
        """From `initial`, by step: the share that takes each of `pairs`, and (S,) that in each state afterwards."""
        present, arrivals, ended = self.mdp.initial, model.kernel[self.pairs].T, np.flatnonzero(self.mdp.terminal)
        # A rule that is the same at every step is stored once.
        varies = has_steps(self.policy) and self.policy.strides[0]
        for step in range(steps):
            taken = present[self._states] * (self._weights_at(step) if varies else self._weights)
            before, present = present, arrivals @ taken
            present[ended] += before[ended]
            yield taken, present

    def ahead(self) -> Floats:
        """(S,): what a backup in the estimate looks ahead to. With a horizon, the mean over the steps."""
        mdp = self.mdp
        if mdp.average:
            return self._long_run(mdp, mdp.expected_rewards)[1]
        return np.asarray(sum(values for _, _, values in self.backups(mdp, mdp.expected_rewards))) / (mdp.horizon or 1)

    def _weights_at(self, step: int) -> Floats:
        rule = rule_at(self.policy, step)
        return np.asarray(rule.ravel()[self.pairs] if is_random(rule) else 1.0 * (rule[self._states] == self._actions))

    @cached_property
    def _start(self) -> Floats:
        values = self._solved(self.mdp, self.mdp.expected_rewards, np.zeros(self.mdp.n_states))
        return np.nan_to_num(values, posinf=0.0, neginf=0.0)

    def _by_state(self, rewards: Floats) -> Any:
        return np.bincount(self._states, self._weights * rewards[self.pairs], self.mdp.n_states)

    def _solved(self, model: MDP, rewards: Floats, start: Floats) -> Floats:
        chain, mdp = self._chain(model.kernel), self.mdp
        return chains.values(chain, self._by_state(rewards), mdp.discount, start, model is not mdp)

    def _long_run(self, model: MDP, rewards: Floats) -> tuple[Floats, Floats]:
        """The means a step, and the relative values."""
        # A huge penalty on an action that is never taken must not widen the error.
        scale = min(np.abs(rewards).max(), LOPSIDED * np.abs(rewards[self.pairs]).max(initial=0.0) or np.inf)
        tolerance = _LONG_RUN_ERROR * float(scale or 1.0)
        if found := chains.common_gain(self._chain(model.kernel), self._by_state(rewards), tolerance):
            return found
        model = replace(model, rewards=Rewards(by_pair=rewards), minimises=False)
        try:
            means = planning.evaluate(model, self.policy, tolerance=tolerance, jobs=1)
        except SolverError:
            # A draw may make an exit so rare that no arithmetic, and no lifetime, can tell it from a closed one.
            kernel = entries.selected(model.kernel, model.kernel.data > _RAREST)
            kernel = entries.with_data(kernel, kernel.data / entries.spread(kernel, kernel.sum(axis=1)))
            means = planning.evaluate(model.with_kernel(kernel), self.policy, tolerance=1e3 * tolerance, jobs=1)
        return means.values, means.relative_values

    def _chain(self, kernel: csr_array) -> csr_array:
        """(S, S), with an empty row for a terminal state. A random policy's row may name a state twice."""
        if self._pattern is None or not entries.same_entries(kernel, self._pattern):
            numbered = entries.with_data(kernel, np.arange(kernel.nnz, dtype=np.int32))[self.pairs]
            starts = np.searchsorted(self.pairs, np.arange(self.mdp.n_states + 1) * self.mdp.n_actions)
            self._pattern, self._taken = entries.with_data(kernel, np.broadcast_to(0.0, kernel.nnz)), numbered.data
            self._scale = entries.spread(numbered, self._weights) if is_random(self.policy) else 1.0
            self._layout = numbered.indices, numbered.indptr[starts]
        return csr_array((kernel.data[self._taken] * self._scale, *self._layout), shape=(self.mdp.n_states,) * 2)
