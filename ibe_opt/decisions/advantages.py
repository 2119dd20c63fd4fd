"""What each change from a baseline gains and risks, over the draws. Values are in rewards."""

from typing import Any, NamedTuple

import numpy as np

from ibe_opt.arrays import Floats
from ibe_opt.decisions import intervals
from ibe_opt.decisions.baseline import differences
from ibe_opt.decisions.draws import Draws
from ibe_opt.decisions.fixed_policy import FixedPolicy
from ibe_opt.decisions.valuation import Watcher, difference, in_draws
from ibe_opt.policy import chosen, rule_at

# Two actions' values in one backup that are within this share of each other differ by rounding.
_ROUNDING = 1e-12


class Paired(NamedTuple):
    """A policy's value and gain in each draw, and (H, S) the chance that each of its changes is for the better."""

    values: Floats
    gains: Floats
    chances: Floats


class Advantages:
    """`baseline` may be None, and then every gain is NaN. H is 1 without a horizon."""

    def __init__(self, draws: Draws, baseline: Any) -> None:
        self.mdp, self.draws, self.baseline = draws.fit.mdp, draws, baseline
        self._baseline_values: Floats | None = None

    def downside(self) -> Floats:
        """(H, S, A): the root of twice the mean squared shortfall of each advantage from the estimate's.

        An advantage is that of one action over the baseline's, if the baseline is followed afterwards. A policy's gain
        is exactly the sum of those that it meets, so each visit's risk is counted once.
        """
        mdp = self.mdp
        estimated, squares = np.zeros((2, mdp.horizon or 1, *mdp.available.shape))
        for step, worth, values in FixedPolicy(mdp, self.baseline).backups(mdp, mdp.expected_rewards):
            # Where the baseline loses without end, no change can fall short.
            estimated[step] = np.where(np.isneginf(values)[:, None], -np.inf, self._advantages(step, worth))
        unit = np.abs(mdp.expected_rewards).max() or 1.0

        def add(step: int, worth: Floats) -> None:
            squares[step] += (np.minimum(self._advantages(step, worth) - estimated[step], 0.0) / unit) ** 2

        (self._baseline_values,) = self._values([self.baseline], add)
        return np.asarray(unit * np.sqrt(2 * squares / self.draws.count))

    def paired(self, policy: Any) -> Paired:
        baseline, before = self.baseline, self._baseline_values
        changed = differences(self.mdp, policy, policy if baseline is None else baseline)
        if not changed.any():
            values = self._values([policy])[0] if before is None else before
            gains = np.full(len(values), np.nan if baseline is None else 0.0)
            return Paired(values, gains, np.full(changed.shape, np.nan))
        wins = np.zeros(changed.shape)

        def count(step: int, worth: Floats) -> None:
            new, old = (chosen(rule_at(rules, step), worth) for rules in (policy, baseline))
            wins[step] += (np.sign(new - old) * (np.abs(new - old) > _ROUNDING * np.abs(new)) + 1) / 2

        if before is None:
            values, before = self._values([policy, baseline], count)
        else:
            (values,) = self._values([policy], count)
        self._baseline_values = before
        chances = np.where(changed, intervals.chance(wins, self.draws.count), np.nan)
        return Paired(values, difference(values, before), chances)

    def _values(self, policies: list[Any], watch: Watcher | None = None) -> Floats:
        return self.mdp.sign * in_draws(self.draws, policies, watch=watch)[:, 0]

    def _advantages(self, step: int, worth: Floats) -> Floats:
        return worth - chosen(rule_at(self.baseline, step), worth)[:, None]
