"""From a panel's rows, in any order, to the gaps between each id's visits."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from ibe_opt import entries
from ibe_opt.arrays import Bools, Ints
from ibe_opt.data import arrow, unused
from ibe_opt.data.missing import Missing, as_missing, missing_cells, spelt_missing
from ibe_opt.data.panels.forms import long_table
from ibe_opt.data.panels.step import Step, check_suits, parse_step, usual_step
from ibe_opt.data.panels.visits import Gaps, Visits
from ibe_opt.data.parsed_model import ParsedModel
from ibe_opt.data.table import Table, listed
from ibe_opt.data.times import Times, read_times
from ibe_opt.data.transition_rows import OUTCOMES, TransitionRows, cell_checks, check_endings_have_states
from ibe_opt.data.transitions import sorted_with_order
from ibe_opt.errors import InputError, also_checking, check_choice, problems_of
from ibe_opt.parts import spelling
from ibe_opt.parts.labels import Labels, labels_of
from ibe_opt.strictness import is_strict

_MANY_ENDINGS = 10
_FEW_EMPTY = 10


@dataclass(frozen=True, eq=False)
class Panel:
    """`rows` has a row for each gap between two visits. `gaps` is None if each is one observed step.

    `final` names the terminal states, and those that are timed like them. `ids` has the panel's own rows.
    """

    rows: TransitionRows
    step: Step | None
    between: str | None
    gaps: Gaps | None
    final: list[str]
    ids: Table


def read_panel(
    source: Any,
    model: ParsedModel | None = None,
    terminal: Iterable[str] = (),
    *,
    step: object = None,
    between: object = None,
    ends: str | None = None,
    empty_action: object = None,
    missing: object = None,
    date_format: str | None = None,
    optional: Sequence[str] = (),
    **options: Any,
) -> Panel:
    """Each row leads to its id's next. Its action, reward and `terminated` belong to that transition.

    `model` has the labels and the terminal states, unless the panel defines them; `terminal` names further ones.
    `optional` columns are read beside the usual ones.
    """
    length, between = None if step is None else parse_step(step), None if between is None else str(between)
    if ends is not None:
        check_choice("ends", ends, ("exact", "by_visit"))
    spelt, (states, actions) = as_missing(missing), (None, None) if model is None else (model.states, model.actions)
    table, is_padded = long_table(source, ("action", *OUTCOMES, *optional), lenient=True, **options)
    notes = list(table.notes)
    if empty_action is not None:
        table = _with_empty_action(table, str(empty_action))
    if (unseen := table.empty("state") | missing_cells(table, "state", spelt, states)).any():
        timed = ~(unseen & (table.empty("time") | spelt_missing(table, "time", spelt, None)))
        if is_padded:
            timed &= ~_after_last_visit(table, unseen, date_format)
        table, unseen = table.select(timed), unseen[timed]
    ended = [*terminal, *([] if model is None else model.states.take(np.flatnonzero(model.ends)))]
    with also_checking(
        table.check_lines,
        lambda: _check_ids(table),
        lambda: _successive(timed := table.select(~table.empty("id")), read_times(timed, date_format, [])),
        lambda: _check_cells(table, unseen, spelt, states, actions),
    ):
        table.check_lines()
        _check_ids(table)
        _check_ends_pay_nothing(table, ended)
        times = read_times(table, date_format, notes)
        before, after, all_adjacent = _successive(table, times)
        unused.check_panel(table, before, after)
        if len(before) and length is not None:
            check_suits(length, times, table.name)
        elif len(before):
            length = usual_step(table, times, before, after, all_adjacent)
            notes.append(f"{table.name}: the model's step is taken to be the gap between rows, which is {length}.")
            if model is not None:
                notes[-1] += " If the source's step is another, give it as `step`."
    idle = _without_action(table, before, spelt, actions)
    if spelt is None and idle.any():
        _ask_about_empty_actions(table, before[~unseen[before]], ended)

    gaps, last, final = None, before, list(terminal)
    counts_rows = length is None or not length.is_stated or length.unit == "row"
    if len(before) and (not counts_rows or unseen.any()):
        if unseen.any():
            check_endings_have_states(table.select(before), unseen[after])
        if model is not None:
            final += _final_states(model, table.only("state"), before[~unseen[after]], after[~unseen[after]], ends)
        visits = Visits.of(table, times, before, after, unseen, idle, final)
        several = len(actions) > 1 if actions is not None else _has_several_actions(table, before, idle)
        gaps = visits.gaps(None if counts_rows else length, ends, between, several, notes)
        before, after, last = gaps.before, gaps.after, gaps.last
    if idle.any() and (dropped := idle[before]).any():
        notes.append(
            f"{table.locate(before[dropped].min())}: the action is empty or missing, so the transition from this row "
            f"was dropped ({np.count_nonzero(dropped):,} in all)."
        )
        before, after, last = before[~dropped], after[~dropped], last[~dropped]
        gaps = gaps and gaps.select(~dropped)
    departures = replace(table.only(*(name for name in table.cells if name != "id")), notes=tuple(notes))
    endings = table.only("terminated").select(last) if "terminated" in table else None
    rows = TransitionRows(departures.select(before), table.only("state").select(after), "state", endings=endings)
    return Panel(rows, length, between, None if gaps is None or gaps.is_direct.all() else gaps, final, table.only("id"))


def _check_ids(table: Table) -> None:
    table.refuse("id", table.empty("id"), "Give each row its id.")


def _check_cells(table: Table, unseen: Bools, missing: Missing, states: Labels | None, actions: Labels | None) -> None:
    """Check what does not depend on the order of the rows."""
    seen = table.select(~unseen)
    acting = (
        seen.select(~(seen.empty("action") | spelt_missing(seen, "action", missing, actions)))
        if "action" in seen
        else seen
    )
    if problems := problems_of(*cell_checks(seen, states, None), *cell_checks(acting, None, actions)):
        raise InputError.of(problems)


def _after_last_visit(table: Table, unseen: Bools, date_format: str | None) -> Bools:
    """The empty cells that fill up a wide panel's row. They do not say that its id was still followed."""
    ids, ranks = table.coded("id"), read_times(table, date_format, []).ranks
    last = np.full(len(ids.texts), -1)
    np.maximum.at(last, ids.codes[~unseen], ranks[~unseen])
    return ranks > last[ids.codes]


