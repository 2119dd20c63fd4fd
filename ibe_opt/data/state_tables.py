"""Tables with a row for each state: features, and the initial distribution."""

from typing import Any

import numpy as np

from ibe_opt.arrays import Floats, Ints
from ibe_opt.data.parsed_model import InitialTable
from ibe_opt.data.reading import read_table
from ibe_opt.data.table import Table
from ibe_opt.errors import InputError
from ibe_opt.parts import spelling
from ibe_opt.parts.labels import Labels
from ibe_opt.parts.spelling import END


def read_initial(source: Any, *, notes: list[str], **options: Any) -> InitialTable:
    """The probability of each label in a table of state and probability.

    If `columns` has `count`, the rows are individuals or groups, with that column's weights; for None, all alike.
    """
    columns = options.get("columns") or {}
    if is_list := "count" in columns:
        table = read_table(source, ("state",), ("count",), **options)
        if blank := np.count_nonzero(table.empty("state")):
            notes.append(f"{table.name}: {blank:,} rows without a state are left out of `initial`.")
            table = table.select(~table.empty("state"))
    else:
        table = read_table(source, ("state", "probability"), **options)
    notes += table.notes
    states = table.labels("state", "state")
    index = table.indices("state", states)
    if is_list:
        weights = table.numbers("count", negative=False) if "count" in table else np.ones(len(table))
        if not weights.any():
            raise InputError(f"{table.name}: no row has a state and a count above 0. Give some.")
        shares = weights / weights.sum()
    else:
        _refuse_repeats(table, index)
        shares = table.numbers("probability", negative=False)
    if abs(shares.sum() - 1) > 0.02:
        raise InputError(
            f"{table.name}: the probabilities total {shares.sum():.6g}. Make them total 1, or read them as counts with "
            "`columns: {count: HEADER}`."
        )
    initial = InitialTable(zip(states, np.bincount(index, shares).tolist(), strict=True))
    initial.locate = lambda label: table.locate(np.argmax(index == states.index(label)))
    return initial


def read_features(source: Any, states: Labels, *, notes: list[str], **options: Any) -> tuple[Floats, tuple[str, ...]]:
    """(S, d), and the names of the d numeric columns."""
    table = read_table(source, ("state",), others=True, **options)
    notes += table.notes
    coded = table.coded("state")
    known = coded.having(spelling.positions(coded.texts, states) >= 0)
    if not known.all():
        notes.append(f"{table.name}: {np.count_nonzero(~known):,} rows of states that the model lacks are not used.")
        table = table.select(known)
    index = table.indices("state", states)
    _refuse_repeats(table, index)
    present = np.isin(np.arange(len(states)), index)
    if absent := [states[state] for state in np.flatnonzero(~present)[:2] if states[state] != END]:
        raise InputError(f"{table.name} has no row for state {absent[0]}. Give every state one.")
    first = table.select(np.arange(min(len(table), 5)))
    names = [name for name in table.cells if name != "state" and first.has_numbers(name)]
    if words := [name for name in table.cells if name not in ("state", *names)]:
        notes.append(f"{table.name}: columns without numbers are not used: {', '.join(words)}.")
    if not names:
        raise InputError(f"{table.name} has no column of numbers. Add the states' features beside `state`.")
    features = np.full((len(states), len(names)), np.nan)
    features[index] = np.column_stack([table.numbers(name) for name in names])
    return _with_end(features, notes), tuple(names)


def padded(features: Floats, states: Labels, notes: list[str]) -> Floats:
    """`features`, with a row for the added terminal state if it lacks one."""
    return _with_end(np.pad(features, ((0, len(states) - len(features)), (0, 0)), constant_values=np.nan), notes)


def _with_end(features: Floats, notes: list[str]) -> Floats:
    if (absent := np.isnan(features[:, 0])).any():
        features[absent] = features[~absent].mean(axis=0)
        notes.append(f"The state {END} has no features, and gets the mean of the others'.")
    return features


def _refuse_repeats(table: Table, index: Ints) -> None:
    repeated = np.ones(len(index), dtype=bool)
    repeated[np.unique(index, return_index=True)[1]] = False
    table.refuse("state", repeated, "An earlier row has that state too. Keep one.")
