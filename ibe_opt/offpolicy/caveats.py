"""What an evaluation assumed, where its log is too thin, and when it can give no interval."""

from collections.abc import Iterator

import numpy as np
from scipy.special import chdtri

from ibe_opt.arrays import Bools
from ibe_opt.errors import InputError
from ibe_opt.mdp import MDP
from ibe_opt.offpolicy.critic import Critic
from ibe_opt.offpolicy.episodes import Episodes
from ibe_opt.offpolicy.fitting import Fitter
from ibe_opt.offpolicy.overlap import Overlap
from ibe_opt.offpolicy.visits import discounted_visits

_FEW_EFFECTIVE_EPISODES = 10
_WORTH_A_NOTE = 0.01
_UNLIKELY = 1e-4
_ROUNDING = 1e-9
_HEAVY_TAILS = "without a critic the error lies mostly in episodes that are too rare to have been logged"
_WITHOUT_INTERVAL = {
    "drae": "DRaE is biased, often by half the value or more",
    **dict.fromkeys(("importance_sampling", "per_decision", "self_normalised"), _HEAVY_TAILS),
}


def against_an_interval(estimator: str, episodes: Episodes, critic: Critic, fitter: Fitter) -> Iterator[str]:
    """The reasons why an interval would not hold its level."""
    if estimator in _WITHOUT_INTERVAL:
        yield f"There is no interval, because {_WITHOUT_INTERVAL[estimator]}. The estimator `doubly_robust` has one."
    if episodes.from_source.any():
        yield (
            f"There is no interval, because {np.count_nonzero(episodes.from_source):,} source episodes are reweighted "
            "to the estimate of the target, and cannot show its error. Set `domain` to target for one."
        )
    if fitter.source.rewards.are_absent:
        starts, unpriced = episodes.states[episodes.layout.first], fitter.with_unlogged_moves(critic.mdp)
        visits = discounted_visits(critic, critic.mdp.kernel, starts, np.ones(1))
        if not np.ptp(episodes.rewards) or any(at_step[unpriced].any() for _, at_step in visits):
            yield (
                "There is no interval, because the model states no rewards or costs, so a move that was never logged "
                "might pay anything. State them in the model for one."
            )


def check_time_limit(critic: Critic, episodes: Episodes) -> None:
    """A flag such as Gym's `done` is also set at a time limit, where the process itself goes on."""
    lengths, open_ended = episodes.layout.lengths, _open_ended(critic, episodes)
    longest = lengths == lengths.max()
    if np.count_nonzero(open_ended & longest) > 1 and episodes.terminated[longest].all() and longest[open_ended].all():
        raise InputError(
            f"{np.count_nonzero(open_ended):,} episodes are `terminated` where the model goes on, all after "
            f"{lengths.max():,} steps, as at a time limit. To value that many steps, set `horizon: {lengths.max()}`. "
            "To value what follows too, flag them `truncated`, or add `columns: {terminated: null}`."
        )


def _open_ended(critic: Critic, episodes: Episodes) -> Bools:
    """(E,): the episodes that are terminated before the horizon, in a state that the model does not value at 0."""
    sizes, endings = np.abs(critic.values(0)), episodes.next_states[episodes.layout.last]
    early = episodes.layout.lengths != critic.mdp.horizon
    return episodes.terminated & early & (sizes[endings] > _ROUNDING * sizes.max())


def on_starts(mdp: MDP, episodes: Episodes) -> Iterator[str]:
    counts = np.bincount(episodes.states[episodes.layout.first], minlength=mdp.n_states)
    # No logged episode starts in a terminal state, since it would have no step.
    expected = mdp.initial * ~mdp.terminal
    expected, seen = expected * (len(episodes) / (expected.sum() or 1.0)), counts > 0
    if (expected[seen] > 0).all():
        pearson = (counts[seen] ** 2 / expected[seen]).sum() - len(episodes)
        if pearson <= chdtri(max(np.count_nonzero(expected) - 1, 1), _UNLIKELY):
            return
    yield "The episodes do not start as `initial` says. Both values are for episodes that start as the logged ones do."


def on_endings(critic: Critic, episodes: Episodes) -> Iterator[str]:
    mdp, lengths = critic.mdp, episodes.layout.lengths
    endings = episodes.next_states[episodes.layout.last]
    if (open_ended := _open_ended(critic, episodes)).any():
        yield (
            f"{np.count_nonzero(open_ended):,} episodes are `terminated` where the model goes on, such as in state "
            f"{mdp.states[endings[np.argmax(open_ended)]]}. The value ends there and the plug-in value does not. "
            "If that is a time limit, set `horizon` or flag them `truncated`; otherwise list the `terminal` states."
        )
    cut = episodes.cut_short(mdp.horizon)
    if (mdp.discount ** lengths[cut]).sum() >= _WORTH_A_NOTE * len(episodes):
        yield (
            f"{np.count_nonzero(cut):,} episodes stop before their end, so the rest of each is valued by the estimate, "
            "corrected by the logged steps. To value a fixed number of steps only, set `horizon`."
        )


def on_overlap(mdp: MDP, overlap: Overlap, effective_size: float) -> Iterator[str]:
    if overlap.excluded > 1e-6:
        yield (
            f"{mdp.describe(overlap.example)}: the policy takes this action and the logging policy never does. The log "
            "cannot value such actions, so the interval is widened by the most that they could change."
        )
    if overlap.missing >= _WORTH_A_NOTE:
        yield f"{overlap.missing:.1%} of the policy's steps are on pairs that were never logged."
    if effective_size < _FEW_EFFECTIVE_EPISODES:
        yield (
            f"The effective sample size is {effective_size:.1f} episodes, so the value leans on a few and on the "
            "critic. Log more episodes, or with a policy nearer to this one."
        )
