"""A trained neural learner, and its two ways to adapt."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from ibe_opt.arrays import Floats, Ints
from ibe_opt.errors import InputError
from ibe_opt.meta.learner import AdaptedPolicy, Learner
from ibe_opt.meta.neural.agent import Agent
from ibe_opt.meta.neural.known_tasks import KnownTasks
from ibe_opt.meta.neural.models import TaskModels
from ibe_opt.meta.neural.rollouts import roll_out
from ibe_opt.meta.neural.tasks import Spaces, Task, as_task
from ibe_opt.meta.replay import Replay, Round
from ibe_opt.meta.settings import MAX_COUNT


class Adaptation(NamedTuple):
    """In U unseen tasks over E episodes: the returns (E, U), the last z, and the tasks followed (E + 1, U)."""

    returns: Floats
    latents: ndarray
    followed: Ints | None


@dataclass(frozen=True, eq=False)
class NeuralLearner(Learner):
    """The agent, and the training tasks' `models`, their `latents`, and the `returns` of each latent in each task."""

    context_steps: int
    action_bounds: ndarray
    agent: Agent
    models: TaskModels
    latents: ndarray
    returns: Floats

    def adapt_all(self, tasks: Sequence[Task], episodes: int, adaptation: str, rng: np.random.Generator) -> Adaptation:
        spaces, count = self._spaces(tasks), len(tasks)
        returns = np.zeros((episodes, count))

        def run(episode: int, latents: ndarray) -> Round:
            latest = roll_out(tasks, spaces, self.agent.actor(latents, rng), self.horizon, rng)
            returns[episode] = latest.totals(latest.columns["reward"])
            return latest

        if adaptation == "latent":
            seen, belief = Replay(count, episodes, self.horizon), self.agent.prior(count)
            for episode in range(episodes):
                seen.add(run(episode, belief.draw(rng)), np.zeros((count, count)))
                belief = self.agent.infer(seen, seen.own_steps(np.arange(count), self.context_steps, rng))
            return Adaptation(returns, belief.mean, None)
        known = KnownTasks(self.models, self.returns, count)
        followed = [known.best()]
        for episode in range(episodes):
            known.add(run(episode, self.latents[followed[-1]]), followed[-1])
            followed.append(known.best())
        return Adaptation(returns, self.latents[followed[-1]], np.array(followed))

    def parts_fit(self) -> bool:
        (policies, latent), (_, actions) = self.latents.shape, self.action_bounds.shape
        tasks, observed = len(self.returns), len(self.agent.scale.mean)
        state, action = np.zeros((1, observed)), np.zeros((1, actions))
        return (
            super().parts_fit()
            and self.returns.shape == (tasks, policies)
            and 0 < self.context_steps <= MAX_COUNT
            and self.agent.encoder(state, action, np.zeros((1, 1)), state).shape == (1, 1, 2 * latent)
            and self.agent.choices(self.agent.scale(state), self.latents[:1]).mean.shape == action.shape
            and self.models.squared_errors(state, action, state, np.zeros(1)).shape == (2, tasks)
        )

    def _adapt(self, environment: Any, episodes: int, adaptation: str, rng: np.random.Generator) -> AdaptedPolicy:
        tasks = [as_task(environment, "`environment` is")]
        spaces, (returns, latents, followed) = self._spaces(tasks), self.adapt_all(tasks, episodes, adaptation, rng)

        def act(observation: Any) -> Any:
            observed = spaces.observed(observation)
            if observed.shape != (spaces.observation_size,) or not np.isfinite(observed).all():
                raise InputError(f"The observation is {observation!r}. Give {spaces.observation_size} finite numbers.")
            # With scratch memory of its own, a call is safe beside other threads'.
            agent = replace(self.agent, policy=replace(self.agent.policy))
            return spaces.actions(np.tanh(agent.choices(agent.scale(observed[None]), latents).mean))[0]

        if followed is None:
            return AdaptedPolicy(act, returns[:, 0])
        return AdaptedPolicy(act, returns[:, 0], followed[:-1, 0], int(followed[-1, 0]))

    def _spaces(self, tasks: Sequence[Task]) -> Spaces:
        spaces, bounds = Spaces(tasks), self.action_bounds
        if spaces.observation_size != (size := len(self.agent.scale.mean)):
            raise InputError(
                f"`environment` has observations of {spaces.observation_size} numbers, and the learner's had {size}. "
                "Wrap it to give the training tasks' observations."
            )
        if spaces.action_bounds.shape != bounds.shape or not np.allclose(spaces.action_bounds, bounds):
            ours = f"from {bounds[0]} to {bounds[-1]}" if len(bounds) else f"Discrete({bounds.shape[1]})"
            raise InputError(
                f"`environment` has the actions {tasks[0].environment.action_space}, and the learner's were {ours}. "
                "Wrap it to take those."
            )
        return spaces
