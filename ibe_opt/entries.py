"""Arrays over transitions: CSR matrices of shape (S·A, S) whose stored zeros count as entries."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csr_array

from ibe_opt.arrays import Bools, Floats, Ints
from ibe_opt.errors import InputError
from ibe_opt.limits import MAX_DENSE_ENTRIES, check_size


def as_floats(name: str, value: Any) -> Floats:
    try:
        return np.asarray(value, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"`{name}` must be a number or a regular array of numbers ({error}).") from error


def as_matrix(name: str, value: Any, shape: tuple[int, int] | None = None) -> csr_array:
    """A sorted copy of a dense (S, A, S) or sparse (S·A, S) array. Only a sparse one lists zeros."""
    if not sparse.issparse(value):
        value = as_floats(name, value)
    given = value.shape
    if len(given) == 3 and given[0] == given[2] and value.size:
        value = value.reshape(-1, given[2])
    if value.ndim != 2 or 0 in value.shape or value.shape[0] % value.shape[1]:
        raise InputError(
            f"`{name}` has shape {given}. Give a dense (S, A, S) array, or a sparse (S·A, S) one "
            "whose row s·A + a is action a in state s."
        )
    if shape is not None and value.shape != shape:
        raise InputError(
            f"`{name}` has shape {given}, but the model has {shape[1]} states and "
            f"{shape[0] // shape[1]} actions. Give it the kernel's shape."
        )
    if not sparse.issparse(value):
        return _nonzeros(value)
    matrix = csr_array(value, dtype=np.float64, copy=True)
    matrix.sum_duplicates()
    return from_parts(matrix.data, matrix.indices, matrix.indptr, matrix.shape)


def _nonzeros(table: Floats) -> csr_array:
    """Several times quicker than SciPy's conversion, which goes through coordinates."""
    found = np.flatnonzero(table != 0)
    indptr = np.searchsorted(found, np.arange(table.shape[0] + 1) * table.shape[1])
    columns = found - np.repeat(np.arange(table.shape[0]) * table.shape[1], np.diff(indptr))
    return from_parts(table.ravel()[found], columns, indptr, (table.shape[0], table.shape[1]))


def from_parts(data: Any, indices: Ints, indptr: Ints, shape: tuple[int, int]) -> csr_array:
    """A matrix from sorted rows, with the 32-bit indices that the fast solvers are compiled for."""
    parts = (data, indices.astype(np.int32, copy=False), indptr.astype(np.int32, copy=False))
    matrix = csr_array(parts, shape=shape)
    matrix.has_canonical_format = True
    return matrix


def with_data(matrix: csr_array, data: Any) -> csr_array:
    """Other numbers on the same entries, which are shared and not copied."""
    return from_parts(data, matrix.indices, matrix.indptr, matrix.shape)


def selected(matrix: csr_array, kept: Bools) -> csr_array:
    """The entries that the mask marks."""
    if kept.all():
        return matrix
    indptr = np.append(0, np.cumsum(kept))[matrix.indptr]
    return from_parts(matrix.data[kept], matrix.indices[kept], indptr, matrix.shape)


def entry_rows(matrix: csr_array) -> Ints:
    """The row of each stored entry."""
    return spread(matrix, np.arange(matrix.shape[0], dtype=np.int32))


def rows_of(matrix: csr_array, places: Any) -> Ints:
    """The rows of a few stored entries, without a pass over all."""
    return np.searchsorted(matrix.indptr, places, side="right") - 1


def row_of(matrix: csr_array, entry: int | np.integer) -> int:
    return int(rows_of(matrix, entry))


def spread(matrix: csr_array, by_row: Any) -> Any:
    """Repeat each row's value over its entries."""
    return np.repeat(by_row, np.diff(matrix.indptr))


def reduce_rows(matrix: csr_array, data: Any, operation: np.ufunc = np.add, empty: float = 0.0) -> Floats:
    """Sum, or otherwise reduce, `data` over each row's entries."""
    starts = matrix.indptr[:-1]
    filled = starts < matrix.indptr[1:]
    result = np.full(matrix.shape[0], empty, dtype=np.float64)
    result[filled] = operation.reduceat(data, starts[filled], dtype=np.float64)
    return result


def is_full(matrix: csr_array) -> bool:
    return bool(matrix.nnz == matrix.shape[0] * matrix.shape[1])


def same_entries(first: csr_array, second: csr_array) -> bool:
    return np.array_equal(first.indptr, second.indptr) and np.array_equal(first.indices, second.indices)


def positions(matrix: csr_array, rows: Ints, columns: Ints) -> Ints:
    """Where each (row, column) lies in `matrix.data`; -1 where it is not stored."""
    if is_full(matrix) or len(rows) == 0:
        return np.asarray(rows, dtype=np.int64) * matrix.shape[1] + columns
    numbered = with_data(matrix, np.arange(1, matrix.nnz + 1, dtype=np.int32))
    # SciPy cannot index with an array that borrows the bytes of a pickle.
    return np.asarray(numbered[np.require(rows, requirements="O"), np.require(columns, requirements="O")]) - 1


def values_on(pattern: csr_array, matrix: csr_array, elsewhere: float = 0.0) -> Floats:
    """The numbers of `matrix` at the entries of `pattern`."""
    if same_entries(pattern, matrix):
        return np.asarray(matrix.data, dtype=np.float64)
    found = positions(pattern, entry_rows(matrix), matrix.indices)
    # Position -1 lands in a spare slot.
    values = np.full(pattern.nnz + 1, elsewhere, dtype=np.float64)
    values[found] = matrix.data
    return values[:-1]


def widened(matrix: csr_array, other: csr_array) -> csr_array:
    """`matrix`, with a stored zero wherever only `other` has an entry."""
    if is_full(matrix) or same_entries(matrix, other):
        return matrix
    union = with_data(matrix, np.ones(matrix.nnz, np.int8)) + with_data(other, np.full(other.nnz, 2, np.int8))
    if union.nnz == matrix.nnz:
        return matrix
    data = np.zeros(union.nnz)
    data[union.data != 2] = matrix.data
    return with_data(union, data)


def filled(matrix: csr_array, rows: Any) -> csr_array:
    """`matrix`, with every column stored in the rows that the mask `rows` marks."""
    if is_full(matrix):
        return matrix
    count, width = int(np.count_nonzero(rows)), matrix.shape[1]
    advice = "Use `support: possible`, and list any further successors with probability 0."
    check_size("Transitions under `support: all`", count * width, MAX_DENSE_ENTRIES, advice)
    indptr = np.concatenate([[0], np.cumsum(rows)]) * width
    indices = np.tile(np.arange(width, dtype=np.int32), count)
    return widened(matrix, from_parts(np.ones(len(indices), np.int8), indices, indptr, matrix.shape))
