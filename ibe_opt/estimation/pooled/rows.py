"""The part of the log that falls on successors which the source knows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array

from ibe_opt.arrays import Floats, Ints, ranges
from ibe_opt.estimation.pooled.mixture import SAMPLE_ROWS, representatives
from ibe_opt.parallel import worker_count
from ibe_opt.solvers.fast.pooled import means
from ibe_opt.solvers.fast.threads import in_threads

_ENTRIES_PER_THREAD, _FEWEST_ROWS = 100_000, 200


@dataclass(frozen=True, eq=False)
class KnownRows:
    """Rows of `base`, the source, with their `counts`, which are 0 wherever `base` is.

    Attributes
    ----------
    all_counts : one for each entry
        With those on other successors.
    levels : one for each entry
        See `means.LEVELS`.
    samples, groups : (S·A,)
    informative
        The rows that have samples and more than one successor.
    """

    base: csr_array
    counts: Floats
    all_counts: Floats
    levels: Ints
    samples: Floats
    groups: Ints
    n_groups: int
    informative: Ints
    threads: int

    @classmethod
    def of(cls, base: csr_array, all_counts: Floats, groups: Ints, jobs: int | None) -> Self:
        pairs, states = base.shape
        counts = all_counts if base.data.all() else all_counts * (base.data > 0)
        threads = min(worker_count(jobs), 1 + base.nnz // _ENTRIES_PER_THREAD)
        levels, samples, choices = np.zeros(base.nnz, np.int16), np.empty(pairs), np.empty(pairs, np.int32)
        arguments = (base.indptr, base.indices, base.data, counts, pairs // states, levels, samples, choices)
        in_threads(lambda start, stop: means.describe(*arguments, start, stop), pairs, threads)
        informative = np.flatnonzero((samples > 0) & (choices > 1))
        return cls(base, counts, all_counts, levels, samples, groups, int(groups.max()) + 1, informative, threads)

    def run(self, kernel: Callable[..., None], *arguments: object) -> None:
        """Call `kernel(indptr, *arguments, start, stop)` over all rows."""
        indptr = self.base.indptr
        in_threads(lambda start, stop: kernel(indptr, *arguments, start, stop), len(self.samples), self.threads)

    def like(self, base: csr_array, counts: Floats) -> Self:
        """Other entries for the same pairs."""
        return self.of(base, counts, self.groups, self.threads)

    def sample(self, mean: Floats, directions: Any = None, of_state: Any = None, size: float = np.inf) -> Ints:
        """Informative rows that stand for all of them, with about `size` entries at most.

        They are told apart by their counts, their `mean`, and the `directions` and `of_state` of the terms.
        """
        rows, indptr = self.informative, self.base.indptr
        width = (indptr[rows + 1] - indptr[rows]).mean() if len(rows) else 1
        wanted = int(np.clip(size / width, _FEWEST_ROWS, SAMPLE_ROWS))
        if len(rows) <= wanted:
            return rows
        directions = np.empty((len(mean), 0), np.int8) if directions is None else directions
        prints = means.fingerprints(indptr, mean, self.counts, directions, rows)
        if of_state is not None:
            marks = np.abs(sum(column * np.sqrt(k + 2.0) for k, column in enumerate(of_state.T[:8])))
            prints += marks[rows // (len(self.samples) // len(of_state))]
        return rows[representatives(prints, self.groups[rows], wanted)]

    def entries_of(self, rows: Ints) -> tuple[Ints, Ints]:
        """The positions of the entries of `rows`, and for each its place in `rows`."""
        places, positions = ranges(self.base.indptr[rows], self.base.indptr[rows + 1])
        return positions, places
