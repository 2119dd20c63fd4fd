"""The occupancy LP by Dantzig-Wolfe decomposition, for models whose bases are too large to factorise.

The occupancies are the mixtures of those of deterministic policies. A small master LP finds the best mixture of the
policies met so far, and prices the limits. The ordinary planner then finds the best policy at those prices. If that
does not improve the mixture, no policy does.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.sparse import csr_array

from ibe_opt import progress
from ibe_opt.arrays import Floats, Ints
from ibe_opt.errors import SolverError
from ibe_opt.mdp import MDP
from ibe_opt.planning.limited.problem import Optimum, Problem
from ibe_opt.planning.limited.visits import visits
from ibe_opt.planning.results import Plan
from ibe_opt.solvers.highs import LinearProgram
from ibe_opt.solvers.program import Program

# In the problem's units: the improvement that is not worth another policy, and the excess that counts as none.
_GAP, _EXCESS = 1e-10, 1e-10
# The objective's weights beside the excess, until the limits are kept. While it has any, it breaks the ties.
_WEIGHTS = (1e-2, 1e-5, 0.0)
_MOST_POLICIES = 5000


class Decomposition:
    """Keeps the policies that it has met, so that other bounds take few more."""

    def __init__(self, problem: Problem, plan: Callable[[MDP], Plan]) -> None:
        self._problem, self._plan = problem, plan
        first, totals = self._best(1 / problem.unit, 0 * problem.bounds)
        self._policies, self._found = [first], totals[:, None]

    @property
    def _units(self) -> Floats:
        """Of the objective and of each row. The chance of a rare event is far below its reward."""
        sizes, usual = np.abs(self._found[0]), self._problem.unit
        return np.append(min(max(sizes[0], usual), sizes.max() or usual), self._problem.units)

    @property
    def _totals(self) -> Floats:
        """A column for each policy, in those units."""
        return self._found / self._units[:, None]

    def solve(self, bounds: Floats) -> Optimum | None:
        problem, bounds = self._problem, bounds / self._problem.units
        for weight in _WEIGHTS:
            shares, _, excess = self._improved(bounds, weight, True)
            if excess.sum() <= _EXCESS:
                break
        else:
            return None
        # The master's tolerance may hide a last excess, which would leave no mixture at all.
        reached = self._totals[1:] @ shares / shares.sum()
        shares, prices, _ = self._improved(np.maximum(bounds, reached + _EXCESS / 100), 1.0, False)
        unit = float(self._units[0])
        value = float(self._totals[0] @ shares) * unit
        return Optimum(value, prices * unit / problem.units, partial(self._occupancy, shares))

    def _improved(self, bounds: Floats, weight: float, may_exceed: bool) -> tuple[Floats, Floats, Floats]:
        """Add policies while they help. Returns their shares, the prices and the excess over each bound."""
        with progress.task("Pricing the limits"):
            while len(self._policies) < _MOST_POLICIES:
                shares, prices, excess = self._master(bounds, weight, may_exceed)
                if may_exceed and excess.sum() <= _EXCESS:
                    return shares, prices, excess
                policy, totals = self._best(weight / self._units[0], prices / self._units[1:])
                weights = np.append(weight, -prices)
                if weights @ (totals / self._units) <= (weights @ self._totals).max() + _GAP * (weight or 1.0):
                    return shares, prices, excess
                self._policies.append(policy)
                self._found = np.column_stack([self._found, totals])
        raise SolverError(f"The limits' prices did not settle after {_MOST_POLICIES:,} policies. Use fewer `limits`.")

    def _master(self, bounds: Floats, weight: float, may_exceed: bool) -> tuple[Floats, Floats, Floats]:
        rows, count = len(bounds), len(self._policies)
        matrix = np.block([[self._totals[1:], -np.eye(rows)], [np.ones((1, count)), np.zeros((1, rows))]])
        costs, zeros = np.append(-weight * self._totals[0], np.full(rows, may_exceed)), np.zeros(count + rows)
        upper = np.append(np.full(count, np.inf), np.full(rows, np.inf if may_exceed else 0.0))
        row_bounds = np.append(np.full(rows, -np.inf), 1.0), np.append(bounds, 1.0)
        master = LinearProgram(Program(costs, csr_array(matrix), *row_bounds, zeros, upper, zeros))
        if (x := master.minimise(costs)) is None:
            raise SolverError("The limits leave too little room for floating-point arithmetic. Loosen them slightly.")
        return x[:count].clip(0), (-master.multipliers()[:rows]).clip(0), x[count:].clip(0)

    def _best(self, weight: float, prices: Floats) -> tuple[Ints, Floats]:
        """The best policy at these prices, and its totals of the objective and the rows."""
        mdp = self._problem.mdp
        policy = self._problem.best_at_prices(self._plan, weight, prices)[0].policy
        pairs = np.arange(mdp.n_states) * mdp.n_actions + policy
        taken = np.bincount(pairs.ravel(), visits(mdp, policy).ravel(), len(mdp.active))
        totals = np.append(mdp.expected_rewards @ taken, self._problem.costs @ taken)
        return policy.astype(np.min_scalar_type(mdp.n_actions)), totals

    def _occupancy(self, shares: Floats) -> Floats:
        mdp = self._problem.mdp
        occupancy = np.zeros((mdp.horizon or 1, *mdp.available.shape))
        for number in np.flatnonzero(shares):
            policy = self._policies[number]
            occupancy += shares[number] * visits(mdp, policy)[..., None] * np.eye(mdp.n_actions)[policy]
        return occupancy
