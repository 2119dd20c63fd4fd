"""Moves columns between Arrow and NumPy.

Arrow's own conversions import pandas, which takes longer than reading most tables.
"""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ibe_opt.arrays import Bools, Floats, Ints

Column = Any


def chunks(column: Column) -> list[Any]:
    return column.chunks if isinstance(column, pa.ChunkedArray) else [column]


def _values(pieces: list[Any], dtype: Any) -> Any:
    return np.concatenate([np.empty(0, dtype), *(np.from_dlpack(piece) for piece in pieces if len(piece))])


def _array(values: Any) -> Column:
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, pa.py_buffer(values)])


def bools(column: Column) -> Bools:
    """False where a cell is null."""
    return floats(column) == 1


def floats(column: Column) -> Floats:
    """NaN where a cell is null."""
    return _values(chunks(pc.coalesce(column.cast(pa.float64(), safe=False), _array(np.full(1, np.nan))[0])), float)


def encoded(column: Column) -> tuple[Ints, Column]:
    """Each cell's position among the distinct cells, and those."""
    pieces = chunks(pc.dictionary_encode(column, null_encoding="encode"))
    distinct = pieces[-1].dictionary if pieces else pa.nulls(0, column.type)
    return _values([chunk.indices for chunk in pieces], np.int32), distinct


def recoded(codes: Ints, new: Ints) -> Ints:
    """`new[codes]`, which is `codes` itself where nothing changes."""
    return codes if np.array_equal(new, np.arange(len(new))) else new.take(codes)


def one_text(content: Any) -> Column:
    """An array whose one cell shares the memory of `content`, which must be UTF-8."""
    ends = pa.py_buffer(np.array([0, len(content)], dtype=np.int64))
    return pa.Array.from_buffers(pa.large_binary(), 1, [None, ends, pa.py_buffer(content)]).cast(pa.large_string())


def taken(column: Column, rows: Ints) -> Column:
    return column.take(_array(np.ascontiguousarray(rows, dtype=np.int64)))


def plain(column: Column) -> Column:
    """A frame's column without the encodings that Arrow's functions lack."""
    if pa.types.is_dictionary(column.type):
        if pa.types.is_string_view(column.type.value_type):
            column = column.cast(pa.dictionary(column.type.index_type, pa.large_string()))
        column = column.cast(column.type.value_type)
    return column.cast(pa.large_string()) if pa.types.is_string_view(column.type) else column


def is_text(column: Column) -> bool:
    return bool(pa.types.is_string(column.type) or pa.types.is_large_string(column.type))
