"""Puts a kernel and its rewards, as other tools lay them out, in our order: state, action, next state."""

from typing import Any, Literal, get_args

import numpy as np
from scipy import sparse

from ibe_opt import entries
from ibe_opt.errors import InputError, check_choice
from ibe_opt.parts.labels import Labels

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
        if rewards.ndim < 3 and rewards.shape != (len(states) * len(actions), len(states)):
            return rewards
    return _by_state(name, rewards, layout, states)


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
