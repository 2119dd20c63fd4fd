"""The best policy under limits, as a problem in occupancies.

x(s, a) is the discounted number of times that a pair is taken from `initial`; with a horizon there is one for each
step, and under `average` it is the pair's long-run share of the steps. Every total is linear in x, so the problem is
to maximise r·x subject to C·x ≤ b over the occupancies that some policy has.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from ibe_opt import entries
from ibe_opt.arrays import Bools, Floats
from ibe_opt.errors import SolverError, UnboundedError
from ibe_opt.mdp import MDP
from ibe_opt.parts.outcome_limits import SIDES, Limit, usual_size
from ibe_opt.parts.rewards import Rewards
from ibe_opt.planning.moves import Moves, distances_to, end_components
from ibe_opt.planning.results import Plan


class Optimum(NamedTuple):
    """r·x, the rows' dual values, and a function that gives x as (H, S, A), H being 1 without a horizon."""

    value: float
    prices: Floats
    occupancy: Callable[[], Floats]


class Solver(Protocol):
    def solve(self, bounds: Floats) -> Optimum | None:
        """The optimum for these b, starting from the last one; None if no policy keeps them."""


@dataclass(frozen=True, eq=False)
class Problem:
    """`costs` (K, S·A) and `bounds` (K,) are C and b. `rows` holds the outcome and the side of each.

    A reward larger than `largest_usual` is taken for a penalty, which says nothing of how accurate a solve must be.
    """

    mdp: MDP
    costs: Floats
    bounds: Floats
    rows: tuple[tuple[str, str], ...]
    largest_usual: float = np.inf

    @classmethod
    def of(cls, mdp: MDP, limits: dict[str, Limit]) -> Problem:
        rows = tuple((name, side) for name, limit in limits.items() for side in limit.bounds)
        costs = np.array([SIDES[side] * mdp.with_outcome(name).expected_rewards for name, side in rows])
        bounds = np.array([SIDES[side] * limits[name].bounds[side] for name, side in rows])
        problem = cls(mdp, costs.reshape(len(rows), len(mdp.active)), bounds, rows)
        if not problem.must_end:
            return problem
        # Where nothing more can accrue, the process has as good as ended.
        accrues = (problem.costs.any(axis=0) | (mdp.expected_rewards != 0)).reshape(mdp.available.shape).any(axis=1)
        return replace(problem, mdp=replace(mdp, terminal=np.isinf(distances_to(_moves(mdp), mdp.active, accrues))))

    @property
    def must_end(self) -> bool:
        """At discount 1 only a policy that ends has finite occupancies."""
        return self.mdp.discount == 1 and self.mdp.horizon is None and not self.mdp.average

    @cached_property
    def units(self) -> Floats:
        """(K,): what counts as large in each row, since the solvers' tolerances are absolute."""
        usual = np.array(list(map(usual_size, self.costs)))
        # A bound far below the usual cost still needs its digits if some costs are as small.
        least = np.minimum(1e-5 * usual, np.abs(self.costs).min(axis=1, where=self.costs != 0, initial=np.inf))
        return np.where(self.bounds == 0, usual, np.maximum(np.abs(self.bounds), least))

    @cached_property
    def unit(self) -> float:
        """The same for the objective."""
        rewards = self.mdp.expected_rewards
        return usual_size(rewards[np.abs(rewards) <= self.largest_usual])

    def rewarded(self, rewards: Floats) -> MDP:
        """The model with other rewards by pair."""
        return replace(self.mdp, rewards=Rewards(rewards), minimises=False, outcomes={}, objective={})

    def lagrangian(self, weight: float, prices: Floats) -> MDP:
        """The model that charges for the outcomes at these prices, in place of limiting them."""
        rewards = weight * self.mdp.expected_rewards
        net = rewards - prices @ self.costs
        # At the optimal prices some rewards cancel, and the planner would try to resolve what rounding leaves.
        return self.rewarded(np.where(np.abs(net) > 1e-13 * (np.abs(rewards) + prices @ np.abs(self.costs)), net, 0.0))

    def best_at_prices(self, plan: Callable[[MDP], Plan], weight: float, prices: Floats) -> tuple[Plan, bool]:
        """The best plan at these prices, and whether it is proven to be.

        At discount 1 and under `average`, a limit's price may make a loop pay exactly nothing, or two recurrent classes
        the same. Rounding can then defeat the planner's proof, and a slight discount proposes a plan.
        """
        model = self.lagrangian(weight, prices)
        try:
            return plan(model), True
        except (UnboundedError, SolverError):
            if model.discount < 1 or model.horizon is not None:
                raise
            return plan(replace(model, discount=1 - 1e-6, average=False)), False

    def minimising(self, row: int, others: int) -> Problem:
        """The problem of the least total in one row, within the first few `others`."""
        return Problem(self.rewarded(-self.costs[row]), self.costs[:others], self.bounds[:others], self.rows[:others])

    def has_one_long_run(self) -> bool:
        """Whether every process from `initial` ends up in one end component, so that the start does not matter."""
        moves, pairs = _moves(self.mdp), self.reachable()[0].repeat(self.mdp.n_actions) & self.mdp.active
        labels, staying = end_components(moves, pairs)
        may_end = (self.mdp.initial + pairs @ moves.matrix)[self.mdp.terminal].any()
        return not may_end and len(np.unique(labels[moves.owners[staying]])) == 1

    def reachable(self) -> Bools:
        """(H, S): the states where some policy may have to decide."""
        mdp = self.mdp
        if mdp.horizon is None:
            distances = distances_to(_moves(mdp), mdp.active, mdp.initial > 0, forwards=True)
            return np.atleast_2d(np.isfinite(distances) & ~mdp.terminal)
        steps = [(mdp.initial > 0) & ~mdp.terminal]
        for _ in range(mdp.horizon - 1):
            steps.append((mdp.kernel.T @ steps[-1].repeat(mdp.n_actions) > 0) & ~mdp.terminal)
        return np.array(steps)


def _moves(mdp: MDP) -> Moves:
    owners, possible = np.arange(len(mdp.active)) // mdp.n_actions, entries.selected(mdp.kernel, mdp.kernel.data > 0)
    return Moves(owners, possible, mdp.expected_rewards, mdp.active)
