"""Average reward under ambiguity, where the gains differ by state.

A discount near 1 proposes V, the policy and nature's rows. Nature can do no worse than keep to those rows, so the
plain model that they make bounds the gains from one side.

For the other side let d = T·V − V. Whatever nature does, the policy's gain is at least the long-run mean of d. That
is at least any W ≤ d whose expectation no step can lower: at each step, either no possible successor has a lower W,
which is exact, or the worst mean of W is higher by more than rounding. The best case turns both bounds round.
"""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import coo_array, csr_array

from ibe_opt import entries
from ibe_opt.arrays import Bools, Floats
from ibe_opt.parts.rewards import Rewards
from ibe_opt.planning.accuracy import Accuracy, Size
from ibe_opt.planning.average.gains import Gains, TotalSolver
from ibe_opt.planning.average.multichain import plain_operator, solve_plain
from ibe_opt.planning.average.relative_values import discounted, policy_of, refined
from ibe_opt.planning.bellman import Following, Operator, Optimising, Sweep
from ibe_opt.planning.dual_nature import Divergence
from ibe_opt.planning.fast_nature import Ball, Box
from ibe_opt.planning.linear import ChainSolver
from ibe_opt.planning.nature import ROUNDING, Nature
from ibe_opt.planning.solution import OutOfReach
from ibe_opt.policy import pairs_used

# 1 − γ of the proposals. V holds the gains over 1 − γ, so each step down costs digits.
_IMPATIENCE = (1e-3, 1e-5, 1e-7)
# Values this many times the rewards make a backup a mean of the values alone.
_SWAMPING = 2.0**44
_MOST_SWEEPS = 2_000


def solve_robust(operator: Operator, accuracy: Accuracy, solve_total: TotalSolver) -> Gains:
    mdp = operator.nature.mdp
    values = np.zeros(mdp.n_states, dtype=operator.values.dtype)
    best = Gains.of(np.zeros(mdp.n_states), np.inf, policy_of(operator), values)
    for impatience in _IMPATIENCE:
        values = discounted(operator, values, impatience, 0.0)
        at_one, sweep, noise = refined(operator, values, impatience, accuracy)
        if noise > accuracy.allowed(Size.of(mdp, sweep.residual)) and impatience > _IMPATIENCE[-2]:
            continue
        with suppress(OutOfReach):
            found = _proven(at_one, sweep, noise, impatience, accuracy, solve_total)
            best = min(best, found, key=lambda gains: gains.error_bound)
        size = Size.of(mdp, best.values)
        if best.error_bound <= max(accuracy.aim(size), accuracy.allowed(size) / 10):
            break
    return best


def _proven(
    operator: Operator, sweep: Sweep, noise: float, impatience: float, accuracy: Accuracy, solve_total: TotalSolver
) -> Gains:
    nature, mdp = operator.nature, operator.nature.mdp
    chosen, helps = policy_of(operator), nature.helps
    policy = operator.policy if isinstance(operator, Following) else chosen
    pairs = operator.candidates if isinstance(operator, Optimising) else pairs_used(mdp, policy)
    given = policy if chosen is None else None
    fixed = solve_plain(plain_operator(_with_rows(operator, pairs), given, 1, pairs), accuracy, solve_total)
    # In the best case the players are one, so the bound by W is over every policy, and the plain plan is returned.
    side, bounding = (-1.0, operator) if helps else (1.0, Following(nature, 1.0, policy))
    if not helps and noise > sweep.error:
        # The proposal was still changing its actions, so d is not yet this policy's gain.
        bounding, sweep, noise = refined(bounding, operator.values, impatience, accuracy)
    residual = side * np.asarray(sweep.residual, dtype=np.float64)
    levels = _levelled(residual, min(4 * (noise + sweep.error), accuracy.allowed(Size.of(mdp, fixed.values)) / 16))
    near = _never_lowered(bounding.restarted(1.0), levels, side, pairs if helps else pairs_used(mdp, policy))
    near, far = near - sweep.error - sweep.loss, side * fixed.values + fixed.error_bound + sweep.error
    bound = np.abs(far - near).max() / 2 + fixed.error_bound + 8 * ROUNDING * np.abs(far).max()
    values = np.where(mdp.terminal, 0.0, side * (near + far) / 2)
    return Gains.of(values, bound, fixed.policy if helps else chosen, fixed.bias)


