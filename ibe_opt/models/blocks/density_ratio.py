"""A cap on the density ratio: q ≤ bound·p."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from ibe_opt import entries
from ibe_opt.arrays import Floats
from ibe_opt.mdp import MDP
from ibe_opt.models import parameters
from ibe_opt.models.knowledge import Enclosure
from ibe_opt.models.parameters import PerTransition, caps
from ibe_opt.models.row import Row
from ibe_opt.models.side_information import SideInformation

if TYPE_CHECKING:
    import pyomo.environ as pyo


@dataclass(frozen=True, eq=False)
class DensityRatio(SideInformation):
    """No probability grows by more than the factor `bound`.

    `bound` is a number, an (S, A) array, or an array of the kernel's shape.
    """

    bound: PerTransition
    is_positional = True

    def __post_init__(self) -> None:
        self._store(bound=parameters.checked_bound("bound", self.bound, by_transition=True))

    def bind(self, mdp: MDP, optimal_values: Callable[[], Floats]) -> Self:
        return self._with(bound=parameters.bound_on(mdp, "bound", self.bound, by_transition=True))

    def build(self, block: pyo.Block, q: pyo.Var, row: Row) -> None:
        import pyomo.environ as pyo

        cap = caps(row.along(self.bound), row.probabilities)
        limit = dict(zip(q, np.where(cap < 1, cap, np.inf).tolist(), strict=True))
        block.cap = pyo.Constraint(q.index_set(), rule=lambda _, j: q[j] <= limit[j])

    def distance(self, center: MDP, other: Floats) -> Floats:
        return entries.reduce_rows(center.kernel, ratios(center, other), np.maximum, empty=1.0)

    def enclosure(self, center: MDP) -> Enclosure:
        return Enclosure(ratio=self.bound, is_exact=True)


def ratios(center: MDP, other: Floats) -> Floats:
    """other/center for each entry; 0/0 is 1."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(other == center.kernel.data, 1.0, other / center.kernel.data)
