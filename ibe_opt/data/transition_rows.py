"""Rows that each hold one transition, from a long table, a log or a panel."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ibe_opt import limits
from ibe_opt.arrays import Bools, Floats, Ints
from ibe_opt.data import unused
from ibe_opt.data.label_order import in_order
from ibe_opt.data.missing import Missing, as_missing, missing_cells, null_cells
from ibe_opt.data.parsed_model import ParsedModel
from ibe_opt.data.reading import read_table
from ibe_opt.data.table import Table
from ibe_opt.data.transitions import Transitions
from ibe_opt.errors import InputError, also_checking
from ibe_opt.parts.labels import Labels, labels_of

OUTCOMES = ("reward", "cost", "terminated")


@dataclass(frozen=True, eq=False)
class TransitionRows:
    """Row i of `table` leads to the state in row i of `arrivals`, under `arrival_column`.

    `endings` holds `terminated`, where `table`'s is not the arrival's. `missing` is the user's, until `recorded` has
    applied it.
    """

    table: Table
    arrivals: Table
    arrival_column: str = "next_state"
    weight_column: str = "count"
    endings: Table | None = None
    missing: Missing = ()
    without_action: str = "Add it, or name it with `columns: {action: HEADER}`."

    def recorded(self, model: ParsedModel | None = None) -> "TransitionRows":
        """Without the rows whose state, action or next state is missing. Without `model`, these rows define one."""
        if self.missing == ():
            return self
        table, (states, actions) = self.table, (None, None) if model is None else (model.states, model.actions)
        absent = {
            column: missing_cells(table, column, self.missing, known) | null_cells(table, column, self.missing, known)
            for column, known in (("state", states), ("action", actions), ("next_state", states))
            if column in table
        }
        if not any(rows.any() for rows in absent.values()):
            return self
        check_endings_have_states(table, absent["next_state"])
        dropped = np.logical_or.reduce(list(absent.values()))
        first = int(np.argmax(dropped))
        column = next(column for column, rows in absent.items() if rows[first])
        note = f"{table.describe(column, first)}, so it is missing, and the row was dropped ({dropped.sum():,} in all)."
        table = replace(table.select(~dropped), notes=(*table.notes, note))
        return replace(self, table=table, arrivals=table, missing=())

    @property
    def minimises(self) -> bool:
        return "cost" in self.table

    def own_labels(self, states: Any = None, actions: Any = None) -> tuple[Labels, Labels]:
        """The states and actions that the rows name, in any order given. Without a column, there is one action."""
        table = self.table
        if not len(table):
            raise InputError(f"{table.name} holds no transitions. A model needs at least one.")
        texts = [*table.coded("state").texts, *self.arrivals.coded(self.arrival_column).texts]
        orders = table.orders("state") + self.arrivals.orders(self.arrival_column)
        states = in_order(table.name, labels_of("state", filter(None, texts)), states, orders)
        if "action" in table:
            actions = in_order(table.name, table.labels("action", "action"), actions, table.orders("action"))
        else:
            actions = Labels("action", 1, actions)
        limits.check_model_size(len(states), len(actions), len(table) if self.weight_column == "probability" else 0)
        return states, actions

    def select(self, rows: Bools) -> "TransitionRows":
        endings = None if self.endings is None else self.endings.select(rows)
        return replace(self, table=self.table.select(rows), arrivals=self.arrivals.select(rows), endings=endings)

    def pairs(self, states: Labels, actions: Labels) -> Ints:
        table = self.table
        pairs = table.indices("state", states) * len(actions)
        if "action" in table:
            pairs += table.indices("action", actions)
        elif len(actions) > 1 and len(table):
            raise InputError(
                f"{table.name} has no column `action`, but the model has {len(actions)} actions. {self.without_action}"
            )
        return pairs

    def transitions(self, states: Labels, actions: Labels) -> Transitions:
        """The error lists the mistakes of all columns."""
        table = self.table
        arrivals = partial(self.arrivals.indices, self.arrival_column, states)
        with also_checking(*cell_checks(table, states, actions), arrivals, self._weights, self._rewards):
            table.check_lines()
            pairs = self.pairs(states, actions)
            return Transitions(states, actions, pairs, arrivals(), self._weights(), self._rewards(), self.flags())

    def flags(self) -> Bools | None:
        flagged = self.table if self.endings is None else self.endings
        return flagged.flags("terminated") if "terminated" in self.table else None

    def _weights(self) -> Floats | None:
        return self.table.numbers(self.weight_column, negative=False) if self.weight_column in self.table else None

    def locate(self, pair: int, states: Labels, actions: Labels) -> str:
        """The first line of a pair."""
        rows = np.flatnonzero(self.pairs(states, actions) == pair)
        return self.table.locate(rows[0]) if len(rows) else self.table.name

    def _rewards(self) -> Floats | None:
        if "reward" in self.table and "cost" in self.table:
            raise InputError(
                f"{self.table.name} has both `reward` and `cost`. Combine them, or ignore one with "
                "`columns: {cost: null}`."
            )
        name = "cost" if self.minimises else "reward"
        rewards = self.table.numbers(name, empty=True) if name in self.table else None
        return None if rewards is None or np.isnan(rewards).all() else rewards


def cell_checks(table: Table, states: Labels | None, actions: Labels | None) -> list[Callable[[], object]]:
    """A check of each column that tables of transitions and panels share. Labels are checked if they are known."""
    checks: dict[str, Callable[[], object]] = {
        "state": lambda: states is None or table.indices("state", states),
        "action": lambda: actions is None or table.indices("action", actions),
        "reward": partial(table.numbers, "reward", empty=True),
        "cost": partial(table.numbers, "cost", empty=True),
        "terminated": partial(table.flags, "terminated"),
    }
    return [check for name, check in checks.items() if name in table]


def read_log_rows(source: Any, *, missing: object = None, **options: Any) -> TransitionRows:
    """A log of state, action, next_state, and optionally count, reward or cost, and terminated."""
    table = read_table(source, ("state", "next_state"), ("action", "count", *OUTCOMES), lenient=True, **options)
    with also_checking(table.check_lines):
        unused.check_log(table)
    return TransitionRows(table, table, missing=as_missing(missing))


def check_endings_have_states(table: Table, is_missing: Bools) -> None:
    """Dropping the rows that end an episode would teach that episodes go on. `is_missing` tells of each arrival."""
    if "terminated" in table and is_missing.any():
        ending = table.select(is_missing)
        advice = "The state in which this episode ends is missing. Give it one, such as a terminal state of the model."
        ending.refuse("terminated", ending.flags("terminated"), advice)
