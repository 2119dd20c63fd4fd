"""What a block knows about the pair that it constrains."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from ibe_opt import entries
from ibe_opt.arrays import Bools, Floats, Ints
from ibe_opt.errors import InputError
from ibe_opt.mdp import MDP
from ibe_opt.models import labelled
from ibe_opt.models.parameters import Listed, in_order, is_by_pair
from ibe_opt.parts.labels import Labels


@dataclass(frozen=True, eq=False)
class Row:
    """One pair of `mdp`. `center` and `rewards` have length S, and are indexed by next state like `q`.

    Attributes
    ----------
    receivers
        When given, a mask of the only successors that can gain mass in an optimal row.
    order
        When given, the kernel's entries in the order of `q`, which is otherwise the states'.
    shared_components
        What the pairs of one group share; None for a block without `groups`.
    frames
        Pandas and sparse parameters by their id, each with the form in which it is read.
    """

    mdp: MDP
    pair: int
    receivers: Bools | None = None
    order: Ints | None = None
    shared_components: dict[Hashable, Any] | None = field(default_factory=dict, repr=False)
    frames: dict[int, Any] = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, mdp: MDP, state: object, action: object) -> Row:
        """The row of a state and an action, each a label or an index."""
        return cls(mdp, mdp.pair(state, action))

    @property
    def state(self) -> int:
        """The state's index."""
        return self.pair // self.mdp.n_actions

    @property
    def action(self) -> int:
        """The action's index."""
        return self.pair % self.mdp.n_actions

    @property
    def labels(self) -> Labels:
        """The labels of all states: `labels[j]`, and `labels.index("hole")` for the way back."""
        return self.mdp.states

    @property
    def state_label(self) -> str:
        """The state's label."""
        return self.mdp.states[self.state]

    @property
    def action_label(self) -> str:
        """The action's label."""
        return self.mdp.actions[self.action]

    @property
    def entries(self) -> Any:
        """Where this row lies in the kernel's `data` and `indices`."""
        return slice(*self.mdp.kernel.indptr[self.pair : self.pair + 2]) if self.order is None else self.order

    @property
    def successors(self) -> Ints:
        """The indices of `q`."""
        return self.mdp.kernel.indices[self.entries]

    @property
    def probabilities(self) -> Floats:
        """The center on the successors alone, in the order of `q`."""
        return self.of_entries(self.mdp.kernel.data.__getitem__)

    @property
    def receives(self) -> Bools:
        """In the order of `q`: the successors that can gain mass. A block may leave out variables for the others."""
        return np.ones(len(self.successors), dtype=bool) if self.receivers is None else self.receivers

    @cached_property
    def center(self) -> Floats:
        """The source's row when estimating or certifying; the planned kernel's when planning."""
        return self._by_state(self.probabilities)

    @cached_property
    def rewards(self) -> Floats:
        """The reward of moving to each successor; costs are negative."""
        return self._by_state(self.mdp.entry_rewards[self.entries])

    def at(self, parameter: Any) -> Any:
        """This pair's part of a parameter: a float, or an array over next states if it is by transition."""
        parameter = self._in_order(parameter)
        if isinstance(parameter, Listed):
            stored = slice(*parameter.matrix.indptr[self.pair : self.pair + 2])
            values = np.full(self.mdp.n_states, parameter.elsewhere, dtype=np.float64)
            values[parameter.matrix.indices[stored]] = parameter.matrix.data[stored]
            return values
        if is_by_pair(parameter, self.mdp):
            return float(np.asarray(parameter)[self.state, self.action] if np.ndim(parameter) else parameter)
        return np.reshape(parameter, self.mdp.kernel.shape)[self.pair]

    def along(self, parameter: Any) -> Floats:
        """Like `at`, but always one number for each successor, in the order of `q`."""
        return np.broadcast_to(self.at(parameter), self.mdp.n_states)[self.successors]

    def take(self, by_state: Any) -> Any:
        """The successors' rows of an array with a row for each state, in the order of `q`."""
        return self.of_successors(np.asarray(by_state).__getitem__)

    def of_successors(self, function: Callable[[Ints], Any]) -> Any:
        """`function(successors)`. It must also take several pairs' successors, stacked along a first axis."""
        return function(self.successors)

    def of_entries(self, function: Callable[[Any], Any]) -> Any:
        """`function(entries)`, likewise."""
        return function(self.entries)

    def shared(self, key: Hashable, create: Callable[[], Any]) -> Any:
        """The component that the pairs of this group share under `key`; the first to ask creates it."""
        if self.shared_components is None:
            raise InputError(
                f"{self.mdp.describe(self.pair)}: a block calls `row.shared` without `groups`, so its pairs would be "
                "solved apart. Override `groups`; np.zeros((mdp.n_states, mdp.n_actions)) puts all pairs in one."
            )
        if key not in self.shared_components:
            self.shared_components[key] = create()
        return self.shared_components[key]

    def _in_order(self, parameter: Any) -> Any:
        if not (labelled.is_labelled(parameter) or sparse.issparse(parameter)):
            return parameter
        if id(parameter) not in self.frames:
            self.frames[id(parameter)] = parameter, in_order(parameter, self.mdp)
        return self.frames[id(parameter)][1]

    def _by_state(self, values: Floats) -> Floats:
        dense = np.zeros(self.mdp.n_states)
        dense[self.successors] = values
        return dense


def row_by_row(mdp: MDP, candidates: Bools, pairs: Bools, test: Callable[[Row, Bools], Bools]) -> Bools:
    """The `candidates`, entries of the kernel, that lie in the marked `pairs` and pass `test(row, its candidates)`."""
    found = np.zeros_like(candidates)
    for pair in np.flatnonzero(pairs & (entries.reduce_rows(mdp.kernel, candidates) > 0)).tolist():
        row = Row(mdp, pair)
        found[row.entries][candidates[row.entries]] = test(row, candidates[row.entries])
    return found
