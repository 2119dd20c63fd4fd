"""A model as a file states it, before the case adds its discount and rewards."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.sparse import csr_array

from ibe_opt.arrays import Bools, Floats, Ints
from ibe_opt.errors import InputError, suggestion
from ibe_opt.parts.labels import Index, Labels
from ibe_opt.parts.rewards import Rewards
from ibe_opt.parts.spelling import positions
from ibe_opt.parts.validation import as_initial, as_terminal, check_mdp, initial_by_state, terminal_states

if TYPE_CHECKING:
    from ibe_opt.mdp import MDP


@dataclass(frozen=True, eq=False)
class ParsedModel:
    """The parts of an `MDP`, not yet checked.

    Attributes
    ----------
    rewards
        In the user's sign: costs where `minimises` is set. None if the file states none.
    locate
        Where a pair is written, such as "model.csv, line 3", to open a message.
    named
        Sets of states, such as PRISM's labels, whose names may stand for them in `initial` and `terminal`.
    samples : (S·A,)
        The transitions behind each row, if the probabilities are frequencies.
    """

    kernel: csr_array
    states: Labels
    actions: Labels
    rewards: Rewards | None = None
    minimises: bool = False
    initial: Floats | None = None
    terminal: Bools | None = None
    notes: tuple[str, ...] = ()
    locate: Callable[[int], str] | None = None
    named: Mapping[str, Ints] | None = None
    samples: Floats | None = None

    @classmethod
    def of(cls, mdp: MDP) -> ParsedModel:
        check_mdp("mdp", mdp)
        rewards = -mdp.rewards if mdp.minimises else mdp.rewards
        return cls(
            mdp.kernel,
            mdp.states,
            mdp.actions,
            rewards,
            mdp.minimises,
            mdp.initial,
            mdp.terminal,
            mdp.notes,
        )

    @property
    def ends(self) -> Bools:
        """(S,): the terminal states."""
        return as_terminal(None, self.states) if self.terminal is None else self.terminal

    @property
    def active(self) -> Bools:
        return (np.diff(self.kernel.indptr) > 0) & np.repeat(~self.ends, len(self.actions))

    def ending(self, initial: Any, terminal: Any) -> ParsedModel:
        """With another initial distribution, if one is given, and further terminal states."""
        if self.named:
            initial, terminal = self._spelt_out(self.named, initial, terminal)
        start, ends = by_label(initial, terminal, self.states)
        return replace(self, initial=self.initial if initial is None else start, terminal=self.ends | ends)

    def _spelt_out(self, named: Mapping[str, Ints], initial: Any, terminal: Any) -> tuple[Any, Any]:
        """Replace each set's name by its states, which share its initial probability evenly."""

        def members(key: str, name: object, required: bool = True) -> list[str]:
            if name in named:
                return self.states.take(named[str(name)]).tolist()
            if required and not str(name)[:1].isdigit():
                raise InputError(f"`{key}`: There is no state or label {name!r}. {suggestion(str(name), list(named))}")
            return [str(name)]

        if isinstance(terminal, list):
            required = not isinstance(terminal, IfPresent)
            terminal = type(terminal)(state for name in terminal for state in members("terminal", name, required))
        if isinstance(initial, dict) and not isinstance(initial, InitialTable):
            shares: dict[str, float] = {}
            for name, share in initial.items():
                if not (states := members("initial", name)):
                    raise InputError(f"`initial`: No state has the label {name!r}. Name another.")
                shares |= {state: shares.get(state, 0.0) + share / len(states) for state in states}
            initial = shares
        return initial, terminal


class InitialTable(dict[str, float]):
    """The probability of each label, from a file in which `locate` finds a label's line."""

    locate: Callable[[str], str]


class IfPresent(list[str]):
    """Terminal states of which a model need not have all."""


def by_label(initial: Any, terminal: Any, states: Labels) -> tuple[Floats, Bools]:
    """The initial distribution and the terminal mask, where even a number names a state by its label."""

    def indices(key: str, named: Iterable[object]) -> list[int]:
        texts = [str(label) for label in named]
        found = positions(texts, states) if texts else np.empty(0, dtype=np.int32)
        if (found < 0).any():
            text = texts[np.argmax(found < 0)]
            place = named.locate(text) if isinstance(named, InitialTable) else f"`{key}`"
            raise InputError(f"{place}: There is no state {text!r}. {suggestion(text, list(states))}")
        return [Index(position) for position in found]

    if (named_initial := initial_by_state(initial, states)) is not None:
        initial = dict(zip(indices("initial", named_initial), named_initial.values(), strict=True))
    if isinstance(terminal, IfPresent):
        terminal = [label for label, at in zip(terminal, positions(terminal, states), strict=True) if at >= 0]
    named = [states[key] if isinstance(key, Index) else key for key in terminal_states(terminal, states)]
    return as_initial(initial, states), as_terminal(indices("terminal", named), states)
