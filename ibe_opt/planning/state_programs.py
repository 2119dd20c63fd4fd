"""Sets by state as one Pyomo model for each state, solved by HiGHS or Ipopt.

Against the best mix nature minimises u subject to u ≥ each action's value, and the multipliers of those constraints
are the mix. Against a given policy it minimises the policy's mean.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from ibe_opt.arrays import Floats, Ints
from ibe_opt.errors import InfeasibleError, SolverError
from ibe_opt.mdp import MDP
from ibe_opt.models.side_information import Blocks
from ibe_opt.planning.nature import ROUNDING, Rows, StateNature, covered, first_rule
from ibe_opt.planning.region_nature import natures_model
from ibe_opt.solvers import minimisers, presolve
from ibe_opt.solvers.compiler.pairs import Compiler
from ibe_opt.solvers.program import Program

if TYPE_CHECKING:
    import pyomo.environ as pyo

# A probability below this is a solver's rounding.
_NO_SHARE = 1e-11


class Programs(StateNature):
    """Unless the policy `mixes` actions, each pair is backed up as if it were the only one taken."""

    is_costly = True

    def __init__(self, alone: Any, blocks: Blocks, solver: str, options: Mapping[str, Any], mixes: bool) -> None:
        super().__init__(alone)
        mdp, self.is_by_state = self.mdp, mixes
        self._covered = covered(mdp, blocks)
        # By pair, a set that is empty, or that this solver cannot prove, is refused with its block's name.
        alone.face(np.arange(mdp.n_states, dtype=np.float64), 1.0)
        alone.rows(np.flatnonzero(self._covered))
        self._compiler, self._solver, self._options = Compiler(mdp, blocks), solver, options[f"{solver}_options"]
        self._programs: dict[int, tuple[Program, Ints, Ints]] = {}
        self._mass, self._charges = mdp.kernel.data.copy(), np.zeros(len(mdp.active))

    def _charge(self, charges: Floats) -> None:
        self._charges = charges

    def face(self, values: Floats, discount: float) -> None:
        super().face(values, discount)
        self._outcomes = self.mdp.entry_rewards + discount * values[self.mdp.kernel.indices]

    def back_up(self, pairs: Ints, out: Floats) -> None:
        keys = pairs // self.mdp.n_actions if self.is_by_state else pairs
        for places in np.split(np.arange(len(pairs)), 1 + np.flatnonzero(np.diff(keys))) if len(pairs) else ():
            out[places] = self._solve(pairs[places].astype(np.intp))

    def rows(self, pairs: Ints) -> Rows:
        if not self.is_by_state:
            self.back_up(pairs, np.empty(len(pairs)))
        kernel = self.mdp.kernel
        rows = sparse.csr_array((self._mass, kernel.indices, kernel.indptr), kernel.shape)[pairs]
        return Rows(rows.indptr.astype(np.uint32), rows.indices.astype(np.uint32), rows.data)

    def error(self, size: float) -> float:
        return super().error(size) + (2 * self.mdp.row_extremes[0] + 8) * ROUNDING * (size + self.reward_scale)

    def _solve(self, pairs: Ints) -> float:
        state = int(pairs[0]) // self.mdp.n_actions
        program, entries, owners = self._program(state)
        outcomes = self._outcomes[entries] - self._charges[owners]
        taken = owners == pairs[:, None]
        least, span = outcomes[taken.any(axis=0)].min(), np.ptp(outcomes[taken.any(axis=0)])
        costs = np.where(taken, (outcomes - least) / (span or 1.0), 0.0)
        if self._is_following:
            costs = self.shares[pairs][None] @ costs
        answer = minimisers.least_greatest(program, costs, self._solver, self._options)
        if answer is None:
            raise self._unsolved(state)
        found, weights, error = answer
        rows = found.clip(0.0) / np.bincount(owners - owners[0], found.clip(0.0))[owners - owners[0]]
        self._mass[entries] = rows if self.is_by_state else np.where(taken[0], rows, self._mass[entries])
        shares = np.where(weights > _NO_SHARE, weights, 0.0)
        shares /= shares.sum()
        if not self._is_following:
            self.shares[pairs] = shares
        self._gaps.append(span * (error + np.abs(rows - found).sum() + 2 * np.abs(shares - weights).sum()))
        return float(least + span * (costs @ rows).max())

    def _program(self, state: int) -> tuple[Program, Ints, Ints]:
        """The state's set, and the kernel's entry and the pair of each of its first columns."""
        if state not in self._programs:
            mdp = self.mdp
            pairs = state * mdp.n_actions + np.flatnonzero(mdp.active.reshape(mdp.available.shape)[state])
            piece = self._compiler.together(pairs)[0]
            entries, owners = piece.entries[0], np.repeat(pairs, np.diff(mdp.kernel.indptr)[pairs])
            fixed = np.flatnonzero(~self._covered[owners])
            program = minimisers.constraints(piece.batch, 0).with_fixed(fixed, mdp.kernel.data[entries[fixed]])
            if (reduced := program if self._solver == "highs" else presolve.presolved(program.started())) is None:
                raise self._empty(state)
            self._programs[state] = reduced, entries, owners
        return self._programs[state]

    def _empty(self, state: int) -> InfeasibleError:
        return InfeasibleError(
            f"State {self.mdp.states[state]}: no rows of its actions meet all the blocks within the radius that "
            "they share. Raise `radius`, or loosen another block."
        )

    def _unsolved(self, state: int) -> Exception:
        if self._solver == "highs":
            return self._empty(state)
        return SolverError(
            f"State {self.mdp.states[state]}: the worst case did not converge. Check that the blocks leave some room."
        )


def state_model(mdp: MDP, blocks: Blocks, pairs: Sequence[int], values: Floats, policy: Any) -> pyo.ConcreteModel:
    """Nature's program for the states of `pairs`, against `policy` or the best mix, in the user's sign."""
    import pyomo.environ as pyo

    states = np.unique(np.array(pairs) // mdp.n_actions)
    pairs = np.flatnonzero(mdp.active & np.isin(np.arange(len(mdp.active)) // mdp.n_actions, states)).tolist()
    model, worth = natures_model(mdp, blocks, pairs, values), {}
    for pair, part in zip(pairs, [model] if len(pairs) == 1 else model.pair.values(), strict=True):
        row = slice(*mdp.kernel.indptr[pair : pair + 2])
        outcomes = mdp.sign * mdp.entry_rewards[row] + mdp.discount * values[mdp.kernel.indices[row]]
        terms = zip(outcomes.tolist(), part.q.values(), strict=True)
        worth[divmod(pair, mdp.n_actions)] = sum(outcome * q for outcome, q in terms)
    if policy is not None:
        rule = first_rule(mdp, policy)
        model.objective.expr = sum(float(rule[key]) * value for key, value in worth.items())
        return model
    model.state_value = pyo.Var(states.tolist(), initialize=lambda _, state: float(values[state]))
    model.best_action = pyo.Constraint(
        list(worth), rule=lambda _, state, action: mdp.sign * (model.state_value[state] - worth[state, action]) >= 0
    )
    model.objective.expr = sum(model.state_value.values())
    return model
