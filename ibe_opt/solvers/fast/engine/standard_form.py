"""A batch as the engine takes it: equations with slacks, made sparse, and ordered for elimination."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ibe_opt import entries
from ibe_opt.arrays import Bools, Floats, Ints
from ibe_opt.solvers.compiler.atoms import Expanded, convex_parts
from ibe_opt.solvers.compiler.batch import CONSTRAINT, PENALTY, Batch, Numbers
from ibe_opt.solvers.fast.engine.cholesky import elimination_order, left_pattern
from ibe_opt.solvers.fast.engine.structure import Structure

# Entries of the Cholesky factor. Past this a sparse solver with dense blocks does better.
_LARGEST_FACTOR = 4_000_000
# Columns to a row. A dense transport plan takes an interior point hundreds of steps, and the simplex method less time.
_WIDEST, _FEW_COLUMNS = 25, 5000
_SHORTEST_DIFFERENCED = 4


class TooDense(Exception):
    """Another solver does better: the normal equations would not stay sparse, or a linear program is very wide."""


class StandardForm:
    """`numbers` holds each lane's A, b, bounds, center and atoms, as `Work` lists them.

    With `for_estimation` the costs belong to the penalties; otherwise to the probabilities.
    """

    def __init__(self, batch: Batch, center: Floats, *, for_estimation: bool) -> None:
        self.batch, lanes, (n_rows, n_columns) = batch, batch.n_lanes, batch.shape
        if not (for_estimation or batch.terms) and n_columns > max(_WIDEST * n_rows, _FEW_COLUMNS):
            raise TooDense
        # Which rows stay, and which get a slack.
        is_bounded = batch.row_lower.anywhere(np.isfinite) | batch.row_upper.anywhere(np.isfinite)
        used = np.where(batch.roles == CONSTRAINT, is_bounded, for_estimation)
        parts, curvature = convex_parts(batch, used)
        # A row on one variable is only a bound on it. The first stays, so that there is one.
        is_alone = (np.bincount(batch.rows, minlength=n_rows) == 1) & used & ~batch.nonlinear_rows
        is_alone[0] = False
        is_bound = is_alone[batch.rows] & ~batch.coefficients.varies & (batch.coefficients.shared != 0)
        self.bounds = np.flatnonzero(is_bound & (batch.roles[batch.rows] == CONSTRAINT))
        used[batch.rows[self.bounds]] = False
        is_equation = used & _everywhere_equal(batch.row_lower, batch.row_upper)
        self.slack_rows = np.flatnonzero(used & ~is_equation)
        slacks = n_columns + np.arange(len(self.slack_rows))

        # A and b: the stated entries, the slacks', and the linear part of each term.
        stated = np.flatnonzero(used[batch.rows])
        sloped = [part for part in parts if part.slope.any()]
        rows = np.concatenate([batch.rows[stated], self.slack_rows, *(part.rows for part in sloped)])
        columns = np.concatenate([batch.columns[stated], slacks, *(part.columns for part in sloped)])
        values = Numbers.joined(
            [
                batch.coefficients.take(stated),
                Numbers.same(-np.ones(len(slacks)), lanes),
                *(Numbers.of(part.slope) for part in sloped),
            ]
        )
        kept = np.flatnonzero(used)
        renumbered = np.cumsum(used) - 1
        rows, curvature, slack_rows = renumbered[rows], curvature[kept], renumbered[self.slack_rows]
        rhs = np.where(is_equation[kept], batch.row_lower.take(kept).at(), 0.0)
        for part in parts:
            np.subtract.at(rhs.T, renumbered[part.rows], part.constant.T)

        limit_columns, floors, caps = self._limits(parts, slacks)
        self.n_columns = n_columns = n_columns + len(slacks)
        has_floor, has_cap = np.zeros((2, n_columns), dtype=bool)
        # A probability's 0 is a side of its own.
        is_floor = np.where(limit_columns < batch.size, floors.anywhere(lambda v: v > 0), floors.anywhere(np.isfinite))
        has_floor[limit_columns[is_floor]] = has_cap[limit_columns[caps.anywhere(np.isfinite)]] = True
        # A variable that may be negative is seldom at a bound, so it behaves like a free one.
        is_free = np.append(~batch.lower.anywhere(lambda bound: bound >= 0), np.zeros(len(slacks), dtype=bool))
        for part in parts:
            is_free[part.columns] = False
        is_plain = ~batch.nonlinear_rows[kept] & (batch.roles[kept] == CONSTRAINT)
        rows, columns, values, rhs = _simplified(rows, columns, values, rhs, is_plain, is_free)

        # Each atom gets an entry of A. Rows go in the order of elimination, and entries by column.
        atoms = [(part, *atom) for part in parts for atom in part.atoms]
        n_stated = len(rows)
        rows = np.concatenate([rows, *(renumbered[part.rows] for part, *_ in atoms)])
        columns = np.concatenate([columns, *(part.columns for part, *_ in atoms)])
        values = Numbers.joined([values, Numbers.same(np.zeros(len(rows) - n_stated), lanes)])
        place, factor = _factor_pattern(rows, columns, (len(kept), n_columns))
        order = np.lexsort((place[rows], columns))
        rows, columns, by_place = place[rows][order], columns[order], np.argsort(place)
        by_row = np.argsort(rows, kind="stable")
        sides = np.concatenate([np.arange(batch.size), np.flatnonzero(has_floor), np.flatnonzero(has_cap)])
        indices: dict[str, Any] = {
            "column_starts": np.searchsorted(columns, np.arange(n_columns + 1)),
            "entry_rows": rows,
            "row_starts": np.searchsorted(rows[by_row], np.arange(len(kept) + 1)),
            "row_entries": by_row,
            "entry_columns": columns,
            "slack_rows": place[slack_rows],
            "limit_columns": limit_columns,
            "side_columns": sides,
            "cost_columns": slacks[batch.roles[self.slack_rows] == PENALTY] if for_estimation else range(batch.size),
            "atom_entries": np.argsort(order)[n_stated:],
            "atom_kinds": _by_atom(atoms, 1),
            **dict(zip(Structure._fields[-5:], factor, strict=True)),
        }
        self.structure = Structure(
            size=batch.size,
            first_slack=batch.shape[1],
            curvature=curvature[by_place],
            side_signs=np.where(np.arange(len(sides)) < len(sides) - has_cap.sum(), 1.0, -1.0),
            atom_exponents=_by_atom(atoms, 2).astype(np.float64),
            **dict(zip(indices, _indices(*indices.values()), strict=True)),
        )
        by_atom = [[atom[3] for atom in atoms], [atom[0].alpha for atom in atoms], [atom[0].beta for atom in atoms]]
        dense = [center, *(part for parts in by_atom for part in parts)]
        self.numbers = Numbers.joined(
            [values.take(order), Numbers.of(rhs[:, by_place]), floors, caps, *map(Numbers.of, dense)]
        )

    def activities(self, x: Floats) -> Floats:
        """(lanes, rows): the value of each inequality at the solutions `x`; NaN for the other rows."""
        batch, values = self.batch, np.full((len(x), self.batch.shape[0]), np.nan)
        values[:, self.slack_rows] = x[:, batch.shape[1] :]
        values[:, batch.rows[self.bounds]] = x[:, batch.columns[self.bounds]] * batch.coefficients.shared[self.bounds]
        return values

    def _limits(self, parts: Sequence[Expanded], slacks: Ints) -> tuple[Ints, Numbers, Numbers]:
        """The columns, floors and caps: of variables, of slacks, of rows on one variable, and of functions' domains."""
        batch = self.batch
        rows, coefficients = batch.rows[self.bounds], batch.coefficients.shared[self.bounds]
        ends = Numbers.joined([batch.row_lower, batch.row_upper])
        floors, caps = (
            [own, of_rows.take(self.slack_rows), ends.take(rows + batch.shape[0] * is_upper).times(1 / coefficients)]
            for own, of_rows, is_upper in (
                (batch.lower, batch.row_lower, coefficients < 0),
                (batch.upper, batch.row_upper, coefficients > 0),
            )
        )
        columns = [np.arange(batch.shape[1]), slacks, batch.columns[self.bounds]]
        for part in parts:
            if part.is_restricted:
                columns.append(part.columns)
                floors.append(Numbers.of(np.where(part.alpha > 0, -part.beta / part.alpha, -np.inf)))
                caps.append(Numbers.of(np.where(part.alpha < 0, -part.beta / part.alpha, np.inf)))
        return np.concatenate(columns), Numbers.joined(floors), Numbers.joined(caps)


