"""A process that never goes back."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Self

import numpy as np

from ibe_opt import entries
from ibe_opt.arrays import Floats, Ints
from ibe_opt.mdp import MDP
from ibe_opt.models.knowledge import Enclosure
from ibe_opt.models.parameters import Listed, Order, ranks_on
from ibe_opt.models.row import Row
from ibe_opt.models.side_information import SideInformation

if TYPE_CHECKING:
    import pyomo.environ as pyo


@dataclass(frozen=True, eq=False)
class OneWay(SideInformation):
    """No move leads to a state that is earlier in `order`.

    Moves from and to states that `order` leaves out are free.
    """

    order: Order
    _ranks: Ints = field(init=False, repr=False)
    is_positional = True

    def bind(self, mdp: MDP, optimal_values: Callable[[], Floats]) -> Self:
        return self._with(_ranks=ranks_on(mdp, "order", self.order))

    def build(self, block: pyo.Block, q: pyo.Var, row: Row) -> None:
        import pyomo.environ as pyo

        own = row.at(np.broadcast_to(self._ranks[:, None], row.mdp.available.shape))
        ranks = row.of_successors(self._arrival_ranks)
        cap = dict(zip(q, np.where(ranks < own, 0.0, np.inf).tolist(), strict=True))
        block.no_return = pyo.Constraint(q.index_set(), rule=lambda _, j: q[j] <= cap[j])

    def enclosure(self, center: MDP) -> Enclosure:
        kernel = center.kernel
        own = entries.spread(kernel, np.repeat(self._ranks, center.n_actions))
        caps = (self._arrival_ranks(kernel.indices) >= own).astype(np.float64)
        return Enclosure(upper=Listed(entries.with_data(kernel, caps), elsewhere=1.0), is_exact=True)

    def _arrival_ranks(self, states: Ints) -> Floats:
        """A state that is left out is behind no other."""
        ranks = self._ranks[states]
        return np.where(ranks < 0, float(len(self._ranks)), ranks)
