"""A first case for a user's files. Whatever it guesses is written out, for the user to check."""

import io
import os
from collections.abc import Mapping
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError
from ruamel.yaml import YAML

from ibe_opt.case import schema, sources
from ibe_opt.case.document import plain
from ibe_opt.case.fields import expanded
from ibe_opt.case.inputs import Inputs
from ibe_opt.case.loading import build_case
from ibe_opt.case.overrides import Overrides, with_overrides
from ibe_opt.data.headers import SYNONYMS, header_key, headers_for, resembles, spellings
from ibe_opt.data.matrix_files import read_matrix
from ibe_opt.data.opening import Opened, open_table
from ibe_opt.data.panels.wide import visit_columns
from ibe_opt.data.reading import read_table
from ibe_opt.data.transitions import run_starts
from ibe_opt.errors import InputError
from ibe_opt.parts.row_totals import RESCALED, usual_total
from ibe_opt.parts.spelling import positions

_COMMENTS = {
    "source": "The model of the related environment. Paths start at this file's folder.",
    "target": "The log from the environment that you plan for.",
    "terminal": "These states have no outgoing row, so the process is taken to end there, at value 0.",
    "discount": "What a reward one step later is worth. Set your own; 1 needs `terminal` states or a `horizon`.",
    "average": "A value is the long-run mean reward a step.",
    "discount_rate": "The rate for one step: a reward one step later is worth 1 / (1 + rate).",
}
_MORE = {
    "costs": ("costs.csv", "a table of cost by any of state, action, next_state; or `rewards`"),
    "horizon": ("12", "the number of decisions; infinite if absent"),
    "initial": ("uniform", "or one state, a map from state to probability, or a table"),
    "side_information": ("[total_variation: {radius: 0.3}]", "what you know of the shift"),
    "ambiguity": ("[total_variation: {radius: 0.05}]", "plan for the worst case around the estimate"),
    "caution": ("1", "ask more evidence of each change to the policy in use, `baseline`"),
    "confidence": ("0.95", "also bound the policy's value in the target"),
}


def starter_case(source: Path, target: Path | None, folder: Path, overrides: Overrides = ()) -> tuple[str, list[str]]:
    """The text of a case in `folder` that loads, and its notes."""
    given = with_overrides({}, overrides)
    document: dict[str, Any] = {}
    for key, path in (("source", source), ("target", target)):
        if path is not None:
            stated = given.get(key)
            document[key] = _section(key, path, folder, stated if isinstance(stated, Mapping) else {})
    if ends := _dead_ends(with_overrides(document, overrides).get("source"), folder):
        document["terminal"] = ends
    changed = with_overrides(document | {"discount": 0.95}, overrides)
    notes = list(build_case(changed, folder).notes)
    return _text({key: value for key, value in plain(changed).items() if value is not None}), notes


def _section(key: str, path: Path, folder: Path, stated: Mapping[str, Any]) -> dict[str, Any]:
    """The kind of a file, and the headers of its columns where they are not ours."""
    name = Path(os.path.relpath(path.resolve(), folder.resolve())).as_posix()
    if not {"table", "log"} & set(section := expanded(name, key)):
        return section
    opening: dict[str, Any] = {option: stated.get(option) for option in ("encoding", "decimal", "sheet")}
    if sheets := _several(opening["sheet"]):
        return {_matrix_kind(key, path, opening | {"sheet": sheets[0]}) or "matrix": name}
    opened = open_table(path, ("state", "next_state"), **opening)
    headers = {header_key(header): header for header in opened.header}
    found: dict[str, Any] = {ours: _header(ours, headers) for ours in (*SYNONYMS, "cost")}
    twins = _twins(headers)
    if twins and not found["next_state"] and found["state"] in (None, *dict(twins)):
        found["state"], found["next_state"] = (
            list(side) if len(twins) > 1 else side[0] for side in zip(*twins, strict=True)
        )
    columns = {ours: header for ours, header in (found | dict(stated.get("columns") or {})).items() if header}
    if {"state", "next_state"} <= set(columns):
        kind = "table" if key == "source" and "probability" in columns else "log"
        ours = ("state", "action", "next_state", "probability" if kind == "table" else "count", "reward", "cost")
    elif {"state", "time"} <= set(columns):
        kind, ours = "panel", ("id", "time", "state", "action", "reward", "cost")
        columns["id"] = columns.get("id") or headers.get("id") or _id_column(opened, columns)
    elif matrix := _matrix_kind(key, path, opening):
        return {matrix: name}
    elif visit_columns(opened.header, stated.get("columns") or {}):
        return {"panel": name}
    elif key == "source" and sum(name in columns for name in ("state", "action", "next_state", "probability")) < 2:
        return {"matrix": name}  # Building the case says what is wrong with it.
    else:
        raise InputError(
            f"{path} has neither the columns state and next_state, nor time and state. Its header is "
            f"{', '.join(headers.values())}. Name them, as in `--set {key}.columns.next_state=HEADER` for a log, "
            f"or `--set {key}.columns.time=HEADER --set {key}.columns.state=HEADER` for a panel."
        )
    guessed = {name: columns[name] for name in ours if name in columns and not _is_ours(name, columns[name])}
    return {kind: name} | ({"columns": guessed} if guessed else {})


