"""A `Row` that stands for many pairs at once."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from ibe_opt.arrays import Bools, Floats, Ints
from ibe_opt.models import parameters
from ibe_opt.models.row import Row
from ibe_opt.solvers.compiler.traced_numbers import Trace
from ibe_opt.solvers.compiler.traced_states import ByState, Successor, Variables

# Numbers in one traced array over all states.
_LARGEST_ARRAY = 20_000_000


class TracedRow(Row):
    """`like` is any one of `pairs`, whose `entries` are (pairs, successors).

    Unless `is_aligned`, the pairs have different successors, and states are named only by `stand_ins`, if any.
    """

    _trace: Trace
    _pairs: Ints
    _entries: Ints
    _is_aligned: bool
    stand_ins: list[Successor] | None = None

    def __init__(
        self, like: Row, trace: Trace, pairs: Ints, entries: Ints, receivers: Bools | None, is_aligned: bool
    ) -> None:
        vars(self).update(mdp=like.mdp, frames=like.frames, shared_components=None, receivers=receivers)
        vars(self).update(_trace=trace, _pairs=pairs, _entries=entries, _is_aligned=is_aligned)

    @property
    def pair(self) -> int:
        return int(self._trace.decide(self._pairs))

    @property
    def state(self) -> int:
        return int(self._trace.decide(self._pairs // self.mdp.n_actions))

    @property
    def action(self) -> int:
        return int(self._trace.decide(self._pairs % self.mdp.n_actions))

    @property
    def entries(self) -> Any:
        self._trace.give_up()

    @property
    def successors(self) -> Ints:
        if not self._is_aligned:
            self._trace.give_up()
        return self.mdp.kernel.indices[self._entries[0]]

    @property
    def receives(self) -> Bools:
        return np.ones(self._entries.shape[1], bool) if self.receivers is None else self._trace.given(self.receivers)

    @cached_property
    def center(self) -> Floats:
        return self._by_state(self.mdp.kernel.data[self._entries])

    @cached_property
    def rewards(self) -> Floats:
        return self._by_state(self.mdp.entry_rewards[self._entries])

    def of_entries(self, function: Callable[[Any], Any]) -> Any:
        return self._trace.given(function(self._entries))

    def of_successors(self, function: Callable[[Ints], Any]) -> Any:
        successors = self.mdp.kernel.indices[self._entries]
        if self._is_aligned or (successors == successors[0]).all():
            return function(successors[0])
        return self._trace.given(function(successors))

    def along(self, parameter: Any) -> Floats:
        parameter = self._in_order(parameter)
        return self._trace.given(parameters.by_entry(parameter, self.mdp)[self._entries])

    def at(self, parameter: Any) -> Any:
        parameter = self._in_order(parameter)
        if parameters.is_by_pair(parameter, self.mdp):
            if np.ndim(parameter) == 0:
                return float(parameter)
            own = np.asarray(parameter, dtype=np.float64)[np.divmod(self._pairs, self.mdp.n_actions)]
            return float(own[0]) if (own == own[0]).all() else self._trace.wrap(own)
        self._check_room()
        if not isinstance(parameter, parameters.Listed):
            return self._trace.wrap(np.reshape(parameter, self.mdp.kernel.shape)[self._pairs])
        stored = sparse.coo_array(parameter.matrix[self._pairs])
        dense = np.full(stored.shape, parameter.elsewhere, dtype=np.float64)
        dense[stored.row, stored.col] = stored.data
        return self._trace.wrap(dense)

    def with_stand_ins(self, build: Callable[..., object]) -> Callable[..., object]:
        """`build`, for a `q` that is keyed by position."""
        columns = self.mdp.kernel.indices[self._entries.T]
        keys = vars(self)["stand_ins"] = [Successor(states, at, self._trace) for at, states in enumerate(columns)]
        return lambda block, q, row: build(block, Variables(keys, list(q.values())), row)

    def _by_state(self, values: Floats) -> Any:
        if self.stand_ins:
            return ByState(self.stand_ins, list(self._trace.wrap(values)))
        self._check_room()
        dense = np.zeros((self.mdp.n_states, len(self._pairs)))
        dense[self.successors] = values.T
        return self._trace.wrap(dense.T)

    def _check_room(self) -> None:
        if not self._is_aligned or len(self._pairs) * self.mdp.n_states > _LARGEST_ARRAY:
            self._trace.give_up()
