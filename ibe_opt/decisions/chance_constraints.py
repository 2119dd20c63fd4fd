"""Tightens a limit until it holds with its `chance`.

A limit with chance c must hold in ⌈c·(n + 1)⌉ of n draws, so that on average it holds in a fresh one with at least
that chance. The total in that draw moves nearly one for one with the bound, which secant steps then adjust.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from math import ceil
from typing import TYPE_CHECKING, Any

import numpy as np

from ibe_opt.arrays import Floats
from ibe_opt.decisions.draws import Draws, default_draws
from ibe_opt.decisions.valuation import in_draws
from ibe_opt.errors import InfeasibleError, InputError, check_whole
from ibe_opt.estimation import Estimate
from ibe_opt.parts.outcome_limits import SIDES
from ibe_opt.planning import Limit, Plan

if TYPE_CHECKING:
    from ibe_opt.planning.limited import Planner

# By default this many draws may break a limit, unless that takes more than the second number of them.
_TAIL, _MOST_DRAWS = 4, 10_000
# A bound is tight enough within this share of the draws' standard deviation.
_CLOSE = 0.02
# After so many rounds the best plan so far stands. If there is none, the steps double until the second number.
_ROUNDS, _MOST_ROUNDS = 8, 16


def enough_draws(fit: Estimate, count: Any, limits: Mapping[str, Limit]) -> Any:
    """The argument `draws`, raised from its default or refused if it is too few to show a limit's `chance`."""
    chance, name = max(((limit.required_chance or 0.0, name) for name, limit in limits.items()), default=(0.0, ""))
    if not chance:
        return count
    if count is None:
        count = max(default_draws(fit), min(ceil(_TAIL / (1 - chance) - 1e-9), _MOST_DRAWS))
    check_whole("draws", count, 2)
    if _allowed_misses(chance, count) < 0:
        raise InputError(
            f"`limits.{name}.chance` is {chance}, which {count:,} draws cannot show. Set `draws` to "
            f"{ceil(_TAIL / (1 - chance) - 1e-9)}, or lower the chance."
        )
    return count


def tightened_plan(planner: Planner, draws: Draws) -> Plan:
    """The best plan whose limits hold in the estimate, and in their share of the draws if they have a `chance`."""
    plan, problem = planner.plan(), planner.problem
    wanted = {name: limit for name, limit in planner.limits.items() if limit.required_chance}
    if not wanted:
        return plan
    measures = [plan.mdp.with_outcome(name) for name in wanted]
    bounds, best, tried = problem.bounds, None, []
    divided: list[Floats] = []
    slopes, last = np.ones(len(bounds)), None
    for attempt in range(_MOST_ROUNDS):
        samples = dict(zip(wanted, in_draws(draws, [plan.policy], measures)[0], strict=True))
        judged = {name: wanted[name].judged(replace(plan.outcomes[name], draws=samples[name])) for name in wanted}
        excess, close = np.array([_excess(wanted.get(name), side, samples.get(name)) for name, side in problem.rows]).T
        short = [name for name, limit in judged.items() if _falls_short(limit, draws.count)]
        tried.append((judged, excess))
        if not short and (best is None or plan.mdp.sign * (plan.value - best.value) > 0):
            best = _marked(plan, planner, bounds)
        if best is not None and (
            attempt >= _ROUNDS or (not short and (excess >= -close)[bounds < problem.bounds].all())
        ):
            break
        totals = np.array([SIDES[side] * plan.outcomes[name].value for name, side in problem.rows])
        with np.errstate(divide="ignore", invalid="ignore"):
            if last is not None:
                secants = (excess - last[1]) / (totals - last[0])
                slopes = np.where(np.abs(totals - last[0]) > close / 10, np.nan_to_num(secants, nan=1.0), slopes)
            steps = (excess + close / 2) / slopes.clip(0.25, 4.0) * 2.0 ** max(attempt - _ROUNDS, 0)
        # An endless total in too many draws says only that the bound must fall.
        steps = np.where(np.isposinf(steps), np.abs(totals) / 2, steps)
        start = np.where(excess > 0, np.minimum(bounds, totals), bounds)
        before, last = bounds, (totals, excess)
        bounds = np.where((excess > 0) | (bounds < problem.bounds), np.minimum(start - steps, problem.bounds), bounds)
        if (found := _towards(planner, before, bounds, divided)) is None:
            break
        plan, bounds = found
    if best is None:
        raise _out_of_reach(planner, tried, draws.count, bool(divided))
    return best


