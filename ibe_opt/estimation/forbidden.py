"""The entries to which a built-in block, on its own, allows no mass.

What custom blocks forbid, or several blocks only together, is found when their NLP is presolved.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ibe_opt import entries
from ibe_opt.arrays import Bools, Floats
from ibe_opt.mdp import MDP
from ibe_opt.models.blocks import LowDimensional, Moment, TotalVariation, ValueAwareWasserstein, Wasserstein
from ibe_opt.models.box import BOX_BLOCKS
from ibe_opt.models.parameters import by_pair
from ibe_opt.models.row import Row
from ibe_opt.models.side_information import Blocks


def forbidden_entries(
    center: MDP, blocks: Blocks, weights: Floats, lower: Floats | None, upper: Floats | None
) -> Iterator[tuple[str, Bools]]:
    """The name of each block that forbids some entry with weight, and a mask of those entries."""
    kernel = center.kernel
    if upper is not None:
        closed = upper == 0
        if lower is not None:
            closed |= (lower == 0) & entries.spread(kernel, entries.reduce_rows(kernel, lower) >= 1 - 1e-12)
        if closed.any():
            names = sorted({block.block_name() for block in blocks if type(block) in BOX_BLOCKS})
            yield " with ".join(names), closed & (weights > 0)
    # These blocks all contain the center, so only its zeros can be forbidden.
    ruled = [block for block in blocks if type(block) in _RULES]
    if ruled and kernel.data.min(initial=1.0) == 0:
        outside = (kernel.data == 0) & (weights > 0)
        for block in ruled:
            candidates = outside & entries.spread(kernel, block.applies(center))
            yield block.block_name(), _RULES[type(block)](block, center, candidates)


def _row_by_row(center: MDP, candidates: Bools, rows: Bools, forbids: Callable[[Row, Bools], Bools]) -> Bools:
    """Ask `forbids(row, its candidates)` which of them are forbidden, in the marked rows."""
    found = np.zeros_like(candidates)
    for pair in np.flatnonzero(rows & (entries.reduce_rows(center.kernel, candidates) > 0)).tolist():
        row = Row(center, pair)
        found[row.entries][candidates[row.entries]] = forbids(row, candidates[row.entries])
    return found


def _total_variation(block: TotalVariation, center: MDP, candidates: Bools) -> Bools:
    return candidates & entries.spread(center.kernel, by_pair(block.radius, center) == 0)


def _wasserstein(block: Wasserstein, center: MDP, candidates: Bools) -> Bools:
    frozen = by_pair(block.radius, center) == 0

    def forbids(row: Row, asked: Bools) -> Bools:
        origins = row.successors[center.kernel.data[row.entries] > 0]
        nearest = block.distances(origins, row.successors[asked]).min(axis=0)
        return nearest > 0 if frozen[row.pair] else np.isinf(nearest)

    return _row_by_row(center, candidates, frozen | (block.graph is not None), forbids)


def _value_aware(block: ValueAwareWasserstein, center: MDP, candidates: Bools) -> Bools:
    def forbids(row: Row, asked: Bools) -> Bools:
        positions = block.positions(center, row.entries)
        return ~np.isin(positions[asked], positions[center.kernel.data[row.entries] > 0])

    return _row_by_row(center, candidates, by_pair(block.radius, center) == 0, forbids)


def _moment(block: Moment, center: MDP, candidates: Bools) -> Bools:
    """A bound of 0 forbids the states beyond a face of the features' hull on which the center's mean lies."""
    pinned = block.bounds(center) == 0

    def forbids(row: Row, asked: Bools) -> Bools:
        from ibe_opt.solvers import presolve
        from ibe_opt.solvers.program import Program

        features = block.features[row.successors][:, pinned[row.state, row.action]]
        matrix = np.vstack([np.ones(len(features)), (features - features[0]).T])
        means, zeros = matrix @ center.kernel.data[row.entries], np.zeros(len(features))
        program = Program(zeros, csr_array(matrix), means, means, zeros, zeros + 1, zeros)
        held = presolve.always_zero(presolve.scaled(program, len(zeros))[0], np.flatnonzero(asked))
        return np.isin(np.flatnonzero(asked), [] if held is None else held)

    return _row_by_row(center, candidates, pinned.any(axis=2).ravel(), forbids)


_RULES: dict[type, Callable[[Any, MDP, Bools], Bools]] = {
    TotalVariation: _total_variation,
    Wasserstein: _wasserstein,
    ValueAwareWasserstein: _value_aware,
    Moment: _moment,
    LowDimensional: lambda block, center, candidates: candidates,
}
