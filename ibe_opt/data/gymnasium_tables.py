"""Models from Gymnasium environments that publish their transition table, `P`."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ibe_opt import limits
from ibe_opt.arrays import Floats
from ibe_opt.data.gymnasium_making import make
from ibe_opt.data.parsed_model import ParsedModel
from ibe_opt.data.transitions import Transitions, model_of
from ibe_opt.errors import InputError
from ibe_opt.parts.labels import Labels

# Wrappers under which the table still describes what `step` returns.
_HARMLESS = frozenset(
    {
        "TimeLimit",
        "OrderEnforcing",
        "PassiveEnvChecker",
        "RecordEpisodeStatistics",
        "RecordVideo",
        "RenderCollection",
        "HumanRendering",
    }
)


def read_gymnasium(
    environment: Any, kwargs: Mapping[str, Any] | None, horizon: int | None, initial: Any, terminal: Any
) -> ParsedModel:
    """The table of an environment, or of the one that an id and `kwargs` make."""
    environment = opened(environment, kwargs)
    table, n_states, n_actions = _table(environment)
    limits.check_model_size(n_states, n_actions, len(table))
    state, action, probability, next_state, reward, terminated = table.T
    pair, next_state = (state * n_actions + action).astype(np.int64), next_state.astype(np.int64)
    labels = Labels("state", n_states), Labels("action", n_actions)
    listed = Transitions(*labels, pair, next_state, probability, reward, terminated != 0)
    own_initial = getattr(environment.unwrapped, "initial_state_distrib", None)
    parsed = model_of(listed, initial=own_initial if initial is None else initial, terminal=terminal)
    notes = list(parsed.notes)
    if own_initial is None and initial is None:
        notes.append(f"{_name(environment)} has no `initial_state_distrib`, so episodes start uniformly.")
    if horizon is None and (limit := getattr(environment.spec, "max_episode_steps", None)):
        notes.append(f"{_name(environment)}'s limit of {limit} steps is not modelled; `horizon: {limit}` adds it.")
    return replace(parsed, notes=tuple(notes))


def opened(environment: Any, kwargs: Mapping[str, Any] | None) -> Any:
    if isinstance(environment, str):
        made = make(environment, kwargs)
        if kwargs and kwargs.get("map_name", "") is None and kwargs.get("desc") is None:
            raise InputError(f"{environment} draws another map each time when `map_name` is null. Give `desc`.")
        return made
    if not hasattr(environment, "unwrapped"):
        raise InputError(f"`environment` is a {type(environment).__name__}. Give a Gymnasium environment or its id.")
    if kwargs:
        raise InputError("`kwargs` apply to an id. Give the id, or pass them to gymnasium.make yourself.")
    return environment


def _name(environment: Any) -> str:
    return str(getattr(environment.spec, "id", type(environment.unwrapped).__name__))


def _table(environment: Any) -> tuple[Floats, int, int]:
    """Rows of (state, action, probability, next state, reward, terminated), and the numbers of states and actions."""
    name, core = _name(environment), environment.unwrapped
    if not hasattr(core, "P"):
        raise InputError(
            f"{name} has no transition table. For CartPole, Acrobot or Pendulum, add `discretise` to build one "
            "(in Python, ibe_opt.environments.discretise); otherwise give a log of its transitions as the source."
        )
    _check_table_is_complete(environment)
    try:
        rows = [
            (state, action, probability, next_state, reward, terminated)
            for state, actions in _items(core.P)
            for action, outcomes in _items(actions)
            for probability, next_state, reward, terminated in outcomes
        ]
        table, sizes = np.array(rows, dtype=np.float64), (int(core.observation_space.n), int(core.action_space.n))
        indices = table[:, [0, 1, 3]]
    except (TypeError, ValueError, AttributeError, IndexError) as error:
        raise InputError(
            f"{name}: its table cannot be read ({error}). It needs Discrete spaces, and P[state][action] must "
            "list (probability, next state, reward, terminated)."
        ) from error
    if (wrong := ~((indices >= 0) & (indices < (*sizes, sizes[0])) & (indices == indices.round())).all(axis=1)).any():
        state, action, _, next_state, *_ = rows[np.argmax(wrong)]
        raise InputError(
            f"{name}: P[{state}][{action}] leads to state {next_state}, but its spaces have {sizes[0]} states "
            f"and {sizes[1]} actions. Number both from 0."
        )
    return table, *sizes


def _check_table_is_complete(environment: Any) -> None:
    name, core = _name(environment), environment.unwrapped
    if getattr(core, "fickle_passenger", False) and getattr(core, "fickle_probability", 1) > 0:
        raise InputError(
            f"{name}: `fickle_passenger` acts outside the transition table, on a hidden state. Turn it off."
        )
    while environment is not core:
        if type(environment).__name__ not in _HARMLESS:
            raise InputError(
                f"{name}: the wrapper {type(environment).__name__} may change what the transition table says. "
                "Give `environment.unwrapped` to read the table without it."
            )
        environment = environment.env


def _items(table: Any) -> Iterable[tuple[Any, Any]]:
    return table.items() if isinstance(table, Mapping) else enumerate(table)
