"""Before the iterations: each column's scale, the box that the rows imply, the columns that it pins, and a start."""

from typing import Any

import numpy as np

from ibe_opt.solvers.fast.compiling import steps
from ibe_opt.solvers.fast.engine.structure import Structure, Work
from ibe_opt.solvers.fast.intrinsics import in_any_lane, least, most, root, spread, where

# A column whose box is narrower than this share of its scale is fixed.
_PINNED = 1e-14
_PASSES = 8
_MULTIPLIER = 3.0

step = steps()


@step
def gather_bounds(s: Structure, w: Work) -> None:
    for column in range(len(s.column_starts) - 1):
        w.lower[column], w.upper[column] = -np.inf, np.inf
    for limit in range(len(s.limit_columns)):
        column = s.limit_columns[limit]
        w.lower[column] = most(w.lower[column], w.floors[limit])
        w.upper[column] = least(w.upper[column], w.caps[limit])
    for column in range(len(s.column_starts) - 1):
        w.box_lower[column] = w.lower[column]
        w.box_upper[column] = least(w.upper[column], 1.0 if column < s.size else np.inf)


@step
def find_scales(s: Structure, w: Work) -> None:
    """A row's scale is its largest coefficient on a probability. A column's scale moves one of its rows that much,
    and its reach moves them all."""
    # Beside its coefficients, a curved row has its bound and its flattest atom.
    for row in range(len(s.curvature)):
        w.row_scale[row] = 0.0
    for atom in range(len(s.atom_kinds)):
        row, steepness = s.entry_rows[s.atom_entries[atom]], abs(w.atom_weights[atom] * w.atom_slopes[atom])
        w.row_scale[row] = where(w.row_scale[row] > 0, least(w.row_scale[row], steepness), steepness)
    for column in range(s.first_slack, len(s.column_starts) - 1):
        row = s.slack_rows[column - s.first_slack]
        bound = abs(w.upper[column] if s.curvature[row] > 0 else w.lower[column])
        if s.curvature[row] != 0:
            w.row_scale[row] = most(most(w.row_scale[row], abs(w.stated_rhs[row])), where(bound < np.inf, bound, 0.0))
    for row in range(len(s.curvature)):
        on_probabilities, on_others = w.row_scale[row], spread(0.0)
        for entry in s.row_entries[s.row_starts[row] : s.row_starts[row + 1]]:
            column = s.entry_columns[entry]
            if column < s.size:
                on_probabilities = most(on_probabilities, abs(w.matrix[entry]))
            elif column < s.first_slack:
                on_others = most(on_others, abs(w.matrix[entry]))
        w.row_scale[row] = where(on_probabilities > 0, on_probabilities, where(on_others > 0, on_others, 1.0))
    for column in range(len(s.column_starts) - 1):
        pull, reach = spread(0.0), spread(0.0)
        for entry in range(s.column_starts[column], s.column_starts[column + 1]):
            share = abs(w.matrix[entry]) / w.row_scale[s.entry_rows[entry]]
            pull, reach = most(pull, share), most(reach, where(share > 0, 1 / share, 0.0))
        w.reach[column] = where(reach > 0, reach, 1.0)
        w.scale[column] = spread(1.0) if column < s.size else where(pull > 0, 1 / pull, 1.0)


@step
def tighten(s: Structure, w: Work) -> None:
    """Narrow the box by each linear row in turn, for as long as that pins a column or bounds one for the first time."""
    for _ in range(_PASSES):
        changed = spread(0.0)
        for row in range(len(s.curvature)):
            if s.curvature[row] == 0:
                changed += _tighten_by(s, w, row)
        if not in_any_lane(changed):
            break


@step
def _tighten_by(s: Structure, w: Work, row: int) -> Any:
    entries = s.row_entries[s.row_starts[row] : s.row_starts[row + 1]]
    # How far the row can fall and rise from its right-hand side, and how many entries are unbounded that way.
    fall, rise, n_falling, n_rising = w.stated_rhs[row], -w.stated_rhs[row], spread(0.0), spread(0.0)
    for entry in entries:
        low, high = _span(s, w, entry)
        fall, n_falling = fall - where(low > -np.inf, low, 0.0), n_falling + (low == -np.inf)
        rise, n_rising = rise + where(high < np.inf, high, 0.0), n_rising + (high == np.inf)
    changed = spread(0.0)
    for entry in entries:
        low, high = _span(s, w, entry)
        top = where(n_falling == (low == -np.inf), fall + where(low > -np.inf, low, 0.0), np.inf)
        bottom = where(n_rising == (high == np.inf), where(high < np.inf, high, 0.0) - rise, -np.inf)
        column, coefficient = s.entry_columns[entry], w.matrix[entry]
        lower, upper, inverse = w.box_lower[column], w.box_upper[column], 1 / coefficient
        floor = where(coefficient == 0, lower, where(coefficient > 0, bottom, top) * inverse)
        cap = where(coefficient == 0, upper, where(coefficient > 0, top, bottom) * inverse)
        floor, cap = least(most(floor, lower), upper), most(least(cap, upper), lower)
        narrow = _PINNED * w.scale[column]
        changed += (upper - lower > narrow) * (cap - floor <= narrow) + (upper - lower == np.inf) * (
            cap - floor < np.inf
        )
        w.box_lower[column], w.box_upper[column] = floor, cap
    return changed


