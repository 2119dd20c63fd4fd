"""Shortest paths between the successors of each row.

Dijkstra's searches stop once they have found them all, which is soon if moves are local. Where they would cross most
of a graph of short paths, Bellman and Ford's sweeps serve `WIDTH` origins at once. Both give the same sums.
"""

from heapq import heappop, heappush
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ibe_opt import entries
from ibe_opt.arrays import Bools, Floats, Ints
from ibe_opt.solvers.fast.compiling import kernels, steps
from ibe_opt.solvers.fast.intrinsics import WIDTH, aligned, in_any_lane, least, spread, vectors, write_lane

Graph = tuple[Ints, Ints, Floats]
# The kernel's pattern; then, by state, the pairs that it is an origin in, and where in the table those lengths start.
Wanted = tuple[Ints, Ints, Ints, Ints, Ints]

# The origins whose searches show which method suits.
_PROBES = 32
# A search of the whole graph costs about as much as this many sweeps for one origin.
_SWEEPS = 100


def lengths_within_rows(
    arcs: csr_array, kernel: csr_array, is_origin: Bools, kept: dict[Any, Any]
) -> tuple[Floats, Ints]:
    """The lengths from each entry that `is_origin` to its row's successors, and where each entry's start.

    A model's draws and plans all ask the same, so the last answer is `kept`.
    """
    parts = (arcs.indptr, arcs.indices, arcs.data, kernel.indptr, kernel.indices, is_origin)
    asked, found = kept.get("within rows", ((), None))
    if found is None or not all(map(np.array_equal, asked, parts)):
        kept["within rows"] = parts, (found := _within_rows(arcs, kernel, is_origin))
    return found


def _within_rows(arcs: csr_array, kernel: csr_array, is_origin: Bools) -> tuple[Floats, Ints]:
    states, pairs = kernel.shape[1], entries.entry_rows(kernel)
    sizes = np.diff(kernel.indptr)[pairs] * is_origin
    firsts, table = np.cumsum(sizes, dtype=np.int64) - sizes, np.empty(sizes.sum())
    origins = np.flatnonzero(is_origin)[np.argsort(kernel.indices[is_origin], kind="stable")]
    starts = np.searchsorted(kernel.indices[origins], np.arange(states + 1))
    wanted = kernel.indptr, kernel.indices, starts, pairs[origins], firsts[origins]
    left, leaving = np.flatnonzero(np.diff(starts)), (arcs.indptr, arcs.indices, arcs.data)
    probes = left[:: 1 + len(left) // _PROBES].copy()
    if most := _SWEEPS * _search(leaving, wanted, probes, table) // max(1, states * len(probes)):
        entering = csr_array(arcs.T)
        room = aligned(states)[: WIDTH * states]
        left = left[_sweep((entering.indptr, entering.indices, entering.data), wanted, left, most, room, table) :]
    _search(leaving, wanted, left, table)
    return table, firsts


@kernels()
def _search(leaving: Graph, wanted: Wanted, origins: Ints, table: Floats) -> int:
    """Returns how many states the searches settled."""
    (arcs, heads, weights), (indptr, indices, starts, pairs, _) = leaving, wanted
    lengths, wanted_by, settled = np.full(len(starts) - 1, np.inf), np.full(len(starts) - 1, -1), 0
    for origin in origins:
        missing = 0
        for pair in pairs[starts[origin] : starts[origin + 1]]:
            for state in indices[indptr[pair] : indptr[pair + 1]]:
                missing += wanted_by[state] != origin
                wanted_by[state] = origin
        heap, touched, lengths[origin] = [(0.0, origin)], [origin], 0.0
        while missing and heap:
            length, tail = heappop(heap)
            if length == lengths[tail]:
                missing, settled = missing - (wanted_by[tail] == origin), settled + 1
                for arc in range(arcs[tail], arcs[tail + 1]):
                    head = np.int64(heads[arc])
                    if length + weights[arc] < lengths[head]:
                        lengths[head] = length + weights[arc]
                        heappush(heap, (lengths[head], head))
                        touched.append(head)
        _write(wanted, origin, lengths, table)
        for state in touched:
            lengths[state] = np.inf
    return settled


@kernels(allocate=False)
def _sweep(entering: Graph, wanted: Wanted, origins: Ints, most: int, room: Floats, table: Floats) -> int:
    """Returns how many of `origins` were done before some needed over `most` sweeps."""
    (arcs, tails, weights), lengths, states = entering, vectors(room), len(room) // WIDTH
    for first in range(0, len(origins), WIDTH):
        lanes = min(WIDTH, len(origins) - first)
        for state in range(states):
            lengths[state] = np.inf
        for lane in range(lanes):
            write_lane(lengths, origins[first + lane], lane, 0.0)
        changes, sweeps = spread(1.0), 0
        while in_any_lane(changes):
            if sweeps == most:
                return first
            changes, sweeps = spread(0.0), sweeps + 1
            for step in range(states):
                here = np.uint64(step if sweeps & 1 else states - 1 - step)
                shortest = lengths[here]
                for arc in range(np.uint64(arcs[here]), np.uint64(arcs[here + np.uint64(1)])):
                    shortest = least(lengths[tails[arc]] + weights[arc], shortest)
                changes += shortest < lengths[here]
                lengths[here] = shortest
        for lane in range(lanes):
            _write(wanted, origins[first + lane], room[lane::WIDTH], table)
    return len(origins)


@steps()
def _write(wanted: Wanted, origin: int, lengths: Floats, table: Floats) -> None:
    indptr, indices, starts, pairs, firsts = wanted
    for at in range(starts[origin], starts[origin + 1]):
        for place, state in enumerate(indices[indptr[pairs[at]] : indptr[pairs[at] + 1]]):
            table[firsts[at] + place] = lengths[state]
