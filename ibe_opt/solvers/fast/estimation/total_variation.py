"""The likeliest row within a TV radius R of p: f if that is near enough, else clip(p, t·f, u·f).

t and u each move mass R. Unobserved successors give first, in proportion to p.
"""

import numpy as np

from ibe_opt.arrays import Floats, Ints
from ibe_opt.models.blocks import TotalVariation
from ibe_opt.models.parameters import by_pair
from ibe_opt.solvers.fast.compiling import sized_by
from ibe_opt.solvers.fast.estimation.rows import (
    ROUNDING,
    copy,
    kernel,
    solve_rows,
    step,
    summing_step,
)
from ibe_opt.solvers.fast.threads import SOLVED
from ibe_opt.solvers.likelihood import Likelihood


def solve(problem: Likelihood, out: Floats, jobs: int | None) -> None:
    mdp, (block,) = problem.mdp, problem.blocks
    assert isinstance(block, TotalVariation)
    arguments = (mdp.kernel.data, problem.weights, by_pair(block.radius, mdp), out)
    solve_rows(_rows, mdp, problem.pairs, *arguments, jobs=jobs, entry_cost=5)


@sized_by("center")
@kernel
def _rows(pairs: Ints, indptr: Ints, center: Floats, weights: Floats, radii: Floats, out: Floats) -> int:
    for pair in pairs:
        start, stop = indptr[pair], indptr[pair + 1]
        _row(center[start:stop], weights[start:stop], radii[pair], out[start:stop])
    return SOLVED


@step
def _row(p: Floats, f: Floats, radius: float, q: Floats) -> None:
    if radius == 0:
        copy(p, q)
        return
    distance, unobserved = _distance_and_unobserved(p, f)
    if distance <= radius * (1 + ROUNDING):
        copy(f, q)
        return
    floor, ceiling, kept = _level(p, f, radius, 1.0), np.inf, 0.0
    if unobserved > radius * (1 + ROUNDING):
        kept = 1 - radius / unobserved
    elif unobserved < radius * (1 - ROUNDING):
        ceiling = _level(p, f, radius - unobserved, -1.0)
    for j in range(len(p)):
        q[j] = max(floor * f[j], min(p[j], ceiling * f[j])) if f[j] > 0 else kept * p[j]


@summing_step
def _distance_and_unobserved(p: Floats, f: Floats) -> tuple[float, float]:
    distance = unobserved = 0.0
    for j in range(len(p)):
        distance += abs(f[j] - p[j])
        unobserved += 0.0 if f[j] > 0 else p[j]
    return distance / 2, unobserved


@summing_step
def _level(p: Floats, f: Floats, moved: float, sign: float) -> float:
    """The t at which the observed successors' (sign·(t·f − p))₊ total `moved`.

    The total is convex and piecewise linear, so Newton's method from 1 only ever drops successors, and ends.
    """
    level, before = 1.0, len(p) + 1
    while True:
        weight, mass, count = 0.0, 0.0, 0
        for j in range(len(p)):
            moves = (f[j] > 0) & (sign * (level * f[j] - p[j]) > 0)
            weight += f[j] if moves else 0.0
            mass += p[j] if moves else 0.0
            count += moves
        if count == 0 or count >= before:
            return level
        level, before = (mass + sign * moved) / weight, count
