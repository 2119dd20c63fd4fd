"""Tells a column of actions from a covariate, in a log or panel that defines a model.

Left out, actions would be mixed into one. An action changes from step to step, which a trait such as sex or a clock
such as the year does not, and what happens next in a state depends on it.
"""

import re

import numpy as np

from ibe_opt.arrays import Floats, Ints
from ibe_opt.data.end_flags import CHANCE
from ibe_opt.data.moves import Moves, distinct, groups

_MOST_ACTIONS = 30
# Enough transitions to show any effect that matters.
MOST_MOVES = 20_000
_NAMED = re.compile(r"(^|[\W_])(action|decision|treatment|intervention|therapy|choice|control|move|command)s?($|[\W_])")


def may_be_actions(header: str, levels: Ints, moves: Moves, payoffs: Floats | None, weights: Floats) -> bool:
    """`levels` numbers the column's values. Each of `moves` stands for its weight in transitions."""
    if not 1 < distinct(levels) <= _MOST_ACTIONS or _follows_from(moves.origin, levels) or _is_trait(levels, moves):
        return False
    if _NAMED.search(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", header).lower()):
        return True
    # A flag such as `died` only repeats the next state.
    if _follows_from(moves.arrival, levels):
        return False
    outcomes = [moves.arrival]
    if payoffs is not None:
        means = np.bincount(moves.origin, payoffs) / np.maximum(np.bincount(moves.origin), 1)
        outcomes.append(groups(moves.arrival, (payoffs > means[moves.origin] + 1e-9).astype(np.intp)))
    rng = np.random.default_rng(0)
    times = rng.binomial(weights.clip(max=1e15).astype(np.int64), MOST_MOVES / max(weights.sum(), MOST_MOVES))
    rows = np.repeat(np.arange(len(moves)), times)
    return any(_depends(outcome[rows], levels[rows], moves.origin[rows], rng) for outcome in outcomes)


def _follows_from(codes: Ints, levels: Ints) -> bool:
    return distinct(groups(codes, levels)) == distinct(codes)


def _is_trait(levels: Ints, moves: Moves) -> bool:
    """Whether the rows form paths, along which the column changes far less often than shuffled values would."""
    along = moves.follows
    if not len(along) or along.mean() < 0.5:
        return False
    shuffled = 1 - np.square(np.bincount(levels) / len(levels)).sum()
    return bool((levels[1:] != levels[:-1])[along].mean() < shuffled / 4)


def _depends(outcome: Ints, levels: Ints, state: Ints, rng: np.random.Generator) -> bool:
    """Whether the G statistic beats that of every shuffle of the levels within states. Under chance, one soon wins."""
    order = np.argsort(state)
    state, levels, cells = state[order], levels[order], groups(state, outcome)[order] * (int(levels.max(initial=0)) + 1)

    def statistic(levels: Ints) -> float:
        counts = np.unique(cells + levels, return_counts=True)[1]
        return float(counts @ np.log(counts))

    found = statistic(levels) - 1e-9
    shuffles = (levels[np.argsort(state + rng.random(len(state)))] for _ in range(round(1 / CHANCE)))
    return all(statistic(shuffled) < found for shuffled in shuffles)
