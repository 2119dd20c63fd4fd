"""Transport graphs, and the minimum-cost flow that both Wasserstein blocks put on them."""

from __future__ import annotations

from collections import defaultdict
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np

from ibe_opt.arrays import Floats, Ints
from ibe_opt.errors import InputError
from ibe_opt.limits import MAX_TRANSPORT_ARCS, check_size
from ibe_opt.models.row import Row
from ibe_opt.parts.labels import Index, Labels

if TYPE_CHECKING:
    import networkx as nx
    import pyomo.environ as pyo

# The most shortest-path lengths that a graph caches.
_KEPT_LENGTHS = 25_000_000


def checked_graph(graph: Any) -> nx.DiGraph:
    """A directed copy of a user's graph, with the cheapest `weight` between any two states."""
    import networkx as nx

    if not isinstance(graph, nx.Graph):
        raise InputError(f"`graph` is a {type(graph).__name__}. Give a networkx graph over the states.")
    for node in graph:
        if not isinstance(node, Integral | str):
            raise InputError(
                f"`graph` has node {node!r}. Nodes are state indices or labels; see networkx.relabel_nodes."
            )
    arcs = nx.DiGraph()
    arcs.add_nodes_from(graph)
    for tail, head, weight in graph.to_directed(as_view=True).edges(data="weight", default=1):
        if not isinstance(weight, Real) or not 0 <= float(weight) < np.inf:
            raise InputError(f"`graph` has weight {weight!r} from {tail} to {head}. Give a finite number from 0.")
        if tail != head and weight < arcs.get_edge_data(tail, head, {"weight": np.inf})["weight"]:
            arcs.add_edge(tail, head, weight=float(weight))
    # Counting a networkx graph's edges walks all its nodes, too slow to repeat for each pair.
    arcs.graph["arcs"] = arcs.number_of_edges()
    return arcs


def over_indices(graph: nx.DiGraph, states: Labels) -> nx.DiGraph:
    """A checked graph whose nodes are all labels or all indices, over the indices."""
    import networkx as nx

    if all(isinstance(node, Index) and node < len(states) for node in graph):
        return graph
    are_labels = all(str(node) in states for node in graph)
    are_indices = all(isinstance(node, Integral) and 0 <= int(node) < len(states) for node in graph)

    def index(node: Any) -> Index:
        # Whole numbers that could all be read both ways are refused where the readings differ.
        return states.index(node if are_labels == are_indices else str(node) if are_labels else Index(node))

    try:
        indices = {node: index(node) for node in graph}
    except InputError as error:
        raise InputError(f"`graph` has a node that is unclear. {error}") from error
    return graph if list(indices) == list(indices.values()) else nx.relabel_nodes(graph, indices)


def arc_count(graph: nx.DiGraph) -> int:
    return int(graph.graph["arcs"])


def path_lengths(graph: nx.DiGraph, origins: Ints, destinations: Ints) -> Floats:
    """(origins, destinations): the shortest paths."""
    lengths = np.where(origins[:, None] == destinations, 0.0, np.inf)
    inside = np.array([state in graph for state in destinations.tolist()], dtype=bool)
    for line, origin in zip(lengths, origins.tolist(), strict=True):
        if origin in graph:
            line[inside] = _lengths_from(graph, origin, destinations[inside])
    return lengths


def _lengths_from(graph: nx.DiGraph, origin: int, wanted: Ints) -> Floats:
    """Searches grow until they hold all of `wanted`, so local moves stay cheap. A whole search is kept."""
    import networkx as nx

    kept: dict[int, Floats] = graph.graph.setdefault("lengths", {})
    cutoff, reached = 0.0, {origin: 0.0}
    while origin not in kept and 16 * max(len(reached), len(wanted)) <= len(graph):
        arcs = graph.out_edges(reached, data="weight")
        beyond = [reached[tail] + weight for tail, head, weight in arcs if head not in reached]
        if not beyond or reached.keys() >= set(wanted.tolist()):
            return np.array([reached.get(state, np.inf) for state in wanted.tolist()])
        cutoff = 2 * max(cutoff, min(beyond))
        reached = nx.single_source_dijkstra_path_length(graph, origin, cutoff=cutoff)
    if (whole := kept.get(origin)) is None:
        reached = nx.single_source_dijkstra_path_length(graph, origin)
        whole = np.full(max(graph) + 1, np.inf)
        whole[list(reached)] = list(reached.values())
        if (len(kept) + 1) * len(whole) <= _KEPT_LENGTHS:
            kept[origin] = whole
    return whole[wanted]


def check_arcs(count: int) -> None:
    advice = "Give Wasserstein a sparse `graph`, or use `support: possible`."
    check_size("Transport arcs of one pair", count, MAX_TRANSPORT_ARCS, advice)


def direct_arcs(origins: Ints, destinations: Ints, distances: Floats) -> nx.DiGraph:
    """An arc from each origin to each other destination that it can reach."""
    import networkx as nx

    tails, heads = np.nonzero(np.isfinite(distances) & (origins[:, None] != destinations))
    graph = nx.DiGraph()
    graph.add_weighted_edges_from(
        zip(
            origins[tails].tolist(),
            destinations[heads].tolist(),
            distances[tails, heads].tolist(),
            strict=True,
        )
    )
    return graph


def chain(states: Ints, positions: Floats) -> nx.DiGraph:
    """States on a line, each joined to its neighbours."""
    import networkx as nx

    order = np.argsort(positions, kind="stable")
    ranked, gaps = states[order].tolist(), np.diff(positions[order]).tolist()
    graph = nx.DiGraph()
    graph.add_weighted_edges_from(zip(ranked[:-1], ranked[1:], gaps, strict=True))
    graph.add_weighted_edges_from(zip(ranked[1:], ranked[:-1], gaps, strict=True))
    return graph


def add_flow(block: pyo.Block, q: pyo.Var, row: Row, graph: nx.DiGraph, radius: float) -> None:
    """Require a flow along `graph` that turns the center into `q` and costs at most `radius`."""
    import pyomo.environ as pyo

    weights = {(tail, head): weight for tail, head, weight in graph.edges(data="weight")}
    # Cycles that cost nothing need an upper bound; at 2 it never binds.
    block.flow = pyo.Var(list(weights), bounds=(0, 2))
    successors, leaving, entering = dict(q.items()), defaultdict(list), defaultdict(list)
    center = dict(zip(q, row.probabilities.tolist(), strict=True))
    for (tail, head), flow in block.flow.items():
        leaving[tail].append(flow)
        entering[head].append(flow)

    def balance(_: pyo.Block, j: int) -> Any:
        kept = sum(leaving[j], successors.get(j, 0))
        return kept - sum(entering[j]) == center.get(j, 0.0)

    # The simplex implies one balance, and Ipopt needs independent equations.
    nodes = sorted({*q, *leaving, *entering})
    nodes.remove(next(iter(q)))
    block.balance = pyo.Constraint(nodes, rule=balance)
    costs = [weights[arc] * flow for arc, flow in block.flow.items()]
    if costs and radius < np.inf:
        block.budget = pyo.Constraint(expr=sum(costs) <= radius)


def most_moved(cost: Any, separation: Any) -> Any:
    """The most mass that moves at `cost` between states at least `separation` apart. If they coincide, all of it."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.fmin(np.divide(cost, separation), 1.0)
