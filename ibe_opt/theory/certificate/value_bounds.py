"""Values that are provably no greater than a policy's, given an operator T that never exceeds the target's.

The planner's error bounds rest on the last sweep alone, so they hold for any such T. Its proof at discount 1 does
not: that gathers nature's rows into one fixed set, and here each order of the values allows other rows. Instead, a V
with V ≤ T·V is a lower bound if it is at most 0 wherever nature can idle for ever.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ibe_opt import entries
from ibe_opt.arrays import Bools, Floats, Ints
from ibe_opt.planning.accuracy import Absolute, Relative
from ibe_opt.planning.bellman import Following
from ibe_opt.planning.discounted import iterate
from ibe_opt.planning.finite import solve_finite
from ibe_opt.planning.linear import ChainSolver
from ibe_opt.planning.moves import Moves, as_matrix, end_components
from ibe_opt.theory.certificate.nature import ConfidenceNature

_MOST_ROUNDS = 300
# After this many rounds the penalty starts to rise.
_STEADY_ROUNDS = 50
# Programs are solved only so exactly, and their noise is not worth chasing.
_MOST_STALLS = 4
_NEGLIGIBLE_MASS = 1e-12
# A value of this many rewards counts as unbounded.
_ENDLESS = 1e10
_NEARLY_ONE = 1 - 1e-6
# Without a tolerance, the least and the most that one may be, as shares of the values.
_TOTAL_SHARES = 1e-10, 1e-6


class ValueBound(NamedTuple):
    """`values`, in rewards, lie at most `gap` below the operator's fixed point."""

    values: Floats
    gap: float


class Unbounded(Exception):
    """The process may never end after `state`, or, without one, may last too long to prove a bound."""

    def __init__(self, state: int | None) -> None:
        super().__init__(state)
        self.state = state


def value_bound(nature: ConfidenceNature, policy: Any, tolerance: float | None) -> ValueBound:
    """`policy` is as `policy.checked_policy` returns it. Without a `tolerance`, accuracy follows the values' size."""
    mdp = nature.mdp
    if mdp.horizon is not None:
        steps = policy if policy.ndim == (3 if policy.dtype.kind == "f" else 2) else None
        operator = Following(nature, mdp.discount, policy if steps is None else steps[0])
        solved = solve_finite(operator, mdp.horizon, Absolute(np.inf), steps)
        values, gap = solved.values - solved.error_bound, 2 * solved.error_bound
    elif mdp.discount < 1:
        values, gap = _discounted(nature, mdp.discount, policy, tolerance)
    else:
        values, gap = _total(nature, policy, tolerance), 0.0
    if nature.least_reward >= 0:
        values = np.maximum(values, 0.0)
    return ValueBound(np.where(mdp.terminal, 0.0, values), gap)


def _discounted(nature: ConfidenceNature, discount: float, policy: Any, tolerance: float | None) -> ValueBound:
    operator, accuracy = Following(nature, discount, policy), Absolute(tolerance / 2) if tolerance else Relative(nature)
    sweep = iterate(operator, accuracy, most_stalls=_MOST_STALLS if nature.programs else None)
    values = operator.values + sweep.residual + (discount * sweep.low - sweep.error) / (1 - discount)
    return ValueBound(values, (discount * (sweep.high - sweep.low) + 2 * sweep.error) / (1 - discount))


def _total(nature: ConfidenceNature, policy: Any, tolerance: float | None) -> Floats:
    values = _undiscounted(Following(nature, 1.0, policy), tolerance)
    if nature.least_reward < 0:
        if values is None:
            raise Unbounded(None)
        return values
    if values is None or values.min() < -(tolerance or Relative(nature).between(values, *_TOTAL_SHARES)):
        # Nature can make episodes so long that the per-step penalty exceeds the tolerance. Without negative
        # rewards, the value at any discount is a lower bound too.
        discounted = _discounted(nature, _NEARLY_ONE, policy, tolerance).values
        values = discounted if values is None else np.maximum(values, discounted)
    return values


