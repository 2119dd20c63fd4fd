"""A ball of radius 0 is its center. As a curved row it has no multiplier, so no solver would converge on it."""

from dataclasses import replace

import numpy as np

from ibe_opt.arrays import Bools, Floats
from ibe_opt.solvers.compiler.atoms import NotShownConvex, convex_parts
from ibe_opt.solvers.compiler.batch import CONSTRAINT, Batch, Numbers, intersection
from ibe_opt.solvers.nonlinear import Terms

# Relative errors: of a first, rough test, of a row's value, and of its slopes.
_NEAR, _ROUNDING, _LEVEL = 1e-9, 1e-15, 1e-12
_NOTHING = 1e-30


def with_points_stated(batch: Batch, center: Floats) -> Batch:
    """One block's `batch`, with equations q = center in place of each curved row that holds nothing else."""
    counts = np.bincount(np.concatenate([terms.rows for terms in batch.terms]), minlength=len(batch.roles))
    candidates = (counts >= min(2, batch.size)) & (batch.roles == CONSTRAINT)
    candidates[batch.rows[batch.columns >= batch.size]] = False
    for terms in batch.terms:
        candidates[terms.rows[(terms.columns >= batch.size).any(axis=1)]] = False
    for row in np.flatnonzero(candidates).tolist():
        if (pinned := _pinned(batch, row, center)).any():
            batch = _with_equations(batch, row, pinned, center)
    return batch


def _pinned(batch: Batch, row: int, center: Floats) -> Bools:
    """(lanes, successors). If the center is on the row's limit and minimises the row over the simplex, then no
    probability in which the row is strictly convex can move."""
    pinned, only = np.zeros(center.shape, dtype=bool), np.array([row])
    lower, upper = batch.row_lower.take(only).at()[:, 0], batch.row_upper.take(only).at()[:, 0]
    value, size = (part.sum(axis=1) for part in _sums(batch, row, center, are_slopes=False))
    slack = np.abs(np.minimum(upper - value, value - lower))
    if not len(lanes := np.flatnonzero(slack <= _NEAR * (1 + size))):
        return pinned
    batch, center = batch.in_lanes(lanes), center[lanes]
    try:
        parts, curvatures = convex_parts(batch, np.arange(len(batch.roles)) == row)
    except NotShownConvex:
        return pinned
    slopes, sizes = _sums(batch, row, center, are_slopes=True)
    slopes *= curvatures[row]
    bends = np.zeros(center.shape)
    for part in parts:
        # At the center a term's linear part may cancel its curved one, but for rounding.
        np.add.at(sizes.T, part.columns, np.abs(part.slope).T)
        for *_, curvature in part.atoms:
            np.add.at(bends.T, part.columns, np.abs(curvature * part.alpha).T)
    level = np.take_along_axis(slopes, center.argmax(axis=1)[:, None], axis=1)
    is_level = np.abs(slopes - level) <= _LEVEL * (sizes + np.abs(level) + np.minimum(bends, 1.0))
    is_least = np.where(center > 0, is_level, is_level | (slopes > level) | _is_held_at_zero(batch)).all(axis=1)
    is_least &= slack[lanes] <= _ROUNDING * (size[lanes] + (sizes * center).sum(axis=1)) + _NOTHING
    pinned[lanes] = is_least[:, None] & ((bends > 0) | ((slopes > level) & ~is_level))
    return pinned


def _sums(batch: Batch, row: int, center: Floats, *, are_slopes: bool) -> tuple[Floats, Floats]:
    """(lanes, successors): what each probability adds to the row or to its slope, and the size of those addends."""
    own, lanes = np.flatnonzero(batch.rows == row), np.arange(len(center))[:, None]
    linear = batch.coefficients.take(own).at()
    addends = [(batch.columns[own], linear if are_slopes else linear * center[:, batch.columns[own]])]
    for terms in (terms.take(np.flatnonzero(terms.rows == row)) for terms in batch.terms if row in terms.rows):
        factors = terms.factors.at()
        columns = (terms.columns + center.shape[1] * lanes[..., None]).reshape(factors.size, -1)
        flat = Terms(
            terms.shape, columns[:, 0], factors.ravel(), columns, terms.constants.at().reshape(factors.size, -1)
        )
        found = flat.gradients(center.ravel())[0] if are_slopes else flat.values(center.ravel())
        addends.append((terms.columns[:, 0], found.reshape(factors.shape)))
    places = np.concatenate([(columns + center.shape[1] * lanes).ravel() for columns, _ in addends])
    numbers = np.concatenate([numbers.ravel() for _, numbers in addends])
    sums, sizes = (np.bincount(places, part, center.size).reshape(center.shape) for part in (numbers, np.abs(numbers)))
    return sums.astype(np.float64), sizes.astype(np.float64)


def _is_held_at_zero(batch: Batch) -> Bools:
    """(lanes, successors): by a row of its own."""
    is_single = (np.bincount(batch.rows, minlength=len(batch.roles)) == 1) & ~batch.nonlinear_rows
    own = np.flatnonzero(is_single[batch.rows] & (batch.columns < batch.size))
    is_held = (batch.coefficients.take(own).at() > 0) & (batch.row_upper.take(batch.rows[own]).at() <= 0)
    held = np.zeros((batch.n_lanes, batch.size), dtype=bool)
    np.logical_or.at(held.T, batch.columns[own], is_held.T)
    return held


def _with_equations(batch: Batch, row: int, pinned: Bools, center: Floats) -> Batch:
    # The row may go only where no probability is left to move.
    is_point = (pinned | (center == 0)).all(axis=1)
    lower, upper = batch.row_lower.at(), batch.row_upper.at()
    lower[is_point, row], upper[is_point, row] = -np.inf, np.inf
    freed, size = replace(batch, row_lower=Numbers.of(lower), row_upper=Numbers.of(upper)), batch.size
    equations = Batch.on_probabilities(
        np.arange(size),
        Numbers.of(np.where(pinned, center, -np.inf)),
        Numbers.of(np.where(pinned, center, np.inf)),
        Numbers.of(center),
        batch.owners[row],
    )
    return intersection([freed, equations])
