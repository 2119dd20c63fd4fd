"""The target that a borrowed step sets for the learner's Q, by method. Tabular and neural training share it."""

from dataclasses import replace

import numpy as np

from ibe_opt.arrays import Floats
from ibe_opt.offpolicy import estimators
from ibe_opt.offpolicy.recursion import Steps

# The methods that need the policy's and the dynamics' ratios.
REWEIGHTING = ("weighted", "doubly_robust", "drae", "drat", "centred")


def one_step_targets(reward: Floats, discount: float, next_value: Floats) -> Floats:
    return reward + discount * next_value


def centred_targets(steps: Steps, backup: Floats) -> Floats:
    """backup + γ·d·(X′ − V′), with k and d truncated at 1, so that no product of them can grow."""
    k, d = np.minimum(steps.policy_ratio, 1.0), np.minimum(steps.dynamics_weight, 1.0)
    estimates = estimators.centred(replace(steps, policy_ratio=k, dynamics_ratio=d), backup, steps.reward)
    return backup + steps.discount * d * steps.layout.following(estimates - steps.value, 0.0)


class Transfer:
    """Holds the lower end of DRaE's interval from one epoch to the next."""

    def __init__(self, method: str, floor: str) -> None:
        self.method = method
        self.floor = 0.0
        self._follows_variance = floor == "variance"
        self._variance_weights: list[Floats] = []

    def targets(self, steps: Steps, backup: Floats | None = None) -> tuple[Floats, Floats]:
        """Each step's target and its weight in the update.

        The target is r + γ·(an estimate of V′), or is centred on `backup`, the learner's model's mean of r + γ·V′.
        """
        if backup is not None:
            return centred_targets(steps, backup), np.ones_like(backup)
        weights = steps.dynamics_weight if self.method == "weighted" else np.ones_like(steps.reward)
        return one_step_targets(steps.reward, steps.discount, self._next_values(steps)), weights

    def end_epoch(self) -> None:
        if len(weights := np.concatenate([[], *self._variance_weights])):
            self.floor = max(0.0, float(np.median(weights)))
        self._variance_weights.clear()

    def _next_values(self, steps: Steps) -> Floats:
        if self.method in ("relabel", "weighted"):
            return steps.next_value
        if self.method == "doubly_robust":
            estimates = estimators.doubly_robust(steps)
        else:
            estimates = estimators.drae(steps, self.floor)
            if self._follows_variance:
                expected_next_value = (steps.action_value - steps.reward) / steps.discount
                self._variance_weights.append(estimators.variance_weights_along(steps, estimates, expected_next_value))
        if self.method == "drat":
            estimates = estimators.guarded(steps, estimates)
        return steps.layout.following(estimates, steps.next_value[steps.layout.last])