def _with_rows(operator: Operator, pairs: Bools) -> Any:
    """The plain model of the rows with which nature answered the last sweep."""
    mdp, numbers = operator.nature.mdp, np.flatnonzero(pairs)
    rows = operator.nature.rows(numbers.astype(np.uint32))
    places = np.repeat(numbers, np.diff(rows.indptr)), rows.indices.astype(np.int32)
    kernel = entries.as_matrix("rows", coo_array((rows.data.astype(np.float64), places), shape=mdp.kernel.shape))
    kernel.eliminate_zeros()
    kernel.data /= entries.spread(kernel, entries.reduce_rows(kernel, kernel.data))
    rewards = entries.reduce_rows(kernel, kernel.data * mdp.rewards.on(kernel))
    return replace(mdp, kernel=kernel, rewards=Rewards(by_pair=rewards))


def _levelled(numbers: Floats, gap: float) -> Floats:
    """Each run of numbers that lie within `gap` of the next, lowered to its least."""
    order = np.argsort(numbers)
    opens = np.diff(numbers[order], prepend=-np.inf) > gap
    levels = np.empty_like(numbers)
    levels[order] = numbers[order][opens][np.cumsum(opens) - 1]
    return levels


def _possible(nature: Nature) -> csr_array:
    """The kernel without those stored zeros that the sets certainly keep at 0."""
    sets = getattr(nature, "opponent", nature)
    sets, kernel = getattr(sets, "sets", sets), nature.mdp.kernel
    if isinstance(sets, Box):
        return entries.selected(kernel, np.add(sets.mass, sets.room) > 0)  # type: ignore[arg-type]
    if isinstance(sets, Ball | Divergence):
        opens = sets.radii > 0 if isinstance(sets, Ball) else sets.radii == np.inf
        return entries.selected(kernel, (kernel.data > 0) | entries.spread(kernel, opens))
    return kernel


def _never_lowered(operator: Operator, levels: Floats, side: float, pairs: Bools) -> Floats:
    """A W ≤ `levels` whose expectation no step of the operator lowers. With `side` −1 both are negated."""
    nature, mdp = operator.nature, operator.nature.mdp
    factor = _SWAMPING * nature.reward_scale / (np.abs(levels).max() or 1.0) or 1.0
    shape, possible = mdp.available.shape, _possible(nature)
    # A terminal state is its own successor. It stands at 0 in a backup, so W is measured from there.
    levels[mdp.terminal] = ended = float(levels[mdp.terminal].min(initial=0.0))
    for count in range(_MOST_SWEEPS):
        lowest = entries.reduce_rows(possible, levels[possible.indices], np.minimum)
        lowest = np.where(pairs, levels.min() if nature.reaches_all else lowest, np.inf)
        may_fall = lowest.reshape(shape) < levels[:, None]
        lowest, is_exact = lowest.reshape(shape).min(axis=1), may_fall.sum(axis=1) == 0
        if isinstance(operator, Optimising):
            # An action that is exact needs no margin, and could show none.
            operator = type(operator)(nature, 1.0, pairs & (may_fall | is_exact[:, None]).ravel())
        operator.move(side * factor * (levels - ended) - operator.values)
        sweep = operator.sweep()
        error = (2 * sweep.error + nature.reward_scale) / factor
        rise = side * np.asarray(sweep.residual, dtype=np.float64) / factor
        if (is_exact | (rise >= error)).all():
            return levels
        step = np.where(is_exact, 0.0, rise - 4 * error)
        if count % 16 == 0:
            # Sweeps alone would take as long as the process does.
            chain = operator.chain()
            np.multiply(chain.data, np.repeat(~is_exact, np.diff(chain.indptr)), out=chain.data)
            whole = ChainSolver(1 - 1e-9, 1).solve(chain, np.minimum(step, 0.0).astype(nature.dtype), error / 16)
            if -whole.min() < 1e-7 * np.abs(levels).max():
                levels = levels + np.minimum(whole, 0.0) * ~is_exact
                continue
        levels = np.minimum(levels, np.maximum(lowest, levels + step))
    return np.full(len(levels), levels.min())
