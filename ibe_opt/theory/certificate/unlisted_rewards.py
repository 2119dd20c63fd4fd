"""Lower bounds on the rewards of the transitions that a row does not store."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ibe_opt import entries
from ibe_opt.arrays import Bools, Floats, Ints
from ibe_opt.solvers.fast.certificate import first_outside
from ibe_opt.theory.sample import Sample


class UnlistedRewards(NamedTuple):
    """Moving from row i to such a state j pays at least `by_row[i] + by_state[j]`.

    `assumed` marks the rows where the model leaves some of those rewards open, and `least` stands in.
    """

    by_row: Floats
    by_state: Floats
    assumed: Bools
    least: float

    def worst_outside(self, kernel: csr_array, worth: Floats) -> Ints:
        """For each row of `kernel`, the state that it does not store with the least reward + `worth`."""
        arriving = worth + self.by_state
        count = min(int(np.diff(kernel.indptr).max()) + 1, len(arriving))
        worst = np.argpartition(arriving, count - 1)[:count]
        return first_outside(kernel.indptr, kernel.indices, worst[np.argsort(arriving[worst])])


def unlisted_rewards(sample: Sample) -> UnlistedRewards:
    rewards, least = sample.assured or sample.center.rewards, sample.least_reward
    by_row, by_state = np.zeros(len(sample.pairs)), np.zeros(sample.n_states)
    if rewards.by_pair is not None and rewards.by_arrival is None:
        assumed = np.isnan(rewards.by_pair[sample.pairs])
        by_row = np.where(assumed, least, rewards.by_pair[sample.pairs])
    elif rewards.by_pair is None and rewards.by_arrival is not None and not np.isneginf(rewards.by_arrival).any():
        assumed = np.full(len(by_row), np.isnan(rewards.by_arrival).any())
        by_state = np.where(np.isfinite(rewards.by_arrival), rewards.by_arrival, least)
    else:
        assumed = np.ones(len(by_row), dtype=bool)
        by_row += least if rewards.by_arrival is None else min(least, np.nanmin(rewards.by_arrival, initial=np.inf))
    if rewards.listed is not None:
        named = rewards.listed[sample.pairs]
        beyond = sample.lacks(named) & ~np.isnan(named.data)
        complete = entries.reduce_rows(named, beyond) == sample.n_outside
        margins = np.where(beyond, np.minimum(named.data, 1e300) - by_state[named.indices], np.inf)
        by_row = np.minimum(np.where(complete, np.inf, by_row), entries.reduce_rows(named, margins, np.minimum, np.inf))
        assumed &= ~complete
    return UnlistedRewards(np.where(by_row < 1e299, by_row, least), by_state, assumed, least)
