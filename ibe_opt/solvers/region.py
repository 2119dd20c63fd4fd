"""Blocks compiled once for many pairs, over which nature then minimises as often as it is asked."""

from __future__ import annotations

from dataclasses import dataclass
from importlib.util import find_spec
from typing import Literal

import numpy as np

from ibe_opt import limits, progress
from ibe_opt.arrays import Floats, Ints, classes
from ibe_opt.errors import SolverError
from ibe_opt.solvers import minimisers
from ibe_opt.solvers.compiler.batch import CONSTRAINT
from ibe_opt.solvers.compiler.pairs import Compiler, Piece, naming
from ibe_opt.solvers.conflicts import empty_set, is_empty
from ibe_opt.solvers.dispatch import Unsuited
from ibe_opt.solvers.minimisers import Minimiser, Options

# `exact` is `fast`, except that a linear set goes to HiGHS, whose answers are vertices.
Solver = Literal["fast", "exact", "highs", "ipopt"]

# An error of this share of the outcomes' range hints at an empty set.
_SUSPECT = 1e-6
# Mass below this is a solver's rounding, which at discount 1 would keep an exit open.
_NO_MASS = 1e-14


@dataclass(frozen=True, eq=False)
class _Part:
    """Each of `solvers` gets the lanes that those before it left rough."""

    piece: Piece
    solvers: list[Minimiser]


