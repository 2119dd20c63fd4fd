"""Puts each visit on a step of the model, and so finds how many steps each gap spans."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from ibe_opt import limits
from ibe_opt.arrays import Bools, Floats, Ints
from ibe_opt.data.panels.step import LEEWAY, Step
from ibe_opt.data.table import Table
from ibe_opt.data.times import Times
from ibe_opt.errors import InputError
from ibe_opt.parts import spelling

# In steps. Times written with a few decimals miss a step's end by less.
_ROUNDING = 1e-3


@dataclass(frozen=True, eq=False)
class Gaps:
    """Each gap runs from row `before` of `table` to row `after`, over `length` steps, in order of id and time.

    Attributes
    ----------
    last
        The row just before `after`, whose `terminated` tells of the arrival.
    is_direct
        The gap is one step, with no row inside it, so its row's reward is that step's.
    is_open
        The gap ends at a row without a state, known only not to be terminal. Its `after` is its `before`.
    acting
        A row inside the gap whose action all later steps are known to take, or -1.
    is_exact
        Whether a gap that enters a terminal state does so in its last step.
    """

    before: Ints
    after: Ints
    last: Ints
    length: Ints
    is_direct: Bools
    is_open: Bools
    acting: Ints
    table: Table
    is_exact: bool

    def select(self, kept: Bools) -> "Gaps":
        return replace(self, **{field.name: getattr(self, field.name)[kept] for field in fields(self)[:-2]})


@dataclass(frozen=True, eq=False)
class Visits:
    """The `rows` of `table` in order of id and time. The other arrays follow that order.

    Attributes
    ----------
    series
        The same for the rows of one id, and ascending.
    is_seen, has_action
        Whether the row has a state, and an action.
    is_terminal, is_flagged
        Whether its state is terminal, and whether the row before it is `terminated`.
    """

    table: Table
    rows: Ints
    series: Ints
    time: Floats
    is_seen: Bools
    has_action: Bools
    is_terminal: Bools
    is_flagged: Bools

    @classmethod
    def of(
        cls, table: Table, times: Times, before: Ints, after: Ints, unseen: Bools, idle: Bools, terminal: Sequence[str]
    ) -> "Visits":
        firsts = np.flatnonzero(np.append(True, before[1:] != after[:-1]))
        rows = np.insert(after, firsts, before[firsts])
        series = np.cumsum(np.insert(np.zeros(len(after), dtype=bool), firsts, True))
        states = table.coded("state")
        is_terminal = states.having(spelling.positions(states.texts, terminal) >= 0 if terminal else [])[rows]
        flags = table.select(before).flags("terminated") if "terminated" in table else np.zeros(len(before), bool)
        has_action = ~idle[rows] & ("action" in table)
        time = times.values[times.ranks[rows]]
        return cls(table, rows, series, time, ~unseen[rows], has_action, is_terminal, np.insert(flags, firsts, False))

    def gaps(self, step: Step | None, ends: str | None, between: str | None, several: bool, notes: list[str]) -> Gaps:
        """Without `step`, each row is one. `several` says whether the model has more than one action."""
        name, elapsed = self.table.name, self._elapsed(step)
        is_end = self.is_seen & (self.is_terminal | self.is_flagged)
        place = np.floor(elapsed + 0.5 + 1e-9)
        if ends == "exact":
            place = np.where(is_end, np.maximum(np.ceil(elapsed - _ROUNDING), elapsed > 0), place)
        start, stop = self._pairs(np.flatnonzero(self.is_seen))
        if ends is None:
            is_plain = (place[stop] - place[start] == 1) & (np.abs(elapsed - place)[stop] <= LEEWAY)
            self._ask_about_ends(start, stop, is_end[stop] & ~self.is_terminal[start] & ~is_plain)

        kept = self.is_seen.copy()
        kept[start[(place[stop] <= place[start]) & ~is_end[start]]] = False
        if merged := np.count_nonzero(self.is_seen & ~kept):
            notes.append(f"{name}: {merged:,} visits share their step with a later one, which is used in their place.")
        if ends == "exact":
            # Had the id ended by its last row, that would have been dated.
            is_last = ~self.is_seen & np.append(np.diff(self.series) > 0, True)
            kept, place = kept | is_last, np.where(is_last, np.floor(elapsed + _ROUNDING), place)
        start, stop = self._pairs(np.flatnonzero(kept))
        usable = self.is_seen[stop] | (~is_end[start] & (place[stop] > place[start]))
        # Rows after the end teach nothing, however far apart they are.
        is_stay = self.is_terminal[start]
        length = np.where(is_stay, 1, np.maximum(place[stop] - place[start], 1))
        start, stop, length, is_stay = start[usable], stop[usable], length[usable], is_stay[usable]
        if length.max(initial=0) > limits.MAX_GAP_STEPS:
            raise InputError(
                f"{self._where(start, stop, length == length.max())} spans {length.max():,.0f} steps, and the limit is "
                f"{limits.MAX_GAP_STEPS:,}. Correct the time, or give a longer `step`."
            )
        is_open = ~self.is_seen[stop]
        is_direct = is_stay | ((length == 1) & (stop == start + 1) & ~is_open)
        before, last = self.rows[start], self.rows[stop - 1]
        after, acting = np.where(is_open, before, self.rows[stop]), np.full(len(start), -1)
        gaps = Gaps(
            before, after, last, length.astype(np.int64), is_direct, is_open, acting, self.table, ends == "exact"
        )
        if several and between is None:
            return self._without_between(gaps, start, stop, is_end, notes)
        if unseen := np.count_nonzero(~self.is_seen):
            notes.append(f"{name}: {unseen:,} rows without a state count as steps that nobody observed.")
        return self._with_recorded_actions(gaps, start, stop, str(between), notes) if several and unseen else gaps

    def _elapsed(self, step: Step | None) -> Floats:
        """The steps since each id's first row with a state."""
        seen = np.flatnonzero(self.is_seen)
        origin = np.zeros(self.series[-1] + 1, dtype=np.intp)
        origin[self.series[seen[::-1]]] = seen[::-1]
        origin = origin[self.series]
        if step is None:
            return (np.arange(len(origin)) - origin).astype(np.float64)
        return step.count(self.time[origin], self.time)

    def _pairs(self, chosen: Ints) -> tuple[Ints, Ints]:
        """Those of `chosen` that another of the same id follows, and those others."""
        same = self.series[chosen[:-1]] == self.series[chosen[1:]]
        return chosen[:-1][same], chosen[1:][same]

    def _where(self, start: Ints, stop: Ints, marked: Bools) -> str:
        """Opens a message on the marked gap that comes first in the file."""
        first = np.flatnonzero(marked)[np.argmin(self.rows[start[marked]])]
        opening, closing = (self.table.locate(self.rows[at[first]]) for at in (start, stop))
        return f"{opening}: the gap from this row to {closing.rpartition(', ')[2]}"

    def _ask_about_ends(self, start: Ints, stop: Ints, unclear: Bools) -> None:
        if unclear.any():
            raise InputError(
                f"{self._where(start, stop, unclear)} ends in a state that is never left, and is not one step long. "
                "Beside `panel`, add `ends: exact` if that entry is dated exactly, as deaths are, or "
                "`ends: by_visit` if it was only found at a visit."
            )

    def _without_between(self, gaps: Gaps, start: Ints, stop: Ints, is_end: Bools, notes: list[str]) -> Gaps:
        """Moves around a row without a state can be dropped, unless that would keep the endings and lose the others."""
        unseen: Ints = np.cumsum(~self.is_seen)
        inside = unseen[stop] - unseen[start]
        is_long = gaps.length > 1
        if (needed := is_long & ((gaps.length > inside + 1) | is_end[stop].any())).any():
            raise InputError(
                f"{self._where(start, stop, needed)} spans several steps, and the model has several actions. Beside "
                "`panel`, say which was taken in the steps that nobody observed: `between: same` for that of the last "
                "visit, or an action's label."
            )
        if unseen[-1]:
            notes.append(
                f"{self.table.name}: {unseen[-1]:,} rows without a state were dropped, with the moves across them. "
                "With `between`, those moves are used."
            )
        return gaps.select(~is_long)

    def _with_recorded_actions(self, gaps: Gaps, start: Ints, stop: Ints, between: str, notes: list[str]) -> Gaps:
        """A row without a state may still say what was done, and that outranks `between`."""
        inner: Ints = np.flatnonzero(~self.is_seen & self.has_action)
        gap = np.searchsorted(stop, inner, side="right")
        within = np.append(np.where(gaps.length > 1, start, len(self.rows)), len(self.rows))[gap] < inner
        inner, gap = self.rows[inner[within]], gap[within]
        actions = self.table.coded("action")
        recorded = actions.codes[inner]
        stated = actions.codes[gaps.before[gap]] if between == "same" else spelling.positions([between], actions.texts)
        acting = np.full(len(start), -1)
        acting[gap] = inner

        def total(marks: Bools) -> Ints:
            return np.bincount(gap[marks], minlength=len(start))

        is_known = total(recorded == actions.codes[acting[gap]]) >= np.maximum(gaps.length - 1, total(gap >= 0))
        if (mixed := (total(recorded != stated) > 0) & ~is_known).any():
            notes.append(
                f"{self._where(start, stop, mixed)} was dropped, since its unobserved steps took several actions "
                f"({np.count_nonzero(mixed):,} in all)."
            )
        return replace(gaps, acting=np.where(is_known, acting, -1)).select(~mixed)
