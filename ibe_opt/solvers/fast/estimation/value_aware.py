"""The likeliest row within a Wasserstein radius of p, when the successors lie on a line.

`line` moves the end of a run of mass one node a round. So each line starts from the answer on a line of half as
many nodes, and the work stays nearly linear.
"""

import numpy as np

from ibe_opt.arrays import Floats, Ints
from ibe_opt.models.blocks import ValueAwareWasserstein
from ibe_opt.models.parameters import by_pair
from ibe_opt.solvers.fast.estimation.line import Lines, clear_line
from ibe_opt.solvers.fast.estimation.prices import (
    EPSILON,
    LEAST_SHARE,
    LEAST_SUPPLY,
    MAX_PRICES,
    SEARCH,
    next_price,
    start_search,
)
from ibe_opt.solvers.fast.estimation.rows import ROUNDING, copy, kernel, solve_rows, step
from ibe_opt.solvers.fast.threads import SOLVED
from ibe_opt.solvers.likelihood import Likelihood

_COARSEST = 6


def solve(problem: Likelihood, out: Floats, jobs: int | None) -> None:
    mdp, (block,) = problem.mdp, problem.blocks
    assert isinstance(block, ValueAwareWasserstein)
    radii = by_pair(block.radius, mdp)
    block.positions(mdp, slice(0))  # Threads would each fill the model's cache of rewards.

    def batch(pairs: Ints, indptr: Ints) -> int:
        positions = block.positions(mdp, slice(indptr[pairs[0]], indptr[pairs[-1] + 1]))
        size = int((indptr[pairs + 1] - indptr[pairs]).max())
        lines = Lines(*np.zeros((len(Lines._fields), 2 * size + 64)))
        room = lines, np.zeros(1, SEARCH), np.zeros(size, np.uint32), np.zeros(size, np.uint32)
        return _rows(pairs, indptr, positions, mdp.kernel.data, problem.weights, radii, out, *room)

    solve_rows(batch, mdp, problem.pairs, jobs=jobs, entry_cost=150)


@kernel
def _rows(
    pairs: Ints,
    indptr: Ints,
    positions: Floats,
    center: Floats,
    weights: Floats,
    radii: Floats,
    out: Floats,
    lines: Lines,
    search: np.ndarray,
    order: Ints,
    nodes: Ints,
) -> int:
    first, sorted_size = indptr[pairs[0]], 0
    for pair in pairs:
        start, stop = indptr[pair], indptr[pair + 1]
        p, f, q, places = center[start:stop], weights[start:stop], out[start:stop], positions[start - first :]
        # Dense rows mostly share one order, which makes sorting the last row's a single pass.
        if sorted_size != len(p):
            sorted_size = len(p)
            for j in range(len(p)):
                order[j] = j
        _sort(order[: len(p)], places)
        size = _merge_ties(p, f, places, order, lines, nodes)
        distance = _distance(lines, np.int64(0), size)
        if distance <= radii[pair] * (1 + ROUNDING):
            copy(f, q)
            continue
        if not _solve_lines(lines, size, radii[pair] / distance, search[0]):
            return pair
        _share_out(p, f, lines, nodes, size, q)
    return SOLVED


