"""Numbers as people write them: 0.5, 0,5, 50%, 1,200.50, $12, (12) and 1/3."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ibe_opt.arrays import Bools, Floats
from ibe_opt.data import arrow

_GROUPING = {".": ",", ",": "."}
_PATTERNS = {
    mark: rf"(?i)^[-+]?((([1-9][0-9]{{0,2}}([{group}][0-9]{{3}})+|[0-9]+)([{mark}][0-9]*)?|[{mark}][0-9]+)"
    r"(e[-+]?[0-9]+|%)?|inf|infinity|nan)$"
    for mark, group in _GROUPING.items()
}
_FRACTION = r"^([-+]?[0-9]+) ?/ ?([1-9][0-9]*)$"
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


def parse_numbers(
    column: arrow.Column, notation: Notation, *, fractions: bool = False
) -> tuple[Floats, list[tuple[Bools, str]]]:
    """The numbers in a column of text; NaN where a cell is empty or wrong.

    Each kind of mistake comes with its rows, and with the end of a message that opens with a cell.
    """
    if notation.has_point:
        with suppress(pa.ArrowInvalid):
            return arrow.floats(column), []
        trimmed = pc.ascii_trim_whitespace(column)
        with suppress(pa.ArrowInvalid):
            return arrow.floats(pc.if_else(pc.binary_length(trimmed).cast(pa.bool_()), trimmed, pa.NA)), []
    codes, distinct = arrow.encoded(column)
    cells = pc.utf8_trim_whitespace(distinct)
    for pattern, replacement in _TIDYING:
        cells = pc.replace_substring_regex(cells, pattern, replacement)
    divisors: Floats = np.ones(1)
    if fractions and arrow.bools(pc.match_substring(cells, "/")).any():
        divisors = arrow.floats(pc.replace_substring_regex(cells, f"{_FRACTION}|.*", r"0\2"))
        divisors[divisors == 0] = 1
        cells = pc.replace_substring_regex(cells, _FRACTION, r"\1")
    empty = arrow.bools(cells.is_null())
    fits = {mark: arrow.bools(pc.match_substring_regex(cells, pattern)) | empty for mark, pattern in _PATTERNS.items()}
    words = ~fits["."] & ~fits[","]
    shown = [mark for mark, other in _GROUPING.items() if (fits[mark] & ~fits[other]).any()]
    mark = notation.stated or (max(shown, key=lambda mark: fits[mark].sum()) if shown else notation.likely)
    if mark is None:
        mark, wrong = ".", arrow.bools(pc.match_substring_regex(cells, "[.,]")) & ~words
        # One key settles them all.
        told = (
            wrong & (np.cumsum(wrong) == 1),
            ', whose mark may set off decimals or thousands. Set `decimal` to "." or ",".',
        )
    else:
        wrong = ~fits[mark] & ~words
        told = wrong, f", but the decimal mark here is {mark!r}. Write all numbers one way."
    for old, new in ((_GROUPING[mark], ""), (mark, "."), ("%", "e-2")):
        cells = pc.replace_substring(cells, old, new)
    values, right = np.full(len(cells), np.nan), np.flatnonzero(fits[mark])
    values[right] = arrow.floats(arrow.taken(cells, right))
    mistakes = [(rows[codes], advice) for rows, advice in ((words, ". Give a number."), told) if rows.any()]
    return (values / divisors)[codes], mistakes


def is_number(cell: str, *, fractions: bool = False) -> bool:
    """Whether one cell is a number with either decimal mark."""
    return any(
        re.match(pattern, cell.replace(" %", "%")) for pattern in (*_PATTERNS.values(), *[_FRACTION] * fractions)
    )
