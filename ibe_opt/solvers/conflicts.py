"""Why a set is empty: the fewest blocks that cannot hold together, and the pairs at which they cannot."""

from collections.abc import Callable
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
from scipy import sparse

from ibe_opt.arrays import Bools, Ints
from ibe_opt.errors import InfeasibleError
from ibe_opt.solvers import presolve
from ibe_opt.solvers.compiler.batch import CONSTRAINT, PENALTY, SIMPLEX, Batch
from ibe_opt.solvers.compiler.pairs import Compiler, Piece
from ibe_opt.solvers.program import OBJECTIVE, Program

_MOST_NAMED = 4


def is_empty(program: Program, size: int) -> bool:
    """Whether the set is proven empty. Its first `size` columns are probabilities."""
    # The objective's terms would otherwise be minimised together with the overshoot.
    in_rows = (terms.subset(terms.rows != OBJECTIVE) for terms in program.terms)
    program = replace(program, terms=tuple(terms for terms in in_rows if len(terms.rows)))
    reduced = presolve.presolved(presolve.scaled(program, size)[0])
    if reduced is None or presolve.relaxation(reduced).minimise(np.zeros(1)) is None:
        return True
    return bool(reduced.nonlinear_rows.any()) and _least_overshoot(reduced, size) > 1e-9


def empty_set(compiler: Compiler, piece: Piece, lane: int) -> InfeasibleError:
    """The error for a lane whose set is empty."""
    batch, program = piece.batch, piece.batch.program(lane)
    row_pairs = np.broadcast_to(piece.row_pairs, len(batch.owners))

    def is_conflict(rows: Bools) -> bool:
        return is_empty(program.with_rows((rows | (batch.owners == SIMPLEX)) & (batch.roles == CONSTRAINT)), batch.size)

    present = np.unique(batch.owners[batch.owners != SIMPLEX]).tolist()
    subsets = (subset for count in range(1, len(present)) for subset in combinations(present, count))
    blocks = next((subset for subset in subsets if is_conflict(np.isin(batch.owners, subset))), present)
    stated = np.isin(batch.owners, blocks)
    positions: Ints = np.arange(piece.pairs.shape[1])
    if len(positions) > 1 and is_conflict(stated):
        positions = _needed(positions[:0], positions, lambda kept: is_conflict(stated & np.isin(row_pairs, kept)))
    places = "; ".join(map(compiler.mdp.describe, piece.pairs[lane, positions[:_MOST_NAMED]]))
    others = f"; and {len(positions) - _MOST_NAMED:,} more pairs" if len(positions) > _MOST_NAMED else ""
    names = " with ".join(compiler.names[number] for number in blocks)
    return InfeasibleError(f"{places}{others}: no distribution satisfies {names}. Loosen a bound.")


def _needed(kept: Ints, candidates: Ints, is_conflict: Callable[[Ints], bool]) -> Ints:
    """Those `candidates` that conflict beside `kept`, none of which can be spared (Junker's QuickXplain)."""
    if len(kept) and is_conflict(kept):
        return kept[:0]
    if len(candidates) == 1:
        return candidates
    first, second = np.array_split(candidates, 2)
    from_second = _needed(np.append(kept, first), second, is_conflict)
    return np.append(_needed(np.append(kept, from_second), first, is_conflict), from_second)


def _least_overshoot(program: Program, size: int) -> float:
    """A lower bound on how far the curved rows must be loosened; 0 if they are not convex."""
    from ibe_opt.solvers.fast import engine

    n_rows, n_columns = program.matrix.shape
    loosening = np.where(np.isfinite(program.row_upper), -1.0, 1.0) * program.nonlinear_rows
    added = {"lower": 0.0, "upper": np.inf, "start": 0.0, "cost": 0.0, "row_lower": -np.inf, "row_upper": np.inf}
    longer: dict[str, Any] = {name: np.append(getattr(program, name), value) for name, value in added.items()}
    loosened = replace(
        program,
        matrix=sparse.block_array(
            [[program.matrix, sparse.csr_array(loosening[:, None])], [None, [[1.0]]]], format="csr"
        ),
        **longer,
    )
    roles = np.append(np.full(n_rows, CONSTRAINT), PENALTY)
    try:
        form = engine.StandardForm(
            Batch.of(loosened, size, roles, roles), program.start[None, :size], for_estimation=True
        )
    except (engine.NotShownConvex, engine.TooDense):
        return 0.0
    x, gaps = engine.minimise(form, np.zeros(1, int), np.ones((1, 1)), tolerance=1e-11, width=n_columns + 1, jobs=1)
    return float(x[0, -1] - gaps[0])
