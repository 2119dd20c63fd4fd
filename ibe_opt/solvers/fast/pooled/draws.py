"""One draw of every row, in one pass. Gamma variables come from a table, which is ten times quicker than sampling."""

import math

import numpy as np

from ibe_opt.arrays import Floats, Ints
from ibe_opt.solvers.fast.compiling import sized_by
from ibe_opt.solvers.fast.pooled import kernel
from ibe_opt.solvers.fast.pooled.directions import Effects, row_effects
from ibe_opt.solvers.fast.pooled.means import UNSTATED, normalise

# The table has four shapes to the octave, so that a float's leading bits are its row.
_LEAST_OCTAVE, _OCTAVES, _UNUSED_BITS = -8, 16, 50
_FIRST_ROW = 4 * (1023 + _LEAST_OCTAVE)
_LEAST_SHAPE, _GREATEST_SHAPE = 2.0**_LEAST_OCTAVE, 2.0 ** (_LEAST_OCTAVE + _OCTAVES) * 15 / 16
# A Dirichlet prior would erase a much rarer move from nearly every draw, so its shape is at least about 1.
_RARE = 0.002


def shapes() -> Floats:
    """The shape of each row of the table."""
    return np.outer(2.0 ** (_LEAST_OCTAVE + np.arange(_OCTAVES)), np.arange(9, 16, 2) / 8).ravel()


@sized_by("mean")
@kernel
def perturb(
    indptr: Ints,
    mean: Floats,
    effects: Effects,
    by_row: Floats,
    table: Floats,
    chances: Ints,
    out: Floats,
    start: int,
    stop: int,
) -> None:
    """Write `mean`, moved by `row_effects` and then by Dirichlet noise. `chances` has a random byte for each entry.

    `by_row` holds the strength for stated successors, that for others, and the share of the effects that applies.
    """
    own = np.empty((2, effects.directions.shape[1]))
    for row in range(start, stop):
        row_effects(indptr, effects, own, start, row, out)
        usual = total = 0.0
        for entry in range(indptr[row], indptr[row + 1]):
            usual += mean[entry] * out[entry]
        for entry in range(indptr[row], indptr[row + 1]):
            change, q = by_row[row, 2] * (out[entry] - usual), mean[entry]
            # An odd function of the change keeps the mean, which its exponential would raise for unlikely moves.
            moved = q * (1 + change / math.sqrt(1.000001 + change * change))
            shape = max(
                moved * by_row[row, int(effects.levels[entry] == UNSTATED)], _RARE * _RARE / (_RARE * _RARE + q * q)
            )
            bits = np.float64(min(max(shape, _LEAST_SHAPE), _GREATEST_SHAPE)).view(np.int64)
            noise = table[(bits >> _UNUSED_BITS) - _FIRST_ROW, chances[entry]]
            if shape > _GREATEST_SHAPE:
                noise = 1 + (noise - 1) * math.sqrt(_GREATEST_SHAPE / shape)
            out[entry] = moved * noise
            total += out[entry]
        normalise(out, indptr[row], indptr[row + 1], total)
