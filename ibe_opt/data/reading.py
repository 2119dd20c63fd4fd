"""Finds the columns that a reader wants, in a CSV file, a workbook, a Parquet file or a data frame."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import chain, product
from typing import Any

import numpy as np

from ibe_opt.data import arrow
from ibe_opt.data.headers import Columns, header_key, headers_for, is_index, resembles, spellings
from ibe_opt.data.joined_labels import with_joined
from ibe_opt.data.numbers import Notation
from ibe_opt.data.opening import Opened, open_table
from ibe_opt.data.table import Spare, Table
from ibe_opt.errors import InputError, check_choice, suggestion
from ibe_opt.parts import spelling
from ibe_opt.strictness import is_strict

_LABEL_COLUMNS = ("state", "action", "next_state", "id")
_PAYOFFS = {"reward", "cost"}


def read_table(
    source: Any,
    required: Sequence[str],
    optional: Sequence[str] = (),
    *,
    others: bool = False,
    columns: Columns | None = None,
    where: Mapping[str, Any] | None = None,
    **opening: Any,
) -> Table:
    """Read a file, a pandas, polars or Arrow table, or a map of columns.

    Parameters
    ----------
    required, optional
        Our names for the columns. Headers match whatever their case, spaces and underscores.
    others
        Keep every other column too, under its own header.
    columns
        The file's header for any of our names, or a list of those that make up one label; None ignores that column.
    where
        Keep the rows whose cell, in each named column, is the value or one of the list.
    opening
        `encoding`, `decimal` and `sheet`. A reader that is `lenient` must call the table's `check_lines`.
    """
    columns, where = columns or {}, where or {}
    for name in columns:
        check_choice("columns", name, [*required, *optional])
    opened = open_table(source, required, columns=columns, **opening)
    notation = opened.body.notation if opened.body else None
    parts = _parts(opened, columns)
    if parts:
        opened = with_joined(opened, parts, notation)
        columns = {**columns, **dict(zip(parts, opened.header[-len(parts) :], strict=True))}
    found = {name: _position(opened, name, columns) for name in (*required, *optional)}
    used = {name: position for name, position in found.items() if position is not None}
    filters = {key: used[key] if key in used else _position(opened, str(key), {}) for key in where}
    # The parts of a state are also its features.
    taken = {*used.values(), *filters.values(), *(() if others else chain.from_iterable(parts.values()))}
    rest = [at for at, name in enumerate(opened.header) if name and at not in taken]
    undecided = tuple(name for name in optional if name not in used and name not in columns)
    problems = [
        _missing(opened, (headers_for(name, columns) or [name])[0], _naming(name))
        for name, position in found.items()
        if position is None and (name in required or columns.get(name) is not None)
    ]
    problems += [_missing(opened, str(key), "Correct `where`.") for key, at in filters.items() if at is None]
    if problems := problems + _lookalikes(opened, rest, undecided, used):
        raise InputError.of(problems)
    if others:
        kept_rest = [at for at in rest if not is_index(opened.header[at])]
        used |= {opened.header[at]: _position(opened, opened.header[at], {}) or at for at in kept_rest}
        rest = [at for at in rest if at not in kept_rest]
    kept = list(used)
    used |= {f"where {key}": at for key, at in filters.items() if at is not None}
    unused, nameless = tuple(opened.header[at] for at in rest), opened.nameless
    dropped = [*unused, *(f"number {at + 1}, which has no header" for at in nameless)]
    notes = (f"{opened.name}: columns that are not used: {', '.join(dropped[:20])}.",) if dropped else ()
    given_up = [name for name, header in columns.items() if header is None]
    left = [at for at in (*rest, *nameless) if not any(resembles(opened.header[at], name) for name in given_up)]
    spare = _spare(opened, used, left, undecided, where, notation)
    table = replace(_fetched(opened, used, notation), notes=notes, unused=unused, spare=spare, joined=tuple(parts))
    table = replace(table, check_lines=opened.body.check_lines) if opened.body else table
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
    keys = {f"number {at + 1}": at for at in left if is_strict() and not is_index(opened.header[at])}

    def read(names: Sequence[str], whole: bool) -> Table:
        places = {name: {**used, **keys}[name] for name in (*names, *(f"where {key}" for key in where))}
        table = _fetched(opened, places, notation, whole)
        for key, wanted in where.items():
            coded = table.coded(f"where {key}")
            table = table.select(coded.having(spelling.positions(coded.texts, _values(wanted)) >= 0))
        return _without_filler(table.only(*names), {name: opened.header[places[name]] for name in names})

    def read_all(names: Sequence[str], whole: bool) -> Table:
        return _fetched(opened, {name: keys[name] for name in names}, notation, whole)

    @cache
    def varies(key: str) -> bool:
        return len(read_all([key], True).coded(key).texts) > 1

    return Spare({key: opened.header[at] for key, at in keys.items()}, undecided, read, read_all, varies)


def _parts(opened: Opened, columns: Columns) -> dict[str, list[int]]:
    """The positions of the columns that make up each label that has several."""
    parts: dict[str, list[int]] = {}
    for name in columns:
        if len(headers := headers_for(name, columns)) > 1 and name not in (*_LABEL_COLUMNS, "episode"):
            raise InputError(f"`columns` gives `{name}` several headers, but only a label has parts. Give one.")
        for header in headers if len(headers) > 1 else ():
            if (position := _position(opened, name, {name: header})) is None:
                raise InputError(_missing(opened, header, f"Correct the list for `{name}` in `columns`."))
            parts.setdefault(name, []).append(position)
    return parts


def _position(opened: Opened, name: str, columns: Columns) -> int | None:
    for key in spellings(name, columns):
        matches = [at for at, header in enumerate(opened.header) if header_key(header) == key]
        exact = [at for at in matches if [opened.header[at]] == (headers_for(name, columns) or [name])]
        if len(exact or matches) > 1:
            raise InputError(f"{opened.name} has two columns named {opened.header[matches[0]]!r}. Rename one.")
        if matches:
            return (exact or matches)[0]
    return None


def _lookalikes(opened: Opened, unused: list[int], absent: Sequence[str], used: Mapping[str, int]) -> list[str]:
    """Left out, such a column would give a result that looks right: actions mixed, or every count 1."""
    return [
        f"{opened.name} has no column `{name}`, but has {header!r}. Read that as `{name}` with "
        f"`columns: {{{name}: {json.dumps(header, ensure_ascii=False)}}}`, or leave it out with "
        f"`columns: {{{name}: null}}`."
        for name, header in product(absent, (opened.header[at] for at in unused))
        if is_strict() and resembles(header, name) and not (name in _PAYOFFS and _PAYOFFS & used.keys())
    ]


def _missing(opened: Opened, name: str, advice: str) -> str:
    header = ", ".join(repr(cell[:40]) for cell in opened.header[:20] if cell)
    return f"{opened.name} has no column `{name}`. Its header is {header or 'empty'}. {advice}"


def _naming(name: str) -> str:
    instead = " If each id's rows are in order and a step apart, add `columns: {time: null}`." * (name == "time")
    return f"Name the right one with `columns: {{{name}: HEADER}}`.{instead}"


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
