"""Counts from a pandas, polars or Arrow table, or from a path; and a model as a table."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ibe_opt import entries
from ibe_opt.data.logs import counted
from ibe_opt.data.parsed_model import ParsedModel
from ibe_opt.data.transition_rows import read_log_rows
from ibe_opt.parts.logged import Counts, carrying

if TYPE_CHECKING:
    from ibe_opt.mdp import MDP


def counts_from_frame(mdp: MDP, frame: Any, *, notes: list[str] | None = None, **options: Any) -> Counts:
    """(S·A, S): count a log, and keep its rewards or costs. `notes` receives what was dropped."""
    model = ParsedModel.of(mdp)
    log = counted(read_log_rows(frame, **options), model)
    if notes is not None:
        notes += log.notes
    return carrying(log.counts, log.rewards, log.notes)


def frame_from_mdp(mdp: MDP) -> Any:
    """The model as a `table`. A terminal state is a loop, and every move into one is flagged `terminated`."""
    import pandas as pd

    pairs = entries.entry_rows(mdp.kernel)
    kept = mdp.active[pairs]
    loops = mdp.available & mdp.terminal[:, None]
    loops[:, 0] |= mdp.terminal & ~loops.any(axis=1)
    loop_pairs = np.flatnonzero(loops)
    pairs = pairs[kept]
    places = np.searchsorted(pairs, loop_pairs)
    states, actions = np.divmod(np.insert(pairs, places, loop_pairs), mdp.n_actions)
    next_states = np.insert(mdp.kernel.indices[kept], places, loop_pairs // mdp.n_actions)
    state_labels = pd.CategoricalDtype(list(mdp.states), ordered=True)
    columns = {
        "state": pd.Categorical.from_codes(states, dtype=state_labels),
        "action": pd.Categorical.from_codes(actions, list(mdp.actions), ordered=True),
        "next_state": pd.Categorical.from_codes(next_states, dtype=state_labels),
        "probability": np.insert(mdp.kernel.data[kept], places, 1.0),
        "cost" if mdp.minimises else "reward": np.insert(mdp.sign * mdp.entry_rewards[kept], places, 0.0) + 0.0,
    }
    if mdp.terminal.any():
        columns["terminated"] = mdp.terminal[next_states]
    return pd.DataFrame(columns, copy=False)
