"""Inexact policy iteration for a discount below 1.

For any V, with T·V − V between l and h, both the fixed point of T and the value of the greedy policy lie
between T·V + γl/(1 − γ) and T·V + γh/(1 − γ). Only that bound, widened by the error of T itself, ends the
iteration. Everything else is a way to guess the next V.

Sets by state also come here at discount 1, with a bound on the expected number of steps in place of 1/(1 − γ).
"""

from contextlib import nullcontext

import numpy as np

from ibe_opt import progress
from ibe_opt.arrays import Floats
from ibe_opt.planning.accuracy import Absolute, Accuracy, Size
from ibe_opt.planning.bellman import Following, Operator, Optimising, Sweep
from ibe_opt.planning.linear import SMALL_STATES, TINY_STATES, ChainSolver
from ibe_opt.planning.nature import ROUNDING
from ibe_opt.planning.solution import Solved

# Near ties are resolved to rounding, so that every solver picks the same action; under a tolerance, up to this size.
POLISHED_STATES = 5_000
# Plain value iteration goes on while each sweep leaves less than this share of the span.
_SHARPLY = 0.1
# A span under this share of the values makes a fair guess.
_FAIR = 1e-6
# Beyond this many steps, check first that rounding allows a result, since iterating to find out is slow.
_LONG_FUTURE = 1e10
# Below this share of the values, a sweep in place adds more rounding than it removes error.
_RELAXED_ABOVE = 1e-13
# The Gauss-Seidel sweeps that a chain which may yet change gets at first, and at most before it is solved in full.
_LEAST_EFFORT, _MOST_EFFORT = 8, 64


def solve_discounted(operator: Operator, accuracy: Accuracy) -> Solved:
    discount, nature = operator.discount, operator.nature
    future = operator.future if discount == 1 else 1 / (1 - operator.values.dtype.type(discount))
    if future > _LONG_FUTURE:
        # No value exceeds `most`, and no bound is less than its rounding.
        most = float(nature.reward_scale * future)
        if nature.rounding * most > accuracy.allowed(Size(most, most)):
            return Solved(operator.values, nature.rounding * most)
    sweep = iterate(operator, accuracy)
    values = operator.values + sweep.residual + discount * future * (sweep.low + sweep.high) / 2
    values[nature.mdp.terminal] = 0.0
    return Solved(values, _bound(operator, sweep), operator.policy() if isinstance(operator, Optimising) else None)


def iterate(
    operator: Operator, accuracy: Accuracy, solver: ChainSolver | None = None, *, most_stalls: int | None = None
) -> Sweep:
    """Move the operator's values until the bound meets the aim of `accuracy` or stops falling.

    Returns the last sweep. An iteration inside another is given the outer one's `solver`.
    A caller that needs only a guess stops once the span is small and `most_stalls` sweeps have not cut it.
    """
    nature, discount, states = operator.nature, operator.discount, len(operator.values)
    optimises = isinstance(operator, Optimising)
    task = nullcontext(lambda steps: None) if solver else progress.task("Planning" if optimises else "Evaluating")
    guesser = _Guesser(operator, solver or ChainSolver(discount, nature.threads), most_stalls)
    future, least, stalls = operator.future, np.inf, 0
    settles_ties = optimises and (accuracy.settles_ties or states <= POLISHED_STATES)
    size = Size.of(nature.mdp, operator.values)
    with task as advance:
        while True:
            scale = operator.size + nature.reward_scale
            margin = accuracy.tie_margin(size, scale, future) if optimises else 0.0
            sweep = operator.sweep(margin)
            level = future * (sweep.low + sweep.high) / 2 if operator.is_centred else 0.0
            size = Size.of(nature.mdp, operator.values, level)
            aim = accuracy.aim(size)
            span, noise = sweep.high - sweep.low, 8 * nature.rounding * scale
            least, stalls = (span, 0) if span < 0.9 * least else (least, stalls + 1)
            is_proven = _bound(operator, sweep) <= aim
            if is_proven and (
                stalls or span <= noise or not (settles_ties and _ties_are_open(operator, span * future, margin))
            ):
                return sweep
            is_settled = span <= 4 * (sweep.error + margin) and stalls >= 3
            is_fair_guess = most_stalls is not None and stalls > most_stalls and least < _FAIR * scale
            if is_settled or not span < np.inf or stalls > 200 + 2 * states or is_fair_guess:
                return sweep
            advance(1)
            guesser.move(sweep, None if is_proven else aim / future / 2, least, stalls)


