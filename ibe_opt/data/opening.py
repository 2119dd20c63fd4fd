"""Opens a CSV file, a workbook, a Parquet file or a data frame, and finds its header."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ibe_opt.data import arrow, files, workbooks
from ibe_opt.data.delimited import Body, TextFile, is_comment
from ibe_opt.data.headers import Columns, header_key, headers_for, spellings
from ibe_opt.errors import InputError, check_choice
from ibe_opt.parts import spelling

PARQUET_SUFFIXES = (".parquet", ".pq")
_SAMPLE_ROWS = 10_000


@dataclass(frozen=True)
class Opened:
    """A table's header, and a way to `fetch` columns by position: whole, or only their first thousands of rows.

    `nameless` are the columns that have cells but no header, as the first records show.
    """

    name: str
    header: list[str]
    fetch: Callable[[Sequence[int], bool], list[arrow.Column]]
    locate: Callable[[int], str]
    body: Body | None = None
    nameless: tuple[int, ...] = ()


def open_table(
    source: Any,
    expected: Sequence[str],
    *,
    columns: Columns | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    lenient: bool = False,
) -> Opened:
    """Find the header: in a text file or a sheet, the first line that has the most of the `expected` columns."""
    if isinstance(source, Opened):
        return source
    if decimal is not None:
        check_choice("decimal", decimal, (".", ","))
    workbooks.check_sheet(source, sheet)
    if not isinstance(source, str | os.PathLike):
        return _open_frame(source)
    path = Path(source)
    if path.suffix.lower() in PARQUET_SUFFIXES:
        return _open_parquet(path)
    text, columns = TextFile(path, encoding, decimal, sheet), columns or {}
    if not "".join(text.head).strip() and len(text.content) < 100:
        header = [header for name in expected for header in headers_for(name, columns) or [name]]
        return Opened(text.name, header, Body(text, ",", len(text.head), len(header)).columns, str)
    wanted = [spellings(name, columns) for name in expected]
    best: tuple[tuple[int, bool, int], list[str], str, int] = ((-1, False, 0), [], ",", 0)
    for line in range(len(text.head)):
        for delimiter in text.delimiters:
            header, after = text.record(line, delimiter)
            comment = is_comment(text.head[line])
            if comment and delimiter == " " and len(header) != len(text.record(after, " ")[0]):
                header = header[1:]  # numpy.savetxt writes its header as a comment.
            keys = set(map(header_key, header))
            # A title may hold our words too, so spaces only separate where the next lines agree.
            agrees = delimiter != " " or len(header) == len(text.record(after, " ")[0] or header)
            if not agrees and not _row_names(Body(text, " ", after, len(header))):
                continue
            hits = sum(not keys.isdisjoint(names) for names in wanted)
            score = (hits, not comment, (len(keys - {""}) > 1) * (1 + (delimiter != " ")))
            if score > best[0]:
                best = (score, header, delimiter, after)
        if best[0] == (len(expected), True, 2):
            break
    _, header, delimiter, after = best
    header = list(map(spelling.unescaped, header))
    ends_in_ours = bool(header) and any(header_key(header[-1]) in names for names in wanted)
    if _has_row_names(Body(text, delimiter, after, len(header)), ends_in_ours):
        header = ["", *header]
    body = Body(text, delimiter, after, len(header), lenient)
    # The first column is left out: pandas and R put row numbers there.
    blank = [at for at, name in enumerate(header) if at and not name]
    nameless = {at for record in (body.head() if blank else ()) for at in blank if "".join(record[at : at + 1])}
    return Opened(text.name, header, body.columns, body.locate, body, tuple(sorted(nameless)))


def _row_names(body: Body) -> list[str]:
    """The first cells of the first records, if they all differ and each record has one cell more than the header."""
    names = []
    for record in filter(any, body.head()):
        if len(record) != body.width + 1:
            return []
        names.append(record[0])
    return names if len(set(names)) == len(names) else []


def _has_row_names(body: Body, ends_in_ours: bool) -> bool:
    """R's write.table gives row names no header. A last column without one, or a decimal comma, looks much the same."""
    if not (names := _row_names(body)):
        return False
    lines = [line for line in body.file.head[max(body.first - 1, 0) :] if line.strip()]
    are_quoted = all(line.startswith('"') for line in lines)
    are_counted = len(names) > 3 and names == [str(row + 1) for row in range(len(names))]
    if not any(record[-1] for record in filter(any, body.head())):
        # That may be a delimiter at the end of each line. None of our required columns is empty.
        if ends_in_ours or not (are_quoted or "".join(names).isdigit()):
            return False
    elif are_quoted or (are_counted and body.delimiter != "," and body.width > 2):
        return True
    elif not "".join(names).isdigit() or body.delimiter == ",":
        return False
    raise InputError(
        f"{body.locate(0)}: the rows have one cell more than the header. If they start with row names, write the "
        "file with `row.names = FALSE`; otherwise give the last column a header."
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
