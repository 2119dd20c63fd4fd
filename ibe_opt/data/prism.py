"""PRISM's and Storm's explicit models: Markov chains in discrete time and MDPs, with probabilities or intervals."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow.compute as pc
from scipy.sparse import csr_array

from ibe_opt import limits
from ibe_opt.arrays import Floats, Ints
from ibe_opt.data import arrow
from ibe_opt.data.parsed_model import ParsedModel
from ibe_opt.data.prism_files import Part, lines_of, prism_export, with_cells
from ibe_opt.data.storm_files import is_storm, storm_export
from ibe_opt.data.table import Table
from ibe_opt.data.transitions import merged, sorted_with_order
from ibe_opt.errors import InputError
from ibe_opt.parts.labels import Labels, labels_of
from ibe_opt.parts.reward_rules import followed
from ibe_opt.parts.rewards import Rewards

_EXPORT = "Export a DTMC or an MDP as explicit files."
# PRISM rounds the bounds that it writes.
_ROUNDED = 1e-9


@dataclass(frozen=True, eq=False)
class PrismModel:
    """`features` are the variables of the `.sta` file.

    An interval model has `bounds`, the lower and the upper, and its kernel is the row that lies equally far along all
    of its intervals.
    """

    parsed: ParsedModel
    paths: tuple[Path, ...]
    features: Floats | None = None
    feature_names: tuple[str, ...] = ()
    bounds: tuple[csr_array, csr_array] | None = None


@dataclass(frozen=True, eq=False)
class _Choices:
    """The action of each choice, at ascending `keys`, which are state·width + choice."""

    actions: Labels
    keys: Ints
    action: Ints
    width: int

    def pairs(self, table: Table, states: int) -> Ints:
        state = _indices(table, "state", states)
        if "choice" not in table:
            return state
        wanted = state * self.width + _indices(table, "choice", self.width)
        found = np.searchsorted(self.keys, wanted).clip(max=len(self.keys) - 1)
        table.refuse("choice", self.keys[found] != wanted, "The .tra file gives this state no such choice.")
        return state * len(self.actions) + self.action[found]


def read_prism(path: Path, structure: str | None = None) -> PrismModel:
    """`structure` is the name of the reward structure to use, or its number from 1."""
    lines = lines_of(path)
    export = (storm_export if is_storm(lines) else prism_export)(path, lines)
    _check_kind(export.parts["tra"])
    transitions = export.parts["tra"]
    if has_intervals := bool(arrow.bools(pc.match_substring(transitions.lines, "[")).any()):
        closed_up = pc.replace_substring_regex(transitions.lines, r"\[\s*(\S+?)\s*,\s*(\S+?)\s*\]", r"[\1,\2]")
        transitions = replace(transitions, lines=closed_up)
    table, starts, states = _entries(transitions, "next_state", "probability", "action")
    limits.check_model_size(states, 1, len(table))
    others = [other.name for other in export.paths[1:]]
    notes = [f"{path} was read with {', '.join(others)}."] if others else []
    choices = _choices(table, states, notes)
    limits.check_model_size(states, len(choices.actions))
    pairs, arrivals = choices.pairs(table, states), _indices(table, "next_state", states)
    shape, bounds = (states * len(choices.actions), states), None
    if has_intervals:
        lower, probability, upper = _intervals(table, pairs)
        bounds = merged(pairs, arrivals, lower, None, shape)[0], merged(pairs, arrivals, upper, None, shape)[0]
    else:
        probability = table.numbers("probability", negative=False)
    table.refuse("probability", probability > 1.01, f"That is a rate, as in a CTMC. {_EXPORT}", once=True)
    kernel, _ = merged(pairs, arrivals, probability, None, shape)
    labels = _labels(export.parts["lab"], states) if "lab" in export.parts else {}
    first = labels.get("init", _indices(starts, "next_state", states))
    parsed = ParsedModel(
        kernel,
        Labels("state", states),
        choices.actions,
        initial=np.bincount(first, minlength=states) / len(first) if len(first) else None,
        notes=tuple(notes),
        locate=lambda pair: table.locate(np.argmax(pairs == pair)),
        named=labels,
    )
    if parts := _chosen(export.structures, structure, path):
        parsed = _rewarded(parsed, parts, choices, "choice" in table, pairs * states + arrivals, probability)
    features, names = _variables(export.parts["sta"], states) if "sta" in export.parts else (None, ())
    return PrismModel(parsed, tuple(export.paths), features, names, bounds)


def _intervals(table: Table, pairs: Ints) -> tuple[Floats, Floats, Floats]:
    """Each line's lower bound, its probability in a row that totals 1, and its upper bound. A number is both bounds."""
    cells, ends = table.column("probability"), []
    for kept in (r"\1", r"\2"):
        end = pc.replace_substring_regex(cells, r"^\[([^,]+),([^,]+)\]$", kept)
        ends.append(with_cells(table, "probability", end).numbers("probability", negative=False))
    lower, upper = ends
    table.refuse("probability", (lower > upper) | (upper > 1 + _ROUNDED), "Give [lower,upper], in order and up to 1.")
    least, most = (np.bincount(pairs, end)[pairs] for end in ends)
    advice = "No probabilities within this choice's intervals total 1. Widen them."
    table.refuse("probability", (least > 1 + _ROUNDED) | (most < 1 - _ROUNDED), advice)
    share = np.divide(1 - least, most - least, out=np.zeros(len(pairs)), where=most > least).clip(0, 1)
    return lower, lower + share * (upper - lower), upper


