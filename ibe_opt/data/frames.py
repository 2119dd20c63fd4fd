"""Models and counts to and from pandas, polars or Arrow tables. A path will do as well."""

from typing import Any

import numpy as np

from ibe_opt import entries
from ibe_opt.data.draft import Draft
from ibe_opt.data.logs import counted
from ibe_opt.data.long_tables import read_long_table
from ibe_opt.data.reward_layers import with_rewards
from ibe_opt.data.steps import read_steps
from ibe_opt.logged import Counts, carrying
from ibe_opt.mdp import MDP, check_mdp
from ibe_opt.rewards import Unlisted


def mdp_from_frame(
    frame: Any,
    *,
    discount: float,
    horizon: int | None = None,
    initial: Any = None,
    terminal: Any = None,
    unlisted_rewards: Unlisted | None = None,
    **options: Any,
) -> MDP:
    """Read state, action, next_state, probability, and optionally reward or cost, and terminated.

    `initial` and `terminal` name states by their labels, numbers too. `options` are those of `read_table`.
    """
    draft = read_long_table(frame, initial=initial, terminal=terminal, **options)
    return with_rewards(draft, unlisted=unlisted_rewards).finished(discount, horizon)


def counts_from_frame(mdp: MDP, frame: Any, *, notes: list[str] | None = None, **options: Any) -> Counts:
    """(S·A, S): count a log, and keep its rewards or costs. `notes` receives what was dropped."""
    check_mdp("mdp", mdp)
    log = counted(read_steps(frame, **options), Draft.of(mdp))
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
    state_labels = pd.CategoricalDtype(list(mdp.states))
    columns = {
        "state": pd.Categorical.from_codes(states, dtype=state_labels),
        "action": pd.Categorical.from_codes(actions, list(mdp.actions)),
        "next_state": pd.Categorical.from_codes(next_states, dtype=state_labels),
        "probability": np.insert(mdp.kernel.data[kept], places, 1.0),
        "cost" if mdp.minimises else "reward": np.insert(mdp.sign * mdp.entry_rewards[kept], places, 0.0) + 0.0,
    }
    if mdp.terminal.any():
        columns["terminated"] = mdp.terminal[next_states]
    return pd.DataFrame(columns, copy=False)
