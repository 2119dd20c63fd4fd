"""What the kernels share: small steps, and the call that solves a model's rows."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ibe_opt.arrays import Floats, Ints
from ibe_opt.errors import SolverError
from ibe_opt.mdp import MDP
from ibe_opt.solvers.fast.compiling import REORDERED, kernels, steps
from ibe_opt.solvers.fast.threads import SOLVED, in_batches

# Quantities this close, relative to their size, are equal but for rounding.
ROUNDING = 1e-12

_INDEX_BITS = (1 << 25) - 1

kernel, step, summing_step = kernels(), steps(), steps(REORDERED)


def solve_rows(
    rows: Callable[..., int], mdp: MDP, pairs: Ints, *arguments: Any, jobs: int | None, entry_cost: float
) -> None:
    """Call `rows(batch, indptr, *arguments)` on batches of `pairs`; `entry_cost` is in rough nanoseconds."""
    indptr = mdp.kernel.indptr
    work = entry_cost * len(pairs) * mdp.kernel.nnz / mdp.kernel.shape[0]
    failed = in_batches(lambda batch: rows(batch, indptr, *arguments), pairs, work, jobs)
    check_solved(mdp, failed)


def check_solved(mdp: MDP, failed: int) -> None:
    if failed != SOLVED:
        raise SolverError(f"{mdp.describe(failed)}: the fast solver did not converge. Try `solver: ipopt`.")


@step
def longest_row(pairs: Ints, indptr: Ints) -> int:
    longest = 0
    for pair in pairs:
        longest = max(longest, indptr[pair + 1] - indptr[pair])
    return longest


@step
def copy(source: Any, target: Any) -> None:
    """`target[:] = source`, which compiles slowly."""
    for j in range(len(source)):
        target[j] = source[j]


@step
def bits(value: float) -> int:
    """Positive floats are ordered like their bits, and unlike a maximum of floats, one of integers vectorises."""
    return np.float64(value).view(np.int64)  # type: ignore[return-value]


@step
def from_bits(pattern: int) -> float:
    return np.int64(pattern).view(np.float64)


@step
def largest(values: Floats) -> int:
    """Where the largest value is, to about eight digits, since the low bits carry the index; -1 if none is positive."""
    best = 0
    for j in range(len(values)):
        best = max(best, (bits(values[j]) & ~_INDEX_BITS) | j)
    return best & _INDEX_BITS if best > _INDEX_BITS else -1


@summing_step
def dot(first: Floats, second: Floats, size: int) -> float:
    total = 0.0
    for j in range(size):
        total += first[j] * second[j]
    return total


@summing_step
def weighted_dot(weights: Floats, first: Floats, second: Floats, size: int) -> float:
    total = 0.0
    for j in range(size):
        total += weights[j] * first[j] * second[j]
    return total


@summing_step
def add_multiple(factor: float, source: Floats, target: Floats, size: int) -> None:
    for j in range(size):
        target[j] += factor * source[j]
