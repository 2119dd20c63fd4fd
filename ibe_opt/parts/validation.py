"""Checks on a model as a user gives it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np

from ibe_opt import entries
from ibe_opt.arrays import Bools, Floats
from ibe_opt.errors import InputError, RowError
from ibe_opt.parts.labels import Index, Labels
from ibe_opt.parts.row_totals import RESCALED, check_totals, usual_total

if TYPE_CHECKING:
    from scipy.sparse import csr_array

    from ibe_opt.mdp import MDP
    from ibe_opt.parts.rewards import Rewards

# Row totals this near 1 are left alone, so that a written kernel reads back exactly.
_ROUNDING = 1e-14
# Single precision rounds by about this much.
_UNREMARKABLE = 2e-7


def validated(mdp: MDP) -> MDP:
    """`mdp`, whose kernel may be overwritten, with rows that total 1 and a reward for each transition."""
    _check_probabilities(mdp)
    stuck = ~mdp.available.any(axis=1) & ~mdp.terminal
    if mdp.row_extremes[1] > _ROUNDING or stuck.any():
        totals = np.where(mdp.active, entries.reduce_rows(mdp.kernel, mdp.kernel.data), np.nan)
        check_totals(totals, stuck, mdp.states, mdp.actions)
        mdp = replace(mdp, notes=(*mdp.notes, *_normalise_rows(mdp, totals)))
    mdp.check_rewards()
    return mdp


def check_mdp(name: str, value: object) -> None:
    if not hasattr(value, "from_arrays") or not hasattr(value, "kernel"):
        advice = "Give its `.mdp`" if hasattr(value, "mdp") else "Give an MDP, such as from MDP.from_arrays"
        raise InputError(f"`{name}` is of type {type(value).__name__}. {advice}.")


def as_terminal(terminal: Any, states: Labels) -> Bools:
    if isinstance(terminal, np.ndarray) and terminal.dtype == bool and terminal.shape == (len(states),):
        return terminal.copy()
    mask = np.zeros(len(states), dtype=bool)
    mask[[states.index(key) for key in terminal_states(terminal, states)]] = True
    return mask


def free_absorbing_states(kernel: csr_array, paid: Iterable[Rewards], states: Labels) -> tuple[Bools, tuple[str, ...]]:
    """The states that no action leaves and that pay nothing, with a note that they are taken as terminal."""
    size, pairs = len(states), entries.entry_rows(kernel)
    owners, is_possible = pairs // (kernel.shape[0] // size), kernel.data != 0
    ends = np.bincount(owners[is_possible], minlength=size) > 0
    ends[owners[is_possible & (kernel.indices != owners)]] = False
    loops = is_possible & ends[owners]
    for rewards in paid:
        ends[owners[loops][rewards.at(pairs[loops], kernel.indices[loops]) != 0]] = False
    if not (count := np.count_nonzero(ends)):
        return ends, ()
    first = f"State {states[int(ends.argmax())]}"
    if count == 1:
        return ends, (f"{first} is never left and pays nothing, so it is taken as terminal.",)
    return ends, (f"{first} and {count - 1:,} more are never left and pay nothing, so they are taken as terminal.",)


def terminal_states(terminal: Any, states: Labels) -> list[Any]:
    """The states that `terminal` names, or that it flags: in the model's order, or in a map or Series by label."""
    if terminal is None:
        return []
    if isinstance(terminal, Mapping):
        return _flagged(terminal.items()) if _are_flags(list(terminal.values()), 0) else list(terminal)
    keys = list(terminal) if isinstance(terminal, Iterable) and not isinstance(terminal, str) else [terminal]
    is_series = hasattr(terminal, "iloc") and terminal.ndim == 1
    by_name = is_series and all(isinstance(key, str) for key in terminal.index)
    # More than two zeros and ones cannot be distinct states.
    if not _are_flags(keys, 0 if by_name else max(len(states), 3)):
        return keys
    if len(keys) != len(states):
        if by_name:
            return _flagged(terminal.items())
        raise InputError(f"`terminal` has {len(keys)} flags for {len(states)} states. Give one each.")
    flags = np.array(keys, dtype=bool)[states.order_of("terminal", terminal.index) if is_series else slice(None)]
    return list(map(Index, np.flatnonzero(flags).tolist()))


