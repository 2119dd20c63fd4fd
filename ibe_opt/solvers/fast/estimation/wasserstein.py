"""The likeliest row within a Wasserstein radius of p, and the distance between two rows.

The answer is f if a plan that cheap exists. Otherwise `active_set` finds the best row at each price for transport,
until its cost meets the radius. Mass only stays or moves to an observed state, so only those distances are read.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ibe_opt import entries
from ibe_opt.arrays import Floats, Ints
from ibe_opt.limits import MAX_DENSE_ENTRIES, check_size
from ibe_opt.mdp import MDP
from ibe_opt.models.blocks import Wasserstein
from ibe_opt.models.parameters import by_pair
from ibe_opt.solvers.fast.estimation.active_set import ActiveSet, best_flow
from ibe_opt.solvers.fast.estimation.ground import Ground, Search, fill_distances, ground_of
from ibe_opt.solvers.fast.estimation.prices import (
    EPSILON,
    LEAST_SHARE,
    LEAST_SUPPLY,
    MAX_PRICES,
    SEARCH,
    next_price,
    start_search,
)
from ibe_opt.solvers.fast.estimation.rows import (
    ROUNDING,
    bits,
    copy,
    from_bits,
    kernel,
    solve_rows,
    step,
    summing_step,
)
from ibe_opt.solvers.fast.estimation.spanning_trees import Forest, clear
from ibe_opt.solvers.fast.estimation.transport import cheapest_transport
from ibe_opt.solvers.fast.threads import SOLVED
from ibe_opt.solvers.likelihood import Likelihood


class _Room(NamedTuple):
    """One batch's working arrays. `places` and `states` give each node's position in its row, and its state."""

    forest: Forest
    active: ActiveSet
    paths: Search
    search: NDArray[np.void]
    places: Ints
    states: Ints
    table: Floats


def solve(problem: Likelihood, out: Floats, jobs: int | None) -> None:
    (block,) = problem.blocks
    assert isinstance(block, Wasserstein)
    radii = by_pair(block.radius, problem.mdp)
    _run(_rows, block, problem.mdp, problem.pairs, problem.weights, (radii, out), jobs)


def transport_costs(block: Wasserstein, first: MDP, second_data: Floats, jobs: int | None) -> Floats:
    costs = np.zeros(first.kernel.shape[0])
    if first.active.any():
        _run(_costs, block, first, np.flatnonzero(first.active), second_data, (costs,), jobs)
    return costs


def _run(
    rows: Callable[..., int], block: Wasserstein, mdp: MDP, pairs: Ints, second: Floats, rest: Any, jobs: int | None
) -> None:
    matrix = mdp.kernel
    receivers = entries.reduce_rows(matrix, second > 0)[pairs]
    sizes = entries.reduce_rows(matrix, (second > 0) | (matrix.data > 0))[pairs]
    arcs = receivers * sizes
    advice = "Use `method: mle`, which moves mass to observed states only, or a sparser source."
    check_size("Transport arcs of one pair", arcs.max(), MAX_DENSE_ENTRIES, advice)
    ground = ground_of(block, matrix, second > 0, arcs.sum())
    size, most = int(sizes.max()), int(arcs.max())

    def batch(part: Ints, indptr: Ints) -> int:
        places, states = np.empty((2, size), np.uint32)
        search, table = np.zeros(1, SEARCH), np.empty(most)
        room = _Room(Forest.of_size(size), ActiveSet.of_size(size), Search.on(ground), search, places, states, table)
        return rows(part, indptr, matrix.indices, matrix.data, second, ground, room, *rest)

    solve_rows(batch, mdp, pairs, jobs=jobs, entry_cost=500 + 20 * float(receivers.mean()))


@kernel
def _costs(
    pairs: Ints, indptr: Ints, indices: Ints, first: Floats, second: Floats, ground: Ground, room: _Room, out: Floats
) -> int:
    for pair in pairs:
        start, stop = indptr[pair], indptr[pair + 1]
        p, f = first[start:stop], second[start:stop]
        gainers, _, size = _number_nodes(p, f, indices[start:stop], room)
        table = room.table[: gainers * size].reshape(gainers, size)
        longest = _read_distances(ground, room, start, table, np.int64(0), gainers)
        out[pair] = _distance(p, f, room, table, gainers, longest, 0.0)
        if np.isnan(out[pair]):
            return pair
    return SOLVED


@kernel
def _rows(
    pairs: Ints,
    indptr: Ints,
    indices: Ints,
    center: Floats,
    weights: Floats,
    ground: Ground,
    room: _Room,
    radii: Floats,
    out: Floats,
) -> int:
    for pair in pairs:
        start, stop = indptr[pair], indptr[pair + 1]
        p, f, q, radius = center[start:stop], weights[start:stop], out[start:stop], radii[pair]
        gainers, observed, size = _number_nodes(p, f, indices[start:stop], room)
        table = room.table[: observed * size].reshape(observed, size)
        longest = _read_distances(ground, room, start, table, np.int64(0), gainers)
        enough = radius * (1 + ROUNDING)
        moved, distance = _least_distance(p, f, room, table, gainers)
        # Guesses of λ. From an empty forest a high one is cheapest, and from the cheapest plan, a low one.
        guess = moved * (1.3 - radius / distance) / max(radius, distance / 5)
        if distance <= enough:
            distance = _distance(p, f, room, table, gainers, longest, enough)
            guess = 2 * moved * (1 - radius / distance) / distance if distance < np.inf else 1 / longest
        if distance <= enough and distance < np.inf:
            copy(f, q)
            continue
        longest = max(longest, _read_distances(ground, room, start, table, gainers, observed))
        if np.isnan(distance) or not _spend_radius(p, f, room, table, radius, longest, guess, q):
            return pair
    return SOLVED


@step
def _number_nodes(p: Floats, f: Floats, successors: Ints, room: _Room) -> tuple[int, int, int]:
    """List the states that gain, then the other observed ones, then the rest with mass. Returns where each ends."""
    gainers = observed = 0
    for j in range(len(p)):
        gainers += f[j] > p[j]
        observed += f[j] > 0
    first, second, third = 0, gainers, observed
    for j in range(len(p)):
        if f[j] > p[j]:
            node, first = first, first + 1
        elif f[j] > 0:
            node, second = second, second + 1
        elif p[j] > 0:
            node, third = third, third + 1
        else:
            continue
        room.places[node], room.states[node] = j, successors[j]
    clear(room.forest, third)
    return gainers, observed, third


@step
def _read_distances(ground: Ground, room: _Room, first: int, table: Floats, start: int, stop: int) -> float:
    """Fill these lines of `table`, for the row from the entry `first`. Returns their greatest finite distance."""
    states, longest = room.states[: table.shape[1]], 0
    for head in range(start, stop):
        line = table[head]
        fill_distances(ground, room.paths, first, room.places, states, head, line)
        for j in range(len(line)):
            longest = max(longest, bits(line[j] if line[j] < np.inf else 0.0))
    return from_bits(longest)


@summing_step
def _least_distance(p: Floats, f: Floats, room: _Room, table: Floats, gainers: int) -> tuple[float, float]:
    """The mass that must move, and a lower bound on its cost: each giver's goes to its nearest gainer."""
    size = table.shape[1]
    nearest = room.active.scores[gainers:size]
    for j in range(len(nearest)):
        nearest[j] = np.inf
    for head in range(gainers):
        line = table[head, gainers:]
        for j in range(len(nearest)):
            nearest[j] = min(nearest[j], line[j])
    moved = cost = 0.0
    for j in range(len(nearest)):
        surplus = p[room.places[gainers + j]] - f[room.places[gainers + j]]
        moved += surplus
        cost += surplus * nearest[j] if nearest[j] < np.inf else 0.0
    return moved, cost