def _everywhere_equal(first: Numbers, second: Numbers) -> Bools:
    equal, varying = first.shared == second.shared, np.flatnonzero(first.varies | second.varies)
    equal[varying] = (first.take(varying).at() == second.take(varying).at()).all(axis=0)
    return equal


def _by_atom(atoms: Sequence[Any], field: int) -> Any:
    return np.repeat([atom[field] for atom in atoms], [len(atom[0].rows) for atom in atoms]) if atoms else np.empty(0)


def _indices(*arrays: Any) -> list[Any]:
    return [np.ascontiguousarray(array, dtype=np.int32) for array in arrays]


def _simplified(
    rows: Ints, columns: Ints, values: Numbers, rhs: Floats, is_plain: Bools, is_free: Bools
) -> tuple[Ints, Ints, Numbers, Floats]:
    """The same equations, after subtracting multiples of linear rows whose coefficients every lane shares.

    Running sums become differences, which keeps the normal equations sparse. A free variable is left in one row,
    since in several it would make them nearly dependent.
    """
    is_shared = ~values.varies
    is_clean = is_plain & (np.bincount(rows[~is_shared], minlength=len(is_plain)) == 0)
    is_long = is_clean & (np.bincount(rows, minlength=len(is_plain)) > _SHORTEST_DIFFERENCED)
    is_free[columns[~is_shared]] = False
    if np.count_nonzero(is_long[1:] & is_long[:-1]) < _SHORTEST_DIFFERENCED and not is_free.any():
        return rows, columns, values, rhs
    shape = (len(is_plain), len(is_free))
    matrix = csr_array((values.shared[is_shared], (rows[is_shared], columns[is_shared])), shape)
    for find, *marks in ((_differences, is_long), (_substitutions, is_clean, is_free)):
        if (multiples := find(matrix, *marks)).nnz:
            matrix, rhs = matrix - multiples @ matrix, rhs - rhs @ multiples.T
            matrix.eliminate_zeros()
    values = Numbers.joined([Numbers.same(matrix.data, len(rhs)), values.take(values.varying)])
    varying = ~is_shared
    return (
        np.append(entries.entry_rows(matrix), rows[varying]),
        np.append(matrix.indices, columns[varying]),
        values,
        rhs,
    )


