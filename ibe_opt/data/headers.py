"""Which header stands for which of our columns."""

import re
from collections.abc import Mapping, Sequence

from ibe_opt.parts.spelling import normalised

# The header for each of our names, or several that make up one label. None ignores a column.
Columns = Mapping[str, str | Sequence[str] | None]
# Headers that need no `columns`: CRAAM's, and plurals.
_ALIASES = {
    "state": ("idstatefrom", "idstate"),
    "action": ("idaction", "actions"),
    "next_state": ("idstateto",),
    "probability": ("probabilities",),
    "reward": ("rewards",),
    "cost": ("costs",),
    "count": ("counts",),
}
# Headers that usually mean one of our columns, in the spelling of `header_key`.
SYNONYMS = {
    "state": "from fromstate statefrom currentstate s origin start status obs observation",
    "action": "a decision treatment act choice",
    "next_state": "to tostate stateto next newstate snext s' sprime s2 destination end nextobs nextobservation",
    "probability": "p prob pr transitionprobability",
    "count": "n frequency freq",
    "reward": "r",
    "time": "date timestamp datetime t step day week month quarter year period cycle visit",
}
_UNIT = re.compile(r"[(\[].*[)\]]$")


def header_key(header: str) -> str:
    return re.sub(r"[\s_\-.#]+", "", normalised(header)).casefold()


def is_index(header: str) -> bool:
    """Whether pandas or R gave this header to a frame's row numbers."""
    return header in ("Unnamed: 0", "__index_level_0__", "...1")


def headers_for(name: str, columns: Columns) -> list[str]:
    """Those that `columns` gives for one of our names."""
    given = columns.get(name)
    return [] if given is None else list(map(str, given if isinstance(given, list | tuple) else [given]))


def spellings(name: str, columns: Columns) -> list[str]:
    """The headers that stand for one of our names, best first."""
    if name in columns:
        return list(map(header_key, headers_for(name, columns)))
    claimed = {header_key(header) for other in columns for header in headers_for(other, columns)}
    return [key for key in (header_key(name), *_ALIASES.get(name, ())) if key not in claimed]


def has_column(header: Sequence[str], name: str, columns: Columns) -> bool:
    return not set(map(header_key, header)).isdisjoint(spellings(name, columns))


def resembles(header: str, name: str) -> bool:
    """Whether a header is a usual word for one of our columns, or its name with a unit."""
    return header_key(_UNIT.sub("", header)) in (*spellings(name, {}), *SYNONYMS.get(name, "").split())
