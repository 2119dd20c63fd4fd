"""Average reward in a plain model, whose gains may differ by state.

Every process ends up in an end component: a set of states that some actions never leave and travel all over. Each
component has one gain. A state's gain is then the best expected gain of the component that it settles in, which is a
total reward: nothing for a move, and that gain for the further action of stopping.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csr_array

from ibe_opt import entries
from ibe_opt.arrays import Bools, Floats, Ints
from ibe_opt.mdp import MDP
from ibe_opt.parts.labels import Labels
from ibe_opt.parts.rewards import Rewards
from ibe_opt.planning.accuracy import Absolute, Accuracy, Size
from ibe_opt.planning.average.gains import Gains, TotalSolver
from ibe_opt.planning.average.relative_values import (
    IMPATIENCE,
    by_discounts,
    by_sweeps,
    common_gain,
    discounted,
    policy_of,
    swept,
)
from ibe_opt.planning.bellman import Following, Operator, Optimising
from ibe_opt.planning.fast_nature import Plain
from ibe_opt.planning.linear import ChainSolver
from ibe_opt.planning.moves import Moves, end_components
from ibe_opt.planning.nature import ROUNDING
from ibe_opt.planning.solution import OutOfReach
from ibe_opt.policy import idle_actions, pairs_used
from ibe_opt.solvers.fast.total.graphs import Search, find_components

# A component this large is solved alone, where sweeps may be enough. The smaller ones are solved together.
_LARGE = 500


def solve_plain(operator: Operator, accuracy: Accuracy, solve_total: TotalSolver) -> Gains:
    if (quick := by_sweeps(operator, accuracy)) is not None:
        return quick
    mdp, threads = operator.nature.mdp, operator.nature.threads
    given = operator.policy if isinstance(operator, Following) else None
    allowed = operator.candidates if isinstance(operator, Optimising) else pairs_used(mdp, given)
    if not mdp.terminal.any() and np.array_equal(allowed, mdp.active) and _communicates(mdp):
        return common_gain(*by_discounts(operator, accuracy))
    labels, inside = _components(mdp, allowed, together=given is not None)
    members = inside.reshape(mdp.available.shape).any(axis=1)
    if not mdp.terminal.any() and np.ptp(labels[members]) == 0:
        return common_gain(*by_discounts(operator, accuracy))
    gains, bias, actions, error = np.zeros(mdp.n_states), np.zeros(mdp.n_states), idle_actions(mdp).copy(), 0.0
    is_large = np.bincount(labels)[labels] >= _LARGE
    for batch in (members & ~is_large, *(members & (labels == label) for label in np.unique(labels[is_large]))):
        if len(states := np.flatnonzero(batch)):
            part = _part(mdp, states, inside)
            found = _within(part, None if given is None else given[states], labels[states], accuracy, threads)
            gains[states], bias[states], error = found.values, found.bias, max(error, found.error_bound)
            actions[states] = 0 if found.policy is None else found.policy
    if not mdp.rewards.depend_on_pair_alone:
        # The parts hold mean rewards, which were rounded.
        gross = entries.reduce_rows(mdp.kernel, mdp.kernel.data * np.abs(mdp.entry_rewards))
        longest, defect = mdp.row_extremes
        error += (defect + (longest + 2) * ROUNDING) * gross.max(where=inside, initial=0.0)
    settled = members | mdp.terminal
    policy, bound = actions if given is None else given, error
    if not (settled.all() and np.array_equal(inside, allowed)):
        aim = accuracy.aim(Size.of(mdp, gains + ~settled * np.abs(gains).max()))
        values, travel_error, moves = _settling(operator, allowed, gains, settled, aim / 8, solve_total)
        if given is None:
            stops = np.zeros(labels.max() + 1, dtype=bool)
            stops[labels[moves == mdp.n_actions]] = True
            settled = stops[labels]
            policy, travel_error = np.where(settled, actions, moves), 3 * travel_error
        gains, bound = np.where(settled, gains, values), error + travel_error
        bias = _onward(operator, policy, gains, bias, settled)
    return Gains.of(gains, bound, policy if given is None else None, bias)


def plain_operator(mdp: MDP, policy: Any, threads: int, allowed: Bools | None = None) -> Operator:
    """The operator of `policy`, or without one the best over the `allowed` pairs."""
    nature = Plain(mdp, (), "possible", threads)
    return Optimising(nature, 1.0, allowed) if policy is None else Following(nature, 1.0, policy)


def _communicates(mdp: MDP) -> bool:
    """Whether every state can reach every other, which is usual, and far quicker to see than end components."""
    kernel, search = mdp.kernel, Search.of(mdp.n_states)
    search.ranks.fill(0)
    starts, heads = (part.astype(np.uint32) for part in (kernel.indptr[:: mdp.n_actions], kernel.indices))
    return bool(find_components(starts, heads, kernel.data, mdp.n_states, search) == 1)


def _components(mdp: MDP, allowed: Bools, together: bool) -> tuple[Ints, Bools]:
    """Each state's end component, and the pairs that stay in one. A policy takes its pairs all `together`."""
    pairs = np.flatnonzero(allowed)
    matrix, owners = mdp.kernel[pairs], pairs // mdp.n_actions
    matrix.eliminate_zeros()
    if together:
        starts = np.searchsorted(owners, np.arange(mdp.n_states + 1))
        matrix = csr_array((matrix.data, matrix.indices, matrix.indptr[starts]), shape=(mdp.n_states,) * 2)
        owners = np.arange(mdp.n_states)
    goes_on = np.diff(matrix.indptr) > 0
    labels, stays = end_components(Moves(owners, matrix, np.zeros(len(owners)), goes_on), goes_on)
    inside = np.zeros(len(allowed), dtype=bool)
    inside[pairs] = stays[pairs // mdp.n_actions] if together else stays
    return labels, inside


def _model(kernel: csr_array, rewards: Floats, terminal: Bools, average: bool) -> MDP:
    size = len(terminal)
    labels = Labels("state", size), Labels("action", kernel.shape[0] // size)
    initial = np.full(size, 1 / size)
    return MDP(kernel, Rewards(by_pair=rewards), 1.0, None, initial, terminal, *labels, average=average)


def _part(mdp: MDP, states: Ints, inside: Bools) -> MDP:
    """The model of some whole components, with only the pairs that stay in them."""
    pairs = (states[:, None] * mdp.n_actions + np.arange(mdp.n_actions)).ravel()
    rows = mdp.kernel[pairs]
    rows = entries.selected(rows, entries.spread(rows, inside[pairs]) & (rows.data > 0))
    places = np.zeros(mdp.n_states, dtype=np.int32)
    places[states] = np.arange(len(states))
    kernel = entries.from_parts(rows.data, places[rows.indices], rows.indptr, (len(pairs), len(states)))
    return _model(kernel, mdp.expected_rewards[pairs], np.zeros(len(states), dtype=bool), True)


def _within(part: MDP, policy: Any, labels: Ints, accuracy: Accuracy, threads: int) -> Gains:
    """The gains of components that lie side by side.

    Each one's rewards are measured from its gain so far. Otherwise their discounted values would drift apart by the
    gains over 1 − γ, and lose their digits.
    """
    labels = np.unique(labels, return_inverse=True)[1]
    operator = plain_operator(part, policy, threads)
    # Half of a tolerance is left for the way to the components.
    closer = replace(accuracy, tolerance=accuracy.tolerance / 2) if isinstance(accuracy, Absolute) else accuracy
    if not labels.any():
        return by_sweeps(operator, closer) or common_gain(*by_discounts(operator, closer))
    counts, best = np.bincount(labels), None
    gains, values, aim = np.zeros(part.n_states), np.zeros(part.n_states), 0.0
    for impatience in (1e-1, *IMPATIENCE):
        shifted = replace(part, rewards=Rewards(by_pair=part.expected_rewards - np.repeat(gains, part.n_actions)))
        values = discounted(plain_operator(shifted, policy, threads), values, impatience, aim)
        values = values - (np.bincount(labels, values) / counts)[labels]
        at_one, sweep = swept(operator, values, accuracy)
        lows, highs = np.full(len(counts), np.inf), np.full(len(counts), -np.inf)
        np.minimum.at(lows, labels, sweep.residual)
        np.maximum.at(highs, labels, sweep.residual)
        gains = ((lows + highs) / 2)[labels]
        bound = (highs - lows).max() / 2 + sweep.error + sweep.loss + 4 * ROUNDING * np.abs(gains).max()
        if best is None or bound < best.error_bound:
            best = Gains.of(gains, bound, policy_of(at_one), values)
        if bound <= max(aim := closer.aim(Size.of(part, gains)), 3 * sweep.error):
            break
    assert best is not None
    return best


def _settling(
    operator: Operator, allowed: Bools, gains: Floats, can_stop: Bools, aim: float, solve_total: TotalSolver
) -> tuple[Floats, float, Any]:
    """The expected gain where the process stops, the bound on its error, and the actions, of which A is to stop."""
    mdp = operator.nature.mdp
    size, stop = mdp.n_states, mdp.n_actions
    least, span = gains[can_stop].min(), float(np.ptp(gains[can_stop]))
    # Stopping pays from 1 to 2, so that it beats going round for ever, in any units.
    rewards = np.zeros((size + 1, stop + 1))
    rewards[:size, stop] = can_stop * (1 + (gains - least) / (span or 1.0))
    kernel = entries.selected(mdp.kernel, entries.spread(mdp.kernel, allowed) & (mdp.kernel.data > 0)).tocoo()
    stoppers = np.flatnonzero(can_stop)
    rows = np.append(kernel.row + kernel.row // stop, stoppers * (stop + 1) + stop)
    parts = np.append(kernel.data, np.ones(len(stoppers))), (rows, np.append(kernel.col, np.full(len(stoppers), size)))
    matrix = entries.as_matrix("kernel", sparse.coo_array(parts, shape=(rewards.size, size + 1)))
    model = _model(matrix, rewards.ravel(), np.arange(size + 1) == size, False)
    policy = _stopping(operator.policy, can_stop, stop) if isinstance(operator, Following) else None
    try:
        tolerance = float(np.clip(aim / span, 1e-12, 1e-3)) if span else 1e-3
        total = solve_total(plain_operator(model, policy, operator.nature.threads), tolerance)
    except OutOfReach as shortfall:
        if shortfall.solved is None:
            raise OutOfReach(
                "The process takes too long to settle for its long-run means to be proven in floating-point "
                "arithmetic. Use a `discount` in place of `average`."
            ) from None
        total = shortfall.solved
    values = least + span * np.clip(np.asarray(total.values[:size], dtype=np.float64) - 1, 0, 1)
    error = span * total.error_bound + 8 * ROUNDING * (abs(least) + span)
    return values, error, None if total.policy is None else total.policy[:size]


def _stopping(policy: Any, stops: Bools, stop: int) -> Any:
    """The policy with the further action `stop` wherever it `stops`, and a rule for the further state."""
    if policy.ndim == 1:
        return np.append(np.where(stops, stop, policy), 0)
    return np.vstack([np.column_stack([policy * ~stops[:, None], stops]), np.zeros(stop + 1)])


def _onward(operator: Operator, policy: Any, gains: Floats, bias: Floats, settled: Bools) -> Floats:
    """`bias`, extended to the other states: what they collect beyond their gains on the way."""
    follower = plain_operator(operator.nature.mdp, policy, 1)
    follower.move(bias)
    excess = np.where(settled, 0.0, follower.sweep().residual - gains)
    chain = follower.chain()
    np.multiply(chain.data, np.repeat(~settled, np.diff(chain.indptr)), out=chain.data)
    step = ChainSolver(1 - IMPATIENCE[-1], 1).solve(chain, excess, 1e-12 * np.abs(excess).max())
    return np.asarray(bias + step)
