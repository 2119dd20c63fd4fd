"""The entries to which the blocks allow no mass: by what each says, or by solving their program together."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from ibe_opt import entries
from ibe_opt.arrays import Bools, Floats
from ibe_opt.estimation.solving import SOLVERS, likeliest_rows
from ibe_opt.mdp import MDP
from ibe_opt.models.box import block_bounds, entry_bounds
from ibe_opt.models.side_information import Blocks
from ibe_opt.solvers.dispatch import first_solver
from ibe_opt.solvers.likelihood import LEFTOVER, Likelihood

# Less than this is a solver's rounding, unless the center has as little.
_NO_MASS = 1e-9
# Enough that no block's penalty keeps an entry from the mass that it may have.
_SAMPLES = 1e3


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


def forbidden_moves(center: MDP, blocks: Blocks, asked: Bools) -> Bools:
    """Those of the `asked` entries of the kernel to which no rows within the blocks give mass.

    A row that maximises Σ log q over some entries gives each at least a share of the most that it can have.
    """
    if not blocks:
        return np.zeros_like(asked)
    kernel, bounds = center.kernel, entry_bounds(center, blocks)
    weights = np.where(entries.spread(kernel, entries.reduce_rows(kernel, asked) > 0), asked, kernel.data)
    forbidden = np.zeros(kernel.nnz, dtype=bool)
    for _, marked in forbidden_entries(center, blocks, weights, *bounds):
        forbidden |= marked
    unsure = asked & ~forbidden & ((kernel.data == 0) | (not all(block.holds_center for block in blocks)))
    if unsure.any():
        weights /= entries.spread(kernel, entries.reduce_rows(kernel, weights)).clip(1e-300)
        weights = without_weight(center, weights, forbidden, bounds[1])
        solved = center.active & (entries.reduce_rows(kernel, unsure) > 0)
        for block in blocks:
            solved |= block.applies(center) & (block.groups(center) is not None)
        samples, unobserved = np.full(len(solved), _SAMPLES), np.zeros(kernel.nnz)
        problem = Likelihood(center, blocks, np.flatnonzero(solved), weights, samples, *bounds, unobserved)
        (rows, _), _ = first_solver(SOLVERS, {name: partial(likeliest_rows, name, problem) for name in SOLVERS})
        forbidden |= unsure & (rows < _NO_MASS) & ((rows <= LEFTOVER * kernel.data) | (kernel.data == 0))
    return forbidden & asked


def without_weight(center: MDP, weights: Floats, forbidden: Bools, upper: Floats | None) -> Floats:
    """Drop weight that no observation backs. A row left with none is spread over what is allowed."""
    kernel = center.kernel
    weights = np.where(forbidden, 0.0, weights)
    emptied = center.active & (entries.reduce_rows(kernel, weights) == 0)
    weights[entries.spread(kernel, emptied) & ~forbidden & (upper is None or upper > 0)] = 1.0
    changed = entries.reduce_rows(kernel, forbidden) > 0
    return weights / entries.spread(kernel, np.where(changed, entries.reduce_rows(kernel, weights), 1.0))
