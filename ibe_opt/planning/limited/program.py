"""The occupancy LP as a Pyomo model, and its solution by HiGHS.

Its `flow` rows say that what leaves a state is what starts there or arrives: Σₐ x(j, a) − γ Σ P(j | s, a) x(s, a) is
initial(j). With a horizon each step is fed by the one before. Under `average` the right side is 0, and the `shares`
total 1. If the start matters, the `settling` rows tie x to `initial` through the visits y that are made on the way:
Σₐ x(j, a) + Σₐ y(j, a) − Σ P(j | s, a) y(s, a) = initial(j).
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.core.expr import LinearExpression
from scipy import sparse
from scipy.sparse import csr_array

from ibe_opt import entries, limits
from ibe_opt.arrays import Floats, Ints
from ibe_opt.errors import InputError, UnboundedError
from ibe_opt.parts.outcome_limits import SIDES
from ibe_opt.planning.limited.problem import Optimum, Problem
from ibe_opt.solvers.compiler.expressions import compile_model
from ibe_opt.solvers.highs import LinearProgram, Unbounded

# After this many for each row, the simplex method is going round in circles.
_PIVOTS = 50


def build(problem: Problem) -> tuple[pyo.ConcreteModel, Ints]:
    """The model in the user's units and labels, and where each `occupancy` lies in a flat (H, S, A)."""
    mdp, reachable = problem.mdp, problem.reachable()
    if not reachable.any():
        raise InputError("Nothing accrues from `initial`, so the occupancy LP is empty. Start in another state.")
    size = reachable.sum(axis=0) @ np.diff(mdp.kernel.indptr[:: mdp.n_actions])
    advice = "Shorten `horizon`, or merge states."
    limits.check_size("Transitions in the occupancy LP", size, limits.MAX_EXPORTED_TRANSITIONS, advice)
    nodes, places = np.flatnonzero(reachable), np.flatnonzero(reachable[..., None] & mdp.available)
    steps, pairs = np.divmod(places, len(mdp.active))

    def labelled(nodes: Ints, *more: Any) -> list[Any]:
        steps, states = np.divmod(nodes, mdp.n_states)
        parts = [steps] * (mdp.horizon is not None) + [mdp.states.take(states), *more]
        return list(zip(*(part.tolist() for part in parts), strict=True)) if len(parts) > 1 else parts[0].tolist()

    moves = mdp.kernel[pairs].tocoo()
    heads = moves.col + (0 if mdp.horizon is None else (steps[moves.row] + 1) * mdp.n_states)
    shape = reachable.size + mdp.n_states, len(places)
    arriving = csr_array((moves.data, (heads, moves.row)), shape)[nodes]
    leaving = csr_array((np.ones(len(places)), (places // mdp.n_actions, np.arange(len(places)))), shape)[nodes]
    balance = csr_array(leaving - mdp.discount * arriving)
    starts = np.where(nodes < mdp.n_states, mdp.initial[nodes % mdp.n_states], 0.0)

    model = pyo.ConcreteModel("plan")
    model.states = pyo.Set(initialize=labelled(nodes))
    model.pairs = pyo.Set(initialize=labelled(places // mdp.n_actions, mdp.actions.take(pairs % mdp.n_actions)))
    model.occupancy = pyo.Var(model.pairs, domain=pyo.NonNegativeReals)
    x = list(model.occupancy.values())
    (value,) = _sums(csr_array(mdp.sign * mdp.expected_rewards[None, pairs]), x)
    model.objective = pyo.Objective(expr=value, sense=pyo.minimize if mdp.minimises else pyo.maximize)
    model.flow = _equations(model.states, _sums(balance, x), starts * (not mdp.average))
    if mdp.average and problem.has_one_long_run():
        model.shares = pyo.Constraint(expr=pyo.quicksum(x) == 1)
    elif mdp.average:
        model.passing = pyo.Var(model.pairs, domain=pyo.NonNegativeReals)
        totals = _sums(sparse.hstack([leaving, balance], format="csr"), [*x, *model.passing.values()])
        model.settling = _equations(model.states, totals, starts)
    model.limit = pyo.Constraint(pyo.Set(initialize=problem.rows, dimen=2))
    for row, costs, bound in zip(problem.rows, problem.costs, problem.bounds.tolist(), strict=True):
        (total,) = _sums(csr_array(SIDES[row[1]] * costs[None, pairs]), x)
        model.limit[row] = total <= bound if row[1] == "at_most" else total >= -bound
    return model, places


def _sums(matrix: csr_array, variables: list[Any]) -> list[Any]:
    """Each row as an expression. An empty one still names a variable, since writers drop or refuse a constant."""
    rows = (part.tolist() for part in np.split(matrix.indices, matrix.indptr[1:-1]))
    return [
        LinearExpression(linear_coefs=values.tolist() or [0.0], linear_vars=[variables[at] for at in columns or [0]])
        for columns, values in zip(rows, np.split(matrix.data, matrix.indptr[1:-1]), strict=True)
    ]


def _equations(index: pyo.Set, totals: list[Any], values: Floats) -> pyo.Constraint:
    rows = {key: total == value for key, total, value in zip(index, totals, values.tolist(), strict=True)}
    return pyo.Constraint(index, rule=rows)


class DirectSolver:
    """Solves that model with HiGHS. The limits are its last rows.

    `start` is the best policy without limits. Its basis is dual feasible, so only the states that change cost pivots.
    """

    def __init__(self, problem: Problem, start: Ints, options: Mapping[str, Any]) -> None:
        model, self._places = build(problem)
        program = compile_model(model, model.component_data_objects(pyo.Var)).program
        self._problem, self._rows = problem, np.arange(-len(problem.rows), 0) + len(program.row_lower)
        scales = np.ones(len(program.row_lower))
        scales[self._rows] = [SIDES[side] for _, side in problem.rows] / problem.units
        matrix = entries.with_data(program.matrix, program.matrix.data * entries.spread(program.matrix, scales))
        options = {"simplex_iteration_limit": _PIVOTS * (len(scales) + _PIVOTS), **options}
        self._costs, self._solver = program.cost / problem.unit, LinearProgram(replace(program, matrix=matrix), options)
        nodes, actions = np.divmod(self._places, problem.mdp.n_actions)
        chosen = np.resize(start.flat[nodes] == actions, len(self._costs))
        self._solver.start_from(chosen, np.isin(np.arange(len(scales)), self._rows))

    def solve(self, bounds: Floats) -> Optimum | None:
        problem, mdp = self._problem, self._problem.mdp
        self._solver.cap_rows(self._rows, bounds / problem.units)
        try:
            x = self._solver.minimise(self._costs)
        except Unbounded as error:
            if not problem.must_end:
                raise
            raise UnboundedError(
                "At discount 1 a loop gains without end, and the `limits` do not stop it. Lower `discount`, set a "
                "`horizon`, or limit an outcome that the loop spends."
            ) from error
        if x is None:
            return None
        occupancy = np.zeros((mdp.horizon or 1, *mdp.available.shape))
        occupancy.flat[self._places] = x[: len(self._places)]
        prices = np.maximum(-self._solver.multipliers()[self._rows], 0.0) * problem.unit / problem.units
        return Optimum(-float(self._costs @ x) * problem.unit, prices, lambda: occupancy)
