"""The entries to which blocks say that they allow no mass.

What a block does not say, or several forbid only together, is found when their program is solved.
"""

from collections.abc import Iterator

import numpy as np

from ibe_opt import entries
from ibe_opt.arrays import Bools, Floats
from ibe_opt.mdp import MDP
from ibe_opt.models.box import block_bounds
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
            names = sorted({block.block_name() for block in blocks if block_bounds(center, block)[1] is not None})
            yield " with ".join(names), closed & (weights > 0)
    for block in blocks:
        if block.says("forbids") and not (block.holds_center and kernel.data.min(initial=1.0) > 0):
            candidates = (weights > 0) & entries.spread(kernel, block.applies(center))
            if block.holds_center:
                candidates &= kernel.data == 0
            yield block.block_name(), block.forbids(center, candidates)


def without_weight(center: MDP, weights: Floats, forbidden: Bools, upper: Floats | None) -> Floats:
    """Drop weight that no observation backs. A row left with none is spread over what is allowed."""
    kernel = center.kernel
    weights = np.where(forbidden, 0.0, weights)
    emptied = center.active & (entries.reduce_rows(kernel, weights) == 0)
    weights[entries.spread(kernel, emptied) & ~forbidden & (upper is None or upper > 0)] = 1.0
    changed = entries.reduce_rows(kernel, forbidden) > 0
    return weights / entries.spread(kernel, np.where(changed, entries.reduce_rows(kernel, weights), 1.0))