def _undiscounted(operator: Following, tolerance: float | None) -> Floats | None:
    """Policy iteration for nature, which may also stop at 0 where it can idle. None if it does not settle.

    Every other step is charged a small penalty, which covers the residual: V ≤ T·V then holds exactly.
    """
    nature = operator.nature
    terminal, idle = nature.mdp.terminal, _idle_states(operator)
    solver, push, relative = ChainSolver(1.0, nature.threads), 1.0, Relative(nature)
    for round_ in range(_MOST_ROUNDS):
        sweep, values = operator.sweep(), operator.values
        # If noise keeps the residual above the penalty, the penalty rises to meet it.
        aim = tolerance or relative.between(values + sweep.residual, *_TOTAL_SHARES)
        penalty = max(aim * 1e-4, 4 * sweep.error) * min(1.2 ** max(0, round_ - _STEADY_ROUNDS), 1e4)
        stops = idle & (values + sweep.residual >= 0)
        residual = np.where(stops, -values, sweep.residual - penalty * ~(idle | terminal))
        if np.abs(residual).max() <= penalty / 2:
            return np.where(idle, np.minimum(values, 0.0), values)
        rows = operator.chain()
        chain = as_matrix(rows, len(values))
        loops = _closed_classes(chain, stops | terminal)
        if (trapped := loops >= 0).any():
            rewards = sweep.residual + values - chain @ values
            losing, gaining = (_has_gain(loops, sign * rewards, sign * sweep.residual, penalty) for sign in (-1, 1))
            if losing.any() or (gaining.any() and push > _ENDLESS):
                raise Unbounded(int(np.argmax(losing if losing.any() else gaining)))
            # Half steps settle a periodic loop. The values of one that gains are raised until nature leaves it.
            residual[trapped] /= 2
            residual[gaining] += push * nature.reward_scale
            push *= 4 if gaining.any() else 1
        rows.data[np.repeat(stops | trapped, np.diff(rows.indptr))] = 0.0
        try:
            with np.errstate(all="ignore"):
                step = solver.solve(rows, residual, penalty / 16)
        except (np.linalg.LinAlgError, RuntimeError):
            # Exits too rare for floating point make the system singular.
            return None
        if not np.abs(step).max() <= 1e3 * _ENDLESS * nature.reward_scale:
            return None
        operator.move(step)
    return None


def _idle_states(operator: Following) -> Bools:
    """The largest set that nature can keep the process in without gaining; the operator's values are left at 0."""
    scale = operator.nature.reward_scale or 1.0
    sweep = operator.sweep()
    idle = (sweep.residual <= 1e-8 * scale) & ~operator.nature.mdp.terminal
    while idle.any():
        # Leaving is made so rewarding that nature does it only when it must.
        operator.move(np.where(idle, 0.0, 1e12 * scale) - operator.values)
        stays = idle & (operator.sweep().residual <= 1e3 * scale)
        if np.array_equal(stays, idle):
            break
        idle = stays
    operator.move(-operator.values)
    return idle


def _closed_classes(chain: csr_array, exits: Bools) -> Ints:
    """(S,): a number for each set of states that the chain never leaves, and −1 elsewhere."""
    states, matrix = np.arange(len(exits)), entries.selected(chain, chain.data > _NEGLIGIBLE_MASS)
    labels, closed = end_components(Moves(states, matrix, np.zeros(len(exits)), exits), ~exits)
    return np.where(closed, labels, -1)


def _has_gain(loops: Ints, rewards: Floats, residual: Floats, penalty: float) -> Bools:
    """The states of the loops that surely gain. The gain is a mean of the rewards, and also of the residuals."""

    def somewhere(marked: Bools) -> Bools:
        return np.bincount(loops + 1, marked)[loops + 1] > 0

    return (
        (loops >= 0) & somewhere(rewards > penalty) & ~(somewhere(rewards < -penalty) & somewhere(residual < penalty))
    )
