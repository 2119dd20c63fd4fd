"""Shortest paths between the successors of each row, by searches that stop once they have found them all."""

from heapq import heappop, heappush

import numpy as np

from ibe_opt.arrays import Floats, Ints
from ibe_opt.solvers.fast.compiling import kernels
from ibe_opt.solvers.fast.planning import signed


@kernels()
def lengths_within_rows(
    graph: tuple[Ints, Ints, Floats], kernel: tuple[Ints, Ints], origins: tuple[Ints, Ints, Ints], table: Floats
) -> None:
    """`origins` lists, by state, the pairs that it is an origin in, and where in `table` its lengths to their
    successors go."""
    (arcs, heads, weights), (indptr, indices), (starts, pairs, firsts) = graph, kernel, origins
    lengths, wanted_by = np.full(len(starts) - 1, np.inf), np.full(len(starts) - 1, -1)
    for origin in range(len(lengths)):
        missing = 0
        for pair in pairs[starts[origin] : starts[origin + 1]]:
            for state in indices[indptr[pair] : indptr[pair + 1]]:
                missing += wanted_by[state] != origin
                wanted_by[state] = origin
        heap, touched, lengths[origin] = [(0.0, origin)], [origin], 0.0
        while missing and heap:
            length, tail = heappop(heap)
            if length == lengths[tail]:
                missing -= wanted_by[tail] == origin
                for arc in range(arcs[tail], arcs[tail + 1]):
                    head = signed(heads[arc])
                    if length + weights[arc] < lengths[head]:
                        lengths[head] = length + weights[arc]
                        heappush(heap, (lengths[head], head))
                        touched.append(head)
        for at in range(starts[origin], starts[origin + 1]):
            for place, state in enumerate(indices[indptr[pairs[at]] : indptr[pairs[at] + 1]]):
                table[firsts[at] + place] = lengths[state]
        for state in touched:
            lengths[state] = np.inf
