"""Every task's recent episodes, and the choice of those that one task borrows from the others."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ibe_opt import limits
from ibe_opt.arrays import Bools, Floats, Ints
from ibe_opt.offpolicy.layout import Layout

# Gives an episode without reward some chance of being borrowed.
_BASE_WEIGHT = 0.01


@dataclass(frozen=True, eq=False)
class Round:
    """One episode of each of T tasks. Each of `columns` is (T, horizon, …), of which `lengths` steps count."""

    columns: Mapping[str, np.ndarray]
    lengths: Ints
    terminated: Bools

    def totals(self, by_step: Floats) -> Floats:
        """Sum (…, T, horizon) over each episode's steps."""
        return np.where(np.arange(by_step.shape[-1]) < self.lengths[:, None], by_step, 0.0).sum(axis=-1)


class Segments(NamedTuple):
    """Runs of consecutive steps, end to end: where each step is stored, whose it is, and who learns from it."""

    layout: Layout
    rows: Ints
    owners: Ints
    learners: Ints


class Replay:
    """Keeps the last `capacity` rounds. Step t of a task's episode in a slot is row (slot·T + task)·horizon + t."""

    def __init__(self, tasks: int, capacity: int, horizon: int) -> None:
        self.tasks, self.capacity, self.horizon = tasks, capacity, horizon
        self._rounds = 0
        self._columns: dict[str, np.ndarray] = {}
        self._check_size(1)
        self._lengths = np.zeros(capacity * tasks, dtype=np.int64)
        self._returns = np.zeros((tasks, capacity * tasks))
        self._running_weights = np.zeros((tasks, 0))

    def at(self, rows: Ints, name: str) -> np.ndarray:
        """From a column of the rounds, or from `ends`: whether the process terminated at that step."""
        return self._columns[name].take(rows, axis=0)

    def add(self, episodes: Round, relabelled_returns: Floats) -> None:
        """`relabelled_returns[j, i]` is the return of task i's episode under task j's reward."""
        ends = (np.arange(self.horizon) == episodes.lengths[:, None] - 1) & episodes.terminated[:, None]
        columns = {**episodes.columns, "ends": ends}
        if not self._columns:
            self._check_size(sum(column[0, 0].size for column in columns.values()))
            rows = len(self._lengths) * self.horizon
            self._columns = {name: np.zeros((rows, *new.shape[2:]), new.dtype) for name, new in columns.items()}
        first = self._rounds % self.capacity * self.tasks
        for name, new in columns.items():
            self._columns[name][first * self.horizon : (first + self.tasks) * self.horizon] = np.concatenate(new)
        self._lengths[first : first + self.tasks] = episodes.lengths
        self._returns[:, first : first + self.tasks] = relabelled_returns
        self._rounds += 1
        self._running_weights = np.cumsum(self._selection_weights(), axis=1)

    def own_steps(self, tasks: Ints, count: int, rng: np.random.Generator, recent: int | None = None) -> Ints:
        """(len(tasks), count): rows of each task's own steps, from its last `recent` episodes or from all."""
        episodes = self._own_episodes(tasks, count, rng, recent)
        return episodes * self.horizon + rng.integers(self._lengths[episodes])

    def own(self, tasks: Ints, count: int, rng: np.random.Generator) -> Segments:
        """`count` whole episodes of each task's own."""
        return self._segments(self._own_episodes(tasks, count, rng), tasks, self.horizon, rng)

    def borrowed(self, tasks: Ints, count: int, steps: int, rng: np.random.Generator) -> Segments:
        """For each task, `count` runs of up to `steps` steps of other tasks' episodes, chosen by relabelled return."""
        running = self._running_weights
        drawn = rng.random((len(tasks), count)) * running[tasks, -1:]
        episodes = np.array([running[task].searchsorted(row, "right") for task, row in zip(tasks, drawn, strict=True)])
        return self._segments(episodes, tasks, steps, rng)

    def _selection_weights(self) -> Floats:
        """The strategy S_I. Returns are counted from the worst one where that is negative."""
        returns = self._returns[:, : min(self._rounds, self.capacity) * self.tasks]
        others = np.arange(returns.shape[1]) % self.tasks != np.arange(self.tasks)[:, None]
        worst = returns.min(axis=1, keepdims=True, where=others, initial=0.0)
        return others * (returns - worst + _BASE_WEIGHT)

    def _own_episodes(self, tasks: Ints, count: int, rng: np.random.Generator, recent: int | None = None) -> Ints:
        ages = rng.integers(min(self._rounds, self.capacity, recent or self.capacity), size=(len(tasks), count))
        return (self._rounds - 1 - ages) % self.capacity * self.tasks + tasks[:, None]

    def _segments(self, episodes: Ints, tasks: Ints, steps: int, rng: np.random.Generator) -> Segments:
        learners, episodes = np.repeat(tasks, episodes.shape[1]), episodes.ravel()
        whole = self._lengths[episodes]
        layout = Layout(np.minimum(whole, steps))
        starts = episodes * self.horizon + rng.integers(whole - layout.lengths + 1)
        rows = layout.spread(starts) + layout.step
        return Segments(layout, rows, layout.spread(episodes % self.tasks), layout.spread(learners))

    def _check_size(self, numbers_per_step: int) -> None:
        size = self.capacity * self.tasks * (self.horizon * numbers_per_step + self.tasks)
        advice = "Lower `training.kept_episodes`, `tasks.train` or `tasks.horizon`."
        limits.check_size("Numbers in the replay buffer", size, limits.MAX_REPLAY_ENTRIES, advice)
