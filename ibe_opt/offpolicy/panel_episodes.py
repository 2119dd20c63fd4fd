"""A panel as a table of episodes, with a row for each step."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from ibe_opt.arrays import Ints
from ibe_opt.data.headers import Columns, has_column
from ibe_opt.data.opening import Opened
from ibe_opt.data.panels import read_panel
from ibe_opt.data.panels.wide import visit_columns
from ibe_opt.data.parsed_model import ParsedModel
from ibe_opt.data.table import Table
from ibe_opt.data.transitions import run_starts
from ibe_opt.errors import InputError
from ibe_opt.mdp import MDP
from ibe_opt.offpolicy import unused_columns


def is_panel(opened: Opened, columns: Columns) -> bool:
    def has(name: str) -> bool:
        return name in columns or has_column(opened.header, name, columns)

    if has("episode") or has("next_state"):
        return False
    return has("id") or has("time") or bool(visit_columns(opened.header, columns))


def panel_table(opened: Opened, mdp: MDP, **options: Any) -> Table:
    """Each id is an episode, up to its first gap that is not one observed step. `options` are a panel's keys."""
    # No step inside a gap is used, so its action does not matter.
    panel = read_panel(opened, ParsedModel.of(mdp), between="same", optional=("propensity", "domain"), **options)
    rows, gaps = panel.rows, panel.gaps
    table, arrivals = rows.table, rows.arrivals
    if not len(table):
        return table
    if gaps is not None and gaps.is_exact:
        raise InputError(
            f"{table.locate(np.argmin(gaps.is_direct))}: steps after this visit were not observed. Episodes need every "
            "step, and with `ends: exact` the gaps of one step are mostly those that end one. Evaluate the policy in "
            "the estimate instead: give the panel as the case's `target`, and leave out the episodes."
        )
    if mdp.n_actions > 1:
        rows.pairs(mdp.states, mdp.actions)
        unused_columns.check_propensities(table)
    assert table.records is not None and arrivals.records is not None
    ids = replace(panel.ids, records=table.records, _coded={}).coded("id")
    firsts = run_starts(ids.codes)
    is_broken = np.append(False, arrivals.records[:-1] != table.records[1:])
    is_broken[firsts] = False
    breaks = np.cumsum(is_broken if gaps is None else is_broken | ~gaps.is_direct)
    lengths = np.diff(firsts, append=len(table))
    is_late = breaks > np.repeat(np.append(0, breaks)[firsts], lengths)
    state, arrival = table.indices("state", mdp.states), arrivals.indices("state", mdp.states)
    is_live = ~(mdp.terminal[state] & (state == arrival))
    notes = table.notes
    if (lost := is_late & is_live).any():
        notes += (
            f"{table.locate(np.argmax(lost))}: an unobserved step cuts this id's episode short. That leaves out "
            f"{np.count_nonzero(lost):,} of {np.count_nonzero(is_live):,} gaps, and assumes that visits are missed "
            "whatever happened.",
        )
    names = np.array(ids.texts, dtype=object)[ids.codes]
    if (flags := rows.flags()) is not None:
        # An id that goes on after `terminated` starts another episode.
        ended: Ints = np.cumsum(flags) - flags.astype(int)
        turn: Ints = ended - np.repeat(ended[firsts], lengths)
        names[turn > 0] += [f" ({count + 1})" for count in turn[turn > 0].tolist()]
    cells = {name: table.column(name) for name in table.cells if name != "time"}
    cells |= {"next_state": arrivals.column("state"), "episode": pa.array(names, pa.string())}
    steps = Table(table.name, cells, table.locate, table.notation, notes, joined=table.joined)
    return steps.select(is_live & ~is_late)
