"""The best policy that keeps limits on its outcomes.

A solver gives optimal occupancies x and prices λ. The policy is x normalised. In a state that x never visits, it is the
best policy for the reward less λ times the limited outcomes. Nothing is taken on trust: the policy is evaluated, and by
weak duality that other plan's value plus λ·b bounds the value of every policy that keeps the limits.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np

from ibe_opt.arrays import Floats
from ibe_opt.errors import InfeasibleError, InputError, SolverError, UnboundedError
from ibe_opt.limits import MAX_DENSE_ENTRIES, check_size
from ibe_opt.mdp import MDP
from ibe_opt.parts.outcome_limits import SIDES, Limit
from ibe_opt.planning.limited import recurrence
from ibe_opt.planning.limited.decomposition import Decomposition
from ibe_opt.planning.limited.problem import Optimum, Problem, Solver
from ibe_opt.planning.nature import LOPSIDED
from ibe_opt.planning.results import Evaluation, Plan, as_plan
from ibe_opt.policy import as_probabilities
from ibe_opt.solvers.dispatch import Unsuited

# Up to this many variables HiGHS takes the whole LP, whose vertex mixes in no more states than there are limits.
_SMALL = 1000
# An occupancy that is rounding, and the same as a share of its state's.
_UNVISITED, _SPECK = 1e-13, 1e-10
# In the problem's units: a miss that is rounding, the step that finds a price, and the most that a result may be off.
_ROUNDED, _STEP, _ALLOWED = 1e-7, 1e-6, 1e-6
_Result = TypeVar("_Result")
_ENDING = "At discount 1, `limits` consider only the policies that are sure to end."


class Unattainable(InfeasibleError):
    """No policy keeps the limits. `best` is the least that the bound of `row` may be, as an upper one."""

    def __init__(self, message: str, row: int = 0, best: float = np.nan) -> None:
        super().__init__(message)
        self.row, self.best = row, best


@dataclass(frozen=True, eq=False)
class Tools:
    """The planner and the evaluator of plain models, the names of the solvers, and their settings."""

    plan: Callable[..., Plan]
    evaluate: Callable[..., Evaluation]
    solvers: list[str]
    highs_options: Mapping[str, Any]
    tolerance: float | None


class Planner:
    """Plans in one model under `limits`, and again under other bounds for the same rows at little cost."""

    def __init__(self, mdp: MDP, limits: dict[str, Limit], tools: Tools, largest_usual: float = np.inf) -> None:
        size = (mdp.horizon or 0) * len(mdp.active)
        check_size("Steps times pairs under `limits`", size, MAX_DENSE_ENTRIES, "Shorten `horizon`, or leave it out.")
        self.mdp, self.limits, self._tools = mdp, limits, tools
        self.problem = replace(Problem.of(mdp, limits), largest_usual=largest_usual)
        self._solvers = _Solvers(self.problem, tools)

    def plan(self, bounds: Floats | None = None) -> Plan:
        """`bounds` replace the problem's own."""
        bounds = self.problem.bounds if bounds is None else bounds
        if (free := self._free) is not None and self._keeps(free, bounds, 0.0):
            return self._result(free, as_probabilities(self.mdp, free.policy), 0 * bounds)
        found = self._solvers.attempt(lambda: self._binding(bounds))
        sizes, largest = np.abs(self.mdp.expected_rewards), LOPSIDED * (abs(found.value) + found.error_bound)
        is_rough = found.error_bound > _ALLOWED * abs(found.value)
        if is_rough and largest < self.problem.unit and sizes[sizes <= largest].any():
            # Most rewards are huge penalties, and the solver took the others for rounding.
            finer = Planner(self.mdp, self.limits, self._tools, largest)
            with suppress(SolverError, InputError):
                again = finer._solvers.attempt(lambda: finer._binding(bounds))
                return min(found, again, key=lambda plan: plan.error_bound)
        return found

    @cached_property
    def _free(self) -> Plan | None:
        with suppress(UnboundedError):
            return self._tools.plan(self.mdp, tolerance=self._tools.tolerance)
        return None

    def _keeps(self, worth: Plan | Evaluation, bounds: Floats, slack: float) -> bool:
        totals = [(SIDES[side], worth.outcomes[name]) for name, side in self.problem.rows]
        least = np.array([sign * total.value - total.error_bound for sign, total in totals])
        return bool((least <= bounds + slack * self.problem.units).all())

    def _binding(self, bounds: Floats) -> Plan:
        mdp, problem, tolerance = self.mdp, self.problem, self._tools.tolerance
        bounds, optimum = self._optimum(bounds)
        priced, is_bound = problem.best_at_prices(
            partial(self._tools.plan, tolerance=tolerance and tolerance / 4), 1.0, optimum.prices
        )
        size = max(abs(optimum.value), float(optimum.prices @ np.abs(bounds)), problem.unit)
        occupancy = _cleaned(optimum.occupancy())
        for policy in self._policies(occupancy, priced, bounds):
            # Classes that almost never lead to each other have no mean that can be proven.
            with suppress(SolverError if mdp.average else UnboundedError):
                worth = self._tools.evaluate(mdp, policy, tolerance=tolerance and tolerance / 4)
                shortfall = optimum.value - mdp.sign * worth.value - worth.error_bound
                if shortfall <= _ALLOWED * size and self._keeps(worth, bounds, _ALLOWED / 2):
                    break
        else:
            raise self._no_such_policy(occupancy, optimum.value)
        gap = priced.value + optimum.prices @ bounds - mdp.sign * worth.value
        # A gap below 0 is what the policy gains by exceeding a bound within rounding.
        error, notes = float(abs(gap)) + priced.error_bound + worth.error_bound, worth.notes
        if not is_bound or gap > 10 * _ALLOWED * size + priced.error_bound + worth.error_bound:
            if not problem.must_end:
                raise SolverError("The process mixes too slowly to prove the policy best. Use a lower `discount`.")
            # A policy that never ends may do better, so the LP's own optimum is all that there is to go by.
            error, notes = abs(shortfall) + 2 * worth.error_bound, (*notes, _ENDING)
        if tolerance is not None and error > tolerance:
            raise SolverError(
                f"Under `limits` the value is proven only to within {error:.2g}. Raise `tolerance` above that, or "
                "leave it out."
            )
        prices = optimum.prices.copy()
        # At a corner the duals lie anywhere between the prices of tightening and of loosening.
        for row in np.flatnonzero(prices):
            looser = self._solvers.current.solve(bounds + _STEP * problem.units * (np.arange(len(bounds)) == row))
            prices[row] = (looser or optimum).prices[row]
        return self._result(replace(worth, error_bound=error, notes=notes, solver=self._solvers.name), policy, prices)

    def _optimum(self, bounds: Floats) -> tuple[Floats, Optimum]:
        """The bounds are eased where only rounding makes them unattainable."""
        for _ in range(len(bounds) + 1):
            doubt = None
            try:
                if (optimum := self._solvers.current.solve(bounds)) is not None:
                    return bounds, optimum
            except SolverError as error:
                # HiGHS often cannot prove that there is no solution, but the best attainable figure does.
                doubt = error
            failure = self._unattainable(replace(self.problem, bounds=bounds))
            row, unit = failure.row, self.problem.units[failure.row]
            if not failure.best <= bounds[row] + _ROUNDED * max(abs(bounds[row]), unit / 1000):
                raise failure
            if doubt is not None and failure.best < bounds[row] - _ROUNDED * unit:
                raise doubt
            bounds = np.where(np.arange(len(bounds)) == row, max(failure.best, bounds[row]) + 1e-9 * unit, bounds)
        raise SolverError("The limits leave too little room for floating-point arithmetic. Loosen them slightly.")

    def _unattainable(self, problem: Problem) -> Unattainable:
        """Names a limit that fails alone, or else the first that fails beside those before it."""
        count, misses = len(problem.rows), []
        for row, others in [(row, 0) for row in range(count)] + [(row, row) for row in range(1, count)]:
            try:
                found = _Solvers(problem.minimising(row, others), self._tools).optimum()
            except UnboundedError:
                continue
            if found is None and not others:
                return Unattainable(f"{_ENDING} There is none. Lower `discount`, or set a `horizon`.")
            if found is not None:
                misses.append(((-found.value - problem.bounds[row]) / problem.units[row], row, others, -found.value))
                if misses[-1][0] > _ROUNDED:
                    break
        _, row, others, best = max(misses)
        name, side = problem.rows[row]
        beside = ", ".join(f"`{other}`" for other in dict.fromkeys(other for other, _ in problem.rows[:others]))
        return Unattainable(
            f"No policy{' that ends' * problem.must_end} keeps `{name}` {side.replace('_', ' ')} "
            f"{SIDES[side] * problem.bounds[row]:.10g}{f' within the limits on {beside}' * bool(others)}: the "
            f"{'least' if side == 'at_most' else 'most'} attainable is {SIDES[side] * best + 0.0:.8g}. "
            f"Loosen `limits.{name}.{side}` to that or beyond.",
            row,
            best,
        )

    def _policies(self, occupancy: Floats, priced: Plan, bounds: Floats) -> Iterator[Floats]:
        """Policies that may have these occupancies, the plainest first."""
        mdp, problem = self.mdp, replace(self.problem, bounds=bounds)
        elsewhere = as_probabilities(mdp, priced.policy)
        yield _normalised(occupancy, elsewhere)
        if not mdp.average:
            return
        if len(recurrence.classes_of(problem, occupancy[0])[0]) < np.count_nonzero(~mdp.terminal):
            with suppress(InputError, SolverError):
                if way := _Solvers(recurrence.approach(problem, occupancy[0]), self._tools).optimum():
                    yield _normalised(occupancy + _cleaned(way.occupancy()), elsewhere)
        # Actions that tie at these prices may join the classes at no loss.
        mixing = recurrence.tied_shares(priced, problem.unit)
        for weight in (0.5, 0.1, 0.01):
            rest = self._solvers.current.solve((bounds - weight * problem.costs @ mixing.ravel()) / (1 - weight))
            if rest is not None:
                yield _normalised(_cleaned(weight * mixing + (1 - weight) * rest.occupancy()), elsewhere)

    def _no_such_policy(self, occupancy: Floats, value: float) -> Exception:
        if self.mdp.average:
            return recurrence.refusal(self.problem, occupancy[0], value)
        if self.problem.must_end:
            return InputError(
                f"At discount 1 the best value within the `limits`, {self.mdp.sign * value:.6g}, needs a loop that is "
                "almost never entered and almost never left. Lower `discount`, or set a `horizon`."
            )
        return SolverError("The policy under `limits` misses them by more than rounding. Rescale the outcomes.")

    def _result(self, worth: Plan | Evaluation, policy: Floats, prices: Floats) -> Plan:
        limits = {}
        for name, limit in self.limits.items():
            price, side = max((float(prices[self.problem.rows.index((name, side))]), side) for side in limit.bounds)
            limits[name] = replace(limit.judged(worth.outcomes[name]), price=price + 0.0, side=side)
        return replace(as_plan(policy, worth), limits=limits)


