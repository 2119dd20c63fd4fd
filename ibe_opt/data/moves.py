"""A table's transitions in the file's order, numbered without a model, for checks of what its other columns hold."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ibe_opt.arrays import Bools, Ints
from ibe_opt.data.table import Table
from ibe_opt.errors import InputError
from ibe_opt.parts import spelling
from ibe_opt.parts.labels import Labels

COLUMNS = ("state", "action", "next_state", "reward", "cost")


@dataclass(frozen=True, eq=False)
class Moves:
    """Row i of `table` goes from `origin[i]` to `arrival[i]`, which are among `states`."""

    table: Table
    states: Labels
    origin: Ints
    action: Ints
    arrival: Ints

    @classmethod
    def of(cls, table: Table) -> "Moves":
        """Of the rows that name both their states."""
        if (unknown := table.empty("state") | table.empty("next_state")).any():
            table = table.select(~unknown)
        states = table.labels("state", "state", "next_state")
        return cls(table, states, table.indices("state", states), actions(table), table.indices("next_state", states))

    def __len__(self) -> int:
        return len(self.origin)

    @cached_property
    def pair(self) -> Ints:
        return groups(self.origin, self.action)

    @cached_property
    def transition(self) -> Ints:
        return groups(self.pair, self.arrival)

    @cached_property
    def follows(self) -> Bools:
        """(N − 1,): whether the next row starts where this one ends."""
        return self.arrival[:-1] == self.origin[1:]

    @cached_property
    def pays(self) -> Bools:
        return pays(self.table)

    @cached_property
    def goes_on(self) -> Bools:
        """(S,): the states in which something happens. Ending an episode in any other changes nothing."""
        return among(self.origin[(self.origin != self.arrival) | self.pays], len(self.states))


def actions(table: Table) -> Ints:
    return values(table, "action") if "action" in table else np.zeros(len(table), dtype=np.intp)


def values(table: Table, column: str) -> Ints:
    """A number from 0 for each distinct label of a column, the empty one too."""
    coded = table.coded(column)
    return (spelling.positions(coded.texts, table.labels(column, column)) + 1)[coded.codes]


def pays(table: Table) -> Bools:
    """The rows with a reward or cost other than 0."""
    paid = np.zeros(len(table), dtype=bool)
    for name in filter(table.__contains__, ("reward", "cost")):
        # A bad number is the reader's to report, if it uses that row.
        with suppress(InputError):
            paid |= np.nan_to_num(table.numbers(name, empty=True)) != 0
    return paid


def groups(*columns: Ints) -> Ints:
    """Numbers the distinct combinations of some columns of numbers from 0."""
    combined = np.zeros(len(columns[0]), dtype=np.int64)
    for column in columns:
        combined = np.unique(combined * (int(column.max(initial=0)) + 1) + column, return_inverse=True)[1]
    return combined


def distinct(codes: Ints) -> int:
    return int(np.count_nonzero(np.bincount(codes)))


def among(codes: Ints, size: int) -> Bools:
    found = np.zeros(max(size, int(codes.max(initial=-1)) + 1), dtype=bool)
    found[codes] = True
    return found


def determines(codes: Ints, flag: Bools) -> bool:
    """Whether rows with one code all have the flag, or all lack it."""
    return not among(codes[flag], int(codes.max()) + 1)[codes[~flag]].any()
