"""Which policy to adopt, and what to expect of it.

>>> import ibe_opt as ibe
>>> source = ibe.MDP.from_arrays([[[0.9, 0.1], [0.8, 0.2]], [[0, 1], [0, 1]]], [[1, 1], [0, 0]], discount=0.9)
>>> decision = decide(ibe.estimate(source, [[[100, 100], [160, 40]], [[0, 0], [0, 0]]]))
>>> int(decision.policy[0]), decision.gain_interval.low > 0
(1, True)
"""

from contextlib import suppress
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from ibe_opt import planning
from ibe_opt.decisions import intervals
from ibe_opt.decisions.advantages import Advantages, Paired
from ibe_opt.decisions.baseline import baseline_policy, differences, for_each_step, simplest
from ibe_opt.decisions.caution import cautious_policy
from ibe_opt.decisions.chance_constraints import enough_draws, tightened_plan
from ibe_opt.decisions.draws import Draws, check_fit
from ibe_opt.decisions.intervals import Interval
from ibe_opt.decisions.result import Decision
from ibe_opt.decisions.valuation import difference, drawn_outcomes
from ibe_opt.errors import InputError, UnboundedError, check_confidence
from ibe_opt.estimation import Estimate
from ibe_opt.mdp import Support
from ibe_opt.models.side_information import Blocks
from ibe_opt.planning import chains
from ibe_opt.planning.ambiguity import DEFAULT_SOLVERS, Solvers, checked_ambiguity
from ibe_opt.planning.results import as_plan
from ibe_opt.planning.solve import Limits, checked_limits, limited_planner

DEFAULT_CAUTION = 0.25
# No charge need exceed this many times the values, and a larger one would cost the planner its digits.
_HIGHEST_CHARGE = 1e3
# In standard deviations for each unit of `caution`: the least gain worth a switch, and one that is clear.
_WORTHWHILE, _CLEAR = 2.0, 6.0
# The share of a clear gain that the charges may give up.
_LITTLE = 0.01


def decide(
    fit: Estimate,
    ambiguity: Any = (),
    baseline: Any = None,
    caution: float = DEFAULT_CAUTION,
    confidence: float = 0.95,
    seed: int | np.random.Generator = 0,
    *,
    limits: Limits = None,
    draws: int | None = None,
    support: Support = "possible",
    solver: Solvers = DEFAULT_SOLVERS,
    tolerance: float | None = None,
    highs_options: Any = None,
    ipopt_options: Any = None,
    jobs: int | None = None,
) -> Decision:
    """The policy that leaves `baseline` only as far as the evidence supports, with its value and gain in the target.

    The options that are not listed are those of `plan`.

    Parameters
    ----------
    fit
        A `pooled` estimate.
    ambiguity
        As for `plan`: the policy is chosen by its worst case. The value and the gain are still the true target's.
    baseline
        The policy in use, in any form that `evaluate` takes, or a file of it. By default the source's optimal one.
    caution
        How many standard deviations of its advantage each change is charged. 0 gives `plan(fit.mdp, ambiguity)`.
    confidence
        Of the intervals.
    limits
        As for `plan`, where they hold in the estimate. `{"cost": {"at_most": 50000, "chance": 0.9}}` tightens one until
        it holds in that share of the draws. `caution` then does not apply, and the default baseline is the source's
        best policy within them.
    draws
        How many plausible targets to look at: by default 200, falling to 8 for large models.
    """
    check_fit(fit)
    check_confidence(confidence)
    if isinstance(caution, bool) or not isinstance(caution, Real) or not 0 <= float(caution) < np.inf:
        raise InputError(f"`caution` is {caution!r}. Give a number from 0, such as {DEFAULT_CAUTION}.")
    mdp = fit.mdp
    stated = checked_limits(mdp, limits, ambiguity)
    models = Draws(fit, enough_draws(fit, draws, stated), seed)
    options: dict[str, Any] = {"support": support, "solver": solver, "tolerance": tolerance, "jobs": jobs}
    options |= {"highs_options": highs_options, "ipopt_options": ipopt_options}
    if stated:
        plan = tightened_plan(limited_planner(mdp, stated, solver, tolerance, highs_options, jobs), models)
        advantages = Advantages(models, baseline_policy(fit, baseline, options, limits))
        return _assessed(plan, advantages.paired(plan.policy), advantages, 0.0, float(confidence))
    blocks = checked_ambiguity(mdp, ambiguity, support, jobs)[1]
    advantages = Advantages(models, baseline := baseline_policy(fit, baseline, options))
    plan = planning.plan(mdp, blocks, **options)
    if baseline is not None and caution > 0 and differences(mdp, plan.policy, baseline).any():
        plan, paired = _with_caution(plan, advantages, float(caution), blocks, options)
    else:
        paired = advantages.paired(plan.policy)
    return _assessed(plan, paired, advantages, float(caution), float(confidence))


