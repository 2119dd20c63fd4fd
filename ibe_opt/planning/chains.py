"""Approximate solutions of x = b + γ·P·x for a Markov chain P whose terminal states have empty rows.

At discount 1 a graph search first finds the closed classes. One whose rewards average 0 is worth 0. Any other makes
every state that can reach it worth ±∞, and a possible endless loss counts for more than an endless gain.
"""

from contextlib import suppress

import numpy as np
from scipy.sparse import csr_array

from ibe_opt import entries
from ibe_opt.arrays import Bools, Floats
from ibe_opt.errors import SolverError
from ibe_opt.planning.linear import ChainSolver
from ibe_opt.planning.moves import Moves, as_matrix, distances_to
from ibe_opt.planning.nature import Rows
from ibe_opt.planning.total.loops import closed_loops

# A process that lasts this many steps counts as endless. A rarer move than the second counts as impossible.
ENDLESS, _IMPOSSIBLE = 1e11, 1e-15
# Discounts that stand for 1: to keep the system regular, and where only a sign or a ranking is needed.
_ALMOST_ONE, ROUGHLY_ONE = 1 - 1e-13, 1 - 1e-6
# Shares of the values: the error aimed at, and the rounding of one backup.
_ACCURACY, _ROUNDING = 1e-7, 1e-14
# Past this many states the draws are few, and their own noise dwarfs what is left after cutting the residual so far.
LARGE, _CUT = 20_000, 3e-3
_MOST_ROUNDS = 30
# Up to this many states one dense solve is quicker than the planner's setting up.
_DENSE = 200


def values(chain: csr_array, rewards: Floats, discount: float, start: Floats, is_near: bool = False) -> Floats:
    """If `start` is the values in a chain near this one, a large chain needs only their change to a few digits."""
    if discount < 1:
        cut = min(_CUT, 30 * _CUT * (1 - discount)) if is_near and len(start) > LARGE else 0.0
        return _solve(chain, rewards, discount, start, _ACCURACY * (1 - discount), cut)
    closed, signs = _endless(chain, rewards)
    going_on = ~closed & (signs == 0)
    rewards = rewards * going_on
    onward = entries.selected(chain, entries.spread(chain, going_on))
    totals = _solve(onward, rewards, _ALMOST_ONE, start * going_on, _ROUNDING)
    signs += np.sign(totals) * (np.abs(totals) > ENDLESS * np.abs(rewards).max())
    return np.where(signs == 0, totals, np.copysign(np.inf, signs))


def common_gain(chain: csr_array, rewards: Floats, tolerance: float) -> tuple[Floats, Floats] | None:
    """The long-run means g and a bias h, if the chain is small and r + P·h − h proves g to be the same everywhere."""
    if len(rewards) > _DENSE or not np.diff(chain.indptr).all():
        return None
    system = np.eye(len(rewards)) - chain.toarray()
    # With the first state's bias as g, the equations g + h = r + P·h have one solution.
    system[:, 0] += 1
    with suppress(np.linalg.LinAlgError):
        bias = np.linalg.solve(system, rewards)
        gains = rewards + chain @ bias - bias
        if np.ptp(gains) + _ROUNDING * np.abs(bias).max() <= tolerance:
            return gains, bias
    return None


def visits(chain: csr_array, initial: Floats, discount: float, accuracy: float) -> Floats:
    """(S,): the discounted number of visits, to a relative `accuracy`. The discount is below 1."""
    arrivals = csr_array(chain.T)
    # The visits' total converges slowest, and is known if the process never ends.
    start = initial / (1 - discount) if np.allclose(chain.sum(axis=1), 1) else initial
    return np.maximum(_solve(arrivals, initial, discount, start, accuracy * (1 - discount), has_level=False), 0.0)


def _solve(
    chain: csr_array,
    b: Floats,
    discount: float,
    start: Floats,
    accuracy: float,
    cut: float = 0.0,
    has_level: bool = True,
) -> Floats:
    """Refine `start` until the residual is within `accuracy` of the largest value, or `cut` of what it was."""
    solver, x = ChainSolver(discount, threads=1), start.copy()
    solver.mixes_slowly |= discount >= ROUGHLY_ONE
    has_level = has_level and bool(np.diff(chain.indptr).all())
    indptr, indices = (part.astype(np.int32, copy=False).view(np.uint32) for part in (chain.indptr, chain.indices))
    enough = None
    for _ in range(_MOST_ROUNDS):
        residual = b + discount * (chain @ x) - x
        # Without terminal states, adding c to every reward adds c/(1 − γ) to every value.
        offset = residual.mean() if has_level else 0.0
        x += offset / (1 - discount)
        residual -= offset
        enough = cut * np.abs(residual).max() if enough is None else enough
        target = max(enough, max(accuracy, 8 * _ROUNDING) * max(np.abs(x).max(), np.abs(b).max()))
        if np.abs(residual).max() <= target:
            return x
        x += solver.solve(Rows(indptr, indices, chain.data.copy()), residual, target / 2)
    raise SolverError("A policy's values or visits did not converge. Lower `discount`, or set `draws: 0`.")


def _endless(chain: csr_array, rewards: Floats) -> tuple[Bools, Floats]:
    """The states of closed classes, and for each state the sign of its infinite value, or 0."""
    size = len(rewards)
    links = as_matrix(Rows(chain.indptr, chain.indices, chain.data * (chain.data >= _IMPOSSIBLE)), size)
    moves, signs = Moves(np.arange(size), links, rewards, rewards == 0), np.zeros(size)
    closed = closed_loops(moves)[1]
    if not rewards[closed].any():
        return closed, signs
    # Discounting shows a class's drift even where a draw has all but split it, and the planner's exact test fails.
    inside = entries.selected(links, entries.spread(links, closed))
    totals, sizes = (
        _solve(inside, part * closed, ROUGHLY_ONE, signs, _ROUNDING) for part in (rewards, np.abs(rewards))
    )
    for sign in (1.0, -1.0):
        drifting = closed & (sign * totals > 1e-4 * sizes) & (sizes > 0)
        signs[np.isfinite(distances_to(moves, np.ones(size, dtype=bool), drifting))] = sign
    return closed, signs
