"""The cheapest way to turn one row into another, by the network simplex from a greedy start.

The nodes that gain mass come first. `table[j, i]` is the distance from node i to node j.
"""

import numpy as np

from ibe_opt.arrays import Floats
from ibe_opt.solvers.fast.estimation.prices import slack_after
from ibe_opt.solvers.fast.estimation.rows import ROUNDING, largest, step, summing_step
from ibe_opt.solvers.fast.estimation.spanning_trees import DOWN, NONE, UP, Forest, attach, descend, detach, pivot


@step
def cheapest_transport(
    forest: Forest, table: Floats, surplus: Floats, gainers: int, longest: float, enough: float, scores: Floats
) -> float:
    """The least cost, or the first found that is at most `enough`; infinite without a plan; NaN on failure.

    `surplus` is used up, and `longest` is the greatest finite distance. An empty `forest` is left holding the plan.
    """
    size = len(surplus)
    if gainers == 0 or gainers == size:
        return 0.0
    # Dearer than any path, so it carries mass only if no plan exists.
    detour = (size + 1) * longest if longest > 0 else 1.0
    descend(forest, _greedy_tree(forest, table, surplus, gainers, detour, scores))
    cost, rounds = _cost(forest, size, detour), 0
    while cost > enough or cost == np.inf:
        slack = ROUNDING + slack_after(rounds, size)
        if slack > 1e-6:
            return np.nan
        if not _improve(forest, table, gainers, size, slack, scores):
            break
        cost, rounds = _cost(forest, size, detour), rounds + 1
    for index in range(size):
        if forest.nodes[index].length == detour:
            detach(forest.nodes, index)
    return cost


@step
def _greedy_tree(forest: Forest, table: Floats, surplus: Floats, gainers: int, detour: float, scores: Floats) -> int:
    """Each gainer in turn takes from the nearest givers. Empty arcs point at the root, which is returned."""
    size = len(surplus)
    left, nearness, spare = size - gainers, scores[gainers:size], surplus[gainers:]
    for head in range(gainers):
        need, last, distances = -surplus[head], head == gainers - 1, table[head, gainers:size]
        for j in range(len(nearness)):
            nearness[j] = 1 / (min(distances[j] / detour, 1.0) + 1e-200) if spare[j] >= 0 else 0.0
        while left:
            j = largest(nearness)
            length = min(distances[j], detour)
            if not last and (spare[j] >= need or left == 1):
                attach(forest.nodes, head, gainers + j, DOWN, length, need)
                spare[j] = max(spare[j] - need, 0.0)
                break
            attach(forest.nodes, gainers + j, head, UP, length, spare[j])
            need, left = need - spare[j], left - 1
            spare[j], nearness[j] = -1.0, 0.0
    return gainers - 1


@step
def _cost(forest: Forest, size: int, detour: float) -> float:
    cost = stranded = 0.0
    for node in forest.nodes[:size]:
        if node.parent != NONE:
            stranded += node.flow if node.length == detour else 0.0
            cost += 0.0 if node.length == detour else node.flow * node.length
    return cost if stranded <= ROUNDING else np.inf


@summing_step
def _improve(forest: Forest, table: Floats, gainers: int, size: int, slack: float, scores: Floats) -> int:
    """Offer each gainer its best arcs. Returns the number of pivots."""
    heights, savings = forest.heights[gainers:size], scores[gainers:size]
    span, pivots = 0.0, 0
    for index in range(size):
        span = max(span, abs(forest.heights[index]))
    for head in range(gainers):
        distances = table[head, gainers:size]
        for _ in range(size // gainers):
            height = forest.heights[head] - slack * span
            for j in range(len(savings)):
                savings[j] = height - heights[j] - distances[j]
            best = largest(savings)
            if best < 0:
                break
            pivot(forest, gainers + best, head, distances[best])
            pivots += 1
    return pivots
