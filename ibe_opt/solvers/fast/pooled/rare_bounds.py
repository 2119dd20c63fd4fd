"""The least and the greatest probability that the log supports for a rare move.

A move has source probability p, count c, and n samples in its row. It lies in nested classes: the tier of moves that
are about as rare; the tier's family of one action; those of the family that enter one state; and itself alone. A
class is seen O = Σc times where the source expects E = Σnp. For zeros, a `weight` stands in for p.

- The move may fall to p·(1 + O)/(1 + E) for its family, for a class within it, or for its row's part of the family.
- It may rise to twice p times its rate O/E. A class inherits the rate of the wider one if several of that one's
  classes were seen, and it is not itself seen much less often than that rate predicts.

Both bounds are continuous in the counts, which may be fractional.
"""

import math

import numpy as np

from ibe_opt.arrays import Floats, Ints
from ibe_opt.solvers.fast.compiling import sized_by
from ibe_opt.solvers.fast.pooled import kernel, step
from ibe_opt.solvers.fast.pooled.means import normalise

# Without evidence, a move may change by the factor 1 + (p / _DOUBLING)² + M / _DOUBLING_MASS. M is the total of its
# row's part of the family: where that is large, the log shows those moves together.
_DOUBLING, _DOUBLING_MASS = 0.002, 0.1
# Room for the sampling error of a class's rate.
_MARGIN = 2.0
# What is seen for no more actions, or at no more states or pairs, says nothing about the others.
_FEW_ACTIONS, _FEW_PLACES = 1.0, 2.0


@sized_by("p")
@kernel
def bounds(
    families: Ints, rows: Ints, states: Ints, p: Floats, weight: Floats, c: Floats, samples: Floats, n_states: int
) -> tuple[Floats, Floats]:
    """Each move's lower and upper bound.

    `families` ascend, and are tier·A + action. Only in odd tiers are rates inherited across actions and states.
    """
    size, n_actions = len(p), len(samples) // n_states
    lower, upper, exposure = np.empty(size), np.empty(size), np.empty(size)
    actions, moves, alone = np.empty(size, np.int32), np.empty(size, np.int32), np.empty((size, 3))
    for i in range(size):
        exposure[i] = samples[rows[i]] * weight[i]
        actions[i], moves[i] = rows[i] % n_actions, i
    _tally(alone, moves, c, exposure, 0, size)
    by_action, by_state, by_row = np.empty((n_actions, 3)), np.empty((n_states, 3)), np.empty((len(samples), 3))
    start = tier_end = 0
    general, tier_rate, tier_breadth = False, 0.0, 0.0
    while start < size:
        if start == tier_end:
            tier_end, general = _run_end(families, start, n_actions), families[start] // n_actions % 2 == 1
            tier_rate, tier_breadth = _ratio(*_totals(c, exposure, start, tier_end)), 0.0
            if general:
                _tally(by_action, actions, c, exposure, start, tier_end)
                _tally(by_state, states, c, exposure, start, tier_end)
                # One failure that several actions show says nothing about another action.
                tier_breadth = min(
                    _breadth(by_action, actions, tier_rate, _FEW_ACTIONS, start, tier_end),
                    _breadth(by_state, states, tier_rate, _FEW_PLACES, start, tier_end),
                )
        stop = _run_end(families, start, 1)
        seen, expected = _totals(c, exposure, start, stop)
        _tally(by_state, states, c, exposure, start, stop)
        _tally(by_row, rows, c, p, start, stop)
        from_tier = _inheritance(tier_breadth, seen, tier_rate * expected)
        rate, least = max(_ratio(seen, expected), from_tier * tier_rate), from_tier * tier_breadth
        across_states = max(_breadth(by_state, states, rate, _FEW_PLACES, start, stop), least) if general else 0.0
        across_moves = max(_breadth(alone, moves, rate, _FEW_PLACES, start, stop), least)
        for i in range(start, stop):
            n, arrived, due = samples[rows[i]], by_state[states[i], 0], by_state[states[i], 1]
            state_rate = max(_ratio(arrived, due), rate * _inheritance(across_states, arrived, rate * due))
            inherited = weight[i] * state_rate * _inheritance(across_moves, c[i], rate * exposure[i])
            fall = min(
                (1 + seen) / (1 + expected),
                (1 + arrived) / (1 + due),
                (1 + by_row[rows[i], 0]) / (1 + n * by_row[rows[i], 1]),
                (1 + c[i]) / (1 + exposure[i]),
                1.0,
            )
            slack = 1 + np.square(p[i] / _DOUBLING) + by_row[rows[i], 1] / _DOUBLING_MASS
            lower[i], upper[i] = p[i] * fall / slack, max(p[i] * slack, _MARGIN * max(inherited, _ratio(c[i], n)))
        start = stop
    return lower, upper


