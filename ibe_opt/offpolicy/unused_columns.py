"""Asks about a column that the episodes' reader leaves out, where it could change the answer."""

import json
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ibe_opt.arrays import Ints
from ibe_opt.data.headers import resembles
from ibe_opt.data.table import Table
from ibe_opt.data.times import read_times
from ibe_opt.errors import InputError
from ibe_opt.offpolicy.layout import Layout

# A column that rises in this many steps, and falls in none, may be a clock whatever its header.
_CONVINCING_STEPS = 10
# As in a panel, gaps this near their median count as equal: months do.
_EQUAL_GAPS = 0.25


def check_outcomes(table: Table) -> None:
    """Any unused column might be the rewards or the end flags that the table lacks."""
    undecided = table.spare.undecided if table.spare else ()
    for names in (("reward", "cost"), ("terminated",)):
        if table.unused and all(name in undecided for name in names):
            raise InputError(
                f"{table.name} has no column `{names[0]}`, and does not use {', '.join(table.unused[:20])}. Name the "
                f"right one with `columns: {{{names[0]}: HEADER}}`, or give null there to go by the model."
            )


def check_propensities(table: Table) -> None:
    for header, column in _candidates(table, "propensity"):
        try:
            given = column.numbers("propensity", empty=True)
        except InputError:
            continue
        if (given < 1).any() and not ((given <= 0) | (given > 1)).any():
            raise InputError(
                f"{table.name}: the unused column {header!r} may hold probabilities. If they are those of the logged "
                f"actions, add `columns: {{propensity: {json.dumps(header, ensure_ascii=False)}}}`. To estimate those "
                "instead, add `columns: {propensity: null}`."
            )


def check_times(table: Table, order: Ints, layout: Layout) -> None:
    """Without `step`, each row is taken to follow the one before. `order` lists the rows by episode."""
    inner = np.flatnonzero(layout.step > 0)
    later, earlier = order[inner], order[inner - 1]
    for header, column in _candidates(table, "step", "time") if len(inner) else ():
        named = resembles(header, "time")
        advice = (
            "Each row must be one step of the model. Add a column `step` that numbers each episode's steps, and start "
            "another `episode` after a gap; or, if each row is the step after the one before, add "
            "`columns: {step: null}`."
        )
        try:
            times = read_times(column, None, [])
        except InputError as error:
            if named:
                raise InputError(f"{table.name}: the unused column {header!r} may hold times. {advice}") from error
            continue
        values = times.values[times.ranks]
        gaps = values[later] - values[earlier]
        is_whole, is_row_number = times.are_dates or not (values % 1).any(), (np.diff(values) == 1).all()
        rises = len(gaps) >= _CONVINCING_STEPS and (gaps > 0).all() and is_whole and not is_row_number
        usual = np.median(gaps)
        if (rises or (named and gaps.any())) and (odd := (gaps <= 0) | (abs(gaps - usual) > _EQUAL_GAPS * usual)).any():
            at = np.argmax(odd)
            raise InputError(
                f"{table.locate(later[at])}: the unused column {header!r} moves by {gaps[at]:g}"
                f"{' days' if times.are_dates else ''} from the step before, and usually by {usual:g}. {advice}"
            )


def _candidates(table: Table, lacking: str, name: str | None = None) -> Iterator[tuple[str, Table]]:
    """If the table is `lacking` a column, each unused one's header, and its cells as the column `name`."""
    if (spare := table.spare) is not None and spare.headers and lacking in spare.undecided:
        unused = table.looked_at(list(spare.headers))
        for key, header in spare.headers.items():
            yield header or key, replace(unused, cells={name or lacking: unused.cells[key]}, _coded={})