class Region:
    """Compiles a pair when it is first needed, so evaluating a policy compiles only the policy's."""

    # An error of this share of the outcomes' range is worth a second solver.
    rough = 2e-11

    def __init__(
        self,
        compiler: Compiler,
        solver: Solver,
        highs_options: Options,
        jobs: int | None,
        ipopt_options: Options = None,
    ) -> None:
        self.ipopt_options = ipopt_options
        self.compiler, self.solver, self.highs_options, self.jobs = compiler, solver, highs_options, jobs
        self.center = compiler.mdp.kernel.data
        self._parts: list[_Part] = []
        self._part_of, self._lane_of = np.full((2, len(compiler.mdp.active)), -1, dtype=np.int32)
        self._variables = 0

    def compile(self, pairs: Ints) -> None:
        """Raises `Unsuited` if the solver cannot take a set."""
        if not len(pairs := pairs[self._part_of[pairs] < 0]):
            return
        self._check_size(pairs)
        with progress.task("Compiling the sets", len(pairs)) as advance:
            for part in self.compiler.slices(pairs):
                for piece in map(self._cut, self.compiler.pieces(part)):
                    self._variables += len(piece.pairs) * piece.batch.shape[1]
                    self._parts.append(_Part(piece, self._solvers(piece)))
                    self._part_of[piece.pairs[:, 0]] = len(self._parts) - 1
                    self._lane_of[piece.pairs[:, 0]] = np.arange(len(piece.pairs))
                advance(len(part))

    def worst(self, outcomes: Floats, pairs: Ints, out: Floats) -> float:
        """Write to `out` the rows of `pairs` with the least mean outcome. Returns a bound on those means' error.

        `outcomes` and `out` run over the kernel's entries.
        """
        _, gaps = self.least_means(outcomes, pairs, out)
        if np.isinf(gaps).any():
            place = self.compiler.mdp.describe(pairs[gaps.argmax()])
            raise SolverError(f"{place}: the worst case did not converge. Check that the blocks leave some room.")
        return float(gaps.max(initial=0.0))

    def least_means(self, outcomes: Floats, pairs: Ints, out: Floats) -> tuple[Floats, Floats]:
        """Like `worst`, but returns each row's mean and a bound on its error, infinite if no row was found."""
        self.compile(pairs)
        means, gaps = np.empty((2, len(pairs)))
        for own in classes([self._part_of[pairs]]):
            part, lanes = self._parts[self._part_of[pairs[own[0]]]], self._lane_of[pairs[own]]
            entries = part.piece.entries[lanes]
            costs = outcomes[entries]
            least = costs.min(axis=1)
            costs -= least[:, None]
            ranges = costs.max(axis=1)
            rows, errors = self._minimise(part, lanes, costs / np.where(ranges > 0, ranges, 1.0)[:, None])
            cleaned = np.where(rows > _NO_MASS, rows, 0.0)
            cleaned /= cleaned.sum(axis=1, keepdims=True).clip(_NO_MASS)
            out[entries], means[own] = cleaned, least + np.einsum("ij,ij->i", cleaned, costs)
            errors += np.abs(cleaned - rows).sum(axis=1)
            gaps[own] = np.multiply(errors, ranges, out=errors, where=errors < np.inf)
        return means, gaps

    def _minimise(self, part: _Part, lanes: Ints, costs: Floats) -> tuple[Floats, Floats]:
        rows, errors, left = np.zeros(costs.shape), np.full(len(lanes), np.inf), np.arange(len(lanes))
        for solver in part.solvers:
            try:
                with naming(self.compiler.mdp, part.piece.pairs[lanes[left[0]], 0]):
                    found, bounds = solver.minimise(lanes[left], costs[left])
            except SolverError as error:
                place = self.compiler.mdp.describe(part.piece.pairs[lanes[left[0]], 0])
                raise SolverError(f"{place}, or a pair solved with it: {error} Check `highs_options`.") from error
            better = bounds < errors[left]
            rows[left[better]], errors[left[better]] = found[better], bounds[better]
            if not len(left := left[errors[left] > self.rough]):
                break
            self._refuse_empty(part.piece, lanes[left[errors[left] > _SUSPECT]])
        return rows, errors

    def _cut(self, piece: Piece) -> Piece:
        """What is solved of the blocks' sets."""
        return piece

    def _refuse_empty(self, piece: Piece, lanes: Ints) -> None:
        for lane in lanes.tolist():
            if is_empty(piece.batch.program(lane), piece.batch.size):
                raise empty_set(self.compiler, piece, lane)

    def _solvers(self, piece: Piece) -> list[Minimiser]:
        batch = piece.batch
        curved = np.flatnonzero(batch.nonlinear_rows & (batch.roles == CONSTRAINT))
        if self.solver == "highs" and len(curved):
            raise Unsuited(
                f"{self.compiler.describe(piece, curved[0])} is nonlinear. Use `fast`, or write it linearly."
            )
        if self.solver in ("highs", "exact") and not len(curved):
            return [minimisers.Highs(batch, self.highs_options)]
        from ibe_opt.solvers.fast.engine import NotShownConvex, TooDense

        solvers: list[Minimiser] = []
        try:
            solvers.append(minimisers.Engine(batch, self.center[piece.entries], self.jobs))
        except NotShownConvex as unclear:
            raise Unsuited(
                f"{self.compiler.describe(piece, unclear.row)} does not show that its set is convex, so no worst case "
                "could be proven. Write it as a bound on a sum of convex terms in one variable each, such as "
                "(q[j] − c)**2 or q[j]*log(q[j]), or use the block as side information only."
            ) from None
        except TooDense:
            pass
        if self.solver == "ipopt":
            return [minimisers.Ipopt(batch, self.ipopt_options)]
        if not len(curved):
            return [*solvers, minimisers.Highs(batch, self.highs_options)]
        return (
            [*solvers, minimisers.Ipopt(batch, self.ipopt_options)] if find_spec("cyipopt") or not solvers else solvers
        )

    def _check_size(self, pairs: Ints) -> None:
        """Before the work is done, judge its size by one pair, unless even whole transport plans would fit."""
        limit = limits.MAX_ENGINE_VARIABLES if self.solver == "fast" else limits.MAX_LP_VARIABLES
        sizes = np.diff(self.compiler.mdp.kernel.indptr)[pairs].astype(np.float64)
        if self._variables + sizes @ sizes > limit:
            typical = np.argsort(sizes)[len(pairs) // 2]
            variables = self.compiler.together(pairs[[typical]])[0].batch.shape[1] * sizes.sum() / sizes[typical]
            advice = "Use one built-in block with solver `fast`, or give fewer successors or arcs."
            limits.check_size("Variables of the pairs' programs", self._variables + variables, limit, advice)
