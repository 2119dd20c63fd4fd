"""A wide matrix: a row for each state and a column for each next state, with or without labels."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ibe_opt import limits
from ibe_opt.arrays import Floats, Ints
from ibe_opt.data import arrow, numbers, workbooks
from ibe_opt.data.delimited import Body, TextFile, is_comment
from ibe_opt.data.table import listed
from ibe_opt.errors import InputError
from ibe_opt.parts import spelling

_TOTAL = re.compile(r"(?i)((grand|row|col|column)[ _]?)?(totals?|sums?)|all")


@dataclass(frozen=True, eq=False)
class Matrix:
    """`values` has a row for each of `rows` and a column for each of `columns`, which are labels.

    Each cell that `problems` tells of is NaN.
    """

    values: Floats
    rows: list[str]
    columns: list[str]
    labelled: bool
    are_counts: bool
    body: Body
    records: Ints
    notes: tuple[str, ...] = ()
    problems: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return self.body.file.name

    def locate(self, row: int | np.integer) -> str:
        return self.body.locate(int(self.records[row]))


def read_matrix(
    path: Path,
    sheet: str | None = None,
    *,
    counts: bool = False,
    encoding: str | None = None,
    decimal: str | None = None,
) -> Matrix:
    """A matrix of probabilities, or of `counts`."""
    workbooks.check_sheet(path, sheet)
    body, commented = _body(TextFile(path, encoding, decimal, sheet))
    name, word = body.file.name, "counts" if counts else "probabilities"
    advice = "Write a long table, which lists only the possible transitions."
    limits.check_size(f"Cells in {name}", body.width**2, limits.MAX_DENSE_ENTRIES, advice)
    cells = body.columns(range(body.width))
    height = len(cells[0])
    codes, distinct = arrow.encoded(
        pa.chunked_array([chunk for column in cells for chunk in arrow.chunks(column)], pa.string())
    )
    grid = codes.reshape(body.width, height).T
    written = arrow.bools(pc.match_substring_regex(distinct, r"\S"))[grid]
    records, used = np.flatnonzero(written.any(axis=1)), np.flatnonzero(written.any(axis=0))
    if not len(records):
        raise InputError(f"{name} holds no matrix. Give a row of {word} for each state.")
    grid = grid[np.ix_(records, used)]
    top, left = (
        [spelling.unescaped(cell) for cell in arrow.taken(distinct, edge).to_pylist()] for edge in (grid[0], grid[:, 0])
    )
    if commented is None:
        header, rows = _margins(top, left)
        grid, records = grid[header is not None :], records[header is not None :]
    else:
        rows = left if not _is_number(left[0]) or len(top) > len(left) else None
        header = commented[rows is not None and len(commented) == len(top) :]
    grid = grid[:, rows is not None :]
    indices = [str(index) for index in range(grid.shape[1])]
    columns = header or rows or indices
    if len(columns) != grid.shape[1] or len(rows or columns) != len(grid):
        raise InputError(
            f"{name} has {len(grid)} rows and {grid.shape[1]} columns of {word}. Give one of each for every "
            "state, or label both sides; then terminal states need no row."
        )
    if counts and commented is None and not _margins_are_plain(top, left, header, rows):
        raise InputError(
            f"{name}: its first row and column may be labels or counts. Label both sides, and write a word such as "
            "`from` in the corner."
        )
    matrix = Matrix(np.empty(0), rows or columns, columns, columns is not indices, counts, body, records)
    return _without_totals(_with_numbers(matrix, grid, distinct))


def _is_number(cell: str) -> bool:
    return numbers.is_number(cell, fractions=True)


def _margins_are_plain(top: list[str], left: list[str], header: list[str] | None, rows: list[str] | None) -> bool:
    """Counts have no total by which a wrong reading would show, so numbers are labels only where nothing else fits."""

    def count_up(cells: list[str]) -> bool:
        return len(cells) > 1 and any(cells == list(map(str, range(first, first + len(cells)))) for first in (0, 1))

    if header is None and rows is None:
        return not (count_up(top[1:]) and count_up(left[1:]))
    if header is None or rows is None:
        labels = header or rows or []
        return count_up(labels) or not any(map(_is_number, labels))
    return bool(top[0]) or not all(map(_is_number, header + rows)) or _overlap(rows, header) >= 0.5


def _with_numbers(matrix: Matrix, grid: Ints, distinct: arrow.Column) -> Matrix:
    """A blank or a dash is 0. A row that is NaN throughout, as 0/0 is, has no moves."""
    used = np.flatnonzero(np.bincount(grid.ravel(), minlength=len(distinct)))
    cells, codes = arrow.taken(distinct, used), np.searchsorted(used, np.arange(len(distinct)))[grid]
    texts = pc.replace_substring_regex(cells, r"^\s*[-–—]?\s*$", "0")
    texts = pc.replace_substring_regex(texts, r"^#DIV/0!$|^0/0$", "nan")
    parsed, mistakes = numbers.parse_numbers(texts, matrix.body.notation, fractions=True)
    told = np.logical_or.reduce([np.zeros(len(used), dtype=bool), *(wrong for wrong, _ in mistakes)])
    values, undefined = parsed[codes], (np.isnan(parsed) & ~told)[codes].all(axis=1)
    values[undefined] = 0
    mistakes.append((~told & ~(np.isfinite(parsed) & (parsed >= 0)), ". Give a number from 0."))
    width, problems = len(matrix.columns), []
    for wrong, advice in mistakes:

        def message(cell: int, advice: str = advice) -> str:
            what, text = "count" if matrix.are_counts else "probability", cells[int(codes.flat[cell])].as_py()
            place, state = matrix.locate(cell // width), matrix.columns[cell % width]
            return f"{place}: the {what} of state {state} is {text.strip()[:80]!r}{advice}"

        found = np.flatnonzero(wrong[codes] & ~undefined[:, None])
        problems += listed(found, codes.flat[found], message, lambda cell: matrix.locate(cell // width))
        values.flat[found] = np.nan
    notes = [
        f"{matrix.locate(row)}: the row holds no numbers, so it is taken to have no moves ({undefined.sum():,} in all)."
        for row in np.flatnonzero(undefined)[:1]
    ]
    return replace(matrix, values=values, notes=tuple(notes), problems=tuple(problems))


def _without_totals(matrix: Matrix) -> Matrix:
    """Drop a last row or column that is named as a total and is one. Under another name, both would be a state."""
    values, rows, columns = matrix.values, matrix.rows, matrix.columns
    has_row, has_column = (
        len(side) > 1 and side[-1].any() and np.allclose(side[:-1].sum(axis=0), side[-1], rtol=0.01)
        for side in (values, values.T)
    )
    if has_row and has_column and matrix.are_counts and len(rows) > 2 and not _TOTAL.fullmatch(rows[-1]):
        raise InputError(
            f"{matrix.locate(-1)}: this row and the last column are the totals of the others. Remove them."
        )
    height = len(rows) - bool(_TOTAL.fullmatch(rows[-1]) and (has_row or matrix.problems))
    width = len(columns) - bool(_TOTAL.fullmatch(columns[-1]) and (has_column or matrix.problems))
    if matrix.are_counts and any(_TOTAL.fullmatch(label) for label in rows[:height][-1:] + columns[:width][-1:]):
        raise InputError(f"{matrix.name}: its totals are not those of its counts. Correct them, or remove them.")
    if (height, width) == values.shape:
        return matrix
    notes = (*matrix.notes, f"{matrix.name}: its totals are left out.")
    return replace(matrix, values=values[:height, :width], rows=rows[:height], columns=columns[:width], notes=notes)


def _body(text: TextFile) -> tuple[Body, list[str] | None]:
    """The matrix without its title, and its header if that is a comment. Lower lines show the delimiter and width."""
    written = [line for line, content in enumerate(text.head) if content.strip(" \r\n\x1a\t;|,")]
    lines = [line for line in written if not is_comment(text.head[line])] or written
    if not lines:
        return Body(text, ",", 0, 1), None
    middle = lines[-1] if len(lines) < 4 else lines[-2]
    delimiter = next((mark for mark in text.delimiters if len(text.record(middle, mark)[0]) > 1), text.delimiters[0])
    records = {line: text.record(line, delimiter)[0] for line in lines}
    filled = {line: sum(map(bool, cells)) for line, cells in records.items()}
    least = max(filled[middle] - 1, min(filled[middle], 2))
    # Only words make a title: a row of numbers with cells missing is a mistake to report.
    titles = (line for line in lines if filled[line] < least and not all(map(_is_number, filter(None, records[line]))))
    # A corner and one label head a crosstab in which all moves end in one state.
    skipped = {line for line in titles if len(records[line]) != 2 or records[line][0]}
    first = next(line for line in lines if line not in skipped)
    body = Body(text, delimiter, first, max(len(records[line]) for line in lines if line >= first))
    if first and is_comment(text.head[first - 1]):
        # numpy.savetxt writes a header as a comment. Between spaces, only the rows' labels tell it from a remark.
        names = text.record(first - 1, delimiter)[0]
        names = names[1:] if delimiter == " " else [names[0][1:].strip(), *names[1:]]
        rows = [records[line][0] for line in lines if line >= first]
        fits = delimiter != " " and len(names) == body.width and all(map(_is_number, filter(None, records[first])))
        named = len(set(rows) & set(names)) == len(rows) and (len(names) < body.width or not _is_number(rows[0]))
        if fits or (named and body.width - len(names) in (0, 1)):
            return body, names
    return body, None


def _margins(top: list[str], left: list[str]) -> tuple[list[str] | None, list[str] | None]:
    """The labels of the columns and of the rows, from the first row and column; None where there are none."""

    def are_names(cells: list[str]) -> bool:
        return any(cell and not _is_number(cell) for cell in cells)

    def among(rows: list[str], header: list[str]) -> bool:
        return all(header) and len(set(header)) == len(header) and _overlap(rows, header) == 1

    # R calls numbered columns V1 or X1.
    if any(top in (["", *names], [*names, ""]) for names in ([letter + row for row in left[1:]] for letter in "VX")):
        return left[1:], left[1:]
    # R writes no cell above the rows' labels, so its header ends early.
    if len(top) > 1 and not top[-1] and among(left[1:], top[:-1]):
        return top[:-1], left[1:]
    if (
        not _is_number(top[0])
        and len(top) > 1
        and (among(left[1:], top[1:]) or (are_names(left[1:]) and are_names(top[1:])))
    ):
        return top[1:], left[1:]
    # A crosstab may have rows that it has no columns for.
    is_corner = not top[0] or (not _is_number(top[0]) and _overlap(left[1:], top[1:]) >= 0.5)
    if is_corner and len(top) > 1 and _are_labels(top[1:]) and all(left[1:]):
        return top[1:], left[1:]
    if len(top) == len(left) + 1 and _are_labels(left):
        return None, left
    if len(left) == len(top) + 1 and _are_labels(top):
        return top, None
    return (top if all(are_names([cell]) for cell in top) else None), None


def _overlap(rows: list[str], header: list[str]) -> float:
    return float(np.mean(spelling.positions(rows, header) >= 0)) if rows else 0.0


def _are_labels(cells: list[str]) -> bool:
    """Whether the spare row or column of an oblong is labels, and not one more of probabilities."""
    fractions = [cell for cell in cells if _is_number(cell) and not spelling.without_point(cell).lstrip("-").isdigit()]
    return all(cells) and len(set(cells)) == len(cells) and len(fractions) < max(len(cells) - 1, 1)