def _are_flags(values: list[Any], least: int) -> bool:
    """Whether these are booleans, or at least `least` zeros and ones."""
    if values and isinstance(values[0], bool | np.bool_):
        return True
    numbers = (isinstance(value, Real) and not isinstance(value, Index) and value in (0, 1) for value in values)
    return len(values) >= max(least, 1) and all(numbers)


def _flagged(items: Iterable[tuple[Any, Any]]) -> list[Any]:
    return [state for state, flag in items if flag]


def initial_by_state(initial: Any, states: Labels) -> Mapping[Any, Any] | None:
    """`initial` as a map, if it names states: a map, a pandas Series with an index of its own, or one state."""
    if isinstance(initial, Integral) or (isinstance(initial, str) and initial != "uniform"):
        return {initial: 1.0}
    if hasattr(initial, "iloc") and initial.ndim == 1:
        if not initial.index.is_unique:
            twice = initial.index[initial.index.duplicated()][0]
            raise InputError(f"`initial` names state {twice} twice. Give each state one probability.")
        if list(initial.index) != list(range(len(states))):
            return dict(initial)
        if (order := states.order_of("initial", initial.index)) != slice(None):
            return dict(zip(states, initial.iloc[order], strict=True))
    return initial if isinstance(initial, Mapping) else None


def as_initial(initial: Any, states: Labels) -> Floats:
    if initial is None or (isinstance(initial, str) and initial == "uniform"):
        return np.full(len(states), 1 / len(states))
    if (named := initial_by_state(initial, states)) is not None:
        weights = np.zeros(len(states))
        weights[[states.index(key) for key in named]] = entries.as_floats("initial", list(named.values()))
    else:
        weights = entries.as_floats("initial", initial)
    if weights.shape != (len(states),):
        raise InputError(f"`initial` has shape {weights.shape}. Give a probability for each of {len(states)} states.")
    if not ((weights >= 0).all() and abs(weights.sum() - 1) <= RESCALED):
        raise InputError(
            f"`initial` totals {weights.sum():.6g} and its least value is {weights.min():.6g}. "
            "Give probabilities that total 1."
        )
    return weights / weights.sum()


def _check_probabilities(mdp: MDP) -> None:
    kernel = mdp.kernel
    valid = np.isfinite(kernel.data) & (kernel.data >= 0)
    if not valid.all():
        entry = int(np.argmin(valid))
        pair = entries.row_of(kernel, entry)
        raise RowError(
            f"{mdp.describe(pair)}: next state {mdp.states[kernel.indices[entry]]} has probability "
            f"{kernel.data[entry]}. Give a number from 0 to 1.",
            pair,
        )


def _normalise_rows(mdp: MDP, totals: Floats) -> list[str]:
    """Rescale, in place, rows that are rounded or in percent."""
    kernel, in_percent = mdp.kernel, usual_total(totals) == 100
    gaps = np.nan_to_num(np.abs(totals / (100 if in_percent else 1) - 1))
    rescaled = mdp.active if in_percent else gaps > _ROUNDING
    if rescaled.any():
        kernel.data /= entries.spread(kernel, np.where(rescaled, totals, 1.0))
    if in_percent:
        return ["The probabilities are in percent, and were rescaled to total 1."]
    if count := np.count_nonzero(gaps > _UNREMARKABLE):
        worst = int(np.argmax(gaps))
        return [
            f"Rows within 1% of 1 were rescaled to total 1: {count:,} of them. "
            f"{mdp.describe(worst)} was the furthest, at {totals[worst]:.10g}."
        ]
    return []
