"""How much of what a policy does is missing from the log."""

from dataclasses import dataclass, replace

import numpy as np

from ibe_opt.arrays import Bools, Floats
from ibe_opt.offpolicy.critic import Critic
from ibe_opt.offpolicy.episodes import Episodes
from ibe_opt.offpolicy.visits import discounted_visits

# Without stated propensities, an action that this many visits never took counts as never taken.
_CONVINCING_VISITS = 30
_ROUNDED_TOTAL = 1e-3


@dataclass(frozen=True, eq=False)
class Overlap:
    """
    Attributes
    ----------
    missing
        The share of the policy's discounted steps on pairs that were never logged.
    never_taken : (S·A,)
        The actions that the logging policy never takes.
    excluded
        The discounted number of the policy's steps on those, up to 1. No reweighting reaches them, so what follows
        them may be worth anything from `least` to `greatest`.
    example
        The most visited of those pairs.
    """

    missing: float
    never_taken: Bools
    excluded: float = 0.0
    least: float = 0.0
    greatest: float = 0.0
    example: int = -1

    def widened(self, low: float, high: float) -> tuple[float, float]:
        slack = self.excluded * (self.greatest - self.least)
        return max(low - slack, min(low, self.least)), min(high + slack, max(high, self.greatest))


def overlap_of(critic: Critic, episodes: Episodes) -> Overlap:
    """`episodes` still have NaN for the propensities that were not stated."""
    mdp = critic.mdp
    samples = np.bincount(episodes.pairs, minlength=len(mdp.active))
    if not (unlogged := mdp.active & (samples == 0)).any():
        return Overlap(0.0, unlogged)
    visits, least, greatest = np.zeros(len(samples)), 0.0, 0.0
    for step, at_step in discounted_visits(critic, mdp.kernel, episodes.states[episodes.layout.first], np.ones(1)):
        visits += at_step
        action_values = critic.action_values(step)
        least, greatest = min(least, action_values.min()), max(greatest, action_values.max())
    never_taken = unlogged & np.repeat(_fully_seen(episodes, samples), mdp.n_actions)
    excluded, missing = visits * never_taken, float(visits[unlogged].sum() / visits.sum())
    share = min(1.0, float(excluded.sum()))
    return Overlap(missing, never_taken, share, float(least), float(greatest), int(excluded.argmax()))


def _fully_seen(episodes: Episodes, samples: np.ndarray) -> Bools:
    """(S,): the states whose logged actions leave the logging policy no probability for any other."""
    by_state = (-1, episodes.n_actions)
    least = np.full(len(samples), np.inf)
    with np.errstate(invalid="ignore"):
        np.minimum.at(least, episodes.pairs, episodes.propensities)
    totals = np.where(samples > 0, least, 0.0).reshape(by_state).sum(axis=1)
    often = samples.reshape(by_state).sum(axis=1) >= _CONVINCING_VISITS
    return np.where(np.isnan(totals), often, totals >= 1 - _ROUNDED_TOTAL)


def with_propensities(episodes: Episodes, n_states: int) -> tuple[Episodes, int]:
    """Fill unknown propensities with the action's frequency in its state and domain, and count them."""
    if not (unknown := np.isnan(episodes.propensities)).any():
        return episodes, 0
    size = n_states * episodes.n_actions
    keys = episodes.pairs + size * episodes.layout.spread(episodes.from_source)
    counts = np.bincount(keys, minlength=2 * size).reshape(-1, episodes.n_actions)
    frequencies: Floats = (counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)).ravel()
    filled = np.where(unknown, frequencies[keys], episodes.propensities)
    return replace(episodes, propensities=filled), int(np.count_nonzero(unknown))
