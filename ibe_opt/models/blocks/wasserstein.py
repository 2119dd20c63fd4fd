"""A Wasserstein-1 ball: moving the center's mass to q costs at most radius."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Self

import numpy as np
from scipy.sparse import eye_array, vstack

from ibe_opt.arrays import Bools, Floats, Ints
from ibe_opt.errors import InputError
from ibe_opt.mdp import MDP
from ibe_opt.models import parameters, transport
from ibe_opt.models.knowledge import Enclosure, Transport
from ibe_opt.models.parameters import Features, Key, PerPair
from ibe_opt.models.row import Row, row_by_row
from ibe_opt.models.side_information import SideInformation

if TYPE_CHECKING:
    import networkx as nx
    import pyomo.environ as pyo


@dataclass(frozen=True, eq=False)
class Wasserstein(SideInformation):
    """Moving the probability costs at most `radius`, by the distance between `points` or along `graph`.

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
    points: Features = None
    graph: Annotated[Any, Key("graph", "A table of state, next_state, weight.")] = None
    is_positional = limits_transport = holds_center = True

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

    def distance(self, center: MDP, other: Floats) -> Floats:
        """Infinite where no plan exists. `estimation.distances` has a special kernel for this."""
        from scipy.optimize import linprog

        costs = np.zeros(len(center.active))
        for pair in np.flatnonzero(center.active).tolist():
            row = Row(center, pair)
            lengths = self.distances(row.successors, row.successors)
            tails, heads = np.nonzero(np.isfinite(lengths))
            ends = eye_array(len(lengths), format="csc")
            totals = np.append(row.probabilities, other[row.entries])
            plan = linprog(lengths[tails, heads], A_eq=vstack([ends[:, tails], ends[:, heads]]), b_eq=totals)
            costs[pair] = plan.fun if plan.success else np.inf
        return costs

    def enclosure(self, center: MDP) -> Enclosure:
        return Enclosure(radius=lambda: transport.most_moved(self.radius, self.separation()))

    def scores(self, center: MDP) -> list[Transport]:
        if self.graph is not None:
            return [Transport(self.radius, lengths=self.distances)]
        axes = [f"coordinate {number}" for number in range(self.points.shape[1])]
        return [Transport(self.radius, lambda part: self.points[center.kernel.indices[part]], axes)]

    def move_costs(self, mdp: MDP, pair: int, origins: Ints, destinations: Ints) -> tuple[Floats, Floats]:
        return self.distances(origins, destinations)[None], np.array([Row(mdp, pair).at(self.radius)])

    def forbids(self, center: MDP, candidates: Bools) -> Bools:
        frozen = parameters.by_pair(self.radius, center) == 0

        def out_of_reach(row: Row, asked: Bools) -> Bools:
            nearest = self.distances(row.successors[row.probabilities > 0], row.successors[asked]).min(axis=0)
            return nearest > 0 if frozen[row.pair] else np.isinf(nearest)

        return row_by_row(center, candidates, frozen | (self.graph is not None), out_of_reach)

    def separation(self) -> float:
        """The least distance between two states."""
        if self.graph is not None:
            return float(min((weight for _, _, weight in self.graph.edges(data="weight")), default=np.inf))
        from scipy.spatial import KDTree

        return float(KDTree(self.points).query(self.points, k=2)[0][:, 1].min())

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
