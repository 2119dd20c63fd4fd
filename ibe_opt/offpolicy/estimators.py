"""The estimators, each a use of `recurse`.

Those that return (N,) give X at every step; those that return (E,) give one number for each episode.
Either way the estimate is the mean over episodes.
"""

from dataclasses import replace

import numpy as np

from ibe_opt.arrays import Floats, Ints
from ibe_opt.offpolicy.recursion import Steps, WeightRule, cumulative_weights, episode_weights, recurse, residuals

# Below this share of the rewards and values, γ·X′ makes the weight irrelevant, and the rules would divide by it.
_VANISHING = 1e-12


def without_critic(steps: Steps) -> Steps:
    """Qc = Vc = 0, which turns the recursion into per-decision importance sampling. Truncation still ends in Vc′."""
    return replace(steps, value=0.0, action_value=0.0)


def per_decision(steps: Steps) -> Floats:
    """(N,): X = k·(r + γ·d·X′)."""
    return recurse(without_critic(steps))


def importance_sampling(steps: Steps) -> Floats:
    """(E,): the discounted return times the whole episode's weight."""
    unweighted = replace(steps, policy_ratio=np.ones_like(steps.reward), dynamics_ratio=None)
    return per_decision(unweighted)[steps.layout.first] * episode_weights(steps)


def doubly_robust(steps: Steps) -> Floats:
    """(N,): unbiased given true k and d and any critic, or given the true critic and d and any k."""
    return recurse(steps)


def centred(steps: Steps, backup: Floats, model_reward: Floats, shrinkage: float = 1.0) -> Floats:
    """(N,): X = Vc + k·(backup − Qc + r − model_reward + γ·shrinkage·d·(X′ − Vc′)).

    `backup` is the mean of r + γ·Vc′ under the model of Pj, and `model_reward` the model's reward for the logged
    transition. With the true model, the true critic makes it unbiased even when d is wrong. A `shrinkage` under 1
    pulls it towards the model.
    """
    weight = shrinkage * steps.dynamics_weight
    surprise = steps.reward_weight * (steps.reward - model_reward)
    reward = backup + surprise - steps.discount * weight * steps.next_value
    return recurse(replace(steps, reward=reward, dynamics_ratio=weight, reward_by_arrival=False))


def self_normalised(steps: Steps) -> Floats:
    """(E,): the recursion with each step's cumulative weights divided by their mean over episodes.

    An episode that has ended keeps its last weight. Each episode's number includes its first-order effect on
    those means, which totals 0, so that their spread gives the estimate's standard error.
    """
    layout, step = steps.layout, steps.layout.step
    weights = cumulative_weights(steps)
    final, longest = weights[layout.last], int(layout.lengths.max())
    means = layout.means_by_step(weights)
    inverse = np.divide(1.0, means, out=np.zeros(longest), where=means > np.finfo(float).tiny)
    rescaling = inverse * np.append(1.0, means[:-1])
    estimates = recurse(replace(steps, policy_ratio=steps.policy_ratio * rescaling[step]))[layout.first]

    terms = steps.discount ** np.arange(longest) * np.bincount(step, weights * residuals(steps)) * inverse / len(layout)
    slopes = terms * inverse
    later = np.append(np.cumsum(slopes[::-1])[::-1], 0.0)
    return estimates - layout.totals(weights * slopes[step]) - final * later[layout.lengths] + terms.sum()


def mse_weight(steps: Steps) -> WeightRule:
    """The paper's §A.7: w = (γ·V′ − r)/(2γ·X′), with the critic for V′."""
    return _quotient(steps, (steps.discount * steps.next_value - steps.reward) / 2)


def variance_weight(steps: Steps, expected_next_value: Floats) -> WeightRule:
    """The paper's §A.8: w = (γ·Ej[V′] − V/k)/(γ·X′), with the critic for V."""
    ratio = steps.policy_ratio
    scaled = np.divide(steps.value, ratio, out=np.zeros_like(ratio), where=ratio > 0)
    return _quotient(steps, steps.discount * expected_next_value - scaled)


def drae(steps: Steps, floor: float = 0.0) -> Floats:
    """(N,): the recursion with the MSE weight, held in the interval from min(floor, d) to d. It is biased."""
    unclipped, ceiling = mse_weight(steps), steps.dynamics_weight
    return recurse(steps, lambda rows, ahead: np.minimum(np.maximum(unclipped(rows, ahead), floor), ceiling[rows]))


def variance_weights_along(steps: Steps, estimates: Floats, expected_next_value: Floats) -> Floats:
    """The variance weight, given the X that a recursion found, at the steps where a weight matters."""
    ahead = steps.layout.following(estimates, steps.next_value[steps.layout.last])
    rows = np.flatnonzero((np.abs(steps.discount * ahead) > _vanishing(steps)) & (steps.policy_ratio > 0))
    return variance_weight(steps, expected_next_value)(rows, ahead[rows])


def guarded(steps: Steps, estimates: Floats) -> Floats:
    """(N,): max(Vc, X), the paper's §B.1. It is biased upwards, and meant for training only."""
    return np.maximum(steps.value, estimates)


def _quotient(steps: Steps, numerator: Floats) -> WeightRule:
    fallback, vanishing = steps.dynamics_weight, _vanishing(steps)

    def rule(rows: Ints, ahead: Floats) -> Floats:
        denominator = steps.discount * ahead
        return np.divide(numerator[rows], denominator, out=fallback[rows], where=np.abs(denominator) > vanishing)

    return rule


def _vanishing(steps: Steps) -> float:
    return _VANISHING * float(max(np.abs(part).max(initial=0.0) for part in (steps.reward, steps.next_value)))
