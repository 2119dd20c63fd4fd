"""Numbers and tables as people read them."""

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any


@dataclass(frozen=True)
class Excerpt:
    """The first rows of a table, as text. The columns numbered in `right` hold numbers."""

    header: list[str]
    rows: list[tuple[str, ...]]
    right: list[int]
    left_out: int

    @classmethod
    def of(cls, columns: Mapping[str, Iterable[Any]], total: int, *, words: Collection[str]) -> "Excerpt":
        """From the shown part of each column, of `total` rows in all. Columns not named in `words` are numbers."""
        cells = (list(column) if name in words else _aligned(list(column)) for name, column in columns.items())
        rows = list(zip(*cells, strict=True))
        return cls(list(columns), rows, [at for at, name in enumerate(columns) if name not in words], total - len(rows))


def number(value: float | None, digits: int = 6) -> str:
    """`digits` significant figures, with thousands separated and the whole part never cut."""
    if value is None or math.isnan(value):
        return "n/a"
    rounded = float(f"{value:.{digits}g}") + 0.0
    return f"{value:,.0f}" if 10**digits <= abs(rounded) < 1e15 else f"{rounded:,.{digits}g}"


def percent(share: float) -> str:
    """A share that reads 0% or 100% only when it is exactly that."""
    if 0 < share < 0.001:
        return "<0.1%"
    return ">99.9%" if 0.999 < share < 1 else f"{round(100 * share, 1):g}%"


def counted(count: float, noun: str) -> str:
    """Such as "1 state" or "1,200 states"."""
    return f"{number(count)} {noun}{'' if count == 1 else 's'}"


def _aligned(column: list[Any]) -> list[str]:
    """Numbers with equally many decimals: as few as show the largest to six figures. Text is left as it is."""
    sizes = [abs(float(cell)) for cell in column if isinstance(cell, Real) and abs(float(cell)) < 1e15]
    most = max(0, 5 - math.floor(math.log10(max(sizes, default=0) or 1)))
    if most > 9:
        # Decimals would be mostly zeros.
        return [cell if isinstance(cell, str) else number(cell) for cell in column]
    decimals = next(count for count in range(most + 1) if all(round(x, count) == round(x, most) for x in sizes))

    def text(cell: Any) -> str:
        if isinstance(cell, str):
            return cell
        if cell is None or abs(cell) >= 1e15:
            return number(cell)
        # A number far below the largest keeps three figures of its own.
        is_exact = cell == round(cell, decimals)
        return f"{cell + 0.0:,.{decimals}f}" if is_exact or abs(cell) >= 10.0 ** (2 - most) else number(cell, 3)

    return list(map(text, column))
