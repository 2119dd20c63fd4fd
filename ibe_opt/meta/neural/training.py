"""Meta-training: PEARL's loop, in which each task's batch may hold steps borrowed from the others."""

import math
from collections.abc import Sequence

import numpy as np

from ibe_opt.errors import SolverError
from ibe_opt.meta.curves import Curves
from ibe_opt.meta.neural.actor_critic import ActorCritic
from ibe_opt.meta.neural.agent import Agent, Belief
from ibe_opt.meta.neural.batches import Batches
from ibe_opt.meta.neural.learner import NeuralLearner
from ibe_opt.meta.neural.models import ModelFitting
from ibe_opt.meta.neural.rollouts import Actor, roll_out
from ibe_opt.meta.neural.tasks import Spaces, Task
from ibe_opt.meta.replay import Replay, Round
from ibe_opt.meta.settings import ADAPTATIONS, NeuralStudy
from ibe_opt.meta.transfer import REWEIGHTING, Transfer

# Steps of each task that fix the scaling of observations, and its latent.
_SAMPLE = 256
# At the end, the policies of this many tasks at most run an episode in every task.
_POLICIES = 64


def train(
    tasks: Sequence[Task], unseen: Sequence[Task], method: str, study: NeuralStudy, rng: np.random.Generator
) -> tuple[NeuralLearner, Curves]:
    """Scores are mean undiscounted returns."""
    trainer = Trainer(tasks, Spaces([*tasks, *unseen]), method, study, rng)
    returns = [trainer.epoch() for _ in range(study.epochs)]
    learner = trainer.learner()
    adaptation = {
        way: learner.adapt_all(unseen, study.adaptation_episodes, way, rng).returns.mean(axis=1).tolist()
        for way in (ADAPTATIONS if unseen else ())
    }
    return learner, Curves(trainer.random_return, returns, adaptation)


class Trainer:
    def __init__(
        self, tasks: Sequence[Task], spaces: Spaces, method: str, study: NeuralStudy, rng: np.random.Generator
    ) -> None:
        self._tasks, self._spaces, self._study, self._rng = tasks, spaces, study, rng
        self._training = training = study.training
        self._everyone = np.arange(len(tasks))
        capacity = min(training.kept_episodes, training.first_episodes + 2 * study.epochs)
        self.replay = replay = Replay(len(tasks), capacity, study.tasks.horizon)
        self.random_return = float(np.mean([self._run(self._act_at_random) for _ in range(training.first_episodes)]))
        observations = replay.at(replay.own_steps(self._everyone, _SAMPLE, rng).ravel(), "observation")
        self.agent = Agent.untrained(observations, spaces.action_size, training, rng)
        self._critic = ActorCritic(self.agent, training, rng)
        self.fitting = ModelFitting(tasks, replay, training, rng)
        self._transfer = Transfer(method, training.floor)
        self._batches = Batches(tasks, replay, self.agent, self._critic, self.fitting.models, self._transfer, study)

    def epoch(self) -> float:
        """Update, then run each task under the prior and under its posterior. Returns the latter's mean return."""
        self._fit_models(self._training.dynamics_updates, in_training=True)
        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            for batch, targets in self._batches.epoch(self._rng):
                if not math.isfinite(self._critic.learn(batch, targets, self._rng)):
                    raise SolverError("Training diverged. Lower `training.learning_rate`, or scale the rewards down.")
        self._transfer.end_epoch()
        self._run(self.agent.actor(self.agent.prior(len(self._tasks)).draw(self._rng), self._rng))
        return self._run(self.agent.actor(self._infer(self._training.context_steps).draw(self._rng), self._rng))

    def learner(self) -> NeuralLearner:
        """Ends training."""
        self._fit_models(self._study.epochs * self._training.dynamics_updates, in_training=False)
        latents, returns = self._infer(_SAMPLE).mean[:_POLICIES], []
        for latent in latents:
            episodes = self._roll_out(self.agent.actor(np.tile(latent, (len(self._tasks), 1)), self._rng))
            returns.append(episodes.totals(episodes.columns["reward"]))
        return NeuralLearner(
            self._study.adaptation_of(self._transfer.method),
            self._study.tasks.horizon,
            self._training.context_steps,
            self._spaces.action_bounds,
            self.agent,
            self.fitting.models,
            latents,
            np.transpose(returns),
        )

    def _fit_models(self, updates: int, *, in_training: bool) -> None:
        """A model that the method's targets do not use waits for the end, when all the steps are in."""
        if (self._transfer.method in REWEIGHTING) == in_training:
            self.fitting.fit_dynamics(updates)
        if (self._transfer.method == "centred") == in_training:
            self.fitting.fit_rewards(2 * updates)

    def _infer(self, steps: int) -> Belief:
        rows = self.replay.own_steps(self._everyone, steps, self._rng, self._training.context_episodes)
        return self.agent.infer(self.replay, rows)

    def _act_at_random(self, observations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        unsquashed = self._rng.standard_normal((len(observations), self._spaces.action_size))
        return unsquashed, -(unsquashed**2 + math.log(2 * math.pi)).sum(axis=1) / 2

    def _roll_out(self, actor: Actor) -> Round:
        return roll_out(self._tasks, self._spaces, actor, self._study.tasks.horizon, self._rng)

    def _run(self, actor: Actor) -> float:
        """Keep an episode of each task, and give their mean return."""
        episodes = self._roll_out(actor)
        relabelled = episodes.totals(np.stack([task.reward(episodes.columns["facts"]) for task in self._tasks]))
        self.replay.add(episodes, relabelled)
        return float(relabelled.diagonal().mean())
