"""Removes what leaves an interior-point method no interior.

A radius of 0, or caps that total 1, pin variables without saying so. Presolve turns such rows into bounds.
"""

from dataclasses import replace

import numpy as np
from scipy import linalg

from ibe_opt import entries
from ibe_opt.arrays import Bools, Floats, Ints
from ibe_opt.errors import InputError
from ibe_opt.solvers.highs import LinearProgram
from ibe_opt.solvers.program import Program

# A row this near its bound is tight, and one this far past it is infeasible.
_TIGHT, _INFEASIBLE = 1e-13, 1e-9
# A coefficient that the solvers take for 0, and a bound within which its variable cannot make it matter.
_OVERLOOKED, _VAST = 1e-10, 1e3


def scaled(program: Program, anchored: int | Bools) -> tuple[Program, Floats, Floats]:
    """The program in units that do not depend on the user's, the unit of each column, and that of each row.

    The `anchored` columns, a mask or the first few, are probabilities. They and the columns in nonlinear terms keep
    their units. Each other column gets the unit that moves one of its rows as much as those can.
    """
    matrix, rows = program.matrix, entries.entry_rows(program.matrix)
    is_probability = np.arange(matrix.shape[1]) < anchored if isinstance(anchored, int) else anchored
    known, sizes, units = is_probability.copy(), np.abs(matrix.data), np.ones(matrix.shape[1])
    for terms in program.terms:
        known[terms.columns] = True
    extent = np.maximum(np.abs(program.lower), np.abs(program.upper))
    while not known.all():
        reach = entries.reduce_rows(matrix, sizes * (units * known)[matrix.indices], np.maximum)[rows]
        pull = np.zeros(len(units))
        np.maximum.at(pull, matrix.indices, sizes / np.where(reach > 0, reach, np.inf))
        if not (found := ~known & (pull > 0)).any():
            break
        # A power of two changes no digit.
        wanted = np.minimum(1 / pull[found], np.where(extent > 0, extent, 1.0)[found])
        units[found], known[found] = np.exp2(np.round(np.log2(wanted))), True
    row_units = entries.reduce_rows(matrix, sizes * units[matrix.indices], np.maximum)
    row_units = np.where((row_units == 0) | program.nonlinear_rows, curved_units(program), row_units)
    divisors = np.append(row_units, 1.0)
    result = Program(
        cost=program.cost * units,
        matrix=entries.with_data(matrix, matrix.data * units[matrix.indices] / row_units[rows]),
        row_lower=program.row_lower / row_units,
        row_upper=program.row_upper / row_units,
        lower=program.lower / units,
        upper=program.upper / units,
        start=program.start / units,
        terms=tuple(replace(terms, factors=terms.factors / divisors[terms.rows]) for terms in program.terms),
    )
    if is_probability.any():
        _check_resolved(
            result, is_probability, sizes / entries.reduce_rows(matrix, sizes, np.maximum)[rows].clip(1e-300)
        )
    return result, units, row_units


def curved_units(program: Program) -> Floats:
    """By row: of its nonlinear terms' factors, the size nearest to 1, as a power of 256; 1 if it has none."""
    least, most = np.full(len(program.row_lower) + 1, np.inf), np.zeros(len(program.row_lower) + 1)
    for terms in program.terms:
        np.minimum.at(least, terms.rows, np.abs(terms.factors))
        np.maximum.at(most, terms.rows, np.abs(terms.factors))
    nearest = np.where(most > 0, np.minimum(np.maximum(least, 1.0), most), 1.0)[:-1]
    return np.exp2(8 * np.trunc(np.log2(nearest) / 8))


def _check_resolved(program: Program, is_probability: Bools, stated: Floats) -> None:
    """The solvers overlook a tiny coefficient, which is harmless unless its variable can make up for it."""
    matrix, rows = program.matrix, entries.entry_rows(program.matrix)
    if not (tiny := (np.abs(matrix.data) < _OVERLOOKED) & (matrix.data != 0) & ~program.nonlinear_rows[rows]).any():
        return
    rows, columns, rising = rows[tiny], matrix.indices[tiny], matrix.data[tiny] > 0
    can_grow, can_shrink = program.upper[columns] > _VAST, program.lower[columns] < -_VAST
    loosens_cap = np.isfinite(program.row_upper[rows]) & np.where(rising, can_shrink, can_grow)
    loosens_floor = np.isfinite(program.row_lower[rows]) & np.where(rising, can_grow, can_shrink)
    if (((loosens_cap | loosens_floor) & ~is_probability[columns]) | (stated[tiny] > 1e-4)).any():
        raise InputError(
            "The coefficients of one of a block's variables differ by more than ten orders of magnitude, which the "
            "solver cannot resolve. Give the variable bounds, or rescale it."
        )


