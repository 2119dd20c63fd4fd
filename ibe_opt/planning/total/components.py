"""Runs the pass over strongly connected components, and solves the chains that are too dense for it to eliminate."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ibe_opt.arrays import Bools, Floats, Ints
from ibe_opt.planning.linear import ChainSolver
from ibe_opt.planning.moves import Moves
from ibe_opt.planning.nature import Rows
from ibe_opt.solvers.fast.total.bounds import Model, Progress, Space, bound, mark_idle
from ibe_opt.solvers.fast.total.elimination import Chain, Factors
from ibe_opt.solvers.fast.total.graphs import DONE, Search, find_components
from ibe_opt.solvers.fast.total.improvement import Part

# A fall in the values by this share of them is no rounding, and the component is given up after so many.
_FALL, _MOST_FALLS = 0.1, 2


class Bounds(NamedTuple):
    """Each state's `floor`, which its `chosen` move attains, and its `ceiling`; infinite where none was proven.

    Attributes
    ----------
    rival
        Inside a component, the last move tried for the ceiling. Where there is none, these may show a loop.
    lost
        The most that a chosen move, taken as tied, trails the best.
    """

    floor: Floats
    ceiling: Floats
    chosen: Ints
    rival: Ints
    lost: float


def model_of(first: Ints, matrix: csr_array, rewards: Floats, doubts: Floats, usable: Bools, defect: float) -> Model:
    first, indptr, indices = (
        part.astype(np.int32, copy=False).view(np.uint32) for part in (first, matrix.indptr, matrix.indices)
    )
    data, rewards, doubts = (part.astype(np.float64, copy=False) for part in (matrix.data, rewards, doubts))
    return Model(first, indptr, indices, data, rewards, doubts, usable, usable, float(defect))


def first_moves(moves: Moves) -> Ints:
    """Where each state's moves start once they are sorted by state, and where the last end."""
    return np.append(0, np.bincount(moves.owners, minlength=moves.n_states).cumsum())


def bounds_of(moves: Moves, doubts: Floats, favoured: Bools, tie: float = 0.0, **options: Any) -> Bounds:
    """`in_order` for moves in any order, with the `options` of a `Model`. States without moves are worth 0."""
    order, first = np.argsort(moves.owners, kind="stable"), first_moves(moves)
    moves = moves.take(order)
    model = model_of(first, moves.matrix, moves.rewards, doubts[order], np.ones(len(order), dtype=bool), 0.0)
    found = in_order(model._replace(favoured=favoured[order], **options), np.diff(first) == 0, tie)
    order = np.append(order, -1)
    return found._replace(chosen=order[found.chosen], rival=order[found.rival])


def in_order(model: Model, ended: Bools, tie: float) -> Bounds:
    """Bound every state. Those that have `ended` are worth 0, and a move must win by `tie` of its worth."""
    size, search = len(ended), Search.of(len(ended))
    np.multiply(ended, DONE, out=search.ranks)
    count = find_components(model.indptr[model.first], model.indices, model.data, size, search)
    largest = int(np.diff(search.ends[: count + 1]).max(initial=0))
    space = _space(size, largest, *((len(model.rewards), len(model.data)) if largest > 1 else (0, 0)))
    bounds, chosen = np.zeros((size, 2)), np.full((2, size), -1, dtype=np.int32)
    progress, component = Progress(), -1
    while (progress := bound(model, search, count, float(tie), bounds, chosen, space, progress)).is_waiting:
        if progress.component != component:
            component, solver, falls = progress.component, ChainSolver(1.0, 1), 0
        states = int(search.ends[component + 1] - search.ends[component])
        chain, values = space.chain, space.part.values[:states]
        rows = Rows(chain.indptr[: states + 1], chain.indices[: (stop := chain.indptr[states])], chain.data[:stop])
        least_bonus = abs(progress.scale) * space.part.roundings[:states].min() + model.slack
        with np.errstate(all="ignore"):
            step = solver.solve(rows, chain.x[:states], max(least_bonus / 16, 1e-14 * np.abs(chain.x[:states]).max()))
            # Improvement only raises values, so falls show chains that last too long to be solved.
            falls += progress.rounds > 2 and step.min() < -_FALL * np.abs(values).max()
            values += step if falls <= _MOST_FALLS else np.nan
    return Bounds(bounds[:, 0], bounds[:, 1], chosen[0], chosen[1], progress.lost)


def idle_states(model: Model, chosen: Ints, starts: Bools) -> Bools:
    """The states that the `chosen` moves can reach from `starts`, and never leave."""
    marks = starts.astype(np.uint8)
    mark_idle(model, chosen, marks, np.empty(len(marks) + 1, dtype=np.uint32))
    return marks == 2


def _space(size: int, states: int, moves: int, entries: int) -> Space:
    """Room for a component of so many states, moves and entries. Pages that stay unused cost nothing."""

    def whole(length: int) -> Ints:
        return np.empty(length + 2, dtype=np.uint32)

    rows = whole(moves), whole(entries), np.empty(entries), np.empty(moves)
    part = Part(
        whole(states), whole(moves), *rows, np.empty((2, moves)), np.empty(states), np.empty(states), whole(states)
    )
    chain = Chain(whole(states), whole(entries), np.empty(entries), np.empty(states), np.empty(states))
    places = np.zeros(size if entries else 0, dtype=np.uint32)
    return Space(
        places, part, chain, Search.of(states), Factors.of(states), whole(states), whole(entries), whole(moves)
    )
