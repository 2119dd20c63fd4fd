"""Asks about a column that the episodes' reader leaves out, where it could change the answer."""

import json
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from ibe_opt.arrays import Ints
from ibe_opt.data.headers import resembles
from ibe_opt.data.numbers import is_number
from ibe_opt.data.table import Table
from ibe_opt.data.times import read_times
from ibe_opt.errors import InputError
from ibe_opt.offpolicy.layout import Layout

# A column that rises in this many steps, and falls in none, may be a clock whatever its header.
_CONVINCING_STEPS = 10
# As in a panel, gaps this near their median count as equal: months do.
_EQUAL_GAPS = 0.25
_SAMPLE = 1000


def check_outcomes(table: Table, order: Ints, layout: Layout) -> None:
    """Any numbers might be the rewards. An end flag has one value until its episode's last step."""
    if table.spare is not None and "cost" in table.spare.undecided:
        for header, column in _candidates(table, "reward"):
            if any(map(is_number, column.select(order[:_SAMPLE]).coded("reward").texts)):
                raise _question(table, header, "reward")
    earlier = order[layout.step < layout.spread(layout.lengths) - (1 if "next_state" in table else 2)]
    for header, column in _candidates(table, "terminated"):
        codes = column.coded("terminated").codes
        if not len(earlier) or (np.ptp(codes) and not np.ptp(codes[earlier])):
            raise _question(table, header, "terminated")


def _question(table: Table, header: str, name: str) -> InputError:
    return InputError(
        f"{table.name} has no column `{name}`, and does not use {header}, which may be that. Name the right one with "
        f"`columns: {{{name}: HEADER}}`, or give null there (`--columns {name}=`) to go by the model."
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
            if not pa.types.is_nested(unused.cells[key].type):
                yield header or key, replace(unused, cells={name or lacking: unused.cells[key]}, _coded={})
