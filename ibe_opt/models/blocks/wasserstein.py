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
        A networkx graph over the states, by label or by index. Moving mass costs the shortest path by `weight` (default 1),
        through any state; mass cannot go where no path leads.
    """

    radius: PerPair
    points: Any = None
    graph: nx.Graph | None = None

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
        """(origins, destinations): the cost of moving a unit of mass; infinite where no path leads."""
        if self.graph is not None:
            return transport.path_lengths(self.graph, origins, destinations)
        return np.linalg.norm(self.points[origins, None] - self.points[destinations], axis=2)

    def transport_graph(self, row: Row) -> nx.DiGraph:
        """The arcs along which this row's mass may move."""
        origins = row.successors[row.center[row.successors] > 0]
        destinations = row.successors if row.destinations is None else row.destinations
        if self.graph is not None and transport.arc_count(self.graph) < len(origins) * len(destinations):
            return self.graph
        return transport.direct_arcs(origins, destinations, self.distances(origins, destinations))

    def build(self, block: pyo.Block, q: pyo.Var, row: Row) -> None:
        transport.add_flow(block, q, row, self.transport_graph(row), row.at(self.radius))
