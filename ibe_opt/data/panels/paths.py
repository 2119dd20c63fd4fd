"""The likelihood of gaps of several steps, and how often their paths are expected to use each move.

A gap of k steps from i to j has likelihood Pᵏ[i, j], and uses the move a → b in expectation
Σₜ Pᵗ[i, a] · P[a, b] · Pᵏ⁻¹⁻ᵗ[b, j] / Pᵏ[i, j] times. That is P[a, b] times the gradient of the log-likelihood, so
one pass forward and one backward give it for all gaps. Gaps from one pair, with one later action, share both passes.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from scipy.sparse import csr_array, diags_array, vstack

from ibe_opt.arrays import Bools, Floats, Ints, ranges
from ibe_opt.errors import InputError

OPEN = -1
# Up to here dense products are quicker however sparse the moves; beyond, an arc costs about this many of their terms.
SMALL_STATES, _TERMS_AN_ARC = 64, 50
_MOST_ARCS, _MOST_DENSE_STATES, _BLOCK_CELLS = 30_000_000, 4_000, 2_000_000


@dataclass(frozen=True, eq=False)
class LongGaps:
    """Each takes `pair`, then the action `later` for the rest of its `length`, and was seen `weight` times.

    `end` is the state that it ends in, or `OPEN` for any that is not terminal.
    """

    pair: Ints
    later: Ints
    length: Ints
    end: Ints
    weight: Floats


class Paths(Protocol):
    def flows(self, probabilities: Floats) -> tuple[Floats, Floats]:
        """Each gap's likelihood, and the expected count of each move. A gap of likelihood 0 adds none."""


@dataclass(frozen=True, eq=False)
class _Allowed:
    """The allowed moves, and below them a row for each state in which a terminal one may stay.

    `row[s, a]` is the row that an unobserved step under action a takes from state s.
    """

    matrix: csr_array
    row: Ints
    terminal: Bools

    def padded(self, probabilities: Floats) -> Floats:
        return np.append(probabilities, np.ones(self.matrix.nnz - len(probabilities)))

    def leaving(self, rows: Ints) -> tuple[Ints, Ints]:
        """Every entry of `rows`: its position among them, and in the matrix."""
        return ranges(self.matrix.indptr[rows], self.matrix.indptr[rows + 1])


def paths_for(gaps: LongGaps, allowed: csr_array, terminal: Bools, *, is_exact: bool) -> Paths:
    """`allowed` (S·A, S) stores the moves. With `is_exact`, no path waits in a terminal state for its visit."""
    size = len(terminal)
    stays = csr_array(diags_array((terminal & (not is_exact)).astype(np.float64)))
    stays.eliminate_zeros()
    has_moves = (np.diff(allowed.indptr) > 0).reshape(size, -1)
    row = np.arange(allowed.shape[0]).reshape(size, -1)
    # A state with one action leaves no choice, whatever `between` says.
    row = np.where(has_moves.sum(axis=1, keepdims=True) == 1, (row * has_moves).sum(axis=1, keepdims=True), row)
    row = np.where(terminal[:, None], allowed.shape[0] + np.arange(size)[:, None], row)
    moves = _Allowed(csr_array(vstack([allowed, stays], format="csr")), row, terminal)
    origins = _Origins.of(gaps, row.shape[1])
    if size > SMALL_STATES:
        dense_cost = origins.longest.sum() * size**2 / _TERMS_AN_ARC if size <= _MOST_DENSE_STATES else np.inf
        if layers := _layers(gaps, moves, origins, min(dense_cost, _MOST_ARCS)):
            return _Trellis(gaps, moves, layers)
    if size > _MOST_DENSE_STATES:
        raise InputError(
            f"The paths across this panel's gaps have over {_MOST_ARCS:,} moves. Give a longer `step`, or split the "
            "longest gaps by giving their later rows a new id."
        )
    return _Dense(gaps, moves, origins)


