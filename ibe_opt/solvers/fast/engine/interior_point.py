"""Minimise c·x − Σ w·log q subject to A·x + atoms(x) = b and bounds, by Mehrotra's predictor-corrector method.

The logarithms are complementarity targets: where the barrier asks that q·z = μ, they ask that q·z = w. Convex rows
are replaced by their tangents at each iterate, which relaxes the set. So for any multipliers y of the right sign,
with r = c − Aᵀy, weak duality bounds the distance to the optimum by

    Σ (x − x*)·(r − w/x) + Σ |y·(b − A·x)|,

x* being the point of each column's box that minimises r·x − w·log x. That gap, and not a status, is what is returned.
"""

from typing import Any

import numpy as np

from ibe_opt.arrays import Floats, Ints
from ibe_opt.solvers.compiler.atoms import ENTROPY, EVEN_POWER, LOGARITHM, POWER, SQUARE
from ibe_opt.solvers.fast.compiling import kernels, steps
from ibe_opt.solvers.fast.engine.cholesky import factorise, substitute
from ibe_opt.solvers.fast.engine.starting import (
    find_scales,
    gather_bounds,
    start_columns,
    start_sides,
    start_slacks,
    tighten,
)
from ibe_opt.solvers.fast.engine.structure import Structure, Work
from ibe_opt.solvers.fast.intrinsics import (
    WIDTH,
    exp,
    in_any_lane,
    least,
    log,
    most,
    power,
    read_lane,
    spread,
    vectors,
    where,
    write_lane,
)
from ibe_opt.solvers.likelihood import LEFTOVER

# A large program has a longer path to follow.
_ITERATIONS, _COLUMNS_AN_ITERATION, _MOST_ITERATIONS = 100, 100, 300
# Once a lane is this near, so many steps without progress mean that rounding has the last word.
_NEAR, _PATIENCE = 1e-9, 4
_TIES_SETTLED = 1e-8
_SHORT_STEP = 0.2
# A rare probability, and a change in it that no constraint notices.
_RARE, _UNFELT = 1e-7, 1e-11

step = steps()


def work_size(s: Structure, n_numbers: int) -> int:
    """How many vectors `solve` needs."""
    by_column, by_row = 13 * (len(s.column_starts) - 1), 6 * len(s.curvature)
    return n_numbers + by_column + by_row + 7 * len(s.side_columns) + len(s.factor_rows)


@kernels(allocate=False)
def solve(
    s: Structure,
    numbers: tuple[Floats, Ints, Floats],
    lanes: Ints,
    objective: tuple[Floats, Floats, Floats],
    tolerance: float,
    damping: float,
    scratch: tuple[Floats, Ints],
    out: Floats,
    gaps: Floats,
) -> None:
    """Write the first columns of each of `lanes`' solution to `out`, and its gap to `gaps`.

    `objective` holds, for each of `lanes`, the costs of `cost_columns`, the weights, and the weights that only break
    ties. The last two have no columns if there are no logarithms.
    """
    (shared, varying, table), (costs, weights, ties), (room, slot) = numbers, objective, scratch
    everything = vectors(room)
    w = _carved(s, everything)
    for place in range(len(shared)):
        everything[place] = shared[place]
    for column in range(len(s.column_starts) - 1):
        w.cost[column] = w.weight[min(column, s.size - 1)] = w.is_tie[min(column, s.size - 1)] = 0.0
    for first in range(0, len(lanes), WIDTH):
        for lane in range(WIDTH):
            at = min(first + lane, len(lanes) - 1)
            for place in range(len(varying)):
                write_lane(everything, varying[place], lane, table[lanes[at], place])
            for place in range(costs.shape[1]):
                write_lane(w.cost, s.cost_columns[place], lane, costs[at, place])
            for place in range(weights.shape[1]):
                write_lane(w.weight, place, lane, weights[at, place] + ties[at, place])
                write_lane(w.is_tie, place, lane, ties[at, place])
        w.dy[0] = _minimise(s, w, slot, tolerance, damping, weights.shape[1] > 0)
        for lane in range(min(WIDTH, len(lanes) - first)):
            gaps[first + lane] = read_lane(w.dy, 0, lane)
            for column in range(out.shape[1]):
                out[first + lane, column] = read_lane(w.best, column, lane)


