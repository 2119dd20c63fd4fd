"""Bounds on the shift of feature means: |Σ (q − p)·φ| ≤ bound."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ibe_opt.arrays import Floats
from ibe_opt.errors import InputError
from ibe_opt.labels import Labels
from ibe_opt.mdp import MDP
from ibe_opt.models import labelled, parameters
from ibe_opt.models.row import Row
from ibe_opt.models.side_information import SideInformation

if TYPE_CHECKING:
    import pyomo.environ as pyo


@dataclass(frozen=True, eq=False)
class Moment(SideInformation):
    """The mean of each of `features` (S, m) stays within `bound` of the center's.

    `bound` is a number, or an array of shape (m,), (S, A) or (S, A, m).
    """

    bound: ArrayLike
    features: Any
    is_positional = True

    def __post_init__(self) -> None:
        self._store(
            bound=parameters.checked_bound("bound", self.bound),
            features=parameters.checked_features("features", self.features),
        )

    def bind(self, mdp: MDP, optimal_values: Callable[[], Floats]) -> Self:
        bound: Any = self.bound
        if labelled.is_labelled(bound) and bound.ndim == bound.index.nlevels == 1:
            features = parameters.features_on(mdp, "features", self.features)
            names = Labels("feature", features.shape[1], getattr(self.features, "columns", None))
            bound = np.asarray(bound, dtype=np.float64)[labelled.order("bound", bound.index, names)]
        elif labelled.is_labelled(bound):
            bound = parameters.bound_on(mdp, "bound", bound)
        checked = self._with(bound=bound, features=parameters.features_on(mdp, "features", self.features))
        checked.bounds(mdp)
        return checked

    def bounds(self, mdp: MDP) -> Floats:
        """(S, A, m): a read-only view of `bound`."""
        bound, shape = np.asarray(self.bound), (mdp.n_states, mdp.n_actions, self.features.shape[1])
        if bound.shape not in ((), shape[2:], shape[:2], shape):
            raise InputError(
                f"`bound` has shape {bound.shape}. Give a number, or shape {shape[2:]}, {shape[:2]} or {shape}."
            )
        return np.broadcast_to(bound[..., None] if bound.ndim == 2 else bound, shape)

    def build(self, block: pyo.Block, q: pyo.Var, row: Row) -> None:
        import pyomo.environ as pyo

        bounds = [row.at(bound) for bound in np.moveaxis(self.bounds(row.mdp), 2, 0)]
        # Centring keeps the rows well scaled whatever the features' offset.
        features = row.take(self.features)
        features = features - features.min(axis=0)
        means = row.probabilities @ features

        def shift(_: pyo.Block, k: int) -> Any:
            total = sum(weight * entry for weight, entry in zip(features[:, k].tolist(), q.values(), strict=True))
            return means[k] - bounds[k], total, means[k] + bounds[k]

        block.shift = pyo.Constraint([k for k, bound in enumerate(bounds) if bound < np.inf], rule=shift)
