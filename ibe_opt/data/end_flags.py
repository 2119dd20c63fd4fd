"""Tells a flag that ends episodes from a covariate, by how it fits the sequence of states.

After an end, the next row starts afresh, or the environment has reset itself and the flagged row leads to the start.
A covariate, such as sex, is set on many rows after which the path just goes on.
"""

import re
from dataclasses import dataclass

import numpy as np
from scipy.special import bdtrc

from ibe_opt.arrays import Bools, Ints
from ibe_opt.data.moves import Moves, among, determines, distinct

# A fit counts as evidence if an unrelated flag would show it less often than this.
CHANCE = 1e-3
# So short a panel cannot give such evidence.
_FEW_ROWS = 20
# Not `biopsy_done` or `undetermined`.
_ENDED = re.compile(r"(?i)^(is|ep|episode|env|game|task|agent|next|all|[\W_])*done|(?<!de)termin|absorb")
CUT_SHORT = re.compile(r"(?i)trunc|time.?(out|limit)")


@dataclass(frozen=True, eq=False)
class Flag:
    """The `rows` in which a column of two values has one of them. `is_true` if that is true, yes or 1."""

    key: str
    header: str
    rows: Bools
    is_true: bool

    @property
    def is_named(self) -> bool:
        """Whether the header says so, which helps where the rows are in no order."""
        return self.is_true and bool(_ENDED.search(self.header))


def ends_log(flag: Flag, moves: Moves) -> bool:
    rows = flag.rows
    if _is_settled(rows, moves.goes_on[moves.arrival]):
        return False
    if flag.is_named or rows.all():
        return flag.is_named
    passed, flagged = moves.follows[~rows[:-1]], moves.follows[rows[:-1]]
    if not _is_in_order(passed, moves):
        return _marks_arrivals(rows, moves.arrival)
    resets, by_action = moves.arrival == moves.origin[0], _is_by_action(rows, moves.action)
    perfect = flag.is_true and passed.all() and resets[:-1][rows[:-1] & moves.follows].all()
    # A perfect fit needs no more evidence than one sign of an end, however short the log.
    if perfect and (rows[-1] or not flagged.all() or (np.array_equal(resets, rows) and not by_action)):
        return True
    starts = np.append(moves.origin[0], moves.origin[1:][~moves.follows])
    if np.mean(starts == starts[0]) >= 0.75 and not by_action and _marks_resets(flag, rows, resets):
        return True
    return _marks_breaks(rows, moves, starts)


def ends_model(flag: Flag, moves: Moves, terminal: Bools) -> bool:
    """A model's rows are in no order. Its ends go with the next state or with one payoff, or they split a move."""
    live = ~terminal[moves.origin]
    if _is_settled(flag.rows[live], (moves.goes_on & ~terminal)[moves.arrival[live]]):
        return False
    if flag.is_named or flag.rows.all():
        return flag.is_named
    if not flag.is_true:
        return _marks_arrivals(flag.rows, moves.arrival)
    if determines(moves.arrival, flag.rows) or not determines(moves.transition, flag.rows):
        return True
    name = next(filter(moves.table.__contains__, ("reward", "cost")), None)
    payoffs = moves.table.coded(name).codes if name else moves.transition
    return distinct(payoffs[flag.rows]) == 1 and flag.rows.mean() <= 0.1 and _marks_arrivals(flag.rows, payoffs)


@dataclass(frozen=True, eq=False)
class Series:
    """A panel's rows, of which `before[i]` leads to `after[i]`, and (S,) the states in which something happens."""

    state: Ints
    action: Ints
    before: Ints
    after: Ints
    goes_on: Bools

    @property
    def last(self) -> Bools:
        return ~among(self.before, len(self.state))


