"""A ball in total variation: ½·Σ|q − p| ≤ radius."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import compress
from typing import TYPE_CHECKING

import numpy as np

from ibe_opt import entries
from ibe_opt.arrays import Bools, Floats
from ibe_opt.mdp import MDP
from ibe_opt.models import parameters
from ibe_opt.models.ball import Ball
from ibe_opt.models.knowledge import Enclosure
from ibe_opt.models.row import Row

if TYPE_CHECKING:
    import pyomo.environ as pyo


@dataclass(frozen=True, eq=False)
class TotalVariation(Ball):
    """At most `radius` of the probability moves.

    `radius` is a number or an (S, A) array.
    """

    is_positional = limits_transport = holds_center = True

    def build(self, block: pyo.Block, q: pyo.Var, row: Row) -> None:
        import pyomo.environ as pyo

        radius = row.at(self.radius)
        if radius >= (row.mdp.n_actions if self.is_by_state else 1):
            return
        # Both rows total 1, so the mass gained is half the L1 distance.
        block.gain = pyo.Var(list(compress(q, row.receives)), bounds=(0, None))
        center = dict(zip(q, row.probabilities.tolist(), strict=True))
        block.moved = pyo.Constraint(
            q.index_set(), rule=lambda _, j: (q[j] - block.gain[j] if j in block.gain else q[j]) <= center[j]
        )
        block.budget = pyo.Constraint(expr=sum(block.gain.values()) <= self._allowance(block, row, radius))

    def distance(self, center: MDP, other: Floats) -> Floats:
        return entries.reduce_rows(center.kernel, np.abs(other - center.kernel.data)) / 2

    def enclosure(self, center: MDP) -> Enclosure:
        return Enclosure(radius=self.radius, is_exact=not self.is_by_state)

    def forbids(self, center: MDP, candidates: Bools) -> Bools:
        return candidates & entries.spread(center.kernel, parameters.by_pair(self.radius, center) == 0)
