"""Puts a kernel and its rewards, as other tools lay them out, in our order: state, action, next state."""

from dataclasses import replace
from typing import Any, Literal, get_args

import numpy as np
from scipy import sparse

from ibe_opt import entries, limits
from ibe_opt.arrays import Bools
from ibe_opt.errors import InputError, check_choice
from ibe_opt.parts.labels import Labels
from ibe_opt.parts.rewards import Rewards

Layout = Literal["state_first", "action_first"]
CHOICE = (
    "Add `layout: action_first` if the axes are action, state, next state, as in pymdptoolbox, or "
    "`layout: state_first` if they are state, action, next state."
)


def frame_labels(kernel: Any, states: Any) -> Labels | None:
    """The states by which a square pandas kernel, or a list of them, is read."""
    first = kernel[0] if _is_list_of_matrices(kernel) else kernel
    if not hasattr(first, "iloc") or first.shape != (len(first),) * 2:
        return None
    return Labels("state", len(first), first.index if states is None else states)


def kernel_by_state(kernel: Any, layout: Layout | None, states: Labels | None) -> Any:
    """`kernel` as (S, A, S) or (S·A, S). `states` orders pandas frames."""
    if layout is not None:
        check_choice("layout", layout, get_args(Layout))
    if states is not None and hasattr(kernel, "iloc"):
        return _by_label("kernel", kernel, states, states)
    # An array is state first by definition, but a list of square matrices is by action in most other tools.
    if layout is None and _is_list_of_matrices(kernel) and kernel[0].shape == (len(kernel),) * 2 != (1, 1):
        raise InputError(f"`kernel` lists {len(kernel)} matrices, which may be one an action or one a state. {CHOICE}")
    return _by_state("kernel", kernel, layout, states)


def rewards_by_state(name: str, rewards: Any, layout: Layout | None, states: Labels, actions: Labels) -> Any:
    """Rewards as (S, A), or in the shape of a kernel that is state first."""
    if hasattr(rewards, "iloc") and len(rewards) == len(states):
        return _by_label(name, rewards, states, actions if rewards.shape[-1] == len(actions) else states)
    if not _is_list_of_matrices(rewards) and not sparse.issparse(rewards):
        rewards = entries.as_floats(name, rewards)
        if layout == "action_first" and rewards.shape == (len(states),):
            return np.repeat(rewards[:, None], len(actions), axis=1)
        if rewards.ndim < 3 and rewards.shape != (len(states) * len(actions), len(states)):
            return rewards
    return _by_state(name, rewards, layout, states)


def from_pairs(kernel: Any, s_indices: Any, a_indices: Any, *rewards: Any) -> tuple[Any, ...]:
    """QuantEcon's rows (L, S) and rewards (L,), for L listed pairs, as (S·A, S) and (S, A). None stays None."""
    rows = sparse.coo_array(kernel if sparse.issparse(kernel) else np.atleast_2d(entries.as_floats("kernel", kernel)))
    state, action, size = np.asarray(s_indices), np.asarray(a_indices), rows.shape[-1]
    fit = all(part.shape == rows.shape[:-1] and part.dtype.kind in "iu" for part in (state, action))
    if not (fit and state.ndim == 1 and state.size and min(state.min(), action.min()) >= 0 and state.max() < size):
        raise InputError(
            "`s_indices` and `a_indices` do not fit the kernel. Give it the shape (L, S), and give each of them L "
            "whole numbers from 0: the state and the action of each row."
        )
    width = int(action.max()) + 1
    limits.check_model_size(size, width)
    pairs = state.astype(np.int64) * width + action.astype(np.int64)
    if (times := np.bincount(pairs)).max() > 1:
        twice = divmod(int(times.argmax()), width)
        raise InputError(f"`s_indices` and `a_indices` list the pair {twice} twice. Keep one of its rows.")

    def by_pair(given: Any) -> Any:
        listed, values = entries.as_floats("rewards", given), np.zeros(size * width)
        if listed.shape != pairs.shape:
            raise InputError(f"The rewards have shape {listed.shape}. Give one for each of {len(pairs)} listed pairs.")
        values[pairs] = listed
        return values.reshape(size, width)

    matrix = sparse.csr_array((rows.data, (pairs[rows.row], rows.col)), shape=(size * width, size))
    return matrix, *(None if given is None else by_pair(given) for given in rewards)


