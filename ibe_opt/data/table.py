"""A table's columns, read as labels, numbers or flags, with errors that name the file and line."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from itertools import compress

import numpy as np
import pyarrow as pa

from ibe_opt.arrays import Bools, Floats, Ints
from ibe_opt.data import arrow
from ibe_opt.data.numbers import Notation, parse_numbers
from ibe_opt.errors import MOST_LISTED, InputError, in_words, suggestion
from ibe_opt.parts import spelling
from ibe_opt.parts.labels import Labels, labels_of

_TRUE, _FALSE = ("true", "t", "yes", "y", "1"), ("false", "f", "no", "n", "0", "")
# Below this many rows, threads cost more than they save.
_THREADED_ROWS = 200_000
# Between the parts of a label that several columns make up.
SEPARATOR = "|"
# In other columns 1/2024 may be a month, and 120/80 a blood pressure.
_FRACTIONS = ("probability", "propensity", "reward", "cost", "bound", "lower", "upper", "weight")
_LINES_LISTED = 10


def as_flag(text: str) -> bool | None:
    """What a cell means as a flag; None if it is no flag."""
    word = spelling.without_point(spelling.as_seen(text)).lower()
    return word in _TRUE if word in (*_TRUE, *_FALSE) else None


def listed(rows: Ints, kinds: Ints, message: Callable[[int], str], locate: Callable[[int], str]) -> list[str]:
    """The `message` of the first of `rows` of each kind, with the lines of the others."""
    firsts = np.sort(np.unique(kinds, return_index=True)[1])
    problems, left = [], len(rows)
    for first in firsts[:MOST_LISTED]:
        own = rows[kinds == kinds[first]]
        lines = (locate(int(row)).rpartition(", ")[2] for row in own[1:])
        others = f" The same goes for {in_words(lines, len(own) - 1, _LINES_LISTED)}." if len(own) > 1 else ""
        problems.append(message(int(own[0])) + others)
        left -= len(own)
    if left:
        problems.append(f"{locate(int(rows[firsts[MOST_LISTED]]))}: from here on, {left:,} more have such a mistake.")
    return problems


@dataclass(frozen=True, eq=False)
class Coded:
    """A column as `texts[codes]`. Every text occurs, and an empty cell is ""."""

    codes: Ints
    texts: list[str]

    def having(self, wanted: Bools | list[bool]) -> Bools:
        """The rows whose text `wanted` marks."""
        marks = np.asarray(wanted, dtype=bool)
        return marks[self.codes] if marks.any() else np.zeros(len(self.codes), dtype=bool)

    def select(self, rows: Ints) -> Coded:
        codes, used = self.codes[rows], np.zeros(len(self.texts), dtype=bool)
        # In a long column a sample shows them all, as a rule.
        for sample in (codes[::31], codes):
            used[sample] = True
            if used.all():
                return Coded(codes, self.texts)
        return Coded((np.cumsum(used, dtype=np.int32) - 1)[codes], list(compress(self.texts, used.tolist())))


@dataclass(frozen=True, eq=False)
class Spare:
    """The columns that a reader left out, for checks of their content.

    Attributes
    ----------
    headers
        The header of each, under a key that is none of our names. It may be empty.
    undecided
        Our optional columns that the table lacks, and that `columns` does not give up.
    read
        The table again in the file's order, with some of those keys and of our names; if the second argument is
        false, only its first thousands of rows.
    read_all
        The same with a row for each record, whatever `where` says, which is quicker.
    varies
        Whether one of them has several values anywhere in the file.
    """

    headers: Mapping[str, str]
    undecided: tuple[str, ...]
    read: Callable[[Sequence[str], bool], Table]
    read_all: Callable[[Sequence[str], bool], Table]
    varies: Callable[[str], bool]


@dataclass(frozen=True, eq=False)
class Table:
    """Columns under our names for them. Get one from `reading.read_table`.

    Attributes
    ----------
    name
        The file, or "The frame".
    notes
        Whatever was left out on the way in.
    unused
        The headers of the file's other columns. `spare` reads them.
    notation
        How a text file writes numbers. None for frames, whose text is taken exactly.
    ordered
        The columns that came as ordered Categoricals, in that form.
    joined
        The columns whose labels have several parts.
    check_lines
        Refuses the lines that could not be split, and were left out.
    """

    name: str
    cells: Mapping[str, arrow.Column]
    locate_record: Callable[[int], str]
    notation: Notation | None = None
    notes: tuple[str, ...] = ()
    unused: tuple[str, ...] = ()
    records: Ints | None = None
    ordered: Mapping[str, arrow.Column] = field(default_factory=dict)
    spare: Spare | None = None
    joined: tuple[str, ...] = ()
    check_lines: Callable[[], None] = lambda: None
    _coded: dict[str, Coded] = field(default_factory=dict, repr=False)

    def __len__(self) -> int:
        return len(next(iter(self.cells.values()), ())) if self.records is None else len(self.records)

    def __contains__(self, column: object) -> bool:
        return column in self.cells

    def locate(self, row: int | np.integer) -> str:
        """The file and line of a row, to open a message."""
        return self.locate_record(int(row if self.records is None else self.records[row]))

    def describe(self, column: str, row: int | np.integer) -> str:
        """Where a cell is and what it holds, to open a message."""
        text = self._text(self.cells[column][int(row if self.records is None else self.records[row])].as_py())
        return f"{self.locate(row)}: `{column}` is {repr(text[:80]) if text else 'empty'}"

    def problems(self, column: str, wrong: Bools, ending: str | Callable[[int], str]) -> list[str]:
        """A message for each distinct cell in the rows that `wrong` marks. `ending` follows what a row holds."""
        if not wrong.any():
            return []

        def message(row: int) -> str:
            return self.describe(column, row) + (ending if isinstance(ending, str) else ending(row))

        kinds = self.only(column).select(wrong).coded(column).codes
        return listed(np.flatnonzero(wrong), kinds, message, self.locate)

    def refuse(self, column: str, wrong: Bools, advice: str, *, once: bool = False) -> None:
        """Raise an error for the rows that `wrong` marks, if any; for the first alone if one key settles them all."""
        if once and wrong.any():
            raise InputError(f"{self.describe(column, np.argmax(wrong))}. {advice}")
        if problems := self.problems(column, wrong, f". {advice}"):
            raise InputError.of(problems)

    def select(self, rows: Bools | Ints) -> Table:
        """Some rows, which keep their lines."""
        chosen = np.flatnonzero(rows) if rows.dtype == bool else np.asarray(rows, dtype=np.intp)
        coded = {column: known.select(chosen) for column, known in self._coded.items()}
        return replace(self, records=chosen if self.records is None else self.records[chosen], _coded=coded)

    def only(self, *columns: str) -> Table:
        coded = {column: known for column, known in self._coded.items() if column in columns}
        return replace(self, cells={column: self.cells[column] for column in columns}, _coded=coded)

    def column(self, column: str) -> arrow.Column:
        return self.cells[column] if self.records is None else arrow.taken(self.cells[column], self.records)

    def coded(self, column: str) -> Coded:
        """A column's labels, as typed."""
        if column not in self._coded:
            try:
                codes, distinct = arrow.encoded(self.column(column))
                cells = distinct.to_pylist()
                # Ids can be many, and seldom need cleaning.
                is_clean = arrow.is_text(distinct) and not distinct.null_count and "".join(cells).isalnum()
                self._coded[column] = Coded(codes, cells if is_clean else list(map(self._text, cells)))
            except (pa.ArrowException, ValueError, OverflowError) as error:
                kind = self.cells[column].type
                raise InputError(f"{self.name}: `{column}` holds {kind}. Give text or numbers.") from error
        return self._coded[column]

    def encode(self, *columns: str) -> None:
        """Prepare several columns for `coded` side by side."""
        if len(self) >= _THREADED_ROWS:
            with ThreadPoolExecutor(pa.cpu_count()) as pool:
                list(pool.map(self.coded, columns))

    def looked_at(self, keys: Sequence[str]) -> Table:
        """The same rows, with some spare columns in place of ours."""
        assert self.spare is not None
        return replace(self, cells=self.spare.read_all(keys, True).cells, _coded={})

    def empty(self, column: str) -> Bools:
        coded = self.coded(column)
        return coded.having([not text for text in coded.texts] if "" in coded.texts else [])

    def labels(self, kind: str, *columns: str) -> Labels:
        """The distinct labels in some columns, in natural order."""
        return labels_of(kind, (text for column in columns for text in self.coded(column).texts if text))

    def orders(self, column: str) -> list[list[str]]:
        """The categories of each chunk of an ordered Categorical; none for any other column."""
        pieces = arrow.chunks(self.ordered[column]) if column in self.ordered else []
        return [list(map(self._text, piece.dictionary.to_pylist())) for piece in pieces]

    def _lookup(self, column: str, labels: Labels) -> Ints:
        """The position among `labels` of each of `coded(column).texts`. An unknown label is an error."""
        coded = self.coded(column)
        found = spelling.positions(coded.texts, labels)

        def ending(row: int) -> str:
            if not (text := coded.texts[coded.codes[row]]):
                return f". Give each row its {labels.kind}, or remove the row."
            return f", but the model has no such {labels.kind}. {suggestion(text, list(labels))}"

        if (found < 0).any():
            raise InputError.of(self.problems(column, coded.having(found < 0), ending))
        return found

    def known(self, column: str, labels: Labels | Sequence[str]) -> Bools:
        """The rows whose cell is one of `labels`."""
        coded = self.coded(column)
        return coded.having(spelling.positions(coded.texts, labels) >= 0 if len(labels) else [])

    def indices(self, column: str, labels: Labels) -> Ints:
        """Each row's position among `labels`. The array may be the table's own, so it must not be changed."""
        found = self._lookup(column, labels)
        return arrow.recoded(self.coded(column).codes, found)

    def parsed(self, column: str) -> tuple[Floats, list[tuple[Bools, str]]]:
        """A column's numbers, with NaN for any other cell, and its mistakes as `parse_numbers` gives them."""
        cells = self.column(column)
        if arrow.is_text(cells):
            return parse_numbers(cells, self.notation or Notation(), fractions=column in _FRACTIONS)
        try:
            return arrow.floats(cells), []
        except pa.ArrowException as error:
            raise InputError(f"{self.name}: `{column}` holds {cells.type}. Give numbers.") from error

    def has_numbers(self, column: str) -> bool:
        """Whether any of the first filled cells is a number, so that one mistyped cell is an error and not a name."""
        for table in (self.select(np.arange(min(len(self), 100))), self):
            try:
                values, mistakes = table.parsed(column)
            except InputError:
                return False
            if (filled := np.logical_or.reduce([~np.isnan(values), *(rows for rows, _ in mistakes)])).any():
                return not np.isnan(values[filled][:5]).all()
        return False

    def numbers(self, column: str, *, empty: bool = False, infinite: bool = False, negative: bool = True) -> Floats:
        """A column's numbers. The options say what is allowed; an empty cell is NaN."""
        values, mistakes = self.parsed(column)
        if not np.isfinite(values).all():
            if not empty:
                told = np.logical_or.reduce([rows for rows, _ in mistakes])
                mistakes.append((np.isnan(values) & ~told, ". Give a number."))
            if not infinite:
                mistakes.append((np.isinf(values), ". Give a finite number."))
        if not negative:
            mistakes.append((values < 0, ". Give a number from 0."))
        if problems := [text for rows, end in mistakes for text in self.problems(column, rows, end)]:
            raise InputError.of(problems)
        return values

    def flags(self, column: str) -> Bools:
        """A column of true or false, yes or no, 1 or 0. An empty cell is false."""
        coded = self.coded(column)
        meanings = list(map(as_flag, coded.texts))
        self.refuse(column, coded.having([meaning is None for meaning in meanings]), "Give true or false, or 1 or 0.")
        return coded.having(list(map(bool, meanings)))

    def _text(self, cell: object) -> str:
        if cell is None or cell != cell:
            return ""
        text = str(cell)
        if self.notation is None:
            return "" if text.isspace() else text
        return spelling.unescaped(text)
