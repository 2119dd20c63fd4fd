"""Passes that move the source's rows towards what the whole log shows."""

import math

import numpy as np

from ibe_opt.arrays import Floats, Ints
from ibe_opt.solvers.fast.compiling import sized_by
from ibe_opt.solvers.fast.pooled import kernel, step

# An entry's level is its log-odds in the source, clipped and rounded. Self-loops have a second range of levels.
LOWEST_ODDS, HIGHEST_ODDS, LEVELS_PER_UNIT = -12, 6, 24
LEVELS = (HIGHEST_ODDS - LOWEST_ODDS) * LEVELS_PER_UNIT + 1
# The level of a successor to which the source gives no probability.
UNSTATED = 2 * LEVELS

_IRRATIONAL = (math.sqrt(5) - 1) / 2
_LEAST_MULTIPLIER = 0.05
# Samples at no surplus, added to those of a state's other actions.
_SIBLING_ANCHOR = 10.0
# Below this mean, an entry takes the others' surplus in proportion to its mean. Their noise alone would swamp it.
_COMMON = 0.05


@sized_by("base")
@kernel
def describe(
    indptr: Ints,
    indices: Ints,
    base: Floats,
    counts: Floats,
    n_actions: int,
    levels: Ints,
    samples: Floats,
    choices: Ints,
    start: int,
    stop: int,
) -> None:
    """Write each entry's level, and each row's samples and number of successors."""
    for row in range(start, stop):
        total, width, state = 0.0, 0, row // n_actions
        for entry in range(indptr[row], indptr[row + 1]):
            p = base[entry]
            if p > 0:
                odds = min(max(math.log(p / max(1 - p, 1e-9)), LOWEST_ODDS), HIGHEST_ODDS)
                levels[entry] = int((odds - LOWEST_ODDS) * LEVELS_PER_UNIT + 0.5) + LEVELS * (indices[entry] == state)
                total += counts[entry]
                width += 1
        samples[row], choices[row] = total, width


@sized_by("mean")
@kernel
def fingerprints(indptr: Ints, mean: Floats, counts: Floats, directions: Ints, rows: Ints) -> Floats:
    """A number that tells different rows apart, whatever the order of their entries."""
    prints = np.empty(len(rows))
    for place, row in enumerate(rows):
        total = 0.0
        for entry in range(indptr[row], indptr[row + 1]):
            if mean[entry] > 0:
                mark = 0.0
                for k in range(directions.shape[1]):
                    mark = _IRRATIONAL * (mark + directions[entry, k] + 128)
                total += np.square(counts[entry] + _IRRATIONAL) * math.sqrt(mean[entry] + mark)
        prints[place] = total
    return prints


@sized_by("mean")
@kernel
def arrival_scores(
    indptr: Ints, indices: Ints, mean: Floats, counts: Floats, samples: Floats, trust: Floats, n_states: int
) -> Floats:
    """(S, 2): each state's arrivals less those expected, and their variance, with rows weighted by `trust`."""
    scores = np.zeros((n_states, 2))
    for row in range(len(samples)):
        if trust[row] > 0:
            for entry in range(indptr[row], indptr[row + 1]):
                surplus, variance = _score(mean[entry], counts[entry], samples[row], trust[row])
                scores[indices[entry], 0] += surplus
                scores[indices[entry], 1] += variance
    return scores


@sized_by("mean")
@kernel
def favour_arrivals(
    indptr: Ints,
    indices: Ints,
    mean: Floats,
    counts: Floats,
    samples: Floats,
    trust: Floats,
    scores: Floats,
    precision: float,
    start: int,
    stop: int,
) -> None:
    """Scale `mean` by each next state's posterior multiplier, given the other rows alone."""
    for row in range(start, stop):
        total = 0.0
        for entry in range(indptr[row], indptr[row + 1]):
            surplus, variance = _score(mean[entry], counts[entry], samples[row], trust[row])
            state = indices[entry]
            change = (scores[state, 0] - surplus) / (precision + max(scores[state, 1] - variance, 0.0))
            mean[entry] *= max(1 + change, _LEAST_MULTIPLIER)
            total += mean[entry]
        normalise(mean, indptr[row], indptr[row + 1], total)


@sized_by("mean")
@kernel
def sibling_surplus(
    indptr: Ints,
    indices: Ints,
    mean: Floats,
    counts: Floats,
    trust: Floats,
    n_actions: int,
    surplus: Floats,
    scores: Floats,
    start: int,
    stop: int,
) -> None:
    """Write how much more often than expected the state's other actions reach each entry's next state.

    `counts` includes entries of mean 0, and each row's surplus totals 0. `scores` (S, 2) gets the slope and the
    curvature of the log-likelihood of mean + β·surplus at β = 0. A state belongs to the range of its last row.
    """
    totals, expected, samples = np.zeros(len(scores)), np.zeros(len(scores)), np.empty(n_actions)
    for state in range(start // n_actions, stop // n_actions):
        first, weight = state * n_actions, _SIBLING_ANCHOR
        for action in range(n_actions):
            row, n = first + action, 0.0
            for entry in range(indptr[row], indptr[row + 1]):
                n += counts[entry]
            for entry in range(indptr[row], indptr[row + 1]):
                surplus[entry] = trust[row] * (counts[entry] - n * mean[entry])
                totals[indices[entry]] += surplus[entry]
                expected[indices[entry]] += trust[row] * n * mean[entry]
            samples[action] = trust[row] * n
            weight += samples[action]
        slope = curvature = 0.0
        for row in range(first, first + n_actions):
            total, n, others = 0.0, 0.0, weight - samples[row - first]
            for entry in range(indptr[row], indptr[row + 1]):
                excess = (totals[indices[entry]] - surplus[entry]) / others
                # No entry loses a greater part of its mean than the others lose of theirs.
                theirs = (expected[indices[entry]] - samples[row - first] * mean[entry]) / others * (excess < 0)
                surplus[entry] = excess * min(mean[entry] / max(theirs, _COMMON), 1.0)
                total += surplus[entry]
                n += counts[entry] * (mean[entry] > 0)
            for entry in range(indptr[row], indptr[row + 1]):
                if mean[entry] > 0:
                    surplus[entry] -= total * mean[entry]
                    # Half the surplus in the variance keeps one very rare successor from deciding for all.
                    leverage = trust[row] * surplus[entry] / (mean[entry] + abs(surplus[entry]) / 2)
                    slope += leverage * (counts[entry] - n * mean[entry])
                    curvature += leverage * n * surplus[entry]
        scores[state, 0], scores[state, 1] = slope, curvature
        for entry in range(indptr[first], indptr[first + n_actions]):
            totals[indices[entry]] = expected[indices[entry]] = 0.0


@sized_by("mean")
@kernel
def follow_siblings(indptr: Ints, mean: Floats, surplus: Floats, share: float, start: int, stop: int) -> None:
    for row in range(start, stop):
        total = 0.0
        for entry in range(indptr[row], indptr[row + 1]):
            mean[entry] = max(mean[entry] + share * surplus[entry], _LEAST_MULTIPLIER * mean[entry])
            total += mean[entry]
        normalise(mean, indptr[row], indptr[row + 1], total)


@step
def _score(mean: float, count: float, samples: float, trust: float) -> tuple[float, float]:
    expected = samples * mean
    return trust * (count - expected) * (mean > 0), trust * expected * (1 - mean)


@step
def normalise(values: Floats, first: int, last: int, total: float) -> None:
    if total > 0:
        for entry in range(first, last):
            values[entry] /= total