@sized_by("estimate")
@kernel
def clip(indptr: Ints, positions: Ints, rows: Ints, lower: Floats, upper: Floats, estimate: Floats) -> None:
    """Bring `estimate` at the ascending `positions` within the bounds, and normalise the rows that change."""
    first = 0
    for last in range(len(rows)):
        if last + 1 < len(rows) and rows[last + 1] == rows[last]:
            continue
        row = estimate[indptr[rows[last]] : indptr[rows[last] + 1]]
        # Normalising undoes part of the first round, if that took much of the row's mass.
        for _ in range(2):
            changed = False
            for i in range(first, last + 1):
                before = estimate[positions[i]]
                estimate[positions[i]] = min(max(before, lower[i]), upper[i])
                changed |= estimate[positions[i]] != before
            if changed:
                total = 0.0
                for share in row:
                    total += share
                normalise(row, 0, len(row), total)
        first = last + 1


@step
def _run_end(families: Ints, start: int, width: int) -> int:
    """Where `families // width` next changes."""
    stop, limit = start, (families[start] // width + 1) * width
    while stop < len(families) and families[stop] < limit:
        stop += 1
    return stop


@step
def _totals(c: Floats, exposure: Floats, start: int, stop: int) -> tuple[float, float]:
    seen = expected = 0.0
    for i in range(start, stop):
        seen += c[i]
        expected += exposure[i]
    return seen, expected


@step
def _tally(table: Floats, labels: Ints, c: Floats, exposure: Floats, start: int, stop: int) -> None:
    """Write O, E and the number of moves for each label that the moves from `start` to `stop` have."""
    for i in range(start, stop):
        table[labels[i], 0] = table[labels[i], 1] = table[labels[i], 2] = 0.0
    for i in range(start, stop):
        table[labels[i], 0] += c[i]
        table[labels[i], 1] += exposure[i]
        table[labels[i], 2] += 1


@step
def _breadth(table: Floats, labels: Ints, rate: float, few: float, start: int, stop: int) -> float:
    """The log odds that a class of `table` shares `rate`: those seen, against those unseen beyond chance.

    The odds are squared, since among many classes some stay unseen by chance for longer than plain odds allow.
    """
    seen = predicted = 0.0
    for i in range(start, stop):
        share = 1 / table[labels[i], 2]
        seen += share * min(table[labels[i], 0], 1.0)
        predicted += share * (1 - math.exp(-rate * table[labels[i], 1]))
    return 2 * math.log(max(seen / (few + max(predicted - seen, 0.0)), 1.0))


@step
def _inheritance(breadth: float, seen: float, predicted: float) -> float:
    """How much of a wider class's rate a class takes: none at even odds, and all from log odds 1."""
    # The Poisson log-likelihood ratio for a rate lower than predicted.
    surprise = predicted - min(seen, predicted)
    if 0 < seen < predicted:
        surprise += seen * (math.log(seen) - math.log(predicted))
    return min(max(breadth - surprise, 0.0), 1.0)


@step
def _ratio(seen: float, expected: float) -> float:
    return seen / expected if expected > 0 else 0.0
