"""The blocks' compiled region, cut by the log's confidence limits.

A block says nothing of the states that `q` leaves out. So a row whose rest can hold mass is built over every state,
or else over a short list, with the rest's mass handed to the listed states as suits the block best.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ibe_opt import entries
from ibe_opt.arrays import Floats, Ints
from ibe_opt.models.side_information import Blocks
from ibe_opt.solvers.compiler.batch import CONSTRAINT, SIMPLEX, Batch, Numbers, intersection
from ibe_opt.solvers.compiler.pairs import Compiler, Piece, naming
from ibe_opt.solvers.conflicts import is_empty
from ibe_opt.solvers.region import Region, Solver
from ibe_opt.theory.certificate.cut import Conflict, Cut
from ibe_opt.theory.certificate.unlisted_rewards import UnlistedRewards
from ibe_opt.theory.sample import with_states


class CutRegion(Region):
    """The `CutSets` of `blocks`, built over each row's own entries and, if it has a rest, over `states`.

    Unless those are all the states, each row of `kernel` ends in one more probability, for the others.
    """

    rough, gap = 1e-9, 0.0

    def __init__(
        self, cut: Cut, blocks: Blocks, states: Ints, unlisted: UnlistedRewards, solver: Solver, jobs: int | None
    ) -> None:
        sample, self.cut, self.unlisted = cut.sample, cut, unlisted
        self.covered = np.logical_or.reduce([block.applies(sample.center)[sample.pairs] for block in blocks])
        self.leaks = self.covered & (cut.limits.rest > 0)
        mdp = with_states(sample.center, sample.pairs[self.leaks], states)
        super().__init__(Compiler(mdp, blocks, jobs=jobs), solver, None, jobs)
        self.has_rest = len(states) < sample.n_states and self.leaks.any()
        kernel = self.kernel = mdp.kernel
        self.rewards = sample.assured_rewards(entries.entry_rows(kernel), kernel.indices)
        # The rests come after the kernel's entries, one for each pair.
        self.center = np.append(kernel.data, np.zeros(kernel.shape[0]))
        self.found, self.destinations = np.zeros(len(self.center)), np.zeros(kernel.shape[0], dtype=np.intp)
        self.compile(sample.pairs[self.covered])

    def lower_bounds(self, rows: Ints, worth: Floats) -> Floats:
        kernel, pairs, asked = self.kernel, self.cut.sample.pairs, self.covered[rows]
        outcomes = np.append(self.rewards + worth[kernel.indices], np.zeros(kernel.shape[0]))
        if self.has_rest:
            self.destinations = self.unlisted.worst_outside(kernel, worth)
            arriving = (worth + self.unlisted.by_state)[self.destinations[pairs]]
            outcomes[kernel.nnz + pairs] = arriving + np.where(self.leaks, self.unlisted.by_row, 0.0)
        bounds = np.full(len(rows), -np.inf)
        means, gaps = self.least_means(outcomes, pairs[rows[asked]], self.found)
        bounds[asked], self.gap = means - gaps, gaps.max(initial=0.0)
        return bounds

    def masses(self) -> csr_array:
        kernel = self.kernel
        rests = self.found[kernel.nnz :], self.destinations, np.arange(kernel.shape[0] + 1)
        listed = entries.with_data(kernel, self.found[: kernel.nnz])
        return (listed + entries.from_parts(*rests, kernel.shape))[self.cut.sample.pairs]

    def _cut(self, piece: Piece) -> Piece:
        sample, pairs, batch, own = self.cut.sample, piece.pairs[:, 0], piece.batch, piece.entries
        rows = np.searchsorted(sample.pairs, pairs)
        places = entries.positions(sample.kernel, rows.repeat(batch.size), self.kernel.indices[own].ravel())
        places = places.reshape(own.shape)
        if self.has_rest:
            batch, own = _with_rest(batch), np.column_stack([own, self.kernel.nnz + pairs])
            places = np.column_stack([places, np.full(len(rows), -1)])
        else:
            batch = _without_simplex(batch)
        return Piece(piece.pairs, own, intersection([self.cut.batch(rows, places), batch]))

    def _refuse_empty(self, piece: Piece, lanes: Ints) -> None:
        for lane in lanes.tolist():
            with naming(self.compiler.mdp, piece.pairs[lane, 0]):
                if is_empty(piece.batch.program(lane), piece.batch.size):
                    raise Conflict(piece.pairs[lane, 0])


def _without_simplex(batch: Batch) -> Batch:
    """The cut states it too, and the engine needs independent equations."""
    kept, rows = np.flatnonzero(batch.rows > 0), np.arange(1, batch.shape[0])
    by_row: dict[str, Any] = {name: getattr(batch, name).take(rows) for name in ("row_lower", "row_upper")}
    stated: dict[str, Any] = {
        "rows": batch.rows[kept] - 1,
        "columns": batch.columns[kept],
        "coefficients": batch.coefficients.take(kept),
    }
    terms = tuple(replace(terms, rows=terms.rows - 1) for terms in batch.terms)
    return replace(batch, terms=terms, owners=batch.owners[1:], roles=batch.roles[1:], **by_row, **stated)


def _with_rest(batch: Batch) -> Batch:
    """Rows with one more probability, whose others are at most those of some row of `batch`."""
    size, lanes, height = batch.size, batch.n_lanes, batch.shape[0]
    listed, shift = np.arange(size), size + 1

    def same(value: float, count: int) -> Numbers:
        return Numbers.same(np.full(count, value), lanes)

    return Batch(
        size=shift,
        rows=np.append(batch.rows, height + listed.repeat(2)),
        columns=np.append(batch.columns + shift, np.column_stack([listed, listed + shift])),
        coefficients=Numbers.joined([batch.coefficients, Numbers.same(np.tile([1.0, -1.0], size), lanes)]),
        row_lower=Numbers.joined([batch.row_lower, same(-np.inf, size)]),
        row_upper=Numbers.joined([batch.row_upper, same(0.0, size)]),
        lower=Numbers.joined([same(0.0, shift), batch.lower]),
        upper=Numbers.joined([same(1.0, shift + size), batch.upper.take(np.arange(size, batch.shape[1]))]),
        start=Numbers.joined([same(1 / shift, shift), batch.start]),
        terms=tuple(replace(terms, columns=terms.columns + shift) for terms in batch.terms),
        owners=np.append(batch.owners, np.full(size, SIMPLEX)),
        roles=np.append(batch.roles, np.full(size, CONSTRAINT)),
    )
