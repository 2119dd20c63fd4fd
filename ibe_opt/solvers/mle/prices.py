"""Shadow prices of an estimate: the duals of its problem, made linear at the answer, whichever solver found that."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyomo.environ as pyo

from ibe_opt.arrays import Bools, Floats
from ibe_opt.errors import SolverError
from ibe_opt.solvers import presolve
from ibe_opt.solvers.compiler.batch import CONSTRAINT
from ibe_opt.solvers.compiler.pairs import Compiler, Piece
from ibe_opt.solvers.highs import LinearProgram
from ibe_opt.solvers.likelihood import Likelihood
from ibe_opt.solvers.mle.general import engine_solution, units
from ibe_opt.solvers.mle.objective import objective_of, with_objective_rows
from ibe_opt.solvers.mle.unit import UnitProblem, solve_together
from ibe_opt.solvers.program import Program

# The linear program stays this near the answer, where the tangents hold.
_REACH = 1e-3
# A gain within that reach which shows that the tangents miss what holds the answer.
_UNEXPLAINED = 1e-6
# A probability this small is held at 0, where a root or a logarithm has no slope to speak of.
_NO_MASS = 1e-12


def shadow_prices(problem: Likelihood, rows: Floats, pair: int) -> dict[str, float]:
    """What the objective gains for each unit by which each of the pair's constraints is loosened.

    NaN for a curved constraint that leaves no room, which has no multiplier.
    """
    compiler = Compiler(problem.mdp, problem.blocks)
    _, linked = units(compiler, np.flatnonzero(problem.mdp.active))
    unit = next((unit for unit in linked if pair in unit), np.array([pair]))
    piece, listing = compiler.together(unit)
    stated = np.flatnonzero(piece.batch.roles == CONSTRAINT)
    prices, is_equation = _row_prices(problem, piece, rows[piece.entries[0]])
    prefix = "" if len(unit) == 1 else "pair[{},{}].".format(*divmod(pair, problem.mdp.n_actions))
    is_own, named = unit[np.asarray(piece.row_pairs)] == pair, {}
    # A constraint's own row comes after those of the sums inside it.
    for row, price, has_no_room in zip(stated.tolist(), prices.tolist(), is_equation.tolist(), strict=True):
        if is_own[row] and (component := listing.components[row]).ctype is pyo.Constraint:
            is_point = has_no_room and component.body.polynomial_degree() != 1 and not component.equality
            named[component.name.removeprefix(prefix)] = np.nan if is_point else price
    return named


def _row_prices(problem: Likelihood, piece: Piece, q: Floats) -> tuple[Floats, Bools]:
    """For each constraint row: its price, and whether it is an equation."""
    batch, size = piece.batch, piece.batch.size
    (data,), (ties,), (weight,) = objective_of(problem, piece, np.zeros(1, int))
    program = with_objective_rows(batch, batch.program(0).started(), data, ties, weight)
    curved = np.unique(np.concatenate([np.arange(size), *(terms.columns.ravel() for terms in program.terms)]))
    x = program.start if len(curved) == size else _solution(problem, piece)
    x[:size] = np.maximum(q, _NO_MASS) if program.terms else q
    tangent = program.tangent(x)
    tangent.cost[:size] -= data / np.where(q > 0, q, np.inf)
    lower, upper = tangent.lower.copy(), tangent.upper.copy()
    lower[curved], upper[curved] = np.maximum(lower, x - _REACH)[curved], np.minimum(upper, x + _REACH)[curved]
    if (solved := _duals(replace(tangent, lower=lower, upper=upper), size)) is None:
        raise SolverError(f"{problem.mdp.describe(piece.pairs[0, 0])}: the estimate is too inexact to be priced.")
    best, duals = solved
    is_equation = program.row_lower == program.row_upper
    # An equation has no looser side, so its price is for raising its right-hand side.
    prices = np.where(is_equation, -duals, np.abs(duals)) + 0.0
    if tangent.cost[curved] @ (x - best)[curved] > _UNEXPLAINED and len(curved) == len(x):
        prices[program.nonlinear_rows] = np.nan
    return prices, is_equation


def _duals(linear: Program, size: int) -> tuple[Floats, Floats] | None:
    """The solution and the rows' multipliers."""
    scaled, units, row_units = presolve.scaled(linear, size)
    highs = LinearProgram(scaled, {"primal_feasibility_tolerance": 1e-8})
    return None if (x := highs.minimise(scaled.cost)) is None else (x * units, highs.multipliers() / row_units)


def _solution(problem: Likelihood, piece: Piece) -> Floats:
    """All the variables at the optimum."""
    from ibe_opt.solvers.fast import engine

    batch, lanes = piece.batch, np.zeros(1, int)
    with suppress(engine.NotShownConvex, engine.TooDense):
        form = engine.StandardForm(batch, problem.mdp.kernel.data[piece.entries], for_estimation=True)
        x, _, solved = engine_solution(form, piece, lanes, objective_of(problem, piece, lanes), batch.shape[1], 1)
        if solved[0]:
            return x[0]
    solve_together([unit := UnitProblem(problem, piece)], None)
    return unit.x * unit.scales
