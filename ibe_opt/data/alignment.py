"""Puts a source and a truth on the same states and actions, in the source's order."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from scipy.sparse import csr_array

from ibe_opt import entries
from ibe_opt.arrays import Bools, Floats, Ints
from ibe_opt.data.parsed_model import ParsedModel
from ibe_opt.data.transitions import merged, stated_entries
from ibe_opt.errors import InputError, suggestion
from ibe_opt.parts import spelling
from ibe_opt.parts.labels import Labels
from ibe_opt.parts.rewards import Rewards
from ibe_opt.parts.spelling import END
from ibe_opt.parts.validation import as_initial

if TYPE_CHECKING:
    from ibe_opt.mdp import MDP


def aligned(source: ParsedModel, truth: ParsedModel) -> tuple[ParsedModel, ParsedModel]:
    if END in truth.states and END not in source.states:
        states = Labels("state", len(source.states) + 1, [*source.states, END])
        source = replace(source, initial=as_initial(source.initial, source.states))
        source = relabelled(source, states, source.actions).ending(None, [END])
    truth = relabelled(truth, source.states, source.actions)
    if (goes_on := source.ends & ~truth.ends & ~_at_rest(truth)).any():
        raise InputError(
            f"State {source.states[np.argmax(goes_on)]} is terminal in the source but not in the truth, so a policy "
            "would have no action there. List it under `terminal`, or give the source its rows."
        )
    initial = source.initial if truth.initial is None else truth.initial
    truth = replace(truth, terminal=source.ends | truth.ends, initial=initial)
    differing = (source.active != truth.active) & np.repeat(~truth.ends, len(truth.actions))
    if (lacking := differing & source.active).any():
        state, action = divmod(int(np.argmax(lacking)), len(source.actions))
        raise InputError(
            f"State {source.states[state]}, action {source.actions[action]} is in the source but not in the truth, "
            "so a policy that uses it cannot be scored. Add its rows to the truth."
        )
    if differing.any():
        kernel = truth.kernel
        kept = np.where(entries.spread(kernel, differing), np.nan, kernel.data)
        note = f"{np.count_nonzero(differing):,} pairs that the source lacks are left out."
        truth = replace(truth, kernel=stated_entries(kernel, kept), notes=(*truth.notes, note))
    return source, truth


def remarks(source: MDP, truth: MDP) -> list[str]:
    notes = []
    if entries.same_entries(source.kernel, truth.kernel) and np.array_equal(source.kernel.data, truth.kernel.data):
        notes.append("The source and the truth have equal transition tables, so there is no shift to learn.")
    if not np.allclose(source.initial, truth.initial):
        notes.append("The truth starts in other states than the source. Set `initial` to compare their values.")
    if only := np.count_nonzero(truth.terminal & ~source.terminal):
        notes.append(f"{only:,} states are terminal in the truth but not in the source.")
    return notes


def _at_rest(model: ParsedModel) -> Bools:
    """(S,): the states that are never left and pay nothing."""
    kernel = model.kernel
    pairs = entries.entry_rows(kernel)
    origins = pairs // len(model.actions)
    eventful = origins != kernel.indices
    if model.rewards is not None:
        eventful |= np.nan_to_num(model.rewards.at(pairs, kernel.indices)) != 0
    return np.bincount(origins[eventful & (kernel.data > 0)], minlength=len(model.states)) == 0


def relabelled(model: ParsedModel, states: Labels, actions: Labels) -> ParsedModel:
    """`model` on other labels, which include its own."""
    if model.states == states and model.actions == actions:
        return model
    state = _places(model.states, states)
    lone = len(model.actions) == len(actions) == 1
    action = np.zeros(1, dtype=np.int32) if lone else _places(model.actions, actions)
    pair = (state[:, None] * len(actions) + action).ravel()
    shape = (len(states) * len(actions), len(states))

    def moved(matrix: csr_array) -> csr_array:
        return merged(pair[entries.entry_rows(matrix)], state[matrix.indices], matrix.data, None, shape)[0]

    def placed(values: Floats | None, places: Ints, size: int, elsewhere: float = np.nan) -> Floats | None:
        if values is None:
            return None
        result = np.full(size, elsewhere)
        result[places] = values
        return result

    rewards, locate = model.rewards, model.locate
    if rewards is not None:
        rewards = rewards.origin.stated
        listed = None if rewards.listed is None else moved(rewards.listed)
        rewards = Rewards(placed(rewards.by_pair, pair, shape[0]), placed(rewards.by_arrival, state, shape[1]), listed)
    return replace(
        model,
        kernel=moved(model.kernel),
        states=states,
        actions=actions,
        rewards=rewards,
        initial=placed(model.initial, state, shape[1], 0.0),
        terminal=np.isin(np.arange(shape[1]), state[model.ends]),
        locate=None if locate is None else lambda new: locate(int(np.argmax(pair == new))),
    )


def _places(own: Labels, among: Labels) -> Ints:
    found = spelling.positions(list(own), among)
    if (found < 0).any():
        label = own[np.argmax(found < 0)]
        raise InputError(f"The source has no {own.kind} {label!r}. {suggestion(label, list(among))}")
    return found
