"""A policy from a table of state, action and, optionally, probability and step or from_step."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ibe_opt import limits
from ibe_opt.arrays import Floats, Ints
from ibe_opt.data.headers import header_key
from ibe_opt.data.opening import open_table
from ibe_opt.data.reading import read_table
from ibe_opt.data.table import Table
from ibe_opt.errors import InputError

if TYPE_CHECKING:
    from ibe_opt.mdp import MDP

_ROUNDED = 0.01 + 1e-9
_TIMINGS = ("step", "from_step")


def is_policy_table(frame: Any) -> bool:
    """Whether a frame has a row for each state and action, and is not a grid of them."""
    keys = set(map(header_key, open_table(frame, ()).header))
    levels = {header_key(str(name)) for name in getattr(getattr(frame, "index", None), "names", ())}
    return "state" in keys - levels or {"state", "action"} <= keys


def read_policy(source: Any, mdp: MDP, *, notes: list[str] | None = None, **options: Any) -> Floats:
    """(S, A) probabilities from a file or a frame; (H, S, A) if it has a `step` column, counted from 0.

    With `from_step` in place of `step`, a state's rule holds until its next one.
    Terminal states may be left out. `notes` receives whatever was rescaled; `options` are `read_table`'s.
    """
    table = read_table(source, ("state", "action"), ("probability", *_TIMINGS), **options)
    table = table.select(~mdp.terminal[table.indices("state", mdp.states)])
    state, action = table.indices("state", mdp.states), table.indices("action", mdp.actions)
    weight = table.numbers("probability", negative=False) if "probability" in table else np.ones(len(table))
    table.refuse("action", ~mdp.available[state, action] & (weight > 0), "That state lacks it. Choose another.")
    timings = [name for name in _TIMINGS if name in table]
    steps, step = _steps(table, timings, mdp)
    limits.check_size("Entries of the policy", steps * mdp.active.size, limits.MAX_POLICY_ENTRIES, "Use fewer steps.")
    policy = np.zeros((steps, mdp.n_states, mdp.n_actions))
    np.add.at(policy, (step, state, action), weight)
    totals = policy.sum(axis=2)
    wrong = np.abs(totals - 1)[step, state] > _ROUNDED
    if wrong.any():
        row = int(np.flatnonzero(wrong)[-1])
        raise InputError(
            f"{table.locate(row)}: the actions of state {mdp.states[state[row]]} have total probability "
            f"{totals[step[row], state[row]]:.10g}. Give it one action, or a `probability` column that totals 1."
        )
    if "from_step" in table:
        latest = np.maximum.accumulate((totals > 0) * np.arange(steps)[:, None]), np.arange(mdp.n_states)
        policy, totals = policy[latest], totals[latest]
    if (absent := np.argwhere((totals == 0) & ~mdp.terminal)).size:
        when = f" at step {absent[0, 0]}" if timings else ""
        advice = ", or call the column `from_step` if each rule holds until the next" if "step" in table else ""
        raise InputError(
            f"{table.name} has no action for state {mdp.states[absent[0, 1]]}{when}. Add a row for it{advice}."
        )
    if notes is not None:
        if unused := [name for name in table.unused if name != "value"]:
            notes.append(f"{table.name}: columns that are not used: {', '.join(unused)}.")
        if (np.abs(totals - 1)[step, state] > 1e-9).any():
            notes.append(f"{table.name}: probabilities that total within 1% of 1 were rescaled to total 1.")
    policy /= np.where(totals > 0, totals, 1.0)[..., None]
    ends = np.flatnonzero(mdp.terminal)
    policy[:, ends, mdp.available[ends].argmax(axis=1)] = 1.0
    return policy if timings else policy[0]


def _steps(table: Table, timings: list[str], mdp: MDP) -> tuple[int, Ints]:
    if not timings:
        return 1, np.zeros(len(table), dtype=np.intp)
    if len(timings) > 1:
        raise InputError(f"{table.name} has both `step` and `from_step`. Keep one.")
    (name,) = timings
    if mdp.horizon is None:
        raise InputError(f"{table.name} has a `{name}` column, but the model has no `horizon`. Set one, or remove it.")
    step = table.numbers(name)
    wrong = (step != np.floor(step)) | (step < 0) | (step >= mdp.horizon)
    table.refuse(name, wrong, f"Number the steps from 0 to {mdp.horizon - 1}.")
    return mdp.horizon, step.astype(np.intp)
