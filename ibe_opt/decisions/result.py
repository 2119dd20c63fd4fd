"""What `decide` returns."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from ibe_opt import entries
from ibe_opt.arrays import Floats
from ibe_opt.decisions.draws import Draws
from ibe_opt.decisions.intervals import Interval, transition_intervals
from ibe_opt.display import Displayed
from ibe_opt.planning import Limit, Plan, Total
from ibe_opt.planning.results import policy_frame

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class Decision(Displayed):
    """A policy, and what to expect of it in the true target. Values are in the user's sign: with costs, costs.

    Attributes
    ----------
    plan
        The policy with its values in the estimate; under ambiguity, in the worst case around it.
    baseline
        The policy in use, as indices or probabilities. None if none was given and the source has no optimal one.
    gain, gain_interval
        Over the baseline. Positive is better, with costs too. NaN without a baseline.
    chance_of_gain
        That the policy as a whole beats the baseline; NaN if they are the same.
    chance_better_by_step : (H, S), H being 1 without a horizon
        That the policy's action beats the baseline's, if the policy is followed afterwards; NaN where they agree.
    value_draws, gain_draws
        In each draw, with no allowance for the winner's curse. At discount 1 some may be infinite.
    outcomes
        Each of the model's outcomes under the policy, with its interval.
    limits, baseline_limits
        How the policy fares against each limit, with its price and chance; and the baseline, in the estimate.
    """

    plan: Plan = field(repr=False)
    baseline: Any = field(repr=False)
    value: float
    value_interval: Interval
    gain: float
    gain_interval: Interval
    chance_of_gain: float
    chance_better_by_step: Floats = field(repr=False)
    value_draws: Floats = field(repr=False)
    gain_draws: Floats = field(repr=False)
    caution: float
    confidence: float
    notes: tuple[str, ...]
    _draws: Draws = field(repr=False)
    outcomes: dict[str, Total] = field(default_factory=dict)
    limits: dict[str, Limit] = field(default_factory=dict)
    baseline_limits: dict[str, Limit] = field(default_factory=dict, repr=False)

    @property
    def policy(self) -> Any:
        """Action indices: (S,), or (H, S) with a horizon. Probabilities if it is random, or under `limits`."""
        return self.plan.policy

    @property
    def chance_better(self) -> Floats:
        """(S,): `chance_better_by_step` at the first step."""
        return np.asarray(self.chance_better_by_step[0])

    @property
    def switches(self) -> bool:
        """Whether the policy leaves the baseline anywhere."""
        return not np.isnan(self.chance_better_by_step).all()

    def to_dict(self) -> dict[str, Any]:
        """The JSON's `expected`. A figure that is undefined or infinite is None."""

        def plain(number: float) -> float | None:
            return float(number) if np.isfinite(number) else None

        return {
            "value": plain(self.value),
            "interval": list(map(plain, self.value_interval)),
            "gain": plain(self.gain),
            "gain_interval": list(map(plain, self.gain_interval)),
            "chance_of_gain": plain(self.chance_of_gain),
            "confidence": self.confidence,
            "caution": self.caution,
            "draws": self._draws.count,
        }

    def to_frame(self) -> pd.DataFrame:
        """The plan's table, with `chance_better`."""
        return policy_frame(self.plan, chance_better=self.chance_better_by_step)

    def draws_frame(self) -> pd.DataFrame:
        """A row for each draw: the policy's value and gain in it, and each outcome."""
        import pandas as pd

        columns = {"draw": range(self._draws.count), "value": self.value_draws, "gain": self.gain_draws}
        totals = {f"{name} (outcome)" if name in columns else name: each.draws for name, each in self.outcomes.items()}
        return pd.DataFrame(columns | totals)

    def intervals_frame(self) -> pd.DataFrame:
        """A row for each possible transition: its estimated probability, and the `low` and `high` of its interval."""
        import pandas as pd

        mdp = self.plan.mdp
        low, high = transition_intervals(self._draws, self.confidence)
        active = entries.spread(mdp.kernel, mdp.active)
        states, actions = np.divmod(entries.entry_rows(mdp.kernel)[active], mdp.n_actions)
        labels = {
            "state": mdp.states.take(states),
            "action": mdp.actions.take(actions),
            "next_state": mdp.states.take(mdp.kernel.indices[active]),
        }
        return pd.DataFrame(labels | {"probability": mdp.kernel.data[active], "low": low[active], "high": high[active]})
