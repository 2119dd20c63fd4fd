"""The cut sets of blocks that state `move_costs`, over every state, by column generation.

A row is a flow along arcs from the center's states to any states; if no cost depends on the origin, all mass leaves
one. Few arcs ever carry mass, so a program holds only those that have had a negative reduced cost. The result is the
Lagrangian bound over all arcs, which holds for any multipliers, whatever the solver made of the program.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from itertools import compress
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ibe_opt import progress
from ibe_opt.arrays import Floats, Ints
from ibe_opt.models.side_information import Blocks
from ibe_opt.planning.nature import ROUNDING
from ibe_opt.solvers.highs import LinearProgram
from ibe_opt.solvers.program import Program
from ibe_opt.theory.certificate.cut import Conflict, Cut

# Outcomes run from 0 to 1. Mass that misses the limits is charged this much, which keeps every program feasible.
_PENALTY = 1e4
# The reduced cost below which an arc is added, and the most costs that are cached.
_WORTH_ADDING = -1e-10
_COSTS_KEPT = 25_000_000

MoveCosts = Callable[[], list[tuple[Floats, Floats]]]


class CutFlows:
    """The `CutSets` of `blocks`, of which at most one has costs that depend on the origin."""

    gap = 0.0

    def __init__(self, cut: Cut, blocks: Blocks) -> None:
        sample = self.sample = cut.sample
        kernel, everywhere, room = sample.kernel, np.arange(sample.n_states), _COSTS_KEPT
        applies = np.array([block.applies(sample.center)[sample.pairs] for block in blocks])
        sizes = np.diff(kernel.indptr) * applies.any(axis=0)
        self.flows: dict[int, _Flow] = {}
        with progress.task("Building the certificate's programs", int(np.count_nonzero(sizes))) as advance:
            for size in np.unique(sizes[sizes > 0]):
                rows = np.flatnonzero(sizes == size)
                places = kernel.indptr[rows, None] + np.arange(size)
                batch = cut.batch(rows, np.column_stack([places, np.full(len(rows), -1)]))
                for lane, row in enumerate(rows.tolist()):
                    stored, center = kernel.indices[places[lane]], kernel.data[places[lane]]
                    states = everywhere if cut.limits.rest[row] > 0 else stored
                    own = list(compress(blocks, applies[:, row]))
                    moves: MoveCosts = partial(self._moves, own, int(sample.pairs[row]), stored[center > 0], states)
                    room -= size * len(states)
                    moves = cache(moves) if room > 0 else moves
                    self.flows[row] = _Flow(batch.program(lane), states, stored, center, moves)
                    advance(1)

    def lower_bounds(self, rows: Ints, worth: Floats) -> Floats:
        bounds, self.gap = np.full(len(rows), -np.inf), 0.0
        for place, row in enumerate(rows.tolist()):
            if (flow := self.flows.get(row)) is not None:
                pair = int(self.sample.pairs[row])
                outcomes = self.sample.assured_rewards(pair, flow.states) + worth[flow.states]
                least, span = outcomes.min(), np.ptp(outcomes)
                if (bound := flow.minimise((outcomes - least) / (span or 1.0))) is None:
                    raise Conflict(pair)
                bounds[place] = least + span * bound
                self.gap = max(self.gap, flow.masses @ outcomes[flow.heads] - bounds[place])
        return bounds

    def masses(self) -> csr_array:
        flows = self.flows.values()
        rows = np.repeat(list(self.flows), [len(flow.heads) for flow in flows])
        states = np.concatenate([flow.states[flow.heads] for flow in flows])
        return csr_array((np.concatenate([flow.masses for flow in flows]), (rows, states)), self.sample.kernel.shape)

    def _moves(self, blocks: Blocks, pair: int, origins: Ints, states: Ints) -> list[tuple[Floats, Floats]]:
        """The finite budgets, each in units of its greatest finite cost, since HiGHS's tolerances are absolute."""
        scaled: list[Any] = []
        for block in blocks:
            stated = block.move_costs(self.sample.center, pair, origins, states) or ((), ())
            for costs, budget in zip(*stated, strict=True):
                if budget < np.inf:
                    unit = np.abs(costs).max(where=np.isfinite(costs), initial=0.0) or 1.0
                    scaled.append((costs / unit, min(budget / unit, 2.0)))
        return scaled