class _Solvers:
    """The solvers of one problem, in the order in which they are tried. One that has failed is not tried again."""

    def __init__(self, problem: Problem, tools: Tools) -> None:
        self._problem, self._tools = problem, tools
        self._names = [name for name in tools.solvers if name != "ipopt"]
        if not self._names:
            raise InputError("`limits` make a linear program, which `solver: ipopt` does not take. Use `highs`.")
        if (problem.mdp.horizon or 1) * np.count_nonzero(problem.mdp.active) <= _SMALL:
            self._names.sort(key=lambda name: name != "highs")

    @property
    def name(self) -> str:
        return self._names[0]

    @cached_property
    def current(self) -> Solver:
        # With nothing to decide, the LP would have no variables.
        if self.name == "fast" or not self._problem.mdp.initial[~self._problem.mdp.terminal].any():
            return Decomposition(self._problem, self._tools.plan)
        from ibe_opt.planning.limited.program import DirectSolver

        start = self._problem.best_at_prices(self._tools.plan, 1.0, 0 * self._problem.bounds)[0].policy
        return DirectSolver(self._problem, start, self._tools.highs_options)

    def attempt(self, work: Callable[[], _Result]) -> _Result:
        while True:
            try:
                return work()
            except (Unsuited, SolverError) as obstacle:
                if len(self._names) == 1:
                    raise type(obstacle)(f"Solver `{self.name}` failed under `limits`. {obstacle}") from obstacle
            except InfeasibleError as refusal:
                # HiGHS rounds away flows that may be all that links two recurrent classes.
                if isinstance(refusal, Unattainable) or self.name != "highs" or len(self._names) == 1:
                    raise
            del self._names[0]
            vars(self).pop("current", None)

    def optimum(self) -> Optimum | None:
        return self.attempt(lambda: self.current.solve(self._problem.bounds))


def _cleaned(occupancy: Floats) -> Floats:
    return np.where(occupancy > np.maximum(_UNVISITED, _SPECK * occupancy.sum(axis=-1, keepdims=True)), occupancy, 0.0)


def _normalised(occupancy: Floats, elsewhere: Floats) -> Floats:
    """The policy with these occupancies, which follows `elsewhere` in the states that it never visits."""
    occupancy = occupancy.reshape(elsewhere.shape)
    totals = occupancy.sum(axis=-1, keepdims=True)
    return np.divide(occupancy, totals, out=elsewhere.copy(), where=totals > 0)
