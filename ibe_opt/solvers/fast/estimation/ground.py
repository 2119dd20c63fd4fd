"""The distances among one row's successors. A table of all distances is made only where it is small."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csgraph, csr_array

from ibe_opt import entries
from ibe_opt.arrays import Bools, Floats, Ints
from ibe_opt.limits import MAX_DENSE_ENTRIES
from ibe_opt.models.blocks import Wasserstein
from ibe_opt.solvers.fast.estimation.rows import step, summing_step
from ibe_opt.solvers.fast.paths import lengths_within_rows

# Up to this size, finding all paths at once costs little.
_SMALL_GRAPH = 100


class Ground(NamedTuple):
    """One of four forms; the arrays of the others are empty.

    Attributes
    ----------
    table : (S, S)
        The distance to each state from each state.
    points : (S, d)
    within, firsts
        The distances to each entry from its row's successors, and where each entry's start.
    starts, tails, lengths
        The arcs that enter each state.
    islands : (S,)
        No path joins states whose numbers differ.
    """

    table: Floats = np.empty((0, 0))
    points: Floats = np.empty((0, 0))
    within: Floats = np.empty(0)
    firsts: Ints = np.empty(0, np.int64)
    starts: Ints = np.empty(0, np.int32)
    tails: Ints = np.empty(0, np.int32)
    lengths: Floats = np.empty(0)
    islands: Ints = np.empty(0, np.int32)


class Search(NamedTuple):
    """One thread's room for shortest paths. Between searches `reached` is infinite and `wanted` is False."""

    reached: Floats
    wanted: Ints
    touched: Ints
    keys: Floats
    heap: Ints

    @classmethod
    def on(cls, ground: Ground) -> "Search":
        states, arcs = len(ground.islands), len(ground.tails) + 1
        marks = np.zeros(states, np.int8), np.empty(states, np.int32)
        return cls(np.full(states, np.inf), *marks, np.empty(arcs), np.empty(arcs, np.int32))


def ground_of(block: Wasserstein, kernel: csr_array, receives: Bools, wanted: float) -> Ground:
    """The quickest form for reading about `wanted` distances, to the entries that `receives` marks."""
    states = kernel.shape[1]
    tabulate = states**2 <= min(wanted, MAX_DENSE_ENTRIES)
    if block.graph is None:
        return _of_points(np.array(block.points), tabulate)
    arcs = np.fromiter(block.graph.edges(data="weight"), [("tail", "i4"), ("head", "i4"), ("length", "f8")])
    entering = csr_array((arcs["length"], (arcs["head"], arcs["tail"])), shape=(states, states))
    if tabulate or states <= _SMALL_GRAPH:
        return Ground(table=csgraph.dijkstra(entering))
    if entries.reduce_rows(kernel, receives) @ np.diff(kernel.indptr).astype(float) <= MAX_DENSE_ENTRIES:
        within, firsts = lengths_within_rows(entering, kernel, receives, block.graph.graph.setdefault("entering", {}))
        return Ground(within=within, firsts=firsts)
    islands = csgraph.connected_components(entering, connection="weak")[1]
    starts, tails, islands = (part.astype(np.int32) for part in (entering.indptr, entering.indices, islands))
    return Ground(starts=starts, tails=tails, lengths=entering.data, islands=islands)


def _of_points(points: Floats, tabulate: bool) -> Ground:
    if not tabulate:
        return Ground(points=points)
    from scipy.spatial.distance import cdist

    return Ground(table=cdist(points, points))


@summing_step
def fill_distances(
    ground: Ground, search: Search, first: int, places: Ints, states: Ints, node: int, out: Floats
) -> None:
    """The distance from each of `states` to the one at `node`. Their entries are `first` plus their `places`."""
    head = np.int64(states[node])
    if len(ground.within):
        for j in range(len(states)):
            out[j] = ground.within[ground.firsts[first + places[node]] + places[j]]
    elif len(ground.table):
        line = ground.table[head]
        for j in range(len(states)):
            out[j] = line[states[j]]
    elif len(ground.points):
        for j in range(len(states)):
            total = 0.0
            for axis in range(ground.points.shape[1]):
                difference = ground.points[states[j], axis] - ground.points[head, axis]
                total += difference * difference
            out[j] = np.sqrt(total)
    else:
        _shortest_paths(ground, search, states, head, out)


@step
def _shortest_paths(ground: Ground, search: Search, states: Ints, head: int, out: Floats) -> None:
    """Dijkstra's search backwards from `head`. It stops at the last of `states`, so local moves stay cheap."""
    reached, wanted, touched, keys, heap = search
    missing = 0
    for state in states:
        wanted[state] = ground.islands[state] == ground.islands[head]
        missing += wanted[state]
    reached[head], touched[0], keys[0], heap[0] = 0.0, head, 0.0, head
    count = queued = 1
    while queued and missing:
        distance, state = keys[0], heap[0]
        queued -= 1
        _sift_down(keys, heap, queued)
        if distance > reached[state]:
            continue
        missing -= wanted[state]
        for arc in range(ground.starts[state], ground.starts[state + 1]):
            tail, further = ground.tails[arc], distance + ground.lengths[arc]
            if further >= reached[tail]:
                continue
            if reached[tail] == np.inf:
                touched[count] = tail
                count += 1
            reached[tail], slot = further, queued
            queued += 1
            while slot and keys[(slot - 1) >> 1] > further:
                above = (slot - 1) >> 1
                keys[slot], heap[slot], slot = keys[above], heap[above], above
            keys[slot], heap[slot] = further, tail
    for j in range(len(states)):
        out[j], wanted[states[j]] = reached[states[j]], False
    for j in range(count):
        reached[touched[j]] = np.inf


@step
def _sift_down(keys: Floats, heap: Ints, size: int) -> None:
    """Replace the top of the heap with the entry at `size`."""
    key, slot = keys[size], 0
    while 2 * slot + 1 < size:
        left = 2 * slot + 1
        below = left + 1 if left + 1 < size and keys[left + 1] < keys[left] else left
        if keys[below] >= key:
            break
        keys[slot], heap[slot], slot = keys[below], heap[below], below
    keys[slot], heap[slot] = key, heap[size]
