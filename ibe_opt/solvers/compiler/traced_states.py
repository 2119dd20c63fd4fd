"""Stand-ins for the successors of many pairs, and for what they index, so that one trace serves rows that differ.

A successor may be compared, and may index `q` and the row's arrays. Any other use gives the trace up, hashing above
all: a set that misses a key tells nobody.
"""

import operator
from collections.abc import Callable, Iterator, Sequence
from numbers import Integral
from typing import Any, NoReturn

from ibe_opt.arrays import Ints
from ibe_opt.solvers.compiler.traced_numbers import Trace

# Ways back to the real `q`, whose keys in such a trace are positions.
REVEALING = frozenset({"model", "parent_block", "parent_component", "find_component"})
# Each comparison reads all the pairs, so a search through a long list costs more than building them one by one.
_MOST_COMPARISONS = 100


class _StandIn:
    __array_ufunc__ = None
    _trace: Trace

    def _refuse(self, *arguments: Any, **options: Any) -> NoReturn:
        self._trace.give_up()


_USES = "hash index int float bool str repr format getattr array copy deepcopy reduce_ex iter len getitem setitem"
_OPERATORS = "eq ne lt le gt ge neg abs add radd sub rsub mul rmul truediv rtruediv floordiv mod divmod pow and matmul"
for _name in f"{_USES} {_OPERATORS}".split():
    setattr(_StandIn, f"__{_name}__", _StandIn._refuse)


class Successor(_StandIn):
    """The state at `position` in each pair's ascending row."""

    def __init__(self, states: Ints, position: int, trace: Trace) -> None:
        self._states, self._position, self._trace, self._comparisons = states, position, trace, 0


def _comparison(compare: Callable[[Any, Any], Any]) -> Callable[..., bool]:
    def method(self: Successor, other: Any) -> bool:
        if type(other) is Successor and other._trace is self._trace:
            return bool(compare(self._position, other._position))
        self._comparisons += 1
        if not isinstance(other, Integral) or self._comparisons > _MOST_COMPARISONS:
            self._refuse()
        return bool(self._trace.decide(compare(self._states, int(other))))

    return method


for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    setattr(Successor, f"__{_name}__", _comparison(getattr(operator, _name)))


class ByState(_StandIn):
    """One of `values` for each of `successors`."""

    def __init__(self, successors: list[Successor], values: Sequence[Any]) -> None:
        self._successors, self._values, self._trace = successors, values, successors[0]._trace

    def __getitem__(self, state: Any) -> Any:
        return self._values[self._successors.index(state)] if state in self._successors else self._refuse()


class Variables(ByState):
    """In place of `q`."""

    def __init__(self, successors: list[Successor], values: Sequence[Any]) -> None:
        super().__init__(successors, values)
        # Otherwise a variable's index and name would show its position.
        for successor, variable in self.items():
            variable._index = successor

    def __iter__(self) -> Iterator[Successor]:
        return iter(self._successors)

    def __len__(self) -> int:
        return len(self._successors)

    def keys(self) -> Iterator[Successor]:
        return iter(self)

    def values(self) -> Iterator[Any]:
        return iter(self._values)

    def items(self) -> Iterator[tuple[Successor, Any]]:
        return zip(self._successors, self._values, strict=True)