def _check_kind(part: Part) -> None:
    """Refuse the models of other kinds that PRISM exports under the same suffix."""
    named = re.search(r"^# Transitions \((\w+)\)$", "\n".join(part.comments), re.MULTILINE)
    kind = named[1] if named else "POMDP" if re.fullmatch(r"\d+( \d+){3}", part.header) else "MDP"
    if kind not in ("DTMC", "MDP", "IDTMC", "IMDP"):
        raise InputError(f"{part.path} holds a model of the type {kind}. {_EXPORT}")


def _entries(part: Part, *last: str) -> tuple[Table, Table, int]:
    """A part's entries, the lines among them that name an initial state, and its number of states."""
    sizes = part.header.split()
    if not re.fullmatch(r"[1-9][0-9]{0,15}( [0-9]{1,16}){1,2}", " ".join(sizes)):
        raise InputError(
            f"{part.locate(-1)}: {part.header[:60]!r} is not PRISM's line of sizes, such as "
            f"`states choices transitions`. {_EXPORT}"
        )
    if any(":" in line for line in part.lines[:1000].to_pylist()):
        raise InputError(f"{part.path} is in PRISM's row form. Export it without the option `rows`.")
    table = part.table(["state", *["choice"] * (len(sizes) == 3), *last], optional="action" in last)
    starting = arrow.bools(pc.starts_with(part.lines, "-")) & ("action" in last)
    listed = table.select(~starting) if starting.any() else table
    if len(listed) != int(sizes[-1]):
        raise InputError(f"{part.path} announces {int(sizes[-1]):,} entries but has {len(listed):,}. Export it again.")
    return listed, table.select(starting), int(sizes[0])


def _indices(table: Table, column: str, size: int) -> Ints:
    values = table.numbers(column)
    wrong = (values != np.floor(values)) | (values < 0) | (values >= size)
    table.refuse(column, wrong, f"Give a whole number from 0 to {size - 1}.")
    return values.astype(np.int64)


