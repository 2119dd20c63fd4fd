"""Solves a `Likelihood` with Ipopt: small pairs in stacks, and many stacks on several workers."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from ibe_opt import progress
from ibe_opt.arrays import Bools, Floats, Ints
from ibe_opt.parallel import run_shared_if_long
from ibe_opt.solvers.compiler.pairs import Piece
from ibe_opt.solvers.likelihood import Likelihood
from ibe_opt.solvers.mle.unit import UnitProblem, solve_together

# Stacks depend on the problem alone, so the number of workers cannot change a result.
_BATCH_ENTRIES = 1500
_STACK_COLUMNS = 3000

# A unit's pairs, its entries of the kernel, their estimates, and where each block binds.
Solved = tuple[Ints, Ints, Floats, Bools]


def solve(
    problem: Likelihood,
    pieces: Sequence[Piece],
    *,
    options: Mapping[str, Any] | None,
    jobs: int | None,
    scheduler: str | None,
) -> Iterator[Solved]:
    if not pieces:
        return
    work = partial(_solve_batch, problem, options)
    with progress.task("Estimating with Ipopt", sum(len(piece.pairs) for piece in pieces)) as advance:
        for _, solved in run_shared_if_long(work, list(_batches(pieces)), jobs=jobs, scheduler=scheduler):
            yield from solved
            advance(len(solved))


def _batches(pieces: Sequence[Piece]) -> Iterator[list[Piece]]:
    batch: list[Piece] = []
    for piece in pieces:
        count = max(1, _BATCH_ENTRIES // piece.batch.size)
        for start in range(0, len(piece.pairs), count):
            batch.append(piece.in_lanes(np.arange(len(piece.pairs))[start : start + count]))
            if 2 * sum(part.entries.size for part in batch) > _BATCH_ENTRIES:
                yield batch
                batch = []
    if batch:
        yield batch


def _solve_batch(problem: Likelihood, options: Mapping[str, Any] | None, batch: list[Piece]) -> list[Solved]:
    built = [UnitProblem(problem, piece, lane) for piece in batch for lane in range(len(piece.pairs))]
    waiting: list[UnitProblem] = []
    for unit in (unit for unit in built if unit.answer is None):
        if waiting and sum(len(other.program.lower) for other in (*waiting, unit)) > _STACK_COLUMNS:
            solve_together(waiting, options)
            waiting = []
        waiting.append(unit)
    if waiting:
        solve_together(waiting, options)
    return [(unit.pairs, unit.entries, unit.answer, unit.tight) for unit in built if unit.answer is not None]
