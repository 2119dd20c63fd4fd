"""Asks about an unused column whose content could change the answer, whatever its header."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa

from ibe_opt.arrays import Floats, Ints
from ibe_opt.data import arrow, end_flags, moves, resets
from ibe_opt.data.action_columns import MOST_MOVES, may_be_actions
from ibe_opt.data.count_columns import possible_counts, totals_by_pair
from ibe_opt.data.end_flags import CUT_SHORT, Flag, Series, is_covariate
from ibe_opt.data.headers import resembles
from ibe_opt.data.moves import Moves, among, distinct
from ibe_opt.data.numbers import is_number
from ibe_opt.data.table import Spare, Table, as_flag
from ibe_opt.data.transitions import Transitions
from ibe_opt.errors import InputError
from ibe_opt.parts import spelling
from ibe_opt.parts.labels import Labels

# A sample that `where` leaves with fewer rows, or a flag that it shows less often, is judged on the whole table.
_ENOUGH_ROWS, _ENOUGH_FLAGS = 1000, 20


def check_log(table: Table) -> None:
    """Refuse a log with an unused column that may hold counts or probabilities, or end episodes."""
    resets.check_reset_rows(table)
    if (sample := _Sample.of(table)) is None:
        return
    if "count" in sample.spare.undecided:
        _check_is_no_model(sample)
        _check_counts(sample)
    for flag, seen in sample.flags():
        if CUT_SHORT.search(flag.header):
            if flag.is_true:
                resets.check_time_limits(flag.rows, flag.header, seen)
        elif "terminated" in sample.spare.undecided and end_flags.ends_log(flag, seen):
            raise _flag_error(seen.table, flag)
    if "terminated" in table or "terminated" in sample.spare.undecided:
        for key in sample.keys:
            resets.check_episode_ends(key, sample.spare.headers[key], sample.first)


def check_actions(table: Table, listed: Transitions) -> None:
    """Refuse a log or panel that defines a model of one action, if an unused column may hold several."""
    if (spare := table.spare) is None or not spare.headers or "action" not in spare.undecided:
        return
    records = np.arange(len(table)) if table.records is None else table.records
    cells = spare.read_all(list(spare.headers), False)
    keys, rows = _readable(cells, spare), np.flatnonzero(records < len(cells))
    # A log may list all the rows of one action first.
    is_constant = [key for key in keys if len(cells.coded(key).texts) < 2]
    if len(rows) < len(table) and (len(rows) < _ENOUGH_ROWS or any(map(spare.varies, is_constant))):
        cells, rows = spare.read_all(keys, True), np.arange(len(table))
    # Stretches of rows, so that paths stay whole.
    rows = rows[np.arange(len(rows)) // _ENOUGH_ROWS % (1 + len(rows) // MOST_MOVES) == 0]
    cells = cells.select(records[rows])
    seen = Moves(cells, listed.states, listed.pair[rows], np.zeros(len(rows), dtype=np.intp), listed.next_state[rows])
    payoffs = None if listed.reward is None else np.nan_to_num(listed.reward[rows])
    weights = np.ones(len(rows)) if listed.weight is None else listed.weight[rows]
    for key in keys:
        header = spare.headers[key]
        if resembles(header, "time") or CUT_SHORT.search(header) or len(cells.coded(key).texts) > len(rows) / 2:
            continue
        if may_be_actions(header, moves.values(cells, key), seen, payoffs, weights):
            what = "may hold actions, which would be mixed into one"
            raise _question(table.name, key, header, what, "action")


def check_model(table: Table, terminal: Sequence[str]) -> None:
    """Refuse a model's table with an unused column that may end episodes in states other than `terminal`."""
    if table.spare is None or "terminated" not in table.spare.undecided or (sample := _Sample.of(table)) is None:
        return
    for flag, seen in sample.flags(whole=True):
        ends = spelling.positions(list(seen.states), terminal) >= 0
        if not CUT_SHORT.search(flag.header) and end_flags.ends_model(flag, seen, ends):
            raise _flag_error(seen.table, flag)


def check_panel(table: Table, before: Ints, after: Ints) -> None:
    """Refuse a panel whose ends of episodes would be lost. Row `before[i]` leads to row `after[i]`."""
    spare = table.spare
    if "terminated" in table and len(before):
        coded = table.coded("terminated")
        series, ended = _series(table, before, after), coded.having([bool(as_flag(text)) for text in coded.texts])
        ended[after[ended[before]]] = False
        advice = (
            "This is its id's last row, so no transition carries the flag, and others go on from its state. Add a row "
            "with the state that it led to, or flag the row before it if the episode ended on arrival."
        )
        table.refuse("terminated", ended & series.last & series.goes_on[series.state], advice)
    elif spare is not None and spare.headers and "terminated" in spare.undecided and len(before):
        if not (keys := _possible_ends(table, spare, before, after)):
            return
        cells, series = table.looked_at(keys), _series(table, before, after)
        for flag in (flag for key in keys for flag in _flags(cells, key, spare.headers[key])):
            if end_flags.ends_panel(flag, series):
                raise _flag_error(cells, flag)


