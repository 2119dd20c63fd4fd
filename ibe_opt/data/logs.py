"""The target's transitions, counted on the source's states and actions."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ibe_opt import entries
from ibe_opt.arrays import Ints
from ibe_opt.data.parsed_model import ParsedModel
from ibe_opt.data.transition_rows import TransitionRows
from ibe_opt.data.transitions import Transitions, merged
from ibe_opt.errors import InputError, also_checking
from ibe_opt.parallel import worker_count
from ibe_opt.parts.logged import LoggedRewards
from ibe_opt.parts.spelling import END

_BLOCK_ROWS = 500_000


@dataclass(frozen=True, eq=False)
class Log:
    """`counts` (S·A, S), and the rewards that were logged."""

    counts: csr_array
    rewards: LoggedRewards | None = None
    notes: tuple[str, ...] = ()


def counted(rows: TransitionRows, model: ParsedModel) -> Log:
    rows = rows.recorded(model)
    table, shape = rows.table, model.kernel.shape
    with also_checking(lambda: _check_known_rows(rows, model)):
        listed = rows.transitions(model.states, model.actions)
        arriving = replace(listed, next_state=arrivals(rows, listed, model))
    counts, means = _totals(arriving, shape)
    rewards = logged_rewards(arriving, means, rows.minimises)
    notes = list(table.notes)
    if (inactive := (entries.reduce_rows(counts, counts.data) > 0) & ~model.active).any():
        _refuse_inactive_pairs(rows, listed, model)
        dropped = entries.spread(counts, inactive)
        notes.append(f"{table.name}: {counts.data[dropped].sum():,.0f} stays in a terminal state were dropped.")
        counts.data[dropped] = 0
    if not counts.data.all():
        counts = counts.copy()
        counts.eliminate_zeros()
    if not counts.nnz:
        notes.append(f"{table.name} holds no transitions, so nothing is learnt about the target.")
    return Log(counts, rewards, tuple(notes))


def logged_rewards(rows: Transitions, means: csr_array | None, minimises: bool) -> LoggedRewards | None:
    if means is None or rows.reward is None:
        return None
    return LoggedRewards.of_rows(means, rows.pair, rows.next_state, rows.weight, rows.reward, minimises)


def _totals(listed: Transitions, shape: tuple[int, int]) -> tuple[csr_array, csr_array | None]:
    """Merge a long log block by block, on all cores and within their caches, and then merge the blocks."""
    # A block's mean reward stands for all its rows only if each states one.
    if not (len(listed.pair) > _BLOCK_ROWS > shape[0]) or (listed.reward is not None and np.isnan(listed.reward).any()):
        return merged(listed.pair, listed.next_state, listed.weight, listed.reward, shape)

    def block(start: int) -> tuple[Any, ...]:
        rows = slice(start, start + _BLOCK_ROWS)
        weight, reward = (None if part is None else part[rows] for part in (listed.weight, listed.reward))
        counts, means = merged(listed.pair[rows], listed.next_state[rows], weight, reward, shape)
        return entries.entry_rows(counts), counts.indices, counts.data, None if means is None else means.data

    with ThreadPoolExecutor(worker_count(None)) as pool:
        blocks = zip(*pool.map(block, range(0, len(listed.pair), _BLOCK_ROWS)), strict=True)
    joined: list[Any] = [None if parts[0] is None else np.concatenate(parts) for parts in blocks]
    return merged(joined[0], joined[1], joined[2], joined[3], shape)


def arrivals(rows: TransitionRows, listed: Transitions, model: ParsedModel) -> Ints:
    """The next states, with `terminated` honoured as the source honours it."""
    if listed.terminated is None:
        if END in model.states and len(listed.pair):
            _check_ending_is_known(rows, listed, model)
        return listed.next_state
    diverted = listed.terminated & ~model.ends[listed.next_state]
    if END in model.states:
        return np.where(diverted, np.int32(model.states.index(END)), listed.next_state)
    advice = (
        "The source goes on from that next state. List the state under `terminal`, or, if the episode was only "
        "cut short, ignore the column with `columns: {terminated: null}`."
    )
    (rows.table if rows.endings is None else rows.endings).refuse("terminated", diverted, advice, once=True)
    return listed.next_state


def _check_ending_is_known(rows: TransitionRows, listed: Transitions, model: ParsedModel) -> None:
    """Without the flag, a log would teach that transitions which end an episode never do."""
    end = model.states.index(END)
    if not (listed.next_state == end).any():
        may_end = np.zeros(model.kernel.shape[0], dtype=bool)
        may_end[entries.entry_rows(model.kernel)[model.kernel.indices == end]] = True
        advice = (
            "In the source this state and action may end the episode, and the log does not say whether they did. "
            "Add a `terminated` column."
        )
        rows.table.refuse("state", may_end[listed.pair], advice, once=True)


def _check_known_rows(rows: TransitionRows, model: ParsedModel) -> None:
    """Check the moves of the rows whose labels are right, whatever is wrong elsewhere."""
    table, states = rows.table, model.states
    known = table.known("state", states) & rows.arrivals.known(rows.arrival_column, states)
    rows = rows.select(known & table.known("action", model.actions) if "action" in table else known)
    weight = rows.table.parsed("count")[0] if "count" in table else None
    pairs, reached = rows.pairs(states, model.actions), rows.arrivals.indices(rows.arrival_column, states)
    _refuse_inactive_pairs(rows, Transitions(states, model.actions, pairs, reached, weight), model)


def _refuse_inactive_pairs(rows: TransitionRows, listed: Transitions, model: ParsedModel) -> None:
    """Refuse what the source cannot do. Staying in a terminal state, as panels record, is harmless."""
    inactive = ~model.active[listed.pair] & (True if listed.weight is None else listed.weight > 0)
    state = listed.pair // len(model.actions)
    ended = model.ends[state]
    advice = ". The log leaves this terminal state. Remove the row, or take the state out of `terminal`."
    problems = rows.table.problems("state", inactive & ended & (listed.next_state != state), advice)
    advice = ". The source lacks this action in this state. Remove the row, or add the pair to the source."
    if problems := problems + rows.table.problems(
        "action" if "action" in rows.table else "state", inactive & ~ended, advice
    ):
        raise InputError.of(problems)
