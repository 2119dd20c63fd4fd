"""Numbers as people write them: 0.5, 0,5, 50%, 1,200.50, $12 and (12)."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ibe_opt.arrays import Bools, Floats
from ibe_opt.data import arrow
from ibe_opt.errors import InputError

_GROUPING = {".": ",", ",": "."}
_PATTERNS = {
    mark: rf"(?i)^[-+]?((([1-9][0-9]{{0,2}}([{group}][0-9]{{3}})+|[0-9]+)([{mark}][0-9]*)?|[{mark}][0-9]+)"
    r"(e[-+]?[0-9]+|%)?|inf|infinity|nan)$"
    for mark, group in _GROUPING.items()
}
_TIDYING = (
    (r"\p{Cf}", ""),
    (r"[\p{Zs}'’]([0-9]{3})\b", r"\1"),
    (r"\p{Zs}*([$€£¥%])\p{Zs}*", r"\1"),
    ("[$€£¥]", ""),
    ("−", "-"),
    (r"^\((.+)\)$", r"-\1"),
    ("(?i)^(|na|n/a|#n/a|null|none)$", "nan"),
)


@dataclass(frozen=True)
class Notation:
    """What is known of a file's decimal mark.

    Attributes
    ----------
    stated
        The mark that the user named.
    likely
        The mark for a column that does not show its own, as one of 1.200 and 15 does not.
    """

    stated: str | None = None
    likely: str | None = "."

    @property
    def has_point(self) -> bool:
        return (self.stated or self.likely) == "."

    @classmethod
    def of(cls, cells: Iterable[str], delimiter: str, stated: str | None) -> "Notation":
        """Judge from some of a file's cells."""
        marked = {cell.strip() for cell in cells if "." in cell or "," in cell}
        point, comma = (set(filter(re.compile(pattern).match, marked)) for pattern in _PATTERNS.values())
        shown = [mark for mark, only in ((".", point - comma), (",", comma - point)) if only]
        if len(shown) == 1:
            return cls(stated, shown[0])
        return cls(stated, None if shown or delimiter == ";" or any("," in cell for cell in comma) else ".")


def parse_numbers(column: arrow.Column, notation: Notation, describe: Callable[[int], str]) -> Floats:
    """The numbers in a column of text; NaN where a cell is empty. `describe(row)` opens a message."""
    if notation.has_point:
        with suppress(pa.ArrowInvalid):
            return arrow.floats(column)
        trimmed = pc.ascii_trim_whitespace(column)
        with suppress(pa.ArrowInvalid):
            return arrow.floats(pc.if_else(pc.binary_length(trimmed).cast(pa.bool_()), trimmed, pa.NA))
    codes, distinct = arrow.encoded(column)
    cells = pc.utf8_trim_whitespace(distinct)
    for pattern, replacement in _TIDYING:
        cells = pc.replace_substring_regex(cells, pattern, replacement)
    empty = arrow.bools(cells.is_null())
    fits = {mark: arrow.bools(pc.match_substring_regex(cells, pattern)) | empty for mark, pattern in _PATTERNS.items()}

    def refuse(wrong: Bools, advice: str) -> None:
        if wrong.any():
            raise InputError(f"{describe(int(np.argmax(wrong[codes])))}{advice}")

    refuse(~fits["."] & ~fits[","], ". Give a number.")
    shown = [mark for mark, other in _GROUPING.items() if (fits[mark] & ~fits[other]).any()]
    mark = notation.stated or (max(shown, key=lambda mark: fits[mark].sum()) if shown else notation.likely)
    if mark is None:
        marked = arrow.bools(pc.match_substring_regex(cells, "[.,]")) & ~empty
        refuse(marked, ', whose mark may set off decimals or thousands. Set `decimal` to "." or ",".')
        mark = "."
    refuse(~fits[mark], f", but the decimal mark here is {mark!r}. Write all numbers one way.")
    for old, new in ((_GROUPING[mark], ""), (mark, "."), ("%", "e-2")):
        cells = pc.replace_substring(cells, old, new)
    return arrow.floats(cells)[codes]


def is_number(cell: str) -> bool:
    """Whether one cell is a number with either decimal mark."""
    return any(re.match(pattern, cell.replace(" %", "%")) for pattern in _PATTERNS.values())