def presolved(program: Program) -> Program | None:
    """The same set and columns with fewer rows and tighter bounds; None if the set is found to be empty."""
    matrix, size = program.matrix, len(program.row_lower)
    rows, columns, coefficients = entries.entry_rows(matrix), matrix.indices, matrix.data
    lower, upper = program.lower.copy(), program.upper.copy()
    nonlinear = program.nonlinear_rows
    pending = ~nonlinear
    while True:
        if (lower > upper + _INFEASIBLE).any():
            return None
        lower = np.where(lower > upper, upper, lower)
        free = (lower < upper)[columns] & (coefficients != 0)
        rising = coefficients > 0
        at_least, at_most = (
            np.where(rising, *ends) for ends in ((lower[columns], upper[columns]), (upper[columns], lower[columns]))
        )
        with np.errstate(invalid="ignore"):
            least, most = (
                np.bincount(rows, np.where(coefficients != 0, coefficients * end, 0), size)
                for end in (at_least, at_most)
            )
        if (pending & ((least > program.row_upper + _INFEASIBLE) | (most < program.row_lower - _INFEASIBLE))).any():
            return None
        free_count = np.bincount(rows, free, size)
        pending &= free_count > 0
        single = pending & (free_count == 1)
        if single.any():
            fixed_part = np.bincount(rows, coefficients * np.where(free | (coefficients == 0), 0.0, at_least), size)
            chosen = single[rows] & free
            row = rows[chosen]
            ends = (np.array([program.row_lower[row], program.row_upper[row]]) - fixed_part[row]) / coefficients[chosen]
            np.maximum.at(lower, columns[chosen], ends.min(axis=0))
            np.minimum.at(upper, columns[chosen], ends.max(axis=0))
            pending &= ~single
            continue
        held_down = pending & (least >= program.row_upper - _TIGHT)
        held_up = pending & (most <= program.row_lower + _TIGHT)
        if not (held_down | held_up).any():
            reduced = replace(program, lower=lower, upper=upper, start=np.clip(program.start, lower, upper))
            return reduced.with_rows(pending | nonlinear)
        for held, end in ((held_down, at_least), (held_up, at_most)):
            chosen = held[rows] & free
            lower[columns[chosen]] = upper[columns[chosen]] = end[chosen]


def with_independent_equations(program: Program) -> Program:
    """Drop linear equations that the others imply, given that the set is not empty."""
    equations = np.flatnonzero((program.row_lower == program.row_upper) & ~program.nonlinear_rows)
    part = program.matrix[equations][:, program.lower < program.upper]
    _, triangle, order = linalg.qr((part @ part.T).toarray(), pivoting=True)
    kept = np.ones(len(program.row_lower), dtype=bool)
    sizes = np.abs(np.diag(triangle))
    kept[equations[order[sizes < 1e-13 * sizes.max(initial=0.0)]]] = False
    return program.with_rows(kept)


def relaxation(program: Program) -> LinearProgram:
    """The linear rows alone."""
    return LinearProgram(program.with_rows(~program.nonlinear_rows) if program.terms else program)


def always_zero(program: Program, candidates: Ints) -> Ints | None:
    """Those of some bounded, non-negative columns that the linear rows hold at 0; None if the set is empty."""
    linear = relaxation(program)
    left: Bools = np.zeros(len(program.lower), dtype=bool)
    left[candidates] = True
    while True:
        x: Floats | None = linear.minimise(-left.astype(np.float64))
        if x is None:
            return None
        freed = left & (x > _TIGHT)
        left &= ~freed
        if not (freed.any() and left.any()):
            return np.flatnonzero(left)
