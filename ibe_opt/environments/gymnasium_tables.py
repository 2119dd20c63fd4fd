"""Models from Gymnasium environments that publish their transition table, `P`.

>>> lake = mdp_from_gymnasium("FrozenLake-v1", discount=0.99, kwargs={"success_rate": 0.9})
>>> lake.terminal.nonzero()[0].tolist()
[5, 7, 11, 12, 15]
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ibe_opt.arrays import Floats
from ibe_opt.data.transitions import mdp_from_transitions
from ibe_opt.environments.environment import Grid
from ibe_opt.environments.geometry import ARROWS, lattice
from ibe_opt.environments.gymnasium_making import make
from ibe_opt.errors import InputError
from ibe_opt.mdp import MDP
from ibe_opt.rewards import Unlisted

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


def mdp_from_gymnasium(
    environment: Any,
    *,
    discount: float,
    kwargs: Mapping[str, Any] | None = None,
    horizon: int | None = None,
    initial: Any = None,
    terminal: Any = None,
    unlisted_rewards: Unlisted | None = None,
) -> MDP:
    """Read the table of an environment, or of the one that an id and `kwargs` make.

    `initial` replaces the environment's own distribution, and `terminal` adds to the states where it ends.
    """
    environment = _opened(environment, kwargs)
    table, n_states, n_actions = _table(environment)
    state, action, probability, next_state, reward, terminated = table.T
    own_initial = getattr(environment.unwrapped, "initial_state_distrib", None)
    mdp = mdp_from_transitions(
        *(state, action, next_state, probability, reward, terminated),
        n_states=n_states,
        n_actions=n_actions,
        discount=discount,
        horizon=horizon,
        initial=own_initial if initial is None else initial,
        terminal=terminal,
    )
    if unlisted_rewards is not None:
        mdp = mdp.with_unlisted_rewards(unlisted_rewards)
    notes = []
    if own_initial is None and initial is None:
        notes.append(f"{_name(environment)} has no `initial_state_distrib`, so episodes start uniformly.")
    if horizon is None and (limit := getattr(environment.spec, "max_episode_steps", None)):
        notes.append(f"{_name(environment)}'s limit of {limit} steps is not modelled; `horizon: {limit}` adds it.")
    return replace(mdp, notes=(*mdp.notes, *notes))


def grid_of(environment: Any, kwargs: Mapping[str, Any] | None = None) -> Grid | None:
    """How to draw FrozenLake, CliffWalking or Taxi; None for any other environment."""
    from gymnasium.envs import toy_text

    core = _opened(environment, kwargs).unwrapped
    up, right, down, left = ARROWS
    if isinstance(core, toy_text.FrozenLakeEnv):
        return Grid(lattice([0], range(core.nrow), range(core.ncol)), (left, down, right, up))
    if isinstance(core, toy_text.CliffWalkingEnv):
        return Grid(lattice([0], *map(range, core.shape)), ARROWS)
    if isinstance(core, toy_text.TaxiEnv):
        cells = lattice(range(5), range(5), range(20))[:, [2, 0, 1]]
        stands = ("red", "green", "yellow", "blue")
        layers = tuple(f"{origin} to {destination}" for origin in (*stands, "aboard") for destination in stands)
        return Grid(cells, (down, up, right, left, "P", "D"), layers)
    return None


def _opened(environment: Any, kwargs: Mapping[str, Any] | None) -> Any:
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