def appraise(
    fit: Estimate,
    policy: Any,
    worth: planning.Evaluation | planning.Plan,
    baseline: Any,
    confidence: float,
    seed: int,
    draws: int | None,
) -> Decision:
    """What `decide` says of its own policy, for one that is given with its `worth` in the estimate."""
    plan = as_plan(for_each_step(fit.mdp, policy), worth)
    models = Draws(fit, draws or enough_draws(fit, None, worth.limits), seed)
    advantages = Advantages(models, baseline_policy(fit, baseline, {}))
    return _assessed(plan, advantages.paired(plan.policy), advantages, 0.0, confidence)


def _with_caution(
    optimal: planning.Plan, advantages: Advantages, caution: float, blocks: Blocks, options: dict[str, Any]
) -> tuple[planning.Plan, Paired]:
    """The plan whose changes are charged; the plain one if that gives up a clear gain; the baseline if it is unsure."""

    def planned(policy: Any) -> planning.Plan:
        if np.array_equal(policy, optimal.policy):
            return optimal
        plan = as_plan(policy, planning.evaluate(mdp, policy, blocks, **options))
        return replace(plan, notes=optimal.notes, immovable=optimal.immovable)

    mdp, baseline = optimal.mdp, advantages.baseline
    downside, uncharged = advantages.downside(), advantages.paired(optimal.policy)
    is_clear = intervals.score(uncharged.gains) > _CLEAR * caution
    if is_clear and mdp.n_states > chains.LARGE:
        # Over so many states the charges always give up part of a clear gain, and finding that out doubles the time.
        return optimal, uncharged
    sizes = np.abs(np.append(optimal.relative_values, mdp.expected_rewards))
    charges = np.minimum(caution * downside, _HIGHEST_CHARGE * sizes.max(where=np.isfinite(sizes), initial=0.0))
    plan = planned(simplest(cautious_policy(mdp, blocks, baseline, charges, options)))
    if is_clear and mdp.sign * (optimal.value - plan.value) > _LITTLE * intervals.center(uncharged.gains):
        return optimal, uncharged
    paired = uncharged if plan is optimal else advantages.paired(plan.policy)
    if is_clear and intervals.score(difference(uncharged.values, paired.values)) > _CLEAR * caution:
        return optimal, uncharged
    # A hedge is chosen for its worst case, and need not gain on average.
    if blocks or not paired.gains.any() or intervals.score(paired.gains) > _WORTHWHILE * caution:
        return plan, paired
    return planned(baseline), advantages.paired(baseline)


def _assessed(
    plan: planning.Plan, paired: Paired, advantages: Advantages, caution: float, confidence: float
) -> Decision:
    mdp, baseline, models, notes = plan.mdp, advantages.baseline, advantages.draws, []
    values, gains, chances = paired
    least, most = intervals.attainable(mdp)
    value, ends = intervals.center(values, confidence), np.clip(intervals.interval(values, confidence), least, most)
    gain, gain_interval, chance = np.nan, Interval(np.nan, np.nan), np.nan
    if baseline is None:
        notes.append("The source has no optimal policy to compare with, so there is no gain. Give a `baseline`.")
    else:
        gain, gain_interval, chance = intervals.expected_gain(gains, confidence)
        gain_interval = Interval(*np.clip(gain_interval, least - most, most - least).tolist())
    for name, endless in (("policy", np.isinf(values)), ("baseline", np.isinf(gains) & np.isfinite(values))):
        if endless.any():
            notes.append(f"In {endless.sum():,} of {models.count:,} draws the {name} may never end.")
    outcomes, before = drawn_outcomes(models, plan, confidence), {}
    if plan.limits and baseline is not None:
        bounds = {name: limit.bounds for name, limit in plan.limits.items()}
        with suppress(UnboundedError):
            before = dict(planning.evaluate(mdp, baseline, limits=bounds).limits)
        if broken := [f"`{name}` ({limit.value:,.6g})" for name, limit in before.items() if not limit.kept]:
            reason = ", so the gain over it may be negative" * bool(gain_interval.low < 0)
            notes.append(f"The baseline breaks the limit on {' and '.join(broken)}{reason}.")
    return Decision(
        plan,
        baseline,
        mdp.sign * value + 0.0,
        Interval(*sorted((mdp.sign * ends + 0.0).tolist())),
        gain,
        gain_interval,
        chance,
        chances,
        mdp.sign * values + 0.0,
        gains,
        caution,
        confidence,
        tuple(notes),
        models,
        outcomes,
        {name: limit.judged(outcomes[name]) for name, limit in plan.limits.items()},
        before,
    )
