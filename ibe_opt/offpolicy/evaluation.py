"""A policy's value from logged episodes: by default doubly robust, with the estimated target as the critic.

The episodes are dealt into folds, and each fold is judged by a critic fitted to the others. So a wrong critic costs
precision, and no bias.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ibe_opt import entries
from ibe_opt.arrays import Floats, Ints
from ibe_opt.errors import InputError, UnboundedError, check_choice, check_confidence, check_whole
from ibe_opt.estimation import estimate
from ibe_opt.estimation.counts import aligned
from ibe_opt.estimation.impossible import Impossible
from ibe_opt.estimation.problem import EstimationMethod, Unseen
from ibe_opt.mdp import MDP, Support, check_mdp
from ibe_opt.models.side_information import Blocks
from ibe_opt.offpolicy import caveats, estimators
from ibe_opt.offpolicy.choices import DOMAINS, ESTIMATORS, INTERVALS
from ibe_opt.offpolicy.critic import Critic
from ibe_opt.offpolicy.episodes import Episodes
from ibe_opt.offpolicy.fitting import Fitter
from ibe_opt.offpolicy.intervals import sampled_margins, shortfall_error, weighted_error
from ibe_opt.offpolicy.overlap import Overlap, overlap_of, with_propensities
from ibe_opt.offpolicy.rare_events import RareEvents, rare_events
from ibe_opt.offpolicy.recursion import Steps, cumulative_weights, episode_weights, joined, residuals
from ibe_opt.offpolicy.result import EpisodeEvaluation
from ibe_opt.offpolicy.step_bounds import StepBounds
from ibe_opt.offpolicy.visits import tail_corrections
from ibe_opt.policy import as_probabilities

_BY_EPISODE: dict[str, Callable[[Steps], Floats]] = {
    "doubly_robust": lambda steps: estimators.doubly_robust(steps)[steps.layout.first],
    "self_normalised_doubly_robust": estimators.self_normalised,
    "drae": lambda steps: estimators.drae(steps)[steps.layout.first],
    "importance_sampling": estimators.importance_sampling,
    "per_decision": lambda steps: estimators.per_decision(steps)[steps.layout.first],
    "self_normalised": estimators.self_normalised,
}
_WITHOUT_CRITIC = ("importance_sampling", "per_decision", "self_normalised")


def evaluate_episodes(
    source: MDP,
    policy: Any,
    episodes: Any,
    *,
    counts: Any = None,
    side_information: Blocks = (),
    method: EstimationMethod = "pooled",
    support: Support = "possible",
    unseen: Unseen = "source",
    smoothing: float = 0.0,
    impossible: Impossible = "error",
    solver: str | Sequence[str] = ("fast", "ipopt"),
    ipopt_options: Mapping[str, Any] | None = None,
    estimator: str = "doubly_robust",
    interval: str = "t",
    confidence: float = 0.95,
    folds: int = 2,
    domain: str = "target",
    columns: Mapping[str, str | Sequence[str] | None] | None = None,
    where: Mapping[str, Any] | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    missing: str | Sequence[str] | None = None,
    seed: int = 0,
    jobs: int | None = None,
) -> EpisodeEvaluation:
    """What a policy is worth in the domain of the logged episodes, from the states in which they start.

    Parameters
    ----------
    policy : action indices (S,) or (H, S), or probabilities (S, A) or (H, S, A)
    episodes
        A table of steps, a panel, a Minari dataset or its folder, or `Episodes`. `columns` to `missing` apply to a
        table. For a panel's `step` and `ends`, pass what `read_episodes` returns.
    counts
        Other transitions of the target, for the critic. `side_information` to `ipopt_options` are `estimate`'s.
    estimator
        `doubly_robust`, `self_normalised_doubly_robust`, `drae` (biased), or without a critic
        `importance_sampling`, `per_decision` and `self_normalised`. Only the first two have an interval.
    interval
        `t`, `bootstrap` or `bernstein`.
    domain
        Which episodes of a table with a `domain` column to average: `target`, `source` or `all`.
    seed
        For the folds and the bootstrap.
    """
    _check_options(source, estimator, interval, confidence, folds, domain, seed)
    source, counts = aligned(source, counts)
    policy = as_probabilities(source, policy)
    if not isinstance(episodes, Episodes):
        from ibe_opt.offpolicy.reading import read_episodes

        reading = partial(read_episodes, columns=columns, where=where, encoding=encoding, decimal=decimal)
        episodes = reading(episodes, source, sheet=sheet, missing=missing)
    episodes.check_fits(source)
    if episodes.logged_costs and not source.expected_rewards.any():
        source = replace(source, minimises=True)
    chosen = _in_domain(episodes, domain)
    stated = episodes.take(chosen, source.horizon)
    filled, unknown = with_propensities(episodes, source.n_states)

    fitting = partial(estimate, side_information=side_information, method=method, support=support, unseen=unseen)
    fitting = partial(fitting, smoothing=smoothing, impossible=impossible)
    fitting = partial(fitting, solver=solver, ipopt_options=ipopt_options, jobs=jobs)
    fitter, rng = Fitter(source, episodes, counts, fitting), np.random.default_rng(seed)
    model, fit = fitter.whole()
    dealt = [np.sort(part) for part in np.array_split(rng.permutation(chosen), min(folds, len(chosen)))]
    critics = [_finite_critic(fold_model, source, policy, jobs) for fold_model in fitter.without(dealt)]
    parts = [filled.take(part, source.horizon) for part in dealt]
    by_arrival = fitter.rewards_differ or not source.rewards.depend_on_pair_alone
    with np.errstate(over="ignore", invalid="ignore"):
        steps = joined([_steps(source, *fold, by_arrival) for fold in zip(critics, parts, strict=True)])
        steps = estimators.without_critic(steps) if estimator in _WITHOUT_CRITIC else steps
        estimates = _BY_EPISODE[estimator](steps) + np.concatenate(list(map(_tail_corrections, critics, parts)))
        weights, by_step = episode_weights(steps), (cumulative_weights(steps), residuals(steps))
        shortfall = shortfall_error(steps, *by_step)
        weighted = weighted_error(steps, np.concatenate([part.pairs for part in parts]), *by_step)
        value, error = float(estimates.mean()), float(np.sqrt(estimates.var(ddof=1) / len(estimates) + shortfall**2))
        if not np.isfinite([error, weighted, weights.max()]).all():
            raise InputError("The importance weights overflow. Check the `propensity` column, or set a `horizon`.")

    critic = Critic(model, policy, jobs)
    caveats.check_time_limit(critic, stated)
    overlap, ends = overlap_of(critic, stated), None
    if not (withheld := tuple(caveats.against_an_interval(estimator, stated, critic, fitter))):
        bounds = StepBounds(fitter.source, fitter.surprises, bool(stated.terminated.any()))
        rare = rare_events(critic, episodes.take(chosen), bounds, overlap.never_taken, confidence)
        margins = rare.margins(value, sampled_margins(interval, estimates, confidence, rng, shortfall), weighted)
        ends = _ends(value, margins, rare, overlap, bounds, source.sign)
    relative = weights / (weights.max() or 1.0)
    effective_size = float(relative.sum() ** 2 / (np.square(relative).sum() or 1.0))
    notes = (
        *withheld,
        *episodes.notes,
        *fit.notes,
        *_assumptions(source, episodes, stated, unknown, fitter.rewards_differ),
        *caveats.on_starts(source, stated),
        *caveats.on_endings(critic, stated),
        *caveats.on_overlap(source, overlap, effective_size),
    )
    undealt = np.argsort(np.concatenate(dealt))
    return EpisodeEvaluation(
        value=source.sign * value + 0.0,
        interval=ends,
        standard_error=error,
        plug_in=source.sign * float(critic.values(0)[stated.states[stated.layout.first]].mean()) + 0.0,
        effective_sample_size=effective_size,
        largest_weight=float(weights.max()),
        missing_overlap=overlap.missing,
        episodes=len(stated),
        steps=len(stated.pairs),
        truncated=int(np.count_nonzero(stated.cut_short(source.horizon))),
        estimator=estimator,
        interval_method=interval,
        confidence=float(confidence),
        folds=len(dealt),
        method=method,
        solver={"estimate": fit.solver, "plan": "fast"},
        minimises=source.minimises,
        estimated_propensities=unknown > 0,
        notes=notes,
        names=stated.names,
        estimates=source.sign * estimates[undealt],
        weights=weights[undealt],
    )


def _ends(
    value: float, margins: Floats, rare: RareEvents, overlap: Overlap, bounds: StepBounds, sign: float
) -> tuple[float, float]:
    """The interval in the user's sign, allowing for actions that are never logged, within the values that can be."""
    low, high = value - margins[0], value + margins[1]
    (below, above), (least, greatest) = overlap.widened(low, high), bounds.value_range()
    low, high = max(min(low - rare.excluded[0], below), least), min(max(high + rare.excluded[1], above), greatest)
    low, high = sorted(float(sign * end) + 0.0 for end in (min(low, value), max(high, value)))
    return low, high


