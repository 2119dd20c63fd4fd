"""Numbers from a table that is keyed by any of state, action and next_state."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ibe_opt.arrays import Floats, Ints
from ibe_opt.data.table import Table, listed
from ibe_opt.data.transitions import from_keys, run_starts, sorted_with_order
from ibe_opt.data.unused import check_keys
from ibe_opt.errors import InputError, also_checking
from ibe_opt.parts.labels import Labels

KEYS = ("state", "action", "next_state")


def key_checks(table: Table, states: Labels, actions: Labels) -> list[Callable[[], object]]:
    """A check of the labels in each key that a table has."""
    return [partial(table.indices, name, actions if name == "action" else states) for name in KEYS if name in table]


@dataclass(frozen=True, eq=False)
class Keyed:
    """`values` at the ascending `keys`, which number the combinations of the columns in `sizes`."""

    sizes: Mapping[str, int]
    keys: Ints
    values: Floats
    n_states: int
    n_actions: int

    @classmethod
    def of(
        cls, table: Table, column: str, values: Floats, states: Labels, actions: Labels, *, needs_key: bool = True
    ) -> "Keyed":
        """A row whose value is NaN counts as absent."""
        labels = {name: actions if name == "action" else states for name in KEYS if name in table}
        if needs_key and not len(table):
            raise InputError(f"{table.name} has no rows. Give it a `{column}` for some states, actions or next states.")
        if needs_key and not labels:
            raise InputError(f"{table.name} has no column `state`, `action` or `next_state`. Name one with `columns`.")
        check_keys(table, {"state": states, "action": actions, "next_state": states})
        keys: Ints = np.zeros(len(table), dtype=np.int64)
        with also_checking(*key_checks(table, states, actions)):
            for name, known in labels.items():
                keys = keys * len(known) + table.indices(name, known)
        rows = np.flatnonzero(~np.isnan(values))
        keys, order = sorted_with_order(keys[rows])
        rows = rows[order]
        clashes = np.flatnonzero((keys[1:] == keys[:-1]) & (values[rows[1:]] != values[rows[:-1]]))
        earlier = dict(zip(rows[clashes + 1].tolist(), rows[clashes].tolist(), strict=True))

        def message(row: int) -> str:
            return (
                f"{table.describe(column, row)}, but {table.locate(earlier[row])} gives the same "
                f"{' and '.join(labels) or 'thing'} another. Keep one, or choose rows with `where`."
            )

        if earlier:
            raise InputError.of(listed(rows[clashes + 1], keys[clashes], message, table.locate))
        first = run_starts(keys)
        sizes = {name: len(known) for name, known in labels.items()}
        return cls(sizes, keys[first], values[rows[first]], len(states), len(actions))

    def at(self, pairs: Ints, next_states: Ints | None = None) -> Floats:
        """The number of each transition; NaN where the table has none."""
        parts: dict[str, Any] = dict(zip(KEYS, (*np.divmod(pairs, self.n_actions), next_states), strict=True))
        wanted = np.zeros(len(pairs), dtype=np.int64)
        for name, size in self.sizes.items():
            wanted = wanted * size + parts[name]
        found = np.searchsorted(self.keys, wanted)
        return np.where(np.append(self.keys, -1)[found] == wanted, np.append(self.values, np.nan)[found], np.nan)

    def by_pair(self) -> Floats | None:
        """(S·A,), unless the next state matters."""
        return None if "next_state" in self.sizes else self.at(np.arange(self.n_states * self.n_actions))

    def by_arrival(self) -> Floats | None:
        """(S,), if only the next state matters."""
        states = np.arange(self.n_states)
        return self.at(states, states) if list(self.sizes) == ["next_state"] else None

    def listed(self) -> csr_array | None:
        """(S·A, S), if each row names one transition."""
        whole = len(self.sizes) == len(KEYS) or (self.n_actions == 1 and {"state", "next_state"} <= set(self.sizes))
        return from_keys(self.keys, self.values, (self.n_states * self.n_actions, self.n_states)) if whole else None
