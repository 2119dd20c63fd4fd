"""Policies as users give them, and as arrays once they are checked."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ibe_opt import entries
from ibe_opt.arrays import Bools, Floats, Ints
from ibe_opt.errors import InputError
from ibe_opt.mdp import MDP

_ROUNDED_TOTAL = 1e-6
# The policy `all:ACTION` takes that action everywhere.
ALL = "all:"


def as_probabilities(mdp: MDP, policy: Any) -> Floats:
    """Check a policy and return its probabilities: (S, A), or (H, S, A) if it changes with the step.

    The row of a terminal state puts all its weight on one valid index.
    """
    return shares(checked_policy(mdp, policy), mdp.n_actions)


def checked_policy(mdp: MDP, policy: Any) -> Any:
    """Integer indices, (S,) or (H, S), or float probabilities, (S, A) or (H, S, A)."""
    policy = _as_numbers(mdp, policy)
    given = entries.as_floats("policy", policy)
    states, actions, horizon = mdp.n_states, mdp.n_actions, mdp.horizon
    by_index = given.shape in ((states,), (horizon, states))
    by_probability = given.shape in ((states, actions), (horizon, states, actions))
    if by_index and by_probability:
        # With H = S = A only the type tells the two apart.
        by_index = np.asarray(policy).dtype.kind in "iu"
    if by_index:
        return _checked_indices(mdp, given)
    if by_probability:
        return _checked_probabilities(mdp, given)
    steps = "" if horizon is None else f", or either for each of {horizon} steps"
    raise InputError(
        f"`policy` has shape {given.shape}. Give an action index for each of {states} states, "
        f"or probabilities of shape {(states, actions)}{steps}."
    )


def is_random(policy: Any) -> bool:
    """Whether a checked policy holds probabilities, and not indices."""
    return bool(policy.dtype.kind == "f")


def has_steps(policy: Any) -> bool:
    """Whether its first axis is the step."""
    return bool(policy.ndim == 2 + is_random(policy))


def rule_at(policy: Any, step: int) -> Any:
    """(S,) indices or (S, A) probabilities."""
    return policy[step] if has_steps(policy) else policy


def shares(rule: Any, n_actions: int) -> Floats:
    """A rule, or a checked policy, as probabilities."""
    return rule if is_random(rule) else 1.0 * (rule[..., None] == np.arange(n_actions))


def chosen(rule: Any, by_pair: Floats) -> Floats:
    """(S,): the rule's mean of an (S, A) table."""
    if is_random(rule):
        return np.asarray((rule * np.where(rule > 0, by_pair, 0.0)).sum(axis=1))
    return by_pair[np.arange(len(rule)), rule]


def chain_of(rule: Floats, kernel: csr_array) -> csr_array:
    """(S, S): the Markov chain that (S, A) probabilities make of a kernel."""
    pairs = np.arange(rule.size + 1)
    return csr_array((rule.ravel(), pairs[:-1], pairs[:: rule.shape[1]])) @ kernel


def pairs_used(mdp: MDP, checked: Any) -> Bools:
    """(S·A,): the active pairs that a checked policy may take, at any step."""
    if is_random(checked):
        return (checked.reshape(-1, len(mdp.active)) > 0).any(axis=0) & mdp.active
    used = np.zeros(mdp.available.shape, dtype=bool)
    used[np.arange(mdp.n_states), checked] = True
    return used.ravel() & mdp.active


def uniform_policy(mdp: MDP) -> Floats:
    """(S, A): each state's actions with equal probability."""
    return mdp.available / np.maximum(mdp.available.sum(axis=1, keepdims=True), 1)


def idle_actions(mdp: MDP) -> Ints:
    """(S,): each state's first action, which is what a policy holds at a terminal state."""
    return mdp.available.argmax(axis=1)


def _as_numbers(mdp: MDP, policy: Any) -> Any:
    """A plan, a table or its file, `all:ACTION`, a frame, a map from state to action or labels, as an array."""
    if isinstance(policy, str) and policy.startswith(ALL):
        return _everywhere(mdp, policy.removeprefix(ALL))
    if isinstance(policy, str | os.PathLike):
        from ibe_opt.data.policies import read_policy

        return read_policy(policy, mdp)
    if not hasattr(policy, "columns") and not hasattr(policy, "iloc"):
        policy = getattr(policy, "policy", policy)
    if isinstance(policy, np.ndarray) and policy.dtype.kind not in "OU":
        return policy
    if hasattr(policy, "columns"):
        return _from_frame(mdp, policy)
    if isinstance(policy, Mapping) or hasattr(policy, "iloc"):
        return _from_map(mdp, policy)
    cells = np.asarray(policy, dtype=object)
    # Text is a label even where it spells a number, and so is whatever a Categorical holds.
    if cells.size and (hasattr(policy, "categories") or all(isinstance(action, str) for action in cells.flat)):
        return np.reshape([mdp.actions.index(action) for action in cells.flat], cells.shape)
    return policy