def _check_options(
    source: MDP, estimator: str, interval: str, confidence: float, folds: int, domain: str, seed: int
) -> None:
    check_mdp("source", source)
    source.refuse_average("Off-policy evaluation")
    check_choice("estimator", estimator, ESTIMATORS)
    check_choice("interval", interval, INTERVALS)
    check_choice("domain", domain, DOMAINS)
    check_whole("folds", folds, 2)
    check_whole("seed", seed)
    check_confidence(confidence)


def _in_domain(episodes: Episodes, domain: str) -> Ints:
    chosen = np.flatnonzero((episodes.from_source == (domain == "source")) | (domain == "all"))
    if len(chosen) >= 2:
        return chosen
    if len(episodes) < 2:
        raise InputError(
            "An interval needs 2 episodes or more, and the log has 1. Cut a long run into episodes, or give it as the "
            "case's `target` and evaluate the policy in the estimate."
        )
    raise InputError(
        f"An interval needs 2 episodes or more, and {len(chosen)} have `domain` {domain}. Log more, or set `domain` to "
        "all, which reweights the source's episodes to the estimate of the target."
    )


def _finite_critic(model: MDP, source: MDP, policy: Floats, jobs: int | None) -> Critic:
    """At discount 1 a fold's few steps may show a loop and not its exit. The source then judges instead."""
    try:
        (critic := Critic(model, policy, jobs)).values(0)
    except UnboundedError:
        return Critic(source, policy, jobs)
    return critic


