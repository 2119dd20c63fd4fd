"""A policy as a table that `evaluate --policy` reads back."""

import numpy as np
import pandas as pd

from ibe_opt.arrays import Floats
from ibe_opt.decisions.following import is_random
from ibe_opt.planning import Plan


def policy_frame(plan: Plan, **by_step_and_state: Floats) -> pd.DataFrame:
    """A row for each action that a state may take, without terminal states. Only step 0 has values."""
    mdp, policy = plan.mdp, plan.policy
    if is_random(policy):
        policy = policy.reshape(-1, *mdp.available.shape)
        steps, states, actions = np.nonzero(policy * ~mdp.terminal[:, None])
    else:
        policy = np.atleast_2d(policy)
        steps, states = np.nonzero(np.broadcast_to(~mdp.terminal, policy.shape))
        actions = policy[steps, states]
    columns = {
        **({} if mdp.horizon is None else {"step": steps}),
        "state": mdp.states.take(states),
        "action": mdp.actions.take(actions),
        **({"probability": policy[steps, states, actions]} if is_random(policy) else {}),
        "value": np.where(steps == 0, plan.values[states], np.nan),
    }
    return pd.DataFrame(columns | {name: table[steps, states] for name, table in by_step_and_state.items()})
