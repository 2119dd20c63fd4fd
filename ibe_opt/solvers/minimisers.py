"""The least mean of a cost over each lane's set, by the engine, HiGHS or Ipopt, with a bound on its error.

The bound does not rest on a solver's status. For any multipliers y, with reduced costs d = c − Aᵀy, the gap between
c·x and the Lagrangian bound is Σ|d|·(distance of x from the bound that d favours) + Σ|y|·(the same for Ax). What
x leaves infeasible is charged at the largest multiplier. A convex row is replaced by its tangent, which relaxes it.
"""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, Protocol

import numpy as np
from scipy.sparse import csr_array, hstack, vstack

from ibe_opt.arrays import Floats, Ints, classes
from ibe_opt.solvers import presolve
from ibe_opt.solvers.compiler.batch import CONSTRAINT, Batch
from ibe_opt.solvers.highs import LinearProgram
from ibe_opt.solvers.program import Program

Options = Mapping[str, Any] | None

# The solvers' tolerances are absolute, and HiGHS's stop at 1e-10, so they are given larger numbers.
_SCALE = 1024.0
# Small programs share one HiGHS model, whose fixed costs in time and memory exceed their own.
_STACKED_VARIABLES = 600
_ENGINE_TOLERANCE = 1e-13


class Minimiser(Protocol):
    def minimise(self, lanes: Ints, costs: Floats) -> tuple[Floats, Floats]:
        """For `costs` (lanes, successors) in [0, 1]: the rows, and their errors, infinite where none was found."""


class Engine:
    def __init__(self, batch: Batch, center: Floats, jobs: int | None) -> None:
        from ibe_opt.solvers.fast import engine

        self._engine, self._jobs = engine, jobs
        self._form = engine.StandardForm(batch, center, for_estimation=False)

    def minimise(self, lanes: Ints, costs: Floats) -> tuple[Floats, Floats]:
        options: dict[str, Any] = {"tolerance": _ENGINE_TOLERANCE, "width": costs.shape[1], "jobs": self._jobs}
        return self._engine.minimise(self._form, lanes, costs, **options)


