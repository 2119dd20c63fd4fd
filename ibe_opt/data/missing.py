"""Cells that stand for a missing state or action, such as R's NA and SAS's full stop."""

from collections.abc import Iterable

import numpy as np

from ibe_opt.arrays import Bools
from ibe_opt.data.table import SEPARATOR, Table
from ibe_opt.parts import spelling
from ibe_opt.parts.labels import Labels

Missing = tuple[str, ...] | None
_USUAL = frozenset(("na", ".", "nan", "n/a", "null", "#n/a", "<na>", "#ref!", "#value!", "#div/0!"))


def as_missing(given: object) -> Missing:
    """The spellings that a user states: one, a list, or None for the usual ones."""
    if given is None:
        return None
    return tuple(map(str, given if isinstance(given, Iterable) and not isinstance(given, str) else [given]))


def spelt_missing(table: Table, column: str, missing: Missing, known: Labels | None) -> Bools:
    """The rows whose cell is one of `missing`, or else is a usual spelling that the `known` labels lack."""
    coded = table.coded(column)
    if column in table.joined:
        spelt = [text.split(SEPARATOR) for text in coded.texts]
        usual = np.array([any(_is_missing(parts, missing)) for parts in spelt], dtype=bool)
    else:
        usual = _is_missing(coded.texts, missing)
    if missing is None and usual.any() and known is not None:
        usual &= spelling.positions(coded.texts, known) < 0
    return coded.having(usual)


def _is_missing(texts: list[str], missing: Missing) -> Bools:
    if missing is None:
        return np.array([text.lower() in _USUAL for text in texts], dtype=bool)
    return spelling.positions(texts, missing) >= 0 if missing else np.zeros(len(texts), dtype=bool)


def missing_cells(table: Table, column: str, missing: Missing, known: Labels | None) -> Bools:
    """As `spelt_missing`, but where this table defines the labels, a usual spelling is asked about."""
    rows = spelt_missing(table, column, missing, known)
    if missing is None and known is None and rows.any():
        parts = dict.fromkeys(part for text in table.select(rows).coded(column).texts for part in text.split(SEPARATOR))
        found = ", ".join(repr(text) if "#" in text else text for text in parts if text.lower() in _USUAL)
        advice = (
            f"That may be a label, or mean that nothing was recorded. Beside the file, add `missing: [{found}]` to "
            "read it as missing, or `missing: []` to keep it as a label."
        )
        table.refuse(column, rows, advice, once=True)
    return rows


def null_cells(table: Table, column: str, missing: Missing, known: Labels | None) -> Bools:
    """The rows of a log whose empty cell counts as missing: where `missing` lists any, and a frame's nulls.

    pandas reads a label such as NA as a null, so not if the model has such a label. An empty cell of a text file may
    be a line that was cut short.
    """
    empty = table.empty(column)
    if missing or not empty.any():
        return empty
    is_null = missing is None and table.notation is None and known is not None
    return empty & (is_null and _USUAL.isdisjoint(label.lower() for label in known or ()))
