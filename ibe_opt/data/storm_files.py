"""Storm's explicit files, as the parts of a PRISM export.

They have PRISM's lines of entries, but no lines of sizes. A `.tra` file starts with `dtmc` or `mdp`. A `.lab` file
declares its labels between #DECLARATION and #END, and then lists them by name after each state.
"""

import glob
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from ibe_opt.data import arrow
from ibe_opt.data.prism_files import Export, Part, existing, lines_of, stem_of
from ibe_opt.errors import InputError

_KINDS = ("dtmc", "mdp", "ctmc", "ma")


def is_storm(lines: arrow.Column) -> bool:
    first = next((line for line in lines[:100].to_pylist() if line and not line.startswith("#")), "")
    return first.lower() in _KINDS


def storm_export(path: Path, lines: arrow.Column) -> Export:
    """With the `.lab` file and the rewards of the same stem, such as `model.state.rew` or `model.NAME.trans.rew`."""
    transitions, stem = Part.of(path, lines), stem_of(path)
    if (kind := transitions.header.lower()) not in _KINDS[:2]:
        raise InputError(f"{transitions.path} holds a model of the type {kind.upper()}. Give a DTMC or an MDP.")
    table = transitions.table(["state", *["choice"] * (kind == "mdp"), "next_state", "probability", "action"], 1)
    states = int(max(table.numbers(name).max(initial=0) for name in ("state", "next_state"))) + 1

    def sized(part: Part, has_choices: bool) -> Part:
        return replace(part, header=f"{states} {'0 ' * has_choices}{len(part.lines)}")

    structures: dict[str, dict[str, Part]] = {}
    for path in sorted(stem.parent.glob(f"{glob.escape(stem.name)}.*rew")):
        name = ".".join(word for word in path.name[len(stem.name) :].split(".")[1:-1] if word not in ("state", "trans"))
        # Beside model.big.tra, model.big.state.rew belongs to another model.
        if name and existing(f"{stem}.{name}", ".tra"):
            continue
        part = Part.of(path, lines_of(path))
        part = replace(
            part if part.header.lower() in _KINDS else _headless(part), comments=[f'# Reward structure "{name}"']
        )
        own = "srew" if len(part.lines) and len(part.lines[0].as_py().split()) == 2 else "trew"
        if other := structures.setdefault(name, {}).get(own):
            raise InputError(f"{other.path} and {path} both hold rewards of one kind. Keep one.")
        structures[name][own] = sized(part, own == "trew" and kind == "mdp")
    parts = {"tra": sized(transitions, kind == "mdp")}
    if labels := existing(str(stem), ".lab"):
        parts["lab"] = _labels(labels)
    return Export(parts, list(structures.values()))


def _headless(part: Part) -> Part:
    """With its first line as an entry."""
    lines = pa.concat_arrays([arrow.one_text(part.header.encode()), part.lines])
    return replace(part, lines=lines, numbers=np.append(part.numbers[0], part.numbers))


def _labels(path: Path) -> Part:
    lines = lines_of(path).to_pylist()
    if "#END" not in lines:
        raise InputError(f"{path} has no line #END. Declare its labels between #DECLARATION and #END.")
    end = lines.index("#END")
    declared = dict.fromkeys(name for line in lines[:end] if not line.startswith("#") for name in line.split())
    numbers, written = {name: str(at) for at, name in enumerate(declared)}, {}
    for line, text in enumerate(lines[end + 1 :], end + 2):
        state, *names = text.split() or [""]
        if unknown := [name for name in names if name not in numbers]:
            raise InputError(f"{path}, line {line}: the label {unknown[0]!r} is not declared. Add it before #END.")
        if names:
            written[line] = f"{state}: {' '.join(numbers[name] for name in names)}"
    header = " ".join(f'{number}="{name}"' for name, number in numbers.items())
    return Part(path, [], header, pa.array(written.values(), pa.large_string()), np.array([end, *written]))
