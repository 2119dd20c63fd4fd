"""Tells a column of counts from a covariate.

A table of counts lists each transition once, or once in each stratum such as a year. A log of single moves soon repeats
one. In a log too short for that, any whole numbers may be counts, unless they number its rows or follow its paths.
"""

import re
from collections.abc import Mapping

import numpy as np

from ibe_opt.arrays import Floats, Ints
from ibe_opt.data.headers import SYNONYMS, header_key
from ibe_opt.data.moves import Moves, distinct, groups, values

# Content cannot tell an age from a count in a handful of rows.
_NO_COUNT = re.compile(r"(?i)(^|[\W_])(age|id)($|[\W_])")
_TIMES_AND_ROWS = {*SYNONYMS["time"].split(), "time", "episode", "row", "index"}
# Single moves would show this many repeats on average, and so none with a chance of 5%.
_EXPECTED_REPEATS = 3


def possible_counts(moves: Moves, numbers: Mapping[str, Floats], headers: Mapping[str, str]) -> list[str]:
    """The keys of `numbers` that may be counts, the likeliest first. `headers` has every spare column of the table."""
    whole = {key for key, column in numbers.items() if (column == np.floor(column)).all()}
    found = []
    for key, column in numbers.items():
        if column.max() <= 1 or _is_label(column, moves):
            continue
        plausible = key in whole and not _NO_COUNT.search(headers[key])
        plausible &= header_key(headers[key]) not in _TIMES_AND_ROWS
        if distinct(moves.transition) == len(moves):
            if plausible or _listed_by_pair(moves, moves.pair) >= 3:
                found.append(key)
        elif plausible and _is_stratified(moves, [other for other in headers if other != key]):
            found.append(key)
    return sorted(found, key=lambda key: (key not in whole, -len(np.unique(numbers[key]))))


def totals_by_pair(moves: Moves, column: Floats) -> Floats:
    return np.bincount(moves.pair, column).astype(np.float64)[moves.pair]


def _is_label(column: Floats, moves: Moves) -> bool:
    """Whether numbers behave as a row number, an id, a date, or a clock or trait of the paths that the rows follow."""
    size, steps = len(column), np.diff(column)
    if size < 2:
        return False
    if (np.diff(np.sort(column)) == 1).all() and (size > 2 or column.min() <= 1):
        return True
    if not steps.any():
        # A simulator may give every pair the same count, but not every successor of a pair.
        return bool(moves.follows.all()) or (size > 2 and distinct(moves.pair) < size)
    if column.min() >= 1000 and np.ptp(column) <= 0.02 * column.min() and size > 2:
        return True
    sizes, repeats = np.unique(steps, return_counts=True)
    usual = steps == sizes[np.argmax(repeats)]
    if usual.sum() >= max(2, len(steps) / 2) and moves.follows[usual].all():
        return True
    # Counts rise too if they are sorted, but then the rows are in no order of their own.
    ordered = moves.follows.mean() >= 0.75 or _listed_by_pair(moves, moves.pair) > 0
    return bool(size >= 6 and ordered and (steps > 0).all())


def _listed_by_pair(moves: Moves, pair: Ints) -> int:
    """If each pair's rows stand together, how often one starts again from the same state where a path could not."""
    same = pair[1:] == pair[:-1]
    return int(np.count_nonzero(same & ~moves.follows)) if len(pair) - same.sum() == distinct(pair) else 0


def _is_stratified(moves: Moves, keys: list[str]) -> bool:
    """Whether no transition repeats within the levels of some other columns, though single moves would have."""
    levels = [codes for key in keys if distinct(codes := values(moves.table, key)) <= len(moves) / 2]
    levels.sort(key=distinct)
    for stratum in (*levels, *(groups(*levels[:count]) for count in range(2, min(len(levels), 4) + 1))):
        if distinct(groups(stratum, moves.transition)) < len(moves):
            continue
        cell = groups(stratum, moves.pair)
        # Each row's peers: the other rows of its transition, of its pair, and of its pair in its stratum.
        twins, peers, near = (np.bincount(codes)[codes] - 1 for codes in (moves.transition, moves.pair, cell))
        expected = (near * twins / np.maximum(peers, 1)).sum() / 2
        if expected >= (1 if _listed_by_pair(moves, cell) >= 2 else _EXPECTED_REPEATS):
            return True
    return False
