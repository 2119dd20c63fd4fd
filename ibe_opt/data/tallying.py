"""A long log repeats a few lines many times, so it is quicker to count its lines first and parse each once."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ibe_opt.arrays import Floats
from ibe_opt.data import arrow
from ibe_opt.data.delimited import BLOCK_BYTES, LARGE_BYTES, Body
from ibe_opt.errors import InputError

# The first lines show whether enough of them repeat.
_PROBED_LINES, _MOST_DISTINCT = 200_000, 0.5


@dataclass(frozen=True, eq=False)
class Tally:
    """Columns with a row for each of `lines`, which occurs `repeats` times in `body`."""

    body: Body
    lines: arrow.Column
    repeats: Floats
    columns: list[arrow.Column]

    def fetch(self, wanted: Sequence[int]) -> list[arrow.Column]:
        """Other columns of the same rows."""
        return _of_lines(self.body, self.lines).columns(wanted)

    def locate(self, row: int) -> str:
        """Where the line first occurs."""
        record = 0
        for block in _lines(self.body.data, 0, self.body.data.size):
            if (found := np.flatnonzero(arrow.bools(pc.equal(block, self.lines[row])))).size:
                return self.body.locate(record + int(found[0]))
            record += len(block)
        return str(self.body.file.path)


def tally(body: Body, wanted: Sequence[int]) -> Tally | None:
    """None where this gains nothing, or where a line is not a record."""
    data = body.data
    if data.size < LARGE_BYTES:
        return None
    head = _lines(data, 0, data.size, _PROBED_LINES)
    if len(pc.unique(pa.chunked_array(head))) > _MOST_DISTINCT * sum(map(len, head)):
        return None
    cuts = [body.line_start(data.size * part // pa.cpu_count()) for part in range(pa.cpu_count())]
    with ThreadPoolExecutor(len(cuts)) as pool:
        parts = list(pool.map(lambda ends: _counted(data, *ends), pairwise(sorted({*cuts, data.size}))))
    lines = pa.concat_arrays([part.field("values") for part in parts])
    try:
        columns = _of_lines(body, lines).columns(wanted)
    except InputError:
        return None  # Parsing the whole file finds the mistake's line.
    repeats = np.concatenate([arrow.floats(part.field("counts")) for part in parts])
    return Tally(body, lines, repeats, columns) if len(columns[0]) == len(lines) else None


def _of_lines(body: Body, lines: arrow.Column) -> Body:
    return replace(body, lines=lines.buffers()[2][: int(arrow.offsets(lines)[-1])])


def _counted(data: pa.Buffer, start: int, stop: int) -> arrow.Column:
    return pc.value_counts(pa.chunked_array(_lines(data, start, stop)))


def _lines(data: pa.Buffer, start: int, stop: int, enough: float = np.inf) -> list[arrow.Column]:
    """The lines from byte `start` to `stop`, with their ends, in blocks that share the file's memory."""
    text, blocks, count = np.frombuffer(data, np.uint8), [], 0
    for at in range(start, stop, BLOCK_BYTES):
        ends = np.flatnonzero(text[at : min(at + BLOCK_BYTES, stop)] == ord("\n"))
        unfinished = [stop] if at + BLOCK_BYTES >= stop and text[stop - 1] != ord("\n") else []
        offsets = np.concatenate([[start], ends + (at + 1), np.array(unfinished, dtype=np.int64)])
        blocks.append(pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, [None, pa.py_buffer(offsets), data]))
        start, count = offsets[-1], count + len(offsets) - 1
        if count >= enough:
            break
    return blocks
