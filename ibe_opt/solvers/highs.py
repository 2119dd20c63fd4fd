"""Linear programs in HiGHS: loaded once, then re-solved from the last basis as the costs change."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import highspy
import numpy as np

from ibe_opt.arrays import Bools, Floats, Ints
from ibe_opt.errors import InputError, SolverError
from ibe_opt.solvers.program import Program

# The tolerances are the least that HiGHS accepts. Presolve would discard the basis.
DEFAULT_OPTIONS: Mapping[str, Any] = {
    "output_flag": False,
    "presolve": "off",
    "solver": "simplex",
    "primal_feasibility_tolerance": 1e-10,
    "dual_feasibility_tolerance": 1e-10,
    "small_matrix_value": 1e-12,
}


class Unbounded(SolverError):
    """The costs fall without end."""


class LinearProgram:
    """The linear rows and bounds of `program`. Its costs and nonlinear terms are ignored."""

    def __init__(self, program: Program, options: Mapping[str, Any] | None = None) -> None:
        self.highs = highspy.Highs()
        for name, value in {**DEFAULT_OPTIONS, **(options or {})}.items():
            if not self._accepts(name, value):
                raise InputError(f"HiGHS refuses the option {name} = {value!r}. Correct `highs_options`.")
        matrix = program.matrix
        self._columns = np.arange(matrix.shape[1], dtype=np.int32)
        columns = self.highs.addVars(matrix.shape[1], program.lower, program.upper)
        rows = self.highs.addRows(
            matrix.shape[0],
            program.row_lower,
            program.row_upper,
            matrix.nnz,
            matrix.indptr,
            matrix.indices,
            matrix.data,
        )
        # HiGHS leaves out all that it was given if one number is too large, and would solve what remains.
        if highspy.HighsStatus.kError in (columns, rows):
            raise SolverError("HiGHS refuses a coefficient or a bound as too large. Rescale the constraints.")

    def _accepts(self, name: str, value: Any) -> bool:
        # In a case file 1e6 is a float, which an option that counts would refuse.
        value = int(value) if isinstance(value, float) and abs(value) < 2**31 and value.is_integer() else value
        return isinstance(value, Real | str) and self.highs.setOptionValue(name, value) == highspy.HighsStatus.kOk

    def add_columns(self, columns: Floats) -> None:
        """Append variables from 0 up, with these coefficients in the rows. The basis is kept."""
        count = columns.shape[1]
        zeros, unbounded = np.zeros(count), np.full(count, np.inf)
        owners, rows = np.nonzero(columns.T)
        starts = np.searchsorted(owners, np.arange(count))
        self.highs.addCols(count, zeros, zeros, unbounded, len(rows), starts, rows, columns[rows, owners])
        self._columns = np.arange(len(self._columns) + count, dtype=np.int32)

    def cap_rows(self, rows: Ints, caps: Floats) -> None:
        """Give these rows only an upper bound. The basis is kept."""
        for row, cap in zip(rows.tolist(), caps.tolist(), strict=True):
            self.highs.changeRowBounds(row, -np.inf, cap)

    def start_from(self, columns: Bools, rows: Bools) -> None:
        """Propose a basis, by its columns and its slack rows. HiGHS mends one that is singular or of the wrong size."""
        basis, status = highspy.HighsBasis(), highspy.HighsBasisStatus
        basis.col_status, basis.row_status = (
            [status.kBasic if is_basic else status.kLower for is_basic in part.tolist()] for part in (columns, rows)
        )
        self.highs.setBasis(basis)

    def minimise(self, costs: Floats) -> Floats | None:
        """An optimal vertex for `costs`, which belong to the first columns; None if the set is empty."""
        self.highs.changeColsCost(len(costs), self._columns[: len(costs)], costs)
        if self.highs.run() == highspy.HighsStatus.kError:
            # The first run in a thread fixes the number of `threads`, and HiGHS refuses any other until this reset.
            self.highs.resetGlobalScheduler(True)
        if self.highs.getModelStatus() != highspy.HighsModelStatus.kOptimal:
            # A basis that has gone stale can mislead the simplex method; only a cold start's verdict counts.
            self.highs.clearSolver()
            self.highs.run()
        status = self.highs.getModelStatus()
        if status == highspy.HighsModelStatus.kInfeasible:
            return None
        if status != highspy.HighsModelStatus.kOptimal:
            error = Unbounded if status == highspy.HighsModelStatus.kUnbounded else SolverError
            raise error(f"HiGHS stopped with status '{self.highs.modelStatusToString(status)}'.")
        return np.array(self.highs.getSolution().col_value)

    def multipliers(self) -> Floats:
        """The rows' dual values at the last optimum: positive at a lower bound, negative at an upper one."""
        return np.array(self.highs.getSolution().row_dual)