@step
def _sort(order: Ints, places: Floats) -> None:
    """Shell's sort, after a check that it is needed."""
    disorder = 0
    for j in range(1, len(order)):
        disorder += places[order[j - 1]] > places[order[j]]
    stride = len(order) if disorder else 1
    while stride > 1:
        stride = 1 if stride < 12 else (stride // 3) | 1
        for j in range(stride, len(order)):
            entry, slot = order[j], j
            while slot >= stride and places[order[slot - stride]] > places[entry]:
                order[slot] = order[slot - stride]
                slot -= stride
            order[slot] = entry


@step
def _merge_ties(p: Floats, f: Floats, places: Floats, order: Ints, lines: Lines, nodes: Ints) -> int:
    """Make the finest line, with a node for each place that has mass or weight. Returns its size."""
    size = 0
    for j in order[: len(p)]:
        if p[j] > 0 or f[j] > 0:
            if size == 0 or places[j] - lines.places[size - 1] > 1e-14 * abs(places[j]):
                lines.places[size], lines.supplies[size], lines.weights[size] = places[j], 0.0, 0.0
                size += 1
            lines.supplies[size - 1] += p[j]
            lines.weights[size - 1] += f[j]
        nodes[j] = max(size - 1, 0)
    return size


@step
def _share_out(p: Floats, f: Floats, lines: Lines, nodes: Ints, size: int, q: Floats) -> None:
    """Split each node's mass like f, or like p if none of it was observed."""
    observed = lines.flows[:size]
    for node in range(size):
        observed[node] = 0.0
    for j in range(len(p)):
        observed[nodes[j]] += f[j]
    for j in range(len(p)):
        node = nodes[j]
        if observed[node] > 0:
            q[j] = lines.demands[node] * (f[j] / observed[node])
        else:
            share = lines.demands[node] / lines.supplies[node]
            q[j] = share * p[j] if share > LEAST_SHARE else 0.0


@step
def _distance(lines: Lines, start: int, stop: int) -> float:
    """The cost of turning a line's supplies into its weights."""
    places, supplies, weights = lines.places[start:stop], lines.supplies[start:stop], lines.weights[start:stop]
    flow = cost = 0.0
    for node in range(len(places) - 1):
        flow += supplies[node] - weights[node]
        cost += abs(flow) * (places[node + 1] - places[node])
    return cost


@step
def _solve_lines(lines: Lines, size: int, share: float, search: np.void) -> bool:
    """Solve each line from the coarsest, with a radius that is `share` of its distance to f."""
    for node in range(size):
        lines.supplies[node] = max(lines.supplies[node], LEAST_SUPPLY)
        lines.weights[node] = max(lines.weights[node], EPSILON * lines.supplies[node])
    start, count, depth = 0, size, 0
    while count > _COARSEST and share > 0:
        _coarsen(lines, start, start + count)
        start, count, depth = start + count, (count + 1) >> 1, depth + 1
    longest = lines.places[size - 1] - lines.places[0]
    price = (1 - share) / longest
    for node in range(start, start + count):
        lines.directions[node] = lines.flows[node] = 0.0
    while True:
        radius = share * _distance(lines, start, start + count)
        trial = start_search(search, radius, longest, price) if radius > 0 or depth == 0 else 0.0
        for _ in range(MAX_PRICES):
            if trial == 0:
                break
            price = trial
            cost, response = clear_line(lines, start, start + count, price)
            if np.isnan(cost):
                return False
            trial = next_price(search, price, cost, response, radius, 0.1 if depth else 1e-13)
        if depth == 0:
            return trial == 0
        depth -= 1
        count = ((size - 1) >> depth) + 1
        start -= count
        _refine(lines, start, start + count)


@step
def _coarsen(lines: Lines, start: int, stop: int) -> None:
    """Append the line that merges this one's nodes in twos."""
    places, supplies, weights = lines.places, lines.supplies, lines.weights
    for left in range(start, stop, 2):
        merged, right = stop + ((left - start) >> 1), min(left + 1, stop - 1)
        supply, weight = (supplies[right], weights[right]) if right > left else (0.0, 0.0)
        supplies[merged], weights[merged] = supplies[left] + supply, weights[left] + weight
        pull = (supply + weight) / (supplies[merged] + weights[merged])
        places[merged] = min(places[left] + pull * (places[right] - places[left]), places[right])


@step
def _refine(lines: Lines, start: int, stop: int) -> None:
    """Guess this line's directions from those of the coarser line that follows it."""
    before = 0.0
    for left in range(start, stop, 2):
        merged = stop + ((left - start) >> 1)
        after, right = lines.directions[merged] * lines.flows[merged], min(left + 1, stop - 1)
        demand = lines.demands[merged] * (lines.weights[left] / lines.weights[merged])
        inside = before + lines.supplies[left] - demand
        idle = before == 0 and after == 0 and lines.weights[merged] < 2 * EPSILON
        lines.directions[left] = 0.0 if idle else 1.0 if inside > 0 else -1.0
        lines.directions[right] = lines.directions[merged]
        lines.flows[left] = lines.flows[right] = 0.0
        before = after