def is_covariate(flag: Flag, state: Ints, before: Ints, after: Ints) -> bool:
    """Whether some of a panel's moves are enough to show that `ends_panel` is false for all of it."""
    leaving = flag.rows[before]
    is_inside = np.isin(after[leaving], before).any()
    return bool(not flag.is_named and is_inside and distinct(state[after[leaving]]) > 1)


def ends_panel(flag: Flag, series: Series) -> bool:
    """The flag may stand on an id's last row, on the row that leads there, or on rows after which the id restarts."""
    last, leaving = series.last, flag.rows[series.before]
    arrival = series.state[series.after]
    # A flag that stays set, or stands on the last row, marks the state of its own row.
    if not series.goes_on[np.append(arrival[leaving], series.state[flag.rows & last])].any():
        return False
    if flag.is_named or flag.rows.all():
        return flag.is_named
    chance = CHANCE if not flag.is_true else 0.01 if len(last) > _FEW_ROWS else 0.2
    # In a panel of two waves, any flag of the wave would pass for either.
    if last.mean() < 0.5:
        for place in (last, among(series.before[last[series.after]], len(last))):
            if place[flag.rows].all() and place.mean() ** np.count_nonzero(flag.rows) < chance:
                return True
    starts = series.state[~among(series.after, len(last))]
    if distinct(starts) > 1 or not leaving.any() or _is_by_action(leaving, series.action[series.before]):
        return False
    resets = arrival == starts[0]
    return _marks_resets(flag, leaving, resets) or (flag.is_true and np.array_equal(leaving, resets))


def _is_settled(rows: Bools, goes_on: Bools) -> bool:
    """Whether the flagged rows, or else all the others, lead only to states in which nothing more happens."""
    return not goes_on[rows].any() or not (rows.all() or goes_on[~rows].any())


def _is_in_order(follows: Bools, moves: Moves) -> bool:
    """Whether rows go on from the one before, mostly or far more often than shuffled ones would."""
    count, size = np.count_nonzero(follows), len(moves.states)
    shuffled = np.bincount(moves.arrival, minlength=size) @ np.bincount(moves.origin, minlength=size) / len(moves) ** 2
    return bool(count >= 0.75 * len(follows) or (count and bdtrc(count - 1, len(follows), shuffled) < CHANCE))


def _marks_breaks(rows: Bools, moves: Moves, starts: Ints) -> bool:
    """Whether the path breaks after flagged rows about as often as a fresh start would, and seldom elsewhere."""
    breaks, flagged = ~moves.follows, rows[:-1]
    seen = np.count_nonzero(breaks & flagged)
    if not seen or flagged.all():
        return False
    unbroken = np.bincount(starts, minlength=len(moves.states))[moves.arrival[:-1][flagged]] / len(starts)
    return bool(
        seen >= 0.7 * (1 - unbroken).sum()
        and breaks[flagged].mean() >= 3 * breaks[~flagged].mean()
        and bdtrc(seen - 1, np.count_nonzero(flagged), breaks.mean()) < CHANCE
    )


def _marks_resets(flag: Flag, rows: Bools, resets: Bools) -> bool:
    # With two states, any flag of the one is a mask of the other.
    plausible = flag.is_true or rows.mean() <= 0.25
    return bool(plausible and resets[rows].all() and resets.mean() ** np.count_nonzero(rows) < CHANCE)


def _marks_arrivals(rows: Bools, codes: Ints) -> bool:
    """Whether the flag follows from `codes`, in too many rows for that to be an accident."""
    if not determines(codes, rows):
        return False
    # The first row with a code settles it, and each later one agrees by chance.
    later = [np.count_nonzero(side) - distinct(codes[side]) for side in (rows, ~rows)]
    return bool(rows.mean() ** later[0] * (1 - rows.mean()) ** later[1] < CHANCE)


def _is_by_action(rows: Bools, action: Ints) -> bool:
    """Whether the flag repeats the action, as `replaced` does, which also leads back to the start."""
    return distinct(action) > 1 and determines(action, rows)