def _ratios(weight: Floats, likelihood: Floats) -> Floats:
    return np.divide(weight, likelihood, out=np.zeros(len(weight)), where=likelihood > 1e-290)


@dataclass(frozen=True, eq=False)
class _Origins:
    """The distinct starts of gaps, each with its `longest` gap. Gap g has the start `of_gap[g]`."""

    pair: Ints
    later: Ints
    longest: Ints
    of_gap: Ints

    @classmethod
    def of(cls, gaps: LongGaps, n_actions: int) -> "_Origins":
        keys, of_gap = np.unique(gaps.pair.astype(np.int64) * n_actions + gaps.later, return_inverse=True)
        longest = np.zeros(len(keys), dtype=np.int64)
        np.maximum.at(longest, of_gap, gaps.length)
        return cls(keys // n_actions, keys % n_actions, longest, of_gap)


@dataclass(frozen=True, eq=False)
class _Layer:
    """One step: arcs from nodes `tail` of the layer before to this one's `head`, by the move `entry`.

    A node is an origin and a state. Each of `gap` may end at its `node`.
    """

    size: int
    tail: Ints
    head: Ints
    entry: Ints
    gap: Ints
    node: Ints


def _layers(gaps: LongGaps, moves: _Allowed, origins: _Origins, most_arcs: float) -> list[_Layer]:
    """The paths that lead to where a gap was seen to end. Empty if finding them takes more than `most_arcs`."""
    size, layers = len(moves.terminal), []
    origin, rows, nodes = np.arange(len(origins.pair)), origins.pair, np.arange(len(origins.pair))
    order = np.argsort(gaps.length, kind="stable")
    by_length = np.split(order, np.searchsorted(gaps.length[order], np.arange(2, gaps.length.max() + 1)))
    for step, ending in enumerate(by_length, start=1):
        most_arcs -= (moves.matrix.indptr[rows + 1] - moves.matrix.indptr[rows]).sum()
        if most_arcs < 0:
            return []
        tail, entry = moves.leaving(rows)
        keys, head = np.unique(origin[tail] * size + moves.matrix.indices[entry], return_inverse=True)
        origin, state = np.divmod(keys, size)
        base, end = origins.of_gap[ending] * size, gaps.end[ending]
        bounds = (np.where(end == OPEN, 0, end), np.where(end == OPEN, size, end + 1))
        gap, node = ranges(*(np.searchsorted(keys, base + bound) for bound in bounds))
        fits = (end[gap] != OPEN) | ~moves.terminal[state[node]]
        arcs = (part.astype(np.int32) for part in (nodes[tail], head, entry))
        layers.append(_Layer(len(keys), *arcs, gap=ending[gap[fits]], node=node[fits]))  # type: ignore[misc]
        nodes = np.flatnonzero(origins.longest[origin] > step)
        origin = origin[nodes]
        rows = moves.row[state[nodes], origins.later[origin]]
    onward: Ints = np.empty(0, dtype=np.int32)
    for at, layer in reversed(list(enumerate(layers))):
        useful = np.bincount(np.append(layer.node, onward), minlength=layer.size)[layer.head] > 0
        onward = layer.tail[useful]
        layers[at] = _Layer(layer.size, onward, layer.head[useful], layer.entry[useful], layer.gap, layer.node)
    return layers


@dataclass(frozen=True, eq=False)
class _Trellis:
    """Sparse passes, over the arcs that some gap may have taken."""

    gaps: LongGaps
    moves: _Allowed
    layers: list[_Layer]

    def flows(self, probabilities: Floats) -> tuple[Floats, Floats]:
        chance, weight = self.moves.padded(probabilities), self.gaps.weight
        along, reached = [], []
        forward: Any = np.ones(len(weight))
        for layer in self.layers:
            along.append(forward[layer.tail] * chance[layer.entry])
            forward = np.bincount(layer.head, along[-1], layer.size)
            reached.append(forward[layer.node])
        ending = np.concatenate([layer.gap for layer in self.layers])
        likelihood = np.bincount(ending, np.concatenate(reached), len(weight)).astype(np.float64)
        ratios, onward = _ratios(weight, likelihood), np.empty(0)
        tails: Ints = np.empty(0, dtype=np.int32)
        for layer, flow in zip(reversed(self.layers), reversed(along), strict=True):
            backward = np.bincount(np.append(layer.node, tails), np.append(ratios[layer.gap], onward), layer.size)
            ahead = backward[layer.head]
            flow *= ahead
            tails, onward = layer.tail, ahead * chance[layer.entry]
        used = np.concatenate([layer.entry for layer in self.layers])
        counts = np.bincount(used, np.concatenate(along), len(chance)).astype(np.float64)
        return likelihood, counts[: len(probabilities)]


@dataclass(frozen=True, eq=False)
class _Block:
    """Origins with one later action. Each of `gap` ends at `cell`: its last step, its origin here, and its state."""

    shape: tuple[int, int, int]
    first: tuple[Ints, Ints]
    later: tuple[Ints, Ints]
    gap: Ints
    cell: tuple[Ints, Ints, Ints]


class _Dense:
    """Dense passes, for a block of origins at a time."""

    def __init__(self, gaps: LongGaps, moves: _Allowed, origins: _Origins) -> None:
        self.gaps, self.moves = gaps, moves
        self.blocks = list(self._blocks(origins))

    def _blocks(self, origins: _Origins) -> Iterator[_Block]:
        gaps, moves, size = self.gaps, self.moves, len(self.moves.terminal)
        for action in np.unique(origins.later):
            left, later = np.flatnonzero(origins.later == action), moves.leaving(moves.row[:, action])
            left = left[np.argsort(-origins.longest[left], kind="stable")]
            while len(left):
                steps = int(origins.longest[left[0]])
                chosen, left = np.split(left, [max(_BLOCK_CELLS // (steps * size), 1)])
                place = np.full(len(origins.pair), -1)
                place[chosen] = np.arange(len(chosen))
                gap = np.flatnonzero(place[origins.of_gap] >= 0)
                cell = (gaps.length[gap] - 1, place[origins.of_gap[gap]], gaps.end[gap])
                yield _Block((steps, len(chosen), size), moves.leaving(origins.pair[chosen]), later, gap, cell)

    def flows(self, probabilities: Floats) -> tuple[Floats, Floats]:
        chance, columns = self.moves.padded(probabilities), self.moves.matrix.indices
        likelihood, gradient = np.empty(len(self.gaps.weight)), np.zeros(len(chance))
        goes_on = (~self.moves.terminal).astype(np.float64)
        for block in self.blocks:
            (steps, _, size), (origin, first), (state, later) = block.shape, block.first, block.later
            forward, backward, kernel = np.zeros(block.shape), np.zeros(block.shape), np.zeros((size, size))
            forward[0, origin, columns[first]], kernel[state, columns[later]] = chance[first], chance[later]
            for step in range(1, steps):
                np.dot(forward[step - 1], kernel, out=forward[step])
            is_open = block.cell[2] == OPEN
            open_cells = (block.cell[0][is_open], block.cell[1][is_open])
            found = forward[block.cell]
            found[is_open] = forward[open_cells] @ goes_on
            likelihood[block.gap], ratios = found, _ratios(self.gaps.weight[block.gap], found)
            np.add.at(backward, block.cell, np.where(is_open, 0.0, ratios))
            backward[open_cells] += np.outer(ratios[is_open], goes_on)
            for step in range(steps - 1, 0, -1):
                backward[step - 1] += np.dot(backward[step], kernel.T)
            gradient[first] += backward[0, origin, columns[first]]
            gradient[later] += (forward[:-1].reshape(-1, size).T @ backward[1:].reshape(-1, size))[
                state, columns[later]
            ]
        return likelihood, (gradient * chance)[: len(probabilities)]