def _everywhere(mdp: MDP, label: str) -> Ints:
    """A state that has only one action takes that."""
    action = mdp.actions.index(label)
    has = mdp.available[:, action]
    if (undecided := ~has & ~mdp.terminal & (mdp.available.sum(axis=1) > 1)).any():
        raise InputError(
            f"{_place(mdp, undecided)}: `{ALL}{label}` does not say which of its actions to take, as it lacks that "
            "one. Give a table of `state` and `action`."
        )
    return np.where(has, action, idle_actions(mdp))


def _from_frame(mdp: MDP, frame: Any) -> Any:
    """A table with a `state` column, or a column of probabilities for each action, or of actions for each state."""
    from ibe_opt.data.policies import is_policy_table, read_policy

    if is_policy_table(frame):
        return read_policy(frame, mdp)
    cells, columns = np.asarray(frame), getattr(frame, "column_names", frame.columns)
    if cells.ndim != 2:
        return cells
    by_state = cells.shape == (mdp.n_states, mdp.n_actions)
    if by_state and cells.shape == (mdp.horizon, mdp.n_states):
        by_state = cells.dtype.kind == "f"
    if not by_state:
        return _as_numbers(mdp, cells[:, mdp.states.order_of("policy", columns)])
    rows = mdp.states.order_of("policy", frame.index) if hasattr(frame, "iloc") else slice(None)
    return entries.as_floats("policy", cells[rows][:, mdp.actions.order_of("policy", columns)])


def _from_map(mdp: MDP, policy: Any) -> Ints:
    indices, named = np.full(mdp.n_states, -1), np.zeros(mdp.n_states, dtype=bool)
    for key, action in policy.items():
        if named[state := mdp.states.index(key)]:
            raise InputError(f"State {mdp.states[state]}: `policy` names it twice. Give it one action.")
        indices[state], named[state] = mdp.actions.index(action), True
    if (absent := ~named & ~mdp.terminal).any():
        raise InputError(f"{_place(mdp, absent)}: `policy` has no action for it. Add one.")
    return indices


def _checked_indices(mdp: MDP, given: Floats) -> Ints:
    if mdp.terminal.any():
        given = np.where(mdp.terminal, idle_actions(mdp), given)
    valid = (given >= 0) & (given < mdp.n_actions) & (given == np.floor(given))
    if not valid.all():
        raise InputError(
            f"{_place(mdp, ~valid)}: `policy` holds {given[~valid][0]:g}. "
            f"Give an action index from 0 to {mdp.n_actions - 1}."
        )
    indices = given.astype(np.int64)
    lacking = ~(mdp.available[np.arange(mdp.n_states), indices] | mdp.terminal)
    if lacking.any():
        raise _lacks(mdp, lacking, indices[lacking][0])
    return indices


def _checked_probabilities(mdp: MDP, given: Floats) -> Floats:
    if mdp.terminal.any():
        given = np.where(mdp.terminal[:, None], idle_actions(mdp)[:, None] == np.arange(mdp.n_actions), given)
    totals = given.sum(axis=-1)
    wrong = ~((given >= 0).all(axis=-1) & (np.abs(totals - 1) <= _ROUNDED_TOTAL))
    if wrong.any():
        raise InputError(
            f"{_place(mdp, wrong)}: the probabilities in `policy` total {totals[wrong][0]:.10g}, and the least is "
            f"{given[wrong][0].min():.10g}. Give numbers from 0 that total 1."
        )
    lacking = (given > 0) & ~mdp.available & ~mdp.terminal[:, None]
    if lacking.any():
        raise _lacks(mdp, lacking.any(axis=-1), np.argwhere(lacking)[0][-1])
    return given / totals[..., None]


def _lacks(mdp: MDP, where: Any, action: int) -> InputError:
    return InputError(
        f"{_place(mdp, where)}: `policy` takes action {mdp.actions[action]}, which the state lacks. Choose another."
    )


def _place(mdp: MDP, where: Any) -> str:
    *step, state = np.argwhere(where)[0]
    return f"State {mdp.states[state]}" + (f", step {step[0]}" if step else "")
