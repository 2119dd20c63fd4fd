"""A trained tabular learner. It adapts by posterior sampling among the training tasks."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import gymnasium
import numpy as np
from scipy.sparse import csr_array
from scipy.special import softmax

from ibe_opt.arrays import Floats, Ints
from ibe_opt.environments.simulate import simulate_steps
from ibe_opt.errors import InputError
from ibe_opt.mdp import MDP
from ibe_opt.meta.learner import AdaptedPolicy, Learner
from ibe_opt.meta.settings import NO_LATENT
from ibe_opt.meta.world import World

# The likelihood: no move is ruled out, and rewards are compared at this scale.
_LEAST_PROBABILITY, _REWARD_NOISE = 1e-3, 0.1


@dataclass(frozen=True, eq=False)
class TabularLearner(Learner):
    """Each training task's policy (T, S, A), rewards (T, S·A) and estimated kernel, in CSR parts of (T·S·A, S)."""

    policies: Floats
    rewards: Floats
    probabilities: Floats
    successors: Ints
    row_starts: Ints

    def expected_scores(self, unseen: World, episodes: int, rng: np.random.Generator) -> list[float]:
        """Each episode's mean score in the unseen tasks, in expectation over the task that it draws."""
        merits = np.stack([unseen.scores(np.broadcast_to(own, (unseen.size, *own.shape))) for own in self.policies])
        evidence, scores = np.zeros_like(merits), []
        for _ in range(episodes):
            scores.append(float((softmax(evidence, axis=0) * merits).sum(axis=0).mean()))
            steps = unseen.run(self.policies[_drawn(evidence, rng)], rng).columns
            rewards = np.take_along_axis(unseen.rewards, steps["pair"], axis=1)
            evidence += self._log_likelihoods(steps["pair"], steps["next_state"], rewards)
        return scores

    def parts_fit(self) -> bool:
        self._kernels.check_format(full_check=True)
        are_policies = self.policies.min() >= 0 and np.allclose(self.policies.sum(axis=2), 1)
        return (
            super().parts_fit() and are_policies and self.rewards.shape == (len(self.policies), self.policies[0].size)
        )

    def _adapt(self, environment: Any, episodes: int, adaptation: str, rng: np.random.Generator) -> AdaptedPolicy:
        if adaptation == "latent":
            raise InputError(NO_LATENT)
        tasks, states, _ = self.policies.shape
        self._check_spaces(environment)
        evidence, returns, followed = np.zeros(tasks), np.zeros(episodes), np.zeros(episodes, dtype=np.int64)
        for episode in range(episodes):
            followed[episode] = _drawn(evidence, rng)
            steps = np.array([*self._episode(environment, self.policies[followed[episode]], rng)]).reshape(-1, 3)
            if not np.isfinite(steps).all():
                raise InputError("`environment` gave a reward that is not finite. Mend it.")
            pairs, next_states = steps[:, :2].astype(np.int64).T
            evidence += self._log_likelihoods(pairs, next_states, steps[:, 2])
            returns[episode] = steps[:, 2].sum()
        best = self.policies[evidence.argmax()].argmax(axis=1)
        return AdaptedPolicy(lambda state: int(best[_state(state, states)]), returns, followed, int(evidence.argmax()))

    def _check_spaces(self, environment: Any) -> None:
        _, states, actions = self.policies.shape
        if isinstance(environment, MDP):
            fits = environment.available.shape == (states, actions) and bool(environment.available.all())
        else:
            spaces = (getattr(environment, name, None) for name in ("observation_space", "action_space"))
            ranges = [(space.start, space.n) for space in spaces if isinstance(space, gymnasium.spaces.Discrete)]
            fits = ranges == [(0, states), (0, actions)]
        if not fits:
            raise InputError(
                f"`environment` does not fit this learner. Give an MDP with {states} states that each have {actions} "
                f"actions, or a Gymnasium environment with Discrete({states}) and Discrete({actions})."
            )

    def _episode(self, environment: Any, policy: Floats, rng: np.random.Generator) -> Iterator[tuple[int, int, float]]:
        """Each step's pair, next state and reward."""
        states, actions = policy.shape
        if isinstance(environment, MDP):
            for step in simulate_steps(environment, rng, 1, policy=policy, max_steps=self.horizon):
                pair = step.states[0] * actions + step.actions[0]
                yield pair, step.next_states[0], environment.expected_rewards[pair]
            return
        state = _state(environment.reset(seed=int(rng.integers(2**31)))[0], states)
        for _ in range(self.horizon):
            action = int(rng.choice(actions, p=policy[state]))
            observation, reward, terminated, truncated, _ = environment.step(action)
            pair, state = state * actions + action, _state(observation, states)
            yield pair, state, float(reward)
            if terminated or truncated:
                return

    def _log_likelihoods(self, pairs: Ints, next_states: Ints, rewards: Floats) -> Floats:
        """(T, …): of episodes (…, steps) in each training task."""
        rows = np.add.outer(np.arange(len(self.rewards)) * self.rewards.shape[1], pairs)
        moves = self._kernels[rows.ravel(), np.broadcast_to(next_states, rows.shape).ravel()] if rows.size else rows
        errors = (self.rewards[:, pairs] - rewards) / _REWARD_NOISE
        return (np.log(np.maximum(moves, _LEAST_PROBABILITY)).reshape(rows.shape) - errors**2 / 2).sum(axis=-1)

    @cached_property
    def _kernels(self) -> csr_array:
        parts = (self.probabilities, self.successors, self.row_starts)
        return csr_array(parts, shape=(self.policies.size, self.policies.shape[1]))


def _drawn(evidence: Floats, rng: np.random.Generator) -> Ints:
    """Tasks, with chances in proportion to exp(evidence) along the first axis."""
    return (evidence + rng.gumbel(size=evidence.shape)).argmax(axis=0)


def _state(observation: Any, states: int) -> int:
    if not gymnasium.spaces.Discrete(states).contains(observation):
        raise InputError(f"The observation is {observation!r}. Give a state's index, from 0 to {states - 1}.")
    return int(observation)
