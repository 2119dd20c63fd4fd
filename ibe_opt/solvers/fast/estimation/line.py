"""The likeliest row on a line at a fixed price for transport: `active_set`'s method, without trees.

The trees of `prices` are runs of neighbours, and a forest is a direction for each gap: 1 (right), −1 or 0 (unused).
"""

from typing import NamedTuple

import numpy as np

from ibe_opt.arrays import Floats
from ibe_opt.solvers.fast.estimation.prices import (
    FLOW_ROUNDING,
    LEAST_FLOW,
    fill_demands,
    gain,
    slack_after,
    tree_level,
)
from ibe_opt.solvers.fast.estimation.rows import ROUNDING, step


class Lines(NamedTuple):
    """A row's line, then ever coarser ones, end to end. A node holds the direction and flow of the gap after it."""

    places: Floats
    supplies: Floats
    weights: Floats
    directions: Floats
    flows: Floats
    heights: Floats
    levels: Floats
    demands: Floats
    spans: Floats
    responses: Floats


@step
def clear_line(lines: Lines, start: int, stop: int, price: float) -> tuple[float, float]:
    """Find the best flow at `price`. Returns its cost (NaN on failure) and −λ·d(cost)/dλ."""
    places, directions, heights, levels, spans = (
        lines.places,
        lines.directions,
        lines.heights,
        lines.levels,
        lines.spans,
    )
    for node in range(start, stop):
        levels[node] = 0.0
    rounds = 0
    while slack_after(rounds, stop - start) < 1e-6:
        # A level of 0 marks the first node of a run that is not solved.
        first = start
        while first < stop:
            last = first
            while directions[last] != 0:
                last += 1
            if levels[first] > 0 or _settle_run(lines, first, last + 1, price):
                first = last + 1
        first, added, slack = start, 0, slack_after(rounds, stop - start)
        for node in range(start, stop - 1):
            if directions[node] != 0:
                continue
            after, gap = node + 1, places[node + 1] - places[node]
            rise, span = heights[after] - heights[node], max(spans[node], spans[after])
            if gain(levels[node], levels[after], rise - gap, price, span, slack) > 0:
                directions[node] = 1.0
            elif gain(levels[after], levels[node], -rise - gap, price, span, slack) > 0:
                directions[node] = -1.0
            else:
                first = after
                continue
            levels[first] = 0.0
            added += 1
        if not added:
            cost = response = 0.0
            for node in range(start, stop - 1):
                cost += lines.flows[node] * (places[node + 1] - places[node])
                response += lines.responses[node]
            return cost, response
        rounds += 1
    return np.nan, np.nan


@step
def _settle_run(lines: Lines, start: int, stop: int, price: float) -> bool:
    """Move a run's flows towards its best ones. Returns False if that emptied a gap, and so split it."""
    size = stop - start
    if size == 1:
        lines.levels[start], lines.demands[start] = lines.weights[start] / lines.supplies[start], lines.supplies[start]
        lines.heights[start] = lines.spans[start] = lines.responses[start] = 0.0
        return True
    places, supplies, weights = lines.places[start:stop], lines.supplies[start:stop], lines.weights[start:stop]
    directions, flows, heights = lines.directions[start:stop], lines.flows[start:stop], lines.heights[start:stop]
    demands, levels, wanted = lines.demands[start:stop], lines.levels[start:stop], lines.responses[start:stop]
    height = lowest = highest = heights[0] = 0.0
    mass = supplies[0]
    for node in range(size - 1):
        height += directions[node] * (places[node + 1] - places[node])
        heights[node + 1], lowest, highest = height, min(lowest, height), max(highest, height)
        mass += supplies[node + 1]
    span = highest - lowest
    for node in range(size):
        height = heights[node] - lowest
        heights[node] = height if height > ROUNDING * span else 0.0
    level = tree_level(weights, heights, price, mass, 0.0)
    response = fill_demands(weights, heights, price, level, demands)
    share = 1.0
    if _fill_flows(supplies, demands, directions, mass, wanted):
        for node in range(size - 1):
            if wanted[node] < 0:
                share = min(share, flows[node] / (flows[node] - wanted[node]), 1 - 1e-16)
    trickle = LEAST_FLOW if share > 0 else 0.0
    for node in range(size - 1):
        emptied = (wanted[node] < 0) & (flows[node] <= share * (1 + 1e-15) * (flows[node] - wanted[node]))
        flows[node] = 0.0 if emptied else max((1 - share) * flows[node] + share * wanted[node], trickle)
        directions[node] = 0.0 if emptied else directions[node]
    for node in range(size):
        levels[node], wanted[node] = level if share == 1 else 0.0, 0.0
    lines.spans[start], lines.spans[stop - 1], lines.responses[start] = span, span, response
    return share == 1


@step
def _fill_flows(supplies: Floats, demands: Floats, directions: Floats, mass: float, flows: Floats) -> bool:
    """The flow over each gap of a run, along its direction. Returns whether any is negative.

    Each is summed from the lighter side, so that a tail of tiny probabilities keeps its signs.
    """
    gaps, node, negative = len(supplies) - 1, 0, False
    flow = passed = 0.0
    while node < gaps and passed + supplies[node] < mass / 2:
        flow, passed = flow + (supplies[node] - demands[node]), passed + supplies[node]
        along = directions[node] * flow
        flows[node] = along if along < -FLOW_ROUNDING * passed else max(along, 0.0)
        negative |= flows[node] < 0
        node += 1
    flow = passed = 0.0
    for after in range(gaps, node, -1):
        flow, passed = flow + (demands[after] - supplies[after]), passed + supplies[after]
        along = directions[after - 1] * flow
        flows[after - 1] = along if along < -FLOW_ROUNDING * passed else max(along, 0.0)
        negative |= flows[after - 1] < 0
    return negative
