"""A case from end to end: estimate, plan, certify, and score where the truth is known.

>>> from ibe_opt import load_case
>>> round(solve(load_case("cases/frozenlake.yml")).truth.optimal_value, 5)
22.24469
"""

from typing import Any

from ibe_opt.case.model import Case
from ibe_opt.pipeline.results import Assessment, Solution
from ibe_opt.pipeline.run import Run
from ibe_opt.pipeline.scoring import Score, score

__all__ = ["Assessment", "Run", "Score", "Solution", "assess", "score", "solve"]


def solve(case: Case, *, jobs: int | None = None, scheduler: str | None = None) -> Solution:
    """Estimate the target, decide on a policy, and say what it is worth."""
    run = Run(case, jobs, scheduler)
    plan = run.chosen_plan
    return Solution(run, plan, run.certificate(plan.policy), score(run, plan.policy), run.decision)


def assess(
    case: Case | Run,
    policy: Any,
    *,
    policy_from_log: bool = True,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> Assessment:
    """What `solve` says of its own policy, for one that is given. `policy_from_log` is `lower_bound`'s."""
    run = case if isinstance(case, Run) else Run(case, jobs, scheduler)
    evaluation = run.evaluate(run.mdp, policy, run.ambiguity, judging=True)
    certificate = run.certificate(policy, policy_from_log=policy_from_log)
    return Assessment(run, evaluation, certificate, score(run, policy), run.appraisal(policy, evaluation), policy)
