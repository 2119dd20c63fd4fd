"""Entrywise bounds: lower ≤ q ≤ upper."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
from scipy.sparse import csr_array

from ibe_opt import entries
from ibe_opt.arrays import Floats
from ibe_opt.mdp import MDP
from ibe_opt.models import parameters
from ibe_opt.models.knowledge import Enclosure
from ibe_opt.models.parameters import PerTransition
from ibe_opt.models.row import Row
from ibe_opt.models.side_information import SideInformation

if TYPE_CHECKING:
    import pyomo.environ as pyo


@dataclass(frozen=True, eq=False)
class Interval(SideInformation):
    """Each probability lies from `lower` to `upper`.

    Each bound is a number, an (S, A) array, or an array of the kernel's shape. A transition with a positive `lower`
    of its own joins the support.
    """

    lower: PerTransition = 0.0
    upper: PerTransition = 1.0
    is_positional = True

    def __post_init__(self) -> None:
        self._store(
            lower=parameters.checked_bound("lower", self.lower, by_transition=True, clip=True),
            upper=parameters.checked_bound("upper", self.upper, by_transition=True),
        )

    def bind(self, mdp: MDP, optimal_values: Callable[[], Floats]) -> Self:
        return self._with(
            lower=parameters.bound_on(mdp, "lower", self.lower, by_transition=True),
            upper=parameters.bound_on(mdp, "upper", self.upper, by_transition=True),
        )

    def required_successors(self, mdp: MDP) -> csr_array | None:
        if parameters.is_by_pair(self.lower, mdp):
            return None
        named = self.lower.matrix if isinstance(self.lower, parameters.Listed) else self.lower
        matrix = entries.as_matrix("lower", named)
        matrix.data *= entries.spread(matrix, self.applies(mdp))
        matrix.eliminate_zeros()
        return matrix

    def build(self, block: pyo.Block, q: pyo.Var, row: Row) -> None:
        import pyomo.environ as pyo

        lower, upper = row.along(self.lower), row.along(self.upper)
        if (lower > 0).any():
            floor = dict(zip(q, np.where(lower > 0, lower, -np.inf).tolist(), strict=True))
            block.floor = pyo.Constraint(q.index_set(), rule=lambda _, j: q[j] >= floor[j])
        if (upper < 1).any():
            cap = dict(zip(q, np.where(upper < 1, upper, np.inf).tolist(), strict=True))
            block.cap = pyo.Constraint(q.index_set(), rule=lambda _, j: q[j] <= cap[j])

    def enclosure(self, center: MDP) -> Enclosure:
        return Enclosure(self.lower, self.upper, is_exact=True)
