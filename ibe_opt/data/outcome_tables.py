"""Tables that are keyed by any of state, action and next_state, and whose other columns are outcomes."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ibe_opt.data.keyed import KEYS, Keyed
from ibe_opt.data.parsed_model import ParsedModel
from ibe_opt.data.reading import read_table
from ibe_opt.data.reward_layers import RewardTable
from ibe_opt.errors import InputError
from ibe_opt.parts.reward_rules import followed, settled
from ibe_opt.parts.rewards import Rewards, Unlisted


def as_outcomes(
    given: Any, model: ParsedModel, read: Callable[[str, Any], Rewards], unlisted: Unlisted | None
) -> tuple[dict[str, Rewards], tuple[str, ...]]:
    """The argument `outcomes`, with notes: a table, or a map from each name to what `read` takes."""
    notes: list[str] = []
    if isinstance(given, str | PathLike) or hasattr(given, "columns"):
        return spelt_out(read_outcomes(given, model, notes=notes), model, unlisted=unlisted), tuple(notes)
    if not isinstance(given, Mapping) or not all(isinstance(name, str) and name for name in given):
        raise InputError("`outcomes` is neither a table nor a map from each outcome's name to its values. Give one.")
    stated = {name: read(f"outcomes[{name!r}]", values) for name, values in given.items()}
    return {name: part if part.settled_from else _settled(part, model, unlisted) for name, part in stated.items()}, ()


def own_columns(
    frame: Any, model: ParsedModel, names: Sequence[str], options: Mapping[str, Any], unlisted: Unlisted | None
) -> dict[str, Rewards]:
    """The outcomes that are columns of the model's own table, which was read with `options`."""
    reading = {key: value for key, value in options.items() if key in ("where", "encoding", "decimal", "sheet")}
    columns = {key: header for key, header in (options.get("columns") or {}).items() if key in KEYS}
    return spelt_out(read_outcomes(frame, model, names, notes=[], columns=columns, **reading), model, unlisted=unlisted)


def read_outcomes(
    source: Any, model: ParsedModel, names: Sequence[str] = (), *, notes: list[str], **options: Any
) -> dict[str, RewardTable]:
    """Each outcome by its header. Without `names`, every column of numbers is one; `columns` may rename or drop it."""
    columns = options.get("columns") or {}
    renamed = [name for name, header in columns.items() if name not in KEYS and header is not None]
    ignored = [name for name, header in columns.items() if name not in KEYS and header is None]
    options["columns"] = {name: header for name, header in columns.items() if name not in ignored}
    table = read_table(source, [*names, *renamed], KEYS, others=not names, **options)
    table = table.only(*(name for name in table.cells if name not in ignored))
    if not names:
        names = [name for name in table.cells if name in renamed or (name not in KEYS and table.has_numbers(name))]
        words = [name for name in table.cells if name not in (*KEYS, *names)]
        notes += table.notes
        notes += [f"{table.name}: columns without numbers are not used: {', '.join(words)}."] * bool(words)
    if not names:
        raise InputError(f"{table.name} has no column of numbers. Add one for each outcome, such as `cost`.")
    found = {}
    for name in names:
        values = table.numbers(name, empty=True)
        found[name] = RewardTable(table.name, Keyed.of(table, name, values, model.states, model.actions), False)
        if "state" in table:
            advice = (
                "That state is terminal, so nothing accrues in it. To count this on entering it, key the table by "
                "`next_state`; to count it in every step there, take the state out of `terminal`; otherwise make it 0."
            )
            table.refuse(name, model.ends[table.indices("state", model.states)] & (np.nan_to_num(values) != 0), advice)
    return found


def spelt_out(
    tables: dict[str, RewardTable],
    model: ParsedModel,
    moves: Iterable[csr_array] = (),
    support: str = "possible",
    unlisted: Unlisted | None = None,
) -> dict[str, Rewards]:
    """The outcomes of the model's transitions and of further `moves`. What a table leaves out goes as for rewards."""
    wanted = [model.kernel, *moves]
    return {name: _settled(table.rewards(model, wanted, support), model, unlisted) for name, table in tables.items()}


def _settled(stated: Rewards, model: ParsedModel, unlisted: Unlisted | None) -> Rewards:
    """More of an outcome may be better or worse, so no value of it is "the worst": a gap is filled only by a rule."""
    found = settled(stated.origin, model.kernel, model.active)
    if unlisted in (None, "worst") or stated.listed is None or stated.cover(model.active):
        return found
    rules = followed(stated.listed)
    rule = Rewards(rules.by_pair) if unlisted == "pair" else Rewards(by_arrival=rules.by_arrival)
    return replace(stated.over(rule), settled_from=stated.origin) if rule.has_rule else found
