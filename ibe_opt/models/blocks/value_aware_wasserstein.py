"""Wasserstein-1 under the distance |V(s) − V(s′)|, which puts the successors on a line."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Any, Self

import numpy as np

from ibe_opt import entries
from ibe_opt.arrays import Bools, Floats, Ints
from ibe_opt.errors import InputError
from ibe_opt.mdp import MDP
from ibe_opt.models import labelled, parameters, transport
from ibe_opt.models.knowledge import Enclosure, Transport
from ibe_opt.models.parameters import Key, PerPair
from ibe_opt.models.row import Row, row_by_row
from ibe_opt.models.side_information import SideInformation

if TYPE_CHECKING:
    import pyomo.environ as pyo


@dataclass(frozen=True, eq=False)
class ValueAwareWasserstein(SideInformation):
    """Moving the probability costs at most `radius`, by the difference in value.

    Attributes
    ----------
    radius : a number or (S, A)
    values : (S,)
        Where each successor sits. By default it sits at V(s′) + r(s, a, s′)/γ, V being the model's optimal
        values, which tells a goal from a hole although both are worth 0.
    with_rewards
        Add r(s, a, s′)/γ to the given `values` too.
    """

    radius: PerPair
    values: Annotated[Any, Key("column", "A column of `states`, for the values.")] = None
    with_rewards: Annotated[bool, Key("python_only")] = field(default=False, kw_only=True)
    is_positional = holds_center = True

    def __post_init__(self) -> None:
        self._store(radius=parameters.checked_bound("radius", self.radius))
        if self.values is not None:
            values = parameters.checked_features("values", self.values)
            self._store(values=values if labelled.is_labelled(values) else values.ravel())

    def bind(self, mdp: MDP, optimal_values: Callable[[], Floats]) -> Self:
        radius = parameters.bound_on(mdp, "radius", self.radius)
        if self.values is None:
            return self._with(radius=radius, values=optimal_values(), with_rewards=True)
        if (values := parameters.features_on(mdp, "values", self.values)).size != mdp.n_states:
            raise InputError(f"`values` has shape {values.shape}. Give one number for each state.")
        return self._with(radius=radius, values=values.ravel())

    def positions(self, mdp: MDP, part: Any = slice(None)) -> Floats:
        """Where each of the kernel's entries in `part` sits on the line."""
        values = self.values[mdp.kernel.indices[part]]
        if not self.with_rewards or mdp.rewards.depend_on_pair_alone:
            return values
        return values + mdp.sign * mdp.entry_rewards[part] / (mdp.discount or 1.0)

    def sort_keys(self, mdp: MDP, entries: Ints) -> Floats:
        return self.positions(mdp, entries)

    def build(self, block: pyo.Block, q: pyo.Var, row: Row) -> None:
        positions = row.of_entries(lambda entries: self.positions(row.mdp, entries))
        transport.add_flow(block, q, row, transport.chain(np.array(list(q)), positions), row.at(self.radius))

    def distance(self, center: MDP, other: Floats) -> Floats:
        """On a line, the cost is the area between the two distribution functions."""
        kernel, (order, gaps) = center.kernel, self._gaps(center, 0.0)
        surplus = np.cumsum((other - kernel.data)[order])
        surplus -= entries.spread(kernel, np.append(0.0, surplus)[kernel.indptr[:-1]])
        return entries.reduce_rows(kernel, np.abs(surplus) * gaps)

    def enclosure(self, center: MDP) -> Enclosure:
        def radius() -> Floats:
            least = entries.reduce_rows(center.kernel, self._gaps(center, np.inf)[1], np.minimum)
            return transport.most_moved(self.radius, least.reshape(center.available.shape))

        return Enclosure(stored_radius=radius)

    def scores(self, center: MDP) -> list[Transport]:
        return [Transport(self.radius, lambda part: self.positions(center, part)[:, None], ["value"])]

    def move_costs(self, mdp: MDP, pair: int, origins: Ints, destinations: Ints) -> tuple[Floats, Floats]:
        states = np.append(origins, destinations)
        positions = self.values[states]
        if self.with_rewards and not mdp.rewards.depend_on_pair_alone:
            rewards = mdp.rewards.at(np.full(len(states), pair), states)
            positions = positions + mdp.sign * rewards / (mdp.discount or 1.0)
        lengths = np.abs(positions[: len(origins), None] - positions[len(origins) :])
        return lengths[None], np.array([Row(mdp, pair).at(self.radius)])

    def forbids(self, center: MDP, candidates: Bools) -> Bools:
        def apart(row: Row, asked: Bools) -> Bools:
            positions = self.positions(center, row.entries)
            return ~np.isin(positions[asked], positions[row.probabilities > 0])

        return row_by_row(center, candidates, parameters.by_pair(self.radius, center) == 0, apart)

    def _gaps(self, center: MDP, last: float) -> tuple[Ints, Floats]:
        """Each row's entries along the line, and the gap after each; `last` at the end of a row."""
        positions, rows = self.positions(center), entries.entry_rows(center.kernel)
        order = np.lexsort((positions, rows))
        return order, np.append(np.where(np.diff(rows) == 0, np.diff(positions[order]), last), last)
