"""The batches of an epoch, with their targets.

The replay and the tasks' models stand still within an epoch, so all that depends only on them is computed for many
batches at a time.
"""

import math
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from numpy import ndarray

from ibe_opt.arrays import Floats, Ints
from ibe_opt.meta.neural.actor_critic import ActorCritic, Batch, Targets
from ibe_opt.meta.neural.agent import Agent
from ibe_opt.meta.neural.models import TaskModels
from ibe_opt.meta.neural.networks import Gaussians
from ibe_opt.meta.neural.tasks import Task
from ibe_opt.meta.replay import Replay, Segments
from ibe_opt.meta.settings import NeuralStudy
from ibe_opt.meta.transfer import REWEIGHTING, Transfer, one_step_targets
from ibe_opt.offpolicy.layout import Layout
from ibe_opt.offpolicy.recursion import Steps

Columns = dict[str, ndarray]

# Entries of observations that are prepared at a time. More would leave the cache.
_ENTRIES = 60_000


class Batches:
    def __init__(
        self,
        tasks: Sequence[Task],
        replay: Replay,
        agent: Agent,
        critic: ActorCritic,
        models: TaskModels,
        transfer: Transfer,
        study: NeuralStudy,
    ) -> None:
        self._tasks, self._replay, self._agent, self._critic = tasks, replay, agent, critic
        self._models, self._transfer, self._discount = models, transfer, study.discount
        self._training = training = study.training
        self._size = min(training.tasks_per_update, len(tasks))
        steps = training.own_steps + training.transferred_segments * min(training.segment_steps, replay.horizon)
        # Without transfer, own steps fill the batch to the same size.
        self._own_steps = steps if transfer.method == "no_transfer" else training.own_steps
        self._at_a_time = max(1, _ENTRIES // (self._size * steps * len(agent.scale.mean)))

    def epoch(self, rng: np.random.Generator) -> Iterator[tuple[Batch, Targets]]:
        for done in range(0, self._training.updates, self._at_a_time):
            yield from self._several(min(self._at_a_time, self._training.updates - done), rng)

    def _several(self, count: int, rng: np.random.Generator) -> Iterator[tuple[Batch, Targets]]:
        replay, training, size = self._replay, self._training, self._size
        chosen = rng.random((count, replay.tasks)).argsort(axis=1)[:, :size].ravel()
        rows = replay.own_steps(chosen, training.context_steps, rng, training.context_episodes)
        contexts = np.split(self._agent.context(replay, rows), count)
        rows = replay.own_steps(chosen, self._own_steps, rng).reshape(count, -1)
        own = self._columns(rows) | {"reward": replay.at(rows, "reward")}
        own["place"] = np.broadcast_to(np.repeat(np.arange(size), self._own_steps), rows.shape)
        lengths: Ints = np.zeros((count, 0), dtype=np.int64)
        borrowed: Columns = {}
        if self._transfer.method != "no_transfer":
            segments = replay.borrowed(chosen, training.transferred_segments, training.segment_steps, rng)
            lengths, borrowed = segments.layout.lengths.reshape(count, -1), self._borrowed(segments)
            places = np.arange(len(segments.layout)) // training.transferred_segments % size
            borrowed["place"] = segments.layout.spread(places)
        ends = np.append(0, lengths.sum(axis=1).cumsum())
        for number, context in enumerate(contexts):
            steps = {name: column[ends[number] : ends[number + 1]] for name, column in borrowed.items()}
            for name, column in own.items():
                steps[name] = np.concatenate([column[number], steps[name]]) if borrowed else column[number]
            batch = Batch(context, steps["place"], steps["state"], steps["action"])
            yield batch, partial(self._targets, steps, Layout(lengths[number]))

    def _columns(self, rows: Ints) -> Columns:
        at, scale = partial(self._replay.at, rows), self._agent.scale
        states = {"state": scale(at("observation")), "next_state": scale(at("next_observation"))}
        return states | {"action": at("action"), "continues": ~at("ends")}

    def _borrowed(self, segments: Segments) -> Columns:
        """Steps as their learners see them."""
        at, learners, models = partial(self._replay.at, segments.rows), segments.learners, self._models
        facts, reward = at("facts"), np.empty(len(learners))
        for learner in np.unique(learners):
            own = np.flatnonzero(learners == learner)
            reward[own] = self._tasks[learner].reward(facts.take(own, axis=0))
        columns = self._columns(segments.rows) | {"reward": reward}
        if self._transfer.method not in REWEIGHTING:
            return columns
        observations, actions, following = at("observation"), columns["action"], at("next_observation")
        ours, theirs = (models.changes_in(tasks, observations, actions) for tasks in (learners, segments.owners))
        change = models.scale_change(following - observations)
        log_ratio = ours.log_density(change) - theirs.log_density(change)
        columns["dynamics_ratio"] = _capped(log_ratio, self._training.max_dynamics_ratio)
        if self._transfer.method == "centred":
            # The step as it would have ended in the learner's task, with the same noise.
            moved = following + (ours.mean - theirs.mean) * models.scale_change.scale
            paid, due = (
                models.scaled_rewards(observations, actions, end)[np.arange(len(reward)), learners]
                for end in (following, moved)
            )
            columns["moved_state"] = self._agent.scale(moved)
            columns["moved_reward"] = reward + (due - paid) * models.scale_reward.scale
        return columns | {"unsquashed": at("unsquashed"), "log_density": at("log_density")}

    def _targets(
        self, steps: Columns, layout: Layout, latents: ndarray, action_values: ndarray, choices: Gaussians
    ) -> tuple[Floats, Floats]:
        """`layout` divides the borrowed steps, which come last."""
        value, discount = self._critic.slow_value, self._discount
        next_values = value(steps["next_state"], latents) * steps["continues"]
        targets, weights = one_step_targets(steps["reward"], discount, next_values), np.ones(len(latents))
        if self._transfer.method not in REWEIGHTING:
            return targets, weights
        tail = slice(self._size * self._own_steps, None)
        # A step starts where the last one ended, so only each segment's first needs a value of its own.
        values, first = next_values[tail.start - 1 : -1].copy(), tail.start + layout.first
        values[layout.first] = value(steps["state"][first], latents[first])
        log_ratio = Gaussians(*(part[tail] for part in choices)).log_density(steps["unsquashed"]) - steps["log_density"]
        borrowed = Steps(
            layout,
            discount,
            steps["reward"][tail],
            policy_ratio=_capped(log_ratio, self._training.max_policy_ratio),
            next_value=next_values[tail],
            value=values,
            action_value=action_values[tail],
            dynamics_ratio=steps["dynamics_ratio"],
            reward_by_arrival=True,
        )
        backup = None
        if "moved_state" in steps:
            ahead = value(steps["moved_state"], latents[tail]) * steps["continues"][tail]
            backup = one_step_targets(steps["moved_reward"], discount, ahead)
        targets[tail], weights[tail] = self._transfer.targets(borrowed, backup)
        return targets, weights


def _capped(log_ratio: ndarray, cap: float) -> Floats:
    return np.exp(np.minimum(log_ratio, math.log(cap), dtype=float))
