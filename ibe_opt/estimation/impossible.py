"""The moves that blocks forbid, alone or together, and a log without them."""

from functools import partial
from typing import Any, Literal

import numpy as np
from scipy.sparse import csr_array

from ibe_opt import entries
from ibe_opt.arrays import Bools
from ibe_opt.data.expected_counts import ExpectedCounts
from ibe_opt.errors import check_choice
from ibe_opt.estimation.counts import as_counts
from ibe_opt.estimation.forbidden import forbidden_entries, without_weight
from ibe_opt.estimation.solving import SOLVERS, likeliest_rows
from ibe_opt.estimation.support import supported
from ibe_opt.mdp import MDP, Support
from ibe_opt.models.box import entry_bounds
from ibe_opt.models.side_information import Blocks
from ibe_opt.parts.logged import Counts, carrying
from ibe_opt.solvers.dispatch import first_solver
from ibe_opt.solvers.likelihood import LEFTOVER, Likelihood

Impossible = Literal["error", "drop"]

# Less than this is a solver's rounding, unless the center has as little.
_NO_MASS = 1e-9
# Enough that no block's penalty keeps an entry from the mass that it may have.
_SAMPLES = 1e3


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


def possible_counts(
    source: MDP, counts: Any, blocks: Blocks, impossible: Impossible, *, support: Support, smoothing: float
) -> tuple[Any, tuple[str, ...]]:
    """Under `drop`: the log without the moves that the bound `blocks` forbid, and a note if there are any."""
    check_choice("impossible", impossible, ("error", "drop"))
    if impossible == "error" or not blocks:
        return counts, ()
    kept = logged = as_counts(source, counts)
    while True:
        # A move that is left out also leaves the support, which changes a smoothed center.
        center = supported(source, kept, blocks, support, smoothing)
        observed = entries.values_on(center.kernel, kept)
        if not (forbidden := forbidden_moves(center, blocks, observed > 0)).any():
            break
        kept = entries.selected(entries.with_data(center.kernel, observed), (observed > 0) & ~forbidden)
        if not smoothing:
            break
    if kept is logged:
        return counts, ()
    dropped = entries.selected(logged, entries.values_on(logged, kept) == 0)
    return _like(counts, kept), (_note(source, dropped, logged.data.sum()),)


def _like(counts: Any, kept: csr_array) -> Any:
    """`kept`, with what else `counts` carries."""
    if not isinstance(counts, Counts):
        return kept
    if isinstance(counts, ExpectedCounts):
        kept = ExpectedCounts(kept)
        kept.gaps = counts.gaps
        if counts.observed is not None:
            kept.observed = entries.selected(counts.observed, entries.values_on(counts.observed, kept) > 0)
    return carrying(kept, counts.rewards, counts.notes)


def _note(source: MDP, dropped: csr_array, total: float) -> str:
    most = int(dropped.data.argmax())
    state, action = divmod(entries.row_of(dropped, most), source.n_actions)
    return (
        f"Left out of the log, because the side information forbids them: {dropped.data.sum():,.6g} of {total:,.0f} "
        f"transitions, most often from state {source.states[state]} to {source.states[dropped.indices[most]]} under "
        f"action {source.actions[action]}."
    )