def _towards(planner: Planner, before: Floats, bounds: Floats, divided: list[Floats]) -> tuple[Plan, Floats] | None:
    """The plan for `bounds`, or for the nearest that have one on the way from `before`. None if that is no move.

    `divided` gets the bounds that are best kept by dividing the long run as no rule by state does.
    """
    from ibe_opt.planning.limited import Unattainable

    problem = planner.problem
    for _ in range(len(bounds) + _ROUNDS):
        if (bounds > problem.bounds).any() or (np.abs(bounds - before) <= 1e-7 * problem.units).all():
            break
        try:
            return planner.plan(bounds), bounds
        except Unattainable as failure:
            bounds = np.where(np.arange(len(bounds)) == failure.row, failure.best, bounds)
        except InfeasibleError:
            divided.append(bounds)
            bounds = (before + bounds) / 2
    return None


def _allowed_misses(chance: float, count: int) -> int:
    return count - ceil(chance * (count + 1) - 1e-9)


def _falls_short(limit: Limit, count: int) -> bool:
    assert limit.chance is not None and limit.required_chance is not None
    return round(count * (1 - limit.chance)) > _allowed_misses(limit.required_chance, count)


def _excess(limit: Limit | None, side: str, sample: Any) -> tuple[float, float]:
    """By how much the draw that must just keep this side misses it, and how near 0 that need be brought."""
    if limit is None or limit.required_chance is None:
        return 0.0, 0.0
    misses = {each: SIDES[each] * (sample - bound) for each, bound in limit.bounds.items()}
    allowed = _allowed_misses(limit.required_chance, len(sample))
    # Where both sides are missed, they share what is allowed.
    allowed -= min(sum(int((misses[each] > 0).sum()) for each in misses if each != side), (allowed + 1) // 2)
    finite = sample[np.isfinite(sample)]
    return float(np.sort(misses[side])[-1 - allowed]), _CLOSE * float(finite.std() if finite.size else 0.0)


def _marked(plan: Plan, planner: Planner, bounds: Floats) -> Plan:
    """With each limit's `tightened_to`: that of the side which binds, if both were tightened."""
    limits, problem = dict(plan.limits), planner.problem
    gaps = bounds - [SIDES[side] * plan.outcomes[name].value for name, side in problem.rows]
    for row in np.argsort(-gaps):
        if bounds[row] < problem.bounds[row]:
            name, side = problem.rows[row]
            limits[name] = replace(limits[name], tightened_to=SIDES[side] * float(bounds[row]), side=side)
    return replace(plan, limits=limits)


def _out_of_reach(
    planner: Planner, tried: list[tuple[dict[str, Limit], Floats]], count: int, divides: bool
) -> InfeasibleError:
    """Describes the plan that came closest."""
    from ibe_opt.planning.limited.recurrence import over_a_period

    problem = planner.problem
    judged, excess = min(tried, key=lambda each: (each[1] / problem.units).max())
    name, side = problem.rows[row := int((excess / problem.units).argmax())]
    chance = max(each[name].chance or 0.0 for each, _ in tried if len(each) == 1 or each is judged)
    needed = SIDES[side] * (problem.bounds[row] + excess[row])
    tighter = " A tighter limit is best kept by treating some cases one way for ever and the rest another. "
    return InfeasibleError(
        f"No policy was found that keeps `{name}` {side.replace('_', ' ')} {judged[name].bounds[side]:.10g} with "
        f"chance {judged[name].required_chance}: at best it holds in {round(chance * count):,} of {count:,} draws, "
        f"where {count - _allowed_misses(judged[name].required_chance or 0.0, count):,} are needed, and the best "
        f"attainable with that chance is {needed:.8g}. Loosen `limits.{name}.{side}` beyond that, or lower `chance`."
        + (tighter + over_a_period(problem))
        * divides
    )
