"""The multinomial log-likelihood of some rows under the common shift, and its derivatives.

`moves` (entries, K) holds each entry's directions. A column is the direction `along` times one of a row's `factors`
(rows, columns), so a row's sums over its entries are needed for K directions only, and not for every column.
"""

import math

import numpy as np

from ibe_opt.arrays import Floats, Ints
from ibe_opt.solvers.fast.compiling import sized_by
from ibe_opt.solvers.fast.pooled import kernel


@sized_by("offsets")
@kernel
def log_shares(
    indptr: Ints, moves: Floats, along: Ints, factors: Floats, groups: Ints, offsets: Floats, coefficients: Floats
) -> Floats:
    """Each entry's log m, from the `coefficients` (groups, columns)."""
    logs, own = np.empty(len(offsets)), np.empty(moves.shape[1])
    for row in range(len(groups)):
        own[:] = 0.0
        for column in range(len(along)):
            own[along[column]] += coefficients[groups[row], column] * factors[row, column]
        greatest, total = -np.inf, 0.0
        for entry in range(indptr[row], indptr[row + 1]):
            value = offsets[entry]
            for k in range(len(own)):
                value += own[k] * moves[entry, k]
            logs[entry], greatest = value, max(greatest, value)
        for entry in range(indptr[row], indptr[row + 1]):
            total += math.exp(logs[entry] - greatest)
        total = greatest + math.log(total)
        for entry in range(indptr[row], indptr[row + 1]):
            logs[entry] -= total
    return logs


@sized_by("shares")
@kernel
def derivatives(
    indptr: Ints,
    moves: Floats,
    along: Ints,
    factors: Floats,
    groups: Ints,
    shares: Floats,
    counts: Floats,
    slopes: Floats,
    curvatures: Floats,
) -> None:
    """Add to each group's `slopes` (groups, columns), and to the lower triangle of its `curvatures`."""
    size, width = moves.shape[1], len(along)
    usual, gaps, scores = np.empty(size), np.empty(size), np.empty(size)
    covariance, by_column = np.empty((size, size)), np.empty((size, width))
    for row in range(len(groups)):
        usual[:], scores[:], covariance[:], samples, group = 0.0, 0.0, 0.0, 0.0, groups[row]
        for entry in range(indptr[row], indptr[row + 1]):
            samples += counts[entry]
            for k in range(size):
                usual[k] += shares[entry] * moves[entry, k]
        for entry in range(indptr[row], indptr[row + 1]):
            for k in range(size):
                gaps[k] = moves[entry, k] - usual[k]
                scores[k] += counts[entry] * gaps[k]
            for k in range(size):
                weight = samples * shares[entry] * gaps[k]
                for other in range(size):
                    covariance[k, other] += weight * gaps[other]
        for k in range(size):
            for column in range(width):
                by_column[k, column] = covariance[k, along[column]] * factors[row, column]
        for column in range(width):
            k, factor = along[column], factors[row, column]
            slopes[group, column] += scores[k] * factor
            for other in range(column + 1):
                curvatures[group, column, other] += factor * by_column[k, other]
