"""Splits a text file into cells, as Arrow columns."""

import csv
import io
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from ibe_opt import limits
from ibe_opt.data import arrow, files
from ibe_opt.data.numbers import Notation
from ibe_opt.errors import InputError

DELIMITERS = ("\t", ";", "|", ",", " ")
# The header is looked for this far into a file.
_HEAD_LINES, _HEAD_BYTES = 100, 1 << 20
_NARROW = 32
# Smaller files are not worth a shortcut. Larger ones are searched in blocks that stay in the processor's cache.
LARGE_BYTES, BLOCK_BYTES = 1 << 22, 1 << 19
_LINE = re.compile(rb"[^\r\n]*(\r\n|\r|\n)|[^\r\n]+")
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
# No UTF-8 text holds a lone surrogate.
_LAST = "\ud800"
_FOOTER = re.compile(rb"([\r\n]+# [^\r\n\t;|,]*)+$")
_WORD = re.compile(r'"[^"]*"|\S+')


def is_comment(line: str) -> bool:
    """Whether a line starts as numpy.savetxt starts its header and footer."""
    return line.startswith("# ") or line.strip() == "#"


class TextFile:
    """A file's bytes, and its first lines as text."""

    def __init__(self, path: Path, encoding: str | None = None) -> None:
        self.path = path
        self.content = files.utf8_content(path, encoding)
        self._start = len(_BYTE_ORDER_MARK) if self.content[:3] == _BYTE_ORDER_MARK else 0
        self._raw_head = [
            line[0] for line in islice(_LINE.finditer(self.content, self._start, _HEAD_BYTES), _HEAD_LINES)
        ]
        if self.offset(_HEAD_LINES) == _HEAD_BYTES and len(self._raw_head) > 1:
            self._raw_head.pop()
        try:
            self.head = [line.decode() for line in self._raw_head]
        except UnicodeError as error:
            raise files.not_text(path) from error
        if any("\0" in line for line in self.head):
            raise files.not_text(path)

    def record(self, line: int, delimiter: str) -> tuple[list[str], int]:
        """The cells of the record that starts on a line of `head`, and the line after it."""
        reader = csv.reader(self.head[line:], delimiter=delimiter, skipinitialspace=True)
        try:
            return [cell.strip() for cell in next(reader, [])], line + reader.line_num
        except csv.Error:
            return [], line + 1

    def offset(self, line: int) -> int:
        return self._start + sum(map(len, self._raw_head[:line]))


