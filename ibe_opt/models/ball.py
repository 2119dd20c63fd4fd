"""What total-variation, Kullback-Leibler and χ² balls share: a radius for each pair, or for each state."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

import numpy as np

from ibe_opt.arrays import Floats, Ints
from ibe_opt.errors import InputError, check_choice
from ibe_opt.mdp import MDP
from ibe_opt.models import labelled, parameters
from ibe_opt.models.parameters import Key, PerPair
from ibe_opt.models.row import Row
from ibe_opt.models.side_information import SideInformation

if TYPE_CHECKING:
    import pyomo.environ as pyo

_PER = Key("per", "With `state`, in `ambiguity` only, the distances of a state's actions total at most `radius`.")


@dataclass(frozen=True, eq=False)
class Ball(SideInformation):
    """A distance from the center is at most `radius`.

    Attributes
    ----------
    per
        With `state`, in an ambiguity set only, the distances of a state's actions together total at most `radius`
        (an s-rectangular set). `radius` is then a number, or has one for each state.
    """

    radius: PerPair
    per: Annotated[Literal["pair", "state"], _PER] = field(default="pair", kw_only=True)

    def __post_init__(self) -> None:
        check_choice("per", self.per, ("pair", "state"))
        self._store(radius=parameters.checked_bound("radius", self.radius))

    @property
    def is_by_state(self) -> bool:
        return self.per == "state"

    def by_pair(self) -> Self:
        return self._with(per="pair")

    def bind(self, mdp: MDP, optimal_values: Callable[[], Floats]) -> Self:
        if not self.is_by_state or not np.ndim(self.radius):
            return self._with(radius=parameters.bound_on(mdp, "radius", self.radius))
        radii = np.asarray(labelled.by_pair("radius", self.radius, mdp), dtype=np.float64)
        if radii.shape not in ((mdp.n_states,), mdp.available.shape):
            raise InputError(
                f"`radius` has shape {radii.shape}. Give a number, or one for each of {mdp.n_states} states."
            )
        radii, used = radii.reshape(mdp.n_states, -1), self.applies(mdp).reshape(mdp.available.shape)
        largest = np.where(used, radii, 0.0).max(axis=1, keepdims=True)
        if (differs := (used & (radii != largest)).any(axis=1)).any():
            raise InputError(
                f"`radius` differs between the actions of state {mdp.states[int(differs.argmax())]}, but with "
                "`per: state` they share it. Give one radius for each state."
            )
        return self._with(radius=np.repeat(largest, mdp.n_actions, axis=1))

    def groups(self, mdp: MDP) -> Ints | None:
        return np.arange(len(mdp.active)) // mdp.n_actions if self.is_by_state else None

    def _bound_divergence(self, block: pyo.Block, q: pyo.Var, row: Row, divergence: Callable[[Floats], Any]) -> None:
        """Bound `divergence(center)`, an expression in `q`, and hold q at 0 wherever the center is 0."""
        import pyomo.environ as pyo

        radius, center = row.at(self.radius), row.probabilities
        if radius == np.inf:
            return
        # A radius of 0 leaves one point, which a solver finds far more easily from bounds.
        cap = dict(zip(q, (center if radius == 0 else np.where(center > 0, np.inf, 0.0)).tolist(), strict=True))
        block.support = pyo.Constraint(q.index_set(), rule=lambda _, j: q[j] <= cap[j])
        if radius > 0:
            block.budget = pyo.Constraint(expr=divergence(center) <= self._allowance(block, row, radius))

    def _allowance(self, block: pyo.Block, row: Row, radius: float) -> Any:
        """The most that this pair's distance may be: `radius`, or the pair's share of it."""
        if not self.is_by_state:
            return radius

        def shares() -> pyo.Var:
            import pyomo.environ as pyo

            block.share = pyo.Var(range(row.mdp.n_actions), bounds=(0, radius), initialize=radius / row.mdp.n_actions)
            block.total = pyo.Constraint(expr=sum(block.share.values()) <= radius)
            return block.share

        return row.shared("share", shares)[row.action]
