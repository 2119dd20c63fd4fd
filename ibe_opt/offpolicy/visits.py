"""Where a policy goes, and what that says about the parts that a log does not reach."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array

from ibe_opt.arrays import Floats, Ints
from ibe_opt.offpolicy.critic import Critic
from ibe_opt.offpolicy.episodes import Episodes
from ibe_opt.offpolicy.pooled_steps import PooledSteps
from ibe_opt.policy import chain_of

_NEGLIGIBLE = 1e-7
# At discount 1 an estimate may hold a loop without an exit, whose visits have no finite total.
_GREATEST_DISCOUNT = 1 - 1e-7


def discounted_visits(critic: Critic, kernel: csr_array, starts: Ints, weights: Floats) -> Iterator[tuple[int, Floats]]:
    """Steps, each with the (S·A,) expected discounted visits at it, times that step's entry of `weights`.

    The last of `weights` holds from then on. Without a horizon all steps are alike, and come as one.
    """
    mdp = critic.mdp
    mass = np.bincount(starts, minlength=mdp.n_states) / len(starts)
    if mdp.horizon is not None:
        arrivals = kernel.T
        for step in range(mdp.horizon):
            visits = (mass[:, None] * critic.rule(step)).ravel() * mdp.active
            if weight := weights[min(step, len(weights) - 1)]:
                yield step, weight * visits
            mass = mdp.discount * (arrivals @ visits)
            if mass.sum() < _NEGLIGIBLE:
                return
        return
    from ibe_opt.planning import chains

    rule = critic.rule(0) * mdp.active.reshape(mdp.available.shape)
    chain, discount = chain_of(rule, kernel), min(mdp.discount, _GREATEST_DISCOUNT)
    onward = discount * chain.T
    total = np.zeros(mdp.n_states)
    for weight in weights[:-1]:
        total += weight * mass
        mass = onward @ mass
        if mass.sum() < _NEGLIGIBLE:
            break
    else:
        total += weights[-1] * chains.visits(chain, mass, discount, _NEGLIGIBLE)
    yield 0, (total[:, None] * rule).ravel()


def share_cut_off(episodes: Episodes, horizon: int | None) -> Floats:
    """For each step, the Kaplan-Meier chance that the log of a running episode has stopped by then."""
    lengths = episodes.layout.lengths
    cut = episodes.cut_short(horizon)
    if not cut.any():
        return np.zeros(1)
    stopped = np.bincount(lengths[cut])
    longer = len(lengths) - np.cumsum(np.bincount(lengths))[: len(stopped)]
    return 1 - np.cumprod(1 - stopped / np.maximum(stopped + longer, 1))


def tail_corrections(critic: Critic, episodes: Episodes) -> Floats:
    """(E,): terms whose mean corrects the critic where it stands in for the rest of truncated episodes.

    The critic's error there is the mean Bellman residual of each pair, times the visits to it after the logs
    stop. Every logged step of a pair measures that residual, so the correction also carries its uncertainty.
    """
    if not (cut_off := share_cut_off(episodes, critic.mdp.horizon)).any():
        return np.zeros(len(episodes))
    moves, layout = PooledSteps(episodes, critic.mdp), episodes.layout
    visits, changes = np.zeros(len(moves.samples)), np.zeros(len(moves.pairs))
    for step, at_step in discounted_visits(critic, moves.kernel, episodes.states[layout.first], cut_off):
        visits += at_step
        changes += at_step[moves.pairs] * moves.changes(critic, step)
    return len(episodes) * layout.totals(moves.residuals(visits, changes))
