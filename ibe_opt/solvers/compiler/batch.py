"""Programs that share one structure, and differ only in their numbers. Each program is a *lane* of its batch."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ibe_opt import entries
from ibe_opt.arrays import Bools, Floats, Ints
from ibe_opt.solvers.program import Program

if TYPE_CHECKING:
    from ibe_opt.solvers.nonlinear import Shape

# The owner of the rows that the assembly adds.
SIMPLEX = -1
# What a row is for, unless it is the number of the `q` column whose logarithm it states.
CONSTRAINT, PENALTY = -1, -2
VECTORS = ("coefficients", "row_lower", "row_upper", "lower", "upper", "start")


@dataclass(frozen=True, eq=False)
class Numbers:
    """A vector for each lane. Most entries are the same in all lanes; `table` (lanes, varying) holds the others."""

    shared: Floats
    varying: Ints
    table: Floats

    @classmethod
    def of(cls, dense: Floats) -> Numbers:
        """From an array (lanes, entries)."""
        varying = np.flatnonzero((dense != dense[0]).any(axis=0))
        return cls(dense[0].copy(), varying, dense[:, varying])

    @classmethod
    def same(cls, vector: Any, lanes: int) -> Numbers:
        return cls(np.asarray(vector, dtype=np.float64), np.empty(0, dtype=np.intp), np.empty((lanes, 0)))

    @classmethod
    def joined(cls, parts: Sequence[Numbers]) -> Numbers:
        starts = np.cumsum([0, *(len(part.shared) for part in parts)])
        return cls(
            np.concatenate([part.shared for part in parts]),
            np.concatenate([part.varying + start for part, start in zip(parts, starts, strict=False)]),
            np.ascontiguousarray(np.hstack([part.table for part in parts])),
        )

    @cached_property
    def varies(self) -> Bools:
        marked = np.zeros(len(self.shared), dtype=bool)
        marked[self.varying] = True
        return marked

    def at(self, lanes: Any = slice(None)) -> Floats:
        """(lanes, entries), or one lane's vector."""
        own = self.table[lanes]
        dense = np.empty((*own.shape[:-1], len(self.shared)))
        dense[:] = self.shared
        dense[..., self.varying] = own
        return dense

    def in_lanes(self, lanes: Any) -> Numbers:
        return replace(self, table=self.table[lanes])

    def take(self, indices: Ints) -> Numbers:
        column = np.full(len(self.shared), -1)
        column[self.varying] = np.arange(len(self.varying))
        varying = np.flatnonzero(column[indices] >= 0)
        return Numbers(self.shared[indices], varying, self.table[:, column[indices][varying]])

    def times(self, factors: Floats) -> Numbers:
        return Numbers(self.shared * factors, self.varying, self.table * factors[self.varying])

    def anywhere(self, test: Any) -> Bools:
        """The entries that pass `test` in some lane."""
        passed = test(self.shared)
        passed[self.varying] = test(self.table).any(axis=0)
        return passed


@dataclass(frozen=True, eq=False)
class TermBatch:
    """`Terms` for each lane. `constants` runs over the terms, and within each over its constants."""

    shape: Shape
    rows: Ints
    columns: Ints
    factors: Numbers
    constants: Numbers

    def take(self, kept: Ints) -> TermBatch:
        constants = np.arange(len(self.constants.shared)).reshape(len(self.rows), -1)[kept].ravel()
        parts = self.rows[kept], self.columns[kept], self.factors.take(kept), self.constants.take(constants)
        return TermBatch(self.shape, *parts)


