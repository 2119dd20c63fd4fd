"""Rows in which an environment that resets itself passes off the start of an episode as a move.

Gymnasium's vector environments follow each end with a row from the final state to a start, which pays nothing. Older
ones put the start in the flagged row itself. That is harmless under `terminated`, but not after a time limit.
"""

import numpy as np

from ibe_opt.arrays import Bools, Ints
from ibe_opt.data.end_flags import CHANCE
from ibe_opt.data.moves import COLUMNS, Moves, among
from ibe_opt.data.table import Table
from ibe_opt.errors import InputError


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
    if "terminated" not in table or "count" in table or not len(table):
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


def _after_ends(moves: Moves, ended: Bools) -> Ints:
    return np.flatnonzero(ended[:-1] & moves.follows & ~ended[1:] & ~moves.pays[1:]) + 1


def _lead_to_start(rows: Ints, moves: Moves) -> bool:
    """Whether some rows all lead back to the log's first state, which the others from their states seldom do."""
    resets, others = moves.arrival == moves.origin[0], np.ones(len(moves), dtype=bool)
    others[rows] = False
    seen, led = (np.bincount(moves.origin[mask], minlength=len(moves.states)) for mask in (others, others & resets))
    chances = ((led + 1) / (seen + 2))[moves.origin[rows]]
    return bool(resets[rows].all() and chances[moves.origin[rows] != moves.origin[0]].prod() < CHANCE)


def _refuse(moves: Moves, rows: Ints, flag: str) -> None:
    if len(rows):
        raise InputError(
            f"{moves.table.locate(rows[0])}: this row leads back to the start, as one does at every `{flag}`. The "
            "environment reset itself there, which is no move. Remove such rows."
        )
