"""Models from rows of transitions: with probabilities, or counted from a log."""

import unicodedata
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ibe_opt import entries
from ibe_opt.arrays import Bools, Floats
from ibe_opt.data import resets, unused
from ibe_opt.data.moves import Moves
from ibe_opt.data.parsed_model import ParsedModel, by_label
from ibe_opt.data.reading import read_table
from ibe_opt.data.transition_rows import OUTCOMES, TransitionRows
from ibe_opt.data.transitions import Transitions, model_of
from ibe_opt.errors import InputError, RowError, also_checking
from ibe_opt.parts import spelling
from ibe_opt.parts.labels import Labels
from ibe_opt.parts.row_totals import check_totals
from ibe_opt.strictness import is_strict

_NAMED_STATES = 8


def read_long_table(
    source: Any, *, initial: Any = None, terminal: Any = None, states: Any = None, actions: Any = None, **options: Any
) -> ParsedModel:
    """A table of state, action, next_state, probability, and optionally reward or cost, and terminated."""
    table = read_table(source, ("state", "next_state", "probability"), ("action", *OUTCOMES), lenient=True, **options)
    rows = TransitionRows(table, table, weight_column="probability")
    labels = rows.own_labels(states, actions)
    check_totals_too = partial(_check_totals, rows, *labels, terminal)
    with also_checking(check_totals_too):
        listed = rows.transitions(*labels)
    parsed = _model(rows, listed, initial, terminal)
    # Once repeated successors are added up, a hundred stacked models would pass for one in percent.
    totals = entries.reduce_rows(parsed.kernel, parsed.kernel.data) * parsed.active
    if listed.weight is not None and listed.weight.max() <= 1 and totals.max() > 1.5:
        pair = int(np.argmax(totals > 1.5))
        state, action = divmod(pair, len(parsed.actions))
        hint = ""
        if table.unused:
            hint = f" If the file holds several models, choose one with `where`, such as by `{table.unused[0]}`."
            hint += "" if "action" in table else " If a column holds actions, add `columns: {action: HEADER}`."
        with also_checking(*[] if hint else [check_totals_too]):
            raise InputError(
                f"{rows.locate(pair, listed.states, listed.actions)}: State {parsed.states[state]}, action "
                f"{parsed.actions[action]}: the probabilities total {totals[pair]:.10g}. Make them total 1.{hint}"
            )
    unused.check_model(table, list(parsed.states.take(np.flatnonzero(parsed.ends))) if table.unused else [])
    return parsed


def _check_totals(rows: TransitionRows, states: Labels, actions: Labels, terminal: Any) -> None:
    """Check the dead ends, and each pair whose probabilities could be read, beside other mistakes."""
    table = rows.table
    # A row that cannot be placed may belong to any pair.
    table.check_lines()
    pairs = rows.pairs(states, actions)
    weights = table.parsed("probability")[0] if "probability" in table else np.full(len(pairs), np.nan)
    size, ends = len(states) * len(actions), by_label(None, terminal, states)[1]
    totals = np.bincount(pairs, np.where(np.isfinite(weights) & (weights >= 0), weights, np.nan), size)
    has_rows = np.bincount(pairs, minlength=size) > 0
    stuck = ~has_rows.reshape(len(states), -1).any(axis=1) & ~ends & ("terminated" not in table)
    try:
        check_totals(np.where(has_rows & np.repeat(~ends, len(actions)), totals, np.nan), stuck, states, actions)
    except RowError as error:
        raise error.located(lambda pair: table.locate(np.argmax(pairs == pair))) from error


