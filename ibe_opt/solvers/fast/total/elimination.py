"""Solves x = b + P·x for a policy's chain, by eliminating the states of each of its components in turn.

A good policy visits few of a component's cycles, so most states cost one substitution. Each pivot is the sum of the
chances of moving on, never 1 less the chance of staying, so nothing cancels (Grassmann, Taksar and Heyman).
"""

from typing import NamedTuple

import numpy as np

from ibe_opt.arrays import Floats, Ints
from ibe_opt.solvers.fast.total import ONE, inlined, kernel, signed, unsigned
from ibe_opt.solvers.fast.total.graphs import Search, find_components

SOLVED, CLOSED, TOO_DENSE = 0, 1, 2
# Beyond this many operations for each entry, and the second number more, an iterative solver is quicker.
_WORK, _SMALL_WORK = 100, 2_000_000


class Chain(NamedTuple):
    """P in CSR form with no state leading to itself, the chance that each state `leaks` out, and b, which becomes x."""

    indptr: Ints
    indices: Ints
    data: Floats
    leaks: Floats
    x: Floats


class Factors(NamedTuple):
    """Each eliminated state's row over the later ones, by `places` in the order, and the row being eliminated."""

    places: Ints
    starts: Ints
    columns: Ints
    weights: Floats
    leaks: Floats
    row: Floats
    held: Ints

    @classmethod
    def of(cls, size: int) -> "Factors":
        places, starts, columns, held = (
            np.empty(length, dtype=np.uint32) for length in (size, size + 1, 16 * size + 50_000, size + 1)
        )
        return cls(places, starts, columns, np.empty(len(columns)), np.empty(size), np.zeros(size), held)


@kernel
def solve_chain(chain: Chain, size: int, search: Search, factors: Factors, eliminates: bool) -> int:
    """`SOLVED`; `CLOSED` if the chain may never leak; or `TOO_DENSE`, which spoils x only if it `eliminates`."""
    indptr, indices, data, leaks, x = chain
    for state in range(size):
        search.ranks[state] = 0
    count = find_components(indptr, indices, data, size, search)
    order, places = search.order, factors.places
    for at in range(unsigned(size)):
        places[order[at]] = at
    budget = _WORK * signed(indptr[size]) + _SMALL_WORK if eliminates else -1
    for component in range(unsigned(count)):
        begin, end = unsigned(search.ends[component]), unsigned(search.ends[component + ONE])
        if begin + ONE == end:
            if budget >= 0:
                state = unsigned(order[begin])
                total = x[state]
                for entry in range(indptr[state], indptr[state + ONE]):
                    total += data[entry] * x[indices[entry]]
                x[state] = total
            continue
        is_open = False
        for at in range(begin, end):
            state = unsigned(order[at])
            is_open |= leaks[state] > 0
            for entry in range(indptr[state], indptr[state + ONE]):
                is_open |= places[indices[entry]] < begin
        if not is_open:
            return CLOSED
        if budget >= 0:
            budget = _eliminate(chain, order, begin, end, factors, budget)
    return SOLVED if budget >= 0 else TOO_DENSE


@inlined
def _eliminate(chain: Chain, order: Ints, begin: int, end: int, factors: Factors, budget: int) -> int:
    """Solve for one component. Returns what is left of `budget`, or −1 on giving up."""
    indptr, indices, data, _, x = chain
    places, starts, columns, weights, leaks, row, held = factors
    starts[begin] = filled = unsigned(0)
    for at in range(begin, end):
        state, count = unsigned(order[at]), unsigned(0)
        total, leak = x[state], chain.leaks[state]
        for entry in range(indptr[state], indptr[state + ONE]):
            place = places[indices[entry]]
            if place < begin:
                total, leak = total + data[entry] * x[indices[entry]], leak + data[entry]
            else:
                held[count] = place
                count += unsigned(row[place] == 0)
                row[place] += data[entry]
        while count:
            least = unsigned(0)
            for other in range(count):
                least = other if held[other] < held[least] else least
            earliest = unsigned(held[least])
            if earliest >= at:
                break
            count -= ONE
            weight, row[earliest], held[least] = row[earliest], 0.0, held[count]
            total, leak = total + weight * x[order[earliest]], leak + weight * leaks[earliest]
            for entry in range(starts[earliest], starts[earliest + ONE]):
                mass = weight * weights[entry]
                if mass > 0:
                    held[count] = columns[entry]
                    count += unsigned(row[columns[entry]] == 0)
                    row[columns[entry]] += mass
            budget -= 2 * signed(count) + 1
        pivot, row[at] = leak, 0.0
        for other in range(count):
            pivot += row[held[other]]
        fits = budget >= 0 and filled + count <= len(columns)
        for other in range(count):
            if fits and held[other] != at:
                columns[filled], weights[filled] = held[other], row[held[other]] / pivot
                filled += ONE
            row[held[other]] = 0.0
        if not fits:
            return -1
        x[state], leaks[at], starts[at + ONE] = total / pivot, leak / pivot, filled
    for step in range(end - begin):
        at = end - ONE - step
        for entry in range(starts[at], starts[at + ONE]):
            x[order[at]] += weights[entry] * x[order[columns[entry]]]
    return budget
