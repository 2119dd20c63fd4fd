"""Finds the columns that a reader wants, in a CSV file, a Parquet file or a data frame."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from ibe_opt.data import arrow
from ibe_opt.data.headers import header_key, is_index, resembles, spellings
from ibe_opt.data.numbers import Notation
from ibe_opt.data.opening import Opened, open_table
from ibe_opt.data.table import Spare, Table
from ibe_opt.errors import InputError, check_choice, suggestion
from ibe_opt.parts import spelling

_LABEL_COLUMNS = ("state", "action", "next_state", "id")
_PAYOFFS = {"reward", "cost"}


def read_table(
    source: Any,
    required: Sequence[str],
    optional: Sequence[str] = (),
    *,
    others: bool = False,
    columns: Mapping[str, str | None] | None = None,
    where: Mapping[str, Any] | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
) -> Table:
    """Read a file, a pandas, polars or Arrow table, or a map of columns.

    Parameters
    ----------
    required, optional
        Our names for the columns. Headers match whatever their case, spaces and underscores.
    others
        Keep every other column too, under its own header.
    columns
        The file's header for any of our names; None ignores that column.
    where
        Keep the rows whose cell, in each named column, is the value or one of the list.
    """
    columns, where = columns or {}, where or {}
    if decimal is not None:
        check_choice("decimal", decimal, (".", ","))
    for name in columns:
        check_choice("columns", name, [*required, *optional])
    opened = open_table(source, required, columns=columns, encoding=encoding)
    found = {name: _position(opened, name, columns) for name in (*required, *optional)}
    for name, position in found.items():
        if position is None and (name in required or columns.get(name) is not None):
            advice = f"Name the right one with `columns: {{{name}: HEADER}}`."
            raise _missing(opened, str(columns.get(name) or name), advice)
    used = {name: position for name, position in found.items() if position is not None}
    filters = {key: used[key] if key in used else _position(opened, str(key), {}) for key in where}
    rest = [at for at, name in enumerate(opened.header) if name and at not in (*used.values(), *filters.values())]
    undecided = tuple(name for name in optional if name not in used and name not in columns)
    _refuse_lookalikes(opened, rest, undecided, used)
    if others:
        kept_rest = [at for at in rest if not is_index(opened.header[at])]
        used |= {opened.header[at]: _position(opened, opened.header[at], {}) or at for at in kept_rest}
        rest = [at for at in rest if at not in kept_rest]
    kept = list(used)
    for key, position in filters.items():
        if position is None:
            raise _missing(opened, str(key), "Correct `where`.")
        used[f"where {key}"] = position
    notation = opened.body.notation(decimal) if opened.body else None
    unused, nameless = tuple(opened.header[at] for at in rest), _filled_without_header(opened)
    dropped = [*unused, *(f"number {at + 1}, which has no header" for at in nameless)]
    notes = (f"{opened.name}: columns that are not used: {', '.join(dropped[:20])}.",) if dropped else ()
    given_up = [name for name, header in columns.items() if header is None]
    left = [at for at in (*rest, *nameless) if not any(resembles(opened.header[at], name) for name in given_up)]
    spare = _spare(opened, used, left, undecided, where, notation)
    table = replace(_fetched(opened, used, notation), notes=notes, unused=unused, spare=spare)
    for key, wanted in where.items():
        table = _matching(table, key, wanted)
    table = table.only(*kept)
    table.encode(*filter(table.__contains__, _LABEL_COLUMNS))
    return _without_filler(table, {name: opened.header[used[name]] for name in table.cells})


def _fetched(opened: Opened, places: Mapping[str, int], notation: Notation | None, whole: bool = True) -> Table:
    positions = sorted(set(places.values()))
    fetched = dict(zip(positions, opened.fetch(positions, whole), strict=True))
    cells = {name: arrow.plain(fetched[at]) for name, at in places.items()}
    ordered = {name: fetched[at] for name, at in places.items() if getattr(fetched[at].type, "ordered", False)}
    return Table(opened.name, cells, opened.locate, notation, ordered=ordered)


def _spare(
    opened: Opened,
    used: Mapping[str, int],
    left: list[int],
    undecided: tuple[str, ...],
    where: Mapping[str, Any],
    notation: Notation | None,
) -> Spare:
    keys = {f"number {at + 1}": at for at in left if not is_index(opened.header[at])}

    def read(names: Sequence[str], whole: bool) -> Table:
        places = {name: {**used, **keys}[name] for name in (*names, *(f"where {key}" for key in where))}
        table = _fetched(opened, places, notation, whole)
        for key, wanted in where.items():
            coded = table.coded(f"where {key}")
            table = table.select(coded.having(spelling.positions(coded.texts, _values(wanted)) >= 0))
        return _without_filler(table.only(*names), {name: opened.header[places[name]] for name in names})

    def varies(key: str) -> bool:
        return len(_fetched(opened, {key: keys[key]}, notation).coded(key).texts) > 1

    return Spare({key: opened.header[at] for key, at in keys.items()}, undecided, read, varies)


def _filled_without_header(opened: Opened) -> list[int]:
    """Such columns as the first records show. The first is left out: pandas and R put row numbers there."""
    nameless = {at for at, name in enumerate(opened.header) if at and not name}
    records = opened.body.head() if nameless and opened.body else ()
    return sorted({at for record in records for at, cell in enumerate(record) if cell and at in nameless})


def _position(opened: Opened, name: str, columns: Mapping[str, str | None]) -> int | None:
    for key in spellings(name, columns):
        matches = [at for at, header in enumerate(opened.header) if header_key(header) == key]
        exact = [at for at in matches if opened.header[at] == columns.get(name, name)]
        if len(exact or matches) > 1:
            raise InputError(f"{opened.name} has two columns named {opened.header[matches[0]]!r}. Rename one.")
        if matches:
            return (exact or matches)[0]
    return None


def _refuse_lookalikes(opened: Opened, unused: list[int], absent: Sequence[str], used: Mapping[str, int]) -> None:
    """Left out, such a column would give a result that looks right: actions mixed, or every count 1."""
    for name, at in product(absent, unused):
        if resembles(header := opened.header[at], name) and not (name in _PAYOFFS and _PAYOFFS & used.keys()):
            raise InputError(
                f"{opened.name} has no column `{name}`, but has {header!r}. Read that as `{name}` with "
                f"`columns: {{{name}: {json.dumps(header, ensure_ascii=False)}}}`, or leave it out with "
                f"`columns: {{{name}: null}}`."
            )


def _missing(opened: Opened, name: str, advice: str) -> InputError:
    header = ", ".join(repr(cell[:40]) for cell in opened.header[:20] if cell)
    return InputError(f"{opened.name} has no column `{name}`. Its header is {header or 'empty'}. {advice}")


def _values(wanted: Any) -> list[str]:
    many = isinstance(wanted, Iterable) and not isinstance(wanted, str)
    return [str(value) for value in (wanted if many else [wanted])]


def _matching(table: Table, key: str, wanted: Any) -> Table:
    values = _values(wanted)
    coded = table.coded(f"where {key}")
    keep = spelling.positions(coded.texts, values) >= 0
    absent = [value for value, at in zip(values, spelling.positions(values, coded.texts), strict=True) if at < 0]
    if len(table) and not keep.any():
        advice = suggestion(values[0] if values else "", [text for text in coded.texts if text])
        raise InputError(f"{table.name}: `where` leaves no row, since none has {key} {' or '.join(values)}. {advice}")
    notes = (f"{table.name}: no row has {key} {' or '.join(absent)}.",) if absent else ()
    return replace(table.select(coded.having(keep)), notes=table.notes + notes)


def _without_filler(table: Table, headers: Mapping[str, str]) -> Table:
    """Drop rows that are empty, and those that repeat the header, as joined files do."""
    suspects, rows = table, None
    for name in sorted(headers, key=lambda name: name not in _LABEL_COLUMNS):
        coded = suspects.coded(name)
        fillers = {mark + text for mark in ("", "\ufeff") for text in ("", headers[name])}
        if fillers.isdisjoint(coded.texts):
            return table
        filler = [text in fillers for text in coded.texts]
        found = np.flatnonzero(coded.having(filler))
        suspects, rows = suspects.select(found), found if rows is None else rows[found]
    keep = np.ones(len(table), dtype=bool)
    keep[rows] = False
    return table.select(keep)
