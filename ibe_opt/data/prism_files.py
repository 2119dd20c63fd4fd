"""Finds the parts of a PRISM export, and splits their lines into cells.

Apart from `#` comments, each part has one line of sizes or names, and then a line for each entry:

    part   first line                    chain                     MDP
    .tra   states [choices] transitions  i j probability [action]  i choice j probability [action]
    .trew  states [choices] rewards      i j reward                i choice j reward
    .srew  states rewards                i reward
    .lab   0="init" 1="deadlock" …       i: label numbers
    .sta   (names of the variables)      i:(their values)

With several reward structures their files are numbered from 1, as in model2.srew. A `.pexp` file holds all parts,
each under a comment that names it.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count, pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ibe_opt.arrays import Ints
from ibe_opt.data import arrow, files
from ibe_opt.data.numbers import Notation
from ibe_opt.data.table import Table
from ibe_opt.errors import InputError

# Older versions of PRISM used .rews and .rewt.
_SUFFIXES = {"srew": (".srew", ".rews"), "trew": (".trew", ".rewt"), "lab": (".lab",), "sta": (".sta",)}
_HEADINGS = {"# States": "sta", "# Labels": "lab", "# State rewards": "srew", "# Transition rewards": "trew"}
_OPENING = r"^# (Transitions|States|Observations|Labels|Reward structure)( \(\w+\)| \"[^\"]*\")?$"


@dataclass(frozen=True, eq=False)
class Part:
    """The `comments` above the `header`, which is on line `numbers[0]`, and the `lines` on the other `numbers`."""

    path: Path
    comments: list[str]
    header: str
    lines: arrow.Column
    numbers: Ints

    @classmethod
    def of(cls, path: Path, lines: arrow.Column, skipped: int = 0) -> "Part":
        kept = np.flatnonzero((arrow.floats(pc.binary_length(lines)) > 0) & ~arrow.bools(pc.starts_with(lines, "#")))
        if not len(kept):
            raise InputError(f"{path} is empty. Export it from PRISM again.")
        comments = list(filter(None, lines[: kept[0]].to_pylist()))
        return cls(path, comments, lines[kept[0]].as_py(), arrow.taken(lines, kept[1:]), kept + skipped + 1)

    @property
    def structure_name(self) -> str | None:
        names = (re.fullmatch(r'# Reward structure:? "(.+)"', comment) for comment in self.comments)
        return next((name[1] for name in names if name), None)

    def locate(self, row: int) -> str:
        """The place of one of `lines`, or for -1 of the header."""
        return f"{self.path}, line {self.numbers[row + 1]}"

    def table(self, names: Sequence[str], optional: int = 0, marks: str = "") -> Table:
        """The cells between spaces and `marks`. A line may lack the last `optional` ones."""
        lines = self.lines
        for mark in marks:
            lines = pc.replace_substring(lines, mark, " ")
        split = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(lines))
        lengths = arrow.floats(pc.list_value_length(split)).astype(np.int64)
        if (wrong := (lengths > len(names)) | (lengths < len(names) - optional)).any():
            row = int(np.argmax(wrong))
            raise InputError(
                f"{self.locate(row)}: {self.lines[row].as_py()[:60]!r} is not `{' '.join(names[:20])}`. "
                "Export the file again, as plain text."
            )
        # A last, empty cell stands for those that are left out.
        cells = pa.concat_arrays([split.flatten(), arrow.one_text(b"")])
        starts = np.cumsum(lengths) - lengths
        places = (np.where(at < lengths, starts + at, len(cells) - 1) for at in range(len(names)))
        columns = {name: arrow.taken(cells, at) for name, at in zip(names, places, strict=True)}
        return Table(str(self.path), columns, self.locate, Notation("."))


@dataclass(frozen=True, eq=False)
class Export:
    """`parts` by their suffix, and for each reward structure its `srew` and `trew`."""

    parts: dict[str, Part]
    structures: list[dict[str, Part]]

    @property
    def paths(self) -> list[Path]:
        return list(dict.fromkeys(part.path for parts in (self.parts, *self.structures) for part in parts.values()))


def prism_export(path: Path, lines: arrow.Column) -> Export:
    """The `lines` of a `.pexp` file, or of a `.tra` file with whichever files of the same stem lie beside it."""
    comments = np.flatnonzero(arrow.bools(pc.starts_with(lines, "#")))
    openings = comments[arrow.bools(pc.match_substring_regex(arrow.taken(lines, comments), _OPENING))]
    cuts = sorted({0, len(lines), *(at for at in openings.tolist() if "Transitions" not in lines[at].as_py())})
    first, *others = (Part.of(path, lines[start:stop], start) for start, stop in pairwise(cuts))
    if others:
        kinds = [(_HEADINGS[text], part) for part in others for text in part.comments if text in _HEADINGS]
        by_kind = {kind: [part for own, part in kinds if own == kind] for kind in _SUFFIXES}
        structures = [
            {kind: by_kind[kind][at] for kind in ("srew", "trew") if at < len(by_kind[kind])}
            for at in range(max(len(by_kind["srew"]), len(by_kind["trew"])))
        ]
        return Export({"tra": first} | {kind: part for kind, part in kinds if kind in ("lab", "sta")}, structures)
    stem = stem_of(path)
    only = _siblings(str(stem), "srew", "trew")
    return Export({"tra": first} | _siblings(str(stem), "lab", "sta"), [only] if only else list(_numbered(stem)))


def stem_of(path: Path) -> Path:
    return (path.with_suffix("") if path.suffix.lower() == ".gz" else path).with_suffix("")


def _numbered(stem: Path) -> Iterator[dict[str, Part]]:
    for number in count(1):
        # Beside model1.tra, model1.srew belongs to another model.
        if existing(f"{stem}{number}", ".tra") or not (found := _siblings(f"{stem}{number}", "srew", "trew")):
            return
        yield found


def _siblings(stem: str, *kinds: str) -> dict[str, Part]:
    return {kind: Part.of(path, lines_of(path)) for kind in kinds if (path := existing(stem, *_SUFFIXES[kind]))}


def existing(stem: str, *suffixes: str) -> Path | None:
    return next(filter(Path.exists, (Path(stem + suffix + end) for suffix in suffixes for end in ("", ".gz"))), None)


def lines_of(path: Path) -> arrow.Column:
    try:
        text = arrow.one_text(files.utf8_content(path))
    except pa.ArrowInvalid as error:
        raise InputError(f"{path} is not text. Export the model from PRISM as plain text.") from error
    return pc.utf8_trim(pc.split_pattern(text, "\n").flatten(), " \t\r\ufeff")


def with_cells(table: Table, column: str, cells: arrow.Column) -> Table:
    """A table of one column, whose errors name the lines of `table`."""
    return replace(table.only(), cells={column: cells}, records=None, locate_record=table.locate)
