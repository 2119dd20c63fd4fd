"""The normal equations A·D·Aᵀ·dy = r: one ordering and one pattern for a batch, and a factor for each lane."""

import numpy as np
from scipy import sparse
from scipy.sparse import csr_array

from ibe_opt.arrays import Ints
from ibe_opt.solvers.fast.compiling import kernels, steps
from ibe_opt.solvers.fast.engine.structure import Structure, Work
from ibe_opt.solvers.fast.intrinsics import where

# A pivot that has lost all but this share of its diagonal belongs to a row that the others imply.
_DEPENDENT = 1e-15


def elimination_order(pattern: csr_array) -> Ints:
    """Where each row of the symmetric `pattern` comes. SuperLU is asked only for its minimum degree ordering."""
    from scipy.sparse.linalg import spilu

    dominant = sparse.csc_array((np.full(pattern.nnz, -1.0), pattern.indices, pattern.indptr), pattern.shape)
    dominant += sparse.diags_array(np.diff(pattern.indptr) + 2.0, format="csc")
    options = {"SymmetricMode": True}
    return spilu(dominant, np.inf, 1, permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0, options=options).perm_c


@kernels()
def left_pattern(indptr: Ints, indices: Ints, most_entries: int) -> tuple[Ints, Ints]:
    """By row, the columns left of the factor's diagonal: the paths up the elimination tree. Empty if too many."""
    size = len(indptr) - 1
    parent, seen = np.full(size, -1), np.full(size, -1)
    starts, columns, count = np.zeros(size + 1, np.int64), np.empty(most_entries + size, np.int32), 0
    for row in range(size):
        seen[row] = row
        for column in indices[indptr[row] : indptr[row + 1]]:
            while column < row and seen[column] != row:
                seen[column], columns[count] = row, column
                count += 1
                if parent[column] < 0:
                    parent[column] = row
                column = parent[column]
        if count > most_entries:
            return starts[:0], columns[:0]
        starts[row + 1] = count
    return starts, columns[:count]


@steps()
def factorise(s: Structure, w: Work, slot: Ints) -> None:
    """L·diag·Lᵀ, column by column. `factor` holds L·diag, and `pivot` the inverse of diag."""
    factor, matrix = w.factor, w.matrix
    for row in range(len(s.curvature)):
        diagonal = s.factor_starts[row]
        for place in range(diagonal, s.factor_starts[row + 1]):
            slot[s.factor_rows[place]] = place
            factor[place] = 0.0
        for own in s.row_entries[s.row_starts[row] : s.row_starts[row + 1]]:
            column = s.entry_columns[own]
            weighted = matrix[own] * w.mobility[column]
            for other in range(s.column_starts[column], s.column_starts[column + 1]):
                if s.entry_rows[other] >= row:
                    factor[slot[s.entry_rows[other]]] += weighted * matrix[other]
        threshold = _DEPENDENT * factor[diagonal] + 1e-290
        for left in range(s.left_starts[row], s.left_starts[row + 1]):
            column, own = s.left_columns[left], s.left_entries[left]
            weighted = factor[own] * w.pivot[column]
            for other in range(own, s.factor_starts[column + 1]):
                factor[slot[s.factor_rows[other]]] -= weighted * factor[other]
        w.pivot[row] = where(factor[diagonal] > threshold, 1 / factor[diagonal], 0.0)


@steps()
def substitute(s: Structure, w: Work) -> None:
    """Replace the right-hand side in `dy` with the solution."""
    factor, dy, n_rows = w.factor, w.dy, len(s.curvature)
    for row in range(n_rows):
        weighted = dy[row] * w.pivot[row]
        for place in range(s.factor_starts[row] + 1, s.factor_starts[row + 1]):
            dy[s.factor_rows[place]] -= factor[place] * weighted
    for row in range(n_rows - 1, -1, -1):
        total = dy[row]
        for place in range(s.factor_starts[row] + 1, s.factor_starts[row + 1]):
            total -= factor[place] * dy[s.factor_rows[place]]
        dy[row] = total * w.pivot[row]
