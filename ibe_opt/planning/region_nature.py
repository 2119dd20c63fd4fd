"""Nature for any convex blocks, which are compiled once and then minimised over by the engine, HiGHS or Ipopt."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ibe_opt import entries
from ibe_opt.arrays import Bools, Floats, Ints, ranges
from ibe_opt.mdp import MDP
from ibe_opt.models.assembly import Assembly
from ibe_opt.models.row import Row
from ibe_opt.models.side_information import Blocks
from ibe_opt.planning.nature import ROUNDING, Nature, Rows, covered
from ibe_opt.solvers.compiler.expressions import compile_model
from ibe_opt.solvers.compiler.pairs import Compiler, naming
from ibe_opt.solvers.region import Region, Solver

if TYPE_CHECKING:
    import pyomo.environ as pyo


# Rows further apart than this, in some entry, differ by more than any solver's error.
_APART = 1e-5


class RegionNature(Nature):
    is_costly = True

    def __init__(self, mdp: MDP, blocks: Blocks, solver: Solver, options: Mapping[str, Any], jobs: int | None) -> None:
        """`options` holds `highs_options` and `ipopt_options`."""
        self.mdp, self._covered = mdp, covered(mdp, blocks)
        # At discount 1 the least trace of mass on an exit changes whether the process ends.
        solver = "exact" if solver == "fast" and mdp.discount == 1 and mdp.horizon is None else solver
        self._region_for = partial(Region, Compiler(mdp, blocks, jobs=jobs), jobs=jobs, **options)
        self._region = self._region_for(solver=solver)
        if solver != "fast":
            # One pair of each block shows, early enough to try another, whether this solver is suited.
            firsts = [np.flatnonzero(applies)[:1] for applies in self._region.compiler.assembly.applies.values()]
            self._region.compile(np.unique(np.concatenate(firsts)))
        self.reward_scale = float(np.abs(mdp.entry_rewards).max(initial=0.0))
        self._sizes = np.diff(mdp.kernel.indptr)
        # Each pair's last row, whether that is known to lie in its set, and whether a different one has too.
        self._mass = mdp.kernel.data.copy()
        self._is_inside = np.full(len(self._sizes), all(block.holds_center for block in blocks))
        self._has_moved = np.zeros(len(self._sizes), dtype=bool)
        self._relative_error = (2 * int(self._sizes.max()) + 8) * ROUNDING

    def face(self, values: Floats, discount: float) -> None:
        self._face_outcomes(self.mdp.entry_rewards + discount * values[self.mdp.kernel.indices])
        if self.mdp.rewards.depend_on_pair_alone and not values.any():
            self._stale &= ~self._is_inside

    def back_up(self, pairs: Ints, out: Floats) -> None:
        if len(pairs):
            self._solve(pairs)
            places, starts = self._places(pairs)
            mass = self._mass[places]
            totals = np.add.reduceat(mass, starts[:-1])
            out[: len(pairs)] = np.add.reduceat(mass * self._outcomes[places], starts[:-1]) / totals

    def rows(self, pairs: Ints) -> Rows:
        self._solve(pairs)
        places, starts = self._places(pairs)
        return Rows(starts.astype(np.uint32), self.mdp.kernel.indices[places].astype(np.uint32), self._mass[places])

    def error(self, size: float) -> float:
        return self._gap + self._relative_error * (size + self.reward_scale)

    def movable(self, pairs: Bools) -> Bools:
        # Only a set of one row has the same least and greatest mean in a generic direction.
        direction, means = np.random.default_rng(0).random(len(self._mass)), []
        for outcomes in (direction, -direction):
            self._face_outcomes(outcomes)
            self._solve(np.flatnonzero(pairs & ~self._has_moved))
            means.append(entries.reduce_rows(self.mdp.kernel, self._mass * direction))
        return pairs & (self._has_moved | (means[1] - means[0] > 1e-12 + 2 * self._gap))

    def sharpen(self) -> bool:
        """Hand the linear sets from the engine to HiGHS, whose vertices are exact. False if that is done already."""
        if is_engine := self._region.solver == "fast":
            self._region = self._region_for(solver="exact")
        return is_engine

    def _face_outcomes(self, outcomes: Floats) -> None:
        self._outcomes, self._gap = outcomes, 0.0
        self._stale = self._covered.copy()

    def _places(self, pairs: Ints) -> tuple[Ints, Ints]:
        """Where the entries of `pairs` lie in the kernel, and where each pair starts among them."""
        indptr = self.mdp.kernel.indptr
        return ranges(indptr[pairs], indptr[pairs + 1])[1], np.append(0, np.cumsum(self._sizes[pairs]))

    def _solve(self, pairs: Ints) -> None:
        if not len(pairs := pairs[self._stale[pairs]].astype(np.intp)):
            return
        places, starts = self._places(pairs)
        before = self._mass[places]
        self._gap = max(self._gap, self._region.worst(self._outcomes, pairs, self._mass))
        moves = np.maximum.reduceat(np.abs(self._mass[places] - before), starts[:-1])
        self._has_moved[pairs] |= self._is_inside[pairs] & (moves > _APART)
        self._stale[pairs], self._is_inside[pairs] = False, True


def natures_model(mdp: MDP, blocks: Blocks, pairs: Sequence[int], values: Floats) -> pyo.ConcreteModel:
    """The worst case of `pairs` as a Pyomo model. `values` are in the user's sign."""
    rows, free = [Row(mdp, pair) for pair in pairs], covered(mdp, blocks)
    model = Assembly(mdp, blocks).worst_case_model(rows, values)
    for row, part in zip(rows, [model] if len(rows) == 1 else model.pair.values(), strict=True):
        if not free[row.pair]:
            for q, mass in zip(part.q.values(), row.probabilities.tolist(), strict=True):
                q.bounds = (mass, mass)
    with naming(mdp, pairs[0]):
        compile_model(model)
    return model
