"""Writes a table as CSV. `output` sees to it that a result is either whole or absent."""

import os
import re
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from ibe_opt.data import arrow
from ibe_opt.data.opening import open_table
from ibe_opt.parts import spelling

# Spreadsheets split at semicolons and tabs too, depending on their language.
_NEEDS_QUOTES = re.compile(r'[,;\t"\r\n]')


def write_table(frame: Any, path: str | os.PathLike[str]) -> None:
    """Write a pandas, polars or Arrow table, or a map of columns, as UTF-8 CSV.

    Numbers keep every digit, and NaN is an empty cell. Text that a spreadsheet would run as a formula gets an
    apostrophe in front, which `read_table` removes.
    """
    opened = open_table(frame, ())
    columns = list(map(_escaped, opened.fetch(range(len(opened.header)), True)))
    header = list(map(spelling.escaped, opened.header))
    texts = [
        text for column in columns if pa.types.is_dictionary(column.type) for text in column.dictionary.to_pylist()
    ]
    # Arrow quotes either all text or none, and always its own header.
    quoted = _NEEDS_QUOTES.search("".join(header + texts)) is not None
    with Path(path).open("wb") as file:
        file.write(b"" if quoted else f"{','.join(header)}\n".encode())
        options = csv.WriteOptions(include_header=quoted, batch_size=8192, quoting_style="needed" if quoted else "none")
        csv.write_csv(pa.table(columns, names=header), file, options)


def _escaped(column: arrow.Column) -> arrow.Column:
    """Text as a dictionary of escaped labels, and NaN as null."""
    column = arrow.plain(column)
    if pa.types.is_floating(column.type):
        return pc.if_else(pc.is_nan(column), pa.NA, column)
    if not arrow.is_text(column):
        return column
    codes, distinct = arrow.encoded(column)
    return pa.DictionaryArray.from_arrays(
        codes, pa.array([spelling.escaped(text or "") for text in distinct.to_pylist()], pa.string())
    )
