"""Solves one `Likelihood` under general blocks again and again, with other weights each time, and compiles it once."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ibe_opt.arrays import Ints
from ibe_opt.solvers.compiler.batch import CONSTRAINT
from ibe_opt.solvers.compiler.pairs import Piece
from ibe_opt.solvers.mle.general import GeneralSolver

_ROUNDING = 1e-12


class RepeatedSolver(GeneralSolver):
    """Between calls, set `out`, and a `problem` whose weights have the same zeros."""

    def compiled(self) -> list[Piece]:
        return self._pieces

    def form_of(self, piece: Piece) -> Any:
        if id(piece) not in self._forms:
            self._forms[id(piece)] = super().form_of(piece)
        return self._forms[id(piece)]

    def by_ipopt(self, todo: list[Piece] | None = None) -> None:
        if todo is None:
            todo = [piece.in_lanes(lanes) for piece in self._pieces if len(lanes := self.open_lanes(piece))]
        super().by_ipopt(todo)

    def open_lanes(self, piece: Piece) -> Ints:
        """Weights that satisfy linear constraints on the probabilities alone are their own answer."""
        batch = piece.batch
        if batch.terms or batch.shape[1] > batch.size or (batch.roles != CONSTRAINT).any():
            return super().open_lanes(piece)
        self.out[piece.entries] = q = self.problem.weights[piece.entries]
        size = len(batch.rows)
        by_row = csr_array((np.ones(size), (np.arange(size), batch.rows)), (size, batch.shape[0]))
        products = batch.coefficients.at() * q[:, batch.columns]
        sums, slack = products @ by_row, _ROUNDING * np.abs(products) @ by_row
        broken = ((sums < batch.row_lower.at() - slack) | (sums > batch.row_upper.at() + slack)).any(axis=1)
        return np.flatnonzero(broken | ((q < batch.lower.at()) | (q > batch.upper.at())).any(axis=1))

    @cached_property
    def _pieces(self) -> list[Piece]:
        return list(super().compiled())

    @cached_property
    def _forms(self) -> dict[int, Any]:
        return {}
