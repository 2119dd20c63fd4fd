"""A policy in the true target, under the truth's own rewards, terminal states and actions."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from ibe_opt import planning
from ibe_opt.errors import InputError, SolverError
from ibe_opt.mdp import MDP
from ibe_opt.pipeline.run import Run
from ibe_opt.policy import as_probabilities, uniform_policy

if TYPE_CHECKING:
    from ibe_opt.environments.rollouts import Rollouts

_Valued = planning.Plan | planning.Evaluation


@dataclass(frozen=True, eq=False)
class Score:
    """A policy in the true target, at its `initial`. A value that cannot be had there is None, with a note.

    The robust values are worst cases over the case's ambiguity sets, centred on the truth. A regret within the
    solver's error is 0. Under limits the optimal value is the best within them, so a policy that breaks one may have
    a regret below 0.
    """

    value: float | None
    optimal_value: float | None
    regret: float | None
    robust_value: float | None
    robust_optimal_value: float | None
    rollouts: Rollouts | None
    notes: tuple[str, ...]
    robust: bool
    outcomes: dict[str, float] = field(default_factory=dict)
    limits_kept: dict[str, bool] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        keys = ["value", "optimal_value", "regret"] + ["robust_value", "robust_optimal_value"] * self.robust
        keys += [key for key in ("outcomes", "limits_kept") if getattr(self, key)]
        rollouts = {} if self.rollouts is None else {"rollouts": self.rollouts.to_dict()}
        return {key: getattr(self, key) for key in keys} | rollouts


def score(run: Run, policy: Any) -> Score | None:
    """None without a truth."""
    case, truth = run.case, run.case.truth
    if truth is None:
        return None
    policy, notes = carried_over(policy, case.source, truth)

    def unless_undefined(name: str, compute: Callable[[], _Valued]) -> _Valued | None:
        # A failure in scoring must not lose the policy that was solved.
        try:
            return compute()
        except (InputError, SolverError) as error:
            notes.append(f"The truth gives no {name}. {error}")
            return None

    own = unless_undefined("value for this policy", lambda: run.evaluate(truth, policy, judging=True))
    best = unless_undefined("optimal value", lambda: run.true_plan)
    outcomes = {name: total.value for name, total in own.outcomes.items()} if own else {}
    kept = {name: bool(limit.kept) for name, limit in own.limits.items()} if own else {}
    regret = robust = robust_best = rollouts = None
    if own is not None and best is not None:
        gap = truth.sign * (best.value - own.value)
        regret = gap if (gap if all(kept.values()) else abs(gap)) > best.error_bound + own.error_bound else 0.0
    if run.ambiguity:
        robust = unless_undefined("robust value", lambda: run.evaluate(truth, policy, run.ambiguity))
        robust_best = unless_undefined("robust optimal value", lambda: run.robust_true_plan)
    if case.simulator is not None:
        rollouts = case.simulator.rollouts(policy, episodes=case.rollouts, seed=case.seed)
    value, optimum, worst, best_worst = (found.value if found else None for found in (own, best, robust, robust_best))
    return Score(value, optimum, regret, worst, best_worst, rollouts, tuple(notes), bool(run.ambiguity), outcomes, kept)


def carried_over(policy: Any, source: MDP, truth: MDP) -> tuple[Any, list[str]]:
    """The policy for a truth whose terminal states or actions may differ from the source's."""
    if np.array_equal(source.active, truth.active):
        return policy, []
    shares = as_probabilities(source, policy) * (source.active & truth.active).reshape(truth.available.shape)
    missing = np.where(truth.terminal, 0.0, 1 - shares.sum(axis=-1))
    missing[missing < 1e-9] = 0.0
    shares += missing[..., None] * uniform_policy(truth)
    if not (states := np.flatnonzero(np.atleast_2d(missing).any(axis=0))).size:
        return shares, []
    return shares, [
        f"States where the policy has no action that the truth allows: {len(states):,}, such as "
        f"{truth.states[states[0]]}. There it is scored as choosing evenly among the truth's actions."
    ]
