"""What planning and evaluation return. Values are in the user's sign."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any

import numpy as np

from ibe_opt.arrays import Floats
from ibe_opt.display import Displayed
from ibe_opt.mdp import MDP
from ibe_opt.parts.outcome_limits import Limit
from ibe_opt.parts.outcomes import Total
from ibe_opt.policy import is_random

if TYPE_CHECKING:
    import pandas as pd

# Where the long-run means differ by state, this many steps of them outweigh the bias.
_LONG_RUN = 1e6


def relative_values(values: Floats, bias: Floats | None, error_bound: float) -> Floats:
    """(S,): what a backup looks ahead to. That is `values` made finite, or under `average` the bias."""
    values = np.asarray(values, dtype=np.float64)
    if bias is None:
        # An infinite total counts as far more than any other.
        far = _LONG_RUN * (np.abs(values).max(where=np.isfinite(values), initial=0.0) or 1.0)
        return values.clip(-far, far)
    return bias + _LONG_RUN * values if np.ptp(values) > 2 * error_bound else bias


@dataclass(frozen=True, eq=False, repr=False)
class _Values:
    """What a plan and an evaluation share."""

    mdp: MDP = field(repr=False)
    values: Floats
    value: float
    error_bound: float
    solver: str
    notes: tuple[str, ...] = ()
    immovable: int = 0
    bias: Floats | None = field(default=None, repr=False)
    limits: Mapping[str, Limit] = field(default_factory=dict)
    _outcomes: Callable[[], dict[str, Total]] = field(default=dict, repr=False)

    @property
    def outcomes(self) -> dict[str, Total]:
        """Each of the model's outcomes under the policy, by name, in the model itself and not its worst case."""
        return self._outcomes()

    @property
    def relative_values(self) -> Floats:
        """(S,): `values` made finite; under `average` the bias, plus a million steps of any means that differ."""
        return relative_values(self.values, self.bias, self.error_bound)


@dataclass(frozen=True, eq=False)
class Evaluation(_Values, Displayed):
    """A policy's value, in the worst or best case if there is an ambiguity set.

    Attributes
    ----------
    values : (S,)
        With a horizon, the first step's. Under `average`, the long-run mean a step.
    value
        Their mean under the model's initial distribution.
    error_bound
        No value is further than this from the exact one.
    immovable
        How many of the policy's pairs the ambiguity set cannot move.
    bias : (S,)
        Under `average`: how much more than its mean the process collects in all, up to a constant. It is not proven.
    limits
        How the policy fares against each of the `limits`.
    """

    def to_frame(self) -> pd.DataFrame:
        """A row for each state, with its value."""
        import pandas as pd

        return pd.DataFrame({"state": list(self.mdp.states), "value": self.values})


@dataclass(frozen=True, eq=False)
class Plan(_Values, Displayed):
    """An optimal policy, against the worst case if there is an ambiguity set.

    Attributes
    ----------
    policy : (S,), or (H, S) with a horizon
        Action indices, or under `limits` or a set by state probabilities, with a last axis for the actions.
        A terminal state holds its first action, or 0.
    values : (S,)
        With a horizon, the first step's. Under `average`, the long-run mean a step.
    value
        Their mean under the model's initial distribution.
    error_bound
        Both the optimal values and the policy's own are within this of `values`.
    immovable
        How many pairs the ambiguity set cannot move.
    bias : (S,)
        Under `average`: how much more than its mean the process collects in all, up to a constant. It is not proven.
    limits
        Each of the `limits`, with its price. The policy is then the best from `initial`, and `value` alone is optimal.
    """

    policy: Any = field(kw_only=True)

    def to_frame(self) -> pd.DataFrame:
        """A row for each state, or for each step and state; only step 0 has values. A mix has one for each action."""
        return policy_frame(self, with_terminal=True)


def as_plan(policy: Any, worth: Evaluation | Plan) -> Plan:
    """A checked policy, with its evaluation."""
    return Plan(policy=policy, **{each.name: getattr(worth, each.name) for each in fields(_Values)})


def policy_frame(plan: Plan, *, with_terminal: bool = False, **by_step_and_state: Floats) -> pd.DataFrame:
    """A row for each action that a state may take, as `evaluate` reads it back. Only step 0 has values."""
    import pandas as pd

    mdp, policy, listed = plan.mdp, plan.policy, ~plan.mdp.terminal | with_terminal
    if is_random(policy):
        policy = policy.reshape(-1, *mdp.available.shape)
        steps, states, actions = np.nonzero(policy * listed[:, None])
    else:
        policy = np.atleast_2d(policy)
        steps, states = np.nonzero(np.broadcast_to(listed, policy.shape))
        actions = policy[steps, states]
    columns = {
        **({} if mdp.horizon is None else {"step": steps}),
        "state": mdp.states.take(states),
        "action": mdp.actions.take(actions),
        **({"probability": policy[steps, states, actions]} if is_random(policy) else {}),
        "value": np.where(steps == 0, plan.values[states], np.nan),
    }
    return pd.DataFrame(columns | {name: table[steps, states] for name, table in by_step_and_state.items()})
