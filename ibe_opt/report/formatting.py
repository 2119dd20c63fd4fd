"""Numbers and tables as people read them."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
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


def as_text(value: Any) -> str:
    """A number or a word."""
    return value if isinstance(value, str) else number(value)


def tick(value: float) -> str:
    """A round number on an axis, where there is little room."""
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if size <= abs(value) < 1e3 * size:
            return number(value / size) + suffix
    return number(value, 8)


def significant(values: Iterable[float], digits: int) -> list[float]:
    return [float(f"{value:.{digits}g}") for value in values]


def supported(middle: float, low: float, high: float) -> tuple[str, str, str]:
    """A figure and its interval, rounded to the second digit of the interval's width. The ends round outwards."""
    finite = [value for value in (middle, low, high) if math.isfinite(value)]
    width = max(finite, default=0.0) - min(finite, default=0.0)
    least = 1e-4 * max(map(abs, finite), default=0.0)
    place = math.floor(math.log10(max(width, least) or 1.0)) - 1

    def text(value: float, to_whole: Callable[[float], int]) -> str:
        if not math.isfinite(value):
            return "∞" if value > 0 else "-∞"
        rounded = to_whole(round(value / 10.0**place, 6)) * 10.0**place
        return f"{rounded:,.{max(-place, 0)}f}" if -9 <= place < 12 and rounded and width > least else number(rounded)

    if width < least / 10:
        return text(middle, round), text(low, round), text(high, round)
    return text(middle, round), text(low, math.floor), text(high, math.ceil)


def with_interval(middle: float, ends: Sequence[float] | None, confidence: float) -> tuple[str, str]:
    """Such as "7,000" and "95%: 4,300 to 11,900". Without `ends`, the second is empty."""
    if ends is None:
        return number(middle), ""
    figure, low, high = supported(middle, *ends)
    return figure, f"{level(confidence)}: {low} to {high}"


def bracketed(middle: float, *ends: float) -> str:
    """A figure, with the ends of its interval unless they round to it."""
    texts = supported(middle, *ends) if len(set(ends)) > 1 else ()
    return "{} ({} to {})".format(*texts) if len(set(texts)) > 1 else number(middle).replace("inf", "∞")


def level(confidence: float) -> str:
    """Such as "95%" or "99.9%"."""
    return f"{100 * confidence:.10g}%"


def chance(share: float) -> str:
    """A chance that rests on draws, in whole percent."""
    return "under 1%" if share < 0.01 else "over 99%" if share > 0.99 else f"{share:.0%}"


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
        return list(map(as_text, column))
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