def _steps(source: MDP, critic: Critic, episodes: Episodes, by_arrival: bool) -> Steps:
    steps = critic.steps(episodes)
    if not episodes.from_source.any():
        return steps
    rows = np.flatnonzero(episodes.layout.spread(episodes.from_source))
    moves = (episodes.pairs[rows], episodes.next_states[rows])
    in_source, in_target = (
        np.append(m.kernel.data, 0.0)[entries.positions(m.kernel, *moves)] for m in (source, critic.mdp)
    )
    if not in_source.all():
        row = rows[np.argmin(in_source)]
        raise InputError(
            f"Source episode {episodes.layout.spread(episodes.names)[row]}: {source.describe(episodes.pairs[row])} "
            f"led to {source.states[episodes.next_states[row]]}, where the source never goes. Check its `domain`."
        )
    ratio = np.ones(len(steps.reward))
    ratio[rows] = in_target / in_source
    return replace(steps, dynamics_ratio=ratio, reward_by_arrival=by_arrival)


def _tail_corrections(critic: Critic, episodes: Episodes) -> Floats:
    """Only the target's steps can correct the critic."""
    corrections = np.zeros(len(episodes))
    if len(in_target := np.flatnonzero(~episodes.from_source)):
        corrections[in_target] = tail_corrections(critic, episodes.take(in_target))
    return corrections


def _assumptions(source: MDP, logged: Episodes, used: Episodes, unknown: int, rewards_differ: bool) -> Iterator[str]:
    if unknown and source.n_actions > 1:
        yield (
            f"{unknown:,} steps have no `propensity`, so it is estimated as the action's frequency in its state. "
            "That assumes that the logged choices depended on the state alone."
        )
    if not used.from_source.any() and (left_out := np.count_nonzero(logged.from_source)):
        yield f"{left_out:,} source episodes are left out: reweighted, they could only repeat the plug-in value."
    if source.horizon is not None and (longer := np.count_nonzero(logged.layout.lengths > source.horizon)):
        yield f"{longer:,} episodes outlast the horizon of {source.horizon:,}. Later steps only inform the critic."
    if logged.logged_costs and not source.minimises:
        yield "The model states rewards, so the logged costs count as negative rewards."
    if rewards_differ:
        name = "costs" if source.minimises else "rewards"
        yield (
            f"The logged {name} differ from the model's. Both values go by the logged ones, and no interval allows for "
            "a greater difference than any that was logged."
        )
