"""A model from a wide matrix for each action, of probabilities or of counts; and a log from matrices of counts."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from ibe_opt import entries, limits
from ibe_opt.arrays import Ints
from ibe_opt.data import arrow
from ibe_opt.data.matrix_files import Matrix
from ibe_opt.data.parsed_model import ParsedModel
from ibe_opt.data.table import Table
from ibe_opt.data.transition_rows import TransitionRows
from ibe_opt.data.transitions import merged
from ibe_opt.errors import MOST_LISTED, InputError, RowError, suggestion
from ibe_opt.parts import spelling
from ibe_opt.parts.labels import Labels, labels_of
from ibe_opt.parts.row_totals import RESCALED, check_totals, usual_total


def model_from_matrices(by_action: Mapping[str, Matrix]) -> ParsedModel:
    """A zero is no possible transition, and a row of zeros is a missing action."""
    matrices = list(by_action.values())
    named = next((matrix for matrix in matrices if matrix.labelled), matrices[0])
    states, actions = _states(named, matrices), Labels("action", len(matrices), by_action)
    limits.check_model_size(len(states), len(actions))
    parts, origins = [], []
    notes = [note for matrix in matrices for note in matrix.notes]
    problems = [problem for matrix in matrices for problem in matrix.problems]
    if len(states) < len(named.columns):
        _places(named, "column", states, problems)
        raise InputError.of(problems)
    for action, matrix in enumerate(matrices):
        if len(matrix.columns) != len(named.columns) and not (matrix.are_counts and matrix.labelled):
            raise InputError(
                f"{matrix.name} has {len(matrix.columns)} states, but {named.name} has {len(named.columns)}. "
                "Give every matrix a column for each state."
            )
        origin: Ints = np.arange(len(states))
        target = origin
        if matrix.labelled:
            origin, target = (_places(matrix, side, states, problems) for side in ("row", "column"))
        elif named.labelled:
            notes.append(f"{matrix.name} has no labels, so its states are taken in the order of {named.name}.")
        if not matrix.are_counts:
            _check_is_by_row(matrix)
        rows, columns = np.nonzero(matrix.values * (origin >= 0)[:, None])
        parts.append((origin[rows] * len(actions) + action, target[columns].clip(0), matrix.values[rows, columns]))
        origins.append(origin)
    pair, next_state, weight = (np.concatenate(part) for part in zip(*parts, strict=True))
    kept = pair >= 0
    kernel, _ = merged(pair[kept], next_state[kept], weight[kept], None, (len(states) * len(actions), len(states)))
    totals = entries.reduce_rows(kernel, kernel.data, empty=np.nan)

    def locate(pair: int) -> str:
        state, action = divmod(pair, len(actions))
        return matrices[action].locate(np.argmax(origins[action] == state))

    if named.are_counts:
        kernel.data /= entries.spread(kernel, totals)
        notes.append(f"{_names(matrices)}: the probabilities are the frequencies of {weight.sum():,.0f} transitions.")
    elif problems:
        try:
            check_totals(totals, np.zeros(len(states), dtype=bool), states, actions)
        except RowError as error:
            problems += error.located(locate).problems
    if problems:
        raise InputError.of(problems)
    samples = np.nan_to_num(totals) if named.are_counts else None
    return ParsedModel(kernel, states, actions, notes=tuple(notes), locate=locate, samples=samples)


def rows_from_counts(by_action: Mapping[str, Matrix], *, has_actions: bool) -> TransitionRows:
    """A log with a row for each count. Without `has_actions`, the one matrix is of a model's only action."""
    matrices = list(by_action.values())
    problems = [problem for matrix in matrices for problem in matrix.problems]
    parts: list[dict[str, arrow.Column]] = []
    for at, (action, matrix) in enumerate(by_action.items()):
        for side in ("row", "column"):
            _places(matrix, side, labels_of("state", [*matrix.columns, *matrix.rows]), problems)
        totals = matrix.values.sum(axis=1)
        if (matrix.values % 1 > 0).any() and (np.abs(totals[totals > 0] - 1) <= RESCALED).all():
            problems.append(
                f"{matrix.name} has rows that total 1, so it holds probabilities and not counts. Multiply each row "
                "by its number of observations, or give the file as the `matrix` of `source` or `truth`."
            )
        listed = matrix.values > 0
        # The numbers of a matrix without labels must all be states, or they would be matched one off.
        listed[0, 0] |= not matrix.labelled
        rows, columns = np.nonzero(listed)
        cells = {
            "state": arrow.taken(pa.array(matrix.rows, pa.string()), rows),
            "action": pa.repeat(action, len(rows)),
            "next_state": arrow.taken(pa.array(matrix.columns, pa.string()), columns),
            "count": matrix.values[rows, columns],
            "matrix": np.full(len(rows), at),
            "row": rows,
        }
        parts.append(pa.table(cells))
    if problems:
        raise InputError.of(problems)
    joined = pa.concat_tables(parts)

    def locate(row: int) -> str:
        return matrices[joined["matrix"][row].as_py()].locate(joined["row"][row].as_py())

    names = ("state", *["action"] * has_actions, "next_state", "count")
    table = Table(_names(matrices), {name: joined[name] for name in names}, locate)
    table = replace(table, notes=tuple(note for matrix in matrices for note in matrix.notes))
    return TransitionRows(table, table, without_action="Give a matrix for each, as in `counts: {ACTION: FILE}`.")