def _choices(table: Table, states: int, notes: list[str]) -> _Choices:
    """Name each choice by its label; by its index if it has none, and by both if its state repeats the label."""
    if "choice" not in table or not len(table):
        return _Choices(Labels("action", 1), np.arange(states), np.zeros(states, dtype=np.int64), 1)
    choice = _indices(table, "choice", len(table))
    width, labels = int(choice.max()) + 1, table.coded("action")
    keys, first, place = np.unique(
        _indices(table, "state", states) * width + choice, return_index=True, return_inverse=True
    )
    label = labels.codes[first]
    table.refuse("action", labels.codes != label[place], "Give all lines of a choice the same action.")
    _, group, sizes = np.unique(keys // width * len(labels.texts) + label, return_inverse=True, return_counts=True)
    unnamed = labels.having([not text for text in labels.texts])[first]
    repeated = (sizes[group] > 1) & ~unnamed
    if repeated.any():
        notes.append(f"{table.name}: where a state has one action in several choices, each is named ACTION#CHOICE.")
    kinds, kind = np.unique(
        label * (width + 1) + np.where(unnamed | repeated, keys % width + 1, 0), return_inverse=True
    )
    parts = [
        (labels.texts[code], str(index - 1) if index else "")
        for code, index in zip(*np.divmod(kinds, width + 1), strict=True)
    ]
    names = ["#".join(filter(None, part)) for part in parts]
    actions = labels_of("action", names)
    return _Choices(actions, keys, np.array([actions.index(name) for name in names])[kind], width)


def _chosen(structures: list[dict[str, Part]], wanted: str | None, path: Path) -> dict[str, Part]:
    names = []
    for number, parts in enumerate(structures, 1):
        own = sorted({part.structure_name for part in parts.values() if part.structure_name})
        if len(own) > 1:
            raise InputError(
                f"{parts['srew'].path} and {parts['trew'].path} are of different reward structures, "
                f"{' and '.join(own)}. Export both from one."
            )
        names.append(own[0] if own else str(number))
        if wanted in (names[-1], str(number)):
            return parts
    if wanted is None and len(structures) < 2:
        return structures[0] if structures else {}
    advice = f"Set `reward_structure` to one of {', '.join(names)}." if names else "Export the rewards beside it."
    problem = "several reward structures" if wanted is None else f"no reward structure {wanted!r}"
    raise InputError(f"{path} has {problem}. {advice}")


def _rewarded(
    parsed: ParsedModel, parts: dict[str, Part], choices: _Choices, has_choices: bool, keys: Ints, probability: Floats
) -> ParsedModel:
    """State and transition rewards add, and what their files leave out is 0. `keys` are pair·S + next state."""
    states, tables = len(parsed.states), {}
    for kind, part in parts.items():
        tables[kind], _, size = _entries(part, *["next_state"] * (kind == "trew"), "reward")
        if size != states or ("choice" in tables[kind]) != (has_choices and kind == "trew"):
            raise InputError(f"{part.path} has other sizes than the transitions. Export both from one model.")
    by_pair = np.zeros((states, len(parsed.actions)))
    if (table := tables.get("srew")) is not None:
        by_pair[_indices(table, "state", states)] = table.numbers("reward")[:, None]
    if (table := tables.get("trew")) is None:
        return replace(parsed, rewards=Rewards(by_pair=by_pair.ravel()))
    pairs, arrivals = np.divmod(keys, states)
    by_line = by_pair.ravel()[pairs]
    rewarded = choices.pairs(table, states) * states + _indices(table, "next_state", states)
    by_line[_matching_lines(table, rewarded, keys)] += table.numbers("reward")
    listed = merged(pairs, arrivals, probability, by_line, parsed.kernel.shape)[1]
    assert listed is not None
    by_choice = followed(listed).by_pair
    if by_choice is not None and (has_choices or not len(table)):
        # An MDP's rewards belong to its choices, so they hold for a successor that only the target has, too.
        return replace(parsed, rewards=Rewards(by_pair=by_choice))
    return replace(parsed, rewards=Rewards(listed=listed))


def _matching_lines(table: Table, rewarded: Ints, keys: Ints) -> Ints:
    """The transition of each reward. A chain repeats a successor for each action, in one order in both files."""
    keys, lines = sorted_with_order(keys)
    wanted, order = sorted_with_order(rewarded)
    first, own_first = np.searchsorted(keys, wanted), np.searchsorted(wanted, wanted)
    listed, own = np.searchsorted(keys, wanted, "right") - first, np.searchsorted(wanted, wanted, "right") - own_first
    table = table.select(order)
    table.refuse("next_state", listed == 0, "The model has no such transition. Export both files from one model.")
    advice = "The transitions list that successor more or less often. Give it one line in each file."
    table.refuse("next_state", listed != own, advice)
    matching = np.empty_like(order)
    matching[order] = lines[first + np.arange(len(wanted)) - own_first]
    return matching


def _labels(part: Part, states: int) -> dict[str, Ints]:
    """The states that have each label."""
    table = replace(part, lines=pc.replace_substring_regex(part.lines, r"\s*:[0-9\s]*$", "")).table(["state"])
    listed = _indices(table, "state", states)
    return {
        name: listed[arrow.bools(pc.match_substring_regex(part.lines, rf":.*\b{number}\b"))]
        for number, name in re.findall(r'([0-9]+)="([^"]+)"', part.header)
    }


def _variables(part: Part, states: int) -> tuple[Floats, tuple[str, ...]]:
    names = tuple(name.strip() for name in part.header.strip("()").split(","))
    limits.check_size(f"Values in {part.path}", states * len(names), limits.MAX_TRANSITIONS, "Remove the file.")
    lines = pc.replace_substring(pc.replace_substring(part.lines, "true", "1"), "false", "0")
    if len(set(names)) < len(names):
        raise InputError(f"{part.locate(-1)}: a variable is named twice. Export the file again.")
    table = replace(part, lines=lines).table(["state's number", *names], marks=":(),")
    index = _indices(table, "state's number", states)
    if len(table) != states or not np.bincount(index, minlength=states).all():
        raise InputError(f"{part.path} does not describe each of the {states:,} states once. Export it again.")
    features = np.empty((states, len(names)))
    features[index] = np.column_stack([table.numbers(name) for name in names])
    return features, names