class Highs:
    """Loads lanes when they are first asked for, and then re-solves them from their bases."""

    def __init__(self, batch: Batch, options: Options) -> None:
        self._batch, self._options = batch, options
        self._stacks: list[_Stack] = []
        self._stack_of, self._place = np.full((2, batch.n_lanes), -1)

    def minimise(self, lanes: Ints, costs: Floats) -> tuple[Floats, Floats]:
        new, count = lanes[self._stack_of[lanes] < 0], -(-_STACKED_VARIABLES // self._batch.shape[1])
        for start in range(0, len(new), count):
            own = new[start : start + count]
            self._stack_of[own], self._place[own] = len(self._stacks), np.arange(len(own))
            self._stacks.append(_Stack(self._batch, own, self._options))
        rows, errors = np.zeros(costs.shape), np.full(len(lanes), np.inf)
        for asked in classes([self._stack_of[lanes]]):
            stack = self._stacks[self._stack_of[lanes[asked[0]]]]
            if (solved := stack.minimise(self._place[lanes[asked]], costs[asked])) is not None:
                rows[asked], errors[asked] = solved
        return rows, errors


class _Stack:
    def __init__(self, batch: Batch, lanes: Ints, options: Options) -> None:
        self._program = program = constraints(batch, lanes)
        self._highs, self._gaps = _magnified(program, options), _Gaps(program, len(lanes), batch.size)
        self._costs = np.zeros((len(lanes), batch.shape[1]))

    def minimise(self, places: Ints, costs: Floats) -> tuple[Floats, Floats] | None:
        """None if some lane's set is empty. The other lanes keep their costs, for which their bases are optimal."""
        self._costs[places, : costs.shape[1]] = costs
        if (x := self._highs.minimise(_SCALE * self._costs.ravel())) is None:
            return None
        x /= _SCALE
        errors = self._gaps.at(self._costs.ravel(), x, self._highs.multipliers() / _SCALE)
        return x.reshape(self._costs.shape)[places, : costs.shape[1]], errors[places]


class Ipopt:
    """For convex sets."""

    def __init__(self, batch: Batch, options: Options = None) -> None:
        self._batch, self._options = batch, options

    def minimise(self, lanes: Ints, costs: Floats) -> tuple[Floats, Floats]:
        rows, errors, size = np.zeros(costs.shape), np.full(len(lanes), np.inf), costs.shape[1]
        for place, lane in enumerate(lanes.tolist()):
            if (program := presolve.presolved(constraints(self._batch, lane).started())) is None:
                continue
            cost = np.append(costs[place], np.zeros(len(program.lower) - size))
            if (found := _by_ipopt(program, cost, self._options)) is not None:
                rows[place], errors[place] = (
                    found[0][:size],
                    _Gaps(program.tangent(found[0]), 1, size).at(cost, *found)[0],
                )
        return rows, errors


def least_greatest(
    program: Program, costs: Floats, solver: str, options: Options
) -> tuple[Floats, Floats, float] | None:
    """Minimise the greatest of `costs` @ the first columns, which lie in [0, 1], by `highs` or `ipopt`.

    Returns those columns, the weights of the costs whose mean they also minimise, and a bound on the error of both
    claims. None if no point was found.
    """
    (count, size), (n_rows, n_columns) = costs.shape, program.matrix.shape
    levels = np.hstack([-costs, np.zeros((count, n_columns - size)), np.ones((count, 1))])
    ends = {"row_lower": [0.0] * count, "row_upper": [np.inf] * count, "lower": [-1.0], "upper": [2.0], "start": [1.0]}
    vectors: dict[str, Any] = {name: np.append(getattr(program, name), end) for name, end in ends.items()}
    matrix = csr_array(vstack([hstack([program.matrix, csr_array((n_rows, 1))]), csr_array(levels)]))
    program = replace(program, matrix=matrix, cost=(cost := np.append(np.zeros(n_columns), 1.0)), **vectors)
    if solver == "highs":
        highs = _magnified(program, options)
        x = highs.minimise(_SCALE * cost)
        found = None if x is None else (x / _SCALE, highs.multipliers() / _SCALE)
    else:
        found = _by_ipopt(program, cost, options)
    if found is None:
        return None
    error = _Gaps(program.tangent(found[0]) if program.terms else program, 1, size).at(cost, *found)[0]
    return found[0][:size], found[1][n_rows:], float(error)


def _magnified(program: Program, options: Options) -> LinearProgram:
    names = ("lower", "upper", "row_lower", "row_upper")
    bounds: dict[str, Any] = {name: _SCALE * getattr(program, name) for name in names}
    return LinearProgram(replace(program, **bounds), options)


def _by_ipopt(program: Program, cost: Floats, options: Options) -> tuple[Floats, Floats] | None:
    """An optimum and its rows' multipliers, positive at a lower bound."""
    from ibe_opt.solvers import ipopt

    for strategy in ("adaptive", "monotone"):
        settings = {"mu_strategy": strategy, "nlp_scaling_method": "none", "tol": 1e-10, **(options or {})}
        with suppress(ipopt.Stalled):
            answer = ipopt.minimise(replace(program, cost=_SCALE * cost), settings)
            return answer.x, -answer.row_multipliers / _SCALE
    return None


def constraints(batch: Batch, lanes: Any) -> Program:
    count, program = np.size(lanes), batch.program(lanes)
    if (batch.roles != CONSTRAINT).any():
        program = program.with_rows(np.tile(batch.roles == CONSTRAINT, count))
    return presolve.scaled(program, np.tile(np.arange(batch.shape[1]) < batch.size, count))[0]


class _Gaps:
    """For `count` linear programs of one shape, side by side, each with `size` probabilities first."""

    def __init__(self, program: Program, count: int, size: int) -> None:
        upper = program.upper.reshape(count, -1).copy()
        np.minimum(upper[:, :size], 1.0, out=upper[:, :size])
        self._program, self._transposed, self._count = (
            replace(program, upper=upper.ravel()),
            program.matrix.T.tocsr(),
            count,
        )

    def at(self, costs: Floats, x: Floats, y: Floats) -> Floats:
        program = self._program
        y[np.isinf(np.where(y > 0, program.row_lower, program.row_upper))] = 0.0
        activity, reduced = program.matrix @ x, costs - self._transposed @ y
        row_gaps = np.where(y == 0, 0.0, np.where(y > 0, program.row_lower, program.row_upper) - activity)
        distances = self._by_lane(np.abs(np.where(reduced > 0, program.lower, program.upper) - x))
        # A variable without a bound is taken to stay within 1 + the largest variable of where it is.
        distances = np.where(np.isinf(distances), 1 + self._by_lane(np.abs(x)).max(axis=1, keepdims=True), distances)
        gaps = self._by_lane(np.abs(y * row_gaps)).sum(axis=1) + (self._by_lane(np.abs(reduced)) * distances).sum(
            axis=1
        )
        broken = self._excess(activity, program.row_lower, program.row_upper) + self._excess(
            x, program.lower, program.upper
        )
        return gaps + broken * self._by_lane(np.abs(y)).max(axis=1, initial=1.0)

    def _by_lane(self, numbers: Floats) -> Floats:
        return numbers.reshape(self._count, -1)

    def _excess(self, numbers: Floats, lower: Floats, upper: Floats) -> Floats:
        return self._by_lane(np.maximum(np.maximum(lower - numbers, numbers - upper), 0.0)).sum(axis=1)
