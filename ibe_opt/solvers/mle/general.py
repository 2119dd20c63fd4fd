"""Solves a `Likelihood` under any blocks, from their compiled programs: in the engine, or in Ipopt."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import csgraph, csr_array

from ibe_opt import entries, progress
from ibe_opt.arrays import Bools, Floats, Ints, classes
from ibe_opt.errors import MissingExtraError, SolverError
from ibe_opt.solvers.compiler.batch import PENALTY, Numbers
from ibe_opt.solvers.compiler.pairs import Compiler, Piece
from ibe_opt.solvers.conflicts import is_empty
from ibe_opt.solvers.dispatch import Unsuited
from ibe_opt.solvers.likelihood import Likelihood
from ibe_opt.solvers.mle import stacks
from ibe_opt.solvers.mle.objective import NEGLIGIBLE, binding, cleaned, objective_of
from ibe_opt.solvers.mle.unit import UnitProblem

# On the log-likelihood per sample of one pair: what the engine aims for, and the proven gap that is accepted.
_TOLERANCE, _ACCEPTED = 1e-11, 1e-9
# Where Ipopt is missing or does no better: the most gap a sample, and over all of a pair's samples.
_LAST_RESORT, _LAST_RESORT_TOTAL = 1e-6, 1e-2
# Numbers in the solutions that are held at once.
_HELD = 2_000_000


def compiler_of(problem: Likelihood, jobs: int | None = 1) -> Compiler:
    """Under one block that only limits transport, mass stays or moves to a successor with weight."""
    applies = np.array([block.applies(problem.mdp) for block in problem.blocks]).reshape(-1, len(problem.samples))
    is_transport = np.array([block.limits_transport for block in problem.blocks], dtype=bool)
    alone = (applies.sum(axis=0) == 1) & applies[is_transport].any(axis=0)
    receivers = (problem.weights > 0) | entries.spread(problem.mdp.kernel, ~alone) if np.any(alone) else None
    return Compiler(problem.mdp, problem.blocks, receivers, jobs)


def units(compiler: Compiler, pairs: Ints) -> tuple[Ints, list[Ints]]:
    """The pairs that stand alone, and each set of those that blocks link."""
    links = []
    for name, groups in compiler.assembly.groups.items():
        if groups is not None:
            members = np.flatnonzero(compiler.assembly.applies[name][pairs])
            _, first, group = np.unique(groups[pairs[members]], return_index=True, return_inverse=True)
            links.append((members, members[first][group]))
    if not links:
        return pairs, []
    tails, heads = np.hstack(links)
    _, unit = csgraph.connected_components(csr_array((np.ones(len(tails)), (tails, heads)), (len(pairs),) * 2))
    linked = np.unique(tails)
    return np.delete(pairs, linked), [pairs[linked[own]] for own in classes([unit[linked]])]


def pieces(compiler: Compiler, pairs: Ints) -> Iterator[Piece]:
    alone, linked = units(compiler, pairs)
    yield from compiler.all_pieces(alone)
    for unit in linked:
        yield compiler.together(unit)[0]


def engine_solution(
    form: Any, piece: Piece, lanes: Ints, objective: tuple[Floats, Floats, Floats], width: int, jobs: int | None
) -> tuple[Floats, Floats, Bools]:
    """By lane: the first `width` columns of the solution, its proven gap a pair, and whether that is accepted."""
    from ibe_opt.solvers.fast import engine

    (data, ties, penalty_weight), count = objective, piece.pairs.shape[1]
    costs = np.repeat(penalty_weight[:, None], np.count_nonzero(piece.batch.roles == PENALTY), axis=1)
    # Linked pairs' errors add up, and their rounding grows a little faster.
    scale = count**1.5
    x, gaps = engine.minimise(form, lanes, costs, (data, ties), tolerance=scale * _TOLERANCE, width=width, jobs=jobs)
    return x, gaps / count, gaps <= scale * _ACCEPTED


class GeneralSolver:
    """Writes rows into `out`, and marks in `tight` (blocks, S·A) the pairs at which each block is at its limit."""

    def __init__(
        self,
        problem: Likelihood,
        out: Floats,
        options: Mapping[str, Any] | None,
        jobs: int | None,
        scheduler: str | None,
    ) -> None:
        self.problem, self.out, self.options, self.jobs, self.scheduler = problem, out, options, jobs, scheduler
        self.compiler = compiler_of(problem, jobs)
        self.tight: Bools = np.zeros((len(problem.blocks), len(problem.samples)), dtype=bool)
        self._gaps = np.full(len(problem.samples), np.inf)

    def compiled(self) -> Iterable[Piece]:
        return pieces(self.compiler, self.problem.pairs)

    def form_of(self, piece: Piece) -> Any:
        from ibe_opt.solvers.fast import engine

        return engine.StandardForm(piece.batch, self.problem.mdp.kernel.data[piece.entries], for_estimation=True)

    def open_lanes(self, piece: Piece) -> Ints:
        """Those that need solving."""
        return np.arange(piece.batch.n_lanes)

    def by_ipopt(self, todo: list[Piece] | None = None) -> None:
        todo = list(self.compiled()) if todo is None else todo
        for pairs, places, rows, tight in stacks.solve(
            self.problem, todo, options=self.options, jobs=self.jobs, scheduler=self.scheduler
        ):
            self.out[places], self.tight[:, pairs], self._gaps[pairs] = rows, tight, 0.0

    def by_engine(self) -> None:
        """Raises `Unsuited` for a set that is not shown to be convex. Rows that it cannot finish go to Ipopt."""
        left, self._gaps[:] = [], np.inf
        with progress.task("Estimating", len(self.problem.pairs)) as advance:
            for piece in self.compiled():
                if lanes := self._solve(piece):
                    left.append(piece.in_lanes(np.array(lanes)))
                advance(piece.pairs.size)
        try:
            self.by_ipopt(left)
        except (MissingExtraError, SolverError) as error:
            pairs = np.concatenate([piece.pairs.ravel() for piece in left])
            allowed = np.minimum(_LAST_RESORT, _LAST_RESORT_TOTAL / self.problem.samples[pairs].clip(1))
            if not len(pairs := pairs[self._gaps[pairs] > allowed]):
                return
            if isinstance(error, SolverError):
                raise
            place = self.problem.mdp.describe(pairs[0])
            raise MissingExtraError(f"{place}: the fast solver did not converge. {error}") from error

    def _solve(self, piece: Piece) -> list[int]:
        """Returns the lanes that remain."""
        from ibe_opt.solvers.fast import engine

        problem, lanes = self.problem, self.open_lanes(piece)
        if not len(lanes):
            return []
        try:
            form = self.form_of(piece)
        except engine.NotShownConvex as unclear:
            place = self.compiler.describe(piece, unclear.row)
            raise Unsuited(f"{place} does not show that its set is convex. Use `ipopt`.") from None
        except engine.TooDense:
            return lanes.tolist()
        doubtful = []
        for part in np.array_split(lanes, min(len(lanes), 1 + len(lanes) * form.n_columns // _HELD)):
            data, ties, weight = objective_of(problem, piece, part)
            solved, rows = self._attempt(form, piece, part, data, ties, weight)
            # Whether so little is possible at all is for presolve to say.
            unsure = (problem.observed(piece.entries[part]) & (rows < NEGLIGIBLE)).any(axis=1)
            doubtful += part[~solved | unsure | (data.any(axis=1) & ~(data * rows).any(axis=1))].tolist()
        return [lane for lane in doubtful if not self._solve_with_care(piece.in_lanes(np.array([lane])))]

    def _solve_with_care(self, piece: Piece) -> bool:
        """Refuse an empty set or impossible data, fix what the rows pin only together, and try once more."""
        from ibe_opt.solvers.fast import engine

        unit, size = UnitProblem(self.problem, piece), piece.batch.size
        if unit.answer is not None:
            self.out[unit.entries], self.tight[:, piece.pairs[0]] = unit.answer, False
            return True
        unit.fix_zeros(unit.columns)
        lower, upper = piece.batch.lower.at(0), piece.batch.upper.at(0)
        lower[:size], upper[:size] = unit.program.lower[:size], unit.program.upper[:size]
        narrowed = replace(piece.batch, lower=Numbers.same(lower, 1), upper=Numbers.same(upper, 1))
        form = engine.StandardForm(narrowed, unit.center[None], for_estimation=True)
        solved, rows = self._attempt(
            form, piece, np.zeros(1, int), unit.data[None], unit.ties[None], unit.penalty_weight
        )
        if solved[0]:
            unit.check_possible(rows[0])
        elif is_empty(unit.stated, size):
            raise unit.infeasible()
        return bool(solved[0])

    def _attempt(
        self, form: Any, piece: Piece, lanes: Ints, data: Floats, ties: Floats, penalty_weight: Floats
    ) -> tuple[Bools, Floats]:
        size, has_several = piece.batch.size, len(self.problem.blocks) > 1
        width = form.n_columns if has_several else size
        x, gaps, solved = engine_solution(form, piece, lanes, (data, ties, penalty_weight), width, self.jobs)
        self.out[piece.entries[lanes]] = rows = cleaned(self.problem, piece, lanes, x[:, :size], data, ties)
        self._gaps[piece.pairs[lanes]] = gaps[:, None]
        if has_several:
            self.tight[:, piece.pairs[lanes]] = binding(piece, lanes, form.activities(x), len(self.tight))
        return solved, rows
