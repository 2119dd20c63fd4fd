"""A policy for a reader: what each state does, and with a horizon when."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np

from ibe_opt.arrays import Ints
from ibe_opt.decisions.schedule import numbered_rules, schedules
from ibe_opt.mdp import MDP
from ibe_opt.policy import has_steps, is_random, rule_at
from ibe_opt.report.charts import Strips
from ibe_opt.report.formatting import counted, percent

_MOST_CHARACTERS, _MOST_STEPS = 120, 500


def rules_named(policy: Any, steps: Any, states: Ints, actions: Sequence[str]) -> list[str]:
    """What the policy does at each of these steps and states: an action, or several with their probabilities."""
    if not is_random(policy):
        return [actions[action] for action in np.atleast_2d(policy)[steps, states]]
    return [
        " / ".join(actions[at] + f" {percent(rule[at])}" * bool(rule[at] < 1) for at in np.flatnonzero(rule).tolist())
        for rule in policy.reshape(-1, *policy.shape[-2:])[steps, states]
    ]


def rules_over_time(policy: Any, states: Ints, actions: Sequence[str]) -> list[str]:
    """`rules_named` for all steps, such as "service, then run from step 8"."""
    if not has_steps(policy) or not len(states):
        return rules_named(policy, 0, states, actions)
    policy = policy[:, states]
    if is_random(policy):
        rules, numbers = np.unique(policy.reshape(-1, len(actions)).round(4), axis=0, return_inverse=True)
        policy, actions = numbers.reshape(policy.shape[:2]), rules_named(rules, 0, np.arange(len(rules)), actions)
    return [
        textwrap.shorten(text, _MOST_CHARACTERS, placeholder=" …") if text.count(", then ") > 3 else text
        for text in schedules(policy, actions)
    ]


def policy_strips(mdp: MDP, policy: Any, actions: Sequence[str], most: int) -> Strips:
    """Under a horizon. Of many states, those whose action depends on the step; of many steps, evenly spaced ones."""
    assert mdp.horizon is not None
    steps = np.unique(np.linspace(0, mdp.horizon - 1, _MOST_STEPS).round().astype(int))
    states = np.flatnonzero(~mdp.terminal)
    if len(states) > most:
        varies = np.zeros(mdp.n_states, bool)
        for step in steps:
            varies |= (policy[step] != policy[0]).reshape(mdp.n_states, -1).any(axis=1)
        states = np.sort(states[np.argsort(~varies[states], kind="stable")[:most]])
    numbers, names = numbered_rules(policy[np.ix_(steps, states)], actions)
    title = "The policy over time"
    if len(states) < (deciding := np.count_nonzero(~mdp.terminal)):
        title += f", in {len(states)} of {deciding:,} states"
    return Strips(title, mdp.states.take(states).tolist(), numbers.T, names, np.append(steps, mdp.horizon), "step")


def action_counts(mdp: MDP, policy: Any, actions: Sequence[str], most: int = 6) -> str:
    """Such as "run in 30 states, service in 12"; with a horizon, at the first step."""
    numbers, names = numbered_rules(rule_at(policy, 0)[~mdp.terminal], actions)
    counts = np.bincount(numbers[0])
    used = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    parts = [f"{names[rule]} in {counted(counts[rule], 'state')}" for rule in used[:most]]
    return ", ".join(parts + [f"and {len(used) - most:,} more"] * (len(used) > most))
