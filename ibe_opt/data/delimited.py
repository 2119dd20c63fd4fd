"""Splits a text file into cells, as Arrow columns."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import csv as arrow_csv

from ibe_opt import limits
from ibe_opt.data import arrow, files, workbooks
from ibe_opt.data.numbers import Notation
from ibe_opt.errors import MOST_LISTED, InputError, also_checking

Bytes = NDArray[np.uint8]
_DELIMITERS = ("\t", ";", "|", ",", " ")
# The header is looked for this far into a file.
_HEAD_LINES, _HEAD_BYTES = 100, 1 << 20
_NARROW, _BLOCK_BYTES = 32, 1 << 19
# No UTF-8 text holds a lone surrogate.
_LAST = "\ud800"
_FOOTER = re.compile(rb"([\r\n]+# [^\r\n\t;|,]*)+$")
_WORD = re.compile(r'"[^"]*"|\S+')


def is_comment(line: str) -> bool:
    """Whether a line starts as numpy.savetxt starts its header and footer."""
    return line.startswith("# ") or line.strip() == "#"


class TextFile:
    """A file's bytes, or those of a workbook's sheet as text, and its first lines."""

    def __init__(
        self, path: Path, encoding: str | None = None, decimal: str | None = None, sheet: str | None = None
    ) -> None:
        self.content: files.Content
        self.delimiters: Sequence[str]
        if workbooks.is_workbook(path):
            read = workbooks.read_sheet(path, sheet, decimal)
            self.name, self.content, self.decimal = f"{path}, sheet {read.name}", read.content, decimal or read.decimal
            self.delimiters, self._unit = "\t", "row"
        else:
            self.name, self.content, self.decimal = str(path), files.utf8_content(path, encoding), decimal
            self.delimiters, self._unit = _DELIMITERS, "line"
        lines = self.content[:_HEAD_BYTES].splitlines(keepends=True)
        self.raw_head = (lines if len(self.content) <= _HEAD_BYTES else lines[:-1] or lines)[:_HEAD_LINES]
        try:
            self.head = [line.decode("utf-8-sig") for line in self.raw_head]
        except UnicodeError as error:
            raise files.not_text(path) from error
        if any("\0" in line for line in self.head):
            raise files.not_text(path)

    def place(self, line: int) -> str:
        """A line from 1, to open a message."""
        return f"{self.name}, {self._unit} {line}"

    def record(self, line: int, delimiter: str) -> tuple[list[str], int]:
        """The cells of the record that starts on a line of `head`, and the line after it."""
        reader = csv.reader(self.head[line:], delimiter=delimiter, skipinitialspace=True)
        try:
            return [cell.strip() for cell in next(reader, [])], line + reader.line_num
        except csv.Error:
            return [], line + 1


@dataclass(frozen=True)
class Body:
    """The records of `file` from line `first`, counted from 0, each of `width` cells.

    A line with too many cells is an error. If the body `is_lenient`, it is read as empty, and noted in `malformed`.
    """

    file: TextFile
    delimiter: str
    first: int
    width: int
    is_lenient: bool = False
    malformed: dict[int, str] = field(default_factory=dict)

    def columns(self, wanted: Sequence[int], whole: bool = True) -> list[arrow.Column]:
        """Some columns as text, with a row for each record, empty ones too: of the `whole` file, or of its start."""
        path, advice = self.file.name, "Check the delimiter, or write a long table."
        limits.check_size(f"Columns in {path}", self.width, limits.MAX_TABLE_COLUMNS, advice)
        text = self._text if whole else self._beginning()
        if not len(text):
            return [pa.nulls(0, pa.string()) for _ in wanted]
        if self.width > _NARROW:
            # Each short line is padded to the full width, which a small file could use to fill the memory.
            absent = max(int(np.count_nonzero(text == end)) for end in b"\r\n") * self.width - len(text)
            limits.check_size(f"Missing cells in {path}", absent, limits.MAX_DENSE_ENTRIES, "Remove empty rows.")
        with suppress(pa.ArrowInvalid):
            if (columns := self._if_regular(text, wanted)) is not None:
                return columns
        regular = io.StringIO()
        with also_checking(self.check_lines):
            csv.writer(regular, delimiter=self.delimiter).writerows(cells for _, cells in self._records(text))
        is_blank = not regular.getvalue().strip(f'{self.delimiter}"\r\n')
        if not self.is_lenient or len(self.malformed) > MOST_LISTED or is_blank:
            self.check_lines()
        try:
            return self._parsed(regular.getvalue().encode(), wanted, self.width, quoted=True)
        except pa.ArrowInvalid as error:
            raise InputError(f"{path} cannot be read as a table: {str(error)[:200]}") from error

    def check_lines(self) -> None:
        """Refuse the malformed lines that have been met."""
        problems = [f"{self.file.place(line)}: {text}" for line, text in islice(self.malformed.items(), MOST_LISTED)]
        if (more := len(self.malformed) - MOST_LISTED) > 0:
            problems.append(f"{self.file.name}: {more:,} more lines have too many cells.")
        if problems:
            raise InputError.of(problems)

    @property
    def notation(self) -> Notation:
        cells = chain.from_iterable(record[:100] for record in self.head())
        return Notation.of(cells, self.delimiter, self.file.decimal)

    def head(self) -> Iterator[list[str]]:
        """The cells of the first records."""
        return (self.file.record(line, self.delimiter)[0] for line in range(self.first, len(self.file.head)))

    def locate(self, record: int) -> str:
        """The file and line on which a record starts."""
        lines, later = self._lines
        with suppress(InputError):
            lines.extend(islice(later, max(record + 1 - len(lines), 0)))
        return self.file.place(lines[record] if record < len(lines) else self.first + record + 1)

    @cached_property
    def _lines(self) -> tuple[list[int], Iterator[int]]:
        """The lines of the first records, and those of the others. Only a quoted cell can span lines."""
        return [], (line for line, _ in (self._records(self._text) if self._holds('"') else ()))

    @cached_property
    def _start(self) -> int:
        return sum(map(len, self.file.raw_head[: self.first]))

    @cached_property
    def _text(self) -> Bytes:
        content = self.file.content
        tail = content[max(self._start, len(content) - 4096) :]
        # Old DOS programs end a file with Ctrl-Z.
        end = len(content) - len(tail) + len(_FOOTER.sub(b"", tail.rstrip(b"\r\n \x1a")))
        return np.frombuffer(content, np.uint8)[self._start : end]

    def _beginning(self) -> Bytes:
        block = self._text[:_BLOCK_BYTES]
        ends, quotes = np.flatnonzero(block == ord("\n")), np.flatnonzero(block == ord('"'))
        ends = ends[np.searchsorted(quotes, ends) % 2 == 0]
        return block[: ends[-1] + 1] if len(ends) and len(block) < len(self._text) else self._text

    def _holds(self, text: str) -> bool:
        return self.file.content.find(text.encode(), self._start) >= 0

    def _if_regular(self, text: Bytes, wanted: Sequence[int]) -> list[arrow.Column] | None:
        """The columns, if every line is laid out as the first is. Arrow refuses short and long lines itself."""
        quoted, spaced = self._holds('"'), f'{self.delimiter} "'
        # Arrow would misread a quote after a space, or one left open.
        if quoted and np.count_nonzero(text == ord('"')) % 2:
            return None
        if quoted and self._holds(spaced):
            if self.delimiter == " " or self._holds(f'{spaced}"'):
                return None
            text = np.frombuffer(text.tobytes().replace(spaced.encode(), spaced.replace(" ", "").encode()), np.uint8)
        elif self.delimiter == " " and not quoted and (text[0] == ord(" ") or self._holds("  ")):
            is_space = text == ord(" ")
            text = text[~(is_space & np.append(True, is_space[:-1] | (text[:-1] == ord("\n"))))]
        # Some programs end each line with a delimiter. After a space, that could hide a cell that was left out.
        width = self.width + (self.delimiter != " " and len(next(self.head(), ())) == self.width + 1)
        columns = self._parsed(text, [*wanted, *range(self.width, width)], width, quoted)
        is_blank = not any(pc.max(pc.binary_length(extra)).as_py() for extra in columns[len(wanted) :])
        return columns[: len(wanted)] if is_blank else None

    def _parsed(self, text: Bytes | bytes, wanted: Sequence[int], width: int, quoted: bool) -> list[arrow.Column]:
        names, types = list(map(str, range(width))), {str(at): pa.string() for at in wanted}
        buffer = pa.py_buffer(text)
        if len(text) < _HEAD_BYTES:
            # Arrow's threads may let go of it after a short program has ended, when a buffer of Python's is unsafe.
            buffer = pa.allocate_buffer(len(text))
            pa.FixedSizeBufferWriter(buffer).write(text)
        return arrow_csv.read_csv(
            pa.BufferReader(buffer),
            arrow_csv.ReadOptions(column_names=names, block_size=max(1 << 20, self.width << 12)),
            arrow_csv.ParseOptions(
                delimiter=self.delimiter, quote_char=quoted and '"', newlines_in_values=quoted, ignore_empty_lines=False
            ),
            arrow_csv.ConvertOptions(column_types=types, include_columns=list(types)),
        ).columns

    def _records(self, text: Bytes) -> Iterator[tuple[int, list[str]]]:
        """Each record's line and its `width` cells, slowly."""
        lines: Iterator[str] = io.TextIOWrapper(pa.BufferReader(pa.py_buffer(text)), "utf-8-sig", newline="")
        lines = self._without_gaps(lines) if self.delimiter == " " else lines
        # A last line of our own comes through as a record, unless a quote is left open.
        reader = csv.reader(chain(lines, [_LAST]), delimiter=self.delimiter, skipinitialspace=True)
        line = self.first + 1
        try:
            for cells in reader:
                if cells == [_LAST]:
                    return
                if cells and _LAST in cells[-1]:
                    break
                if len(cells) > self.width and "".join(cells[self.width :]).strip():
                    self.malformed[line] = (
                        f"there are {len(cells)} cells where {self.width} are expected. "
                        f"Put quotes around a cell that holds {self.delimiter!r}."
                    )
                    cells = []
                yield line, cells[: self.width] + [""] * (self.width - len(cells))
                line = self.first + reader.line_num + 1
        except UnicodeError as error:
            raise files.not_text(self.file.name) from error
        except csv.Error:
            pass  # A cell too long for the parser has run on from an open quote.
        raise InputError(f"{self.file.place(line)}: a quote is never closed. Close it, or remove it.")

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
                    f"{self.file.place(number)}: there are {count} cells where {self.width} are expected, "
                    'and spaces do not show which is empty. Write "" in its place, or use commas.'
                )
            yield line