@step
def _span(s: Structure, w: Work, entry: int) -> tuple[Any, Any]:
    column, coefficient = s.entry_columns[entry], w.matrix[entry]
    first, second = coefficient * w.box_lower[column], coefficient * w.box_upper[column]
    return where(coefficient == 0, 0.0, least(first, second)), where(coefficient == 0, 0.0, most(first, second))


@step
def start_columns(s: Structure, w: Work) -> None:
    """Probabilities start between the center and an even row, and the rest near 0. A pinned box becomes a point."""
    share = 1 / s.size
    for column in range(len(s.column_starts) - 1):
        lower, upper = w.box_lower[column], w.box_upper[column]
        is_pinned = upper - lower <= _PINNED * w.scale[column]
        point = lower
        if column < s.size:
            # The logarithm takes all of a cap that is too small to resolve.
            point = where((w.weight[column] > 0) * (upper == w.upper[column]), upper, lower)
        w.box_lower[column], w.box_upper[column] = where(is_pinned, point, lower), where(is_pinned, point, upper)
        w.scale[column] = where(is_pinned, w.scale[column], least(w.scale[column], most(abs(lower), abs(upper))))
        if column < s.size:
            w.x[column] = _inside(w, column, 0.5 * (w.center[column] + share), spread(0.1 * share))
        else:
            w.x[column] = _inside(w, column, spread(0.0), share * w.scale[column])


@step
def start_slacks(s: Structure, w: Work) -> None:
    """Each slack starts at its row's value, if that is well inside its bounds."""
    for column in range(s.first_slack, len(s.column_starts) - 1):
        row = s.slack_rows[column - s.first_slack]
        total = w.x[column] - w.rhs[row]
        for entry in s.row_entries[s.row_starts[row] : s.row_starts[row + 1]]:
            total += w.matrix[entry] * w.x[s.entry_columns[entry]]
        margin = least(root(spread(s.row_starts[row + 1] - s.row_starts[row])) / s.size, 0.5)
        w.x[column] = _inside(w, column, total, margin * w.scale[column])


@step
def start_sides(s: Structure, w: Work) -> Any:
    """Returns how many sides each lane has. A side that is off has an infinite distance."""
    count = spread(0.0)
    for row in range(len(s.curvature)):
        w.y[row] = 0.0
    for side in range(len(s.side_columns)):
        column, sign = s.side_columns[side], s.side_signs[side]
        bound = spread(0.0) if side < s.size else w.lower[column] if sign > 0 else w.upper[column]
        is_on = (w.box_lower[column] < w.box_upper[column]) * (abs(bound) < np.inf)
        if side >= s.size > column:
            is_on *= (bound > 0) * (bound < 1)
        w.distance[side] = where(is_on, sign * (w.x[column] - bound), np.inf)
        w.weight[side] = w.weight[side] * is_on if side < s.size else spread(0.0)
        w.z[side] = most(_MULTIPLIER / s.size, w.weight[side]) / w.distance[side]
        count += is_on
        if column >= s.first_slack:
            row = s.slack_rows[column - s.first_slack]
            w.y[row] += abs(s.curvature[row]) * sign * w.z[side]
    for column in s.cost_columns:
        if column >= s.first_slack:
            w.y[s.slack_rows[column - s.first_slack]] = -w.cost[column]
    return most(count, 1.0)


@step
def _inside(w: Work, column: int, wanted: Any, margin: Any) -> Any:
    lower, upper = w.lower[column], w.upper[column]
    margin = least(margin, 0.3 * (upper - lower))
    inside = least(most(wanted, lower + margin), upper - margin)
    return where(w.box_lower[column] < w.box_upper[column], inside, w.box_lower[column])
