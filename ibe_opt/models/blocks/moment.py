"""Bounds on the shift of feature means: |Σ (q − p)·φ| ≤ bound."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ibe_opt import entries
from ibe_opt.arrays import Bools, Floats, Ints
from ibe_opt.errors import InputError
from ibe_opt.mdp import MDP
from ibe_opt.models import labelled, parameters
from ibe_opt.models.knowledge import Score
from ibe_opt.models.parameters import Features, Key
from ibe_opt.models.row import Row, row_by_row
from ibe_opt.models.side_information import SideInformation
from ibe_opt.parts.labels import Labels

if TYPE_CHECKING:
    import pyomo.environ as pyo


@dataclass(frozen=True, eq=False)
class Moment(SideInformation):
    """The mean of each feature moves by at most `bound`.

    `features` is (S, m). `bound` is a number, or an array of shape (m,), (S, A) or (S, A, m).
    """

    bound: Annotated[ArrayLike, Key("by_feature")]
    features: Features
    is_positional = holds_center = True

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
            bound = np.asarray(bound, dtype=np.float64)[names.order_of("bound", bound.index)]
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

    def distance(self, center: MDP, other: Floats) -> Floats:
        """(S·A, m): one for each feature."""
        return np.abs(entries.with_data(center.kernel, other - center.kernel.data) @ self.features)

    def scores(self, center: MDP) -> Iterator[Score]:
        for number, feature in enumerate(self.features.T):
            for way, values in (("rise", feature), ("fall", -feature)):
                yield Score(values, self.bounds(center)[..., number], f"the {way} in feature {number}")

    def move_costs(self, mdp: MDP, pair: int, origins: Ints, destinations: Ints) -> tuple[Floats, Floats]:
        row, base = Row(mdp, pair), self.features[origins[0]]
        shifts = (self.features[destinations] - base - row.probabilities @ (row.take(self.features) - base)).T
        return np.vstack([shifts, -shifts])[:, None], np.tile(self.bounds(mdp)[row.state, row.action], 2)

    def forbids(self, center: MDP, candidates: Bools) -> Bools:
        """A bound of 0 forbids the states beyond a face of the features' hull on which the center's mean lies."""
        pinned = self.bounds(center) == 0

        def beyond(row: Row, asked: Bools) -> Bools:
            from scipy.optimize import linprog

            # Changes to the row that keep its means form a cone, so one of them gives 1 to each state that can gain.
            features = self.features[row.successors][:, pinned[row.state, row.action]]
            spans = np.ptp(features, axis=0)
            kept = np.vstack([np.ones(len(features)), ((features - features[0]) / np.where(spans > 0, spans, 1)).T])
            bounds = [(0, 1)] * int(asked.sum()) + [(None if mass else 0, None) for mass in row.probabilities]
            gains = np.arange(len(bounds)) < asked.sum()
            found = linprog(-1.0 * gains, A_eq=np.hstack([kept[:, asked], kept]), b_eq=0 * kept[:, 0], bounds=bounds)
            return found.x[gains] < 0.5

        return row_by_row(center, candidates, pinned.any(axis=2).ravel(), beyond)
