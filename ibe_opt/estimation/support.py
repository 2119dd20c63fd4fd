"""The successors that an estimate may use, and the source's rows on them."""

from numbers import Real
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ibe_opt import entries
from ibe_opt.arrays import Floats
from ibe_opt.errors import InputError
from ibe_opt.estimation.counts import aligned, as_counts, on_every_entry
from ibe_opt.mdp import MDP, Support
from ibe_opt.models.box import with_required_successors
from ibe_opt.models.side_information import Blocks


def centered(
    source: MDP, counts: Any, blocks: Blocks = (), *, support: Support = "possible", smoothing: float = 0.0
) -> tuple[MDP, Floats]:
    """The smoothed source, storing the whole support, and the count of each of its entries."""
    source, counts = aligned(source, counts)
    if (dense := on_every_entry(source, counts)) is not None:
        return smoothed(source.on_support(support), smoothing), dense
    observed = as_counts(source, counts)
    center = supported(source, observed, blocks, support, smoothing)
    if center.kernel.nnz > source.kernel.nnz:
        center.check_rewards()
    return center, entries.values_on(center.kernel, observed)


def supported(source: MDP, observed: csr_array, blocks: Blocks, support: Support, smoothing: float) -> MDP:
    """The smoothed source, storing the whole support. Its rewards are not checked."""
    center = with_required_successors(source.with_kernel(entries.widened(source.kernel, observed)), blocks)
    return smoothed(center.on_support(support), smoothing)


def smoothed(mdp: MDP, smoothing: float) -> MDP:
    """Spread the share `smoothing` of each active row evenly over its entries."""
    if not isinstance(smoothing, Real) or not 0 <= smoothing <= 1:
        raise InputError(f"`smoothing` is {smoothing!r}. Give a share from 0 to 1.")
    if smoothing == 0:
        return mdp
    kernel = mdp.kernel
    share = entries.spread(kernel, np.where(mdp.active, smoothing, 0.0))
    return mdp.with_kernel(entries.with_data(kernel, (1 - share) * kernel.data + share * uniform_rows(mdp)))


def uniform_rows(mdp: MDP) -> Floats:
    return entries.spread(mdp.kernel, 1 / np.maximum(np.diff(mdp.kernel.indptr), 1))
