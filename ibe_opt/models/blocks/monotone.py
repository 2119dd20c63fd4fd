"""Rows that rise with the state, in the order of first-order stochastic dominance."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ibe_opt.arrays import Floats, Ints
from ibe_opt.mdp import MDP
from ibe_opt.models.parameters import Order, ranks_on
from ibe_opt.models.row import Row
from ibe_opt.models.side_information import SideInformation

if TYPE_CHECKING:
    import pyomo.environ as pyo

# Longer rows get variables for their running totals, which keep the constraints sparse.
_MOST_SUMMED = 24


@dataclass(frozen=True, eq=False)
class Monotone(SideInformation):
    """Under one action, a state that is later in `order` has a row that stochastically dominates an earlier one's.

    Each pair is compared with the nearest earlier one that the block applies to. Mass on states that `order` leaves
    out may rank anywhere, so the set holds whatever their true place is.
    """

    order: Order
    _ranks: Ints = field(init=False, repr=False)
    # (2, S·A): the pair before and the pair after each; -1 for none.
    _neighbours: Ints = field(init=False, repr=False)

    def bind(self, mdp: MDP, optimal_values: Callable[[], Floats]) -> Self:
        ranks = ranks_on(mdp, "order", self.order)
        where = self.applies(mdp).reshape(mdp.available.shape) & (ranks >= 0)[:, None]
        neighbours, ranked = np.full((2, where.size), -1), np.argsort(ranks)
        for action in range(mdp.n_actions):
            chain = ranked[where[ranked, action]] * mdp.n_actions + action
            neighbours[0, chain[1:]], neighbours[1, chain[:-1]] = chain[:-1], chain[1:]
        return self._with(where=where, _ranks=ranks, _neighbours=neighbours)

    def groups(self, mdp: MDP) -> Ints:
        return np.tile(np.arange(mdp.n_actions), mdp.n_states)

    def build(self, block: pyo.Block, q: pyo.Var, row: Row) -> None:
        import pyomo.environ as pyo

        # Whichever of two neighbours is built second states their constraints.
        built = row.shared("rows", dict)
        built[row.pair] = own = _RankedRow(block, q, row.take(self._ranks))
        before, after = (built.get(pair) for pair in self._neighbours[:, row.pair].tolist())
        for name, earlier, later in (("dominates", before, own), ("is_dominated", own, after)):
            if earlier is not None and later is not None:
                stated = dict(_dominance(earlier, later))
                block.add_component(name, pyo.Constraint(list(stated), rule=stated))


class _RankedRow:
    """A row's successors that have a rank, in order."""

    def __init__(self, block: pyo.Block, q: pyo.Var, ranks: Ints) -> None:
        import pyomo.environ as pyo

        order = np.argsort(ranks)[np.count_nonzero(ranks < 0) :]
        self.ranks, self.states, self.size = ranks[order], np.array(list(q))[order].tolist(), len(ranks)
        self.q, self.heads = [q[j] for j in self.states], None
        if len(order) > _MOST_SUMMED:
            block.head = pyo.Var(self.states)
            self.heads = heads = [0.0, *block.head.values()]
            totals = {j: heads[n + 1] == heads[n] + self.q[n] for n, j in enumerate(self.states)}
            block.running = pyo.Constraint(self.states, rule=totals)

    def mass(self, start: int, stop: int) -> Any:
        return sum(self.q[start:stop]) if self.heads is None else self.heads[stop] - self.heads[start]


def _dominance(earlier: _RankedRow, later: _RankedRow) -> Iterator[tuple[int, Any]]:
    """By state: the earlier row's mass from there on, and the later row's before it, total at most 1."""
    counts = np.searchsorted(later.ranks, earlier.ranks)
    # Among states with the same mass before them, the first binds.
    for start in np.flatnonzero(np.diff(counts, prepend=0)).tolist():
        state, stop = earlier.states[start], int(counts[start])
        # Where one part is a whole row, the other is 0, which solvers find far more easily when it is said.
        if stop == later.size:
            yield state, sum(earlier.q[start:]) <= 0
        elif len(earlier.q) - start == earlier.size:
            yield state, sum(later.q[:stop]) <= 0
        else:
            yield state, earlier.mass(start, len(earlier.q)) + later.mass(0, stop) <= 1
