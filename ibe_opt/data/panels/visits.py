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
# In steps. Visits that usually lie closer than this are finer than the model, as quarters are than years.
_FINE = 0.6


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
        The gap ends in a state that is known only not to be terminal. Its `after` is its `before`.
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
        is_terminal = table.known("state", terminal)[rows]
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
        apart = (elapsed[stop] - elapsed[start])[~is_end[stop]]
        if step is not None and len(apart) and (spacing := np.median(apart)) < _FINE:
            if ends != "exact":
                place = np.where(is_end, np.maximum(np.ceil(elapsed - spacing / 2), elapsed > 0), place)
            kept = self._at_whole_steps(step, elapsed, place, is_end, float(spacing), notes)
        else:
            kept[start[(place[stop] <= place[start]) & ~is_end[start]]] = False
            if merged := np.count_nonzero(self.is_seen & ~kept):
                notes.append(
                    f"{name}: {merged:,} visits share their step with a later one, which is used in their place."
                )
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
        if several and unseen:
            return self._with_recorded_actions(gaps, start, stop, place, str(between), bool(is_end[stop].any()), notes)
        return gaps

    def _at_whole_steps(
        self, step: Step, elapsed: Floats, place: Floats, is_end: Bools, spacing: float, notes: list[str]
    ) -> Bools:
        """The cohort method: each step's nearest visit, without the steps that the panel's last time cuts short.

        Counted as whole, such a step would show too few moves. Its ends go with it, or they would be too many.
        """
        kept, off = self.is_seen.copy(), np.abs(elapsed - place)
        start, stop = self._pairs(np.flatnonzero(kept))
        kept[stop[(place[stop] == place[start]) & (off[stop] > off[start]) & ~is_end[stop]]] = False
        start, stop = self._pairs(np.flatnonzero(kept))
        kept[start[(place[stop] <= place[start]) & ~is_end[start]]] = False
        is_late = kept & (place > self._elapsed(step, np.full_like(self.time, self.time.max())) + spacing / 2)
        # If every id was followed to its end, nothing was cut short.
        is_late &= not is_end[np.append(np.diff(self.series) > 0, True)].all()
        kept &= ~is_late
        if not place[kept].any():
            raise InputError(
                f"{self.table.name}: no id is followed for a whole step of {step}. Add later visits, or give a shorter "
                "`step` and a source for that step."
            )
        late = f" A last step that the panel's end cuts short is left out ({np.count_nonzero(is_late):,} in all)."
        notes.append(
            f"{self.table.name}: the visits are closer than the step of {step}, so only the nearest to each step is "
            f"used ({np.count_nonzero(kept):,} of {np.count_nonzero(self.is_seen):,}).{late * bool(is_late.any())}"
        )
        return kept

    def _elapsed(self, step: Step | None, until: Floats | None = None) -> Floats:
        """The steps from each id's first row with a state to each row's time, or to `until`."""
        seen = np.flatnonzero(self.is_seen)
        origin = np.zeros(self.series[-1] + 1, dtype=np.intp)
        origin[self.series[seen[::-1]]] = seen[::-1]
        origin = origin[self.series]
        if step is None:
            return (np.arange(len(origin)) - origin).astype(np.float64)
        return step.count(self.time[origin], self.time if until is None else until)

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

    def _with_recorded_actions(
        self, gaps: Gaps, start: Ints, stop: Ints, place: Floats, between: str, has_ends: bool, notes: list[str]
    ) -> Gaps:
        """A row without a state may still say what was done, and that outranks `between`.

        A gap has one action for all its later steps, so it is cut where that changes. Only an id that has not ended
        can get so far, and dropping the whole gap would shorten lives.
        """
        inner: Ints = np.flatnonzero(~self.is_seen & self.has_action)
        gap = np.searchsorted(stop, inner, side="right")
        within = np.append(start, len(self.rows))[gap] < inner
        inner, gap = inner[within], gap[within]
        step = np.maximum(place[inner] - place[start[gap]], 1).astype(np.int64)
        within = step < gaps.length[gap]
        rows, gap, step = self.rows[inner[within]], gap[within], step[within]
        actions, acting, length = self.table.coded("action"), np.full(len(start), -1), gaps.length.copy()
        stated = actions.codes[gaps.before] if between == "same" else spelling.positions([between], actions.texts)
        acting[gap[step == 1]] = rows[step == 1]
        later = np.where(acting >= 0, actions.codes[acting], stated)
        changes = actions.codes[rows] != later[gap]
        np.minimum.at(length, gap[changes], step[changes])
        if between != "same":
            # That action resumes at the first step without a row. Only a dated end shows that the id got there.
            own, steps = np.unique([gap, step], axis=1)
            recorded = np.bincount(own[steps == np.arange(len(own)) - np.searchsorted(own, own) + 1], None, len(start))
            resumes = (later != stated) & (recorded + 1 < length)
            length[resumes] = recorded[resumes] + gaps.is_exact
        if (cut := length < gaps.length).any():
            fate = "was cut short" if has_ends else "was dropped"
            notes.append(
                f"{self._where(start, stop, cut)} {fate}, since its action changes at an unobserved step "
                f"({np.count_nonzero(cut):,} in all)."
            )
        after, last = (np.where(cut, gaps.before, part) for part in (gaps.after, gaps.last))
        gaps = replace(gaps, after=after, last=last, length=length, is_open=gaps.is_open | cut, acting=acting)
        return gaps.select(~cut | has_ends)
