"""A ball in Pearson's χ²: Σ (q − p)²/p ≤ radius."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ibe_opt import entries
from ibe_opt.arrays import Floats, Ints
from ibe_opt.mdp import MDP
from ibe_opt.models import parameters
from ibe_opt.models.ball import Ball
from ibe_opt.models.knowledge import Enclosure, MassLimit
from ibe_opt.models.row import Row

if TYPE_CHECKING:
    import pyomo.environ as pyo


@dataclass(frozen=True, eq=False)
class ChiSquare(Ball):
    """Pearson's divergence Σ (q − p)²/p is at most `radius`.

    `radius` is a number or an (S, A) array. Where the center is 0 so is q, unless the radius is infinite.
    """

    is_positional = holds_center = True

    def build(self, block: pyo.Block, q: pyo.Var, row: Row) -> None:
        def divergence(center: Floats) -> Any:
            terms = zip(q.values(), center.tolist(), np.where(center > 0, center, 1.0).tolist(), strict=True)
            return sum((x - p) ** 2 / weight for x, p, weight in terms)

        self._bound_divergence(block, q, row, divergence)

    def distance(self, center: MDP, other: Floats) -> Floats:
        gaps = other - center.kernel.data
        with np.errstate(divide="ignore", invalid="ignore"):
            return entries.reduce_rows(center.kernel, np.where(gaps == 0, 0.0, gaps**2 / center.kernel.data))

    def enclosure(self, center: MDP) -> Enclosure:
        return Enclosure(keeps_zeros=np.isfinite(self.radius), radius=np.sqrt(self.radius) / 2)

    def scores(self, center: MDP) -> list[MassLimit]:
        """By Cauchy and Schwarz, a set of mass m gains at most √(radius·m·(1 − m))."""

        def most(mass: Floats, pairs: Ints) -> Floats:
            with np.errstate(invalid="ignore"):
                gain = np.sqrt(parameters.by_pair(self.radius, center)[pairs] * mass * np.abs(1 - mass))
            return np.fmin(mass + gain, 1.0)

        return [MassLimit(most)]
