"""A panel's times: numbers, or dates in any one common format."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa

from ibe_opt.arrays import Floats, Ints
from ibe_opt.data import arrow
from ibe_opt.data.table import Table
from ibe_opt.errors import InputError

_DAY = 86_400
_DATES = [
    *(
        mark.join(parts)
        for mark in "/.-"
        for year in ("%Y", "%y")
        for parts in (("%d", "%m", year), ("%m", "%d", year))
    ),
    *(mark.join(("%Y", "%m", "%d")) for mark in "/.-"),
    *(f"{month}{mark}{year}" for month in ("%b", "%B") for mark in " -" for year in ("%Y", "%y")),
    *(f"%d{mark}{month}{mark}{year}" for month in ("%b", "%B") for mark in (" ", "-", "") for year in ("%Y", "%y")),
    *(f"{month} %d{comma} %Y" for month in ("%b", "%B") for comma in (",", "")),
    *("%y-%m-%d", "%Y-%m", "%Y/%m", "%m/%Y", "%YM%m"),
]
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
_FORMATS = [*(date + clock for date in _DATES for clock in _CLOCKS), "%H:%M", "%H:%M:%S"]
# Month first with full stops is not a format that any country uses.
_FORMATS = [form for form in _FORMATS if not form.startswith("%m.")]
_YEAR = r"(19|20)\d\d"
_QUARTER = re.compile(r"(?i)(?P<year>\d{4})[-\s:._]?Q(?P<last>[1-4])|Q(?P<first>[1-4])[-\s/._]?(?P<later_year>\d{4})")
_DATE_OPENING = re.compile(r"(?i)\d+\D|q\d.|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[ -]\d")
_PACKED = {"%Y%m": rf"{_YEAR}\d\d", "%Y%m%d": rf"{_YEAR}\d{{4}}"}
_HIDDEN = {
    "%m.%Y": rf"\d\d?\.{_YEAR}",
    "%Y.%m": rf"{_YEAR}\.\d\d?",
    **dict.fromkeys(("%d%m%Y", "%m%d%Y", "%m%Y"), rf"\d{{1,4}}{_YEAR}"),
}


@dataclass(frozen=True, eq=False)
class Times:
    """Row i is at `values[ranks[i]]`. Values ascend, and are in days if they are dates."""

    ranks: Ints
    values: Floats
    are_dates: bool


def read_times(table: Table, date_format: str | None, notes: list[str]) -> Times:
    codes, distinct = arrow.encoded(table.column("time"))
    if date_format is None and (date_format := _packed_format(distinct)):
        notes.append(f"{table.name}: dates were read as {date_format}.")
    if pa.types.is_integer(distinct.type) and not distinct.null_count and date_format is None:
        values, are_dates = arrow.floats(distinct), False
    else:
        # The first row of each distinct time stands for it.
        firsts = np.empty(len(distinct), dtype=np.intp)
        firsts[codes[::-1]] = np.arange(len(codes))[::-1]
        values, are_dates = _values(table.only("time").select(firsts), date_format, notes)
    if not are_dates:
        _refuse_hidden_dates(table.name, distinct, values)
    ascending, ranks = np.unique(values, return_inverse=True)
    return Times(arrow.recoded(codes, ranks.astype(np.int32)), ascending / _DAY if are_dates else ascending, are_dates)


def _packed_format(distinct: arrow.Column) -> str | None:
    """As numbers, 202412 and 202501 come in the right order but 89 apart."""
    for form, pattern in _PACKED.items():
        texts = (str(cell).strip() for cell in distinct)
        if len(distinct) and all(re.fullmatch(pattern, text) and not np.isnan(_seconds(text, form)) for text in texts):
            return form
    return None


def _refuse_hidden_dates(name: str, distinct: arrow.Column, values: Floats) -> None:
    """Dates such as 12.2024 and 31122024 pass for numbers, but in another order."""
    for form, pattern in _HIDDEN.items():
        if all(re.fullmatch(pattern, str(cell).strip()) for cell in distinct):
            seconds = np.array([_seconds(str(cell).strip(), form) for cell in distinct])
            if not np.isnan(seconds).any() and (np.argsort(seconds) != np.argsort(values)).any():
                raise InputError(
                    f"{name}: `time` holds numbers such as {distinct[0]}, which would come in another order as dates. "
                    f"If they are dates, set `date_format`, such as to '{form}'; otherwise count from 0."
                )


def _values(table: Table, date_format: str | None, notes: list[str]) -> tuple[Floats, bool]:
    """Numbers or seconds, and whether they are seconds."""
    column = table.column("time")
    if date_format is None and not pa.types.is_temporal(column.type):
        try:
            table.select(np.arange(min(len(table), 1))).numbers("time")
        except InputError:
            pass
        else:
            return table.numbers("time"), False
    if date_format is None and not column.null_count:
        try:
            return arrow.floats(column.cast(pa.timestamp("us"), safe=False).cast(pa.int64())) / 1e6, True
        except pa.ArrowException:
            pass
    coded = table.coded("time")
    table.refuse("time", table.empty("time"), "Give each row its time.")
    forms = [date_format] if date_format else _possible_formats(coded.texts[0])
    readings = {form: np.array([_seconds(text, form) for text in coded.texts])[coded.codes] for form in forms}
    best = min(readings, key=lambda form: np.isnan(readings[form]).sum())
    advice = f"Write it as {best}, like the others" if best else "Give a number or a date such as 2024-01-31"
    table.refuse("time", np.isnan(readings[best]), f"{advice}, or set `date_format`.")
    for other, seconds in readings.items():
        if not np.isnan(seconds).any():
            advice = f"Its day and month are ambiguous. Set `date_format` to '{best}' or '{other}'."
            table.refuse("time", seconds != readings[best], advice, once=True)
    if best and not date_format:
        notes.append(f"{table.name}: dates were read as {best}.")
    return readings[best], True


def is_date(text: str) -> bool:
    """Whether a text that is no plain number is a date in some common format."""
    return bool(_DATE_OPENING.match(text)) and not np.isnan(_seconds(text, _possible_formats(text)[0]))


def _possible_formats(text: str) -> list[str]:
    """The formats that fit one date. "" stands for ISO 8601, and for quarters such as 2019Q1."""
    if not np.isnan(_seconds(text, "")):
        return [""]
    return [form for form in _FORMATS if not np.isnan(_seconds(text, form))] or [""]


def _seconds(text: str, form: str) -> float:
    # Spreadsheets drop a leading zero, and 1012025 is not the tenth of January.
    text = text.zfill(8) if form in ("%d%m%Y", "%m%d%Y") else text
    if not form and (match := _QUARTER.fullmatch(text)):
        text = f"{match['year'] or match['later_year']}-{3 * int(match['last'] or match['first']) - 2:02}-01"
    try:
        moment = datetime.strptime(text, form) if form else datetime.fromisoformat(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError, re.error):
        return np.nan