class _Flow:
    """One row's program. Its rows are the arrivals at each probability of `cut`, those of `cut` but the simplex, the
    budgets, and each origin's supply. Its columns are those of `cut`, what misses each arrival, and the arcs."""

    def __init__(self, cut: Program, states: Ints, stored: Ints, center: Floats, moves: MoveCosts) -> None:
        self.states, self.stored, self.moves = states, np.searchsorted(states, stored), moves
        size, budgets, self.width = len(stored) + 1, [budget for _, budget in moves()], len(cut.lower)
        self.supply = center[center > 0] if any(len(costs) > 1 for costs, _ in moves()) else np.ones(1)
        # The multipliers of these rows make the bound, and every one but an arrival is an upper limit.
        self.limits = np.concatenate([np.zeros(size), cut.row_upper[1:], budgets])
        self.first_budget, self.lower, self.upper = len(self.limits) - len(budgets), cut.lower, cut.upper
        matrix = np.zeros((len(self.limits) + len(self.supply), self.width))
        matrix[:size, :size], matrix[size : self.first_budget] = -np.eye(size), cut.matrix[1:].toarray()
        self.transposed = csr_array(matrix[: len(self.limits)].T)
        row_upper = np.append(self.limits, self.supply)
        row_lower = np.concatenate([np.zeros(size), np.full(len(self.limits) - size, -np.inf), self.supply])
        self.program = LinearProgram(replace(cut, matrix=csr_array(matrix), row_lower=row_lower, row_upper=row_upper))
        misses = np.eye(len(matrix), size)
        self.program.add_columns(np.hstack([misses, -misses]))
        self.leading = np.append(np.zeros(self.width), np.full(2 * size, _PENALTY))
        self.tails, self.heads, self.masses = np.empty(0, dtype=np.intp), np.empty(0, dtype=np.intp), np.empty(0)
        # The arcs that leave the center as it is.
        self._add(np.arange(np.count_nonzero(center)) % len(self.supply), self.stored[center > 0], moves())

    def minimise(self, outcomes: Floats) -> float | None:
        """A lower bound on the least mean of `outcomes`, which run from 0 to 1; None if the set is empty."""
        moves, size, origins = self.moves(), len(self.stored), np.arange(len(self.supply))
        while True:
            if (solution := self.program.minimise(np.append(self.leading, outcomes[self.heads]))) is None:
                return None
            duals = self.program.multipliers()
            y, supplied = duals[: len(self.limits)], duals[len(self.limits) :]
            np.minimum(y[size + 1 :], 0.0, out=y[size + 1 :])
            arrival = np.full(len(outcomes), y[size])
            arrival[self.stored] = y[:size]
            reduced = (outcomes - arrival)[None]
            for (costs, _), price in zip(moves, y[self.first_budget :], strict=True):
                # No price opens an arc of infinite cost.
                reduced = reduced + max(-price, 1e-100) * costs
            heads = reduced.argmin(axis=1)
            best = reduced[origins, heads]
            known = np.zeros(len(origins), dtype=bool)
            known[self.tails[self.heads == heads[self.tails]]] = True
            if not (added := (best - supplied < _WORTH_ADDING) & ~known).any():
                break
            self._add(origins[added], heads[added], moves)
        prices = self.transposed @ -y
        bound = y @ self.limits + prices @ np.where(prices > 0, self.lower, self.upper) + self.supply @ best
        bound -= 4 * len(y) * ROUNDING * (1 + np.abs(y).sum())
        self.masses = np.maximum(solution[len(self.leading) :], 0.0)
        self.masses /= self.masses.sum()
        return None if bound > 1 + 1e-6 else float(min(bound, self.masses @ outcomes[self.heads]))

    def _add(self, tails: Ints, heads: Ints, moves: list[tuple[Floats, Floats]]) -> None:
        size, columns = len(self.stored), np.zeros((len(self.limits) + len(self.supply), len(heads)))
        columns[:size] = self.stored[:, None] == heads
        columns[size] = ~columns[:size].any(axis=0)
        for row, (costs, _) in enumerate(moves, self.first_budget):
            columns[row] = costs[tails % len(costs), heads]
        columns[len(self.limits) + tails, np.arange(len(heads))] = 1.0
        self.program.add_columns(columns)
        self.tails, self.heads = np.append(self.tails, tails), np.append(self.heads, heads)
        self.masses = np.append(self.masses, np.zeros(len(heads)))