def _check_ends_pay_nothing(table: Table, terminal: Sequence[str]) -> None:
    """A row's reward belongs to the move that leaves it, so that of a terminal state's row would vanish."""
    for name in filter(table.__contains__, ("reward", "cost") if terminal else ()):
        ends = table.select(table.known("state", terminal))
        ends = ends.select(~(ends.empty(name) | spelt_missing(ends, name, None, None)))
        advice = (
            "Its state is terminal, where nothing is paid. Add it to the row before; or key it by `next_state` in a "
            f"`{name}s` table, and leave this column out with `columns: {{{name}: null}}`."
        )
        ends.refuse(name, ends.numbers(name) != 0, advice)


def _final_states(model: ParsedModel, table: Table, before: Ints, after: Ints, ends: str | None) -> list[str]:
    """The terminal states, and those that the source keeps as a loop, as many models do with death.

    Unless `ends` says so, a loop is taken for an end only where many ids stop on entering it.
    """
    kernel, size, coded = model.kernel, len(model.states), table.coded("state")
    origin = entries.entry_rows(kernel) // len(model.actions)
    is_loop = np.bincount(origin[(kernel.indices != origin) & (kernel.data > 0)], minlength=size) == 0
    # Cells that name no state fall into a spare slot.
    state = (spelling.positions(coded.texts, model.states) % (size + 1))[coded.codes]

    def total(rows: Ints) -> Ints:
        return np.bincount(state[rows], minlength=size + 1)[:size]

    if ends is None:
        is_loop &= (total(before) == 0) & (total(after) >= _MANY_ENDINGS)
    else:
        is_loop &= (total(before[state[before] != state[after]]) == 0) & (ends == "exact")
    return [model.states[at] for at in np.flatnonzero(model.ends | is_loop)]


def _without_action(table: Table, before: Ints, missing: Missing, actions: Labels | None) -> Bools:
    if "action" not in table:
        return np.zeros(len(table), dtype=bool)
    # An id's last row needs no action, so what it holds there is not asked about.
    if (idle := spelt_missing(table, "action", missing, actions)).any():
        missing_cells(table.only("action").select(before), "action", missing, actions)
    return idle | table.empty("action")


def _with_empty_action(table: Table, label: str) -> Table:
    if "action" not in table:
        raise InputError(f"{table.name} has no column `action` for `empty_action`. Name it under `columns`.")
    coded = replace(table, records=None, _coded={}).coded("action")
    filled = arrow.taken(pa.array([text or label for text in coded.texts], pa.string()), coded.codes)
    ordered = {name: column for name, column in table.ordered.items() if name != "action"}
    return replace(table, cells={**table.cells, "action": filled}, ordered=ordered, _coded={})


def _ask_about_empty_actions(table: Table, before: Ints, terminal: Sequence[str]) -> None:
    """Records of works or treatments are blank where nothing was done. Dropping those would lose that whole action."""
    moving = before[~table.known("state", terminal)[before]]
    empty = moving[table.empty("action")[moving]]
    if is_strict() and len(empty) > max(len(moving) / 2, _FEW_EMPTY):
        raise InputError(
            f"{table.locate(empty.min())}: the action is empty, as in {len(empty):,} of {len(moving):,} moves. If that "
            "means that nothing was done, name that action beside `panel`, as in `empty_action: wait`. If it is "
            "unknown, `missing: [NA]` drops those moves."
        )


def _has_several_actions(table: Table, before: Ints, idle: Bools) -> bool:
    return "action" in table and len(table.only("action").select(before[~idle[before]]).labels("action", "action")) > 1


def _successive(table: Table, times: Times) -> tuple[Ints, Ints, bool]:
    """The rows that have a next one with the same id, those next rows, and whether no time lies between any two."""
    ids = labels_of("id", table.coded("id").texts, keep_order=True)
    series, ranks = table.indices("id", ids), times.ranks
    same = series[1:] == series[:-1]
    if len(series) - np.count_nonzero(same) == len(ids) and not (same & ((steps := np.diff(ranks)) <= 0)).any():
        before = np.flatnonzero(same)
        return before, before + 1, not (len(before) and (same & (steps > 1)).any())
    # Ids lie so far apart that a step from one to the next is longer than any within one.
    keys, order = sorted_with_order(np.multiply(series, 2 * len(times.values), dtype=np.int64) + ranks)
    steps = np.diff(keys)
    if not steps.all():
        twice = np.flatnonzero(steps == 0)
        earlier = dict(zip(order[twice + 1].tolist(), order[twice].tolist(), strict=True))
        advice = "Keep one row for each id and time." if len(ids) > 1 else "Keep one, or tell series apart by an `id`."

        def message(row: int) -> str:
            first = table.locate(earlier[row])
            return f"{table.describe('time', row)}, which id {ids[series[row]]} already has at {first}. {advice}"

        raise InputError.of(listed(np.sort(order[twice + 1]), twice, message, table.locate))
    same = steps < len(times.values)
    return order[:-1][same], order[1:][same], not (same & (steps > 1)).any()
