"""Logs drawn from a known model.

>>> truth = MDP.from_arrays([[[0.5, 0.5]], [[0.0, 1.0]]], discount=0.9)
>>> simulate_counts(truth, np.random.default_rng(0), per_pair=10).sum(axis=1)
array([10., 10.])
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ibe_opt import entries, limits
from ibe_opt.arrays import Ints
from ibe_opt.errors import InputError, check_whole
from ibe_opt.mdp import MDP, check_mdp
from ibe_opt.parts.logged import Counts, LoggedRewards, carrying
from ibe_opt.policy import as_probabilities

MAX_STEPS = 1000


class Step(NamedTuple):
    """One step of every episode that is still running."""

    episodes: Ints
    states: Ints
    actions: Ints
    next_states: Ints


def simulate_counts(
    truth: MDP,
    rng: np.random.Generator,
    *,
    per_pair: int | None = None,
    total: int | None = None,
    episodes: int | None = None,
    policy: Any = None,
    max_steps: int | None = None,
    rewards: bool = True,
) -> Counts:
    """(S·A, S): counts of transitions, drawn in one of three ways.

    Parameters
    ----------
    per_pair
        This many from every active pair.
    total
        This many in all, each from an active pair chosen uniformly.
    episodes, policy, max_steps
        Whole episodes, as in `simulate_steps`.
    rewards
        Whether the log carries the truth's reward for each transition that it shows. The counts keep them through
        `copy()`, but not through arithmetic or `toarray()`.
    """
    check_mdp("truth", truth)
    counts = _drawn(truth, rng, per_pair, total, episodes, policy, max_steps)
    if not rewards or truth.rewards.are_absent:
        return carrying(counts, None)
    # The counts can be changed in place, so the rewards get entries of their own.
    means = entries.with_data(counts.copy(), truth.rewards.on(counts))
    return carrying(counts, LoggedRewards.exact(means, truth.minimises))


def _drawn(
    truth: MDP,
    rng: np.random.Generator,
    per_pair: int | None,
    total: int | None,
    episodes: int | None,
    policy: Any,
    max_steps: int | None,
) -> csr_array:
    sizes = {"per_pair": per_pair, "total": total, "episodes": episodes}
    given = {name: size for name, size in sizes.items() if size is not None}
    if len(given) != 1:
        raise InputError("Give exactly one of `per_pair`, `total` and `episodes` to simulate.")
    if episodes is not None:
        return count_steps(truth, simulate_steps(truth, rng, episodes, policy=policy, max_steps=max_steps))
    if policy is not None or max_steps is not None:
        raise InputError("`policy` and `max_steps` apply to `episodes` only. Remove them, or simulate episodes.")
    name, size = given.popitem()
    check_whole(name, size)
    limits.check_size(f"`{name}`", size, limits.MAX_SAMPLES, "Simulate fewer transitions.")
    samples = truth.active.astype(np.int64)
    if active := np.count_nonzero(samples):
        samples[truth.active] = size if total is None else rng.multinomial(size, np.full(active, 1 / active))
    return _draw_rows(truth.kernel, samples, rng)


def simulate_steps(
    truth: MDP, rng: np.random.Generator, episodes: int, *, policy: Any = None, max_steps: int | None = None
) -> Iterator[Step]:
    """Run episodes side by side from `initial`, until a terminal state, the horizon or `max_steps`.

    Parameters
    ----------
    policy : action indices (S,) or (H, S), or probabilities (S, A) or (H, S, A)
        Uniform over each state's actions by default.
    max_steps
        The horizon by default, or 1,000 without one.
    """
    check_whole("episodes", episodes)
    limits.check_size("`episodes`", episodes, limits.MAX_EPISODES, "Simulate fewer, or use `total`.")
    if max_steps is None:
        max_steps = truth.horizon or MAX_STEPS
    check_whole("max_steps", max_steps, 1)
    choosers = [Sampler(csr_array(rule)) for rule in decision_rules(truth, policy)]
    mover = Sampler(truth.kernel)
    running = np.arange(episodes)
    states: Ints = rng.choice(truth.n_states, episodes, p=truth.initial)
    for step in range(min(max_steps, truth.horizon or max_steps)):
        alive = ~truth.terminal[states]
        running, states = running[alive], states[alive]
        if not len(running):
            return
        actions = choosers[step % len(choosers)].draw(states, rng)
        next_states = mover.draw(states * truth.n_actions + actions, rng)
        yield Step(running, states, actions, next_states)
        states = next_states


def count_steps(mdp: MDP, steps: Iterator[Step]) -> csr_array:
    """(S·A, S): how often each transition occurs."""
    counts = np.zeros(mdp.kernel.nnz)
    numbered = entries.with_data(mdp.kernel, np.arange(mdp.kernel.nnz))
    for step in steps:
        np.add.at(counts, numbered[step.states * mdp.n_actions + step.actions, step.next_states], 1.0)
    return _without_zeros(entries.with_data(mdp.kernel, counts))


def decision_rules(mdp: MDP, policy: Any) -> np.ndarray:
    """(1 or H, S, A): the weight of each action."""
    if policy is None:
        return mdp.available[None].astype(np.float64)
    return as_probabilities(mdp, policy).reshape(-1, *mdp.available.shape)


class Sampler:
    """Draws a column from each of the given rows of a matrix, by inverting one running total."""

    def __init__(self, weights: csr_array) -> None:
        self._matrix = _without_zeros(weights)
        self._totals = np.concatenate([[0.0], np.cumsum(self._matrix.data)])

    def draw(self, rows: Ints, rng: np.random.Generator) -> Ints:
        start, stop = self._matrix.indptr[rows], self._matrix.indptr[rows + 1]
        low, high = self._totals[start], self._totals[stop]
        found = np.searchsorted(self._totals, low + (high - low) * rng.random(len(rows)), side="right")
        return self._matrix.indices[np.minimum(found, stop) - 1]


def _draw_rows(kernel: csr_array, samples: Ints, rng: np.random.Generator) -> csr_array:
    """One draw a sample while they are few; otherwise one multinomial a row, whatever their number."""
    if samples.sum(dtype=np.float64) <= kernel.nnz:
        pairs = np.repeat(np.arange(len(samples)), samples)
        drawn = csr_array((np.ones(len(pairs)), (pairs, Sampler(kernel).draw(pairs, rng))), shape=kernel.shape)
        return entries.as_matrix("counts", drawn)
    counts = _without_zeros(kernel)
    widths = np.where(samples > 0, np.diff(counts.indptr), 0)
    # Rounding may leave a probability just above 1, which NumPy refuses.
    probabilities, counts.data = np.minimum(counts.data, 1.0), np.zeros(counts.nnz)
    for width in np.unique(widths[widths > 0]):
        pairs = np.flatnonzero(widths == width)
        places = counts.indptr[pairs, None] + np.arange(width)
        counts.data[places] = rng.multinomial(samples[pairs], probabilities[places])
    counts.eliminate_zeros()
    return counts


def _without_zeros(matrix: csr_array) -> csr_array:
    copy = matrix.copy()
    copy.eliminate_zeros()
    return copy
