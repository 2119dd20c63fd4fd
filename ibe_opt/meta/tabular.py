"""Meta-training with one table of Q for each task."""

import numpy as np

from ibe_opt.arrays import Floats, Ints
from ibe_opt.mdp import MDP
from ibe_opt.meta.curves import Curves
from ibe_opt.meta.kernels import Kernels
from ibe_opt.meta.replay import Replay, Segments
from ibe_opt.meta.settings import TabularStudy
from ibe_opt.meta.tabular_learner import TabularLearner
from ibe_opt.meta.transfer import REWEIGHTING, Transfer, one_step_targets
from ibe_opt.meta.world import World
from ibe_opt.offpolicy.recursion import Steps
from ibe_opt.planning import action_values, plan

_TIE = 1e-9
# Plain doubly robust targets diverge; this keeps them finite.
_GREATEST_TARGET = 1e100


def train(
    tasks: list[MDP], unseen: list[MDP], method: str, study: TabularStudy, rng: np.random.Generator
) -> tuple[TabularLearner, Curves]:
    """Scores are exact values of the greedy policies, as fractions of the optimum."""
    trainer = Trainer(tasks, method, study, rng)
    # All actions tie at first.
    random, scores = trainer.score(), [trainer.epoch() for _ in range(study.epochs)]
    learner = trainer.learner()
    adaptation = {"tasks": learner.expected_scores(World(unseen), study.adaptation_episodes, rng)} if unseen else {}
    return learner, Curves(random, scores, adaptation)


class Trainer:
    def __init__(self, tasks: list[MDP], method: str, study: TabularStudy, rng: np.random.Generator) -> None:
        self._method, self._study, self._rng = method, study, rng
        self._world, self._everyone = World(tasks), np.arange(len(tasks))
        self._kernels = Kernels(self._world)
        self._replay = Replay(len(tasks), min(study.training.kept_episodes, study.epochs), study.tasks.horizon)
        self._transfer = Transfer(method, study.training.floor)
        # The step shrinks to average out the noise of sampled moves, which centred targets do not have.
        decaying = (study.training.step_size, study.training.step_decay)
        self._step_size, self._step_decay = (study.training.centred_step_size, 1.0) if method == "centred" else decaying
        self.action_values = np.zeros((len(tasks), tasks[0].n_states, tasks[0].n_actions))

    def greedy(self) -> Floats:
        """(T, S, A): equal shares of the best actions."""
        best = self.action_values >= self.action_values.max(axis=2, keepdims=True) - _TIE
        return best / best.sum(axis=2, keepdims=True)

    def epoch(self) -> float:
        """Collect one episode in each task and learn. Returns the mean score."""
        training, n_actions = self._study.training, self.action_values.shape[2]
        episodes = self._world.run(
            (1 - training.exploration) * self.greedy() + training.exploration / n_actions, self._rng
        )
        pairs, next_states = episodes.columns["pair"], episodes.columns["next_state"]
        self._replay.add(episodes, episodes.totals(self._world.rewards[:, pairs]))
        self._kernels.count(np.repeat(self._everyone, pairs.shape[1]), pairs.ravel(), next_states.ravel())
        if self._method == "planning":
            model = self._kernels.model
            self.action_values = action_values(model, plan(model, jobs=1).values).reshape(self.action_values.shape)
        else:
            for _ in range(training.updates):
                self._update()
            self._transfer.end_epoch()
            self._step_size *= self._step_decay
        return self.score()

    def score(self) -> float:
        return float(self._world.scores(self.greedy()).mean())

    def learner(self) -> TabularLearner:
        kernel, world = self._kernels.model.kernel, self._world
        parts = (kernel.data, kernel.indices % world.n_states, kernel.indptr)
        return TabularLearner("tasks", self._study.tasks.horizon, self.greedy(), world.rewards, *parts)

    def _update(self) -> None:
        """Move each visited Q towards the weighted mean of its targets."""
        replay, training = self._replay, self._study.training
        own = replay.own(self._everyone, training.own_episodes, self._rng)
        if self._method == "centred":
            # Its own steps are centred too, with d = 1: the model has seen all of them.
            targets, weights = self._targets(own)
        else:
            steps = self._steps(own, reweighted=False)
            targets = one_step_targets(steps.reward, steps.discount, steps.next_value)
            weights = np.ones_like(targets)
        places = self._places(own)
        if self._method != "no_transfer":
            borrowed = replay.borrowed(self._everyone, training.transferred_episodes, replay.horizon, self._rng)
            more_targets, more_weights = self._targets(borrowed)
            places, weights = np.append(places, self._places(borrowed)), np.append(weights, more_weights)
            targets = np.append(targets, np.clip(more_targets, -_GREATEST_TARGET, _GREATEST_TARGET))
        table = self.action_values.reshape(-1)
        errors = np.bincount(places, weights * (targets - table[places]), len(table))
        table += self._step_size * errors / np.maximum(np.bincount(places, weights, len(table)), 1.0)

    def _targets(self, segments: Segments) -> tuple[Floats, Floats]:
        steps, backup = self._steps(segments, self._method in REWEIGHTING), None
        if self._method == "centred":
            ahead = self._kernels.model.kernel @ self.action_values.max(axis=2).ravel()
            backup = one_step_targets(steps.reward, steps.discount, ahead[self._places(segments)])
        return self._transfer.targets(steps, backup)

    def _places(self, segments: Segments) -> Ints:
        """Where each step's Q is in the learner's table."""
        return segments.learners * self.action_values[0].size + self._replay.at(segments.rows, "pair")

    def _steps(self, segments: Segments, reweighted: bool) -> Steps:
        layout, rows, owners, learners = segments
        places, next_states = self._places(segments), self._replay.at(rows, "next_state")
        values, ratio = self.action_values.max(axis=2), None
        if reweighted:
            move = (self._replay.at(rows, "pair"), next_states)
            ratio = self._kernels.probability(learners, *move) / self._kernels.probability(owners, *move)
        return Steps(
            layout,
            self._study.discount,
            reward=self._world.rewards.ravel()[places],
            policy_ratio=self.greedy().ravel()[places] / self._replay.at(rows, "propensity"),
            next_value=values[learners, next_states],
            value=values.ravel()[places // self.action_values.shape[2]],
            action_value=self.action_values.ravel()[places],
            dynamics_ratio=ratio,
        )
