"""A low-dimensional shift: q ∝ p·exp(δ·φ)."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any, Self

import numpy as np

from ibe_opt import entries
from ibe_opt.arrays import Floats, Ints
from ibe_opt.errors import InputError, check_choice
from ibe_opt.mdp import MDP
from ibe_opt.models import labelled, parameters
from ibe_opt.models.knowledge import Enclosure
from ibe_opt.models.parameters import Features, Key
from ibe_opt.models.row import Row
from ibe_opt.models.side_information import SideInformation

if TYPE_CHECKING:
    import pyomo.environ as pyo


@dataclass(frozen=True, eq=False)
class LowDimensional(SideInformation):
    """The target is the source, tilted along `features`. For estimation only.

    Attributes
    ----------
    features : (S, d), or (A, S, d) to differ by action
        φ, the features of the next state whose coefficients may change.
    ridge
        ridge·‖δ‖²/2 is subtracted from Σ c log q, whose maximiser often does not exist without it.
    shared
        Which pairs have the same δ: none (False), all (True), those of one `"action"` or `"state"`,
        or those with equal entries in an (S, A) array.
    """

    features: Features
    ridge: Annotated[float, Key("size", "The penalty on the tilt.")] = 0.5
    shared: Annotated[Any, Key("grouping", "One tilt for all pairs, or for each `state` or `action`.")] = False
    holds_center = True

    def __post_init__(self) -> None:
        ridge = entries.as_floats("ridge", self.ridge)
        if ridge.ndim or not 0 <= ridge < np.inf:
            raise InputError(f"`ridge` is {self.ridge!r}. Give one finite number from 0.")
        if isinstance(self.shared, str):
            check_choice("shared", self.shared, ("action", "state"))
        features = parameters.checked_features("features", self.features, dimensions=(2, 3))
        self._store(features=features, ridge=float(ridge))

    def bind(self, mdp: MDP, optimal_values: Callable[[], Floats]) -> Self:
        features, shared = parameters.features_on(mdp, "features", self.features), self.shared
        if features.ndim == 3 and len(features) != mdp.n_actions:
            raise InputError(f"`features` has shape {features.shape}. Give (S, d) or (A, S, d).")
        parameters.check_shape("shared", shared := labelled.by_pair("shared", shared, mdp), mdp)
        return self._with(features=features, shared=shared)

    def groups(self, mdp: MDP) -> Ints | None:
        keys = self._group_keys(mdp)
        return None if keys is None else np.unique(keys.ravel(), return_inverse=True)[1]

    def _group_keys(self, mdp: MDP) -> Any:
        """(S, A): equal for the pairs that share δ."""
        if isinstance(self.shared, str):
            keys = np.arange(mdp.n_actions) if self.shared == "action" else np.arange(mdp.n_states)[:, None]
        elif np.ndim(self.shared) or self.shared:
            keys = np.asarray(self.shared)
        else:
            return None
        return np.broadcast_to(keys, mdp.available.shape)

    def build(self, block: pyo.Block, q: pyo.Var, row: Row) -> None:
        import pyomo.environ as pyo

        features = self.features[row.action] if self.features.ndim == 3 else self.features

        def create_tilt() -> pyo.Var:
            block.tilt = pyo.Var(range(features.shape[1]), initialize=0.0)
            block.penalty = pyo.Expression(expr=self.ridge / 2 * sum(part**2 for part in block.tilt.values()))
            return block.tilt

        keys = self._group_keys(row.mdp)
        tilt = create_tilt() if keys is None else row.shared(("tilt", keys[row.state, row.action]), create_tilt)
        block.log_total = pyo.Var(initialize=0.0)
        mean = row.center[row.successors] @ features[row.successors]

        def log_probability(_: pyo.Block, j: int) -> Any:
            logit = sum(weight * tilt[k] for k, weight in enumerate((features[j] - mean).tolist()))
            return float(np.log(row.center[j])) + logit - block.log_total

        block.log_q = pyo.Expression([j for j in q if row.center[j] > 0], rule=log_probability)
        block.softmax = pyo.Constraint(
            q.index_set(), rule=lambda _, j: q[j] == (pyo.exp(block.log_q[j]) if j in block.log_q else 0)
        )

    @property
    def n_parameters(self) -> int:
        return int(self.features.shape[-1])

    def enclosure(self, center: MDP) -> Enclosure:
        return Enclosure(keeps_zeros=True)

    def relaxed(self, *, linked: bool) -> Self:
        return replace(self, ridge=0.0, shared=self.shared if linked else False)
