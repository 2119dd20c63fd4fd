"""A ball in relative entropy: Σ q·log(q/p) ≤ radius."""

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
class KullbackLeibler(Ball):
    """The relative entropy Σ q·log(q/p), in nats, is at most `radius`.

    `radius` is a number or an (S, A) array. Where the center is 0 so is q, unless the radius is infinite.
    """

    is_positional = holds_center = True

    def build(self, block: pyo.Block, q: pyo.Var, row: Row) -> None:
        import pyomo.environ as pyo

        def divergence(center: Floats) -> Any:
            # Where p = q = 0 the term is 1·log(1/1), which is smooth there.
            shifts = np.where(center > 0, 0.0, 1.0)
            terms = zip(q.values(), shifts.tolist(), np.log(center + shifts).tolist(), strict=True)
            return sum((x + shift) * pyo.log(x + shift) - log_p * x for x, shift, log_p in terms)

        self._bound_divergence(block, q, row, divergence)

    def distance(self, center: MDP, other: Floats) -> Floats:
        from scipy.special import kl_div

        return entries.reduce_rows(center.kernel, np.maximum(kl_div(other, center.kernel.data), 0.0))

    def enclosure(self, center: MDP) -> Enclosure:
        return Enclosure(keeps_zeros=np.isfinite(self.radius), radius=most_moved(self.radius))

    def scores(self, center: MDP) -> list[MassLimit]:
        """Merging states never raises the divergence, so a set and its complement obey the radius too."""
        from scipy.special import rel_entr

        def most(mass: Floats, pairs: Ints) -> Floats:
            radius, mass = parameters.by_pair(self.radius, center)[pairs], np.minimum(mass, 1.0)
            low, high = mass, np.minimum(mass + most_moved(radius), 1.0)
            for _ in range(30):
                middle = (low + high) / 2
                is_within = rel_entr(middle, mass) + rel_entr(1 - middle, 1 - mass) <= radius
                low, high = np.where(is_within, middle, low), np.where(is_within, high, middle)
            return high

        return [MassLimit(most)]


def most_moved(divergence: Any) -> Any:
    """In total variation: Pinsker's √(KL/2), or Bretagnolle and Huber's √(1 − exp(−KL)) where that is less."""
    return np.sqrt(np.minimum(divergence / 2, -np.expm1(-divergence)))
