"""Rewards of transitions, including those that the kernel does not list."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from scipy import sparse
from scipy.sparse import csr_array

from ibe_opt import entries
from ibe_opt.arrays import Bools, Floats, Ints
from ibe_opt.errors import InputError
from ibe_opt.parts.logged import LoggedRewards

Unlisted = Literal["pair", "next_state", "worst"]


@dataclass(frozen=True, eq=False)
class Origin:
    """What some `Rewards` were settled from, so that a statement can be told from a logged mean and from a guess.

    Attributes
    ----------
    stated
        What the model itself says.
    examples
        The rewards that were given transition by transition, and so may show a rule.
    unlisted
        The user's `unlisted_rewards`.
    table
        The part of `stated` that a case's table gives. It says what is to be optimised, so no log can contradict it.
    """

    stated: Rewards
    examples: csr_array | None = None
    unlisted: Unlisted | None = None
    logged: LoggedRewards | None = None
    table: Rewards | None = None

    def __neg__(self) -> Origin:
        examples = None if self.examples is None else entries.with_data(self.examples, -self.examples.data)
        return Origin(-self.stated, examples, self.unlisted, self.logged and -self.logged, self.table and -self.table)


@dataclass(frozen=True, eq=False)
class Rewards:
    """r(s, a, s′), always to be maximised.

    A transition that `listed` stores has that reward. Any other has that of the rule `by_pair` (S·A,) or
    `by_arrival` (S,); if there are both, only where they agree. Failing that it has the `fallback`'s, or NaN.
    Without `settled_from`, all of it was stated.
    """

    by_pair: Floats | None = None
    by_arrival: Floats | None = None
    listed: csr_array | None = None
    fallback: Rewards | None = None
    settled_from: Origin | None = None

    @classmethod
    def from_array(cls, name: str, value: Any, kernel: csr_array) -> Rewards:
        """Read an (S, A) array, or one of the kernel's shape."""
        pairs, states = kernel.shape
        actions = pairs // states
        is_sparse = sparse.issparse(value)
        array = entries.as_matrix(name, value, kernel.shape) if is_sparse else entries.as_floats(name, value)
        if is_sparse:
            listed = entries.widened(array, kernel)
            return cls(listed=entries.selected(listed, ~np.isnan(listed.data)))
        if array.shape == (states, actions) or (actions == 1 and array.shape == (states,)):
            return cls(by_pair=array.flatten())
        if array.shape not in ((states, actions, states), kernel.shape):
            raise InputError(
                f"`{name}` has shape {array.shape}. Give (S, A) = {(states, actions)}, or the kernel's shape."
            )
        table = array.reshape(kernel.shape)
        if (table == table[:, :1]).all():
            return cls(by_pair=table[:, 0].copy())
        if (table == table[:1]).all():
            return cls(by_arrival=table[0].copy())
        possible = table[entries.entry_rows(kernel), kernel.indices]
        # An array of zeros that was filled in only for the possible moves says nothing about the others.
        if np.count_nonzero(table) == np.count_nonzero(possible) > kernel.nnz / 2:
            listed = entries.with_data(kernel, possible)
        else:
            columns = np.tile(np.arange(states, dtype=np.int32), pairs)
            listed = entries.from_parts(table.flatten(), columns, np.arange(pairs + 1) * states, table.shape)
        return cls(listed=entries.selected(listed, ~np.isnan(listed.data)))

    @property
    def origin(self) -> Origin:
        return self.settled_from or Origin(self, None if self.has_rule else self.listed)

    @property
    def has_rule(self) -> bool:
        return self.by_pair is not None or self.by_arrival is not None

    @property
    def is_empty(self) -> bool:
        return not self.has_rule and self.listed is None and self.fallback is None

    @property
    def are_absent(self) -> bool:
        """Whether neither the model nor a log gave any, so that all are 0."""
        return self.origin.stated.is_empty and self.origin.logged is None

    @property
    def depend_on_pair_alone(self) -> bool:
        return self.by_pair is not None and self.by_arrival is None and self.listed is None and self.fallback is None

    def cover(self, active: Bools) -> bool:
        """Whether one rule, or the list alone, gives every move of the active pairs a reward."""
        if self.by_pair is not None:
            return self.by_arrival is None and not (np.isnan(self.by_pair) & active).any()
        if self.by_arrival is not None:
            return not np.isnan(self.by_arrival).any()
        return self.listed is not None and entries.is_full(self.listed)

    def at(self, pairs: Ints, next_states: Ints) -> Floats:
        """The reward of each (pair, next state); NaN where the model leaves it open."""
        rewards = np.full(len(pairs), np.nan) if self.by_pair is None else self.by_pair[pairs]
        if self.by_arrival is not None:
            arrival = self.by_arrival[next_states]
            rewards = arrival if self.by_pair is None else np.where(rewards == arrival, rewards, np.nan)
        if self.listed is not None:
            found = entries.positions(self.listed, pairs, next_states)
            rewards[found >= 0] = self.listed.data[found[found >= 0]]
        if self.fallback is not None:
            gaps = np.isnan(rewards)
            rewards[gaps] = self.fallback.at(pairs[gaps], next_states[gaps])
        return rewards

    def on(self, pattern: csr_array) -> Floats:
        """The reward of each entry of a matrix."""
        return self.at(entries.entry_rows(pattern), pattern.indices)

    def extremes(self, active: Bools) -> tuple[float, float] | None:
        """The least and the greatest finite reward of any move of an active pair, possible or not."""
        parts: list[Any] = [[] if self.fallback is None else self.fallback.extremes(active) or []]
        if self.by_pair is not None:
            parts.append(self.by_pair[active])
        if self.by_arrival is not None:
            parts.append(self.by_arrival)
        if self.listed is not None:
            parts.append(self.listed.data[entries.spread(self.listed, active)])
        finite = np.concatenate(parts)
        finite = finite[np.isfinite(finite)]
        return (float(finite.min()), float(finite.max())) if finite.size else None

    def with_listed(self, stated: csr_array) -> Rewards:
        """These rewards, overridden at the entries of `stated`."""
        origin = self.settled_from and replace(self.settled_from, stated=self.settled_from.stated.with_listed(stated))
        if self.listed is not None:
            merged = entries.widened(self.listed, stated)
            new = entries.values_on(merged, stated, np.nan)
            stated = entries.with_data(merged, np.where(np.isnan(new), merged.data, new))
        return replace(self, listed=stated, settled_from=origin)

    def over(self, other: Rewards) -> Rewards:
        """These rewards, and `other`'s where they leave one open."""
        if other.is_empty:
            return self
        if not self.has_rule and self.fallback is None:
            return other if self.listed is None else other.with_listed(self.listed)
        if self.depend_on_pair_alone and other.depend_on_pair_alone:
            assert self.by_pair is not None and other.by_pair is not None
            return Rewards(np.where(np.isnan(self.by_pair), other.by_pair, self.by_pair))
        return replace(self, fallback=other if self.fallback is None else self.fallback.over(other))

    def mapped(self, change: Callable[[Floats], Floats]) -> Rewards:
        """Every reward changed elementwise, as if the result had been stated."""
        return Rewards(
            None if self.by_pair is None else change(self.by_pair),
            None if self.by_arrival is None else change(self.by_arrival),
            None if self.listed is None else entries.with_data(self.listed, change(self.listed.data)),
            self.fallback and self.fallback.mapped(change),
        )

    def __neg__(self) -> Rewards:
        return replace(self.mapped(np.negative), settled_from=self.settled_from and -self.settled_from)
