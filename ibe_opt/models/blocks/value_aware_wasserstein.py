"""Wasserstein-1 under the distance |V(s) − V(s′)|, which puts the successors on a line."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ibe_opt.arrays import Floats, Ints
from ibe_opt.errors import InputError
from ibe_opt.mdp import MDP
from ibe_opt.models import labelled, parameters, transport
from ibe_opt.models.parameters import PerPair
from ibe_opt.models.row import Row
from ibe_opt.models.side_information import SideInformation

if TYPE_CHECKING:
    import pyomo.environ as pyo


@dataclass(frozen=True, eq=False)
class ValueAwareWasserstein(SideInformation):
    """Moving mass between states of similar value is cheap.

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
    values: Any = None
    with_rewards: bool = field(default=False, kw_only=True)
    is_positional = True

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
