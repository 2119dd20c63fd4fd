"""The policies that go by a name: `best` and `baseline`."""

from typing import Any

from ibe_opt import planning
from ibe_opt.decisions.baseline import baseline_policy, for_each_step
from ibe_opt.decisions.decision import decide
from ibe_opt.errors import InputError
from ibe_opt.estimation import Estimate
from ibe_opt.mdp import MDP

NAMES = ("baseline", "best")
NO_BASELINE = "The source has no optimal policy to serve as `baseline`. Give the policy in use."


def policy_named(
    fit: Estimate | MDP, policy: Any, *, seed: Any, draws: int, ambiguity: Any = (), limits: Any = None, **options: Any
) -> Any:
    """Check a policy. `best` is `decide`'s, or with no `draws` `plan`'s; `baseline` is `decide`'s default one.

    The `options` are `plan`'s. Caution has no place in a plan that counts on the best case.
    """
    mdp = fit if isinstance(fit, MDP) else fit.mdp
    if not isinstance(policy, str) or policy not in NAMES:
        return for_each_step(mdp, policy)
    nature = options.pop("nature", "worst")
    if policy == "best" and draws and isinstance(fit, Estimate) and not (ambiguity and nature == "best"):
        policy = decide(fit, ambiguity, seed=seed, draws=draws, limits=limits, **options)
    elif policy == "best" or isinstance(fit, MDP):
        policy = planning.plan(mdp, ambiguity if policy == "best" else (), limits=limits, nature=nature, **options)
    elif (policy := baseline_policy(fit, None, options, limits)) is None:
        raise InputError(NO_BASELINE)
    return for_each_step(mdp, policy)
