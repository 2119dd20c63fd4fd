"""Keeps a rare move near the source's probability, unless the log shows that moves like it have changed.

The priors are learnt almost wholly from common moves, and the likelihood barely tells 1e-6 from 1e-3. A plan does, if
the move is costly. So the bounds come from the source and the counts alone, whichever prior moved the entry.
A row's tails are not bounded: they are rare only because they are far, and must follow when the row moves.
"""

import numpy as np
from scipy.sparse import csr_array

from ibe_opt import entries
from ibe_opt.arrays import Bools, Floats, Ints
from ibe_opt.estimation.pooled.coordinates import Coordinates
from ibe_opt.solvers.fast.pooled import rare_bounds

_RARE = 0.01
# Keeps rates finite.
_LEAST_WEIGHT = 1e-200
# From one successor to the next, a tail falls by at most this factor; and it is followed over so many.
_STEEPEST, _LONGEST_TAIL = 30.0001, 12


def tails(stated: csr_array, where: Coordinates) -> Bools:
    """The rare moves that are joined to their row's common ones by a gentle slope over neighbouring states."""
    is_rare = (stated.data > 0) & (stated.data < _RARE)
    found = np.zeros(stated.nnz, dtype=bool)
    if where.points.shape[1] and is_rare.any():
        rare, neighbours = entries.selected(stated, is_rare), where.neighbours.sign()
        edge, is_tail = entries.selected(stated, stated.data >= _RARE), np.zeros(rare.nnz, dtype=bool)
        for _ in range(_LONGEST_TAIL):
            beside = entries.values_on(rare, edge @ neighbours)
            joined = ~is_tail & (beside > 0) & (beside <= _STEEPEST * rare.data)
            if not joined.any():
                break
            edge, is_tail = entries.selected(rare, joined), is_tail | joined
        found[is_rare] = is_tail
    return found


def bound_rare_moves(
    stated: csr_array, known: Bools, singled_out: Bools, added: Bools, counts: Floats, samples: Floats, estimate: Floats
) -> None:
    """Clip `estimate` on the `known` entries that are rare in `stated`, and normalise their rows.

    Only an entry that is `singled_out` as a successor may learn from moves into other states. Listed zeros count as
    equally likely, and `added` ones as likely as the estimate has them.
    """
    pairs, states = stated.shape
    rare = np.flatnonzero(known & (stated.data < _RARE))
    if not len(rare):
        return
    rows = entries.entry_rows(stated)[rare]
    families = _families(stated.data[rare], singled_out[rare], added[rare], rows, pairs // states)
    order = np.argsort(families, kind="stable")
    moves = rare[order]
    p = stated.data[moves]
    weights = np.maximum(np.where(p > 0, p, np.where(added[moves], estimate[moves], 1.0)), _LEAST_WEIGHT)
    limits = rare_bounds.bounds(
        families[order].astype(np.int64),
        rows[order],
        stated.indices[moves],
        p,
        weights,
        counts[moves],
        samples,
        states,
    )
    lower, upper = np.empty((2, len(rare)))
    lower[order], upper[order] = limits
    rare_bounds.clip(stated.indptr, rare, rows, lower, upper, estimate)


def _families(p: Floats, singled_out: Bools, added: Bools, rows: Ints, n_actions: int) -> Ints:
    """See `rare_bounds.bounds`. They are as narrow as can be, since narrow integers are sorted in linear time."""
    # Listed zeros take magnitude 0 and added ones 1, which no other rare move has.
    magnitudes = np.rint(-np.log10(np.where(p > 0, p, 1.0))).astype(np.int64) + added
    families = (2 * magnitudes + singled_out) * n_actions + rows % n_actions
    return families.astype(np.min_scalar_type(families.max()))
