"""How much of a model a log has seen."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ibe_opt.arrays import Floats
from ibe_opt.case.model import Case
from ibe_opt.report.formatting import counted, number, percent

# A band holds the counts above one edge, up to the next.
_EDGES = (0, 4, 9, 49, 149)
BANDS = ("none", *(f"{low + 1} to {high}" for low, high in pairwise(_EDGES)), f"{_EDGES[-1] + 1} or more")


def samples_by_pair(case: Case) -> Floats:
    """(S·A,): the logged transitions from each pair."""
    return np.zeros(case.source.active.shape) if case.counts is None else np.asarray(case.counts.sum(axis=1), float)


@dataclass(frozen=True)
class Coverage:
    """`bands` counts the pairs in each of `BANDS`; `median` is the samples of a pair that has any."""

    transitions: float
    pairs: int
    seen: int
    median: float
    bands: tuple[int, ...]

    @classmethod
    def of(cls, samples: Floats) -> "Coverage":
        """From the samples of the pairs in question."""
        seen = samples[samples > 0]
        bands = np.bincount(np.searchsorted(_EDGES, samples), minlength=len(BANDS)).tolist()
        return cls(
            float(seen.sum()), len(samples), len(seen), float(np.median(seen)) if len(seen) else 0.0, tuple(bands)
        )

    @property
    def share(self) -> float:
        return self.seen / max(self.pairs, 1)

    def __str__(self) -> str:
        if not self.seen:
            return "no transitions"
        reach = f"{self.seen:,} of {counted(self.pairs, 'state-action pair')} ({percent(self.share)})"
        return f"{counted(self.transitions, 'transition')} from {reach}, a median of {number(self.median)} each"
