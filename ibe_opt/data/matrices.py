"""Wide matrices: a row for each state and a column for each next state, with or without labels."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ibe_opt import limits
from ibe_opt.arrays import Floats, Ints
from ibe_opt.data import arrow
from ibe_opt.data.delimited import DELIMITERS, Body, TextFile, is_comment
from ibe_opt.data.numbers import Notation, is_number, parse_numbers
from ibe_opt.data.parsed_model import ParsedModel
from ibe_opt.data.transitions import merged
from ibe_opt.errors import InputError, suggestion
from ibe_opt.parts import spelling
from ibe_opt.parts.labels import Labels, labels_of


@dataclass(frozen=True, eq=False)
class _Matrix:
    """`values` has a row for each of `rows` and a column for each of `columns`, which are labels."""

    values: Floats
    rows: list[str]
    columns: list[str]
    labelled: bool
    body: Body
    records: Ints

    def locate(self, row: int | np.integer) -> str:
        return self.body.locate(int(self.records[row]))


def read_matrices(paths: Mapping[str, Path], *, encoding: str | None = None, decimal: str | None = None) -> ParsedModel:
    """One matrix for each action. A zero is no possible transition, and a row of zeros is a missing action."""
    if not paths:
        raise InputError("`matrix` names no file. Give one, or one for each action.")
    matrices = [_read(path, encoding, decimal) for path in paths.values()]
    named = next((matrix for matrix in matrices if matrix.labelled), matrices[0])
    states, actions = labels_of("state", named.columns, keep_order=True), Labels("action", len(paths), paths)
    limits.check_model_size(len(states), len(actions))
    parts, origins, notes = [], [], []
    for action, matrix in enumerate(matrices):
        path = matrix.body.file.path
        if len(matrix.columns) != len(states):
            raise InputError(
                f"{path} has {len(matrix.columns)} states, but {named.body.file.path} has {len(states)} distinct "
                "ones. Give every matrix a column for each state."
            )
        origin: Ints = np.arange(len(states))
        target = origin
        if matrix.labelled:
            origin, target = (_places(matrix, side, states) for side in ("row", "column"))
        elif named.labelled:
            notes.append(f"{path} has no labels, so its states are taken in the order of {named.body.file.path}.")
        rows, columns = np.nonzero(matrix.values)
        parts.append((origin[rows] * len(actions) + action, target[columns], matrix.values[rows, columns]))
        origins.append(origin)
    pair, next_state, probability = map(np.concatenate, zip(*parts, strict=True))
    kernel, _ = merged(pair, next_state, probability, None, (len(states) * len(actions), len(states)))

    def locate(pair: int) -> str:
        state, action = divmod(pair, len(actions))
        return matrices[action].locate(np.argmax(origins[action] == state))

    return ParsedModel(kernel, states, actions, notes=tuple(notes), locate=locate)


def _places(matrix: _Matrix, side: str, states: Labels) -> Ints:
    labels = matrix.rows if side == "row" else matrix.columns
    found, seen = spelling.positions(labels, states), set()
    for at, (label, state) in enumerate(zip(labels, found.tolist(), strict=True)):
        if state < 0 or state in seen:
            place = matrix.locate(at) if side == "row" else matrix.body.file.path
            problem = f"is not a state. {suggestion(label, list(states))}" if state < 0 else "is repeated. Keep one."
            raise InputError(f"{place}: the {side} label {label!r} {problem}")
        seen.add(state)
    return found


def _read(path: Path, encoding: str | None, decimal: str | None) -> _Matrix:
    body, commented = _body(TextFile(path, encoding))
    advice = "Write a long table, which lists only the possible transitions."
    limits.check_size(f"Cells in {path}", body.width**2, limits.MAX_DENSE_ENTRIES, advice)
    cells = body.columns(range(body.width))
    height = len(cells[0])
    codes, distinct = arrow.encoded(
        pa.chunked_array([chunk for column in cells for chunk in arrow.chunks(column)], pa.string())
    )
    grid = codes.reshape(body.width, height).T
    written = arrow.bools(pc.match_substring_regex(distinct, r"\S"))[grid]
    records, used = np.flatnonzero(written.any(axis=1)), np.flatnonzero(written.any(axis=0))
    if not len(records):
        raise InputError(f"{path} holds no matrix. Give a row of probabilities for each state.")
    grid = grid[np.ix_(records, used)]
    top, left = (
        [spelling.unescaped(cell) for cell in arrow.taken(distinct, edge).to_pylist()] for edge in (grid[0], grid[:, 0])
    )
    if commented is None:
        header, rows = _margins(top, left)
        grid, records = grid[header is not None :], records[header is not None :]
    else:
        rows = left if not is_number(left[0]) or len(top) > len(left) else None
        header = commented[rows is not None and len(commented) == len(top) :]
    grid = grid[:, rows is not None :]
    indices = [str(index) for index in range(grid.shape[1])]
    columns = header or rows or indices
    if len(columns) != grid.shape[1] or len(rows or columns) != len(grid):
        raise InputError(
            f"{path} has {len(grid)} rows and {grid.shape[1]} columns of probabilities. Give one of each for every "
            "state, and no totals; with labels on both sides, terminal states need no row."
        )
    values = _numbers(arrow.taken(distinct, grid.ravel()), body, records, columns, body.notation(decimal))
    return _Matrix(values, rows or columns, columns, columns is not indices, body, records)


def _numbers(cells: arrow.Column, body: Body, records: Ints, columns: list[str], notation: Notation) -> Floats:
    def describe(cell: int) -> str:
        row, column = divmod(cell, len(columns))
        place, text = body.locate(int(records[row])), cells[cell].as_py().strip()[:80]
        return f"{place}: the probability of state {columns[column]} is {repr(text) if text else 'empty'}"

    values = parse_numbers(cells, notation, describe)
    if (wrong := ~(np.isfinite(values) & (values >= 0))).any():
        raise InputError(f"{describe(int(np.argmax(wrong)))}. Give a number from 0, and 0 where it cannot happen.")
    return values.reshape(len(records), len(columns))


def _body(text: TextFile) -> tuple[Body, list[str] | None]:
    """The matrix without its title, and its header if that is a comment. Lower lines show the delimiter and width."""
    written = [line for line, content in enumerate(text.head) if content.strip(" \r\n\x1a\t;|,")]
    lines = [line for line in written if not is_comment(text.head[line])] or written
    if not lines:
        return Body(text, ",", 0, 1), None
    middle = lines[-1] if len(lines) < 4 else lines[-2]
    delimiter = next((mark for mark in DELIMITERS if len(text.record(middle, mark)[0]) > 1), ",")
    records = {line: text.record(line, delimiter)[0] for line in lines}
    filled = {line: sum(map(bool, cells)) for line, cells in records.items()}
    least = max(filled[middle] - 1, min(filled[middle], 2))
    # Only words make a title: a row of numbers with cells missing is a mistake to report.
    first = next(line for line in lines if filled[line] >= least or all(map(is_number, filter(None, records[line]))))
    body = Body(text, delimiter, first, max(len(records[line]) for line in lines if line >= first))
    if first and is_comment(text.head[first - 1]):
        # numpy.savetxt writes a header as a comment. Between spaces, only the rows' labels tell it from a remark.
        names = text.record(first - 1, delimiter)[0]
        names = names[1:] if delimiter == " " else [names[0][1:].strip(), *names[1:]]
        rows = [records[line][0] for line in lines if line >= first]
        fits = delimiter != " " and len(names) == body.width and all(map(is_number, filter(None, records[first])))
        named = len(set(rows) & set(names)) == len(rows) and (len(names) < body.width or not is_number(rows[0]))
        if fits or (named and body.width - len(names) in (0, 1)):
            return body, names
    return body, None


def _margins(top: list[str], left: list[str]) -> tuple[list[str] | None, list[str] | None]:
    """The labels of the columns and of the rows, from the first row and column; None where there are none."""

    def are_names(cells: list[str]) -> bool:
        return any(cell and not is_number(cell) for cell in cells)

    def among(rows: list[str], header: list[str]) -> bool:
        return bool(rows) and len(set(header)) == len(header) and bool((spelling.positions(rows, header) >= 0).all())

    # R writes no cell above the rows' labels, so its header ends early.
    if len(top) > 1 and not top[-1] and among(left[1:], top[:-1]):
        return top[:-1], left[1:]
    if (
        not is_number(top[0])
        and len(top) > 1
        and (among(left[1:], top[1:]) or (are_names(left[1:]) and are_names(top[1:])))
    ):
        return top[1:], left[1:]
    if len(top) == len(left) + 1 and _are_labels(left):
        return None, left
    if len(left) == len(top) + 1 and _are_labels(top):
        return top, None
    if not top[0] and len(top) > 1 and _are_labels(top[1:]):
        return top[1:], left[1:]
    return (top if all(are_names([cell]) for cell in top) else None), None


def _are_labels(cells: list[str]) -> bool:
    """Whether the spare row or column of an oblong is labels, and not one more of probabilities."""
    fractions = [cell for cell in cells if is_number(cell) and not spelling.without_point(cell).lstrip("-").isdigit()]
    return all(cells) and len(set(cells)) == len(cells) and len(fractions) < max(len(cells) - 1, 1)
