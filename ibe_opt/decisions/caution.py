"""The plan that leaves a baseline b only as far as the evidence supports.

Let A(s, a) be the advantage of action a over b's at state s, and σ(s, a) its downside deviation over the draws:
the root of twice the mean squared shortfall from the estimate's. The plan is optimal for the rewards
r(s, a) − caution·σ(s, a), where keeping b's own rule, random or not, costs nothing.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from ibe_opt import entries, planning
from ibe_opt.arrays import Bools, Floats
from ibe_opt.decisions.draws import Draws
from ibe_opt.decisions.following import Follower, chosen, is_random, rule_at, shares
from ibe_opt.errors import SolverError, UnboundedError
from ibe_opt.mdp import MDP
from ibe_opt.models.side_information import Blocks
from ibe_opt.parts.rewards import Rewards
from ibe_opt.planning.ambiguity import choose_nature
from ibe_opt.planning.nature import Nature
from ibe_opt.policy import idle_actions

# Action values within this share of each other tie, and a tie goes to the baseline.
_TIE = 1e-10
_MOST_IMPROVEMENTS = 50


def downside(draws: Draws, afterwards: Follower, baseline: Any) -> Floats:
    """σ: (H, S, A), H being 1 without a horizon. `afterwards` is the policy that follows the first action."""
    mdp = draws.fit.mdp

    def advantages(model: MDP, rewards: Floats) -> Iterator[tuple[int, Floats]]:
        for step, worth, _ in afterwards.backups(model, rewards):
            yield step, worth - chosen(rule_at(baseline, step), worth)[:, None]

    estimated, squares = np.zeros((2, mdp.horizon or 1, *mdp.available.shape))
    for step, advantage in advantages(mdp, mdp.expected_rewards):
        estimated[step] = advantage
    unit = np.abs(mdp.expected_rewards).max() or 1.0
    for model, rewards in draws.each("Weighing each change"):
        for step, advantage in advantages(model, rewards):
            squares[step] += (np.minimum(advantage - estimated[step], 0.0) / unit) ** 2
    return np.asarray(unit * np.sqrt(2 * squares / draws.count))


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
    values, error = mdp.sign * planned.values, planned.error_bound
    for _ in range(_MOST_IMPROVEMENTS):
        actions, keeps, _ = _improved(nature, values, baseline, charges)
        # At discount 1 an action that merely ties with the planned one may go round in circles.
        proposal = _mixed(mdp, actions if is_random(baseline) and mdp.discount < 1 else planned.policy, keeps, baseline)
        if np.array_equal(proposal, policy):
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
    return policy


def _improved(nature: Nature, values: Floats, rule: Any, charges: Floats) -> tuple[Any, Bools, Floats]:
    """One backup: each state's best charged action, whether the baseline's rule is as good, and the new values."""
    mdp, pairs = nature.mdp, np.flatnonzero(nature.mdp.active).astype(np.uint32)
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
