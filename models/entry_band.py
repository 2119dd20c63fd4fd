"""A block that describes itself, so that it takes `radius: oracle`, and is tested and certified without a program."""

from dataclasses import dataclass, replace

import numpy as np
import pyomo.environ as pyo

import ibe_opt as ibe
from ibe_opt.models.parameters import bound_on


@dataclass(frozen=True, eq=False)
class EntryBand(ibe.SideInformation):
    """No probability differs from the center's by more than `radius`."""

    radius: ibe.PerPair
    is_positional = holds_center = True

    def bind(self, mdp: ibe.MDP, optimal_values: object) -> "EntryBand":
        # `enclosure` reads the radii by position, and a frame's order need not be the model's.
        return replace(self, radius=bound_on(mdp, "radius", self.radius))

    def build(self, block: pyo.Block, q: pyo.Var, row: ibe.Row) -> None:
        center, radius = dict(zip(q, row.probabilities, strict=True)), row.at(self.radius)
        block.band = pyo.Constraint(list(q), rule=lambda _, j: (center[j] - radius, q[j], center[j] + radius))

    def distance(self, center: ibe.MDP, other: np.ndarray) -> np.ndarray:
        gaps = center.kernel.copy()
        gaps.data = np.abs(other - gaps.data)
        return gaps.max(axis=1).toarray().ravel()

    def enclosure(self, center: ibe.MDP) -> ibe.Enclosure:
        radii = np.broadcast_to(self.radius, center.available.shape).ravel()
        lower, upper = center.kernel.copy(), center.kernel.copy()
        by_entry = np.repeat(radii, np.diff(center.kernel.indptr))
        lower.data, upper.data = np.maximum(lower.data - by_entry, 0), upper.data + by_entry
        # A state that a row does not store may gain a whole radius.
        return ibe.Enclosure(ibe.Listed(lower), ibe.Listed(upper, elsewhere=radii.max()), is_exact=True)