def _possible_ends(table: Table, spare: Spare, before: Ints, after: Ints) -> list[str]:
    """The flags that a panel's first rows do not clear, which saves reading the others again."""
    sample = spare.read_all(list(spare.headers), False)
    records = np.arange(min(len(table), len(sample))) if table.records is None else table.records
    size = int(np.searchsorted(records, len(sample)))
    sample, early = sample.select(records[:size]), (before < size) & (after < size)
    moved = moves.values(table.only("state").select(np.arange(size)), "state"), before[early], after[early]
    keys = [key for key in _two_valued(sample, spare) if not CUT_SHORT.search(spare.headers[key])]
    flags = {key: _flags(sample, key, spare.headers[key]) for key in keys}
    return [key for key, own in flags.items() if len(own) < 2 or not all(is_covariate(flag, *moved) for flag in own)]


def check_series(table: Table) -> None:
    """Refuse a panel without ids if an unused column may tell its series apart: labels or whole numbers that recur."""
    if (spare := table.spare) is None or not spare.headers or "id" not in spare.undecided or not len(table):
        return
    cells = table.looked_at(list(spare.headers))
    for key in _readable(cells, spare):
        if 1 < len(cells.coded(key).texts) < len(table) and not any(
            (own % 1).any() for own in _numbers(cells, [key]).values()
        ):
            raise _question(table.name, key, spare.headers[key], "may tell several series apart", "id")


def check_keys(table: Table, keys: Mapping[str, Labels]) -> None:
    """Refuse a table of numbers with an unused column that names states or actions, as a missing key would."""
    if table.spare is None or not table.spare.headers or not len(table):
        return
    sample = table.spare.read([*table.cells, *table.spare.headers], False)
    for key in _readable(sample, table.spare):
        texts = sample.coded(key).texts
        # Numbers may be anything, and a copy of a key adds nothing.
        if all(map(is_number, texts)) or any(_is_copy(sample, key, name) for name in table.cells):
            continue
        for name, labels in keys.items():
            if name in table.spare.undecided and (spelling.positions(texts, labels) >= 0).all():
                raise _question(table.name, key, table.spare.headers[key], f"names {labels.kind}s", name)


def check_numbers(table: Table, name: str) -> None:
    """Refuse a table that lacks the column `name`, but has unused numbers other than row numbers."""
    if table.spare is None or not table.spare.headers or name not in table.spare.undecided or not len(table):
        return
    sample = table.spare.read([*table.cells, *table.spare.headers], False)
    for key, column in _numbers(sample, _readable(sample, table.spare)).items():
        if (column != 1).any() and not (len(column) > 3 and column[0] <= 1 and (np.diff(column) == 1).all()):
            raise _question(table.name, key, table.spare.headers[key], "holds numbers", name)


class _Sample:
    """The first rows of a table, with its spare columns. Most columns are cleared without reading more."""

    def __init__(self, table: Table, spare: Spare) -> None:
        self.spare, self._ours = spare, list(filter(table.__contains__, (*moves.COLUMNS, "terminated")))
        first = spare.read([*self._ours, *spare.headers], False)
        if len(first) < min(_ENOUGH_ROWS, len(table)):
            first = spare.read([*self._ours, *spare.headers], True)
        self.is_whole, self.keys, self.first = len(first) >= len(table), _readable(first, spare), Moves.of(first)

    @classmethod
    def of(cls, table: Table) -> "_Sample | None":
        if table.spare is None or not table.spare.headers or not len(table):
            return None
        sample = cls(table, table.spare)
        return sample if len(sample.first) else None

    def whole(self, keys: Sequence[str]) -> Moves:
        return self.first if self.is_whole else Moves.of(self.spare.read([*self._ours, *keys], True))

    def flags(self, *, whole: bool = False) -> Iterator[tuple[Flag, Moves]]:
        for key in _two_valued(self.first.table, self.spare):
            seen, header = self.first, self.spare.headers[key]
            found = _flags(seen.table, key, header)
            rarest = min((np.count_nonzero(flag.rows) for flag in found), default=0) if len(found) > 1 else 0
            if not self.is_whole and (whole or rarest < _ENOUGH_FLAGS):
                if not self.spare.varies(key):
                    continue
                seen = self.whole([key])
                found = _flags(seen.table, key, header)
            yield from ((flag, seen) for flag in found)


def _check_is_no_model(sample: _Sample) -> None:
    """Counted as a log, a model's table would make every listed successor equally likely."""
    for key, column in _numbers(sample.first.table, sample.keys).items():
        if (column % 1).any() and totals_by_pair(sample.first, column).max() <= 1.01:
            seen = sample.whole([key])
            totals = [totals_by_pair(seen, numbers) for numbers in _numbers(seen.table, [key]).values()]
            if totals and distinct(seen.transition) > distinct(seen.pair) and (np.abs(totals[0] - 1) <= 0.01).all():
                raise InputError(
                    f"{seen.table.name} has probabilities that total 1 for each pair, under "
                    f"{sample.spare.headers[key] or key!r}, so it is a model and not a log. Give it as the `table` of "
                    "`source` or `truth`; or, if each row is one move, say so with `columns: {count: null}`."
                )


