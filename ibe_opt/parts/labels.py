"""The names of a model's states or actions."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ibe_opt.errors import InputError, suggestion
from ibe_opt.parts import spelling


class Index(int):
    """A position, which is never taken for a label that happens to be a number."""


class Labels:
    """Distinct texts, one for each index. Without names they are the indices, made on demand."""

    def __init__(self, kind: str, size: int, names: Iterable[object] | None = None) -> None:
        self.kind = kind
        self._size = size
        # A set has no order that could match the arrays'.
        if not isinstance(names, Iterable | None) or isinstance(names, set | frozenset):
            raise InputError(f"`{kind}s` is {names!r}. Give a list with a label for each {kind}.")
        self._names = None if names is None else [str(name) for name in names]
        if self._names is None:
            return
        if len(self._names) != size:
            raise InputError(f"There are {len(self._names)} {kind} labels for {size} {kind}s. Give one each.")
        if len(self._positions) != size:
            repeated = Counter(self._names).most_common(1)[0][0]
            raise InputError(f"Two {kind}s are labelled {repeated!r}. Give each its own label.")

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, index: int | np.integer) -> str:
        return str(range(self._size)[index]) if self._names is None else self._names[index]

    def __iter__(self) -> Iterator[str]:
        return map(str, range(self._size)) if self._names is None else iter(self._names)

    def __contains__(self, label: object) -> bool:
        return label in self._positions

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Labels | list | tuple) and list(self) == list(other)

    def __repr__(self) -> str:
        shown = ", ".join(repr(self[index]) for index in range(min(self._size, 6)))
        return f"Labels({shown}{', …' if self._size > 6 else ''})"

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self)}

    def index(self, key: object) -> Index:
        """The position of a label, or of an index. A whole number that could be either is refused."""
        if not isinstance(key, Integral) or (isinstance(key, bool) and str(key) in self._positions):
            if str(key) not in self._positions:
                raise InputError(f"There is no {self.kind} {key!r}. {suggestion(str(key), self._positions)}")
            return Index(self._positions[str(key)])
        number = int(key)
        labelled = None if isinstance(key, Index) or self._names is None else self._positions.get(str(number))
        if not 0 <= number < self._size:
            if labelled is None:
                raise InputError(f"There is no {self.kind} {key}. Indices run from 0 to {self._size - 1}.")
            return Index(labelled)
        if labelled not in (None, number):
            raise InputError(
                f"{self.kind.capitalize()} {key} may mean the one labelled {key}, or the one at index {key}, which is "
                f"labelled {self[number]}. Give the label as text: {str(key)!r} or {self[number]!r}."
            )
        return Index(number)

    def order_of(self, name: str, axis: Any) -> list[int] | slice:
        """Where each label is on an axis of the pandas argument `name`. If either has no labels, its order stands."""
        texts, kind = [str(key) for key in axis], self.kind
        found, is_distinct = spelling.positions(list(self), texts), len(set(texts)) == len(texts)
        is_unlabelled = _are_indices(texts) and getattr(axis, "name", None) is None
        if (found >= 0).all() and is_distinct and not (is_unlabelled and len(texts) > len(self)):
            return found.tolist()
        # Sorted numbers, as from 1, or words can only be the user's own names for numbered states.
        is_renamed = _are_indices(list(self)) and is_distinct and _in_own_order(texts)
        if is_unlabelled or (len(texts) == len(self) and (is_renamed or _are_indices(texts))):
            return slice(None)
        if not is_distinct:
            problem = f"names {kind} {Counter(texts).most_common(1)[0][0]!r} twice."
        else:
            problem = f"has no label for {kind} {self[np.argmin(found)]!r}."
            if (strays := spelling.positions(texts, self) < 0).any():
                stray = texts[np.argmax(strays)]
                problem += f" It has {stray!r}, which the model lacks. {suggestion(stray, list(self))}"
        raise InputError(f"`{name}` {problem} Label it by the model's {kind}s, or give an array in their order.")

    def take(self, indices: ArrayLike) -> NDArray[np.object_]:
        """The labels at `indices`, for a column of a table."""
        return np.array(list(self), dtype=object)[np.asarray(indices, dtype=np.intp)]


def labels_of(kind: str, texts: Iterable[str], *, keep_order: bool = False) -> Labels:
    """The distinct labels among `texts`, in natural order."""
    names = spelling.distinct(texts, keep_order=keep_order)
    return Labels(kind, len(names), names)


def index_of(label: object, labels: Labels) -> int:
    """The position of a label from a case file, where a number is a label and never an index."""
    text = str(label)
    if text not in labels and (found := spelling.positions([text], labels)[0]) >= 0:
        return Index(found)
    return labels.index(text)


def _are_indices(texts: list[str]) -> bool:
    return texts == list(map(str, range(len(texts))))


def _in_own_order(texts: list[str]) -> bool:
    numbers = [int(text) for text in map(spelling.without_point, texts) if text.isdecimal()]
    return not numbers or (len(numbers) == len(texts) and numbers == sorted(numbers))
