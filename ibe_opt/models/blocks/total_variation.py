"""A ball in total variation: ½·Σ|q − p| ≤ radius."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from itertools import compress
from typing import TYPE_CHECKING, Self

import numpy as np

from ibe_opt import entries
from ibe_opt.arrays import Bools, Floats
from ibe_opt.mdp import MDP
from ibe_opt.models import parameters
from ibe_opt.models.knowledge import Enclosure
from ibe_opt.models.parameters import PerPair
from ibe_opt.models.row import Row
from ibe_opt.models.side_information import SideInformation

if TYPE_CHECKING:
    import pyomo.environ as pyo


@dataclass(frozen=True, eq=False)
class TotalVariation(SideInformation):
    """At most `radius` of the probability moves.

    `radius` is a number or an (S, A) array.
    """

    radius: PerPair
    is_positional = limits_transport = holds_center = True

    def __post_init__(self) -> None:
        self._store(radius=parameters.checked_bound("radius", self.radius))

    def bind(self, mdp: MDP, optimal_values: Callable[[], Floats]) -> Self:
        return self._with(radius=parameters.bound_on(mdp, "radius", self.radius))

    def build(self, block: pyo.Block, q: pyo.Var, row: Row) -> None:
        import pyomo.environ as pyo

        radius = row.at(self.radius)
        if radius >= 1:
            return
        # Both rows total 1, so the mass gained is half the L1 distance.
        block.gain = pyo.Var(list(compress(q, row.receives)), bounds=(0, None))
        center = dict(zip(q, row.probabilities.tolist(), strict=True))
        block.moved = pyo.Constraint(
            q.index_set(), rule=lambda _, j: (q[j] - block.gain[j] if j in block.gain else q[j]) <= center[j]
        )
        block.budget = pyo.Constraint(expr=sum(block.gain.values()) <= radius)

    def distance(self, center: MDP, other: Floats) -> Floats:
        return entries.reduce_rows(center.kernel, np.abs(other - center.kernel.data)) / 2

    def enclosure(self, center: MDP) -> Enclosure:
        return Enclosure(radius=self.radius, is_exact=True)

    def forbids(self, center: MDP, candidates: Bools) -> Bools:
        return candidates & entries.spread(center.kernel, parameters.by_pair(self.radius, center) == 0)
