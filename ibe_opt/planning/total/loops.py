"""The loops that a chain never leaves: whether they gain, and what they are worth when their rewards cancel."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from ibe_opt import entries
from ibe_opt.arrays import Bools, Floats, Ints
from ibe_opt.planning.linear import ChainSolver
from ibe_opt.planning.moves import Moves, as_rows, end_components

# A loop's mean reward counts as 0 when it is this small a share of its rewards' magnitude.
_BALANCED = 1e-12


class Cancelling(Exception):
    """The rewards cancel on a loop through `state`."""

    def __init__(self, state: int) -> None:
        self.state = state


class Imprecise(Exception):
    """The process lasts too long for floating-point arithmetic."""


def closed_loops(chain: Moves) -> tuple[Ints, Bools]:
    """For a chain, one move a state: a number for each state, and the moves on loops that it never leaves."""
    return end_components(chain, np.ones(len(chain.owners), dtype=bool))


def gaining_moves(chain: Moves) -> tuple[Bools, Bools]:
    """The moves of a chain that lie on closed loops which gain, and those on any closed loop."""
    labels, closed = closed_loops(chain)
    gains = closed.copy()
    if closed.any():
        loops = chain.take(closed)
        _, anchors, loop_of = np.unique(labels[loops.owners], return_index=True, return_inverse=True)
        states = loops.owners[anchors]
        net, gross = (until(loops, states, rewards)[states] for rewards in (loops.rewards, np.abs(loops.rewards)))
        gains[closed] = (net > _BALANCED * gross)[loop_of]
    return gains, closed


def until(chain: Moves, anchors: Ints, rewards: Floats) -> Floats:
    """The total of `rewards` until a chain, one move a state, next enters one of the states `anchors` or ends."""
    onward = np.where(np.isin(chain.matrix.indices, anchors), 0.0, chain.matrix.data)
    to_states = csr_array(
        (np.ones(len(rewards)), (chain.owners, np.arange(len(rewards)))), (chain.n_states, len(rewards))
    )
    matrix, b = to_states @ entries.with_data(chain.matrix, onward), to_states @ rewards
    solver, totals = ChainSolver(1.0, 1), np.zeros(chain.n_states, dtype=matrix.dtype)
    for _ in range(3):
        totals += solver.solve(as_rows(matrix), b + matrix @ totals - totals, 1e-15 * np.abs(b).max())
    return totals


def chain_values(chain: Moves) -> Floats:
    """The long-run total reward of a chain whose closed loops all have mean reward 0."""
    labels, closed = closed_loops(chain)
    members = chain.owners[closed]
    anchors = members[np.unique(labels[members], return_index=True)[1]]
    relative = until(chain, anchors, chain.rewards)
    # On a loop the totals average 0 in the long run, which fixes the anchor's own.
    means = (
        until(chain, anchors, relative[chain.owners] * closed)[anchors]
        / until(chain, anchors, closed.astype(np.float64))[anchors]
    )
    at_anchors = np.zeros_like(relative)
    at_anchors[anchors] = -means
    return until(chain, anchors, chain.rewards + chain.matrix @ at_anchors)


def best_mean(loops: Moves, groups: Ints, by_state: Floats, rounds: int) -> Floats:
    """For each group, a ceiling on the long-run mean of `by_state` under moves that stay in it.

    For any w the mean is at most the greatest T·w − w, which `rounds` of damped value iteration lower.
    """
    loops = replace(loops, rewards=by_state[loops.owners])
    members = np.unique(loops.owners)
    relative = np.zeros(loops.n_states)
    for _ in range(rounds):
        gains = (loops.best(loops.rewards + loops.matrix @ relative)[0] - relative)[members]
        highest = np.full(groups.max() + 1, -np.inf)
        np.maximum.at(highest, groups[members], gains)
        lag = gains - highest[groups[members]]
        if lag.min() >= -_BALANCED * np.abs(by_state).max():
            break
        relative[members] += lag / 2
    return highest
