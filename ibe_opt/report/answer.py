"""Should the user switch: the verdict in words, and the gain's distribution as a picture."""

import math

import numpy as np

from ibe_opt.decisions import Decision
from ibe_opt.pipeline import Solution
from ibe_opt.report.changes import Changes
from ibe_opt.report.charts import Histogram
from ibe_opt.report.formatting import chance, counted
from ibe_opt.report.policies import rules_over_time
from ibe_opt.report.shift import Shift
from ibe_opt.report.summary import Rows, baseline_name, result_rows, value_noun
from ibe_opt.report.tables import action_names

_PROBABLE = 0.75
_MOST_NAMED = 3


def verdict(changes: Changes) -> tuple[str, str]:
    """A short answer, and its reason."""
    solution, decision = changes.solution, changes.solution.decision
    assert decision is not None
    baseline = baseline_name(solution.case)
    if not decision.switches:
        return "No.", f"Keep {baseline}: the log supports no change."
    deciding = counted(int(np.count_nonzero(~solution.mdp.terminal)), "state")
    change = f"The policy changes in {len(changes.states):,} of {deciding}"
    if changes.broken_limits:
        broken = " and ".join(changes.broken_limits)
        return "Yes, to keep the limits.", f"{change}; {baseline} would break the limit on {broken}."
    if decision.gain <= 0 and any(limit.tightened_to is not None for limit in decision.limits.values()):
        return (
            "Yes, to keep the limits.",
            f"{change}, and gives up some {value_noun(solution.mdp)} to keep them surely enough.",
        )
    if math.isnan(decision.chance_of_gain):
        return "It makes no difference.", f"{change}, but from `initial` it is worth the same as {baseline}."
    reason = f"{change}; the chance that it beats {baseline} is {chance(decision.chance_of_gain)}."
    if decision.gain_interval.low > 0:
        return "Yes.", reason
    if decision.gain <= 0:
        return "Only as a hedge." if solution.case.ambiguity else "Not on this evidence.", reason
    return "Probably." if decision.chance_of_gain >= _PROBABLE else "It is a close call.", reason


def advice(changes: Changes) -> list[tuple[str, str, str]]:
    """If only a few states change: each one, with its new and its old rule."""
    solution, names = changes.solution, action_names(changes.solution.case)
    if not 0 < len(changes.states) <= _MOST_NAMED:
        return []
    new, old = (rules_over_time(policy, changes.states, names) for policy in (solution.policy, changes.before))
    return list(zip(solution.mdp.states.take(changes.states), new, old, strict=True))


def solution_rows(solution: Solution, changes: Changes | None) -> Rows:
    """What `solve` prints above its table."""
    rows = result_rows(solution)
    if shift := Shift.of(solution, changes):
        rows.insert(rows.index(("", "")), ("Against the source", str(shift)))
    if changes and solution.decision:
        rows.insert(0, ("Switch?", " ".join(verdict(changes))))
    elif changes:
        rows.append(("Policy", str(changes)))
    return rows


def histogram(decision: Decision) -> Histogram | None:
    """Of the gain, or of the value if nothing changes. None if the draws agree."""
    mdp = decision.plan.mdp
    if math.isnan(decision.chance_of_gain):
        title = f"The {value_noun(mdp)} in each draw"
        return Histogram.of(title, decision.value_draws, decision.value, decision.value_interval)
    title = f"The {'saving' if mdp.minimises else 'gain'} in each draw"
    return Histogram.of(title, decision.gain_draws, decision.gain, decision.gain_interval, of_gain=True)
