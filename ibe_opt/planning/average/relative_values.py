"""Relative values V for which T·V − V is nearly constant. Nothing here is trusted but the last sweep."""

from functools import partial

import numpy as np

from ibe_opt.arrays import Floats, Ints
from ibe_opt.planning.accuracy import Absolute, Accuracy, Size
from ibe_opt.planning.average.gains import Gains
from ibe_opt.planning.bellman import Following, Operator, Optimising, Sweep
from ibe_opt.planning.discounted import POLISHED_STATES, iterate
from ibe_opt.planning.fast_nature import ENTRIES_PER_THREAD
from ibe_opt.planning.linear import ChainSolver
from ibe_opt.planning.nature import ROUNDING, Rows
from ibe_opt.solvers.fast.planning import chains
from ibe_opt.solvers.fast.threads import in_threads

# 1 − γ. The discounted values are relative values to within (1 − γ) times their span, whatever the period.
IMPATIENCE = (1e-4, 1e-7, 1e-10, 1e-13)
# Sweeps crawl when this many of them leave more than this share of the span.
_WINDOW, _CRAWLING = 32, 0.5
_MOST_IMPROVEMENTS, _STALLS, _REFINEMENTS = 60, 40, 24


def by_sweeps(operator: Operator, accuracy: Accuracy) -> Gains | None:
    """Modified policy iteration at discount 1. None as soon as a chain is seen to mix slowly, or not at all."""
    nature, last_span = operator.nature, np.inf
    if nature.dtype != np.float64:
        return None
    is_chain = nature.is_passive and (isinstance(operator, Following) or nature.mdp.n_actions == 1)
    polishes = not is_chain and (accuracy.settles_ties or nature.mdp.n_states <= POLISHED_STATES)
    size = Size(nature.reward_scale, nature.reward_scale)
    for _ in range(_MOST_IMPROVEMENTS):
        scale = operator.size + nature.reward_scale
        margin = accuracy.tie_margin(size, scale, 1)
        sweep = operator.sweep(margin)
        size, span = _size(sweep), sweep.high - sweep.low
        aim = accuracy.aim(size)
        is_proven = _gain_and_bound(operator, sweep)[1] <= aim
        ties_are_open = is_proven and polishes and span > margin / 16
        ties_are_open = ties_are_open and isinstance(operator, Optimising) and operator.has_rivals(16 * span + margin)
        if span <= 4 * sweep.error or (is_proven and not ties_are_open):
            return common_gain(operator, sweep)
        step: Floats | None = sweep.residual
        if not span < 0.1 * last_span:
            target = sweep.error if is_proven else max(sweep.error, aim / 4, 0.0 if is_chain else 0.01 * span)
            step = _jacobi(operator.chain(), sweep.residual, target, nature.threads)
        if step is None:
            return common_gain(operator, sweep) if is_proven else None
        last_span = span if step is sweep.residual else 0.0
        operator.move(step)
    return None


def by_discounts(operator: Operator, accuracy: Accuracy) -> tuple[Operator, Sweep]:
    """The best operator at discount 1, with its sweep, from discounts that approach 1 until it is close enough."""
    values, best = operator.values, None
    aim = accuracy.aim(Size(operator.nature.reward_scale, operator.nature.reward_scale))
    for impatience in IMPATIENCE:
        at_one, sweep = swept(operator, values := discounted(operator, values, impatience, aim), accuracy)
        width, aim = _gain_and_bound(at_one, sweep)[1], accuracy.aim(_size(sweep))
        if best is None or width < best[0]:
            best = width, at_one, sweep
        if width <= max(aim, 3 * sweep.error):
            return best[1:]
        # Values that grow as 1/(1 − γ) may yet prove to be a long detour, until their rounding rules out a result.
        if sweep.error > accuracy.allowed(_size(sweep)):
            break
    assert best is not None
    at_one, sweep, _ = refined(operator, best[1].values, impatience, accuracy)
    return (at_one, sweep) if _gain_and_bound(at_one, sweep)[1] < best[0] else best[1:]


def discounted(operator: Operator, start: Floats, impatience: float, aim: float) -> Floats:
    """The values at discount 1 − `impatience`, up to a constant, with a residual of about `aim`."""
    near = operator.restarted(1 - impatience)
    near.move(start)
    solver = ChainSolver(near.discount, near.nature.threads)
    # A closer solve would be lost in the discount's own error.
    target = max(aim / 4, 0.01 * impatience * near.nature.reward_scale)
    iterate(near, Absolute(target / impatience), solver, most_stalls=_STALLS + len(start) // 32)
    return near.values if np.isfinite(near.values).all() else start


def refined(operator: Operator, values: Floats, impatience: float, accuracy: Accuracy) -> tuple[Operator, Sweep, float]:
    """Take the discount's own error out of T·V − V. Returns the operator, its sweep, and the last change."""
    at_one, sweep = swept(operator, values, accuracy)
    solver, change = ChainSolver(1 - impatience, 1), np.inf
    for _ in range(_REFINEMENTS):
        before = sweep.residual
        # Over 1 − γ a common gain would swamp the step's digits.
        step = solver.solve(at_one.chain(), before - _gain_and_bound(at_one, sweep)[0], sweep.error / 16)
        if not np.isfinite(step).all():
            break
        at_one.move(step)
        sweep = at_one.sweep(4 * sweep.error)
        if (change := float(np.abs(sweep.residual - before).max())) <= sweep.error:
            break
    return at_one, sweep, change


def swept(operator: Operator, values: Floats, accuracy: Accuracy) -> tuple[Operator, Sweep]:
    """An operator at discount 1 that holds `values`, and its sweep."""
    at_one = operator.restarted(1.0)
    at_one.move(values)
    margin = accuracy.tie_margin(_size(at_one.sweep()), at_one.size + at_one.nature.reward_scale, 1)
    return at_one, at_one.sweep(margin)


def common_gain(operator: Operator, sweep: Sweep) -> Gains:
    gain, bound = _gain_and_bound(operator, sweep)
    values = np.full(len(operator.values), gain)
    return Gains.of(values, bound, policy_of(operator), operator.values, float(np.ptp(operator.values)))


def policy_of(operator: Operator) -> Ints | None:
    """What the last sweep chose; None for a policy that was given."""
    return operator.policy() if isinstance(operator, Optimising) else None


def _gain_and_bound(operator: Operator, sweep: Sweep) -> tuple[float, float]:
    """One gain for all states, which is 0 if some are terminal, and how far any state's may lie from it."""
    gain = float(sweep.low + sweep.high) / 2 if operator.is_centred else 0.0
    return gain, max(sweep.high - gain, gain - sweep.low) + sweep.error + sweep.loss + 4 * ROUNDING * abs(gain)


def _size(sweep: Sweep) -> Size:
    gain = abs(float(sweep.low + sweep.high)) / 2
    return Size(gain, gain)


def _jacobi(chain: Rows, b: Floats, target: float, threads: int) -> Floats | None:
    """An x for which b + P·x − x spans at most `target`; None if the sweeps crawl."""
    threads = min(threads, len(chain.data) // ENTRIES_PER_THREAD)
    x, out, spans = b.copy(), np.empty_like(b), [np.inf] * _WINDOW
    while spans[-1] > target:
        lows, highs = zip(*in_threads(partial(chains.jacobi, *chain, 1.0, b, x, out), len(x), threads), strict=True)
        x, out = out, x
        spans.append(max(highs) - min(lows))
        if not spans[-1] < _CRAWLING * spans[-1 - _WINDOW]:
            return None
    return x