def _differences(matrix: csr_array, is_long: Bools) -> csr_array:
    """Each row less the one before, where that is shorter."""
    later = 1 + np.flatnonzero(is_long[1:] & is_long[:-1])
    later = later[np.diff((matrix[later] - matrix[later - 1]).indptr) < np.diff(matrix.indptr)[later]]
    return csr_array((np.ones(len(later)), (later, later - 1)), (len(is_long),) * 2)


def _substitutions(matrix: csr_array, is_clean: Bools, is_free: Bools) -> csr_array:
    """For each free column, the multiples of its shortest row that clear it from the others."""
    found = matrix[:, is_free].tocoo()
    row, column, value = found.row, found.col, found.data
    candidates = np.flatnonzero(is_clean[row] & (np.bincount(row, minlength=len(is_clean)) == 1)[row])
    candidates = candidates[np.argsort(-np.diff(matrix.indptr)[row[candidates]], kind="stable")]
    pivot = np.full(found.shape[1], -1)
    pivot[column[candidates]] = candidates
    others = np.flatnonzero((pivot[column] >= 0) & (pivot[column] != np.arange(len(row))))
    own = pivot[column[others]]
    return csr_array((value[others] / value[own], (row[others], row[own])), (len(is_clean),) * 2)


def _factor_pattern(rows: Ints, columns: Ints, shape: tuple[int, int]) -> tuple[Ints, list[Ints]]:
    """Where each row comes in the elimination, and the last five arrays of a `Structure`."""
    if np.bincount(columns).max() ** 2 > 2 * _LARGEST_FACTOR:
        raise TooDense
    pattern = csr_array((np.ones(len(rows), dtype=np.float32), (rows, columns)), shape)
    normal = pattern @ pattern.T
    place, size = elimination_order(normal), shape[0]
    ordered = normal[np.argsort(place)]
    starts, left = left_pattern(*_indices(ordered.indptr, place[ordered.indices]), min(_LARGEST_FACTOR, size * size))
    if not len(starts):
        raise TooDense
    factor_rows = np.append(np.arange(size), np.repeat(np.arange(size), np.diff(starts)))
    factor_columns = np.append(np.arange(size), left)
    order = np.argsort(factor_columns, kind="stable")
    factor_starts = np.searchsorted(factor_columns[order], np.arange(size + 1))
    return place, _indices(factor_starts, factor_rows[order], starts, np.argsort(order)[size:], left)
