"""Shadow prices of an estimate: the duals of its problem, made linear at the answer, whichever solver found that."""

from dataclasses import replace

import numpy as np

from ibe_opt.arrays import Floats
from ibe_opt.errors import SolverError
from ibe_opt.solvers import presolve
from ibe_opt.solvers.compiler.batch import CONSTRAINT, PENALTY
from ibe_opt.solvers.compiler.pairs import Compiler, Piece
from ibe_opt.solvers.highs import LinearProgram
from ibe_opt.solvers.likelihood import Likelihood
from ibe_opt.solvers.likelihood_general import units
from ibe_opt.solvers.likelihood_nlp import UnitProblem, objective_of, solve_together, with_objective_rows

# The linear program stays this near the answer, where the tangents hold.
_REACH = 1e-3


def shadow_prices(problem: Likelihood, rows: Floats, pair: int) -> dict[str, float]:
    """What the objective gains for each unit by which each of the pair's constraints is loosened."""
    compiler = Compiler(problem.mdp, problem.blocks)
    _, linked = units(compiler, np.flatnonzero(problem.mdp.active))
    unit = next((unit for unit in linked if pair in unit), np.array([pair]))
    piece, listing = compiler.together(unit)
    batch, size = piece.batch, piece.batch.size
    (data,), (ties,), (weight,) = objective_of(problem, piece, np.zeros(1, int))
    program = with_objective_rows(batch, batch.program(0).started(), data, ties, weight)
    curved = np.unique(np.concatenate([np.arange(size), *(terms.columns.ravel() for terms in program.terms)]))
    x = program.start if len(curved) == size else _solution(problem, piece)
    x[:size] = rows[piece.entries[0]]
    tangent = program.tangent(x)
    tangent.cost[:size] -= data / np.where(x[:size] > 0, x[:size], np.inf)
    lower, upper = tangent.lower.copy(), tangent.upper.copy()
    lower[curved], upper[curved] = np.maximum(lower, x - _REACH)[curved], np.minimum(upper, x + _REACH)[curved]
    scaled, _, row_scales = presolve.scaled(replace(tangent, lower=lower, upper=upper), size)
    linear = LinearProgram(scaled, {"primal_feasibility_tolerance": 1e-8})
    if linear.minimise(scaled.cost) is None:
        raise SolverError(f"{problem.mdp.describe(pair)}: the estimate is too inexact to be priced.")
    duals = linear.multipliers() / row_scales
    # An equation has no looser side, so its price is for raising its right-hand side.
    prices = np.where(program.row_lower == program.row_upper, -duals, np.abs(duals)) + 0.0
    stated = np.flatnonzero(batch.roles == CONSTRAINT)
    own = np.broadcast_to(piece.row_pairs, len(batch.roles))[stated] == unit.tolist().index(pair)
    prefix = "" if len(unit) == 1 else "pair[{},{}].".format(*divmod(pair, problem.mdp.n_actions))
    # A constraint's own row comes after those of the sums inside it.
    return {
        listing.components[row].name.removeprefix(prefix): float(price)
        for row, price in zip(stated[own], prices[own], strict=True)
        if listing.components[row].ctype.__name__ == "Constraint"
    }


def _solution(problem: Likelihood, piece: Piece) -> Floats:
    """All the variables at the optimum."""
    from ibe_opt.solvers.fast import engine

    batch, lanes = piece.batch, np.zeros(1, int)
    data, ties, weight = objective_of(problem, piece, lanes)
    try:
        form = engine.StandardForm(batch, problem.mdp.kernel.data[piece.entries], for_estimation=True)
        costs = np.full((1, np.count_nonzero(batch.roles == PENALTY)), weight[0])
        x, gaps = engine.minimise(form, lanes, costs, (data, ties), tolerance=1e-11, width=batch.shape[1], jobs=1)
        if gaps[0] <= 1e-8:
            return x[0]
    except (engine.NotShownConvex, engine.TooDense):
        pass
    solve_together([unit := UnitProblem(problem, piece)], None)
    return unit.x * unit.scales
