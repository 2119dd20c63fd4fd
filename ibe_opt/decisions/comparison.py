"""Policies beside a baseline, in each draw. Values are in rewards."""

from typing import Any, NamedTuple

import numpy as np

from ibe_opt.arrays import Floats
from ibe_opt.decisions import intervals
from ibe_opt.decisions.baseline import differences
from ibe_opt.decisions.draws import Draws
from ibe_opt.decisions.following import Follower, at_initial, chosen, rule_at

# Shares of the values under which two policies' values, and two actions' in one backup, differ by numerical error.
_NOISE, _ROUNDING = 1e-6, 1e-12


class Outcomes(NamedTuple):
    """A policy's value and gain in each draw, and (H, S) the chance that each of its changes is for the better."""

    values: Floats
    gains: Floats
    chances: Floats

    def over(self, other: "Outcomes") -> Floats:
        """The gain over another policy, in each draw."""
        return np.array(list(map(_gain, self.values, other.values)))


class Comparison:
    """`baseline` may be None, and then every gain is NaN. H is 1 without a horizon."""

    def __init__(self, draws: Draws, baseline: Any) -> None:
        self.mdp, self.draws, self.baseline = draws.fit.mdp, draws, baseline
        self._baseline_values: list[float] = []

    def downside(self) -> Floats:
        """(H, S, A): the root of twice the mean squared shortfall of each advantage from the estimate's.

        An advantage is that of one action over the baseline's, if the baseline is followed afterwards. A policy's gain
        is exactly the sum of those that it meets, so each visit's risk is counted once.
        """
        mdp, follower = self.mdp, Follower(self.mdp, self.baseline)
        estimated, squares = np.zeros((2, mdp.horizon or 1, *mdp.available.shape))
        for step, worth, values in follower.backups(mdp, mdp.expected_rewards):
            # Where the baseline loses without end, no change can fall short.
            estimated[step] = np.where(np.isneginf(values)[:, None], -np.inf, self._advantages(step, worth))
        unit, self._baseline_values = np.abs(mdp.expected_rewards).max() or 1.0, []
        for model, rewards in self.draws.each("Weighing each change"):
            for step, worth, values in follower.backups(model, rewards):
                squares[step] += (np.minimum(self._advantages(step, worth) - estimated[step], 0.0) / unit) ** 2
                if step == 0:
                    self._baseline_values.append(at_initial(mdp, values))
        return np.asarray(unit * np.sqrt(2 * squares / self.draws.count))

    def outcomes(self, policy: Any) -> Outcomes:
        mdp, baseline, before = self.mdp, self.baseline, self._baseline_values
        changed = differences(mdp, policy, policy if baseline is None else baseline)
        if not changed.any():
            ours = Follower(mdp, policy)
            values = before or [at_initial(mdp, ours.values(*draw)) for draw in self.draws.each("Valuing the policy")]
            gains = np.full(len(values), np.nan if baseline is None else 0.0)
            return Outcomes(np.array(values), gains, np.full(changed.shape, np.nan))
        ours, theirs = Follower(mdp, policy), None if before else Follower(mdp, baseline)
        values, wins = [], np.zeros(changed.shape)
        for model, rewards in self.draws.each("Valuing the policy"):
            for step, worth, by_state in ours.backups(model, rewards):
                new, old = (chosen(rule_at(rules, step), worth) for rules in (policy, baseline))
                wins[step] += (np.sign(new - old) * (np.abs(new - old) > _ROUNDING * np.abs(new)) + 1) / 2
                if step == 0:
                    values.append(at_initial(mdp, by_state))
            if theirs is not None:
                before.append(at_initial(mdp, theirs.values(model, rewards)))
        chances = np.where(changed, intervals.chance(wins, self.draws.count), np.nan)
        return Outcomes(np.array(values), np.array(list(map(_gain, values, before))), chances)

    def _advantages(self, step: int, worth: Floats) -> Floats:
        return worth - chosen(rule_at(self.baseline, step), worth)[:, None]


def _gain(value: float, before: float) -> float:
    is_noise = value == before or abs(value - before) <= _NOISE * min(abs(value), abs(before)) < np.inf
    return 0.0 if is_noise else value - before
