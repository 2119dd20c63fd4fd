"""One optimisation problem as arrays."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse
from scipy.sparse import csr_array

from ibe_opt.arrays import Bools, Floats, Ints

if TYPE_CHECKING:
    from ibe_opt.solvers.nonlinear import Terms

OBJECTIVE = -1


@dataclass(frozen=True, eq=False)
class Program:
    """Minimise cost·x + h₋₁(x) subject to row_lower ≤ matrix·x + h(x) ≤ row_upper and lower ≤ x ≤ upper.

    h is the sum of `terms`, each of which names its row, or `OBJECTIVE`. A linear program has none.
    """

    cost: Floats
    matrix: csr_array
    row_lower: Floats
    row_upper: Floats
    lower: Floats
    upper: Floats
    start: Floats
    terms: tuple[Terms, ...] = ()

    @property
    def nonlinear_rows(self) -> Bools:
        marked = np.zeros(len(self.row_lower) + 1, dtype=bool)
        for terms in self.terms:
            marked[terms.rows] = True
        return marked[:-1]

    def activity(self, x: Floats) -> Floats:
        """The value of each row at `x`, and last the objective's."""
        totals = np.append(self.matrix @ x, self.cost @ x)
        for terms in self.terms:
            np.add.at(totals, terms.rows, terms.values(x))
        return totals

    def violation(self, x: Floats) -> float:
        """How far `x` is from feasible; NaN if a row cannot be evaluated."""
        rows = self.activity(x)[:-1]
        gaps = (self.row_lower - rows, rows - self.row_upper, self.lower - x, x - self.upper)
        return float(np.concatenate(gaps).max(initial=0.0))

    def with_rows(self, kept: Bools) -> Program:
        """This program without the rows that `kept` leaves out."""
        renumbered = np.append(np.cumsum(kept) - 1, OBJECTIVE)
        remaining = (terms.subset(np.append(kept, True)[terms.rows]) for terms in self.terms)
        return replace(
            self,
            matrix=self.matrix[kept],
            row_lower=self.row_lower[kept],
            row_upper=self.row_upper[kept],
            terms=tuple(replace(terms, rows=renumbered[terms.rows]) for terms in remaining if len(terms.rows)),
        )

    def with_objective(self, rows: Bools, weights: Any) -> Program:
        """This program with the marked rows moved to its objective, each times its weight."""
        if not rows.any():
            return self
        factors = np.zeros(len(rows))
        factors[rows] = weights
        terms = tuple(
            replace(
                terms,
                rows=np.where(rows[terms.rows], OBJECTIVE, terms.rows),
                factors=terms.factors * np.where(rows[terms.rows], factors[terms.rows], 1.0),
            )
            for terms in self.terms
        )
        return replace(self, cost=factors @ self.matrix, terms=terms).with_rows(~rows)

    def tangent(self, x: Floats) -> Program:
        """The linear program that agrees with this one to first order at `x`."""
        size = len(self.row_lower)
        slopes = csr_array((size + 1, len(x)))
        for terms in self.terms:
            places = np.tile(terms.rows % (size + 1), terms.columns.shape[1]), terms.columns.T.ravel()
            slopes += csr_array((terms.gradients(x).ravel(), places), slopes.shape)
        matrix = csr_array(self.matrix + slopes[:size])
        offset = matrix @ x - self.activity(x)[:-1]
        bounds: dict[str, Any] = {"row_lower": self.row_lower + offset, "row_upper": self.row_upper + offset}
        return replace(self, cost=self.cost + slopes[[size]].toarray()[0], matrix=matrix, terms=(), **bounds)

    def started(self) -> Program:
        """With a start inside the bounds. A column that starts at infinity stands for a sum, and gets its value."""
        sums = np.isinf(self.start)
        start = np.clip(np.where(sums, 0.0, self.start), self.lower, self.upper)
        if sums.any():
            defining = self.matrix[:, sums].tocsc()
            rows = defining.indices[defining.indptr[:-1]]
            values = self.activity(start)[rows] - self.row_lower[rows]
            start[sums] += np.where(np.isfinite(values), values, 0.0)
        return replace(self, start=start)

    def with_fixed(self, columns: Ints, values: Any) -> Program:
        """This program with some variables fixed; a value outside its bounds makes it infeasible."""
        lower, upper = self.lower.copy(), self.upper.copy()
        lower[columns], upper[columns] = np.maximum(lower[columns], values), np.minimum(upper[columns], values)
        return replace(self, lower=lower, upper=upper)


def stack(programs: Sequence[Program]) -> Program:
    """Independent programs side by side, as one."""
    if len(programs) == 1:
        return programs[0]
    from ibe_opt.solvers.nonlinear import merged

    corners = np.cumsum([(0, 0), *(program.matrix.shape for program in programs)], axis=0)
    vectors = ("cost", "row_lower", "row_upper", "lower", "upper", "start")
    return Program(
        matrix=csr_array(sparse.block_diag([program.matrix for program in programs], format="csr")),
        terms=merged(
            replace(terms, rows=np.where(terms.rows < 0, OBJECTIVE, terms.rows + row), columns=terms.columns + column)
            for program, (row, column) in zip(programs, corners, strict=False)
            for terms in program.terms
        ),
        **{name: np.concatenate([getattr(program, name) for program in programs]) for name in vectors},
    )
