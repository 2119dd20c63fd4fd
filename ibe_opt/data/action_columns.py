"""Tells a column of actions from a covariate, in a log or panel that defines a model.

Left out, actions would be mixed into one. An action changes from step to step, which a trait such as sex or a clock
such as the year does not, and what happens next in a state depends on it.
"""

import re

import numpy as np
from scipy.special import gammaln

from ibe_opt.arrays import Floats, Ints
from ibe_opt.data.end_flags import CHANCE
from ibe_opt.data.moves import Moves, distinct, groups

_MOST_ACTIONS = 30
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
    return any(_evidence(moves.origin, levels, outcome, weights) > -np.log(CHANCE) for outcome in outcomes)


def _follows_from(codes: Ints, levels: Ints) -> bool:
    return distinct(groups(codes, levels)) == distinct(codes)


def _is_trait(levels: Ints, moves: Moves) -> bool:
    """Whether the rows form paths, along which the column changes far less often than shuffled values would."""
    along = moves.follows
    if not len(along) or along.mean() < 0.5:
        return False
    shuffled = 1 - np.square(np.bincount(levels) / len(levels)).sum()
    return bool((levels[1:] != levels[:-1])[along].mean() < shuffled / 4)


def _evidence(state: Ints, levels: Ints, outcome: Ints, weights: Floats) -> float:
    """The log Bayes factor for "in about half the states, each level has its own law of outcomes" against "none has".

    Each law has Jeffreys' prior over the outcomes that its state shows.
    """
    size = int(state.max()) + 1

    def by_state(cells: Ints, term: Floats) -> Floats:
        owners = np.zeros(len(term), dtype=np.intp)
        owners[cells] = state
        return np.bincount(owners, term, size).astype(np.float64)

    def log_likelihood(law: Ints) -> Floats:
        cells, prior = groups(law, outcome), np.zeros(int(law.max()) + 1)
        prior[law] = shown[state] / 2
        each = gammaln(np.bincount(cells, weights) + 0.5) - gammaln(0.5)
        return by_state(cells, each) + by_state(law, gammaln(prior) - gammaln(prior + np.bincount(law, weights)))

    seen = groups(state, outcome)
    shown = by_state(seen, np.ones(int(seen.max()) + 1))
    gains = log_likelihood(groups(state, levels)) - log_likelihood(groups(state))
    return float((np.logaddexp(gains, 0) - np.log(2)).sum())