@step
def _distance(p: Floats, f: Floats, room: _Room, table: Floats, gainers: int, longest: float, enough: float) -> float:
    surplus = room.active.demands[: table.shape[1]]
    for node in range(len(surplus)):
        surplus[node] = p[room.places[node]] - f[room.places[node]]
    return cheapest_transport(room.forest, table, surplus, gainers, longest, enough, room.active.scores)


@step
def _spend_radius(
    p: Floats, f: Floats, room: _Room, table: Floats, radius: float, longest: float, guess: float, q: Floats
) -> bool:
    active, search, places = room.active, room.search[0], room.places[: table.shape[1]]
    for node, j in enumerate(places):
        active.supplies[node] = max(p[j], LEAST_SUPPLY)
        active.weights[node] = max(f[j], EPSILON * active.supplies[node])
    price = start_search(search, radius, longest, guess)
    for _ in range(MAX_PRICES):
        cost, response = best_flow(room.forest, active, table, price)
        if np.isnan(cost):
            return False
        price = next_price(search, price, cost, response, radius, 1e-13)
        if price == 0:
            break
    for j in range(len(q)):
        q[j] = 0.0
    for node, j in enumerate(places):
        share = active.demands[node] / active.supplies[node]
        q[j] = active.demands[node] if f[j] > 0 else share * p[j] if share > LEAST_SHARE else 0.0
    return price == 0
