"""Logs of a known policy in a known model."""

from typing import Any

import numpy as np

from ibe_opt.environments.simulate import simulate_steps
from ibe_opt.errors import InputError, check_whole
from ibe_opt.mdp import MDP
from ibe_opt.offpolicy.episodes import Episodes
from ibe_opt.offpolicy.layout import Layout
from ibe_opt.policy import as_probabilities


def simulate_episodes(
    mdp: MDP, policy: Any, episodes: int, rng: np.random.Generator, *, max_steps: int | None = None
) -> Episodes:
    """Episodes from `initial`, with their propensities. One that starts in a terminal state leaves no trace."""
    check_whole("episodes", episodes, 1)
    policy = as_probabilities(mdp, policy)
    if not (drawn := list(simulate_steps(mdp, rng, episodes, policy=policy, max_steps=max_steps))):
        raise InputError("Every episode starts in a terminal state. Set `initial`.")
    columns = [np.concatenate(column) for column in zip(*drawn, strict=True)]
    order = np.argsort(columns[0], kind="stable")
    episode, states, actions, next_states = (column[order].astype(np.intp) for column in columns)
    names, lengths = np.unique(episode, return_counts=True)
    layout, pairs = Layout(lengths), states * mdp.n_actions + actions
    return Episodes(
        layout,
        mdp.n_actions,
        pairs,
        next_states,
        mdp.rewards.at(pairs, next_states),
        policy[layout.step, states, actions] if policy.ndim == 3 else policy[states, actions],
        mdp.terminal[next_states[layout.last]],
        np.zeros(len(names), dtype=bool),
        names,
    )