@dataclass(frozen=True)
class Body:
    """The records of `file` from line `first`, counted from 0, each of `width` cells; or those in `lines`."""

    file: TextFile
    delimiter: str
    first: int
    width: int
    lines: pa.Buffer | None = None

    def columns(self, wanted: Sequence[int], decimals: Collection[int] | None = None) -> list[arrow.Column]:
        """Some columns, with a row for each record, empty ones too.

        With `decimals`, those columns of a large file may come as floats, and others as integers if nothing is lost.
        """
        advice = "Check the delimiter, or write a long table."
        limits.check_size(f"Columns in {self.file.path}", self.width, limits.MAX_TABLE_COLUMNS, advice)
        if not self.data.size:
            return [pa.nulls(0, pa.string()) for _ in wanted]
        if self.width > _NARROW:
            # Each short line is padded to the full width, which a small file could use to fill the memory.
            text = np.frombuffer(self.data, np.uint8)
            absent = max(int(np.count_nonzero(text == end)) for end in b"\r\n") * self.width - len(text)
            limits.check_size(
                f"Missing cells in {self.file.path}", absent, limits.MAX_DENSE_ENTRIES, "Remove empty rows."
            )
        spaced = self._quoted and self._holds(f'{self.delimiter} "')
        unclosed = self._quoted and np.count_nonzero(np.frombuffer(self.data, np.uint8) == ord('"')) % 2
        if not (spaced or unclosed):
            if decimals is not None and self.data.size >= LARGE_BYTES and (typed := self._typed(wanted, decimals)):
                return typed
            with suppress(pa.ArrowInvalid):
                return self._parsed(self.data, wanted, self._quoted)
        try:
            return self._parsed(self._squared(), wanted, quoted=True)
        except pa.ArrowInvalid as error:
            raise InputError(f"{self.file.path} cannot be read as a table: {str(error)[:200]}") from error

    def beginning(self) -> "Body":
        """The records in the first block of the file."""
        if self.data.size <= BLOCK_BYTES:
            return self
        text = np.frombuffer(self.data, np.uint8, BLOCK_BYTES)
        ends, quotes = np.flatnonzero(text == ord("\n")), np.flatnonzero(text == ord('"'))
        ends = ends[np.searchsorted(quotes, ends) % 2 == 0]
        return replace(self, lines=self.data[: int(ends[-1]) + 1]) if len(ends) else self

    def notation(self, decimal: str | None) -> Notation:
        return Notation.of(chain.from_iterable(record[:100] for record in self.head()), self.delimiter, decimal)

    def head(self) -> Iterator[list[str]]:
        """The cells of the first records."""
        return (self.file.record(line, self.delimiter)[0] for line in range(self.first, len(self.file.head)))

    def locate(self, record: int) -> str:
        """The file and line on which a record starts."""
        before = record
        if self._quoted and record:
            reader = csv.reader(self._lines("replace"), delimiter=self.delimiter, skipinitialspace=True)
            try:
                next(islice(reader, record - 1, None), None)
                before = reader.line_num
            except csv.Error:
                pass
        return f"{self.file.path}, line {self.first + before + 1}"

    @cached_property
    def data(self) -> pa.Buffer:
        if self.lines is not None:
            return self.lines
        content, start = self.file.content, self.file.offset(self.first)
        tail = content[max(start, len(content) - 4096) :]
        # Old DOS programs end a file with Ctrl-Z.
        end = len(content) - len(tail) + len(_FOOTER.sub(b"", tail.rstrip(b"\r\n \x1a")))
        return pa.py_buffer(content)[start:end]

    def line_start(self, offset: int) -> int:
        """The start of the line of `data` that holds a byte."""
        start = self.file.offset(self.first)
        return max(self.file.content.rfind(b"\n", start, start + offset) + 1 - start, 0)

    @cached_property
    def _quoted(self) -> bool:
        return self._holds('"')

    def _holds(self, text: str) -> bool:
        if self.lines is not None:
            return text.encode() in self.lines.to_pybytes()
        return self.file.content.find(text.encode(), self.file.offset(self.first)) >= 0

    def _lines(self, errors: str = "strict") -> Iterator[str]:
        return io.TextIOWrapper(pa.BufferReader(self.data), encoding="utf-8", errors=errors, newline="")

    def _typed(self, wanted: Sequence[int], decimals: Collection[int]) -> list[arrow.Column] | None:
        """The columns, parsed as numbers where the first record has them; None if a later one does not."""
        first = self.file.record(self.first, self.delimiter)[0]
        whole = [at for at in wanted if at not in decimals and "".join(first[at : at + 1]).isdigit()]
        kinds = dict.fromkeys(decimals, pa.float64())
        if whole and not self._pads_numbers():
            kinds |= dict.fromkeys(whole, pa.uint32())
        try:
            return self._parsed(self.data, wanted, self._quoted, kinds)
        except pa.ArrowInvalid:
            return None

    def _pads_numbers(self) -> bool:
        """Whether any cell starts like 01 or 0x1, labels that Arrow would read as 1."""
        text = np.frombuffer(self.data, np.uint8)

        def pads(block: np.ndarray) -> bool:
            before, after = block[:-2], block[2:]
            zeros = (block[1:-1] == ord("0")) & ((before <= ord(",")) | (before == ord(self.delimiter)))
            return bool((zeros & (after >= ord("0")) & (after != ord(self.delimiter))).any())

        blocks = (text[at : at + BLOCK_BYTES + 2] for at in range(0, len(text), BLOCK_BYTES))
        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            return any(pool.map(pads, [np.append(np.uint8(0), text[:2]), *blocks]))

    def _parsed(
        self, data: pa.Buffer, wanted: Sequence[int], quoted: bool, kinds: Mapping[int, pa.DataType] | None = None
    ) -> list[arrow.Column]:
        types = {str(at): (kinds or {}).get(at, pa.string()) for at in wanted}
        table = arrow_csv.read_csv(
            pa.BufferReader(data),
            arrow_csv.ReadOptions(
                column_names=list(map(str, range(self.width))), block_size=max(1 << 20, self.width << 12)
            ),
            arrow_csv.ParseOptions(
                delimiter=self.delimiter,
                quote_char='"' if quoted else False,
                newlines_in_values=quoted,
                ignore_empty_lines=False,
            ),
            arrow_csv.ConvertOptions(column_types=types, include_columns=list(types), null_values=[""]),
        )
        return list(table.columns)

    def _without_gaps(self, lines: Iterator[str]) -> Iterator[str]:
        """Spaces hide an empty cell, so a short line may only lack cells at its end."""
        header = self.file.head[self.first - 1].rstrip() if self.first else ""
        starts = [word.start() for word in _WORD.finditer(header)] if "  " in header else []
        for number, line in enumerate(lines, self.first + 1):
            text = line.rstrip()
            count = len(_WORD.findall(text)) if "  " in text or text.startswith(" ") else self.width
            # Under a header that is aligned with it, a line may stop before the next column starts.
            if count < self.width and (len(starts) != self.width or len(text) > starts[count]):
                raise InputError(
                    f"{self.file.path}, line {number}: there are {count} cells where {self.width} are expected, "
                    'and spaces do not show which is empty. Write "" in its place, or use commas.'
                )
            yield line

    def _squared(self) -> pa.Buffer:
        """The records written again, each with `width` cells, which Arrow insists on."""
        # A last line of our own comes through as a record, unless a quote is left open.
        lines = self._without_gaps(self._lines()) if self.delimiter == " " else self._lines()
        reader = csv.reader(chain(lines, [_LAST]), delimiter=self.delimiter, skipinitialspace=True)
        squared = io.StringIO()
        writer = csv.writer(squared, delimiter=self.delimiter)
        start = line = self.first + 1
        try:
            for cells in reader:
                if cells == [_LAST]:
                    return pa.py_buffer(squared.getvalue().encode())
                if len(cells) > self.width and "".join(cells[self.width :]).strip():
                    raise InputError(
                        f"{self.file.path}, line {line}: there are {len(cells)} cells where {self.width} are "
                        f"expected. Put quotes around a cell that holds {self.delimiter!r}."
                    )
                writer.writerow(cells[: self.width] + [""] * (self.width - len(cells)))
                start, line = line, self.first + reader.line_num + 1
        except UnicodeError as error:
            raise files.not_text(self.file.path) from error
        except csv.Error:
            start = line
        raise InputError(f"{self.file.path}, line {start}: a quote is never closed. Close it, or remove it.")