def model_from_log(rows: TransitionRows, *, initial: Any = None, terminal: Any = None) -> ParsedModel:
    """The model whose probabilities are a log's frequencies."""
    labels = rows.own_labels()
    with also_checking(lambda: _check_totals(rows, *labels, terminal)):
        listed = rows.transitions(*labels)
    _refuse_typos(rows, listed)
    unused.check_actions(rows.table, listed)
    parsed = _model(rows, listed, initial, terminal, _visited(rows, listed))
    counts = parsed.kernel
    totals = entries.reduce_rows(counts, counts.data)
    if "count" in rows.table:
        _refuse_margins(rows, parsed, totals)
    seen = entries.spread(counts, totals > 0)
    lengths = np.where(totals > 0, np.diff(counts.indptr), 0)
    frequencies = counts.data[seen] / entries.spread(counts, totals)[seen]
    kernel = entries.from_parts(frequencies, counts.indices[seen], np.append(0, np.cumsum(lengths)), counts.shape)
    note = f"{rows.table.name}: the probabilities are the frequencies of {totals.sum():,.0f} transitions."
    if unseen := np.count_nonzero((totals == 0) & np.repeat(~parsed.ends, len(parsed.actions))):
        note += f" An action is never chosen in a state where the log lacks it ({unseen:,} pairs)."
    return replace(parsed, kernel=kernel, notes=(*parsed.notes, note), samples=totals)


def _refuse_typos(rows: TransitionRows, listed: Transitions) -> None:
    """A log defines its own labels, so a typing mistake would become a state or an action."""
    for labels in (listed.states, listed.actions):
        if twins := spelling.case_twins(labels) or _other_twins(labels):
            raise InputError(
                f"{rows.table.name} has the {labels.kind}s {twins[0]!r} and {twins[1]!r}. Spell them alike if they "
                "are one, and otherwise give them names that differ in more than case, width or a full stop."
            )


def _other_twins(labels: Labels) -> tuple[str, str] | None:
    """A word and the same with a full stop, or in full-width letters."""
    for label in labels if is_strict() else ():
        if label.endswith(".") or not label.isascii():
            plain = unicodedata.normalize("NFKC", label).removesuffix(".")
            if plain != label and plain.isalpha() and plain in labels:
                return plain, label
    return None


def _refuse_margins(rows: TransitionRows, parsed: ParsedModel, totals: Floats) -> None:
    """A crosstab's totals, once it is melted, look like a state that takes half of all moves and makes half."""
    counts, size = parsed.kernel, len(parsed.states)
    halves = np.bincount(counts.indices, 2 * counts.data == entries.spread(counts, totals), size)
    leaving = totals.reshape(size, -1).sum(axis=1)
    margins = (halves == np.count_nonzero(totals)) & (2 * leaving == leaving.sum())
    if size > 2 and margins.any():
        raise InputError(
            f"{rows.table.name}: the counts of {parsed.states[np.argmax(margins)]!r} are the totals of the other "
            "states'. Remove its rows."
        )


def _visited(rows: TransitionRows, listed: Transitions) -> Bools | None:
    """(S,): the states whose rows are moves within an episode."""
    if listed.terminated is None:
        return None
    origin, action = np.divmod(listed.pair, len(listed.actions))
    moves = Moves(rows.table, listed.states, origin, action, listed.next_state)
    final = [] if "count" in rows.table else resets.final_states(moves, listed.terminated)
    return spelling.positions(list(listed.states), final) < 0


def _model(
    rows: TransitionRows, listed: Transitions, initial: Any, terminal: Any, visited: Bools | None = None
) -> ParsedModel:
    table = rows.table
    parsed = model_of(listed, initial=initial, terminal=terminal, visited=visited)
    notes = [*table.notes, *parsed.notes]
    if listed.reward is not None and terminal is not None:
        unpaid = parsed.ends[listed.pair // len(listed.actions)] & (np.nan_to_num(listed.reward) != 0)
        if unpaid.any():
            notes.append(
                f"{table.locate(int(unpaid.argmax()))}: a terminal state is worth 0, so the "
                f"{'cost' if rows.minimises else 'reward'} on its row is never paid. To pay it once, put it on the "
                "rows that enter the state."
            )
    if listed.terminated is not None and parsed.ends[: len(listed.states)].any():
        ends = [parsed.states[state] for state in np.flatnonzero(parsed.ends)[: _NAMED_STATES + 1]]
        more = ", …" if len(ends) > _NAMED_STATES else "."
        notes.append(
            f"{table.name}: with `terminated`, the terminal states are: {', '.join(ends[:_NAMED_STATES])}{more}"
        )
    states, actions = listed.states, listed.actions
    return replace(
        parsed,
        minimises=rows.minimises and parsed.rewards is not None,
        notes=tuple(notes),
        locate=lambda pair: rows.locate(pair, states, actions),
    )