@step
def _carved(s: Structure, matrix: Any) -> Work:
    n, m, sides = len(s.column_starts) - 1, len(s.curvature), len(s.side_columns)
    atoms, limits = len(s.atom_kinds), len(s.limit_columns)
    floors = matrix + (len(s.entry_rows) + m)
    atom = floors + (2 * limits + s.size)
    x = atom + 3 * atoms
    y = x + 13 * n
    t = y + 6 * m
    return Work(
        matrix, matrix + len(s.entry_rows), floors, floors + limits, floors + 2 * limits,
        atom, atom + atoms, atom + 2 * atoms,
        x, x + n, x + 2 * n, x + 3 * n, x + 4 * n, x + 5 * n,
        x + 6 * n, x + 7 * n, x + 8 * n, x + 9 * n, x + 10 * n, x + 11 * n, x + 12 * n,
        y, y + m, y + 2 * m, y + 3 * m, y + 4 * m, y + 5 * m,
        t, t + sides, t + 2 * sides, t + 3 * sides, t + 4 * sides, t + 5 * sides, t + 6 * sides, t + 7 * sides,
    )  # fmt: skip


@step
def _minimise(s: Structure, w: Work, slot: Ints, tolerance: float, damping: float, has_logs: bool) -> Any:
    """Leaves each lane's best iterate in `best`, and returns its gap."""
    for atom in range(len(s.atom_kinds)):
        w.matrix[s.atom_entries[atom]] = 0.0
    gather_bounds(s, w)
    find_scales(s, w)
    tighten(s, w)
    start_columns(s, w)
    best, best_gap, idle, was_short, count = spread(np.inf), spread(np.inf), spread(0.0), spread(0.0), spread(1.0)
    near, settled = max(_NEAR, 100 * tolerance), max(_TIES_SETTLED, 1000 * tolerance)
    for iteration in range(-1, min(_ITERATIONS + len(s.column_starts) // _COLUMNS_AN_ITERATION, _MOST_ITERATIONS)):
        _take_tangents(s, w)
        if iteration < 0:
            start_slacks(s, w)
            count = start_sides(s, w)
            continue
        gap, infeasibility = _measure(s, w)
        off_target, excess = _complementarity(s, w)
        merit = gap + off_target if has_logs else gap
        if has_logs and in_any_lane(merit < settled):
            dropped = _drop_leftovers(s, w, merit < settled)
            merit, best = where(dropped, np.inf, merit), where(dropped, np.inf, best)
        is_open = (best > tolerance) * (idle < _PATIENCE)
        improves = is_open * (merit < best)
        idle = where(merit < 0.5 * best, 0.0, idle + (best < near)) * is_open + _PATIENCE * (1 - is_open)
        best, best_gap = where(improves, merit, best), where(improves, gap, best_gap)
        for column in range(len(s.column_starts) - 1):
            w.best[column] = where(improves, w.x[column], w.best[column])
        if has_logs:
            _sharpen_rare(s, w, improves)
        if not in_any_lane((best > tolerance) * (idle < _PATIENCE) * (gap == gap)):
            break
        was_short = _advance(
            s, w, slot, excess / count, 0.05 * tolerance / count, count, infeasibility, was_short, damping
        )
    return best_gap


@step
def _take_tangents(s: Structure, w: Work) -> None:
    """Write each atom's slope into A, what its tangent adds into b, and its curvature into the Hessian."""
    for row in range(len(s.curvature)):
        w.rhs[row] = w.stated_rhs[row]
    for column in range(len(s.column_starts) - 1):
        w.hessian[column] = 0.0
    for atom in range(len(s.atom_kinds)):
        entry, kind, exponent = s.atom_entries[atom], s.atom_kinds[atom], s.atom_exponents[atom]
        row, column, slope = s.entry_rows[entry], s.entry_columns[entry], w.atom_slopes[atom]
        u = slope * w.x[column] + w.atom_shifts[atom]
        positive = most(u, 1e-100)
        if kind == SQUARE:
            value, first, second = u * u, 2 * u, spread(2.0)
        elif kind in (POWER, EVEN_POWER):
            u = positive if kind == POWER else u
            lowest = power(u, exponent - 2)
            value, first, second = lowest * u * u, exponent * lowest * u, exponent * (exponent - 1) * lowest
        elif kind == LOGARITHM:
            value, first, second = log(positive), 1 / positive, -1 / (positive * positive)
        elif kind == ENTROPY:
            logarithm = log(positive)
            value, first, second = positive * logarithm, logarithm + 1, 1 / positive
        else:
            value = first = second = exp(u)
        weight = w.atom_weights[atom]
        w.matrix[entry] = weight * slope * first
        w.rhs[row] += w.matrix[entry] * w.x[column] - weight * value
        w.hessian[column] += abs(w.y[row] * weight * slope * slope * second)


@step
def _measure(s: Structure, w: Work) -> tuple[Any, Any]:
    """Sets the residuals and the reduced costs. Returns the gap, and the part of it that is infeasibility."""
    gap, infeasibility = spread(0.0), spread(0.0)
    for row in range(len(s.curvature)):
        total = w.rhs[row]
        for entry in s.row_entries[s.row_starts[row] : s.row_starts[row + 1]]:
            total -= w.matrix[entry] * w.x[s.entry_columns[entry]]
        w.residual[row] = total
        infeasibility += abs(total) * most(abs(w.y[row]), 1 / w.row_scale[row])
    for column in range(len(s.column_starts) - 1):
        reduced, x, lower, upper = w.cost[column], w.x[column], w.box_lower[column], w.box_upper[column]
        for entry in range(s.column_starts[column], s.column_starts[column + 1]):
            reduced -= w.matrix[entry] * w.y[s.entry_rows[entry]]
        w.reduced[column] = reduced
        if column < s.size:
            weight = w.weight[column]
            gap += abs((x - _favoured(w, column)) * (reduced - where(weight > 0, weight / x, 0.0)))
        else:
            reach = abs(x - where(reduced > 0, lower, upper))
            # A variable without a bound is taken to stay within its `reach` and its own size of where it is.
            gap += abs(reduced) * where(reach < np.inf, reach, w.reach[column] + abs(x))
        gap += where(w.lower[column] - w.upper[column] > 1e-14 * w.scale[column], np.nan, 0.0)
    return gap + infeasibility, infeasibility


@step
def _favoured(w: Work, column: int) -> Any:
    """The probability in its box that minimises reduced cost·q − weight·log q."""
    free = where(w.reduced[column] > 0, w.weight[column] / w.reduced[column], np.inf)
    return least(most(free, w.box_lower[column]), w.box_upper[column])


@step
def _sharpen_rare(s: Structure, w: Work, lanes: Any) -> None:
    """The barrier outweighs a very rare move and would inflate it, but the multipliers tell its size."""
    for column in range(s.size):
        x, favoured = w.x[column], _favoured(w, column)
        is_rare = lanes * (w.weight[column] > 0) * (x < _RARE) * (abs(x - favoured) < _UNFELT)
        w.best[column] = where(is_rare, favoured, w.best[column])


@step
def _complementarity(s: Structure, w: Work) -> tuple[Any, Any]:
    """How far the sides are from their targets, and how much of that is the barrier's."""
    off_target, excess = spread(0.0), spread(0.0)
    for side in range(len(s.side_columns)):
        over = where(w.distance[side] < np.inf, w.distance[side] * w.z[side], 0.0) - w.weight[side]
        off_target, excess = off_target + abs(over), excess + most(over - w.weight[side], 0.0)
    return off_target, excess


@step
def _drop_leftovers(s: Structure, w: Work, is_settled: Any) -> Any:
    """Without its weight a leftover falls to 0, unless a constraint needs it. Returns the lanes that change."""
    dropped = spread(0.0)
    for column in range(s.size):
        is_left = (
            is_settled * (w.is_tie[column] > 0) * (w.weight[column] > 0) * (w.x[column] < LEFTOVER * w.center[column])
        )
        w.weight[column] = where(is_left, 0.0, w.weight[column])
        dropped += is_left
    return dropped


@step
def _advance(
    s: Structure,
    w: Work,
    slot: Ints,
    barrier: Any,
    floor: Any,
    count: Any,
    infeasibility: Any,
    was_short: Any,
    damping: float,
) -> Any:
    """One step. After a short one it only recentres. Returns the lanes whose step was short."""
    n_columns, n_sides, is_curved = len(s.column_starts) - 1, len(s.side_columns), len(s.atom_kinds) > 0
    for side in range(n_sides):
        w.inverse[side] = 1 / w.distance[side]
        w.hessian[s.side_columns[side]] += w.z[side] * w.inverse[side]
        w.target[side] = w.weight[side] * w.inverse[side]
    for column in range(n_columns):
        # A variable that moves too freely would swamp the other digits of its rows, unless it has only one.
        least_stiffness = 1e-18 if s.column_starts[column + 1] - s.column_starts[column] <= 1 else damping
        stiffness = w.hessian[column] + least_stiffness / (w.scale[column] * w.scale[column])
        w.mobility[column] = where(w.box_lower[column] < w.box_upper[column], 1 / stiffness, 0.0)
    factorise(s, w, slot)
    primal = dual = spread(1.0)
    for is_corrector in range(2):
        primal, dual = _direction(s, w)
        if is_curved:
            primal = dual = least(primal, dual)
        if is_corrector:
            break
        primal, dual, predicted = least(primal, 1.0), least(dual, 1.0), spread(0.0)
        for side in range(n_sides):
            distance = w.distance[side] + primal * s.side_signs[side] * w.dx[s.side_columns[side]]
            product = where(distance < np.inf, distance * (w.z[side] + dual * w.dz[side]), 0.0)
            predicted += most(product - 2 * w.weight[side], 0.0)
        ratio = least(predicted / (count * barrier + 1e-300), 1.0)
        centering = most(most(ratio * ratio * ratio, 0.3 * was_short) * barrier, floor)
        if is_curved:
            # The barrier must not vanish while the tangents still miss the curved rows.
            centering = most(centering, least(barrier, 0.01 * infeasibility / count))
        trust = least(2 * least(primal, dual), 1.0) * (1 - was_short)
        for side in range(n_sides):
            correction = trust * s.side_signs[side] * w.dx[s.side_columns[side]] * w.dz[side]
            w.target[side] = (most(w.weight[side], centering) - correction) * w.inverse[side]
    fraction = 0.9 + (0.09 if is_curved else 0.099) * least(least(primal, dual), 1.0)
    primal, dual = least(fraction * primal, 1.0), least(fraction * dual, 1.0)
    for side in range(n_sides):
        w.distance[side] += primal * s.side_signs[side] * w.dx[s.side_columns[side]]
        w.z[side] += dual * w.dz[side]
    for column in range(n_columns):
        w.x[column] += primal * w.dx[column]
    for row in range(len(s.curvature)):
        y = w.y[row] + dual * w.dy[row]
        w.y[row] = where(s.curvature[row] * y > 0, 0.1 * w.y[row], y)
    return least(primal, dual) < _SHORT_STEP


@step
def _direction(s: Structure, w: Work) -> tuple[Any, Any]:
    """Newton's direction towards `target`, and the primal and the dual step that would reach a side."""
    n_columns = len(s.column_starts) - 1
    for column in range(n_columns):
        w.dx[column] = -w.reduced[column]
    for side in range(len(s.side_columns)):
        w.dx[s.side_columns[side]] += s.side_signs[side] * w.target[side]
    for row in range(len(s.curvature)):
        total = w.residual[row]
        for entry in s.row_entries[s.row_starts[row] : s.row_starts[row + 1]]:
            column = s.entry_columns[entry]
            total -= w.matrix[entry] * (w.mobility[column] * w.dx[column])
        w.dy[row] = total
    substitute(s, w)
    for column in range(n_columns):
        total = w.dx[column]
        for entry in range(s.column_starts[column], s.column_starts[column + 1]):
            total += w.matrix[entry] * w.dy[s.entry_rows[entry]]
        w.dx[column] = total * w.mobility[column]
    primal = dual = spread(1e-9)
    for side in range(len(s.side_columns)):
        growth = s.side_signs[side] * w.dx[s.side_columns[side]] * w.inverse[side]
        w.dz[side] = w.target[side] - w.z[side] * (1 + growth)
        primal, dual = most(-growth, primal), most(-w.dz[side] / (w.z[side] + 1e-300), dual)
    return 1 / primal, 1 / dual
