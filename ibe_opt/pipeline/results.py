"""What `solve` and `assess` return."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ibe_opt import planning
from ibe_opt.arrays import Floats
from ibe_opt.case.model import Case
from ibe_opt.display import Displayed
from ibe_opt.errors import UnboundedError
from ibe_opt.mdp import MDP
from ibe_opt.pipeline.run import Run
from ibe_opt.pipeline.scoring import Score
from ibe_opt.planning.results import policy_frame

if TYPE_CHECKING:
    import pandas as pd

    from ibe_opt.decisions import Decision
    from ibe_opt.estimation import Estimate
    from ibe_opt.theory.certificate import Certificate


@dataclass(frozen=True, eq=False)
class Assessment(Displayed):
    """What a policy is worth. Every value is in the user's sign: with costs, it is a cost.

    Attributes
    ----------
    evaluation
        In the estimate; under ambiguity, in the worst case around it. That is no bound on the true value.
    certificate
        With `confidence`: a bound on the true value, from below for rewards and from above for costs.
    truth
        The score in the true target; None unless the case knows it.
    decision
        With draws: the value and the gain to expect in the true target, with their intervals.
    given
        The policy, if it was given and not planned.
    """

    run: Run
    evaluation: planning.Evaluation | planning.Plan
    certificate: Certificate | None
    truth: Score | None
    decision: Decision | None = None
    given: Any = field(default=None, repr=False)

    @property
    def case(self) -> Case:
        return self.run.case

    @property
    def estimate(self) -> Estimate | None:
        """The estimate of the target; None without a `target`."""
        return self.run.estimate

    @property
    def mdp(self) -> MDP:
        return self.run.mdp

    @property
    def value(self) -> float:
        """The value from `initial`, as in `evaluation`."""
        return float(self.evaluation.value)

    @property
    def values(self) -> Floats:
        return self.evaluation.values

    @property
    def error_bound(self) -> float:
        return float(self.evaluation.error_bound)

    @property
    def outcomes(self) -> Mapping[str, planning.Total]:
        """Each outcome in the estimate, and with draws its interval."""
        return (self.decision or self.evaluation).outcomes

    @property
    def limits(self) -> Mapping[str, planning.Limit]:
        """How the policy fares against each of the case's limits."""
        return (self.decision or self.evaluation).limits

    @property
    def method(self) -> str:
        """`pooled` or `mle`; `source` where there is no target to estimate."""
        return "source" if self.estimate is None else self.estimate.method

    @property
    def solver(self) -> dict[str, str | None]:
        return {"estimate": None if self.estimate is None else self.estimate.solver, "plan": self.evaluation.solver}

    @property
    def oracle(self) -> bool:
        return self.case.oracle

    @cached_property
    def best_case(self) -> planning.Evaluation | planning.Plan | None:
        """Under `nature: both`: the best case of a given policy, or the best plan for it. None if that is unbounded."""
        if not self.has_both_cases:
            return None
        run = replace(self.run, case=replace(self.case, nature="best"))
        try:
            if self.given is None:
                return run.plan(self.mdp, self.run.ambiguity)
            return run.evaluate(self.mdp, self.given, self.run.ambiguity)
        except UnboundedError:
            return None

    @property
    def has_both_cases(self) -> bool:
        return self.case.nature == "both" and bool(self.case.ambiguity)

    @cached_property
    def notes(self) -> tuple[str, ...]:
        parts = (self.evaluation, self.decision, self.certificate, self.truth)
        later = (note for part in parts if part for note in part.notes)
        return tuple(dict.fromkeys([*self.run.notes, *self.run.contradictions.in_brief(), *later]))

    def to_frame(self) -> pd.DataFrame:
        """A row for each state that is not terminal; for a policy with a horizon, for each step too."""
        frame = self.evaluation.to_frame()
        return frame[~np.resize(self.mdp.terminal, len(frame))].reset_index(drop=True)

    def to_dict(self) -> dict[str, Any]:
        """Plain data, as `--json` prints it. States and actions are their labels."""
        result = self.headline() | {"values": dict(zip(self.mdp.states, (self.values + 0.0).tolist(), strict=True))}
        if self.decision is not None:
            steps = [self._by_state(chances) for chances in self.decision.chance_better_by_step]
            result |= {"chance_better": steps[0]} | ({"chance_better_by_step": steps} if self.mdp.horizon else {})
        return result

    def _by_state(self, chances: Floats) -> dict[str, float]:
        changed = np.flatnonzero(~np.isnan(chances))
        return dict(zip(self.mdp.states.take(changed).tolist(), chances[changed].tolist(), strict=True))

    def headline(self) -> dict[str, Any]:
        """`to_dict` without its entries for each state."""
        mdp, certificate = self.mdp, self.certificate
        bound = None if certificate is None or certificate.value is None else float(certificate.value)
        result: dict[str, Any] = {
            "value": self.value + 0.0,
            "error_bound": self.error_bound,
            "objective": "cost" if mdp.minimises else "reward",
            "robust": bool(self.case.ambiguity),
            "method": self.method,
            "solver": self.solver,
            "oracle": self.oracle,
            "lower_bound": None if mdp.minimises else bound,
            "upper_bound": bound if mdp.minimises else None,
            "certificate": certificate
            and {"confidence": certificate.confidence, "assumptions": list(certificate.assumptions)},
            "notes": list(self.notes),
        }
        if self.decision is not None:
            result["expected"] = self.decision.to_dict()
        if self.outcomes:
            result["outcomes"] = {name: total.to_dict() for name, total in self.outcomes.items()}
        if self.limits:
            result["limits"] = {name: limit.to_dict() for name, limit in self.limits.items()}
        if mdp.average:
            result["average"] = True
        if self.run.nature == "best":
            result["nature"] = "best"
        if self.has_both_cases:
            best = self.best_case
            result["best_case"] = best and {"value": best.value + 0.0, "error_bound": best.error_bound}
        if self.case.step is not None:
            result["step"] = self.case.step
        if self.truth is not None:
            result["truth"] = self.truth.to_dict()
        return result


@dataclass(frozen=True, eq=False)
class Solution(Assessment):
    """The planned policy, and what it is worth."""

    evaluation: planning.Plan

    @property
    def plan(self) -> planning.Plan:
        """The policy with its values in the estimate."""
        return self.evaluation

    @property
    def policy(self) -> Any:
        """Action indices: (S,), or (H, S) with a horizon. Probabilities if it is random, or under `limits`."""
        return self.plan.policy

    def to_frame(self) -> pd.DataFrame:
        return policy_frame(self.plan)

    def to_dict(self) -> dict[str, Any]:
        deciding = np.flatnonzero(~self.mdp.terminal)
        states = self.mdp.states.take(deciding).tolist()
        if self.policy.dtype.kind == "f":
            actions = list(self.mdp.actions)
            rules = [
                [{action: share for action, share in zip(actions, row, strict=True) if share} for row in rule]
                for rule in self.policy.reshape(-1, *self.mdp.available.shape)[:, deciding].tolist()
            ]
        else:
            rules = self.mdp.actions.take(np.atleast_2d(self.policy)[:, deciding]).tolist()
        steps = [dict(zip(states, rule, strict=True)) for rule in rules]
        return super().to_dict() | {"policy": steps[0] if self.mdp.horizon is None else steps}