@dataclass(frozen=True, eq=False)
class Batch:
    """The sets of a `Program` for each lane. The first `size` columns are probabilities.

    Attributes
    ----------
    rows, columns
        The place of each of `coefficients`, sorted by row. A coefficient may be 0.
    owners
        By row: the number of the block that states it, or `SIMPLEX`.
    roles
        By row: `CONSTRAINT`, `PENALTY` or a column. The last two mark free rows that enter an estimate's objective.
    """

    size: int
    rows: Ints
    columns: Ints
    coefficients: Numbers
    row_lower: Numbers
    row_upper: Numbers
    lower: Numbers
    upper: Numbers
    start: Numbers
    terms: tuple[TermBatch, ...]
    owners: Ints
    roles: Ints

    @classmethod
    def of(cls, program: Program, size: int, owners: Ints, roles: Ints) -> Batch:
        """One lane."""
        matrix = program.matrix
        vectors = {name: matrix.data if name == "coefficients" else getattr(program, name) for name in VECTORS}
        terms = tuple(
            TermBatch(t.shape, t.rows, t.columns, Numbers.same(t.factors, 1), Numbers.same(t.constants.ravel(), 1))
            for t in program.terms
        )
        numbers = {name: Numbers.same(vector, 1) for name, vector in vectors.items()}
        return cls(size, entries.entry_rows(matrix), matrix.indices, terms=terms, owners=owners, roles=roles, **numbers)

    @classmethod
    def on_probabilities(cls, rows: Ints, lower: Numbers, upper: Numbers, start: Numbers, owner: int) -> Batch:
        """Bounds on sums of probabilities. `rows` says which sum holds each."""
        lanes, size, count = len(start.table), len(rows), len(lower.shared)
        return cls(
            size=size,
            rows=rows,
            columns=np.arange(size),
            coefficients=Numbers.same(np.ones(size), lanes),
            row_lower=lower,
            row_upper=upper,
            lower=Numbers.same(np.zeros(size), lanes),
            upper=Numbers.same(np.full(size, np.inf), lanes),
            start=start,
            terms=(),
            owners=np.full(count, owner),
            roles=np.full(count, CONSTRAINT),
        )

    @property
    def n_lanes(self) -> int:
        return len(self.lower.table)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.roles), len(self.lower.shared)

    @cached_property
    def nonlinear_rows(self) -> Bools:
        marked = np.zeros(len(self.roles), dtype=bool)
        for terms in self.terms:
            marked[terms.rows] = True
        return marked

    def in_lanes(self, lanes: Ints) -> Batch:
        terms = tuple(
            replace(terms, factors=terms.factors.in_lanes(lanes), constants=terms.constants.in_lanes(lanes))
            for terms in self.terms
        )
        return replace(self, terms=terms, **{name: getattr(self, name).in_lanes(lanes) for name in VECTORS})

    def program(self, lanes: Any) -> Program:
        """One lane, or several side by side, without an objective."""
        from ibe_opt.solvers.nonlinear import Terms, merged

        lanes, (n_rows, n_columns) = np.atleast_1d(lanes), self.shape

        def repeated(indices: Ints, stride: int) -> Ints:
            return np.add.outer(stride * np.arange(len(lanes)), indices).reshape(-1, *indices.shape[1:])

        coefficients = self.coefficients.at(lanes)[:, self._by_column].ravel()
        kept, shape = coefficients != 0, (len(lanes) * n_rows, len(lanes) * n_columns)
        indptr = np.searchsorted(repeated(self.rows, n_rows)[kept], np.arange(shape[0] + 1))
        matrix = entries.from_parts(
            coefficients[kept], repeated(self.columns[self._by_column], n_columns)[kept], indptr, shape
        )
        terms = merged(
            Terms(
                terms.shape,
                repeated(terms.rows, n_rows),
                terms.factors.at(lanes).ravel(),
                repeated(terms.columns, n_columns),
                terms.constants.at(lanes).reshape(len(lanes) * len(terms.rows), -1),
            )
            for terms in self.terms
        )
        vectors = {name: getattr(self, name).at(lanes).ravel() for name in VECTORS[1:]}
        return Program(np.zeros(shape[1]), matrix, terms=terms, **vectors)

    @cached_property
    def _by_column(self) -> Ints:
        return np.lexsort((self.columns, self.rows))


def padded(batches: Sequence[Batch]) -> Batch | None:
    """The lanes of linear batches with equally many columns, as one: zeros and free rows fill what a lane lacks.

    None if that would add too much.
    """
    n_rows, n_columns = max(batch.shape[0] for batch in batches), batches[0].shape[1]
    places = [batch.rows * n_columns + batch.columns for batch in batches]
    union = np.unique(np.concatenate(places))
    if len(union) > 3 * max(map(len, places)) + n_columns:
        return None
    ends = np.cumsum([0, *(batch.n_lanes for batch in batches)])
    coefficients = np.zeros((ends[-1], len(union)))
    row_lower, row_upper = (np.full((ends[-1], n_rows), bound) for bound in (-np.inf, np.inf))
    for batch, place, start, stop in zip(batches, places, ends, ends[1:], strict=False):
        coefficients[start:stop, np.searchsorted(union, place)] = batch.coefficients.at()
        row_lower[start:stop, : batch.shape[0]] = batch.row_lower.at()
        row_upper[start:stop, : batch.shape[0]] = batch.row_upper.at()
    by_column = [np.vstack([getattr(batch, name).at() for batch in batches]) for name in VECTORS[3:]]
    numbers: dict[str, Any] = dict(
        zip(VECTORS, map(Numbers.of, [coefficients, row_lower, row_upper, *by_column]), strict=True)
    )
    tallest = next(batch for batch in batches if batch.shape[0] == n_rows)
    return replace(tallest, rows=union // n_columns, columns=union % n_columns, **numbers)


def intersection(batches: Sequence[Batch]) -> Batch:
    """Lane by lane, all the batches' rows. They share their probabilities, whose bounds are the first one's."""
    size = batches[0].size
    rows = np.cumsum([0, *(batch.shape[0] for batch in batches)])
    shifts = np.cumsum([0, *(batch.shape[1] - size for batch in batches)])
    parts = list(zip(batches, rows, shifts, strict=False))

    def shifted(columns: Ints, shift: int) -> Ints:
        return np.where(columns < size, columns, columns + shift)

    def joined(name: str) -> Numbers:
        first, *others = (getattr(batch, name) for batch in batches)
        if name in ("lower", "upper", "start"):
            others = [other.take(np.arange(size, len(other.shared))) for other in others]
        return Numbers.joined([first, *others])

    return Batch(
        size=size,
        rows=np.concatenate([batch.rows + row for batch, row, _ in parts]),
        columns=np.concatenate([shifted(batch.columns, shift) for batch, _, shift in parts]),
        terms=tuple(
            replace(terms, rows=terms.rows + row, columns=shifted(terms.columns, shift))
            for batch, row, shift in parts
            for terms in batch.terms
        ),
        owners=np.concatenate([batch.owners for batch in batches]),
        roles=np.concatenate([batch.roles for batch in batches]),
        **{name: joined(name) for name in VECTORS},
    )
