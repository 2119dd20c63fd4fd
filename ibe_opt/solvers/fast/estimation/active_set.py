"""The likeliest row at a fixed price for transport, by an active-set method on the forest of arcs in use.

`settle` solves each tree and cuts the arcs whose flow would turn negative; `_offer_arcs` adds those that gain.
The flows stay feasible and the objective only rises. `prices` has the mathematics.
"""

from typing import NamedTuple

import numpy as np

from ibe_opt.arrays import Floats, Ints
from ibe_opt.solvers.fast.estimation.prices import (
    FLOW_ROUNDING,
    LEAST_FLOW,
    fill_demands,
    gain,
    slack_after,
    tree_level,
)
from ibe_opt.solvers.fast.estimation.rows import ROUNDING, largest, step
from ibe_opt.solvers.fast.estimation.spanning_trees import NONE, UP, Forest, descend, detach, pivot, rehang, root_of


class ActiveSet(NamedTuple):
    """p, w and q by node, and room to work. The observed nodes come first: only they receive mass."""

    supplies: Floats
    weights: Floats
    demands: Floats
    scores: Floats
    by_tree: Floats
    pending: Ints
    heads: Ints

    @classmethod
    def of_size(cls, size: int) -> "ActiveSet":
        supplies, weights, demands, scores = np.zeros((4, size))
        pending, heads = np.zeros((2, size), np.int64)
        return cls(supplies, weights, demands, scores, np.zeros((3, size)), pending, heads)


@step
def best_flow(forest: Forest, active: ActiveSet, table: Floats, price: float) -> tuple[float, float]:
    """Find the best flow at `price`, from the one in `forest`. Returns its cost (NaN on failure) and response."""
    size, rounds = table.shape[1], 0
    while slack_after(rounds, size) < 1e-6:
        cost, response = settle(forest, active, size, price)
        if not _offer_arcs(forest, active, table, price, slack_after(rounds, size)):
            return cost, response
        rounds += 1
    return np.nan, np.nan


@step
def settle(forest: Forest, active: ActiveSet, size: int, price: float) -> tuple[float, float]:
    """Make the flow the best that the forest's arcs allow. Returns the cost and −λ·d(cost)/dλ."""
    nodes, pending = forest.nodes, active.pending
    cost = response = 0.0
    count = 0
    for index in range(size):
        node = nodes[index]
        if node.parent != NONE:
            continue
        if node.child == NONE:
            node.root, forest.spans[index], forest.heights[index] = index, 0.0, 0.0
            forest.levels[index] = active.weights[index] / active.supplies[index]
            active.demands[index] = active.supplies[index]
        else:
            pending[count] = index
            count += 1
    while count:
        count -= 1
        members = forest.order[: descend(forest, pending[count])]
        tree_response = _solve_tree(forest, active, members, price)
        share, tree_cost = 1.0, 0.0
        for position in range(len(members) - 1, 0, -1):
            node = nodes[members[position]]
            nodes[node.parent].inflow += node.inflow
            wanted = node.direction * node.inflow
            if wanted < -FLOW_ROUNDING:
                share = min(share, node.flow / (node.flow - wanted), 1 - 1e-16)
        count += share < 1
        for index in members[1:]:
            node = nodes[index]
            wanted = node.direction * node.inflow
            if wanted < -FLOW_ROUNDING and node.flow <= share * (1 + 1e-15) * (node.flow - wanted):
                detach(nodes, np.int64(index))
                pending[count] = index
                count += 1
            node.flow = max((1 - share) * node.flow + share * wanted, LEAST_FLOW if share > 0 else 0.0)
            tree_cost += node.flow * node.length
        if share == 1:
            cost, response = cost + tree_cost, response + tree_response
    return cost, response


@step
def _solve_tree(forest: Forest, active: ActiveSet, members: Ints, price: float) -> float:
    """Set a tree's heights, level and demands, as if flows could be negative. Returns its response."""
    size = len(members)
    weights, heights, demands = active.by_tree[0, :size], active.by_tree[1, :size], active.by_tree[2, :size]
    lowest = highest = mass = 0.0
    for position in range(size):
        index = members[position]
        weights[position], heights[position] = active.weights[index], forest.heights[index]
        lowest, highest = min(lowest, heights[position]), max(highest, heights[position])
        mass += active.supplies[index]
    span = highest - lowest
    for position in range(size):
        height = heights[position] - lowest
        heights[position] = height if height > ROUNDING * span else 0.0
    level = tree_level(weights, heights, price, mass, 0.0)
    response = fill_demands(weights, heights, price, level, demands)
    for position in range(size):
        index = members[position]
        node = forest.nodes[index]
        node.root, forest.spans[index], node.inflow = members[0], span, demands[position] - active.supplies[index]
        forest.heights[index], forest.levels[index], active.demands[index] = heights[position], level, demands[position]
    return response


@step
def _offer_arcs(forest: Forest, active: ActiveSet, table: Floats, price: float, slack: float) -> int:
    """Give each observed node the arcs that gain most. Returns how many were added.

    An arc within a tree enters at once. Arcs between trees wait, empty, until all prices have been read.
    """
    nodes, heads = forest.nodes, active.heads
    observed, size = table.shape
    scores, added = active.scores[:size], 0
    for tail in range(size):
        heads[tail] = NONE
    for head in range(observed):
        pivots, taken = 0, 0.0
        _score(forest, table[head], head, price, slack, scores)
        while True:
            tail = largest(scores)
            if tail < 0:
                break
            if nodes[tail].root == nodes[head].root:
                if pivots * observed >= size:
                    break
                pivot(forest, tail, head, table[head, tail])
                _score(forest, table[head], head, price, slack, scores)
                pivots += 1
                continue
            # Stop once the mass on offer would lower this node's price by all that the next arc gains.
            worth = forest.levels[head] + price * forest.heights[head]
            if taken > 0 and taken * (worth - scores[tail]) >= active.demands[head] * scores[tail]:
                break
            if heads[tail] == NONE:
                heads[tail] = head
            taken += active.supplies[tail] if forest.spans[tail] == 0 else np.inf
            scores[tail] = 0.0
        added += pivots
    for tail in range(size):
        head = heads[tail]
        if head == NONE:
            continue
        top = root_of(nodes, tail)
        if top != root_of(nodes, head):
            rehang(nodes, tail, top, head, UP, table[head, tail], 0.0)
            added += 1
    return added


@step
def _score(forest: Forest, distances: Floats, head: int, price: float, slack: float, scores: Floats) -> None:
    levels, heights, spans = forest.levels, forest.heights, forest.spans
    level, height, span = levels[head], heights[head], spans[head]
    for tail in range(len(scores)):
        rise = height - heights[tail] - distances[tail]
        scores[tail] = gain(levels[tail], level, rise, price, max(span, spans[tail]), slack)
