"""Where a solution's policy differs from the baseline, and what each difference is worth."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ibe_opt import entries, planning
from ibe_opt.arrays import Bools, Floats, Ints
from ibe_opt.decisions.baseline import differences, for_each_step
from ibe_opt.pipeline import Solution
from ibe_opt.policy import is_random, rule_at, shares
from ibe_opt.report.formatting import counted
from ibe_opt.report.summary import baseline_name


def planned_rows(solution: Solution, next_values: Floats, pairs: Ints, policy: Any = None) -> csr_array:
    """A row for each of `pairs`, as planning saw it: nature's choice. By state it answers `policy`, or the best mix."""
    run = solution.run
    if not run.ambiguity:
        return run.mdp.kernel[pairs]
    options = {"pairs": pairs, "policy": policy, "nature": run.nature, **run.planning_options}
    return planning.worst_case(run.mdp, next_values, run.ambiguity, **options)[pairs]


def pair_values(solution: Solution, next_values: Floats, pairs: Ints, rows: csr_array) -> Floats:
    """The value of taking each of `pairs` once, with its row of `rows`, and following the plan after."""
    mdp = solution.mdp
    rewards = mdp.rewards.at(entries.spread(rows, pairs), rows.indices)
    return entries.reduce_rows(rows, rows.data * (mdp.sign * rewards + mdp.discount * next_values[rows.indices]))


@dataclass(frozen=True, eq=False)
class Changes:
    """A solution beside the baseline, `before`. Arrays have an entry for each of `states`."""

    solution: Solution
    before: Any

    @classmethod
    def of(cls, solution: Solution) -> "Changes | None":
        """None where there is nothing to compare: no choice, no estimate or ambiguity, or no optimum in the source."""
        case = solution.case
        if solution.mdp.n_actions == 1 or (case.counts is None and not case.ambiguity and case.baseline is None):
            return None
        baseline = solution.run.baseline
        return None if baseline is None else cls(solution, for_each_step(solution.mdp, baseline))

    @property
    def owner(self) -> str:
        """Whose the old actions are, for a heading."""
        return "Source's" if self.solution.case.baseline is None else "Baseline's"

    @property
    def chances(self) -> Floats | None:
        """That each change is for the better, at the first step that differs; None without draws.

        Also None under limits, where a change may lose to leave room for another.
        """
        if (decision := self.solution.decision) is None or self.solution.case.limits:
            return None
        return decision.chance_better_by_step[self.first_steps, self.states]

    @cached_property
    def broken_limits(self) -> list[str]:
        """The outcomes whose limits the baseline would break, in the estimate."""
        run = self.solution.run
        limits = run.evaluate(run.mdp, self.before, judging=True).limits if run.case.limits else {}
        return [name for name, limit in limits.items() if not limit.kept]

    @cached_property
    def differs(self) -> Bools:
        """(H, S), H being 1 without a horizon."""
        return differences(self.solution.mdp, self.solution.policy, self.before)

    @cached_property
    def states(self) -> Ints:
        return np.flatnonzero(self.differs.any(axis=0))

    @cached_property
    def first_steps(self) -> Ints:
        return self.differs[:, self.states].argmax(axis=0)

    @cached_property
    def old_pairs(self) -> Ints:
        return self._pairs(self.before, self.solution.policy)

    @cached_property
    def new_pairs(self) -> Ints:
        return self._pairs(self.solution.policy, self.before)

    @cached_property
    def gains(self) -> Floats:
        """What one decision by the old action would lose, as planned; 0 within the error bound. Not for horizons."""
        solution, values = self.solution, self.solution.plan.relative_values
        if not len(self.states):
            return np.zeros(0)
        weights = shares(rule_at(self.before, 0)[self.states], solution.mdp.n_actions)
        places, actions = np.nonzero(weights)
        pairs = self.states[places] * solution.mdp.n_actions + actions
        worth = pair_values(solution, values, pairs, planned_rows(solution, values, pairs, self.before))
        old = np.bincount(places, weights[places, actions] * worth)
        # Under `average` a backup adds one step's mean to the relative values.
        means = solution.values[self.states] if solution.mdp.average else 0.0
        gains = solution.mdp.sign * (values[self.states] + means - old)
        return np.where(gains > 2 * solution.error_bound + 1e-12 * np.abs(old), gains, 0.0)

    def __str__(self) -> str:
        deciding = counted(int(np.count_nonzero(~self.solution.mdp.terminal)), "state")
        if not len(self.states):
            return f"the same as {baseline_name(self.solution.case)} in all {deciding}"
        when = "" if self.solution.mdp.horizon is None else ", at one step or more"
        return f"differs from {baseline_name(self.solution.case)} in {len(self.states):,} of {deciding}{when}"

    def _pairs(self, policy: Any, other: Any) -> Ints:
        """With the action that `policy` takes most beyond `other`, at the first step that differs."""
        mdp = self.solution.mdp

        def rules(of: Any) -> Floats:
            by_step = of.reshape(-1, *mdp.available.shape[: 1 + is_random(of)])
            return shares(by_step[self.first_steps, self.states], mdp.n_actions)

        return self.states * mdp.n_actions + (rules(policy) - rules(other)).argmax(axis=1)
