"""Rows in which an environment that resets itself passes off the start of an episode as a move.

Gymnasium's vector environments follow each end with a row from the final state to a start, which pays nothing. Older
ones put the start in the flagged row itself. That is harmless under `terminated`, but not after a time limit.
"""

import re

import numpy as np
from scipy.special import gammaln

from ibe_opt.arrays import Bools, Ints
from ibe_opt.data.end_flags import CHANCE
from ibe_opt.data.moves import COLUMNS, Moves, among, distinct, values
from ibe_opt.data.table import Table
from ibe_opt.errors import InputError
from ibe_opt.strictness import is_strict

_EPISODE = re.compile(r"(?i)(episode|ep|trajectory|traj|rollout|run|trial)[\W_]*(id|idx|index|no|nr|num|number)?")


def final_states(moves: Moves, ended: Bools) -> list[str]:
    """The states that a log leaves only to start the next episode."""
    rows = _after_ends(moves, ended)
    rows = rows[~among(np.delete(moves.origin, rows), len(moves.states))[moves.origin[rows]]]
    # Were these first steps, they would begin where the log begins. Two rows alone may be in either order.
    if len(moves) < 3 or not (moves.arrival[rows] == moves.origin[0]).any():
        return []
    return list(moves.states.take(np.unique(moves.origin[rows])))


def check_reset_rows(table: Table) -> None:
    """Refuse rows of resets from states that episodes also pass through, whose moves they would distort."""
    if "terminated" not in table or "count" in table or not len(table) or not is_strict():
        return
    assert table.spare is not None
    moves = Moves.of(table.spare.read([*filter(table.__contains__, COLUMNS), "terminated"], False))
    ended = moves.table.flags("terminated")
    rows = _after_ends(moves, ended)
    if len(rows) and len(rows) == np.count_nonzero(ended[:-1]) and _lead_to_start(rows, moves):
        _refuse(moves, rows[among(np.delete(moves.origin, rows), len(moves.states))[moves.origin[rows]]], "terminated")


def check_time_limits(cut: Bools, header: str, moves: Moves) -> None:
    """Refuse a log in which the rows that are `cut` short, or those after them, lead to the start."""
    rows = np.flatnonzero(cut[:-1])
    if len(rows) and moves.follows[rows].all():
        for suspects in (rows, rows + 1):
            if _lead_to_start(suspects, moves):
                _refuse(moves, suspects, header)


def check_episode_ends(key: str, header: str, moves: Moves) -> None:
    """The same, where only an unused column of episodes' names shows which were cut short."""
    if _EPISODE.fullmatch(header):
        cut = np.append(np.diff(values(moves.table, key)) != 0, False)
        if "terminated" in moves.table:
            cut &= ~moves.table.flags("terminated")
        check_time_limits(cut, header, moves)


def _after_ends(moves: Moves, ended: Bools) -> Ints:
    return np.flatnonzero(ended[:-1] & moves.follows & ~ended[1:] & ~moves.pays[1:]) + 1


def _lead_to_start(rows: Ints, moves: Moves) -> bool:
    return _lead_to_first_state(rows, moves) or _lead_to_random_starts(rows, moves)


def _lead_to_random_starts(rows: Ints, moves: Moves) -> bool:
    """Whether one distribution of starts explains where some rows lead far better than the others of their pairs do.

    A task that goes on, and is only cut into episodes, fails this test: its last steps are moves like any other.
    """
    others = np.ones(len(moves), dtype=bool)
    others[rows] = False
    seen, alike = (np.bincount(codes, others)[codes] for codes in (moves.pair, moves.transition))
    rows = rows[seen[rows] > 0]
    # Both explanations start from the log's frequencies of states, as if from one observation.
    usual = np.bincount(moves.arrival) / len(moves)
    as_moves = np.log((alike[rows] + usual[moves.arrival[rows]]) / (seen[rows] + 1)).sum()
    starts, times = np.unique(moves.arrival[rows], return_counts=True)
    # Starts may be a few states or many.
    weights = np.array([[1], [distinct(moves.arrival)]])
    each = (gammaln(times + weights * usual[starts]) - gammaln(weights * usual[starts])).sum(axis=1, keepdims=True)
    as_starts = (each + gammaln(weights) - gammaln(weights + len(rows))).max() - np.log(2)
    return bool(as_starts - as_moves > -np.log(CHANCE))


def _lead_to_first_state(rows: Ints, moves: Moves) -> bool:
    """Whether some rows all lead back to the log's first state, which the others from their states seldom do."""
    resets, others = moves.arrival == moves.origin[0], np.ones(len(moves), dtype=bool)
    others[rows] = False
    seen, led = (np.bincount(moves.origin[mask], minlength=len(moves.states)) for mask in (others, others & resets))
    chances = ((led + 1) / (seen + 2))[moves.origin[rows]]
    return bool(resets[rows].all() and chances[moves.origin[rows] != moves.origin[0]].prod() < CHANCE)


def _refuse(moves: Moves, rows: Ints, flag: str) -> None:
    if len(rows):
        raise InputError(
            f"{moves.table.locate(rows[0])}: this row leads back to a start, as one does at every `{flag}`. The "
            "environment reset itself there, which is no move. Remove such rows."
        )
