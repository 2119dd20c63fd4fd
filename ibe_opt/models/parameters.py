"""Block parameters that may differ by pair or by transition."""

from collections.abc import Collection, Mapping, Set
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse import csr_array

from ibe_opt import entries
from ibe_opt.arrays import Floats, Ints
from ibe_opt.errors import InputError
from ibe_opt.mdp import MDP
from ibe_opt.models import labelled


@dataclass(frozen=True, eq=False)
class Listed:
    """Numbers for the transitions that a sparse (S·A, S) matrix stores, and one for all others."""

    matrix: csr_array
    elsewhere: float = 0.0


# What a case gives for a field: a bound, columns of `states`, a table of arcs, labels, a number from 0, which pairs
# share something, `pair` or `state`, or nothing at all.
Role = Literal[
    "by_pair", "by_transition", "by_feature", "features", "column", "graph", "states", "actions", "state", "action",
    "size", "grouping", "per", "python_only",
]  # fmt: skip


@dataclass(frozen=True)
class Key:
    """In a field's `Annotated` type: how a case gives it, and its help in the JSON Schema.

    The `role` is `state`, `states`, `action` or `actions` for labels; `features` or one `column` of the case's
    `states`; a `graph`; or a bound `by_pair`, `by_transition` or `by_feature`.
    """

    role: Role
    description: str | None = None


PerPair: TypeAlias = ArrayLike
"""A number, or an (S, A) array or frame. In a case, a number or a table."""
PerTransition: TypeAlias = ArrayLike | csr_array | Listed
"""The same as `PerPair`, or of the kernel's shape. A sparse array is 0 where it stores nothing."""
Features: TypeAlias = Annotated[Any, Key("features", "Columns of `states`; all of them by default.")]
Order: TypeAlias = Annotated[Any, Key("states", "States, from the first to the last.")]


def checked_bound(name: str, value: Any, *, by_transition: bool = False, clip: bool = False) -> Floats | Listed:
    """A radius or bound as an array. Infinity means no bound. With `clip`, a negative number means 0.

    A pandas object keeps its labels, until `bound_on` puts it in a model's order.
    """
    if by_transition and (sparse.issparse(value) or isinstance(value, Listed)):
        listed = value if isinstance(value, Listed) else Listed(value)
        matrix = entries.as_matrix(name, listed.matrix)
        matrix.data = checked_bound(name, matrix.data, clip=clip)
        return Listed(matrix, float(checked_bound(name, listed.elsewhere)))  # type: ignore[arg-type]
    bound = entries.as_floats(name, value)
    if clip:
        bound = np.maximum(bound, 0.0)
    if bound.size and not bound.min() >= 0:
        raise InputError(f"`{name}` holds {None if value is None else bound.min()}. Give numbers from 0.")
    return (value.clip(lower=0.0) if clip else value) if labelled.is_labelled(value) else bound


def checked_features(name: str, value: Any, *, dimensions: tuple[int, ...] = (2,)) -> Floats:
    """Finite numbers with a row for each state; a vector is one column."""
    features = entries.as_floats(name, value)
    if features.ndim == 1:
        features = features[:, None]
    if features.ndim not in dimensions or features.size == 0 or not np.isfinite(features).all():
        raise InputError(f"`{name}` (shape {features.shape}) must hold finite numbers, a row for each state.")
    return value if labelled.is_labelled(value) else np.ascontiguousarray(features)


def bound_on(mdp: MDP, name: str, value: Any, *, by_transition: bool = False) -> Floats | Listed:
    """A checked bound, in the order of the model's states and actions."""
    if labelled.is_labelled(value):
        value = np.ascontiguousarray(labelled.by_pair(name, value, mdp), dtype=np.float64)
    check_shape(name, value, mdp, by_transition=by_transition)
    return value


def features_on(mdp: MDP, name: str, value: Any) -> Floats:
    """Checked features, in the order of the model's states."""
    if labelled.is_labelled(value):
        value = checked_features(name, labelled.by_state(name, value, mdp))
    if (count := value.shape[-2 if value.ndim > 1 else 0]) != mdp.n_states:
        raise InputError(f"`{name}` has {count} rows, but the model has {mdp.n_states} states. Give one each.")
    return value


def ranks_on(mdp: MDP, name: str, order: Any) -> Ints:
    """(S,): each state's place in `order`, a list of labels or indices; -1 for those that it leaves out."""
    if isinstance(order, str | Set | Mapping) or not isinstance(order, Collection) or len(order) < 2:
        raise InputError(f"`{name}` is {order!r}. Give a list of two or more states, from the first to the last.")
    ranks = np.full(mdp.n_states, -1)
    for rank, label in enumerate(order):
        if ranks[state := mdp.states.index(label)] >= 0:
            raise InputError(f"`{name}` names state {mdp.states[state]} twice. Give each state once.")
        ranks[state] = rank
    return ranks


def check_shape(name: str, value: Any, mdp: MDP, *, by_transition: bool = False) -> None:
    states, actions = mdp.n_states, mdp.n_actions
    shape = value.matrix.shape if isinstance(value, Listed) else np.shape(value)
    by_entry = [(states, actions, states), mdp.kernel.shape] if by_transition else []
    if shape not in [(), (states, actions), *by_entry]:
        raise InputError(
            f"`{name}` has shape {shape}. Give a number, or an array of shape (S, A) = {(states, actions)}"
            f"{' or of the kernel’s shape' if by_transition else ''}."
        )


def in_order(value: Any, mdp: MDP) -> Any:
    """A user's own block may hold a frame, which is read by its labels, or a sparse array, which is `Listed`."""
    return (
        Listed(entries.as_matrix("a sparse array", value))
        if sparse.issparse(value)
        else labelled.by_pair("a frame", value, mdp)
    )


def is_by_pair(value: Any, mdp: MDP) -> bool:
    return not isinstance(value, Listed) and np.shape(value) in ((), (mdp.n_states, mdp.n_actions))


def by_pair(value: Any, mdp: MDP) -> Floats:
    """(S·A,): a number or an (S, A) array, for each pair."""
    return np.broadcast_to(in_order(value, mdp), (mdp.n_states, mdp.n_actions)).astype(np.float64).ravel()


def by_entry(value: Any, mdp: MDP) -> Floats:
    """Any bound, for each entry of the kernel. The result may be a read-only view."""
    kernel, value = mdp.kernel, in_order(value, mdp)
    if isinstance(value, Listed):
        return entries.values_on(kernel, value.matrix, value.elsewhere)
    if np.ndim(value) == 0:
        return np.broadcast_to(np.float64(value), kernel.nnz)
    if is_by_pair(value, mdp):
        return entries.spread(kernel, by_pair(value, mdp))
    table = np.reshape(value, kernel.shape)
    return table.ravel() if entries.is_full(kernel) else table[entries.entry_rows(kernel), kernel.indices]


def caps(bound: Floats, center: Floats) -> Floats:
    """bound·center, at most 1. An infinite bound caps nothing, even where the center is 0."""
    with np.errstate(invalid="ignore"):
        return np.fmin(bound * center, 1.0)
