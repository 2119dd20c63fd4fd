"""Widens an interval for events that the log shows too seldom for the episodes' spread to measure.

Suppose that one more logged event would move the estimate by L. If the truth lies m beyond the estimate because such
events are commoner than they look, the estimate's variance v is really v + L·m. The score interval solves
m² = z²·(v + L·m), which for a count of 0, 1, 2 or 5 reaches 3.84, 5.66, 7.29 and 11.71 events. The exact Poisson
limits are 3.69, 5.57, 7.22 and 11.67.

Events are counted by pair over all logged steps, whatever their importance weights. Each pair stands for the
policy's discounted visits to it.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from ibe_opt.arrays import Bools, Floats
from ibe_opt.offpolicy.critic import Critic
from ibe_opt.offpolicy.episodes import Episodes
from ibe_opt.offpolicy.pooled_steps import PooledSteps
from ibe_opt.offpolicy.step_bounds import SIDES, StepBounds
from ibe_opt.offpolicy.visits import discounted_visits


@dataclass(frozen=True, eq=False)
class RareEvents:
    """Arrays are (2,): below the estimate, and above it.

    Attributes
    ----------
    value, error
        The policy's value from the pooled steps, and its standard error.
    seen
        z²·L for the events that were logged. L is the third cumulant over the second: an event's size if one kind
        makes all the noise, and 0 if the noise is symmetric.
    unseen
        The most that moves which were never logged could change the value.
    excluded
        The same for the actions that the logging policy never takes, where nothing limits their chances.
    """

    z: float
    value: float
    error: float
    seen: Floats
    unseen: Floats
    excluded: Floats

    def margins(self, estimate: float, sampled: Floats, weighted_error: float) -> Floats:
        """How far the interval reaches on each side of `estimate`, where the episodes' spread gives `sampled`.

        An event may have been logged only in episodes of little weight, and so be missing from `estimate`. The
        margins therefore reach the pooled steps' own interval. That is biased if states are not Markov, so they go
        no further than `weighted_error`, the standard error if every step were as noisy as its pair's logged ones.
        """
        noise = self.z * self.error
        pooled = SIDES.ravel() * (self.value - estimate) + self._widened(noise)
        reach = np.minimum(pooled, self._widened(self.z * weighted_error))
        return np.maximum(self._widened(np.maximum(sampled, noise)), reach)

    def _widened(self, margin: Floats | float) -> Floats:
        # Moves that were never logged are no part of the noise that was, so those two add in squares.
        return np.maximum(self.seen / 2 + np.hypot(self.seen / 2, margin), np.hypot(self.unseen, margin))


def rare_events(
    critic: Critic, episodes: Episodes, bounds: StepBounds, excluded: Bools, confidence: float
) -> RareEvents:
    """`episodes` are the target's, with any steps past the horizon. `excluded` is (S·A,)."""
    tail = (1 - confidence) / 2
    z = float(ndtri(1 - tail))
    # At levels under about 93%, z² falls short of the exact limit for a count of 0.
    events = max(z**2, -np.log(tail))
    moves, starts = PooledSteps(episodes, critic.mdp), episodes.states[episodes.layout.first]
    departures = moves.samples.reshape(critic.mdp.available.shape).sum(axis=1)
    visits, changes, stakes = np.zeros(len(excluded)), np.zeros(len(moves.pairs)), np.zeros((2, len(excluded)))
    for step, at_step in discounted_visits(critic, moves.kernel, starts, np.ones(1)):
        visits += at_step
        changes += at_step[moves.pairs] * moves.changes(critic, step)
        stakes += at_step * bounds.largest_residuals(critic, step, at_step.sum(), departures)

    terms, values = moves.residuals(visits, changes), critic.values(0)
    totals, first = np.bincount(episodes.pairs, terms, len(visits)), values[starts].mean()
    terms -= (totals / np.maximum(moves.samples, 1))[episodes.pairs]
    # The first state is a draw too, and may be a rare one.
    terms = np.append(terms, (values[starts] - first) / len(starts))
    rare_start = (SIDES * (values[critic.mdp.initial > 0] - first)).max(axis=1) * _greatest_chance(len(starts), tail)
    squares = terms**2
    size = squares @ terms / (squares.sum() or 1.0)

    # A pair without samples is credited with those that the policy itself would have logged, up to 1. Where that is
    # many, their absence is no accident, and the credit falls back towards 0.
    expected = len(starts) * visits
    samples = np.maximum(moves.samples, np.minimum(expected, events / np.maximum(expected, events)))
    unseen = [_common_hazard(side, samples, tail) for side in stakes * ~excluded]
    return RareEvents(
        z,
        float(first + totals.sum()),
        float(np.sqrt(squares.sum())),
        np.maximum(SIDES.ravel() * events * size, 0.0),
        np.maximum(unseen, rare_start),
        stakes @ excluded,
    )


def _common_hazard(stakes: Floats, samples: Floats, tail: float) -> float:
    """The most that one chance of an extreme move, shared by any set of pairs, could change the value.

    The worst set is made of the pairs with the most at stake for each sample.
    """
    stakes, samples = stakes[stakes > 0], samples[stakes > 0]
    order = np.argsort(samples / stakes)
    return float((np.cumsum(stakes[order]) * _greatest_chance(np.cumsum(samples[order]), tail)).max(initial=0.0))


def _greatest_chance(samples: Floats | int, tail: float) -> Floats:
    """Clopper and Pearson's limit on the chance of an event that so many samples never showed."""
    with np.errstate(over="ignore"):
        return -np.expm1(np.log(tail) / samples)