class _Guesser:
    """Chooses the next values, and learns from each sweep how much work its last choice deserved."""

    def __init__(self, operator: Operator, solver: ChainSolver, most_stalls: int | None) -> None:
        self.operator, self.solver, self.most_stalls = operator, solver, most_stalls
        states, is_costly = len(operator.values), operator.nature.is_costly
        self.patience = min(2 + states // 16, 10)
        # Costly sweeps are spared by solving each chain closely, and by taking turns sooner.
        self.roughness, self.turns_after = (1e-4, self.patience) if is_costly else (1.0, 3 * self.patience)
        self.iterates_plainly = states > TINY_STATES and not is_costly
        self.takes_turns, self.effort, self.spans = False, _LEAST_EFFORT, (np.inf, np.inf)
        self.offset, self.shift = 0.0, operator.shift

    def move(self, sweep: Sweep, wanted: float | None, least: float, stalls: int) -> None:
        """Move towards a span of `wanted`, or of rounding if that is None. `least` is the best span so far."""
        operator, nature, span = self.operator, self.operator.nature, sweep.high - sweep.low
        noise = 8 * nature.rounding * (operator.size + nature.reward_scale)
        target = max(noise, wanted or 0.0)
        if self.spans[1] == np.inf and isinstance(operator, Optimising) and operator.run_ahead(sweep, target):
            self.iterates_plainly = False
        elif self.iterates_plainly and span < _SHARPLY * self.spans[1]:
            operator.move(sweep.residual)
        else:
            self.iterates_plainly = False
            is_final = wanted is None or (
                nature.is_passive and (isinstance(operator, Following) or nature.mdp.n_actions == 1)
            )
            # A chain that may yet change is solved roughly, and more exactly the longer that fails to help.
            # Its errors grow by 1/(1 − γ), so a span that has risen must not loosen the next solve.
            share = (
                self.roughness * (0.01 if self.solver.mixes_slowly else 0.03) * 0.5 ** max(0, stalls - self.patience)
            )
            target = target if is_final else max(target, share * min(span, 4 * least))
            operator.move(self._step(sweep, target, noise, is_final, stalls))
        self.spans = self.spans[1], span

    def _step(self, sweep: Sweep, target: float, noise: float, is_final: bool, stalls: int) -> Floats:
        """The step to the value of the last sweep's chain, and where it pays a little beyond."""
        operator, solver, nature, span = self.operator, self.solver, self.operator.nature, sweep.high - sweep.low
        is_noisy = stalls >= self.patience and span / operator.future <= 4 * sweep.error
        residual = sweep.residual - (offset := self._offset(sweep, is_noisy))
        if is_noisy:
            # A solve would multiply rounding by 1/(1 − γ), and the policy and nature would then switch on noise.
            residual[np.abs(residual) <= noise] = 0.0
            target = noise * max(1 / operator.future, 1e-6)
        # More sweeps pay only once the last solve, and not the policy's changes, left most of the residual.
        if self.effort <= _MOST_EFFORT and (span < 4 * solver.shortfall or stalls > self.patience):
            self.effort *= 2
        is_brief = self.effort <= _MOST_EFFORT and not (is_final or is_noisy or nature.is_costly)
        step = solver.solve(operator.chain(), residual, target, self.effort if is_brief else None)
        if not isinstance(operator, Optimising):
            return step
        self.takes_turns = self.takes_turns or (stalls >= self.turns_after and not nature.is_passive)
        if self.takes_turns:
            return _with_natures_reply(operator, step, solver, target, self.most_stalls)
        if is_final or is_noisy:
            return step
        is_large = span > _RELAXED_ABOVE * (operator.size + nature.reward_scale)
        if solver.mixes_slowly and len(step) > SMALL_STATES and is_large:
            step = operator.relax(step, offset)
        # Two players who switch at once can alternate between two choices for ever. Half a step breaks that.
        alternates = abs(span - self.spans[0]) < 0.1 * abs(span - self.spans[1])
        return step / 2 if alternates and not nature.is_passive else step

    def _offset(self, sweep: Sweep, is_noisy: bool) -> float:
        """A constant to take from every reward. Centred values ignore it, and over 1 − γ it would swamp their digits.

        The last one is kept while the residuals straddle it, since it is the residual of the states that have settled;
        with terminal states that is 0. Otherwise the least residual leaves the others positive, so that an unfinished
        solve falls short and does not overshoot.
        """
        operator = self.operator
        kept = self.offset + (1 - operator.discount) * (operator.shift - self.shift)
        self.offset, self.shift = kept if sweep.low <= kept <= sweep.high else sweep.low, operator.shift
        return np.median(sweep.residual) if is_noisy and operator.is_centred else self.offset


def _with_natures_reply(
    operator: Optimising, step: Floats, solver: ChainSolver, accuracy: float, most_stalls: int | None
) -> Floats:
    """The step to the chosen policy's worst-case value, to within `accuracy`.

    Changing both players' choices at once can cycle. Letting nature finish first cannot (Hoffman and Karp).
    """
    follower = Following(operator.nature, operator.discount, operator.policy())
    follower.future = operator.future
    follower.move(operator.values + step)
    sweep = iterate(follower, Absolute(accuracy), solver, most_stalls=most_stalls)
    return follower.values + sweep.residual - operator.values


def _bound(operator: Operator, sweep: Sweep) -> float:
    future, rounding = operator.future, operator.nature.rounding
    largest = operator.size + future * max(sweep.high, -sweep.low)
    spread = operator.discount * (sweep.high - sweep.low) / 2
    return float(
        future * (spread + sweep.error + sweep.loss) * (1 + 8 * ROUNDING) + (ROUNDING + 8 * rounding) * largest
    )


def _ties_are_open(operator: Operator, doubt: float, margin: float) -> bool:
    """Whether action values that are only known to within `doubt` could change which actions tie."""
    assert isinstance(operator, Optimising)
    return doubt > margin / 16 and operator.has_rivals(doubt + margin)
