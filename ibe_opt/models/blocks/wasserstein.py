"""A Wasserstein-1 ball: moving the center's mass to q costs at most radius."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ibe_opt.arrays import Floats, Ints
from ibe_opt.errors import InputError
from ibe_opt.mdp import MDP
from ibe_opt.models import parameters, transport
from ibe_opt.models.parameters import PerPair
from ibe_opt.models.row import Row
from ibe_opt.models.side_information import SideInformation

if TYPE_CHECKING:
    import networkx as nx
    import pyomo.environ as pyo


@dataclass(frozen=True, eq=False)
class Wasserstein(SideInformation):
    """Bounds the cost of transport. Give one of `points` and `graph`.

    Attributes
    ----------
    radius : a number or (S, A)
    points : (S, d)
        Moving mass costs the Euclidean distance.
    graph
        A networkx graph over the states, by label or by index. Moving mass costs the shortest path by `weight`
        (default 1), through any state; mass cannot go where no path leads.
    """

    radius: PerPair
    points: Any = None
    graph: nx.Graph | None = None
    is_positional = limits_transport = True

    def __post_init__(self) -> None:
        if (self.points is None) == (self.graph is None):
            raise InputError("Wasserstein needs the distances between states. Give one of `points` and `graph`.")
        self._store(radius=parameters.checked_bound("radius", self.radius))
        if self.graph is None:
            self._store(points=parameters.checked_features("points", self.points))
        else:
            self._store(graph=transport.checked_graph(self.graph))

    def bind(self, mdp: MDP, optimal_values: Callable[[], Floats]) -> Self:
        radius = parameters.bound_on(mdp, "radius", self.radius)
        if self.graph is None:
            return self._with(radius=radius, points=parameters.features_on(mdp, "points", self.points))
        return self._with(radius=radius, graph=transport.over_indices(self.graph, mdp.states))

    def distances(self, origins: Ints, destinations: Ints) -> Floats:
        """(..., origins, destinations): the cost of moving a unit of mass; infinite where no path leads."""
        if self.graph is None:
            gaps = self.points[origins][..., None, :] - self.points[destinations][..., None, :, :]
            return np.sqrt(np.einsum("...i,...i", gaps, gaps))
        if origins.ndim > 1:
            return np.array([self.distances(*ends) for ends in zip(origins, destinations, strict=True)])
        return transport.path_lengths(self.graph, origins, destinations)

    def sort_keys(self, mdp: MDP, entries: Ints) -> Any:
        if self._is_on_a_line:
            return self.points[mdp.kernel.indices[entries], 0]
        empty = mdp.kernel.data[entries] == 0
        return empty & (empty.mean(axis=-1, keepdims=True) > 0.5)

    def build(self, block: pyo.Block, q: pyo.Var, row: Row) -> None:
        transport.add_flow(block, q, row, self._transport_graph(np.array(list(q)), row), row.at(self.radius))

    @property
    def _is_on_a_line(self) -> bool:
        return self.graph is None and self.points.shape[1] == 1

    def _transport_graph(self, keys: Ints, row: Row) -> nx.DiGraph:
        """The arcs along which this row's mass may move."""
        if self._is_on_a_line:
            return transport.chain(keys, row.take(self.points[:, 0]))
        # No detour is shorter than the direct arc, so arcs from empty successors are harmless.
        empty = row.probabilities == 0
        origins = np.flatnonzero(~empty) if empty.mean() > 0.5 else np.arange(len(keys))
        destinations = np.flatnonzero(row.receives)
        if self.graph is not None and transport.arc_count(self.graph) < len(origins) * len(destinations):
            assert np.array_equal(row.successors, keys), "The graph's nodes are states."
            return self.graph
        transport.check_arcs(len(origins) * len(destinations))
        lengths = row.of_successors(lambda states: self.distances(states[..., origins], states[..., destinations]))
        return transport.direct_arcs(keys[origins], keys[destinations], lengths)
