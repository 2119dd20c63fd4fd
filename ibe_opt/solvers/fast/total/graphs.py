"""Strongly connected components, successors first (Tarjan's search, in Pearce's form)."""

from typing import NamedTuple

import numpy as np

from ibe_opt.arrays import Floats, Ints
from ibe_opt.solvers.fast.compiling import sized_by
from ibe_opt.solvers.fast.total import ONE, kernel, signed, unsigned

DONE = np.uint32(2**32 - 1)


class Search(NamedTuple):
    """Component c is `order[ends[c] : ends[c + 1]]`, as its states were finished. The rest is scratch space."""

    order: Ints
    ends: Ints
    ranks: Ints
    waiting: Ints
    path: Ints

    @classmethod
    def of(cls, size: int) -> "Search":
        return cls(*(np.empty(length, dtype=np.uint32) for length in (size, size + 1, size, size, 3 * size)))


@sized_by("heads")
@kernel
def find_components(starts: Ints, heads: Ints, chances: Floats, size: int, search: Search) -> int:
    """Fill `search`, and count the components. State s leads to `heads[starts[s] : starts[s + 1]]`.

    `search.ranks` must be 0, or `DONE` for a state to leave out.
    """
    order, ends, ranks, waiting, path = search.order, search.ends, search.ranks, search.waiting, search.path
    count = placed = held = depth = visited = unsigned(0)
    ends[0] = 0
    # Most models number a state before its successors, so from the last state the search stays shallow.
    for root in range(size - 1, -1, -1):
        state = unsigned(root)
        if ranks[state]:
            continue
        visited += ONE
        own, low, entry, ranks[state] = visited, visited, unsigned(starts[state]), visited
        while True:
            stop = unsigned(starts[state + ONE])
            while entry < stop:
                if chances[entry] > 0:
                    rank = unsigned(ranks[heads[entry]])
                    if rank == 0:
                        break
                    low = min(low, rank)
                entry += ONE
            if entry < stop:
                ranks[state] = low
                path[depth], path[depth + ONE], path[depth + ONE + ONE] = state, entry, own
                depth, visited, state = depth + unsigned(3), visited + ONE, unsigned(heads[entry])
                own, low, entry, ranks[state] = visited, visited, unsigned(starts[state]), visited
                continue
            if low < own:
                ranks[state], waiting[held] = low, state
                held += ONE
            else:
                top = held
                while held and ranks[waiting[held - ONE]] >= own:
                    held -= ONE
                for at in range(held, top):
                    order[placed], ranks[waiting[at]] = waiting[at], DONE
                    placed += ONE
                order[placed], ranks[state] = state, DONE
                placed, count = placed + ONE, count + ONE
                ends[count] = placed
            if not depth:
                break
            depth -= unsigned(3)
            state, entry, own = unsigned(path[depth]), unsigned(path[depth + ONE]), unsigned(path[depth + ONE + ONE])
            low = unsigned(ranks[state])
    return signed(count)