def _matrix_kind(key: str, path: Path, opening: Mapping[str, Any]) -> str | None:
    """`matrix` or `counts`, if the file is a matrix whose two sides have much the same labels."""
    try:
        matrix = read_matrix(path, **opening)
    except InputError:
        return None
    if np.mean(positions(matrix.rows, matrix.columns) >= 0) < 0.5 or not matrix.values.any():
        return None
    totals = matrix.values.sum(axis=1)
    are_shares = np.abs(totals[totals > 0] / usual_total(totals[totals > 0]) - 1) <= RESCALED
    are_whole = not (matrix.values % 1 > 0).any() and not are_shares.all()
    return "counts" if key == "target" or are_whole else "matrix"


def _several(sheets: Any) -> list[str]:
    """The sheets, if there is one for each action."""
    return list(sheets.values() if isinstance(sheets, Mapping) else sheets if isinstance(sheets, list) else ())


def _twins(headers: Mapping[str, str]) -> list[tuple[str, str]]:
    """Headers such as `north` and `next_north`, or `east` and `east2`, of which a state and the next may consist."""
    others = ("action", "time", "reward", "cost")
    pairs = (
        (header, headers.get(form.format(key)))
        for key, header in headers.items()
        for form in ("next{}", "{}next", "new{}", "{}2", "{}'")
        if key[-1:].isalpha() and f"{key}3" not in headers and not any(resembles(header, name) for name in others)
    )
    return [(header, twin) for header, twin in pairs if twin]


def _is_ours(name: str, header: str) -> bool:
    return header_key(str(header)) in spellings(name, {})


def _header(name: str, headers: Mapping[str, str]) -> str | None:
    usual = (headers[key] for key in (*spellings(name, {}), *SYNONYMS.get(name, "").split()) if key in headers)
    return next(chain(usual, (header for header in headers.values() if resembles(header, name))), None)


def _id_column(opened: Opened, columns: Mapping[str, Any]) -> str | None:
    """Of the columns within which no time repeats, the one with the fewest values. None for a single series."""
    table = read_table(opened, ("time",), others=True, columns={"time": columns["time"]})
    times, fitting = table.coded("time"), {}
    named = {header for name in columns for header in headers_for(name, columns)}
    for name in set(table.cells) - {"time", *named}:
        ids = table.coded(name)
        # An id has its rows together, if no time repeats to show it.
        is_id = len(times.texts) < len(table) or len(run_starts(ids.codes)) == len(ids.texts) <= len(table) / 2
        if is_id and len(np.unique(ids.codes.astype(np.int64) * len(times.texts) + times.codes)) == len(table):
            fitting[name] = len(ids.texts)
    if not fitting and len(times.texts) < len(table):
        raise InputError(f"{table.name}: no column tells the series apart. Add an `id`, with one row an id and time.")
    return min(sorted(fitting), key=fitting.__getitem__, default=None)


def _dead_ends(source: Any, folder: Path) -> list[str]:
    try:
        keys = schema.Model.model_validate(source)
    except ValidationError:
        return []  # Building the case reports it.
    if keys.panel is not None:
        # How the gaps are timed turns on the terminal states, which are not yet known.
        keys = keys.model_copy(update={"step": "row", "ends": "by_visit", "between": "same"})
    parsed = sources.read_model(keys, sources.Setting(0.95, None, None, []), Inputs(folder)).parsed
    stuck = ~parsed.active.reshape(len(parsed.states), -1).any(axis=1) & ~parsed.ends
    return [parsed.states[state] for state in np.flatnonzero(stuck)]


def _text(document: Mapping[str, Any]) -> str:
    writer, text = YAML(typ="safe", pure=True), io.StringIO()
    writer.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    writer.default_flow_style, writer.width = False, 1000
    text.write("# Check this case with `ibe-opt check`, then solve it with `ibe-opt solve`.\n")
    for key, value in document.items():
        text.write(f"\n# {_COMMENTS[key]}\n" if key in _COMMENTS else "\n")
        if isinstance(value, dict) and "columns" in value:
            text.write(
                "# `columns` gives the file's header for each of our names. Check that they are the right ones.\n"
            )
        writer.dump({key: value}, text)
    text.write("\n# More that you can say:\n")
    for key, (value, comment) in _MORE.items():
        if key not in document:
            text.write(f"# {f'{key}: {value}':<54}# {comment}\n")
    return text.getvalue()
