"""The length of a model's step, and how many steps lie between two of a panel's times."""

import re
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ibe_opt.arrays import Floats, Ints
from ibe_opt.data.table import Table
from ibe_opt.data.times import Times
from ibe_opt.errors import InputError

_DAYS_A_MONTH = 365.2425 / 12
_DAYS = {"day": 1.0, "hour": 1 / 24, "minute": 1 / 1440, "second": 1 / 86_400}
_Unit = Literal["row", "number", "day", "month"]
_UNITS: dict[str, tuple[_Unit, float]] = {
    **dict.fromkeys(("y", "yr", "year"), ("month", 12.0)),
    **dict.fromkeys(("q", "quarter"), ("month", 3.0)),
    **dict.fromkeys(("mo", "month"), ("month", 1.0)),
    **dict.fromkeys(("w", "wk", "week"), ("day", 7.0)),
    **dict.fromkeys(("d", "day"), ("day", 1.0)),
    **dict.fromkeys(("h", "hr", "hour"), ("day", _DAYS["hour"])),
    **dict.fromkeys(("min", "minute"), ("day", _DAYS["minute"])),
    **dict.fromkeys(("s", "sec", "second"), ("day", _DAYS["second"])),
}
_STEP = re.compile(r"((?:\d+\.?\d*|\.\d+)(?:e[-+]?\d{1,2})?)?(?:/([1-9]\d{0,9}))?\s*([a-z]*)")
# How far a gap may lie from the usual one and still be a step of its own accord.
LEEWAY = 0.25


@dataclass(frozen=True)
class Step:
    """`size` is in days, calendar months, or the numbers of the time column."""

    unit: _Unit
    size: float
    text: str
    is_stated: bool = True

    def __str__(self) -> str:
        return {"row": "one row, whatever the time between", "number": f"{self.text} in `time`"}.get(
            self.unit, self.text
        )

    @property
    def length(self) -> float:
        """In the units of `Times.values`."""
        return self.size * (_DAYS_A_MONTH if self.unit == "month" else 1)

    @property
    def years(self) -> float | None:
        """None unless the times are dates."""
        return self.length / (12 * _DAYS_A_MONTH) if self.unit in ("day", "month") else None

    def conflicts_with(self, other: "Step") -> bool:
        """Numbers of two files may be in different units, which only the user knows."""
        units = {self.unit, other.unit}
        comparable = units <= {"day", "month"} or (units == {"number"} and not (self.is_stated and other.is_stated))
        return comparable and abs(self.length - other.length) > LEEWAY * min(self.length, other.length)

    def count(self, start: Floats, end: Floats) -> Floats:
        """The steps from each `start` to its `end`."""
        if self.unit != "month":
            return (end - start) / self.size
        # From 28 February, a month ends on 28 March or, if month ends are meant, on 31 March.
        return np.min(_in_months(end) - _in_months(start), axis=0) / self.size


def _in_months(days: Floats) -> Floats:
    """Dates on a calendar whose months all have 31 days: as they are, and with each month's last day as the 31st."""
    whole = np.floor(days).astype("datetime64[D]")
    month = whole.astype("datetime64[M]")
    into = days - month.astype("datetime64[D]").astype(np.int64)
    is_last = (whole + np.timedelta64(1, "D")).astype("datetime64[M]") > month
    return month.astype(np.int64) + np.array([into, np.where(is_last, 30 + into % 1, into)]) / 31


def parse_step(given: object) -> Step:
    """A number, a duration such as 3 months, or `row`."""
    if (text := str(given).strip().lower()) == "row":
        return Step("row", 1.0, text)
    if text and (match := _STEP.fullmatch(text)):
        size, word = float(match[1] or 1) / int(match[2] or 1), match[3]
        unit, each = _UNITS.get(word) or _UNITS.get(word[:-1] if len(word) > 2 and word[-1] == "s" else "", ("row", 0))
        if size > 0 and (each or not word):
            return Step(unit, size * each, text) if word else Step("number", size, text)
    raise InputError(
        f"`step` cannot be {given!r}. Give a positive number in the time column's units, a duration such as 1y, "
        "3 months, 2 weeks, 7d or 15 min, or `row`."
    )


def check_suits(step: Step, times: Times, name: str) -> None:
    if step.unit == "number" and times.are_dates:
        raise InputError(f"{name}: `time` holds dates, so `step` needs a unit, as in `step: {step.text} days` or 1y.")
    if step.unit in ("day", "month") and not times.are_dates:
        raise InputError(
            f"{name}: `time` holds numbers, so `step` cannot be {step.text}. Give a number in the same units, such as "
            "`step: 1`; or, if they are dates, set `date_format`."
        )


def usual_step(table: Table, times: Times, before: Ints, after: Ints, all_adjacent: bool) -> Step:
    """The median gap, which every gap must be near."""
    gaps = np.diff(times.values)
    if not (all_adjacent and gaps.max() <= (1 + LEEWAY) * gaps.min()):
        gaps = times.values[times.ranks[after]] - times.values[times.ranks[before]]
    median = float(np.median(gaps))
    step = _named(median, times.are_dates, is_exact=gaps.min() == gaps.max())
    if (uneven := np.abs(gaps - median) > (LEEWAY + 1e-9) * median).any():
        first = np.flatnonzero(uneven)[np.argmin(after[uneven])]
        unit, hint = (" days", "") if times.are_dates else ("", " If the numbers are dates, set `date_format`.")
        raise InputError(
            f"{table.locate(after[first])}: this row comes {gaps[first]:.6g}{unit} after its id's last. The gaps are "
            f"uneven, from {gaps.min():.6g} to {gaps.max():.6g}{unit}, with a median of {median:.6g}. Beside `panel`, "
            f"give the length of the model's step, such as `step: {step.text}`; or `step: row` if every gap is one "
            f"step, as with business days.{hint}"
        )
    return step


def _named(gap: float, are_dates: bool, *, is_exact: bool) -> Step:
    if not are_dates:
        return Step("number", gap, f"{gap:.6g}", False)
    months = round(gap / _DAYS_A_MONTH)
    if months and not (is_exact and gap == 28) and abs(gap - months * _DAYS_A_MONTH) < max(2.5, 0.02 * gap):
        count, word = (months / 12, "year") if months % 12 == 0 else (months, "month")
    else:
        word = next((word for word, days in _DAYS.items() if gap > 0.999 * days), "second")
        count = float(f"{gap / _DAYS[word]:.4g}")
    return Step("day", gap, f"{count:g} {word}{'' if count == 1 else 's'}", False)
