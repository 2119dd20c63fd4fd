"""What planning and evaluation return. Values are in the user's sign."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from ibe_opt.arrays import Floats
from ibe_opt.display import Displayed
from ibe_opt.mdp import MDP
from ibe_opt.parts.limits import Limit
from ibe_opt.parts.outcomes import Total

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


class _Values:
    values: Floats
    bias: Floats | None
    error_bound: float
    _outcomes: Callable[[], dict[str, Total]]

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

    mdp: MDP = field(repr=False)
    values: Floats
    value: float
    error_bound: float
    solver: str
    notes: tuple[str, ...] = ()
    immovable: int = 0
    bias: Floats | None = field(default=None, repr=False, kw_only=True)
    limits: Mapping[str, Limit] = field(default_factory=dict, kw_only=True)
    _outcomes: Callable[[], dict[str, Total]] = field(default=dict, repr=False, kw_only=True)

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

    mdp: MDP = field(repr=False)
    policy: Any
    values: Floats
    value: float
    error_bound: float
    solver: str
    notes: tuple[str, ...] = ()
    immovable: int = 0
    bias: Floats | None = field(default=None, repr=False, kw_only=True)
    limits: Mapping[str, Limit] = field(default_factory=dict, kw_only=True)
    _outcomes: Callable[[], dict[str, Total]] = field(default=dict, repr=False, kw_only=True)

    def to_frame(self) -> pd.DataFrame:
        """A row for each state, or for each step and state; only step 0 has values. A mix has one for each action."""
        import pandas as pd

        policy, shares = self.policy, {}
        if policy.dtype.kind == "f":
            places, actions = np.nonzero(table := policy.reshape(-1, self.mdp.n_actions))
            shares = {"probability": table[places, actions]}
        else:
            places, actions = np.arange(policy.size), policy.ravel()
        steps, states = np.divmod(places, self.mdp.n_states)
        columns = {
            "state": self.mdp.states.take(states),
            "action": self.mdp.actions.take(actions),
            **shares,
            "value": np.where(steps == 0, self.values[states], np.nan),
        }
        return pd.DataFrame(columns if policy.ndim == 1 + len(shares) else {"step": steps, **columns})
