"""The general engine: one interior-point method for any linear or smooth convex blocks, eight programs at a time."""

from __future__ import annotations

import numpy as np

from ibe_opt.arrays import Floats, Ints
from ibe_opt.solvers.compiler.atoms import NotShownConvex
from ibe_opt.solvers.fast.engine import interior_point
from ibe_opt.solvers.fast.engine.standard_form import StandardForm, TooDense
from ibe_opt.solvers.fast.intrinsics import WIDTH, aligned
from ibe_opt.solvers.fast.threads import SOLVED, in_batches

__all__ = ["NotShownConvex", "StandardForm", "TooDense", "minimise"]

# Rough nanoseconds that one lane takes for each vector of work space.
_COST = 10
# Degenerate programs lose digits in ways that depend on the damping, so those that fall short are tried with others.
_DAMPINGS = (1e-10, 1e-7, 1e-13, 1e-5)
_WORTH_RETRYING = 100
# Columns past which an estimate usually needs the second damping.
_LARGE = 2000
# The gap charges what is left infeasible at the iterate's own multipliers, which fall short until it has settled.
_SETTLED, _UNSETTLED_FACTOR = 1e-10, 100


def minimise(
    form: StandardForm,
    lanes: Ints,
    costs: Floats,
    logarithms: tuple[Floats, Floats] | None = None,
    *,
    tolerance: float,
    width: int,
    jobs: int | None,
) -> tuple[Floats, Floats]:
    """The first `width` columns of the solution of each of `lanes`, and a bound on its objective's error.

    `costs` and the weights of the `logarithms`, of data and of ties, have a row for each of `lanes`. The bound is
    infinite where no iterate was worth keeping, as on an empty set.
    """
    objective = [costs, *(logarithms or np.empty((2, len(lanes), 0)))]
    first = _DAMPINGS[logarithms is not None and form.n_columns > _LARGE]
    x, gaps = _attempt(form, lanes, objective, tolerance, first, width, jobs)
    for damping in (damping for damping in _DAMPINGS if damping != first):
        if not len(again := np.flatnonzero(gaps > _WORTH_RETRYING * tolerance)):
            break
        retried = _attempt(form, lanes[again], [part[again] for part in objective], tolerance, damping, width, jobs)
        better = retried[1] < gaps[again]
        x[again[better]], gaps[again[better]] = (part[better] for part in retried)
    return x, np.where(gaps <= max(_SETTLED, _WORTH_RETRYING * tolerance), gaps, _UNSETTLED_FACTOR * gaps)


def _attempt(
    form: StandardForm,
    lanes: Ints,
    objective: list[Floats],
    tolerance: float,
    damping: float,
    width: int,
    jobs: int | None,
) -> tuple[Floats, Floats]:
    structure, numbers = form.structure, form.numbers
    size = interior_point.work_size(structure, len(numbers.shared))
    given = (numbers.shared, numbers.varying, numbers.table)
    objective = [np.ascontiguousarray(part) for part in objective]
    lanes, x, gaps = lanes.astype(np.int64), np.zeros((len(lanes), width)), np.empty(len(lanes))

    def solve(vectors: Ints) -> int:
        part = slice(WIDTH * vectors[0], WIDTH * (vectors[-1] + 1))
        scratch = (aligned(size), np.empty(len(structure.curvature), dtype=np.int32))
        own = tuple(array[part] for array in objective)
        interior_point.solve(structure, given, lanes[part], own, tolerance, damping, scratch, x[part], gaps[part])
        return SOLVED

    in_batches(solve, np.arange(-(-len(lanes) // WIDTH)), _COST * size * len(lanes), jobs)
    return x, gaps
