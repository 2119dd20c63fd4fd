"""A model that is the frequencies of its own counts, and how far sampling alone may have moved it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ibe_opt import entries
from ibe_opt.arrays import Floats
from ibe_opt.mdp import MDP


@dataclass(frozen=True, eq=False)
class Frequencies:
    """`samples` (S·A,) are the transitions behind each row of `mdp`."""

    mdp: MDP
    samples: Floats

    def draws(self, n: int, rng: np.random.Generator) -> Iterator[MDP]:
        """Each row is Dirichlet in its counts, so a move that was never seen stays impossible."""
        kernel = self.mdp.kernel
        # A terminal state's loop has no samples.
        counts = kernel.data * entries.spread(kernel, np.fmax(self.samples, 1.0))
        for _ in range(n):
            weights = rng.standard_gamma(counts) + 1e-12 * counts
            weights /= entries.spread(kernel, entries.reduce_rows(kernel, weights))
            yield self.mdp.with_kernel(entries.with_data(kernel, weights))
