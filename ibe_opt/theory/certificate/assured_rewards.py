"""The rewards that a certificate may count on: statements that the log upholds, and what the log itself proves.

A rule that was only inferred is no part of them. The mean of noisy logged rewards gives way to a lower confidence
limit, found by betting. Let x ≥ 0 be a reward less the least possible. If its true mean is at most μ, the wealth
Π(1 + λ(x/μ − 1)) cannot grow on average. Of all samples with mean m and variance v, one that lies on 0 and h = m + v/m
gains least, and at the best λ its log-wealth is n·KL(m/h ‖ μ/h). Choosing λ in hindsight costs a factor 2√(n + 1).
"""

from dataclasses import dataclass, field

import numpy as np

from ibe_opt import entries
from ibe_opt.arrays import Floats
from ibe_opt.mdp import MDP
from ibe_opt.parts.logged import LoggedRewards
from ibe_opt.parts.reward_rules import declared
from ibe_opt.parts.rewards import Rewards
from ibe_opt.theory.binomial import divergence

# Of the certificate's failure probability, if the logged rewards are noisy.
_SHARE_FOR_MEANS = 0.1


@dataclass
class Assured:
    """`rewards` are None where they are the model's. `failure` is what is left for the transitions."""

    rewards: Rewards | None
    failure: float
    assumptions: list[str]
    notes: list[str] = field(default_factory=list)


def assured_rewards(mdp: MDP, failure: float) -> Assured:
    origin, kind = mdp.rewards.origin, "cost" if mdp.minimises else "reward"
    result = Assured(None, failure, [f"The target has the source's {kind}s and terminal states."])
    if mdp.rewards.settled_from is None or mdp.rewards.are_absent:
        return result
    known = origin.stated if origin.logged is None else _with_log(mdp, origin.logged, result)
    if origin.unlisted in ("pair", "next_state") and not origin.stated.cover(mdp.active):
        if _log_refutes_rule(mdp):
            result.notes.append(
                f"The certificate leaves out `unlisted_rewards: {origin.unlisted}`, because the log contradicts it."
            )
        else:
            known = known.over(declared(origin.unlisted, known, mdp.kernel, mdp.active))
            like = "of its state and action" if origin.unlisted == "pair" else "into its next state"
            result.assumptions.append(
                f"As `unlisted_rewards` says, a move whose {kind} is not given is no worse than the known moves {like}."
            )
    if origin.logged is not None or not origin.stated.cover(mdp.active):
        result.rewards = known
    return result


def lower_limits(logged: LoggedRewards, least: float, log_level: float) -> Floats:
    """By entry, a floor on the true mean that fails with chance exp(`log_level`), if no reward is below `least`."""
    noisy = np.isfinite(logged.sizes)
    sizes, means, variances = logged.sizes[noisy], logged.means.data[noisy] - least, logged.variances[noisy]
    needed = np.log(2 * np.sqrt(sizes + 1)) - log_level
    # A share of `means` that is known to be too low; halving steps raise it.
    share = np.zeros(len(means))
    with np.errstate(divide="ignore", invalid="ignore"):
        high = 1 / (1 + variances / means**2)
        for step in 0.5 ** np.arange(1, 31):
            tried = (share + step) * high
            share += step * (sizes * divergence(high, tried) >= needed)
    limits = logged.means.data.copy()
    limits[noisy] = least + share * means
    return limits


def _with_log(mdp: MDP, logged: LoggedRewards, result: Assured) -> Rewards:
    """The stated rewards, lowered if the log contradicts them, and the log's where there are none."""
    stated = mdp.rewards.origin.stated
    kind, worse = ("cost", "more") if mdp.minimises else ("reward", "less")
    expected, floors = stated.on(logged.means), logged.means.data
    shortfall = logged.shortfalls(expected).max(initial=0.0)
    used = np.isnan(expected) | (shortfall > 0)
    if logged.is_noisy:
        # Set aside whether or not it is used, since that depends on the log.
        result.failure *= 1 - _SHARE_FOR_MEANS
    if not used.any():
        return stated
    if shortfall > 0:
        result.assumptions[0] = (
            f"The target has the source's terminal states. Where the log shows no {kind}, the target's is at most "
            f"{shortfall:.3g} {worse} than the source's."
        )
        result.notes.append(
            f"The log shows {kind}s up to {shortfall:.3g} {worse} than the model's, so the certificate takes the worse "
            "of the two, and allows as much for the moves that the log lacks."
        )
    if logged.is_noisy:
        least = min(logged.extremes[0], (stated.extremes(mdp.active) or (np.inf,))[0])
        share = result.failure / (1 - _SHARE_FOR_MEANS) * _SHARE_FOR_MEANS
        # Any move might have been the one that the log shows.
        floors = lower_limits(logged, least, np.log(share / np.count_nonzero(mdp.active) / mdp.n_states))
        result.assumptions.append(
            f"Logged {kind}s are independent draws for their transition, and none can be {worse} than "
            f"{mdp.sign * least + 0.0:g}, the worst that the model or the log shows."
        )
    else:
        result.assumptions.append(f"Logged {kind}s are exact: no transition was logged with two different ones.")
    proven = entries.selected(entries.with_data(logged.means, np.fmin(expected, floors)), used)
    return stated.mapped(lambda rewards: rewards - shortfall).with_listed(proven)


def _log_refutes_rule(mdp: MDP) -> bool:
    origin = mdp.rewards.origin
    if origin.logged is None or origin.unlisted is None:
        return False
    new = origin.logged.where(np.isnan(origin.stated.on(origin.logged.means)))
    rule = declared(origin.unlisted, origin.stated, mdp.kernel, mdp.active)
    return bool((new.shortfalls(rule.on(new.means)) > 0).any())
