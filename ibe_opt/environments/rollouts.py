"""Scores a policy over cells in the real, continuous environment."""

from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ibe_opt import progress
from ibe_opt.arrays import Floats, Ints
from ibe_opt.environments.cells import Cells
from ibe_opt.environments.physics import System
from ibe_opt.environments.simulate import MAX_STEPS, Sampler, decision_rules
from ibe_opt.errors import check_whole
from ibe_opt.mdp import MDP

_SIDE_BY_SIDE = 100


@dataclass(frozen=True, eq=False)
class Rollouts:
    """The undiscounted return and the length of each episode, and the least and greatest return that is `possible`."""

    returns: Floats
    lengths: Ints
    possible: tuple[float, float]

    @property
    def mean(self) -> float:
        return float(self.returns.mean())

    @property
    def interval(self) -> tuple[float, float]:
        """A 95% interval for the mean return: Student's, widened for outcomes too rare for the episodes to show.

        It reaches as far as the share of episodes that could all have been missed: always toward the worst possible
        return, and toward the best if all returns are equal. Its lower end also allows for the skew of rare failures.
        """
        from scipy.special import betaincinv, stdtrit

        episodes, mean = len(self.returns), self.mean
        least, greatest = min(self.possible[0], self.returns.min()), max(self.possible[1], self.returns.max())
        missed = 1 - 0.025 ** (1 / episodes)
        low = mean - missed * (mean - least)
        if not np.ptp(self.returns):
            return float(low), float(mean + missed * (greatest - mean))
        margin = stdtrit(episodes - 1, 0.975) * self.returns.std(ddof=1) / np.sqrt(episodes)
        # The Bayesian bootstrap with half an episode at the worst return, as the beta distribution of the same moments.
        shares, weights = (
            (np.append(self.returns, least) - least) / (greatest - least),
            np.append(np.ones(episodes), 0.5),
        )
        center = np.average(shares, weights=weights)
        size = center * (1 - center) / np.average((shares - center) ** 2, weights=weights) * (episodes + 1.5) - 1
        skewed = least + (greatest - least) * betaincinv(size * center, size * (1 - center), 0.025)
        return float(max(min(low, skewed, mean - margin), least)), float(min(mean + margin, greatest))

    def to_dict(self) -> dict[str, Any]:
        return {
            "mean_return": self.mean,
            "interval": list(self.interval),
            "episodes": len(self.returns),
            "mean_length": float(self.lengths.mean()),
        }

    def __str__(self) -> str:
        low, high = self.interval
        return f"{self.mean:.1f} (95% interval {low:.1f} to {high:.1f}, {len(self.returns):,} episodes)"


@dataclass(frozen=True, eq=False)
class Simulator:
    """The real environment behind `mdp`. `actions` holds what it takes for each of the model's actions."""

    system: System
    cells: Cells
    actions: list[Any]
    mdp: MDP

    def rollouts(self, policy: Any, *, episodes: int = 100, seed: int = 0) -> Rollouts:
        """Run Gymnasium's own `reset` and `step`, until it ends, its time limit or the model's horizon.

        `policy` holds action indices, (S,) or (H, S), or probabilities. Equal seeds give equal starts.
        """
        check_whole("episodes", episodes, 2)
        check_whole("seed", seed)
        choosers = [Sampler(csr_array(rule)) for rule in decision_rules(self.mdp, policy)]
        rng = np.random.default_rng(seed)
        seeds = rng.integers(2**62, size=episodes)
        copies = [deepcopy(self.system.environment) for _ in range(min(episodes, _SIDE_BY_SIDE))]
        parts = []
        with progress.task("Rolling out", episodes) as advance:
            for first in range(0, episodes, len(copies)):
                batch = seeds[first : first + len(copies)]
                parts.append(self._run(copies[: len(batch)], batch, choosers, rng))
                advance(len(batch))
        returns, lengths = map(np.concatenate, zip(*parts, strict=True))
        return Rollouts(returns, lengths, self._possible_returns())

    @property
    def _most_steps(self) -> int:
        limit = self.system.environment.spec.max_episode_steps
        return int(min(filter(None, (self.mdp.horizon, limit)), default=MAX_STEPS))

    def _possible_returns(self) -> tuple[float, float]:
        steps = self._most_steps
        if (on_arrival := self.system.arrival_rewards()) is not None:
            going_on, ending = on_arrival
            totals = [ending, going_on * (steps - 1) + ending, going_on * steps]
        else:
            rewards = self.mdp.rewards.extremes(self.mdp.active) or (0.0,)
            totals = [reward * length for reward in rewards for length in (1 if self.system.ends else steps, steps)]
        return min(totals), max(totals)

    def _run(
        self, environments: list[Any], seeds: Ints, choosers: list[Sampler], rng: np.random.Generator
    ) -> tuple[Floats, Ints]:
        for environment, seed in zip(environments, seeds.tolist(), strict=True):
            environment.reset(seed=seed)
        returns, lengths = np.zeros(len(seeds)), np.zeros(len(seeds), dtype=np.int64)
        running, cores = list(range(len(seeds))), [environment.unwrapped for environment in environments]
        for step in range(self._most_steps):
            cells = self.cells.index(np.array([cores[episode].state for episode in running]).T)
            actions = choosers[step % len(choosers)].draw(cells, rng)
            lengths[running] += 1
            going_on = []
            for episode, action in zip(running, actions.tolist(), strict=True):
                _, reward, terminated, truncated, _ = environments[episode].step(self.actions[action])
                returns[episode] += reward
                if not (terminated or truncated):
                    going_on.append(episode)
            if not (running := going_on):
                break
        return returns, lengths
