"""A family's tabular tasks, simulated and scored together.

Every task has the same states and actions, a horizon, no terminal state, and rewards r(s, a).
"""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.sparse import csr_array

from ibe_opt import entries
from ibe_opt.arrays import Floats
from ibe_opt.environments.simulate import Sampler
from ibe_opt.mdp import MDP
from ibe_opt.meta.replay import Round
from ibe_opt.parts.labels import Labels
from ibe_opt.parts.rewards import Rewards
from ibe_opt.planning import evaluate, plan


class World:
    """T tasks as one model, whose state t·S + s is task t's state s."""

    def __init__(self, tasks: list[MDP]) -> None:
        first = self._first = tasks[0]
        self.size, self.n_states, self.n_actions = len(tasks), first.n_states, first.n_actions
        self.rewards = np.stack([task.expected_rewards for task in tasks])
        self._initial = np.stack([task.initial for task in tasks])
        kernels = sparse.vstack([task.kernel for task in tasks], format="csr")
        self._starter, self._mover = Sampler(csr_array(self._initial)), Sampler(kernels)
        self._truth = self.joined(self.side_by_side(kernels), first.horizon)
        self._optimum = self._at_start(plan(self._truth, jobs=1).values)

    def side_by_side(self, stacked: csr_array) -> csr_array:
        """(T·S·A, T·S) from the tasks' (S·A, S) matrices, one below another."""
        shift = entries.entry_rows(stacked) // (self.n_states * self.n_actions) * self.n_states
        shape = (stacked.shape[0], self.size * self.n_states)
        return entries.from_parts(stacked.data, stacked.indices + shift, stacked.indptr, shape)

    def joined(self, kernel: csr_array, horizon: int | None) -> MDP:
        """The model with `kernel` (T·S·A, T·S) in place of the tasks' own."""
        return replace(
            self._first,
            kernel=kernel,
            rewards=Rewards(by_pair=self.rewards.ravel()),
            horizon=horizon,
            initial=self._initial.ravel() / self.size,
            terminal=np.zeros(kernel.shape[1], dtype=bool),
            states=Labels("state", kernel.shape[1]),
        )

    def scores(self, policies: Floats) -> Floats:
        """(T,) for policies (T, S, A). Where no reward is in reach, any policy is optimal."""
        values = self._at_start(evaluate(self._truth, np.concatenate(policies), jobs=1).values)
        return np.divide(values, self._optimum, out=np.ones(self.size), where=self._optimum > 0)

    def run(self, policies: Floats, rng: np.random.Generator) -> Round:
        """One episode in each task."""
        tasks, horizon = np.arange(self.size), self._first.horizon or 0
        n_states, n_actions = self.n_states, self.n_actions
        chooser, states = Sampler(csr_array(np.concatenate(policies))), self._starter.draw(tasks, rng)
        pairs, next_states = np.empty((2, self.size, horizon), dtype=np.intp)
        for step in range(horizon):
            pairs[:, step] = states * n_actions + chooser.draw(tasks * n_states + states, rng)
            next_states[:, step] = states = self._mover.draw(tasks * n_states * n_actions + pairs[:, step], rng)
        propensities = policies.reshape(self.size, -1)[tasks[:, None], pairs]
        columns = {"pair": pairs, "next_state": next_states, "propensity": propensities}
        return Round(columns, np.full(self.size, horizon), np.zeros(self.size, dtype=bool))

    def _at_start(self, values: Floats) -> Floats:
        return (self._initial * values.reshape(self._initial.shape)).sum(axis=1)
