"""One player's finite set of moves, as a graph: the loops that it can keep to, and the ways out of them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph, csr_array

from ibe_opt import entries
from ibe_opt.arrays import Bools, Floats, Ints
from ibe_opt.planning.nature import Rows
from ibe_opt.solvers.fast.planning.loops import prune_moves


@dataclass(frozen=True, eq=False)
class Moves:
    """Move m belongs to state `owners[m]`, pays `rewards[m]` and leads to row m of `matrix`, which stores no zeros.

    An empty row ends the process. `free` marks the moves whose reward counts as 0 on a loop.
    """

    owners: Ints
    matrix: csr_array
    rewards: Floats
    free: Bools

    @property
    def n_states(self) -> int:
        return int(self.matrix.shape[1])

    def take(self, chosen: Any) -> Moves:
        return Moves(self.owners[chosen], self.matrix[chosen], self.rewards[chosen], self.free[chosen])

    def joined(self, other: Moves) -> Moves:
        return Moves(
            np.concatenate([self.owners, other.owners]),
            sparse.vstack([self.matrix, other.matrix], format="csr"),
            np.concatenate([self.rewards, other.rewards]),
            np.concatenate([self.free, other.free]),
        )

    def merged(self, nodes: Ints) -> Moves:
        """The same moves between groups of states, which `nodes` numbers from 0."""
        matrix = self.matrix
        rows = Rows(matrix.indptr, nodes[matrix.indices], matrix.data)
        return replace(self, owners=nodes[self.owners], matrix=as_matrix(rows, int(nodes.max()) + 1))

    def negated(self) -> Moves:
        return replace(self, rewards=-self.rewards)

    def with_stops(self, owners: Ints, rewards: Floats) -> Moves:
        """These moves, and one that pays `rewards` for each of `owners` and leads to a new last state."""
        matrix, shape = self.matrix, (len(owners), self.n_states + 1)
        widened = csr_array((matrix.data, matrix.indices, matrix.indptr), shape=(matrix.shape[0], shape[1]))
        ends = csr_array((np.ones(len(owners)), np.full(len(owners), self.n_states), np.arange(len(owners) + 1)), shape)
        return replace(self, matrix=widened).joined(Moves(owners, ends, rewards, np.zeros(len(owners), dtype=bool)))

    def owning(self, chosen: Any) -> Bools:
        """The states that have one of the `chosen` moves."""
        return np.bincount(self.owners[chosen], minlength=self.n_states) > 0

    def tails(self) -> Ints:
        """The state from which each entry of the matrix leaves."""
        return entries.spread(self.matrix, self.owners)

    def everywhere(self, holds: Bools) -> Bools:
        """The moves that go on, and for whose every entry `holds` is true."""
        return entries.reduce_rows(self.matrix, holds, np.minimum) > 0

    def stay_within(self, labels: Ints) -> Bools:
        return self.everywhere(labels[self.matrix.indices] == labels[self.tails()])

    def components(self, kept: Bools, connection: str) -> Ints:
        """The number of each state's `strong` or `weak` component, along the `kept` moves."""
        edges = entries.spread(self.matrix, kept)
        graph = _graph(self.tails()[edges], self.matrix.indices[edges], self.n_states)
        return np.asarray(csgraph.connected_components(graph, connection=connection)[1])

    def best(self, worth: Floats) -> tuple[Floats, Ints]:
        """Each state's greatest `worth`, and its first move that has it; −∞ and −1 for a state without moves."""
        top = np.full(self.n_states, -np.inf, dtype=worth.dtype)
        np.maximum.at(top, self.owners, worth)
        return top, self.first(worth == top[self.owners])

    def first(self, marked: Bools) -> Ints:
        """Each state's first marked move, or −1."""
        first = np.full(self.n_states, len(marked))
        np.minimum.at(first, self.owners[marked], np.flatnonzero(marked))
        return np.where(first < len(marked), first, -1)


