"""Several policies, valued by several measures in the same draws, so that their differences are paired.

A measure is the estimate with other rewards or another discount, such as `mdp.with_outcome(name)`.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ibe_opt.arrays import Floats
from ibe_opt.decisions import intervals
from ibe_opt.decisions.draws import Draws, mean_rewards
from ibe_opt.decisions.fixed_policy import FixedPolicy, at_initial
from ibe_opt.mdp import MDP
from ibe_opt.planning import Plan, Total

# Two values within this share of each other differ by numerical error.
_NOISE = 1e-6

# Is shown a step, and its (S, A) action values in rewards.
Watcher = Callable[[int, Floats], None]


def in_draws(
    draws: Draws, policies: Sequence[Any], measures: Sequence[MDP] = (), watch: Watcher | None = None
) -> Floats:
    """(policies, measures, draws): each checked policy's value at `initial`, in the measure's own sign.

    The measure is the estimate's own by default. `watch` sees each backup of the first policy by the first measure.
    """
    measures = measures or [draws.fit.mdp]
    mdp, discounts = measures[0], np.array([measure.discount for measure in measures])
    fixed = [[FixedPolicy(measure, policy) for measure in measures] for policy in policies]
    values = np.zeros((draws.count, len(policies), len(measures)))
    for found, (model, own) in zip(values, draws.each("Valuing each policy"), strict=True):
        rewards = np.array([own if by is draws.fit.mdp else mean_rewards(model, by) for by in measures])
        for number, row in enumerate(fixed):
            watcher = None if number else watch
            if mdp.horizon is None or watcher:
                watchers = [watcher] + [None] * (len(measures) - 1)
                found[number] = [_value(model, *each) for each in zip(row, rewards, watchers, strict=True)]
            else:
                # One pass forwards serves every measure.
                paid = rewards[:, row[0].pairs]
                for step, (taken, _) in enumerate(row[0].flows(model, mdp.horizon)):
                    found[number] += discounts**step * (paid @ taken)
    return np.moveaxis(values * [measure.sign for measure in measures] + 0.0, 0, -1)


def with_draws(total: Total, measure: MDP, sample: Floats, confidence: float) -> Total:
    """`total`, which is that of `measure`, with the figures from its `sample` in the draws."""
    least, most = np.sort(measure.sign * np.array(intervals.attainable(measure)))
    ends = np.clip(intervals.interval(sample, confidence), least, most) + 0.0
    expected = intervals.center(sample, confidence) + 0.0
    return replace(total, interval=intervals.Interval(*ends.tolist()), expected=expected, draws=sample)


def drawn_outcomes(draws: Draws, plan: Plan, confidence: float) -> dict[str, Total]:
    """All the plan's outcomes, with their intervals."""
    measures = [plan.mdp.with_outcome(name) for name in plan.outcomes]
    samples = in_draws(draws, [plan.policy], measures)[0] if measures else ()
    found = zip(plan.outcomes.items(), measures, samples, strict=True)
    return {name: with_draws(total, measure, sample, confidence) for (name, total), measure, sample in found}


def difference(ours: Any, theirs: Any) -> Floats:
    """`ours` less `theirs`: exactly 0 where they differ by numerical error, or are the same infinity."""
    with np.errstate(invalid="ignore"):
        gap, noise = np.subtract(ours, theirs), _NOISE * np.minimum(np.abs(ours), np.abs(theirs))
    return np.where((ours == theirs) | ((np.abs(gap) <= noise) & np.isfinite(noise)), 0.0, gap)


def _value(model: MDP, fixed: FixedPolicy, rewards: Floats, watch: Watcher | None) -> float:
    if watch is None:
        return at_initial(model, fixed.values(model, rewards))
    for step, worth, values in fixed.backups(model, rewards):  # noqa: B007
        watch(step, worth)
    return at_initial(model, values)