def without_absent_rows(
    kernel: sparse.csr_array, rewards: Rewards, minimises: bool, terminal: Bools
) -> tuple[sparse.csr_array, Rewards, tuple[str, ...]]:
    """Empty the rows that only fill an array's shape, and say so.

    QuantEcon gives a reward of −inf to an action that a state lacks. Frequencies are 0/0 in a terminal state.
    """
    absent, notes = np.zeros(kernel.shape[0], dtype=bool), []
    if terminal.any() and (undefined := np.isnan(kernel.data)).any():
        absent = np.repeat(terminal, len(absent) // len(terminal)) & (entries.reduce_rows(kernel, undefined) > 0)
    if rewards.by_pair is not None and (barred := rewards.by_pair == (np.inf if minimises else -np.inf)).any():
        absent, rewards = absent | barred, replace(rewards, by_pair=np.where(barred, 0.0, rewards.by_pair))
        mark = "cost of inf" if minimises else "reward of -inf"
        notes.append(f"A {mark} marks an action that its state lacks ({np.count_nonzero(barred):,} in all).")
    return entries.selected(kernel, ~entries.spread(kernel, absent)) if absent.any() else kernel, rewards, tuple(notes)


def _by_state(name: str, value: Any, layout: Layout | None, states: Labels | None) -> Any:
    is_by_action = layout == "action_first"
    if _is_list_of_matrices(value):
        value = list(value)
        if is_by_action and states is not None:
            value = [_by_label(name, part, states, states) if hasattr(part, "iloc") else part for part in value]
        if len({part.shape for part in value}) > 1:
            raise InputError(f"The matrices in `{name}` differ in shape. Give each a row and a column for every state.")
        if any(map(sparse.issparse, value)):
            _check_axes(name, (len(value), *value[0].shape), is_by_action)
            value = sparse.vstack([sparse.csr_array(part) for part in value], format="csr")
    if not sparse.issparse(value):
        value = entries.as_floats(name, value)
    if value.ndim == 3:
        _check_axes(name, value.shape, is_by_action)
        return value.transpose((1, 0, 2)) if is_by_action else value
    if not is_by_action or value.ndim != 2 or 0 in value.shape or value.shape[0] % value.shape[1]:
        return value
    rows = np.arange(value.shape[0]).reshape(-1, value.shape[1]).T.ravel()
    return (sparse.csr_array(value) if sparse.issparse(value) else value)[rows]


def _check_axes(name: str, shape: tuple[int, ...], is_by_action: bool) -> None:
    if shape[is_by_action] == shape[2]:
        return
    if is_by_action:
        raise InputError(f"`{name}` has shape {shape}. Under `layout: action_first`, give (A, S, S).")
    advice = "If it is (A, S, S), add `layout: action_first`." if shape[1] == shape[2] else "Give (S, A, S)."
    raise InputError(f"`{name}` has shape {shape}. {advice}")


def _is_list_of_matrices(value: Any) -> bool:
    is_list = (
        value.dtype == object and value.ndim == 1 if isinstance(value, np.ndarray) else isinstance(value, list | tuple)
    )
    return is_list and len(value) > 0 and all(getattr(part, "ndim", 0) == 2 for part in value)


def _by_label(name: str, frame: Any, rows: Labels, columns: Labels) -> Any:
    frame = frame.iloc[rows.order_of(name, frame.index)]
    return frame if frame.ndim == 1 else frame.iloc[:, columns.order_of(name, frame.columns)]
