"""A model from a list of transitions, as long tables and Gymnasium's tables give it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ibe_opt import entries
from ibe_opt.arrays import Bools, Floats, Ints
from ibe_opt.data.parsed_model import ParsedModel, by_label
from ibe_opt.errors import InputError
from ibe_opt.parts.labels import Labels
from ibe_opt.parts.rewards import Rewards
from ibe_opt.parts.spelling import END


@dataclass(frozen=True, eq=False)
class Transitions:
    """One entry for each listed transition. A NaN reward is not stated; without weights, each counts once."""

    states: Labels
    actions: Labels
    pair: Ints
    next_state: Ints
    weight: Floats | None
    reward: Floats | None = None
    terminated: Bools | None = None


def model_of(
    listed: Transitions, *, initial: Any = None, terminal: Any = None, visited: Bools | None = None
) -> ParsedModel:
    """Merge the transitions, and settle which states are terminal.

    A state that episodes enter only by `terminated` transitions is terminal. Any other flagged transition leads to one
    added state, `END`. `visited` marks the states whose rows were observed, so that episodes go on there wherever
    they start.
    """
    uniform = initial is None or (isinstance(initial, str) and initial == "uniform")
    start, ends = by_label(initial, terminal, listed.states)
    notes = []
    if uniform and END in listed.states and len(start) > 1:
        start = np.where(np.arange(len(start)) == listed.states.index(END), 0.0, 1 / (len(start) - 1))
    if listed.terminated is not None:
        starts = visited if visited is not None else None if uniform else start > 0
        ends = ends | _entered_last(listed, listed.terminated, starts, ends)
        if (diverted := listed.terminated & ~ends[listed.next_state]).any():
            if END in listed.states:
                raise InputError(f"The label {END} is kept for the end of an episode. Rename that state.")
            notes.append(
                f"State {listed.states[listed.next_state[np.argmax(diverted)]]} ends some episodes and not others, "
                f"so {np.count_nonzero(diverted):,} `terminated` transitions lead to an added terminal state, {END}."
            )
            states = Labels("state", len(listed.states) + 1, [*listed.states, END])
            listed = replace(listed, states=states, next_state=np.where(diverted, len(ends), listed.next_state))
            start, ends = np.append(start, 0.0), np.append(ends, True)
    shape = (len(ends) * len(listed.actions), len(ends))
    kernel, stated = merged(listed.pair, listed.next_state, listed.weight, listed.reward, shape)
    rewards = None if stated is None else Rewards(listed=stated)
    parsed = ParsedModel(kernel, listed.states, listed.actions, rewards, terminal=ends, notes=tuple(notes))
    return parsed if initial is None and END not in listed.states else replace(parsed, initial=start)


def _entered_last(listed: Transitions, flagged: Bools, starts: Bools | None, declared: Bools) -> Bools:
    """The states that flagged transitions enter and in which no episode goes on.

    Without `starts`, episodes start anywhere but in the states that only flagged transitions lead to.
    """
    from scipy.sparse.csgraph import breadth_first_order

    size, origin, arrival = len(declared), listed.pair // len(listed.actions), listed.next_state

    def among(states: Ints) -> Bools:
        return np.bincount(states, minlength=size) > 0

    entered, onward, moves = among(arrival[flagged]), ~flagged & ~declared[origin], origin != arrival
    eventful = moves if listed.reward is None else moves | (listed.reward != 0)
    if starts is None:
        starts = ~among(arrival[flagged & moves]) | among(arrival[onward & eventful])
    # An episode that starts where nothing more can happen does not go on there.
    starts = starts & among(origin[eventful])
    tails = np.concatenate([origin[onward], np.full(np.count_nonzero(starts), size)])
    heads = np.concatenate([arrival[onward], np.flatnonzero(starts)])
    graph = csr_array((np.ones(len(tails)), (tails, heads)), shape=(size + 1, size + 1))
    entered[breadth_first_order(graph, size, return_predecessors=False)[1:]] = False
    return entered


def merged(
    pair: Ints, next_state: Ints, weight: Floats | None, reward: Floats | None, shape: tuple[int, int]
) -> tuple[csr_array, csr_array | None]:
    """The total weight of each distinct transition, and the mean of its stated rewards.

    Without `weight`, each row counts once. Rewards that agree come through exactly.
    """
    keys = np.multiply(pair, shape[1], dtype=np.int32 if shape[0] * shape[1] < 2**31 else np.int64)
    keys += next_state
    if weight is None and reward is None:
        keys.sort()
    elif (keys[1:] < keys[:-1]).any():
        keys, order = sorted_with_order(keys)
        weight, reward = (None if values is None else values[order] for values in (weight, reward))
    first = run_starts(keys)
    if len(first) == len(keys):
        totals = np.ones(len(keys)) if weight is None else weight.copy()
    else:
        totals = np.diff(first, append=len(keys)) if weight is None else np.add.reduceat(weight, first)
        keys, reward = keys[first], None if reward is None else _means(reward, weight, first)
    matrix = from_keys(keys, totals, shape)
    return matrix, None if reward is None else stated_entries(matrix, reward)


def sorted_with_order(keys: Ints) -> tuple[Ints, Ints]:
    """Keys from 0 in ascending order, and the stable permutation that gives it."""
    bits = len(keys).bit_length()
    if int(keys.max(initial=0)).bit_length() + bits > 63:
        order = np.argsort(keys, kind="stable")
        return keys[order], order
    # Sorting values is several times quicker than sorting indices, so each key carries its row.
    packed = np.left_shift(keys, bits, dtype=np.int64)
    packed |= np.arange(len(keys), dtype=np.uint32)
    packed.sort()
    order = packed & ((1 << bits) - 1)
    packed >>= bits
    return packed, order


def run_starts(keys: Ints) -> Ints:
    """Where each run of equal keys starts."""
    starts = np.ones(len(keys), dtype=bool)
    np.not_equal(keys[1:], keys[:-1], out=starts[1:])
    return np.flatnonzero(starts)


def _means(reward: Floats, weight: Floats | None, first: Ints) -> Floats:
    """The weighted mean of each run of rewards, NaN aside; the plain mean where the weights are all 0."""
    least = np.fmin.reduceat(reward, first)
    varied = np.fmax.reduceat(reward, first) > least
    if not varied.any():
        return least
    stated = ~np.isnan(reward)
    if weight is None and stated.all():
        return np.where(varied, np.add.reduceat(reward, first) / np.diff(first, append=len(reward)), least)
    reward = np.where(stated, reward, 0.0)
    with np.errstate(all="ignore"):
        means = np.add.reduceat(reward, first) / np.add.reduceat(stated, first, dtype=np.float64)
        if weight is not None:
            totals = np.add.reduceat(weight * stated, first)
            means = np.where(totals > 0, np.add.reduceat(weight * reward, first) / totals, means)
    return np.where(varied, means, least)


def from_keys(keys: Ints, values: Floats, shape: tuple[int, int]) -> csr_array:
    """A matrix from its entries' ascending, distinct positions row·width + column."""
    row_starts = np.arange(shape[0] + 1, dtype=keys.dtype) * shape[1]
    indptr = np.searchsorted(keys, row_starts)
    columns = keys - np.repeat(row_starts[:-1], np.diff(indptr))
    return entries.from_parts(np.asarray(values, dtype=np.float64), columns, indptr, shape)


def stated_entries(pattern: csr_array, values: Floats) -> csr_array:
    """The entries of `pattern` whose value is not NaN."""
    kept = ~np.isnan(values)
    if kept.all():
        return entries.with_data(pattern, values.copy())
    indptr = np.append(0, np.cumsum(kept))[pattern.indptr]
    return entries.from_parts(values[kept], pattern.indices[kept], indptr, pattern.shape)
