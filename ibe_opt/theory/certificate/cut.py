"""The log's confidence limits as linear constraints, which cut the blocks' sets in a certificate."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from scipy.sparse import csr_array

from ibe_opt.arrays import Floats, Ints
from ibe_opt.solvers.compiler.batch import CONSTRAINT, SIMPLEX, Batch, Numbers
from ibe_opt.theory.certificate.confidence_sets import Limits
from ibe_opt.theory.sample import Sample


class Conflict(Exception):
    """No row of `pair` satisfies both the side information and the confidence limits."""

    def __init__(self, pair: int | np.integer) -> None:
        super().__init__(pair)
        self.pair = int(pair)


class CutSets(Protocol):
    """Some blocks' sets within a `Cut`, for each row of its sample."""

    # The most by which the last `lower_bounds` may lie below the least means.
    gap: float

    def lower_bounds(self, rows: Ints, worth: Floats) -> Floats:
        """Proven lower bounds on the least mean of reward + `worth`; −∞ where the blocks give none."""

    def masses(self) -> csr_array:
        """(rows, S): where the last `lower_bounds` put the mass."""


@dataclass(frozen=True, eq=False)
class Cut:
    """The sample's rows, within `limits` and within total variation `radius` of the center."""

    sample: Sample
    limits: Limits
    radius: Floats

    def batch(self, rows: Ints, places: Ints) -> Batch:
        """A lane for each of `rows`, over probabilities that are the sample's entries `places`, or −1 in the rest."""
        limits, (lanes, size), stored = self.limits, places.shape, places >= 0
        caps = np.column_stack([limits.group_caps[rows], limits.rest[rows]])
        groups = np.where(stored, limits.group[places], caps.shape[1])
        constraints = [
            (groups <= level if level < caps.shape[1] - 1 else ~stored, cap) for level, cap in enumerate(caps.T)
        ]
        members = [(marks, cap) for marks, cap in constraints if (marks.any(axis=1) & (cap < 1)).any()]
        used = [np.flatnonzero(marks.any(axis=0)) for marks, _ in members]
        # Each part is the rows, columns and coefficients of some constraints, and their upper bounds.
        parts: list[tuple[Any, ...]] = [(np.zeros(size, int), np.arange(size), np.ones(size), np.ones(1))]
        parts += [
            (np.zeros(len(own), int), own, marks[:, own], cap[:, None])
            for (marks, cap), own in zip(members, used, strict=True)
        ]
        # Both rows total 1, so the total variation is the mass gained. All that the rest holds is gained.
        gaining = np.flatnonzero(stored.any(axis=0) & (self.radius[rows] < 1).any())
        if count := len(gaining):
            gains, others = size + np.arange(count), np.setdiff1d(np.arange(size), gaining)
            center = np.where(stored, self.sample.kernel.data[places], 0.0)[:, gaining]
            pattern = np.arange(count).repeat(2), np.column_stack([gaining, gains]).ravel()
            parts.append((*pattern, np.tile([1.0, -1.0], count), center))
            parts.append((np.zeros(size, int), np.append(others, gains), np.ones(size), self.radius[rows, None]))

        def numbers(*columns: Any) -> Numbers:
            return Numbers.of(np.hstack([np.broadcast_to(part, (lanes, part.shape[-1])) for part in columns]) + 0.0)

        firsts = np.cumsum([0, *(part[3].shape[-1] for part in parts)])
        lower = np.where(stored, limits.lower[places], 0.0)
        upper = np.where(stored, np.maximum(limits.upper[places], lower), 1.0)
        return Batch(
            size=size,
            rows=np.concatenate([part[0] + first for part, first in zip(parts, firsts, strict=False)]),
            columns=np.concatenate([part[1] for part in parts]),
            coefficients=numbers(*(part[2] for part in parts)),
            row_lower=numbers(np.ones(1), np.full(firsts[-1] - 1, -np.inf)),
            row_upper=numbers(*(part[3] for part in parts)),
            lower=numbers(lower, np.zeros(count)),
            upper=numbers(upper, np.ones(count)),
            start=numbers(np.full(size + count, 1 / size)),
            terms=(),
            owners=np.full(firsts[-1], SIMPLEX),
            roles=np.full(firsts[-1], CONSTRAINT),
        )
