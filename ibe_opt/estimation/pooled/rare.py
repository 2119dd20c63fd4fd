"""Keeps a rare move near the source's probability, unless the log shows that moves like it have changed.

The priors are learnt almost wholly from common moves, and the likelihood barely tells 1e-6 from 1e-3. A plan does, if
the move is costly. So the bounds come from the source and the counts alone, whichever prior moved the entry.
"""

import numpy as np
from scipy.sparse import csr_array

from ibe_opt import entries
from ibe_opt.arrays import Bools, Floats
from ibe_opt.solvers.fast.pooled import rare_bounds

_RARE = 0.01


def bound_rare_moves(
    stated: csr_array, known: Bools, singled_out: Bools, counts: Floats, samples: Floats, estimate: Floats
) -> None:
    """Clip `estimate` on the `known` entries that are rare in `stated`, and normalise their rows.

    Only an entry that the source has `singled_out` as a successor may learn from moves into other states.
    """
    pairs, states = stated.shape
    rare = np.flatnonzero(known & (stated.data < _RARE))
    if not len(rare):
        return
    rows, p = entries.entry_rows(stated)[rare], stated.data[rare]
    # Zeros take order 0, which no other rare move has.
    orders = np.rint(-np.log10(np.where(p > 0, p, 1.0))).astype(np.int64)
    tiers = 2 * orders + singled_out[rare]
    families = tiers * (pairs // states) + rows % (pairs // states)
    # Narrow integers are sorted by radix, in linear time.
    by_family = np.argsort(families.astype(np.min_scalar_type(families.max())), kind="stable")
    moves = rare[by_family]
    lower, upper = np.empty((2, len(rare)))
    lower[by_family], upper[by_family] = rare_bounds.bounds(
        families[by_family], rows[by_family], stated.indices[moves], p[by_family], counts[moves], samples, states
    )
    rare_bounds.clip(stated.indptr, rare, rows, lower, upper, estimate)
