"""The policy in use, in the shape of the plans that are compared with it."""

from contextlib import suppress
from typing import Any

import numpy as np

from ibe_opt import planning
from ibe_opt.arrays import Bools
from ibe_opt.errors import InputError, UnboundedError
from ibe_opt.estimation import Estimate
from ibe_opt.mdp import MDP
from ibe_opt.parts.outcome_limits import without_chances
from ibe_opt.policy import checked_policy, has_steps, is_random, shares


def baseline_policy(fit: Estimate, baseline: Any, options: dict[str, Any], limits: Any = None) -> Any:
    """By default the source's optimal policy, within the `limits` if it can be. None if the source has none."""
    mdp = fit.mdp
    if baseline is None:
        # The log may supply rewards that the source lacks.
        source = mdp.with_kernel(fit.source.kernel)
        if limits:
            with suppress(InputError):
                return planning.plan(source, limits=without_chances(limits), **options).policy
        try:
            return planning.plan(source, **options).policy
        except UnboundedError:
            return None
    try:
        return for_each_step(mdp, baseline)
    except InputError as error:
        raise InputError(str(error).replace("`policy`", "`baseline`")) from error


def for_each_step(mdp: MDP, policy: Any) -> Any:
    """Check a policy, and with a horizon give it a rule for each step."""
    policy = simplest(checked_policy(mdp, policy))
    if mdp.horizon is not None and not has_steps(policy):
        return np.broadcast_to(policy, (mdp.horizon, *policy.shape))
    return policy


def simplest(policy: Any) -> Any:
    """Indices, unless the policy really is random."""
    return policy.argmax(axis=-1) if is_random(policy) and (policy.max(axis=-1) == 1).all() else policy


def differences(mdp: MDP, policy: Any, baseline: Any) -> Bools:
    """(H, S), H being 1 without a horizon: where the two decide differently."""
    if is_random(policy) or is_random(baseline):
        differs = (shares(policy, mdp.n_actions) != shares(baseline, mdp.n_actions)).any(axis=-1)
    else:
        differs = policy != baseline
    return np.asarray(np.atleast_2d(differs) & ~mdp.terminal)
