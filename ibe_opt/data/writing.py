"""Writes files that are either whole or absent."""

import os
import string
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ibe_opt import spelling
from ibe_opt.data import arrow
from ibe_opt.data.opening import open_table
from ibe_opt.parallel import worker_count

_BATCH_ROWS = 100_000
_HARMLESS = (string.ascii_letters + string.digits + "_.()").encode()
_SPECIAL = r"""^[=+\-@]|[,;"'\pC]|^\pZ|\pZ$"""


@contextmanager
def atomically(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A path to write to, which takes the place of `path` only if the block ends without an error."""
    path = Path(path)
    partial = path.with_name(f".{uuid.uuid4().hex[:12]}.{path.name}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_table(frame: Any, path: str | os.PathLike[str]) -> None:
    """Write a pandas, polars or Arrow table, or a map of columns, as UTF-8 CSV.

    Numbers keep every digit, and NaN is an empty cell. Text that a spreadsheet would run as a formula gets an
    apostrophe in front, which `read_table` removes.
    """
    opened = open_table(frame, ())
    columns = opened.fetch(range(len(opened.header)))
    starts, threads = range(0, len(columns[0]) if columns else 0, _BATCH_ROWS), worker_count(None)
    with atomically(path) as partial, partial.open("wb") as file, ThreadPoolExecutor(threads) as pool:
        file.write(f"{','.join(map(_cell, opened.header))}\n".encode())
        # A few batches at a time, so that a slow disk does not leave the whole text in memory.
        for first in range(0, len(starts), 4 * threads):
            file.writelines(pool.map(lambda start: _lines(columns, start), starts[first : first + 4 * threads]))


def _lines(columns: list[arrow.Column], start: int) -> Any:
    cells = [_cells(column.slice(start, _BATCH_ROWS)) for column in columns]
    cells[-1] = pc.binary_join_element_wise(cells[-1], _text(""), _text("\n"), null_handling="replace")
    lines = pc.binary_join_element_wise(*cells, _text(","), null_handling="replace")
    ends = arrow.offsets(lines)
    return lines.buffers()[2][ends[0] : ends[-1]]


def _text(text: str) -> Any:
    return pa.scalar(text, pa.large_string())


def _cells(column: arrow.Column) -> arrow.Column:
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
    if pa.types.is_floating(column.type) and pc.any(pc.is_nan(column)).as_py():
        column = pc.if_else(pc.is_nan(column), None, column)
    if not arrow.is_text(column):
        return column.cast(pa.large_string())
    column = column.cast(pa.large_string())
    # One search of all the text is many times quicker than one of each cell.
    ends = arrow.offsets(column)
    if not (column.buffers()[2] or pa.py_buffer(b""))[ends[0] : ends[-1]].to_pybytes().translate(None, _HARMLESS):
        return column
    # Only the few cells that may need shielding or quotes go through Python.
    special = pc.fill_null(pc.match_substring_regex(column, _SPECIAL), False)
    codes, distinct = arrow.encoded(column.filter(special))
    written = pa.array([_cell(text) for text in distinct.to_pylist()], pa.large_string())
    return pc.replace_with_mask(column, special, arrow.taken(written, codes))


def _cell(text: str) -> str:
    text = spelling.escaped(text)
    # Spreadsheets split at semicolons and tabs too, depending on their language.
    return '"' + text.replace('"', '""') + '"' if any(mark in text for mark in ',;\t"\r\n') else text
