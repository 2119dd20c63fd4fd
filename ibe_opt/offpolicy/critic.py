"""A policy's values in a model, as the critic of logged steps. Everything here is in rewards, never in costs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ibe_opt.arrays import Floats
from ibe_opt.errors import SolverError
from ibe_opt.mdp import MDP
from ibe_opt.offpolicy.episodes import Episodes
from ibe_opt.offpolicy.recursion import Steps
from ibe_opt.policy import rule_at

# As a share of the largest reward that the policy collects.
_LOOSE_TOLERANCE = 0.1


@dataclass(frozen=True, eq=False)
class Critic:
    """`policy` is (S, A), or (H, S, A) if it changes with the step."""

    mdp: MDP
    policy: Floats
    jobs: int | None = None

    @cached_property
    def _values(self) -> Floats:
        """(H + 1, S) with a horizon, and otherwise (1, S)."""
        mdp = self.mdp
        if mdp.horizon is None:
            # An infinite value lies where the policy never goes, and any finite one will do there.
            return np.nan_to_num(mdp.sign * self._evaluated(), posinf=0.0, neginf=0.0)[None]
        values = np.zeros((mdp.horizon + 1, mdp.n_states))
        for step in reversed(range(mdp.horizon)):
            values[step] = self._mean(self._backup(values[step + 1]), step)
        return values

    def _evaluated(self) -> Floats:
        """Any critic is valid, so a long future, whose values cannot be proven as closely, gets a looser tolerance."""
        from ibe_opt.planning import evaluate

        try:
            return evaluate(self.mdp, self.policy, jobs=self.jobs).values
        except SolverError:
            scale = float(np.abs(self.mdp.expected_rewards[self.policy.ravel() > 0]).max()) or 1.0
            return evaluate(self.mdp, self.policy, tolerance=_LOOSE_TOLERANCE * scale, jobs=self.jobs).values

    @cached_property
    def _stationary(self) -> tuple[Floats, Floats]:
        """The recursion needs Vc = Σ π·Qc exactly, so the evaluated values only start one more backup."""
        action_values = self._backup(self._values[0])
        return self._mean(action_values, 0), action_values

    def rule(self, step: int) -> Floats:
        """(S, A): the policy at a step."""
        return np.asarray(rule_at(self.policy, step))

    def values(self, step: int) -> Floats:
        """(S,): Vc."""
        return self._stationary[0] if self.mdp.horizon is None else self._values[step]

    def action_values(self, step: int) -> Floats:
        """(S·A,): Qc; 0 where a pair is not active."""
        return self._stationary[1] if self.mdp.horizon is None else self._backup(self._values[step + 1])

    def mean_rewards(self, step: int) -> Floats:
        """(S,): what the policy collects at a step."""
        return self._mean(self.mdp.expected_rewards, step)

    def steps(self, episodes: Episodes) -> Steps:
        """The recursion's inputs for episodes of this model's domain, which end within the horizon."""
        layout, pairs = episodes.layout, episodes.pairs
        if self.policy.ndim == 3:
            chosen = self.policy.reshape(len(self.policy), -1)[layout.step, pairs]
        else:
            chosen = self.policy.ravel()[pairs]
        endings = episodes.next_states[layout.last]
        if self.mdp.horizon is None:
            value, action_value = self.values(0)[episodes.states], self.action_values(0)[pairs]
            remaining = self.values(0)[endings]
        else:
            value, action_value = self._values[layout.step, episodes.states], np.empty(len(pairs))
            for step, rows in layout.by_step():
                action_value[rows] = self.action_values(step)[pairs[rows]]
            remaining = self._values[layout.lengths, endings]
        next_value = layout.following(value, np.where(episodes.terminated, 0.0, remaining))
        ratio = chosen / episodes.propensities
        return Steps(layout, self.mdp.discount, episodes.rewards, ratio, next_value, value, action_value)

    def _backup(self, values: Floats) -> Floats:
        mdp = self.mdp
        return np.where(mdp.active, mdp.expected_rewards + mdp.discount * (mdp.kernel @ values), 0.0)

    def _mean(self, action_values: Floats, step: int) -> Floats:
        return np.einsum("sa,sa->s", self.rule(step), action_values.reshape(self.mdp.available.shape))