def _names(matrices: Sequence[Matrix]) -> str:
    return " and ".join(dict.fromkeys(matrix.name for matrix in matrices))


def _states(named: Matrix, matrices: Sequence[Matrix]) -> Labels:
    """Those of a header, in its order. A crosstab has no column for a state that nothing entered."""
    states = labels_of("state", named.columns, keep_order=True)
    seen = [
        label for matrix in matrices if matrix.are_counts and matrix.labelled for label in matrix.rows + matrix.columns
    ]
    return states if (spelling.positions(seen, states) >= 0).all() else labels_of("state", seen)


def _places(matrix: Matrix, side: str, states: Labels, problems: list[str]) -> Ints:
    """Where each label of one side is among `states`; −1 for one that is added to `problems`."""
    labels = matrix.rows if side == "row" else matrix.columns
    found = spelling.positions(labels, states)
    is_first = np.isin(np.arange(len(found)), np.unique(found, return_index=True)[1])
    for at in np.flatnonzero((found < 0) | ~is_first)[:MOST_LISTED].tolist():
        place, label = matrix.locate(at) if side == "row" else matrix.name, labels[at]
        problem = f"is not a state. {suggestion(label, list(states))}" if found[at] < 0 else "is repeated. Keep one."
        problems.append(f"{place}: the {side} label {label!r} {problem}")
    return np.where(is_first, found, -1)


def _check_is_by_row(matrix: Matrix) -> None:
    """Name what a matrix is whose rows are plainly no distributions."""
    rows, columns = (totals[totals > 0] for totals in (matrix.values.sum(axis=1), matrix.values.sum(axis=0)))
    misses = [np.abs(totals / usual_total(totals) - 1) > RESCALED for totals in (rows, columns)]
    if matrix.problems or not misses[0].any():
        return
    if not misses[1].any():
        raise InputError(
            f"{matrix.name}: the columns total {usual_total(columns)}, and the rows do not. Transpose it, so that each "
            "row holds the probabilities of the moves from one state."
        )
    if misses[0].mean() >= 0.5 and not (matrix.values % 1).any() and matrix.values.max() > 1:
        raise InputError(
            f"{matrix.name} holds whole numbers, whose rows total from {rows.min():,.0f} to {rows.max():,.0f}. If they "
            "count transitions, write `counts` in place of `matrix`. Otherwise make each row total 1, or 100."
        )
