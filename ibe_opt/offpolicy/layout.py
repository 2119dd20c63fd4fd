"""Episodes of any lengths, laid end to end in flat arrays of N steps."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg.blas import dtbsv

from ibe_opt.arrays import Floats, Ints, ranges


@dataclass(frozen=True, eq=False)
class Layout:
    """`lengths` (E,) are the episodes' numbers of steps, each at least 1."""

    lengths: Ints

    def __len__(self) -> int:
        return len(self.lengths)

    @cached_property
    def last(self) -> Ints:
        """(E,): the row of each episode's last step."""
        return np.cumsum(self.lengths) - 1

    @cached_property
    def first(self) -> Ints:
        return self.last - self.lengths + 1

    @cached_property
    def step(self) -> Ints:
        """(N,): each row's step within its episode, from 0."""
        return np.arange(self.lengths.sum()) - self.spread(self.first)

    def spread(self, by_episode: np.ndarray) -> np.ndarray:
        return np.repeat(by_episode, self.lengths)

    def totals(self, by_step: Floats) -> Floats:
        return np.add.reduceat(by_step, self.first)

    def means_by_step(self, by_step: Floats) -> Floats:
        """The mean over all episodes at each step. One that has ended keeps its last number."""
        ended = np.cumsum(np.bincount(self.lengths, by_step[self.last]))[:-1]
        return (np.bincount(self.step, by_step) + ended) / len(self)

    def rows(self, episodes: Ints, lengths: Ints) -> Ints:
        """The rows of the first `lengths` steps of `episodes`."""
        return ranges(self.first[episodes], self.first[episodes] + lengths)[1]

    def by_step(self) -> Iterator[tuple[int, Ints]]:
        """Each step and its rows in all the episodes that reach it, from the last step to the first."""
        order = np.argsort(-self.lengths, kind="stable")
        first, longest = self.first[order], int(self.lengths.max())
        reaching = np.searchsorted(-self.lengths[order], -np.arange(longest))
        for step in reversed(range(longest)):
            yield step, first[: reaching[step]] + step

    def following(self, by_step: Floats, ending: Floats | float) -> Floats:
        """Each step's successor in `by_step`; `ending` after an episode's last."""
        shifted = np.roll(by_step, -1)
        shifted[self.last] = ending
        return shifted

    def backwards(self, offset: Floats, gain: Floats) -> Floats:
        """x with x[t] = offset[t] + gain[t]·x[t + 1] within each episode, and x = offset at its end."""
        return dtbsv(1, self._band(gain), offset, lower=1, trans=1, diag=1)

    def forwards(self, start: Floats, gain: Floats) -> Floats:
        """x with x[t + 1] = gain[t]·x[t] within each episode, and x = `start` (E,) at its beginning."""
        offset = np.zeros(len(gain))
        offset[self.first] = start
        return dtbsv(1, self._band(gain), offset, lower=1, diag=1, overwrite_x=1)

    def _band(self, gain: Floats) -> Floats:
        """Either recurrence is one bidiagonal system, which BLAS solves in a pass however long the episodes are."""
        band = np.empty((2, len(gain)), order="F")
        np.negative(gain, out=band[1])
        band[1, self.last] = 0.0
        return band
