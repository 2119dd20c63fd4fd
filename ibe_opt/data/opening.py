"""Opens a CSV file, a Parquet file or a data frame, and finds its header."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ibe_opt.data import arrow, files
from ibe_opt.data.delimited import DELIMITERS, Body, TextFile, is_comment
from ibe_opt.data.headers import header_key, spellings
from ibe_opt.errors import InputError
from ibe_opt.parts import spelling

PARQUET_SUFFIXES = (".parquet", ".pq")
_SAMPLE_ROWS = 10_000


@dataclass(frozen=True)
class Opened:
    """A table's header, and a way to `fetch` columns by position: whole, or only their first thousands of rows."""

    name: str
    header: list[str]
    fetch: Callable[[Sequence[int], bool], list[arrow.Column]]
    locate: Callable[[int], str]
    body: Body | None = None


def open_table(
    source: Any,
    expected: Sequence[str],
    *,
    columns: Mapping[str, str | None] | None = None,
    encoding: str | None = None,
) -> Opened:
    """Find the header: in a text file, the first line that has the most of the `expected` columns."""
    if not isinstance(source, str | os.PathLike):
        return _open_frame(source)
    path = Path(source)
    if path.suffix.lower() in PARQUET_SUFFIXES:
        return _open_parquet(path)
    text, columns = TextFile(path, encoding), columns or {}
    if not "".join(text.head).strip() and len(text.content) < 100:
        header = [columns.get(name) or name for name in expected]
        return Opened(str(path), header, Body(text, ",", len(text.head), len(header)).columns, str)
    wanted = [spellings(name, columns) for name in expected]
    best: tuple[tuple[int, bool, bool], list[str], str, int] = ((-1, False, False), [], ",", 0)
    for line in range(len(text.head)):
        for delimiter in DELIMITERS:
            header, after = text.record(line, delimiter)
            comment = is_comment(text.head[line])
            if comment and delimiter == " " and len(header) != len(text.record(after, " ")[0]):
                header = header[1:]  # numpy.savetxt writes its header as a comment.
            keys = set(map(header_key, header))
            # A title may hold our words too, so spaces only separate where the next line agrees.
            if delimiter == " " and len(header) != len(text.record(after, " ")[0] or header):
                continue
            hits = sum(not keys.isdisjoint(names) for names in wanted)
            score = (hits, not comment, len(keys) > 1 and delimiter != " ")
            if score > best[0]:
                best = (score, header, delimiter, after)
        if best[0] == (len(expected), True, True):
            break
    _, header, delimiter, after = best
    body = Body(text, delimiter, after, len(header))
    header = list(map(spelling.unescaped, header))
    if header and not any(header_key(header[-1]) in names for names in wanted):
        _refuse_row_names(body)
    return Opened(str(path), header, body.columns, body.locate, body)


def _refuse_row_names(body: Body) -> None:
    """R's write.table gives row names no header. With an empty last column, that looks like a trailing delimiter."""
    lines = [line for line in range(body.first, len(body.file.head)) if body.file.head[line].strip()]
    records = [body.file.record(line, body.delimiter)[0] for line in lines]
    if not records or any(len(record) != body.width + 1 for record in records):
        return
    names = {record[0] for record in records}
    quoted = all(body.file.head[line].startswith('"') for line in lines)
    if (
        len(names) == len(records)
        and not any(record[-1] for record in records)
        and (quoted or "".join(names).isdigit())
    ):
        raise InputError(
            f"{body.file.path}, line {lines[0] + 1}: the rows have one cell more than the header. If they start with "
            f"row names, write the file with `row.names = FALSE`; otherwise end the header with {body.delimiter!r}."
        )


def _open_parquet(path: Path) -> Opened:
    from pyarrow import parquet

    @contextmanager
    def reading() -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError, ValueError) as error:
            raise InputError(f"{path} cannot be read as Parquet: {str(error)[:200]}") from error

    files.check_file(path)
    with reading():
        file = parquet.ParquetFile(path)
        header = file.schema_arrow.names

    @reading()
    def fetch(wanted: Sequence[int], whole: bool) -> list[arrow.Column]:
        names, rows = [header[at] for at in wanted], file.metadata.num_rows
        # A few bytes of Parquet can stand for any number of rows.
        files.check_bytes(path, 8 * len(wanted) * rows * whole)
        table = file.read(names) if whole or not rows else next(file.iter_batches(_SAMPLE_ROWS, columns=names))
        table.validate(full=True)
        return [table[name] for name in names]

    return Opened(str(path), header, fetch, lambda row: f"{path}, row {row + 1}")


def _open_frame(frame: Any) -> Opened:
    if hasattr(frame, "iloc") and hasattr(frame, "columns"):
        frame = frame.reset_index(allow_duplicates=True) if any(frame.index.names) else frame
        header, cells = list(frame.columns), [frame.iloc[:, at] for at in range(frame.shape[1])]
    elif isinstance(frame, Mapping):
        header = list(frame)
        # A column may be fetched twice.
        cells = [list(column) if isinstance(column, Iterator) else column for column in frame.values()]
        _check_aligned(frame)
    elif hasattr(frame, "__arrow_c_stream__") and hasattr(frame, "columns"):
        table = pa.table(frame)
        header, cells = table.column_names, table.columns
    else:
        raise InputError(f"A {type(frame).__name__} is not a table. Give a path, or a pandas, polars or Arrow table.")

    def fetch(wanted: Sequence[int], whole: bool) -> list[arrow.Column]:
        fetched = [_as_column(header[at], cells[at], whole) for at in wanted]
        if len(set(map(len, fetched))) > 1:
            raise InputError("The frame's columns differ in length. Give each a cell for every row.")
        return fetched

    return Opened("The frame", list(map(str, header)), fetch, lambda row: f"The frame, row {row}")


def _check_aligned(columns: Mapping[Any, Any]) -> None:
    """Pandas would match these Series by their index, and we go by position."""
    indexes = {name: cells.index for name, cells in columns.items() if hasattr(cells, "iloc")}
    for (name, index), (other_name, other) in pairwise(indexes.items()):
        if not index.equals(other) and set(index) == set(other):
            raise InputError(
                f"The frame's columns `{name}` and `{other_name}` have one index in two orders. "
                "Match them with pandas.DataFrame(...), or give arrays."
            )


def _as_column(name: object, values: Any, whole: bool) -> arrow.Column:
    if isinstance(values, str | Mapping | Set) or not isinstance(values, Iterable):
        raise InputError(f"The frame's column `{name}` is one {type(values).__name__}. Give a list of its cells.")
    if not whole and hasattr(values, "__getitem__"):
        values = getattr(values, "iloc", values)[:_SAMPLE_ROWS]
    values = values.to_arrow() if hasattr(values, "to_arrow") else values
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if hasattr(getattr(values, "dtype", None), "categories"):
        values = getattr(values, "array", values)
        categories = _as_column(name, values.categories, True)
        return pa.DictionaryArray.from_arrays(values.codes, categories, mask=values.codes < 0, ordered=values.ordered)
    try:
        column = pa.array(values, from_pandas=True)
        if not pa.types.is_nested(column.type) and not isinstance(column.type, pa.BaseExtensionType):
            return column
    except (pa.ArrowException, OverflowError):
        pass
    # Cells of mixed types, tuples and intervals are labels by their text.
    return pa.array([None if cell is None or cell is np.nan else str(cell) for cell in values], pa.string())