def _check_counts(sample: _Sample) -> None:
    seen, headers = sample.first, {key: sample.spare.headers[key] for key in sample.keys}
    found = possible_counts(seen, _numbers(seen.table, sample.keys), headers)
    if found and not sample.is_whole:
        seen = sample.whole(sample.keys)
        found = possible_counts(seen, _numbers(seen.table, found), headers)
    if found:
        what = "may hold counts, since the rows do not repeat a transition as single moves would"
        raise _question(seen.table.name, found[0], headers[found[0]], what, "count")


def _readable(table: Table, spare: Spare) -> list[str]:
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean, pa.types.is_temporal)
    cells = {key: table.cells[key] for key in spare.headers if key in table}
    return [key for key, column in cells.items() if arrow.is_text(column) or any(test(column.type) for test in tests)]


def _numbers(table: Table, keys: Sequence[str]) -> dict[str, Floats]:
    """Those of some columns that mostly hold numbers from 0. Any other cell, such as the `<5` of a census, is 1."""
    found = {}
    if table.notation is not None and table.notation.likely is None:
        # The file leaves open what 1,200 is, and as a count it would be whole.
        first = table.select(np.arange(min(len(table), 100)))
        marks = {text[-4:-3] for key in keys for text in first.coded(key).texts if is_number(text)}
        table = replace(table, notation=replace(table.notation, likely="," if "." in marks else "."))
    for key in keys:
        with suppress(InputError):
            found[key] = _mostly_numbers(table, key)
    return found


def _mostly_numbers(table: Table, key: str) -> Floats:
    try:
        numbers = table.numbers(key, empty=True, infinite=True, negative=False)
    except InputError:
        first = table.select(np.arange(min(len(table), 100))).coded(key)
        if first.having(list(map(is_number, first.texts))).mean() <= 0.5:
            raise
        coded, numbers = table.coded(key), np.full(len(table), np.nan)
        rows = coded.having(list(map(is_number, coded.texts)))
        numbers[rows] = table.select(rows).numbers(key, empty=True, infinite=True, negative=False)
    known = np.isfinite(numbers)
    return np.where(known & (known.mean() > 0.5), numbers, 1.0)


def _two_valued(table: Table, spare: Spare) -> list[str]:
    return [key for key in _readable(table, spare) if _meanings(table.coded(key).texts) is not None]


def _meanings(texts: list[str]) -> list[bool | str] | None:
    """Each text as true or false, or else as itself; None if that makes more than two values."""
    if len(texts) > 12:
        return None
    flags = [as_flag(text) for text in texts]
    # The last row of a series often has no value.
    known = [value for text, value in zip(texts, flags, strict=True) if text not in ("NA", "nan", "NaN", ".")]
    meanings: list[bool | str] = list(texts) if None in known else [bool(value) for value in flags]
    return meanings if len(set(meanings)) <= 2 else None


def _flags(table: Table, key: str, header: str) -> list[Flag]:
    """Either value may mark the end: a mask is 0 there."""
    coded = table.coded(key)
    meanings = _meanings(coded.texts) or []
    values = sorted(set(meanings), key=lambda value: (value is not True, str(value)))
    return [Flag(key, header, coded.having([own == value for own in meanings]), value is True) for value in values]


def _series(table: Table, before: Ints, after: Ints) -> Series:
    state, known = moves.values(table, "state"), ~table.empty("state")
    eventful = ((state[before] != state[after]) & known[after]) | moves.pays(table)[before]
    goes_on = among(state[before[eventful & known[before]]], int(state.max()) + 1)
    return Series(state, moves.actions(table), before, after, goes_on)


def _is_copy(table: Table, key: str, name: str) -> bool:
    own, other = table.coded(key), table.coded(name)
    return own.texts == other.texts and np.array_equal(own.codes, other.codes)


def _flag_error(table: Table, flag: Flag) -> InputError:
    row = int(np.argmax(flag.rows))
    if flag.is_true:
        return _question(table.locate(row), flag.key, flag.header, "is set where an episode may end", "terminated")
    coded = table.coded(flag.key)
    return InputError(
        f"{table.locate(row)}: the unused column {flag.header or flag.key!r} is {coded.texts[coded.codes[row]]!r} "
        "where an episode may end. Add a column `terminated` that is true on such rows, or, if they end nothing, "
        "say so with `columns: {terminated: null}`."
    )


def _question(place: str, key: str, header: str, what: str, name: str) -> InputError:
    mapped = f"Read it as `{name}` with `columns: {{{name}: {json.dumps(header, ensure_ascii=False)}}}`"
    return InputError(
        f"{place}: the unused column {repr(header) if header else key} {what}. "
        f"{mapped if header else f'Give it the header `{name}`'}, or leave it out with `columns: {{{name}: null}}`."
    )
