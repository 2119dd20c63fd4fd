"""A panel in any of its forms as one long table: wide, a single series without ids, or rows without times."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from ibe_opt.data import unused
from ibe_opt.data.headers import Columns, has_column
from ibe_opt.data.opening import open_table
from ibe_opt.data.panels.wide import lengthened, visit_columns
from ibe_opt.data.reading import read_table
from ibe_opt.data.table import Table
from ibe_opt.data.transitions import run_starts, sorted_with_order

COLUMNS = ("id", "time", "state")


def long_table(
    source: Any, optional: Sequence[str], *, columns: Columns | None = None, where: Any = None, **opening: Any
) -> tuple[Table, bool]:
    """A table with `COLUMNS`, and whether it gives every id a row at every time, as a wide one does."""
    columns, is_padded = columns or {}, False
    opened = open_table(source, COLUMNS, columns=columns, **opening)
    if stems := visit_columns(opened.header, columns):
        opened, is_padded = lengthened(opened, stems, columns)
    # That the rows are in order of time is for the user to say.
    has_times = columns.get("time", True) is not None
    required = ("time", "state") if has_times else ("state",)
    table = read_table(opened, required, ("id", *["time"] * (not has_times), *optional), columns=columns, where=where)
    if stems:
        table = table.select(~(table.empty("id") & table.empty("state")) if "id" in table else ~table.empty("state"))
        note = f"{table.name} was read as a wide panel, with a row for each id and columns for each visit."
        table = replace(table, notes=(*table.notes, note))
    size, rows = len(table.cells["state"]), np.arange(len(table)) if table.records is None else table.records
    added = {}
    if not has_column(opened.header, "id", columns):
        unused.check_series(table)
        added["id"] = pa.array(np.ones(size, dtype=np.int8))
    if not has_times:
        # An empty line of a single series is a step without a state.
        times = np.arange(size)
        if not added:
            ids, order = sorted_with_order(table.coded("id").codes)
            firsts = run_starts(ids)
            times[rows[order]] = np.arange(len(ids)) - np.repeat(firsts, np.diff(firsts, append=len(ids)))
        added["time"] = pa.array(times)
    return replace(table, cells={**table.cells, **added}) if added else table, is_padded
