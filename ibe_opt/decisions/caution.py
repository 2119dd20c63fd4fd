"""The plan that leaves a baseline only where a change outweighs its charge.

It is optimal for the rewards r(s, a) − charge(s, a), where keeping the baseline's own rule, random or not, is free.
"""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from ibe_opt import entries, planning
from ibe_opt.arrays import Bools, Floats
from ibe_opt.decisions.fixed_policy import bounded
from ibe_opt.errors import SolverError, UnboundedError
from ibe_opt.mdp import MDP
from ibe_opt.models.side_information import Blocks
from ibe_opt.parts.rewards import Rewards
from ibe_opt.planning.ambiguity import choose_nature
from ibe_opt.planning.nature import Nature, StateNature
from ibe_opt.policy import chosen, idle_actions, is_random, rule_at, shares

# Action values within this share of each other tie, and a tie goes to the baseline.
_TIE = 1e-10
_MOST_IMPROVEMENTS = 50


def cautious_policy(mdp: MDP, ambiguity: Blocks, baseline: Any, charges: Floats, options: dict[str, Any]) -> Any:
    """The best policy when each action other than the baseline's pays its entry of `charges`, (H, S, A)."""
    nature, _ = choose_nature(mdp, ambiguity, **{key: value for key, value in options.items() if key != "tolerance"})
    if mdp.horizon is None:
        return _stationary(mdp, nature, ambiguity, baseline, charges[0], options)
    rules, values = [], np.zeros(mdp.n_states)
    for step in reversed(range(mdp.horizon)):
        rule = rule_at(baseline, step)
        actions, keeps, values = _improved(nature, values, rule, charges[step])
        rules.append(_mixed(mdp, actions, keeps, rule))
    return np.array(rules[::-1])


def _stationary(
    mdp: MDP, nature: Nature, ambiguity: Blocks, baseline: Any, charges: Floats, options: dict[str, Any]
) -> Any:
    """Plan among single actions, then improve by policy iteration, in which a state may also keep the baseline."""
    if ambiguity and not mdp.rewards.depend_on_pair_alone:
        mdp = mdp.on_support(options["support"])
    planned = planning.plan(_charged(mdp, charges, ambiguity), ambiguity, **options)
    policy = _mixed(mdp, planned.policy, mdp.terminal, baseline)
    values, ahead, error = mdp.sign * planned.values, mdp.sign * planned.relative_values, planned.error_bound
    for _ in range(_MOST_IMPROVEMENTS):
        actions, keeps, _ = _improved(nature, ahead, baseline, charges)
        # At discount 1 an action that merely ties with the planned one may go round in circles.
        proposal = _mixed(mdp, actions if is_random(baseline) and mdp.discount < 1 else planned.policy, keeps, baseline)
        if np.allclose(proposal, policy, rtol=0, atol=_TIE):
            break
        if mdp.discount < 1 and not is_random(baseline):
            return proposal
        worth = None
        with suppress(UnboundedError, SolverError):
            worth = planning.evaluate(
                _charged(mdp, charges * ~keeps[:, None], ambiguity), proposal, ambiguity, **options
            )
        if worth is None or (mdp.sign * worth.values < values - 2 * (error + worth.error_bound)).any():
            break
        policy, values, error = proposal, mdp.sign * worth.values, worth.error_bound
        ahead = mdp.sign * worth.relative_values
    return policy


def _improved(nature: Nature, values: Floats, rule: Any, charges: Floats) -> tuple[Any, Bools, Floats]:
    """One backup: each state's best charged action, whether the baseline's rule is as good, and the new values."""
    mdp, pairs = nature.mdp, np.flatnonzero(nature.mdp.active).astype(np.uint32)
    values = bounded(values, mdp.expected_rewards)
    if isinstance(nature, StateNature):
        kept = nature.state_values(values, shares(rule, mdp.n_actions))
        best = nature.state_values(values, charges=charges.ravel())
        keeps = kept >= best - _TIE * np.abs(kept)
        return nature.policy(), keeps, np.where(keeps, kept, best)
    nature.face(values, mdp.discount)
    nature.back_up(pairs, active := np.empty(len(pairs)))
    worth = np.zeros(mdp.available.shape)
    worth.ravel()[pairs] = active
    kept = chosen(rule, worth)
    worth = np.where(mdp.active.reshape(worth.shape), worth - charges, -np.inf)
    actions = worth.argmax(axis=1)
    best = chosen(actions, worth)
    keeps = kept >= best - _TIE * np.abs(kept)
    return actions, keeps, np.where(keeps, kept, best)


def _mixed(mdp: MDP, actions: Any, keeps: Bools, rule: Any) -> Any:
    if is_random(actions):
        return np.where(keeps[:, None], shares(rule, mdp.n_actions), actions)
    actions = np.where(mdp.terminal, idle_actions(mdp), actions)
    if is_random(rule):
        return np.where(keeps[:, None], rule, shares(actions, mdp.n_actions))
    return np.where(keeps, rule, actions)


def _charged(mdp: MDP, charges: Floats, ambiguity: Blocks) -> MDP:
    """Nature needs each transition's reward. Without it, the pairs' means will do."""
    if ambiguity and not mdp.rewards.depend_on_pair_alone:
        by_entry = mdp.entry_rewards - entries.spread(mdp.kernel, charges.ravel())
        return replace(mdp, rewards=Rewards(listed=entries.with_data(mdp.kernel, by_entry)))
    return replace(mdp, rewards=Rewards(by_pair=mdp.expected_rewards - charges.ravel()))
