"""Pandas parameters, read by their labels: a frame's order need not be the model's."""

from typing import Any

import numpy as np

from ibe_opt.arrays import Ints
from ibe_opt.errors import InputError, suggestion
from ibe_opt.mdp import MDP
from ibe_opt.parts.labels import Labels
from ibe_opt.parts.spelling import positions


def is_labelled(value: object) -> bool:
    return hasattr(value, "iloc")


def by_state(name: str, value: Any, mdp: MDP) -> Any:
    """`value`, whose rows are states, as an array in the model's order."""
    return np.asarray(value)[mdp.states.order_of(name, value.index)] if is_labelled(value) else value


def by_pair(name: str, value: Any, mdp: MDP) -> Any:
    """A frame of states by actions, or of pairs by next states, as an array in the model's order."""
    if not is_labelled(value):
        return value
    if value.index.nlevels == 2:
        states, actions = (value.index.get_level_values(level) for level in (0, 1))
        if value.ndim == 1:
            return by_pair(name, value.unstack(), mdp)
        pairs = _places(name, states, mdp.states) * mdp.n_actions + _places(name, actions, mdp.actions)
        if not np.array_equal(np.sort(pairs), np.arange(mdp.active.size)):
            raise InputError(f"`{name}` does not have one row for each state and action. Give each pair one.")
        return np.asarray(value)[np.argsort(pairs)][:, mdp.states.order_of(name, value.columns)]
    is_stacked = mdp.n_actions > 1 and len(value) == mdp.active.size and _is_unlabelled(value.index)
    rows = np.asarray(value) if is_stacked else by_state(name, value, mdp)
    if value.ndim == 1 or value.shape[1] == 1 == mdp.n_actions:
        return rows
    return rows[:, (mdp.states if is_stacked or mdp.n_actions == 1 else mdp.actions).order_of(name, value.columns)]


def _places(name: str, axis: Any, labels: Labels) -> Ints:
    found = positions([str(key) for key in axis], labels)
    if (found < 0).any():
        unknown = str(axis[int(np.argmin(found))])
        raise InputError(f"`{name}` has an unknown {labels.kind} {unknown!r}. {suggestion(unknown, labels)}")
    return found


def _is_unlabelled(axis: Any) -> bool:
    return axis.name is None and list(axis) == list(range(len(axis)))