def as_matrix(rows: Rows, n_states: int) -> csr_array:
    """A copy of `rows` with neither repeats nor zeros."""
    parts = (rows.data.copy(), rows.indices.astype(np.int32), rows.indptr.astype(np.int32))
    matrix = csr_array(parts, shape=(len(rows.indptr) - 1, n_states))
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix


def as_rows(matrix: csr_array) -> Rows:
    return Rows(matrix.indptr.astype(np.uint32), matrix.indices.astype(np.uint32), matrix.data.copy())


def end_components(moves: Moves, allowed: Bools) -> tuple[Ints, Bools]:
    """The largest sets of states that the `allowed` moves can stay in for ever and travel all over.

    Returns a number for each state, which is its own if it lies in no such set, and the moves that stay in one.
    """
    states = np.arange(moves.n_states)
    if not allowed.any():
        return states, allowed
    # Waiting keeps a state from being pruned, and joins it to no other.
    waits = allowed & moves.stay_within(states)
    kept = allowed & ~waits & (np.diff(moves.matrix.indptr) > 0)
    entering = moves.matrix.tocsc()
    graph = (entering.indptr.astype(np.int64), entering.indices.astype(np.int64), moves.owners.astype(np.int64))
    while True:
        prune_moves(*graph, kept, np.bincount(moves.owners[kept], minlength=len(states)), np.empty_like(states))
        labels = moves.components(kept, "strong")
        staying = kept & moves.stay_within(labels)
        if np.array_equal(staying, kept):
            return labels, kept | waits
        kept = staying


def sure_to_reach(moves: Moves, goals: Bools) -> tuple[Bools, Bools]:
    """The states that can reach `goals` with probability 1, and the moves that keep to such states."""
    kept, entering = np.ones(len(moves.owners), dtype=bool), moves.matrix.tocsc()
    graph = (entering.indptr.astype(np.int64), entering.indices.astype(np.int64), moves.owners.astype(np.int64))
    while True:
        reaches = np.isfinite(distances_to(moves, kept, goals))
        if (reaches | ~moves.owning(kept)).all():
            return reaches, kept
        kept &= reaches[moves.owners]
        counts = np.bincount(moves.owners[kept], minlength=len(goals)) + goals
        prune_moves(*graph, kept, counts, np.empty(len(goals), dtype=np.int64))


def distances_to(moves: Moves, allowed: Bools, goals: Bools, *, forwards: bool = False) -> Floats:
    """The fewest `allowed` moves after which each state may be in `goals`, or `forwards` from them; else infinite."""
    if not goals.any():
        return np.full(moves.n_states, np.inf)
    edges = entries.spread(moves.matrix, allowed)
    heads, tails = moves.matrix.indices[edges], moves.tails()[edges]
    graph = _graph(tails, heads, moves.n_states) if forwards else _graph(heads, tails, moves.n_states)
    return np.asarray(csgraph.dijkstra(graph, indices=np.flatnonzero(goals), unweighted=True, min_only=True))


def with_ways_out(moves: Moves, chosen: Ints, allowed: Bools, ends: Bools) -> tuple[Ints, Bools]:
    """Redirect, by `allowed` moves, the states from which the `chosen` ones never lead to `ends`.

    Returns the new choice, and the states that have no way out.
    """
    taken = np.zeros(len(allowed), dtype=bool)
    taken[chosen[chosen >= 0]] = True
    leaves = np.isfinite(distances_to(moves, taken, ends))
    if leaves.all():
        return chosen, ~leaves
    allowed = allowed | taken
    distances = distances_to(moves, allowed, leaves)
    nearest = entries.reduce_rows(moves.matrix, distances[moves.matrix.indices], np.minimum, np.inf)
    closer = moves.first(allowed & (nearest < distances[moves.owners]))
    return np.where(closer >= 0, closer, chosen), np.isinf(distances)


def _graph(tails: Ints, heads: Ints, size: int) -> csr_array:
    return csr_array((np.ones(len(tails)), (tails.astype(np.int32), heads.astype(np.int32))), shape=(size, size))
