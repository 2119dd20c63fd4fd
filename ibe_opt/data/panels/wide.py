"""Wide panels, which have a row for each id and columns for each visit: `state1`, `state2`, or `2019`, `2020`."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from ibe_opt.data import arrow
from ibe_opt.data.headers import Columns, has_column, header_key, headers_for, resembles, spellings
from ibe_opt.data.opening import Opened
from ibe_opt.data.times import is_date
from ibe_opt.errors import InputError

# A stem, and a number or a date. No hyphen parts them, since `t-1` may come before `t0`.
_HEADER = re.compile(r"(\D*?[^\W\d_]|)[\s_.]*(\d+(?:\.\d+)?|\d{4}\W?\w[\w./-]*)")
_BESIDE_STATE = ("action", "reward", "cost", "terminated", "propensity")
_FIRST_VISIT = re.compile(r"(?i)(^|[\W_])(baseline|bl|initial)($|[\W_])")


def visit_columns(header: Sequence[str], columns: Columns) -> dict[str, dict[str, int]]:
    """The position of each stem's column at each time. Empty unless the table is a wide panel."""
    if has_column(header, "state", columns):
        return {}
    stems: dict[str, dict[str, int]] = {}
    spelt: dict[str, str] = {}
    for at, text in enumerate(header):
        match = _HEADER.fullmatch(text)
        if parts := ("", text) if is_date(text) else match and match.groups():
            times = stems.setdefault(spelt.setdefault(header_key(parts[0]), parts[0]), {})
            # `wave01` and `cost1` are of one visit.
            if times.setdefault(str(int(parts[1])) if parts[1].isdecimal() else parts[1], at) != at:
                raise InputError(f"The panel has two columns for {text!r}. Rename one.")
    if all(len(times) < 2 for times in stems.values()):
        return {}
    # One column alone, such as `icd10`, is of no visit. But two visits have only one action between them.
    return {stem: times for stem, times in stems.items() if len(times) > 1 or _is_beside_state(stem, columns)}


def lengthened(opened: Opened, stems: dict[str, dict[str, int]], columns: Columns) -> tuple[Opened, bool]:
    """The table with a row for each id and visit, and whether its times are those of the headers."""
    names = {stem: stem for stem in stems}
    others = [stem for stem in stems if not _is_beside_state(stem, columns)]
    if "state" not in columns and len(others) == 1 and header_key(others[0]) != "state":
        names[others[0]] = "state"
    times = list(dict.fromkeys(time for own in sorted(stems.values(), key=len, reverse=True) for time in own))
    repeated = {at for own in stems.values() for at in own.values()}
    fixed = [at for at in range(len(opened.header)) if at not in repeated]
    _check_is_wide(opened, fixed, next((stem for stem in stems if names[stem] != stem), None), columns)
    header = [*(opened.header[at] for at in fixed), *(name or "state" for name in names.values())]
    is_dated = "time" in columns or any(resembles(name, "time") for name in names.values())
    has_ids = "id" in columns or has_column(header, "id", columns)
    added = ["time"] * (not is_dated) + ["id"] * (not has_ids)
    sources: list[Sequence[int | None]] = [
        *([at] * len(times) for at in fixed),
        *([own.get(time) for time in times] for own in stems.values()),
    ]

    def fetch(wanted: Sequence[int], whole: bool) -> list[arrow.Column]:
        needed = {at for place in wanted if place < len(header) for at in sources[place] if at is not None}
        places = sorted(needed or {0})
        cells = dict(zip(places, opened.fetch(places, whole), strict=True))
        height = len(cells[places[0]])
        row, visit = np.divmod(np.arange(height * len(times)), len(times))

        def column(place: int) -> arrow.Column:
            if place >= len(header):
                return arrow.taken(pa.array(times), visit) if added[place - len(header)] == "time" else pa.array(row)
            if place < len(fixed):
                return arrow.taken(arrow.plain(cells[fixed[place]]), row)
            # Visits with gaps have floats where the others have whole numbers, and as text they agree.
            parts = [pa.nulls(height) if at is None else arrow.plain(cells[at]) for at in sources[place]]
            pieces = [piece.cast(pa.string()) for part in parts for piece in arrow.chunks(part)]
            return arrow.taken(pa.chunked_array(pieces, pa.string()), visit * height + row)

        return list(map(column, wanted))

    def locate(row: int) -> str:
        return f"{opened.locate(row // len(times))} at time {times[row % len(times)]}"

    return replace(opened, header=header + added, fetch=fetch, locate=locate, nameless=()), not is_dated


def _check_is_wide(opened: Opened, fixed: list[int], guessed: str | None, columns: Columns) -> None:
    """Refuse a first visit that would be lost, and a long panel whose `x1` and `x2` were `guessed` to be its states."""
    headers = [opened.header[at] for at in fixed]
    states = {"", "state", header_key(guessed or ""), *spellings("state", columns)}
    for text in headers:
        if _FIRST_VISIT.search(text) and header_key(_FIRST_VISIT.sub("", text)) in states:
            raise InputError(
                f"{opened.name}: the column {text!r} may be a visit, but its header has no time. Name it as the other "
                "visits are named, with 0 for its time; or remove it."
            )
    if not guessed or not any(headers):
        return
    is_long = any(resembles(text, name) for text in headers for name in ("time", "state"))
    # With a row for each id, some column has no value twice.
    if is_long or not (
        has_column(headers, "id", columns)
        or any(len(arrow.encoded(arrow.plain(cells))[1]) == len(cells) for cells in opened.fetch(fixed, False))
    ):
        raise InputError(
            f"{opened.name} has no column `state`. If each row is a visit, name it with `columns: {{state: HEADER}}`. "
            f"If each row is an id, with its states in the numbered columns, add `columns: {{state: {guessed}}}`."
        )


def _is_beside_state(stem: str, columns: Columns) -> bool:
    stated = (header for name in columns if name != "state" for header in headers_for(name, columns))
    return header_key(stem) in map(header_key, stated) or any(resembles(stem, name) for name in _BESIDE_STATE)
